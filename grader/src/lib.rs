//! A task and a frozen patch in, a verdict out.
//!
//! Nothing here can name the agent's room. A [`Judge`] gets a [`Candidate`], which is the base tree and
//! the patch, runs stages on it in fresh rooms, and weighs their evidence outside them.

#![forbid(unsafe_code)]

mod bench;
mod collect;
mod council;
mod fault;
mod isolation;
mod log;
mod python;
mod rooms;
mod script;
mod services;
mod task;
mod verdict;

pub use bench::{Bench, Candidate, Judge, Stage, StageRun};
pub use collect::collect;
pub use council::{Answer, Council, Manner, NoAnswer, Obstacle, Question, Usage};
pub use fault::{Fault, FaultKind};
pub use isolation::Isolation;
pub use log::Log;
pub use python::{Python, PythonWish};
pub use rooms::{Layout, NetworkTrouble, Program, Rooms, Visit};
pub use script::{ScriptJudge, script_folder};
pub use services::{Downloader, Extras};
pub use task::{
    Artifact, Collect, Healthcheck, ImageWish, Lookup, McpServer, Phase, Reach, Separate, SharedWorkspace,
    Step, Strategy, Task, Transport, folder_digest, task_command,
};
pub use verdict::{Check, Failure, Reason, Verdict, VerdictKind};
