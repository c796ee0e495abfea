//! What a suite can add to the native agent.

use std::path::PathBuf;

use examroom_grader::Fault;
use examroom_sandbox::{Command, Ending, Output};
use serde::de::DeserializeOwned;
use serde_json::Value;

/// One way of going about a suite's tasks.
#[derive(Default)]
pub struct Persona<'a> {
    /// Added to the system prompt.
    pub guidance: String,
    /// Offered to the model.
    pub tools: Vec<Box<dyn Tool + 'a>>,
    /// Files of the workspace, and what is written in them before the first request.
    pub edits: Vec<(PathBuf, Vec<u8>)>,
}

/// Something that a model can call. It runs outside the room, and its arguments are hostile.
pub trait Tool {
    /// What the model is told about it.
    fn spec(&self) -> ToolSpec;

    /// Returns the text for the model, which is cut if it is long.
    fn call(&mut self, arguments: &Value, room: &mut dyn Workroom) -> Result<String, ToolError>;
}

/// A tool's name and use.
#[derive(Clone, Debug)]
pub struct ToolSpec {
    /// Up to 64 letters, digits, `_` and `-`.
    pub name: String,
    /// What it does.
    pub description: String,
    /// The JSON Schema of its arguments, which are an object.
    pub parameters: Value,
}

/// Why a call gave no result.
#[derive(Debug)]
pub enum ToolError {
    /// The model is told this, and goes on.
    Failed(String),
    /// The trial is an `error`.
    Fault(Fault),
}

/// The agent's room, while it is open.
pub trait Workroom {
    /// Runs a command to its end, in the workspace.
    fn run(&mut self, command: &Command, output: &mut dyn Output) -> Result<Ending, Fault>;
}

/// Reads a call's arguments, or says to the model what is wrong with them.
pub fn tool_arguments<T: DeserializeOwned>(arguments: &Value) -> Result<T, ToolError> {
    T::deserialize(arguments).map_err(|error| ToolError::Failed(format!("invalid arguments: {error}")))
}

impl From<Fault> for ToolError {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}
