//! The interface between the runner and a benchmark suite.
//!
//! A suite depends on this crate alone. It adds a subcommand that writes tasks, and grades the tasks
//! whose `[metadata] examroom_suite` is its name.

#![forbid(unsafe_code)]

mod author;
mod format;
pub mod given;
mod host;
pub mod intervals;
mod opinion;
mod review;
mod text;
mod tool;
mod trials;
mod workers;

pub use author::{Blobs, Draft, Repository, Revisions, Template, is_executable};
pub use clap;
pub use examroom_grader::{
    Answer, Bench, Candidate, Check, Council, Downloader, Extras, Failure, Fault, FaultKind, Isolation,
    Judge, Layout, Log, Manner, NoAnswer, Obstacle, Program, Python, PythonWish, Question, Reason, Rooms,
    Stage, StageRun, Task, Usage, Verdict, VerdictKind, folder_digest,
};
pub use examroom_jvm as jvm;
pub use examroom_policies::{Limits, printable, toml_error};
pub use examroom_sandbox::{
    Command, Ending, Event, FileAccess, HOME, Limit, Mount, Output, Site, Stream, interrupt, trees,
};
pub use format::{Format, SavedWork};
pub use host::{Base, Host, Key, ModelChoice};
pub use opinion::{Fence, Hearing, Inquiry, majority};
pub use review::{Edit, Review, Reviewer};
pub use text::{count, csv_text, decode, markup_text, some_of};
pub use tool::{Persona, Tool, ToolError, ToolSpec, Workroom, tool_arguments};
pub use trials::{Attempt, Trials};
pub use workers::{check_all_done, in_parallel};

/// A benchmark.
pub trait Suite: Sync {
    /// What its tasks give as `examroom_suite`.
    fn name(&self) -> &'static str;

    /// Its subcommand of `examroom`. The flags for policies and the store are added to it.
    fn command(&self) -> clap::Command;

    /// Runs that subcommand.
    fn run(&self, arguments: &clap::ArgMatches, host: &dyn Host) -> Result<(), Fault>;

    /// The names of its own agents, each of which is the native one with an [`Examiner::persona`].
    fn agents(&self) -> &'static [&'static str] {
        &[]
    }

    /// Reads what it needs to grade one of its tasks. With `None`, the task's own `test.sh` grades the patch.
    fn examiner(&self, task: &Task) -> Result<Option<Box<dyn Examiner>>, Fault>;

    /// Another tool's files, which it can grade.
    fn format(&self) -> Option<&dyn Format> {
        None
    }

    /// The lane of one of its tasks, and its weight in that lane's score.
    fn lane(&self, _task: &Task) -> Option<(String, u32)> {
        None
    }

    /// Another tool's matrix as a campaign's manifest, if it knows that format. Tasks and treatments are bare names,
    /// and `prices` is a table of them.
    fn matrix(&self, _file: &serde_json::Value) -> Option<Result<serde_json::Value, String>> {
        None
    }

    /// Its stage for the work of any trial.
    fn reviewer(&self) -> Option<&dyn Reviewer> {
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

    /// What makes the native agent one of [`Suite::agents`], anew for each trial.
    fn persona(&self, agent: &str) -> Result<Persona<'_>, Fault> {
        Err(Fault::input(format_args!("its suite has no agent `{agent}`")))
    }

    /// The policy under which the untouched base is checked.
    fn base_policy(&self) -> String;

    /// Whether the untouched base is green.
    fn check_base(&self, base: &Candidate) -> Result<Check, Fault>;

    /// Whether its grading may look at the workspace's one commit, which takes a copy to make.
    fn needs_commit(&self) -> bool {
        true
    }

    /// What must hold before any agent starts.
    fn gate(&self) -> Option<&dyn Gate> {
        None
    }
}

/// A check of a task in its own grading rooms.
pub trait Gate {
    /// Fails with [`FaultKind::BrokenTask`] if no patch could be graded fairly.
    fn admit(&self, base: &Candidate) -> Result<(), Fault>;
}
