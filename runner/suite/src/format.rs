//! Tasks and saved work in another tool's files.

use std::path::{Path, PathBuf};

use crate::{Fault, Host};

/// Lets `examroom grade` and `examroom validate` read files that are not in Harbor's layout.
pub trait Format: Sync {
    /// Whether the task or the work is in this format.
    fn claims(&self, work: &SavedWork) -> bool;

    /// Grades it, prints the outcome, and says whether it passed.
    fn grade(&self, work: &SavedWork, host: &dyn Host) -> Result<bool, Fault>;

    /// The tasks in this format that `path` names.
    fn find(&self, path: &Path) -> Vec<PathBuf>;

    /// Checks one of those, prints what it finds, and says whether the task is valid.
    fn validate(&self, task: &Path, host: &dyn Host) -> Result<bool, Fault>;
}

/// What `examroom grade` was given.
#[derive(Clone, Debug)]
pub struct SavedWork {
    /// The task's folder.
    pub task: PathBuf,
    /// A patch against its workspace.
    pub patch: Option<PathBuf>,
    /// Or else a folder.
    pub candidate: Option<PathBuf>,
    /// Where to write the result.
    pub output: Option<PathBuf>,
}
