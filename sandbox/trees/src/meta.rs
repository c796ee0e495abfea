//! What `stat` says about an entry.

use std::fmt;

use rustix::fs::{FileType, Gid, Stat, Timespec, Uid};
use serde::{Deserialize, Serialize};

/// A user and a group on the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Owner {
    /// The user's number.
    pub uid: u32,
    /// The group's number.
    pub gid: u32,
}

/// What an entry is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// A regular file.
    File,
    /// A directory.
    Folder,
    /// A symbolic link.
    Link,
    /// A FIFO, a socket or a device.
    Special,
}

impl Owner {
    pub(crate) fn user(self) -> Option<Uid> {
        (self.uid != u32::MAX).then(|| Uid::from_raw(self.uid))
    }

    pub(crate) fn group(self) -> Option<Gid> {
        (self.gid != u32::MAX).then(|| Gid::from_raw(self.gid))
    }
}

impl Kind {
    pub(crate) fn of(file_type: FileType) -> Kind {
        match file_type {
            FileType::RegularFile => Kind::File,
            FileType::Directory => Kind::Folder,
            FileType::Symlink => Kind::Link,
            _ => Kind::Special,
        }
    }

    /// Whether a patch can hold it.
    pub(crate) fn is_blob(self) -> bool {
        matches!(self, Kind::File | Kind::Link)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Kind::File => "regular file",
            Kind::Folder => "folder",
            Kind::Link => "symbolic link",
            Kind::Special => "special file",
        })
    }
}

/// A device and an inode.
pub(crate) type Id = (u64, u64);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Meta {
    pub(crate) kind: Kind,
    /// Permission, set-id and sticky bits.
    pub(crate) mode: u32,
    pub(crate) size: u64,
    pub(crate) has_holes: bool,
    pub(crate) id: Id,
    pub(crate) owner: Owner,
    pub(crate) mtime: Timespec,
    pub(crate) ctime: Timespec,
}

impl Meta {
    pub(crate) fn executable(&self) -> bool {
        self.kind == Kind::File && self.mode & 0o100 != 0
    }
}

impl From<Stat> for Meta {
    #[allow(clippy::unnecessary_cast, reason = "the fields' types differ between architectures")]
    fn from(stat: Stat) -> Meta {
        Meta {
            kind: Kind::of(FileType::from_raw_mode(stat.st_mode)),
            mode: stat.st_mode & 0o7777,
            size: stat.st_size as u64,
            has_holes: (stat.st_blocks as u64).saturating_mul(512) < stat.st_size as u64,
            id: (stat.st_dev as u64, stat.st_ino as u64),
            owner: Owner { uid: stat.st_uid, gid: stat.st_gid },
            mtime: Timespec { tv_sec: stat.st_mtime as _, tv_nsec: stat.st_mtime_nsec as _ },
            ctime: Timespec { tv_sec: stat.st_ctime as _, tv_nsec: stat.st_ctime_nsec as _ },
        }
    }
}
