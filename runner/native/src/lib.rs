//! The built-in agent: a loop outside the room, with tools that run inside it.
//!
//! [`work`] asks a model, runs the tools that it calls, and asks again, until the model calls none or a
//! budget is spent. The [`Host`] is its only way to the model and to the room.

#![forbid(unsafe_code)]

mod agent;
mod asking;
mod compaction;
mod copies;
mod prompt;
mod report;
mod request;
mod settings;
#[cfg(test)]
mod tests;
mod tools;

use std::path::PathBuf;
use std::time::Instant;

pub use agent::{consult, work};
pub use copies::COPIES;
use examroom_models::Reply;
use examroom_proxy::CallError;
use examroom_suite::{Fault, Tool, Workroom};
pub use report::{Report, Stop};
use serde_json::Value;
pub use settings::{Effort, FullContext, Settings};

/// What the runner does for the agent.
pub trait Host: Workroom {
    /// Sends one request to the model, through the gateway.
    fn ask(&mut self, body: Value) -> Result<Reply, CallError>;

    /// Adds to the run's transcript.
    fn print(&mut self, text: &str) -> Result<(), Fault>;

    /// When the room's time is up.
    fn deadline(&self) -> Option<Instant>;
}

/// One piece of work.
pub struct Assignment<'a> {
    /// What to do.
    pub instruction: String,
    /// How to go about it, for the system prompt.
    pub guidance: String,
    /// The workspace's path in the room.
    pub workdir: PathBuf,
    /// Tools beyond `shell`, `read` and `edit`.
    pub tools: Vec<Box<dyn Tool + 'a>>,
    /// Whether the model may start sub-agents.
    pub subagents: bool,
    /// The host's folder that the room shows at [`COPIES`].
    pub copies: PathBuf,
    /// A name for the trial, by which a provider finds its cached prompt.
    pub cache_key: String,
}
