//! A position in a tree that moves one folder at a time and holds a bounded number of descriptors.

mod folder;

use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

pub(crate) use folder::{Folder, next_data};

use crate::meta::{Id, Meta};
use crate::names::{self, shown};
use crate::{Error, Kind};

/// Folders deeper than this give up their descriptors, and are found again through `..`.
const HELD_LEVELS: usize = 16;

/// How far a cursor may go when the modes of the caller's own entries stand in its way.
/// A mode that it widens is put back when it moves on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    AsIs,
    Read,
    Write,
}

/// Where a move towards a folder ended. Short of it, the cursor rests in the last folder on the way.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Reached {
    Folder,
    Absent,
    Blocked { path: Vec<u8>, kind: Kind },
}

pub(crate) struct Cursor {
    root: Arc<Path>,
    access: Access,
    path: Vec<u8>,
    handle: Arc<OwnedFd>,
    here: Level,
    above: Vec<(Option<Arc<OwnedFd>>, Level)>,
}

#[derive(Clone, Copy)]
struct Level {
    id: Id,
    path_len: usize,
    widened_from: Option<u32>,
}

impl Cursor {
    /// Starts at `handle`. `root` is its path, for messages.
    pub(crate) fn new(root: Arc<Path>, handle: Arc<OwnedFd>, access: Access) -> Result<Cursor, Error> {
        let meta = rustix::fs::fstat(&handle).map_err(|cause| Error::io("examine", &root, cause))?.into();
        let here = Level::open(&handle, &meta, access, 0);
        Ok(Cursor { root, access, path: Vec::new(), handle, here, above: Vec::new() })
    }

