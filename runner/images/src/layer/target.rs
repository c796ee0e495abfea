//! The folder that a layer is unpacked to. It is entered one name at a time, and no link is followed.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use examroom_trees::Tree;
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, Timespec, Timestamps, XattrFlags};
use rustix::io::Errno;

use super::{Budget, OPAQUE, WHITEOUT, split};
use crate::Error;

const NO_FOLLOW: OFlags = OFlags::NOFOLLOW.union(OFlags::CLOEXEC);
const FOLDER: OFlags = OFlags::DIRECTORY.union(NO_FOLLOW);
/// For a folder that the tar implies but does not list.
const IMPLIED: Mode = Mode::from_raw_mode(0o755);

type Handle = Arc<OwnedFd>;

/// What is kept of an entry's header.
#[derive(Clone, Copy)]
pub(super) struct Stamp {
    pub(super) mode: u32,
    pub(super) time: u64,
}

/// Whose files a layer holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Author {
    /// They expect a root that overrides modes, which no room has. So the owner may read and write all.
    Image,
    /// Tests may check their modes. The owner may still read all.
    Room,
}

pub(super) struct Target<'a> {
    pub(super) budget: &'a mut Budget,
    author: Author,
    path: &'a Path,
    root: Handle,
    /// The folder that was reached last. Most entries lie in it or below.
    last: (Vec<u8>, Handle),
    /// Set at the end, since each new entry changes its folder's time and needs its mode open.
    folder_stamps: Vec<(Vec<u8>, Stamp)>,
}

impl Stamp {
    /// No set-id bit works in a room.
    fn mode(self, at_least: u32) -> Mode {
        Mode::from_raw_mode(self.mode & 0o1777 | at_least)
    }

    fn times(self) -> Timestamps {
        let time = Timespec { tv_sec: self.time.try_into().unwrap_or(0), tv_nsec: 0 };
        Timestamps { last_access: time, last_modification: time }
    }
}

impl<'a> Target<'a> {
    pub(super) fn open(path: &'a Path, author: Author, budget: &'a mut Budget) -> Result<Self, Error> {
        let root = fs::open(path, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty());
        let root = Arc::new(root.map_err(Error::io("unpack into", path))?);
        fs::fchmod(&root, IMPLIED).map_err(Error::io("set the mode of", path))?;
        Ok(Self { budget, author, path, last: (Vec::new(), root.clone()), root, folder_stamps: Vec::new() })
    }

    pub(super) fn folder(&mut self, path: &[u8], stamp: Stamp) -> Result<(), Error> {
        let (parent, name) = split(path);
        let handle = match name {
            b"" => self.root.clone(),
            _ => self.reach(parent, path).and_then(|parent| self.make_folder(&parent, path))?,
        };
        fs::fchmod(&handle, stamp.mode(0o700)).map_err(|cause| self.fail("set the mode of", path, cause))?;
        self.folder_stamps.push((path.into(), stamp));
        self.last = (path.into(), handle);
        Ok(())
    }

