//! What both trees looked like when one was copied from the other.

use std::fmt;

use rustix::fs::Timespec;
use sha2::{Digest, Sha256};

use crate::Kind;
use crate::meta::{Id, Meta};

/// The state of both sides of a copy. With it, a freeze skips untouched files and can tell a change in the
/// copy from a later one in the original.
pub struct Snapshot {
    pub(crate) base_root: Id,
    pub(crate) work_root: Id,
    /// The copy is on a tmpfs, where a write through a memory map need not change a file's times.
    pub(crate) stamps_miss_writes: bool,
    /// The root first, each sorted by name. It is flat so that dropping a deep tree does not recurse.
    pub(super) folders: Vec<Vec<Record>>,
}

pub(crate) struct Record {
    pub(super) name: Box<[u8]>,
    pub(crate) was: Was,
}

pub(crate) enum Was {
    /// Copied as an empty stand-in, so the two sides cannot be compared.
    Blank,
    Folder {
        index: usize,
        base: Stamp,
    },
    Blob(Blob),
}

/// A file or a link.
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
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Stamp {
    inode: u64,
    pub(crate) size: u64,
    pub(crate) mode: u32,
    mtime: i64,
    pub(super) ctime: i64,
}

impl Snapshot {
    /// The record of `path`, or that of the blank folder that it is under.
    pub(crate) fn find(&self, path: &[u8]) -> Option<&Was> {
        let mut records = Some(self.folders.first()?);
        let mut found = None;
        for name in path.split(|&byte| byte == b'/') {
            let folder = records?;
            let was = &folder[folder.binary_search_by(|record| (*record.name).cmp(name)).ok()?].was;
            records = match was {
                Was::Blank => return Some(was),
                Was::Folder { index, .. } => self.folders.get(*index),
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

impl Blob {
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

fn nanoseconds(time: Timespec) -> i64 {
    time.tv_sec.saturating_mul(1_000_000_000).saturating_add(time.tv_nsec)
}
