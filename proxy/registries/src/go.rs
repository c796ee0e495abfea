//! The answers of a Go module proxy.

use jiff::Timestamp;
use serde::Deserialize;

use crate::{Error, MAX_NAME, MAX_RELEASES, at_most, malformed, moment, text};

/// The most bytes in a document.
pub const MAX_BYTES: u64 = 4 << 20;

/// What `.info` and `@latest` say.
#[derive(Debug)]
pub struct Info {
    /// The version that was meant.
    pub version: String,
    /// The time of its commit.
    pub time: Option<Timestamp>,
}

impl Info {
    /// Reads a document.
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Raw {
            version: String,
            time: Option<String>,
        }
        let Raw { version, time } = serde_json::from_slice(bytes).map_err(malformed)?;
        order(&version)?;
        // Go writes a missing time as the first day of year 1.
        Ok(Self {
            version,
            time: time.as_deref().and_then(moment).filter(|time| *time > Timestamp::UNIX_EPOCH),
        })
    }

    /// The document.
    pub fn write(&self) -> Vec<u8> {
        serde_json::json!({"Version": self.version, "Time": self.time}).to_string().into_bytes()
    }
}

/// The versions in `@v/list`, with the one that `@latest` means last: a release if there is one.
pub fn versions(bytes: &[u8]) -> Result<Vec<String>, Error> {
    let names = text(bytes)?.lines().filter_map(|line| line.split_whitespace().next());
    let ranked = names.take(MAX_RELEASES + 1).map(|name| order(name).map(|it| (it.pre.is_empty(), it, name)));
    let mut ranked = ranked.collect::<Result<Vec<_>, _>>()?;
    at_most(ranked.len(), MAX_RELEASES, "versions")?;
    ranked.sort();
    Ok(ranked.into_iter().map(|(.., name)| name.to_owned()).collect())
}

fn order(version: &str) -> Result<semver::Version, Error> {
    at_most(version.len(), MAX_NAME, "bytes in a version")?;
    version.strip_prefix('v').ok_or_else(|| malformed("a version lacks its `v`"))?.parse().map_err(malformed)
}