    pub(crate) fn folder(&self) -> Folder<'_> {
        Folder { root: &self.root, path: &self.path, handle: &self.handle, access: self.access }
    }

    pub(crate) fn path(&self) -> &[u8] {
        &self.path
    }

    pub(crate) fn id(&self) -> Id {
        self.here.id
    }

    /// Whether the current folder's mode will be put back on leaving it.
    pub(crate) fn is_widened(&self) -> bool {
        self.here.widened_from.is_some()
    }

    /// Applies to the folders entered from now on.
    pub(crate) fn set_access(&mut self, access: Access) {
        self.access = access;
    }

    /// Steps into `name` if it is a folder, and says what it is.
    pub(crate) fn try_enter(&mut self, name: &[u8]) -> Result<Option<Kind>, Error> {
        let Some((handle, meta)) = self.folder().pin(name)? else { return Ok(None) };
        if meta.kind == Kind::Folder {
            if !self.path.is_empty() {
                self.path.push(b'/');
            }
            self.path.extend_from_slice(name);
            let level = Level::open(&handle, &meta, self.access, self.path.len());
            let parent = std::mem::replace(&mut self.handle, Arc::new(handle));
            let held = (self.above.len() < HELD_LEVELS).then_some(parent);
            self.above.push((held, std::mem::replace(&mut self.here, level)));
        }
        Ok(Some(meta.kind))
    }

    pub(crate) fn enter(&mut self, name: &[u8]) -> Result<(), Error> {
        match self.try_enter(name)? {
            Some(Kind::Folder) => Ok(()),
            Some(found) => Err(self.folder().wrong_kind(name, found, Kind::Folder)),
            None => Err(self.folder().fail("enter", name, Errno::NOENT)),
        }
    }

    /// Steps out to the parent. At the root it stays, and returns false.
    pub(crate) fn leave(&mut self) -> Result<bool, Error> {
        let Some((held, level)) = self.above.last().cloned() else { return Ok(false) };
        let parent = match held {
            Some(handle) => handle,
            None => match self.folder().pin(b"..")? {
                Some((handle, meta)) if meta.id == level.id => Arc::new(handle),
                // The folder was moved meanwhile, so `..` may be outside the tree.
                _ => return Err(self.folder().fail("go back from", b"", Errno::STALE)),
            },
        };
        self.here.close(&self.handle);
        self.above.pop();
        self.path.truncate(level.path_len);
        (self.handle, self.here) = (parent, level);
        Ok(true)
    }

    /// Moves to `folder`, or as near as the tree allows.
    pub(crate) fn go_to(&mut self, folder: &[u8]) -> Result<Reached, Error> {
        let rest = loop {
            match names::below(&self.path, folder) {
                Some(rest) => break rest,
                None => self.leave()?,
            };
        };
        for name in rest.split(|&byte| byte == b'/').filter(|name| !name.is_empty()) {
            match self.try_enter(name)? {
                Some(Kind::Folder) => {}
                Some(kind) => return Ok(Reached::Blocked { path: names::join(&self.path, name), kind }),
                None => return Ok(Reached::Absent),
            }
        }
        Ok(Reached::Folder)
    }

    /// Moves to `folder`, which must exist.
    pub(crate) fn reach(&mut self, folder: &[u8]) -> Result<Folder<'_>, Error> {
        match self.go_to(folder)? {
            Reached::Folder => Ok(self.folder()),
            Reached::Absent => Err(Error::io("enter", &self.root.join(names::as_path(folder)), Errno::NOENT)),
            Reached::Blocked { path, kind } => {
                Err(Error::WrongKind { path: shown(&path), found: kind, wanted: Kind::Folder })
            }
        }
    }

    /// What is at `path`. Nothing is, if something on the way is not a folder.
    pub(crate) fn look_up(&mut self, path: &[u8]) -> Result<Option<Meta>, Error> {
        let (folder, name) = names::split(path);
        match self.go_to(folder)? {
            Reached::Folder => self.folder().stat(name),
            Reached::Absent | Reached::Blocked { .. } => Ok(None),
        }
    }

    /// The contents of the file, or the target of the link, at `path`.
    pub(crate) fn read_blob(&mut self, path: &[u8], kind: Kind, max_bytes: u64) -> Result<Vec<u8>, Error> {
        let (folder, name) = names::split(path);
        self.reach(folder)?.read_blob(name, kind, max_bytes)
    }

    /// Calls `visit` on everything under the current folder, and enters the folders that it approves.
    pub(crate) fn walk(
        &mut self,
        mut visit: impl FnMut(Folder<'_>, &[u8], Kind) -> Result<bool, Error>,
    ) -> Result<(), Error> {
        let mut scan = |folder: Folder<'_>| {
            let mut folders = Vec::new();
            folder.for_each(|name, kind| {
                if visit(folder, name, kind)? && kind == Kind::Folder {
                    folders.push(name.to_vec());
                }
                Ok(())
            })?;
            Ok::<_, Error>(folders)
        };
        let mut pending = vec![scan(self.folder())?];
        while let Some(folders) = pending.last_mut() {
            if let Some(name) = folders.pop() {
                self.enter(&name)?;
                pending.push(scan(self.folder())?);
            } else {
                pending.pop();
                if !pending.is_empty() {
                    self.leave()?;
                }
            }
        }
        Ok(())
    }
}

impl Drop for Cursor {
    fn drop(&mut self) {
        while matches!(self.leave(), Ok(true)) {}
        self.here.close(&self.handle);
    }
}

impl Level {
    fn open(handle: &OwnedFd, meta: &Meta, access: Access, path_len: usize) -> Level {
        let needed = match access {
            Access::AsIs => 0,
            Access::Read => 0o500,
            Access::Write => 0o700,
        };
        // If this fails, the operation that needed it fails next, with a better message.
        let widened = meta.mode & needed != needed && set_mode(handle, meta.mode | needed).is_ok();
        Level { id: meta.id, path_len, widened_from: widened.then_some(meta.mode) }
    }

    fn close(&self, handle: &OwnedFd) {
        if let Some(mode) = self.widened_from {
            // At worst the owner keeps rights that they could give themselves.
            let _ = set_mode(handle, mode);
        }
    }
}

/// Opens the folder that a caller named, whatever its mode.
pub(crate) fn open_root(path: &Path) -> Result<OwnedFd, Errno> {
    rustix::fs::open(path, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())
}

/// `fchmod` refuses `O_PATH` handles, and `fchmodat` on a name would follow a link.
fn set_mode(handle: &OwnedFd, mode: u32) -> Result<(), Errno> {
    rustix::fs::chmod(format!("/proc/self/fd/{}", handle.as_raw_fd()), Mode::from_raw_mode(mode))
}
