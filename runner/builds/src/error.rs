//! Why a build failed, and who is to blame for it.

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};

use examroom_grader::Fault;

/// Each message is complete, and safe to print.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message explains its fields")]
pub enum Error {
    /// The Dockerfile is wrong.
    #[error("{place}: {}", printable(problem))]
    Dockerfile { place: Place, problem: String },
    /// The Dockerfile may be right, but only a container engine can build it.
    #[error(
        "{place}: {} is not supported: do without it, or build the image with Docker or Podman and bring \
         it in with `examroom image load`",
        printable(what)
    )]
    Unsupported { place: Place, what: String },
    /// An instruction could not be carried out.
    #[error("{place}: {}: {cause}", printable(instruction))]
    Step { place: Place, instruction: String, cause: Box<Error> },
    /// A file of the context or of an image is missing, of the wrong kind or over a limit.
    #[error("{}", printable(.0))]
    Content(String),
    /// The host refused or failed.
    #[error("cannot {action} {}: {cause}", printable(&path.to_string_lossy()))]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    /// An image could not be had or kept.
    #[error(transparent)]
    Image(#[from] examroom_images::Error),
    /// A command failed, or the workshop did. A build puts the place before its message.
    #[error("{0}")]
    Workshop(Fault),
}

/// A place in a Dockerfile.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    /// As the recipe names it.
    pub file: PathBuf,
    /// Where the instruction starts, from 1. `None` means the file as a whole.
    pub line: Option<usize>,
}

impl Error {
    /// Whether the Dockerfile or its context is at fault, rather than the host. A workshop's fault has a kind
    /// of its own.
    pub fn blames_content(&self) -> bool {
        match self {
            Error::Dockerfile { .. } | Error::Unsupported { .. } | Error::Content(_) => true,
            Error::Step { cause, .. } => cause.blames_content(),
            Error::Image(cause) => cause.blames_content(),
            Error::Io { .. } | Error::Workshop(_) => false,
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.file.to_string_lossy()))?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}

/// What is wrong with an instruction, before its place is known.
#[derive(Debug)]
pub(crate) enum Refusal {
    Wrong(String),
    Unsupported(String),
}

impl Refusal {
    pub(crate) fn at(self, file: &Path, line: impl Into<Option<usize>>) -> Error {
        let place = Place { file: file.into(), line: line.into() };
        match self {
            Refusal::Wrong(problem) => Error::Dockerfile { place, problem },
            Refusal::Unsupported(what) => Error::Unsupported { place, what },
        }
    }
}

pub(crate) fn wrong<T>(problem: impl Into<String>) -> Result<T, Refusal> {
    Err(Refusal::Wrong(problem.into()))
}

/// One line of bounded length, which cannot steer a terminal.
pub(crate) fn printable(text: &str) -> String {
    shortened(text, 500)
}

pub(crate) fn shortened(text: &str, most: usize) -> String {
    let mut shown: String = text.chars().take(most).map(harmless).collect();
    if text.chars().nth(most).is_some() {
        shown.push_str("...");
    }
    shown
}

fn harmless(c: char) -> char {
    match c {
        '\t' | '\n' | '\r' => ' ',
        c if c.is_control() => char::REPLACEMENT_CHARACTER,
        c => c,
    }
}
