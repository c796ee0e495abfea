//! What a run leaves on disk.

mod folder;
mod reports;
mod result;
mod trajectory;

pub(crate) use folder::Recorder;
pub use folder::RunFolder;
pub(crate) use reports::write_verdict;
pub(crate) use result::{AgentConfig, Span};
pub use result::{Outcome, RunResult};
pub(crate) use trajectory::trajectory;
