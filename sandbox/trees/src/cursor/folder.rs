//! Operations on the entries of one open folder. Each takes a single name and follows no link.

use std::fs::File;
use std::io::{self, Read, Write};
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;

use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, SeekFrom};
use rustix::io::Errno;

use super::{Access, set_mode};
use crate::meta::Meta;
use crate::names::{as_path, join, shown};
use crate::{Error, Kind, Limit, Owner};

const NO_FOLLOW: OFlags = OFlags::NOFOLLOW.union(OFlags::CLOEXEC);

#[derive(Clone, Copy)]
pub(crate) struct Folder<'a> {
    pub(crate) root: &'a Path,
    pub(crate) path: &'a [u8],
    pub(crate) handle: &'a Arc<OwnedFd>,
    pub(crate) access: Access,
}

impl Folder<'_> {
    pub(crate) fn fail(&self, action: &'static str, name: &[u8], cause: impl Into<io::Error>) -> Error {
        Error::io(action, &self.root.join(as_path(&join(self.path, name))), cause)
    }

    pub(crate) fn wrong_kind(&self, name: &[u8], found: Kind, wanted: Kind) -> Error {
        Error::WrongKind { path: shown(&join(self.path, name)), found, wanted }
    }

    pub(crate) fn meta(&self) -> Result<Meta, Error> {
        rustix::fs::fstat(self.handle).map(Meta::from).map_err(|cause| self.fail("examine", b"", cause))
    }

    pub(crate) fn stat(&self, name: &[u8]) -> Result<Option<Meta>, Error> {
        let stat = rustix::fs::statat(self.handle, name, AtFlags::SYMLINK_NOFOLLOW);
        self.if_present("examine", name, stat.map(Meta::from))
    }

    /// A handle that holds on to the entry without opening it.
    pub(crate) fn pin(&self, name: &[u8]) -> Result<Option<(OwnedFd, Meta)>, Error> {
        let pinned = rustix::fs::openat(self.handle, name, OFlags::PATH | NO_FOLLOW, Mode::empty())
            .and_then(|handle| rustix::fs::fstat(&handle).map(|stat| (handle, stat.into())));
        self.if_present("open", name, pinned)
    }

    /// This folder, opened for reading.
    pub(crate) fn reopen(&self) -> Result<OwnedFd, Error> {
        rustix::fs::openat(self.handle, ".", OFlags::DIRECTORY | NO_FOLLOW, Mode::empty())
            .map_err(|cause| self.fail("open", b"", cause))
    }

    /// A folder in this one, opened for reading.
    pub(crate) fn open_folder(&self, name: &[u8]) -> Result<OwnedFd, Error> {
        rustix::fs::openat(self.handle, name, OFlags::DIRECTORY | NO_FOLLOW, Mode::empty())
            .map_err(|cause| self.fail("open", name, cause))
    }

    /// Streams the entries, in no particular order.
    pub(crate) fn for_each(
        &self,
        mut visit: impl FnMut(&[u8], Kind) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let fail = |cause| self.fail("list", b"", cause);
        for entry in Dir::new(self.reopen()?).map_err(fail)? {
            let entry = entry.map_err(fail)?;
            let name = entry.file_name().to_bytes();
            let kind = match entry.file_type() {
                _ if name == b"." || name == b".." => None,
                FileType::Unknown => self.stat(name)?.map(|meta| meta.kind),
                known => Some(Kind::of(known)),
            };
            if let Some(kind) = kind {
                visit(name, kind)?;
            }
        }
        Ok(())
    }

    /// Opens a regular file, and refuses anything else without opening it.
    pub(crate) fn open(&self, name: &[u8]) -> Result<Option<(File, Meta)>, Error> {
        match self.stat(name)? {
            Some(meta) if meta.kind == Kind::File => self.open_listed(name),
            Some(meta) => Err(self.wrong_kind(name, meta.kind, Kind::File)),
            None => Ok(None),
        }
    }

    /// Opens what was just seen to be a regular file. The flags cover its being swapped since.
    pub(crate) fn open_listed(&self, name: &[u8]) -> Result<Option<(File, Meta)>, Error> {
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | NO_FOLLOW;
        let open = || rustix::fs::openat(self.handle, name, flags, Mode::empty());
        let mut opened = open();
        if matches!(opened, Err(Errno::ACCESS))
            && self.access != Access::AsIs
            && let Some((pinned, meta)) = self.pin(name)?
            && meta.kind == Kind::File
            && set_mode(&pinned, meta.mode | 0o400).is_ok()
        {
            opened = open();
            set_mode(&pinned, meta.mode).map_err(|cause| self.fail("restore the mode of", name, cause))?;
        }
        let Some(handle) = self.if_present("read", name, opened)? else { return Ok(None) };
        let meta = Meta::from(rustix::fs::fstat(&handle).map_err(|cause| self.fail("examine", name, cause))?);
        if meta.kind != Kind::File {
            return Err(self.wrong_kind(name, meta.kind, Kind::File));
        }
        Ok(Some((handle.into(), meta)))
    }

    pub(crate) fn read(&self, name: &[u8], max_bytes: u64) -> Result<Option<Vec<u8>>, Error> {
        let Some((file, meta)) = self.open(name)? else { return Ok(None) };
        let path = join(self.path, name);
        Limit::FileBytes.check(meta.size, max_bytes, &path)?;
        let mut bytes = Vec::new();
        let fail = |cause: io::Error| self.fail("read", name, cause);
        bytes.try_reserve_exact(meta.size as usize).map_err(|cause| fail(cause.into()))?;
        file.take(max_bytes.saturating_add(1)).read_to_end(&mut bytes).map_err(fail)?;
        Limit::FileBytes.check(bytes.len() as u64, max_bytes, &path)?;
        Ok(Some(bytes))
    }

    pub(crate) fn read_link(&self, name: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        let target = rustix::fs::readlinkat(self.handle, name, Vec::new());
        self.if_present("read the link", name, target.map(|target| target.into_bytes()))
    }

    /// The contents of a file or the target of a link, which must exist.
    pub(crate) fn read_blob(&self, name: &[u8], kind: Kind, max_bytes: u64) -> Result<Vec<u8>, Error> {
        let bytes = if kind == Kind::Link { self.read_link(name)? } else { self.read(name, max_bytes)? };
        bytes.ok_or_else(|| self.fail("read", name, Errno::NOENT))
    }

    /// Makes a private, empty file. It fails if the name is taken, even by a dangling link.
    pub(crate) fn create(&self, name: &[u8]) -> Result<File, Errno> {
        self.create_with_mode(name, 0o600)
    }

    /// Writes a new file whose mode is `mode` less the umask, and leaves none behind on failure.
    pub(crate) fn write_new(&self, name: &[u8], bytes: &[u8], mode: u32) -> Result<File, Error> {
        let mut file = self.create_with_mode(name, mode).map_err(|cause| self.fail("create", name, cause))?;
        if let Err(cause) = file.write_all(bytes) {
            // The failed write is the error worth reporting.
            let _ = rustix::fs::unlinkat(self.handle, name, AtFlags::empty());
            return Err(self.fail("write", name, cause));
        }
        Ok(file)
    }

    pub(crate) fn make_link(&self, name: &[u8], target: &[u8]) -> Result<(), Error> {
        rustix::fs::symlinkat(target, self.handle, name)
            .map_err(|cause| self.fail("make the link", name, cause))
    }

    pub(crate) fn make_folder(&self, name: &[u8], mode: u32) -> Result<(), Error> {
        rustix::fs::mkdirat(self.handle, name, Mode::from_raw_mode(mode))
            .map_err(|cause| self.fail("make the folder", name, cause))
    }

    /// Changes the owner of `name`, or of this folder if `name` is empty.
    pub(crate) fn give(&self, name: &[u8], owner: Owner) -> Result<(), Error> {
        let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::EMPTY_PATH;
        rustix::fs::chownat(self.handle, name, owner.user(), owner.group(), flags)
            .map_err(|cause| self.fail("change the owner of", name, cause))
    }

    /// Keeps root from leaving entries of its own in another user's folder.
    pub(crate) fn adopt(&self, name: &[u8]) -> Result<(), Error> {
        if !rustix::process::geteuid().is_root() {
            return Ok(());
        }
        match self.meta()?.owner {
            Owner { uid: 0, .. } => Ok(()),
            owner => self.give(name, owner),
        }
    }

    fn create_with_mode(&self, name: &[u8], mode: u32) -> Result<File, Errno> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | NO_FOLLOW;
        rustix::fs::openat(self.handle, name, flags, Mode::from_raw_mode(mode)).map(File::from)
    }

    fn if_present<T>(
        &self,
        action: &'static str,
        name: &[u8],
        result: Result<T, Errno>,
    ) -> Result<Option<T>, Error> {
        match result {
            Ok(value) => Ok(Some(value)),
            Err(Errno::NOENT) => Ok(None),
            Err(cause) => Err(self.fail(action, name, cause)),
        }
    }
}

/// The first stretch of `file` at or after `from` that is not a hole. It may move the file's position.
pub(crate) fn next_data(file: &File, meta: &Meta, from: u64) -> io::Result<Option<Range<u64>>> {
    let stretch = if meta.has_holes {
        match rustix::fs::seek(file, SeekFrom::Data(from)) {
            Ok(start) => start..rustix::fs::seek(file, SeekFrom::Hole(start))?.min(meta.size),
            Err(Errno::NXIO) => return Ok(None),
            Err(Errno::INVAL | Errno::OPNOTSUPP) => from..meta.size,
            Err(cause) => return Err(cause.into()),
        }
    } else {
        from..meta.size
    };
    Ok((!stretch.is_empty()).then_some(stretch))
}
