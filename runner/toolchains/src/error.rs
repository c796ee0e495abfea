//! Why a toolchain cannot be had.

use std::io;
use std::path::{Path, PathBuf};

pub(crate) type Failure = Box<dyn std::error::Error>;

/// Each message is complete: it has the cause and, where there is one, the fix.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The name is no toolchain's.
    #[error(
        "unknown toolchain {name:?}: the names are `python`, `uv`, `node`, `rust`, `go`, `maven`, `maven-3.9`, \
         `gradle`, `jdk` and `jdk-N`, such as `jdk-17`"
    )]
    UnknownName {
        /// What was asked for.
        name: String,
    },
    /// The match spec is refused.
    #[error("{spec:?} is not a conda-forge package, such as `uv` or `gradle 8.*`: {problem}")]
    Spec {
        /// What was asked for.
        spec: String,
        /// What is wrong with it.
        problem: String,
    },
    /// It is missing, and downloads are off.
    #[error(
        "{name} is not installed, and --offline forbids a download: run once without it, bring it with \
         `examroom store prefetch`, or {advice}"
    )]
    Offline {
        /// What is missing.
        name: String,
        /// Another way to get it.
        advice: String,
    },
    /// Solving, downloading or unpacking failed.
    #[error(
        "cannot install {name} from conda-forge: {cause}\n\
         To use a mirror, set CONDA_CHANNEL_ALIAS (and SSL_CERT_FILE for a private CA); or {advice}"
    )]
    Install {
        /// What was being installed.
        name: String,
        /// What went wrong.
        cause: String,
        /// Another way to get it.
        advice: String,
    },
    /// The store's copy cannot be installed.
    #[error("cannot install {name} from the package store: {cause}")]
    Stored {
        /// What was being installed.
        name: String,
        /// What went wrong.
        cause: String,
    },
    /// The caller's own way to install failed.
    #[error("{0}")]
    Unfilled(String),
    /// A finished install does not hold the toolchain.
    #[error("{} holds no usable {name}: delete that folder to have it installed again", prefix.display())]
    Damaged {
        /// What should be there.
        name: String,
        /// The install.
        prefix: PathBuf,
    },
    /// The cache cannot be written.
    #[error("cannot write the toolchain cache at {}: {cause}", path.display())]
    Cache {
        /// The file or folder.
        path: PathBuf,
        /// The system's error.
        cause: io::Error,
    },
    /// conda's configuration is broken.
    #[error("cannot read the conda channel alias from {place}: {problem}")]
    ChannelAlias {
        /// The variable or file.
        place: String,
        /// What is wrong with it.
        problem: String,
    },
    /// Maven's configuration gives no usable URL.
    #[error(
        "cannot tell which repository Maven uses: {problem}; \
         fix that, or set `url` in the policy's `[[network.registry]]`"
    )]
    Repository {
        /// What is wrong.
        problem: String,
    },
}

impl Error {
    pub(crate) fn cache(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Cache { path: path.into(), cause }
    }
}

/// An error and its causes. They can quote a server's reply, so control characters are dropped.
pub(crate) fn chain(error: &(dyn std::error::Error + 'static)) -> String {
    let mut parts: Vec<String> = std::iter::successors(Some(error), |error| error.source())
        .map(|error| error.to_string().trim().replace(|c: char| c.is_control() && c != '\n', ""))
        .collect();
    parts.dedup_by(|cause, outer| outer.contains(cause.as_str()));
    parts.join(": ")
}
