//! The crate's error, and who is to blame for it.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::names::shown;
use crate::{Kind, Limit};

/// Why an operation on a tree or a patch failed. Paths in it are escaped, so it is safe to print.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message explains its fields")]
pub enum Error {
    /// The host refused or failed.
    #[error("cannot {action} {path}: {cause}")]
    Io { action: &'static str, path: String, cause: io::Error },
    /// A tree or a patch is too big.
    #[error("over the limit on {limit} ({max}) at {path}")]
    OverLimit { limit: Limit, max: u64, path: String },
    /// A path is not one that may be used inside a tree.
    #[error("the path {path} is refused: {why}")]
    BadPath { path: String, why: &'static str },
    /// An entry is not of the kind needed, such as a link on the way to a file.
    #[error("{path} is a {found}, not a {wanted}")]
    WrongKind { path: String, found: Kind, wanted: Kind },
    /// The text is not a patch that can be applied.
    #[error("bad patch at line {line}: {why}")]
    Malformed { line: usize, why: &'static str },
    /// The tree is not in the state that the patch starts from.
    #[error("the patch does not fit {path}: {why}")]
    DoesNotFit { path: String, why: String },
    /// The base's git index cannot be understood.
    #[error("the git index {path} is damaged or of an unknown version; check it with `git status`")]
    BadIndex { path: String },
    /// The caller named trees that do not go together.
    #[error("cannot use {path}: {why}")]
    WrongTree { path: String, why: &'static str },
    /// Applying a patch could neither finish cleanly nor be undone.
    #[error("{state}; look for entries named .examroom-* in the tree: {cause}")]
    Unfinished { state: &'static str, cause: Box<Error> },
    /// The caller's flag was set.
    #[error("cancelled")]
    Cancelled,
}

impl Error {
    /// Whether the tree or the patch is at fault, rather than the host or the caller.
    pub fn blames_content(&self) -> bool {
        match self {
            Error::OverLimit { .. }
            | Error::BadPath { .. }
            | Error::WrongKind { .. }
            | Error::Malformed { .. }
            | Error::DoesNotFit { .. }
            | Error::BadIndex { .. } => true,
            Error::Io { .. } | Error::WrongTree { .. } | Error::Unfinished { .. } | Error::Cancelled => false,
        }
    }

    pub(crate) fn io(action: &'static str, path: &Path, cause: impl Into<io::Error>) -> Error {
        Error::Io { action, path: shown(path.as_os_str().as_bytes()), cause: cause.into() }
    }

    pub(crate) fn does_not_fit(path: &[u8], why: impl Into<String>) -> Error {
        Error::DoesNotFit { path: shown(path), why: why.into() }
    }

    pub(crate) fn wrong_tree(path: &Path, why: &'static str) -> Error {
        Error::WrongTree { path: shown(path.as_os_str().as_bytes()), why }
    }
}
