//! A service outside the room that an agent may call on.

use std::path::Path;

use examroom_suite::{Tool, ToolError, ToolSpec, Workroom};
use serde_json::Value;

use crate::SetupRecord;

/// A setup's service. Its arguments are hostile.
pub trait Aid: Send {
    /// How a model sees it.
    fn spec(&self) -> ToolSpec;

    /// The arguments that a command line stands for, which was typed in `folder`.
    fn read_words(&self, folder: &Path, words: &[&str]) -> Result<Value, String>;

    /// Answers one call. An error is for the agent alone, which could otherwise turn its zero into an `error`.
    fn answer(&mut self, arguments: &Value) -> Result<String, String>;

    /// How it was used.
    fn record(&self) -> SetupRecord;
}

/// An aid as a tool of the native agent.
pub struct AidTool<'a>(pub &'a mut dyn Aid);

impl Tool for AidTool<'_> {
    fn spec(&self) -> ToolSpec {
        self.0.spec()
    }

    fn call(&mut self, arguments: &Value, _: &mut dyn Workroom) -> Result<String, ToolError> {
        self.0.answer(arguments).map_err(ToolError::Failed)
    }
}
