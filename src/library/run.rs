use std::fs;
use std::path::Path;

use examroom_grader::Fault;
use examroom_proxy::read_audit;
use examroom_runner::{RunFolder, RunResult};
use examroom_sandbox::Ending;

use crate::{Error, Record};

/// A command that has ended, and its record. Its output and its patch are hostile.
#[derive(Debug)]
pub struct Run {
    pub(crate) folder: RunFolder,
    pub(crate) result: RunResult,
    pub(crate) stdout: Vec<u8>,
    pub(crate) stderr: Vec<u8>,
}

impl Run {
    /// The status that `examroom run` would exit with: the command's own, or 124 on a time-out.
    pub fn status(&self) -> u8 {
        self.result.ending.as_ref().map_or(125, Ending::status)
    }

    /// The limit that ended the command, by its key in the policy, such as `time` or `memory`.
    pub fn limit_reached(&self) -> Option<&str> {
        match self.result.ending {
            Some(Ending::Limit { limit }) => Some(limit.name()),
            _ => None,
        }
    }

    /// The first 16 MiB of its standard output.
    pub fn stdout(&self) -> &[u8] {
        &self.stdout
    }

    /// The first 16 MiB of its standard error.
    pub fn stderr(&self) -> &[u8] {
        &self.stderr
    }

    /// Its changes to the workspace, as a patch in git's format.
    pub fn patch(&self) -> Result<Vec<u8>, Error> {
        let path = self.folder.patch_path().map_err(Error)?;
        fs::read(&path).map_err(Fault::file("read", &path)).map_err(Error)
    }

    /// Applies all of the patch to `tree`, or none of it.
    pub fn apply(&self, tree: impl AsRef<Path>) -> Result<(), Error> {
        examroom_runner::apply(&self.folder, Some(tree.as_ref()), false).map(drop).map_err(Error)
    }

    /// All that it tried, read from the log one record at a time.
    pub fn audit(&self) -> Result<impl Iterator<Item = Result<Record, Error>> + use<>, Error> {
        let records = read_audit(self.folder.audit()).map_err(Error::input)?;
        Ok(records.map(|record| record.map(Record).map_err(Error::input)))
    }

    /// The folder with its whole record, which the command line reads too.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }
}
