//! Trials, as a suite's subcommand sees them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::Fault;

/// Reads trials, and runs those that need no agent.
pub trait Trials {
    /// The finished trials in or under these folders, in the order that they began, each as last graded.
    fn trials(&self, folders: &[PathBuf]) -> Result<Vec<Attempt>, Fault>;

    /// Runs a treatment's helper on a task, with no agent after it, and grades what it leaves.
    fn try_helper(&self, task: &Path, treatment: &Path) -> Result<Attempt, Fault>;
}

/// One finished trial.
#[derive(Clone, Debug)]
pub struct Attempt {
    /// Its record.
    pub folder: PathBuf,
    /// Its task's name.
    pub task: String,
    /// Where that task was.
    pub task_folder: PathBuf,
    /// Its agent's name.
    pub agent: String,
    /// That agent's settings.
    pub options: BTreeMap<String, String>,
    /// Its treatment's name, if it had one.
    pub treatment: Option<String>,
    /// The commands of that treatment's helper that ran, and whether each succeeded.
    pub helper_steps: Vec<(String, bool)>,
    /// Whether it passed, or else why it has no score.
    pub passed: Result<bool, Fault>,
}