    pub(super) fn file(&mut self, path: &[u8]) -> Result<File, Error> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | NO_FOLLOW;
        self.replace(path, |parent, name| fs::openat(parent, name, flags, Mode::RUSR).map(File::from))
    }

    pub(super) fn stamp_file(&self, file: &File, path: &[u8], stamp: Stamp) -> Result<(), Error> {
        let stamped =
            fs::fchmod(file, self.file_mode(stamp)).and_then(|()| fs::futimens(file, &stamp.times()));
        stamped.map_err(|cause| self.fail("set the mode of", path, cause))
    }

    pub(super) fn symlink(&mut self, path: &[u8], to: &[u8], stamp: Stamp) -> Result<(), Error> {
        self.replace(path, |parent, name| {
            fs::symlinkat(to, parent, name)?;
            fs::utimensat(parent, name, &stamp.times(), AtFlags::SYMLINK_NOFOLLOW)
        })
    }

    pub(super) fn pipe(&mut self, path: &[u8], stamp: Stamp) -> Result<(), Error> {
        let mode = self.file_mode(stamp);
        self.replace(path, |parent, name| {
            fs::mknodat(parent, name, FileType::Fifo, Mode::empty(), 0)?;
            fs::chmodat(parent, name, mode, AtFlags::empty())?;
            fs::utimensat(parent, name, &stamp.times(), AtFlags::SYMLINK_NOFOLLOW)
        })
    }

    pub(super) fn hard_link(&mut self, path: &[u8], to: &[u8]) -> Result<(), Error> {
        let (folder, old_name) = split(to);
        self.budget.spend_path(to)?;
        let holds_it = |folder: &Handle| {
            matches!(kind(folder, old_name), Ok(FileType::RegularFile | FileType::Symlink | FileType::Fifo))
        };
        let is_below = to.strip_prefix(path).is_some_and(|rest| rest.starts_with(b"/"));
        let Some(folder) = self.existing(folder)?.filter(holds_it).filter(|_| !is_below) else {
            return Err(Error::bad_entry(path, "it is a hard link to no file of this layer"));
        };
        if path == to {
            return Ok(());
        }
        self.replace(path, |parent, name| fs::linkat(&folder, old_name, parent, name, AtFlags::empty()))
    }

    /// A deletion hides what lower layers have, and leaves this layer's own entry.
    pub(super) fn delete(&mut self, path: &[u8]) -> Result<(), Error> {
        let (parent, name) = split(path);
        let parent = self.reach(parent, path)?;
        match fs::mknodat(&parent, name, FileType::CharacterDevice, Mode::empty(), 0) {
            Err(Errno::EXIST) if kind(&parent, name) == Ok(FileType::Directory) => self.make_opaque(path),
            Ok(()) | Err(Errno::EXIST) => Ok(()),
            Err(cause) => Err(self.fail("mark as deleted", path, cause)),
        }
    }

    pub(super) fn make_opaque(&mut self, path: &[u8]) -> Result<(), Error> {
        self.reach(path, path).and_then(|folder| self.mark_opaque(&folder, path))
    }

    pub(super) fn finish(self) -> Result<(), Error> {
        for (path, stamp) in &self.folder_stamps {
            let Some(folder) = self.existing(path)? else { continue };
            fs::futimens(&folder, &stamp.times())
                .map_err(|cause| self.fail("set the time of", path, cause))?;
            if self.author == Author::Room && !path.is_empty() {
                fs::fchmod(&folder, stamp.mode(0o500 | stamp.mode & Mode::SGID.bits()))
                    .map_err(|cause| self.fail("set the mode of", path, cause))?;
            }
        }
        Ok(())
    }

    fn file_mode(&self, stamp: Stamp) -> Mode {
        stamp.mode(if self.author == Author::Room { 0o400 } else { 0o600 })
    }

    pub(super) fn fail(&self, action: &'static str, path: &[u8], cause: impl Into<io::Error>) -> Error {
        match cause.into() {
            cause if cause.kind() == io::ErrorKind::TooManyLinks => {
                Error::bad_entry(path, "it is one link too many")
            }
            cause => Error::io(action, &self.path.join(OsStr::from_bytes(path)))(cause),
        }
    }

    /// Calls `make`, which must fail if the name is taken, and again once an earlier entry is out of the way.
    fn replace<T>(
        &mut self,
        path: &[u8],
        make: impl Fn(&Handle, &[u8]) -> Result<T, Errno>,
    ) -> Result<T, Error> {
        let (parent, name) = split(path);
        let parent = self.reach(parent, path)?;
        let mut made = make(&parent, name);
        if matches!(made, Err(Errno::EXIST)) {
            Tree::from_handle(parent.clone(), self.path).remove(Path::new(OsStr::from_bytes(name)))?;
            made = make(&parent, name);
        }
        made.map_err(|cause| self.fail("make", path, cause))
    }

    /// Opens `folder` for the sake of `entry`, and makes what is missing of it.
    fn reach(&mut self, folder: &[u8], entry: &[u8]) -> Result<Handle, Error> {
        let (mut start, mut handle) = match folder.strip_prefix(&self.last.0[..]) {
            Some([]) => return Ok(self.last.1.clone()),
            Some([b'/', ..]) => (self.last.0.len() + 1, self.last.1.clone()),
            _ => (0, self.root.clone()),
        };
        for name in names(&folder[start..]) {
            let so_far = &folder[..start + name.len()];
            start += name.len() + 1;
            handle = match fs::openat(&handle, name, FOLDER, Mode::empty()) {
                Ok(next) => Arc::new(next),
                Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => {
                    let refuse = |why| Err(Error::bad_entry(entry, why));
                    match kind(&handle, name) {
                        _ if name.starts_with(WHITEOUT) => return refuse("it lies below a deletion"),
                        Ok(FileType::Symlink) => return refuse("its path leads through a symbolic link"),
                        Ok(FileType::CharacterDevice) | Err(_) => self.budget.spend_entry(so_far)?,
                        Ok(_) => return refuse("its path leads through a file"),
                    }
                    self.make_folder(&handle, so_far)?
                }
                Err(cause) => return Err(self.fail("open", so_far, cause)),
            };
        }
        self.last = (folder.into(), handle.clone());
        Ok(handle)
    }

    fn existing(&self, folder: &[u8]) -> Result<Option<Handle>, Error> {
        let step = |handle: Handle, name| fs::openat(handle, name, FOLDER, Mode::empty()).map(Arc::new);
        match names(folder).try_fold(self.root.clone(), step) {
            Ok(handle) => Ok(Some(handle)),
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::NAMETOOLONG) => Ok(None),
            Err(cause) => Err(self.fail("open", folder, cause)),
        }
    }

    /// A folder that takes the place of a deletion or a file does not bring back what that hid.
    fn make_folder(&self, parent: &Handle, path: &[u8]) -> Result<Handle, Error> {
        let ((_, name), fail) = (split(path), |cause| self.fail("make the folder", path, cause));
        let earlier = kind(parent, name).ok();
        if earlier == Some(FileType::Directory) {
            return fs::openat(parent, name, FOLDER, Mode::empty()).map(Arc::new).map_err(fail);
        }
        if earlier.is_some() {
            fs::unlinkat(parent, name, AtFlags::empty()).map_err(fail)?;
        }
        fs::mkdirat(parent, name, IMPLIED).map_err(fail)?;
        let folder = Arc::new(fs::openat(parent, name, FOLDER, Mode::empty()).map_err(fail)?);
        fs::fchmod(&folder, IMPLIED).map_err(fail)?;
        if earlier.is_some() {
            self.mark_opaque(&folder, path)?;
        }
        Ok(folder)
    }

    fn mark_opaque(&self, folder: &Handle, path: &[u8]) -> Result<(), Error> {
        fs::fsetxattr(folder, OPAQUE.0, OPAQUE.1, XattrFlags::empty())
            .map_err(|cause| self.fail("set an extended attribute on", path, cause))
    }
}

fn names(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/').filter(|name| !name.is_empty())
}

fn kind(folder: &Handle, name: &[u8]) -> Result<FileType, Errno> {
    fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW).map(|stat| FileType::from_raw_mode(stat.st_mode))
}
