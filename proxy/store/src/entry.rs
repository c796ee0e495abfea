//! What the store knows of one URL.

use std::io::{self, Read};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub(crate) const OK: u16 = 200;
pub(crate) const MAX_ENTRY: u64 = 256 * 1024;
/// The editions of a changing file that are remembered beside the newest.
const MAX_EARLIER: usize = 64;
/// An entry whose newest edition is a file has version 1. A reader of that version would take any other reply
/// for an empty file.
const FILE_VERSION: u32 = 1;
const STATUS_VERSION: u32 = 2;
/// It has no port, so no room's request has this upstream.
const OWN_UPSTREAM: &str = "examroom";
const NOTE: &str = "note:";

/// The headers that are kept with a file.
pub type Headers = Vec<(String, String)>;

/// What a file is kept under. With the upstream in it, one policy cannot plant files for another.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Key {
    /// What was asked for.
    pub url: String,
    /// The host and port that were dialled.
    pub upstream: String,
}

impl Key {
    /// For a file of examroom's own, which no room can ask for.
    pub fn own(name: &str) -> Key {
        Key { url: name.into(), upstream: OWN_UPSTREAM.into() }
    }

    pub(crate) fn of_note(name: &str) -> Key {
        Key::own(&format!("{NOTE}{name}"))
    }

    pub(crate) fn is_note(&self) -> bool {
        self.upstream == OWN_UPSTREAM && self.url.starts_with(NOTE)
    }

    pub(crate) fn hash(&self) -> [u8; 32] {
        Sha256::digest(format!("{}\n{}", self.upstream, self.url)).into()
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Entry {
    version: u32,
    pub(crate) key: Key,
    #[serde(flatten)]
    pub(crate) latest: Edition,
    /// Newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) earlier: Vec<Edition>,
}

/// One reply to a URL.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Edition {
    #[serde(with = "hash_as_text")]
    pub(crate) sha256: [u8; 32],
    pub(crate) bytes: u64,
    pub(crate) headers: Headers,
    #[serde(default = "ok")]
    pub(crate) status: u16,
    /// When the store first had it.
    #[serde(default)]
    pub(crate) since: Timestamp,
}

impl Entry {
    pub(crate) fn new(key: Key, latest: Edition) -> Entry {
        Entry { version: FILE_VERSION, key, latest, earlier: Vec::new() }
    }

    pub(crate) fn read(source: impl Read) -> io::Result<Entry> {
        let mut text = Vec::new();
        source.take(MAX_ENTRY).read_to_end(&mut text)?;
        let entry: Entry = serde_json::from_slice(&text)?;
        match entry.version {
            FILE_VERSION | STATUS_VERSION => Ok(entry),
            version => Err(io::Error::other(format!("its version, {version}, is unknown"))),
        }
    }

    /// Forgets the oldest editions if there are more than can be read back.
    pub(crate) fn into_json(mut self) -> io::Result<Vec<u8>> {
        self.version = if self.latest.status == OK { FILE_VERSION } else { STATUS_VERSION };
        self.earlier.truncate(MAX_EARLIER);
        loop {
            let text = serde_json::to_vec(&self)?;
            if text.len() as u64 <= MAX_ENTRY {
                return Ok(text);
            }
            self.earlier.pop().ok_or(io::ErrorKind::FileTooLarge)?;
        }
    }

    pub(crate) fn with_latest(mut self, edition: Edition) -> Entry {
        self.earlier.insert(0, std::mem::replace(&mut self.latest, edition));
        self
    }

    pub(crate) fn editions(&self) -> impl Iterator<Item = &Edition> {
        [&self.latest].into_iter().chain(&self.earlier)
    }

    pub(crate) fn into_editions(self) -> impl Iterator<Item = Edition> {
        [self.latest].into_iter().chain(self.earlier)
    }
}

impl Edition {
    pub(crate) fn has_content_of(&self, other: &Edition) -> bool {
        let is_alike = self.status == OK || self.headers == other.headers;
        (self.sha256, self.bytes, self.status) == (other.sha256, other.bytes, other.status) && is_alike
    }

    /// Dates it after `other`, which may come from a machine whose clock is ahead.
    pub(crate) fn follow(&mut self, other: &Edition) {
        let next = other.since.checked_add(SignedDuration::from_nanos(1)).unwrap_or(other.since);
        self.since = self.since.max(next);
    }
}

fn ok() -> u16 {
    OK
}

pub(crate) fn parse_hash(text: &[u8]) -> Option<[u8; 32]> {
    let mut hash = [0; 32];
    hex::decode_to_slice(text, &mut hash).ok().map(|()| hash)
}

mod hash_as_text {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub(super) fn serialize<S: Serializer>(hash: &[u8; 32], to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&hex::encode(hash))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<[u8; 32], D::Error> {
        super::parse_hash(String::deserialize(from)?.as_bytes()).ok_or_else(|| Error::custom("not a SHA-256"))
    }
}
