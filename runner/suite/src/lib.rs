//! The interface between the runner and a benchmark suite.
//!
//! A suite depends on this crate alone. It adds a subcommand that writes tasks, and grades the tasks
//! whose `[metadata] examroom_suite` is its name.

#![forbid(unsafe_code)]

mod author;
mod format;
mod tool;
mod trials;

use std::path::{Path, PathBuf};

pub use author::{Draft, Revisions, Template};
pub use clap;
pub use examroom_grader::{
    Bench, Candidate, Check, Failure, Fault, FaultKind, Isolation, Judge, Layout, Log, Python, PythonWish, Reason, Rooms, Stage, StageRun, Task, Verdict,
    VerdictKind, folder_digest,
};
pub use examroom_policies::{Limits, printable, toml_error};
pub use examroom_sandbox::{Command, Ending, Event, FileAccess, HOME, Limit, Mount, Output, Site, Stream, interrupt, trees};
pub use format::{Format, SavedWork};
pub use trials::{Attempt, Trials};
pub use tool::{Tool, ToolError, ToolSpec, Workroom, tool_arguments};

/// A benchmark.
pub trait Suite: Sync {
    /// What its tasks give as `examroom_suite`.
    fn name(&self) -> &'static str;

    /// Its subcommand of `examroom`. The flags for policies and the store are added to it.
    fn command(&self) -> clap::Command;

    /// Runs that subcommand.
    fn run(&self, arguments: &clap::ArgMatches, host: &dyn Host) -> Result<(), Fault>;

    /// Reads what it needs to grade one of its tasks. With `None`, the task's own `test.sh` grades the patch.
    fn examiner(&self, task: &Task) -> Result<Option<Box<dyn Examiner>>, Fault>;

    /// Another tool's files, which it can grade.
    fn format(&self) -> Option<&dyn Format> {
        None
    }
}

/// A suite's view of one task.
pub trait Examiner: Judge + Send {
    /// The policy that the task's rooms need, as text. It is added to the operator's.
    fn policy(&self) -> String;

    /// The Python environment that the agent's room has first on its `PATH`.
    fn python(&self) -> Option<&PythonWish> {
        None
    }

    /// Gitignore lines for build output that does not belong in a patch.
    fn ignore(&self) -> Vec<String>;

    /// Tools for the native agent, made anew for each trial.
    fn tools(&self) -> Vec<Box<dyn Tool + '_>> {
        Vec::new()
    }

    /// The policy under which the untouched base is checked.
    fn base_policy(&self) -> String;

    /// Whether the untouched base is green.
    fn check_base(&self, base: &Candidate) -> Result<Check, Fault>;
}

/// What the runner does for a suite's subcommand.
pub trait Host: Trials {
    /// Grading rooms under the operator's policy plus this one. Installs the toolchains that it names.
    fn rooms(&self, policy: &str) -> Result<Box<dyn Rooms + '_>, Fault>;

    /// Copies a tree and gives it one fresh commit, as a task's workspace gets.
    fn base(&self, tree: &Path) -> Result<Base, Fault>;

    /// Fails unless the task in this folder is valid, as by `examroom validate`.
    fn validate(&self, task: &Path) -> Result<(), Fault>;

    /// A private folder that is removed when dropped.
    fn scratch(&self) -> Result<Site, Fault>;

    /// A folder for logs, which is kept and is hidden from rooms.
    fn logs(&self) -> &Path;

    /// Whether the operator has forbidden outside connections.
    fn is_offline(&self) -> bool;

    /// Tells the operator what is happening.
    fn note(&self, message: &str);
}

/// A tree with one commit and no other history, from which rooms get their copies.
#[derive(Debug)]
pub struct Base {
    /// The tree.
    pub path: PathBuf,
    /// The site that holds it.
    pub site: Site,
}
