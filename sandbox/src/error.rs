use std::io;
use std::path::{Path, PathBuf};

use crate::Waiver;

/// Why a room could not be started, used or stopped.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A protection could not be applied, or did not hold when it was read back.
    #[error("cannot seal the room: {step}: {cause}{}", advice(fix.as_deref(), *waiver))]
    Unsealed {
        /// The step that failed.
        step: String,
        /// What the kernel answered.
        cause: String,
        /// What the operator can do about it.
        fix: Option<String>,
        /// What the operator could give up instead.
        waiver: Option<Waiver>,
    },
    /// The room was asked to show something that it must not, or cannot.
    #[error("cannot put {} in the room: {why}", path.display())]
    BadMount {
        /// The host path.
        path: PathBuf,
        /// The cause and the fix.
        why: String,
    },
    /// The workspace had to be an overlay, and cannot be.
    #[error("cannot put an overlay on {}: {why}\nPass `--workspace-mode copy`.", path.display())]
    NoOverlay {
        /// The tree.
        path: PathBuf,
        /// The cause.
        why: String,
    },
    /// A container engine is missing, has died, or refuses a room.
    #[error("{engine}: {cause}{}", advice(Some(fix.as_str()).filter(|fix| !fix.is_empty()), None))]
    Engine {
        /// Its name.
        engine: &'static str,
        /// What happened. The text is safe to print.
        cause: String,
        /// What the operator can do about it, if that is known.
        fix: String,
    },
    /// Git failed in a room of examroom's own. The text is safe to print.
    #[error("{0}")]
    Git(String),
    /// A file operation on the host failed.
    #[error("cannot {action} {}: {cause}{}", path.display(), disk_advice(cause))]
    File {
        /// What was being done.
        action: &'static str,
        /// The host path.
        path: PathBuf,
        /// What the kernel answered.
        cause: io::Error,
    },
    /// The room's supervising processes could not be reached.
    #[error("lost contact with the room: {0}")]
    Lost(io::Error),
    /// The command's output could not be passed on.
    #[error("cannot record the command's output: {}{}", .0, disk_advice(.0))]
    Output(io::Error),
    /// Copying or freezing a tree failed.
    #[error(transparent)]
    Tree(examroom_trees::Error),
    /// examroom was told to stop.
    #[error("interrupted")]
    Interrupted,
}

impl Error {
    /// Wraps an I/O error with what was being done to which path.
    pub fn file(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::File { action, path: path.to_owned(), cause }
    }
}

impl From<examroom_trees::Error> for Error {
    fn from(error: examroom_trees::Error) -> Self {
        match error {
            examroom_trees::Error::Cancelled => Self::Interrupted,
            other => Self::Tree(other),
        }
    }
}

fn advice(fix: Option<&str>, waiver: Option<Waiver>) -> String {
    let instead = waiver.map(|waiver| format!("Or pass `--without {waiver}`: then {}.", waiver.cost()));
    [fix, instead.as_deref()].into_iter().flatten().map(|line| format!("\n{line}")).collect()
}

fn disk_advice(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => "; free some disk space and run again",
        _ => "",
    }
}
