//! The package store: downloads kept by content, found by URL and real upstream.
//!
//! No download is locked or synced. Files appear by rename, and each is checked against its hash
//! before it is served, so a race or a crash costs a download at worst.

#![forbid(unsafe_code)]

mod deposit;
mod entry;
mod error;
mod hashing;
mod layout;
mod pack;
mod upkeep;

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use jiff::Timestamp;

pub use crate::deposit::Deposit;
use crate::entry::{Edition, Entry, OK};
pub use crate::entry::{Headers, Key};
pub use crate::error::Error;
use crate::layout::{Layout, Shelf};
pub use crate::pack::Carried;
pub use crate::upkeep::{Listed, Size};

/// A larger download is passed on but not kept.
const MAX_OBJECT: u64 = 2 << 30;
const MAX_NOTE: u64 = 16 << 20;

/// A folder of downloads that any number of rooms and processes share.
#[derive(Debug, Clone)]
pub struct Store {
    layout: Arc<Layout>,
    access: Access,
    time: Option<Timestamp>,
    first_loss: Arc<OnceLock<String>>,
}

/// Whom a handle serves. The versions that a solution downloads hint at the answer, so no agent finds them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Finds and keeps shared files only.
    Agent,
    /// A build that holds no answer. It finds all files, and shares those that it uses.
    Base,
    /// A room with a solution in it. It finds all files, and withholds those that it brings.
    Reference,
}

/// A checked file, open at its start.
#[derive(Debug)]
pub struct Stored {
    /// Its content.
    pub file: File,
    /// Its length.
    pub bytes: u64,
    /// Its hash.
    pub sha256: [u8; 32],
    /// What was kept with it.
    pub headers: Headers,
    /// 200, unless [`Store::put_status`] kept it.
    pub status: u16,
}

impl Store {
    /// Opens the store in `dir` for an agent. It is created if need be.
    pub fn open(dir: &Path) -> Result<Store, Error> {
        let layout = Layout::create(dir).map_err(Error::file("open the package store", dir))?;
        Ok(Store { layout: layout.into(), access: Access::Agent, time: None, first_loss: Arc::default() })
    }

    /// Opens a store that must be there already.
    pub fn open_existing(dir: &Path) -> Result<Store, Error> {
        if Layout::exists(dir) { Store::open(dir) } else { Err(Error::NoStore(dir.into())) }
    }

    /// The same store, for another kind of room.
    #[must_use]
    pub fn with_access(&self, access: Access) -> Store {
        Store { access, ..self.clone() }
    }

    /// Whom this handle serves.
    pub fn access(&self) -> Access {
        self.access
    }

    /// The same store, with files that change as they were at `time`.
    #[must_use]
    pub fn at(&self, time: Timestamp) -> Store {
        Store { time: Some(time), ..self.clone() }
    }

    /// Whether it stands for an earlier time, so that even a file that changes is to be served from it.
    pub fn replays(&self) -> bool {
        self.time.is_some()
    }

    /// The file kept under `key`, if it is whole. Reads all of it: call this where blocking is fine.
    pub fn find(&self, key: &Key) -> Option<Stored> {
        let shelves = if self.access == Access::Agent { &[Shelf::Shared][..] } else { &Shelf::ALL };
        let (shelf, edition) = self.choose(key, shelves, self.time)?;
        let file = self.layout.open_object(&edition)?;
        layout::mark_used(&file);
        if (self.access, shelf) == (Access::Base, Shelf::Withheld) {
            let _ = self.watch(key, self.record(key, edition.clone()));
        }
        let Edition { sha256, bytes, headers, status, .. } = edition;
        Some(Stored { file, bytes, sha256, headers, status })
    }

    /// Starts to keep a download. Dropping the result leaves nothing behind.
    pub fn deposit(&self, key: Key, headers: Headers) -> io::Result<Deposit> {
        Deposit::start(self, key, headers, OK)
    }

    /// Keeps a file that is in memory.
    pub fn put(&self, key: Key, headers: Headers, content: &[u8]) -> io::Result<()> {
        self.deposit(key, headers)?.complete(content)
    }

    /// Keeps a reply that has no content worth keeping, such as a 404.
    pub fn put_status(&self, key: Key, status: u16, headers: Headers) -> io::Result<()> {
        Deposit::start(self, key, headers, status)?.complete(&[])
    }

    /// Says why a download will not be kept.
    pub fn pass_over(&self, key: &Key, why: impl Display) {
        self.first_loss.get_or_init(|| format!("{}: {why}", key.url));
    }

    /// The first file that this handle or a clone of it failed to keep, and why.
    pub fn first_loss(&self) -> Option<&str> {
        self.first_loss.get().map(String::as_str)
    }

    /// A fact that [`Store::set_note`] kept.
    pub fn note(&self, name: &str) -> Option<String> {
        let mut text = String::new();
        let file = self.for_notes().find(&Key::of_note(name))?.file;
        file.take(MAX_NOTE).read_to_string(&mut text).ok().map(|_| text)
    }

    /// Keeps a fact that travels with the store, and that no room can ask for.
    pub fn set_note(&self, name: &str, text: &str) -> io::Result<()> {
        match self.note(name) {
            Some(known) if known == text => Ok(()),
            _ => self.for_notes().put(Key::of_note(name), Headers::new(), text.as_bytes()),
        }
    }

    fn for_notes(&self) -> Store {
        Store { access: Access::Agent, time: None, ..self.clone() }
    }

    /// The edition that was the newest at `time`, or else the first after it.
    fn choose(&self, key: &Key, shelves: &[Shelf], time: Option<Timestamp>) -> Option<(Shelf, Edition)> {
        let entries = shelves.iter().filter_map(|&shelf| Some((shelf, self.layout.entry(shelf, key)?)));
        let editions = entries.flat_map(|(shelf, entry)| entry.into_editions().map(move |it| (shelf, it)));
        editions.min_by_key(|(_, edition)| {
            let age = time.unwrap_or(Timestamp::MAX).duration_since(edition.since);
            (age.is_negative(), age.abs())
        })
    }

    /// Makes `edition` the newest under `key`, unless this handle finds the same content there already.
    fn record(&self, key: &Key, mut edition: Edition) -> io::Result<()> {
        let (own, visible) = match self.access {
            Access::Agent | Access::Base => (Shelf::Shared, &[Shelf::Shared][..]),
            Access::Reference => (Shelf::Withheld, &Shelf::ALL[..]),
        };
        if let Some((_, newest)) = self.choose(key, visible, None) {
            if newest.has_content_of(&edition) {
                return Ok(());
            }
            edition.follow(&newest);
        }
        let entry = match self.layout.entry(own, key) {
            Some(entry) => entry.with_latest(edition),
            None => Entry::new(key.clone(), edition),
        };
        self.layout.write_entry(own, entry)
    }

    fn watch<T>(&self, key: &Key, outcome: io::Result<T>) -> io::Result<T> {
        outcome.inspect_err(|cause| self.pass_over(key, cause))
    }
}
