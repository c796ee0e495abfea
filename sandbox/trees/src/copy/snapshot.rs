//! What both trees looked like when one was copied from the other.

use std::fmt;
use std::time::{SystemTime, UNIX_EPOCH};

use rustix::fs::Timespec;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::cursor::{Cursor, Folder};
use crate::meta::{Id, Meta};
use crate::{Error, Kind, names};

/// A larger racy file gets no digest, and counts as touched.
const MAX_DIGESTED_BYTES: u64 = 16 << 20;
/// The kernel's clock for file times advances at least this often, in nanoseconds.
const TICK: i64 = 10_000_000;
const SECOND: i64 = 1_000_000_000;
const TMPFS_MAGIC: rustix::fs::FsWord = 0x0102_1994;

/// The state of both sides of a copy. With it, a freeze skips untouched files and can tell a change in the
/// copy from a later one in the original.
#[derive(Serialize, Deserialize)]
pub struct Snapshot {
    pub(crate) base_root: Id,
    pub(crate) work_root: Id,
    /// The copy is on a tmpfs, where a write through a memory map need not change a file's times.
    pub(crate) stamps_miss_writes: bool,
    /// The root first, each sorted by name. It is flat so that dropping a deep tree does not recurse.
    pub(crate) folders: Vec<Vec<Record>>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) name: Box<[u8]>,
    pub(crate) was: Was,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Was {
    /// Copied as an empty stand-in, so the two sides cannot be compared.
    Blank,
    Folder {
        index: usize,
    },
    Blob(Blob),
}

/// A file or a link.
#[derive(Serialize, Deserialize)]
pub(crate) struct Blob {
    pub(crate) kind: Kind,
    pub(crate) base: Stamp,
    pub(crate) work: Stamp,
    /// A change right after the copy could have left one of the stamps as it is.
    pub(crate) racy: bool,
    /// Of the contents, if the entry is racy and small enough.
    pub(crate) digest: Option<Box<[u8; 32]>>,
}

/// The part of `stat` that changes when an entry does. No process can set `ctime` back.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    inode: u64,
    pub(crate) size: u64,
    pub(crate) mode: u32,
    mtime: i64,
    pub(super) ctime: i64,
}

impl Snapshot {
    /// An empty one, for the trees at whose roots the cursors are.
    pub(crate) fn new(base: &Cursor, work: &Cursor) -> Result<Snapshot, Error> {
        let folder = work.folder();
        let disk = rustix::fs::fstatfs(folder.handle).map_err(|cause| folder.fail("examine", b"", cause))?;
        Ok(Snapshot {
            base_root: base.id(),
            work_root: work.id(),
            stamps_miss_writes: disk.f_type == TMPFS_MAGIC,
            folders: vec![Vec::new()],
        })
    }

    /// Whether one that was read back from storage refers only to folders that it has.
    pub fn is_sound(&self) -> bool {
        let is_astray =
            |record: &Record| matches!(record.was, Was::Folder { index } if index >= self.folders.len());
        !self.folders.is_empty() && !self.folders.iter().flatten().any(is_astray)
    }

    /// Replaces or removes the record of `path`, adding the folders on the way. Blanks stay as they are.
    pub(crate) fn set(&mut self, path: &[u8], was: Option<Was>) {
        if !self.is_recordable(path) {
            return;
        }
        let mut at = 0;
        for (_, name) in names::ancestors(path).map(names::split) {
            at = match Record::among(&self.folders[at], name) {
                Some(Record { was: Was::Folder { index }, .. }) => *index,
                _ => {
                    let index = self.folders.len();
                    self.folders.push(Vec::new());
                    self.put(at, name, Some(Was::Folder { index }));
                    index
                }
            };
        }
        self.put(at, names::split(path).1, was);
    }

    fn is_recordable(&self, path: &[u8]) -> bool {
        !self.folders.is_empty() && !matches!(self.find(path), Some(Was::Blank))
    }

    fn put(&mut self, folder: usize, name: &[u8], was: Option<Was>) {
        let records = &mut self.folders[folder];
        match (records.binary_search_by(|record| (*record.name).cmp(name)), was) {
            (Ok(place), Some(was)) => records[place].was = was,
            (Ok(place), None) => drop(records.remove(place)),
            (Err(place), Some(was)) => records.insert(place, Record { name: name.into(), was }),
            (Err(_), None) => {}
        }
    }

    /// The record of `path`, or that of the blank folder that it is under.
    pub(crate) fn find(&self, path: &[u8]) -> Option<&Was> {
        let mut records = Some(self.folders.first()?);
        let mut found = None;
        for name in path.split(|&byte| byte == b'/') {
            let was = &Record::among(records?, name)?.was;
            records = match was {
                Was::Blank => return Some(was),
                Was::Folder { index } => self.folders.get(*index),
                Was::Blob(_) => None,
            };
            found = Some(was);
        }
        found
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Snapshot").field("folders", &self.folders.len()).finish_non_exhaustive()
    }
}

impl Record {
    pub(crate) fn among<'a>(sorted: &'a [Record], name: &[u8]) -> Option<&'a Record> {
        sorted.get(sorted.binary_search_by(|record| (*record.name).cmp(name)).ok()?)
    }
}

impl Blob {
    pub(crate) fn new(base: &Meta, work: &Meta) -> Blob {
        Blob { kind: base.kind, base: Stamp::of(base), work: Stamp::of(work), racy: false, digest: None }
    }

    /// Takes the digest of `name` if either stamp is too recent to rely on: the base's against the wall clock
    /// when the copy `started`, the copy's against its own file system's clock `now`.
    pub(crate) fn allow_for_races(
        &mut self,
        folder: Folder<'_>,
        name: &[u8],
        started: i64,
        now: i64,
    ) -> Result<(), Error> {
        // A time with no fraction suggests a file system that counts in one or two seconds.
        let tick = if self.base.ctime % SECOND == 0 { 2 * SECOND } else { TICK };
        self.racy = self.work.ctime >= now || self.base.ctime >= started - tick;
        if self.racy && self.work.size <= MAX_DIGESTED_BYTES {
            let contents = folder.read_blob(name, self.kind, MAX_DIGESTED_BYTES)?;
            self.digest = Some(Box::new(Blob::digest_of(&contents)));
        }
        Ok(())
    }

    pub(crate) fn digest_of(contents: &[u8]) -> [u8; 32] {
        Sha256::digest(contents).into()
    }
}

impl Stamp {
    pub(crate) fn of(meta: &Meta) -> Stamp {
        let (mtime, ctime) = (nanoseconds(meta.mtime), nanoseconds(meta.ctime));
        Stamp { inode: meta.id.1, size: meta.size, mode: meta.mode, mtime, ctime }
    }
}

pub(crate) fn wall_clock() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_nanos() as i64)
}

fn nanoseconds(time: Timespec) -> i64 {
    time.tv_sec.saturating_mul(1_000_000_000).saturating_add(time.tv_nsec)
}
