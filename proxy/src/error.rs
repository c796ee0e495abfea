//! What can go wrong for a caller of this crate.

use std::io;
use std::path::{Path, PathBuf};

/// A failure of the proxy, its authority, its store or its log.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file or folder could not be used.
    #[error("cannot {action} {}: {cause}", path.display())]
    File {
        /// What was being done.
        action: &'static str,
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The runtime or a socket could not be set up.
    #[error("cannot start the proxy: {0}")]
    Start(io::Error),
    /// A variable that the policy takes a secret from has none.
    #[error("the policy takes a secret from the variable {variable}, but {problem}; set it and run again")]
    Secret {
        /// Its name.
        variable: String,
        /// What is wrong with it.
        problem: &'static str,
    },
    /// The operator's model cannot be used.
    #[error("the model `{model}` {problem}")]
    Model {
        /// Its id.
        model: String,
        /// Why not, and the fix.
        problem: &'static str,
    },
    /// A key or certificate could not be made.
    #[error("cannot make a certificate: {0}")]
    Certificate(String),
    /// A record did not reach the log, which therefore takes no more.
    #[error("the audit log {} lost a record: {cause}; free some space and run again", path.display())]
    RecordLost {
        /// The log.
        path: PathBuf,
        /// Why the first write failed.
        cause: String,
    },
    /// The log is not what was written.
    #[error("the audit log {} is not intact: {damage}", path.display())]
    Damaged {
        /// The log.
        path: PathBuf,
        /// The first thing wrong with it.
        damage: Damage,
    },
}

/// How an audit log differs from what was written. Lines count from 1.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Damage {
    /// The line's bytes changed.
    #[error("line {0} was edited")]
    Edited(u64),
    /// The record that belongs on this line is nowhere in the file.
    #[error("line {0} was removed")]
    Removed(u64),
    /// The record that belongs on this line comes later.
    #[error("line {0} was reordered")]
    Reordered(u64),
    /// The line repeats an earlier record, or follows the last one.
    #[error("line {0} was added")]
    Added(u64),
    /// The file ends inside this line.
    #[error("the tail is cut in the middle of line {0}")]
    Torn(u64),
    /// The file ends early.
    #[error("the tail is cut: {found} of {expected} records are left")]
    Cut {
        /// Records in the file.
        found: u64,
        /// Records in the chain's head.
        expected: u64,
    },
    /// Each line follows from the one before, but the last is not the head.
    #[error("line {0} was edited, or the chain was rewritten up to it")]
    HeadDiffers(u64),
    /// The line cannot be read.
    #[error("line {line} is not a record: {cause}")]
    Unreadable {
        /// Which line.
        line: u64,
        /// Why not.
        cause: String,
    },
}

impl Error {
    pub(crate) fn file(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Error {
        move |cause| Error::File { action, path: path.to_owned(), cause }
    }

    pub(crate) fn damaged(path: &Path, damage: Damage) -> Error {
        Error::Damaged { path: path.to_owned(), damage }
    }
}

/// An error with all of its causes, on one line.
pub(crate) fn describe(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
