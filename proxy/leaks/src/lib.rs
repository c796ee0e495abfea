//! Recognises a task's answer in files, archives and streams. `docs/leakage.md` states the rules and limits.
//!
//! `answer` reads what a solution and its tests add to a base, and makes a [`Fingerprint`] of it. A [`Scanner`]
//! takes an object apart with `unpack`, has `text` turn each file in it into hashes, and weighs those that
//! the fingerprint knows.

#![forbid(unsafe_code)]

mod answer;
mod cache;
mod fingerprint;
mod matcher;
mod scanner;
mod text;
mod unpack;
mod walk;

use std::io;
use std::path::{Path, PathBuf};

pub use answer::{Answer, Role};
pub use fingerprint::Fingerprint;
pub use matcher::Watch;
pub use scanner::{Finding, Hit, Scanner, Survey, Unread};
pub use unpack::Coding;
pub use walk::Folder;

/// Why a fingerprint could not be made, or a folder could not be scanned.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file could not be read, or a temporary one written.
    #[error("cannot scan {} for the answer: {cause}", path.display())]
    File {
        /// What was being scanned.
        path: PathBuf,
        /// What went wrong.
        cause: io::Error,
    },
    /// The caller asked for an end.
    #[error("interrupted")]
    Interrupted,
}

impl Error {
    fn file(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::File { path: path.to_owned(), cause }
    }
}
