//! What can go wrong with a store or a pack.

use std::io;
use std::path::{Path, PathBuf};

/// Each message has the cause and, where there is one, the fix.
#[derive(Debug, thiserror::Error)]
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
    /// The folder holds no store.
    #[error("{} is not a package store; fill one with `examroom store prefetch`", .0.display())]
    NoStore(PathBuf),
    /// A pack would replace something else.
    #[error("{} exists and is not a pack; choose another --output", .0.display())]
    Occupied(PathBuf),
    /// The file is not a sound pack.
    #[error("cannot unpack {}: {why}. The store is unchanged", path.display())]
    BadPack {
        /// The file.
        path: PathBuf,
        /// The first thing wrong with it.
        why: String,
    },
}

impl Error {
    /// Whether what the operator gave is at fault, and not the host.
    pub fn blames_input(&self) -> bool {
        !matches!(self, Error::File { .. })
    }

    pub(crate) fn file(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Error {
        move |cause| Error::File { action, path: path.to_owned(), cause }
    }
}
