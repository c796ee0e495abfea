//! The documents of package registries, and the build files of projects. All of them may be hostile.
//!
//! An index is parsed, and written anew from what a [`Filter`](examroom_policies::Filter) lets through. Nothing
//! here opens a file or a connection.

#![forbid(unsafe_code)]

pub mod cargo;
pub mod conda;
pub mod go;
mod json;
pub mod maven;
pub mod npm;
mod own;
pub mod pypi;
mod xml;

use examroom_policies::printable;
use jiff::Timestamp;
pub use own::{BUILD_FILE_BYTES, Project, is_build_folder, own_packages};

/// The most releases or files of one package.
const MAX_RELEASES: usize = 100_000;
/// The most bytes in a version or a file's name, and in a URL.
const MAX_NAME: usize = 256;
const MAX_URL: usize = 2048;
/// How much of a parser's complaint is kept. It may quote the document.
const MAX_COMPLAINT: usize = 200;

/// Why an index is refused.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// It is not in the protocol's format.
    #[error("it does not parse: {0}")]
    Malformed(String),
    /// It has too much of something.
    #[error("it has more than {0} {1}")]
    TooLarge(usize, &'static str),
}

/// A file that an index lists, whether or not a room may have it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Listed {
    /// The release that it belongs to.
    pub version: String,
    /// Where it is, with no fragment.
    pub url: String,
    /// When it was published, if the index says.
    pub published: Option<Timestamp>,
}

/// An index as a room is to see it.
#[derive(Debug)]
pub struct Filtered {
    /// `None` if the room is to be told that there is no such thing.
    pub body: Option<Vec<u8>>,
    /// How many of its entries were left out.
    pub withheld: usize,
    /// The files of the whole index.
    pub listed: Vec<Listed>,
}

fn malformed(complaint: impl std::fmt::Display) -> Error {
    Error::Malformed(printable(&complaint.to_string()).chars().take(MAX_COMPLAINT).collect())
}

fn at_most(found: usize, limit: usize, what: &'static str) -> Result<(), Error> {
    if found > limit { Err(Error::TooLarge(limit, what)) } else { Ok(()) }
}

fn text(bytes: &[u8]) -> Result<&str, Error> {
    Ok(str::from_utf8(bytes).map_err(malformed)?.trim_start_matches('\u{feff}'))
}

/// A time with no offset is taken for UTC.
fn moment(text: &str) -> Option<Timestamp> {
    text.parse().or_else(|_| format!("{text}Z").parse()).ok()
}

impl Listed {
    fn new(version: &str, url: &str, published: Option<Timestamp>) -> Result<Self, Error> {
        at_most(version.len(), MAX_NAME, "bytes in a version")?;
        at_most(url.len(), MAX_URL, "bytes in a URL")?;
        Ok(Self { version: version.into(), url: url.split('#').next().unwrap_or_default().into(), published })
    }
}
