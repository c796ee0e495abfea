//! Reading and writing single entries of a tree.

use std::fs::File;
use std::io::Read;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::Mode;

use crate::cursor::{Access, Cursor, Folder, Reached, open_root};
use crate::limits::Budget;
use crate::names::{self, shown};
use crate::remove::remove;
use crate::{CopyOptions, Error, FreezeLimits, Kind, Limit, Owner, Snapshot};

/// An open folder. Its methods take relative paths, and refuse `..` and absolute ones.
#[derive(Clone, Debug)]
pub struct Tree {
    path: Arc<Path>,
    handle: Arc<OwnedFd>,
    may_widen: bool,
}

/// One line of [`Tree::list`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Relative to the tree.
    pub path: PathBuf,
    /// What it is.
    pub kind: Kind,
    /// The length of a file or of a link's target; otherwise 0.
    pub size: u64,
    /// Whether it is a file that its owner may execute.
    pub executable: bool,
}

impl Tree {
    /// Opens a work tree. A mode that locks the caller out of their own entry is widened for as long as an
    /// operation needs, then put back. `path` itself is trusted: links in it are followed.
    pub fn open(path: &Path) -> Result<Tree, Error> {
        let handle = open_root(path).map_err(|cause| Error::io("open the folder", path, cause))?;
        Ok(Tree { path: path.into(), handle: Arc::new(handle), may_widen: true })
    }

    /// Opens a base or a user's tree, where a mode that locks the caller out is an error.
    pub fn open_as_is(path: &Path) -> Result<Tree, Error> {
        Ok(Tree { may_widen: false, ..Tree::open(path)? })
    }

    /// A work tree that has no path here, such as a mount of another namespace. `name` is for messages.
    pub fn from_handle(handle: Arc<OwnedFd>, name: &Path) -> Tree {
        Tree { path: name.into(), handle, may_widen: true }
    }

    /// The same folder, in which no mode is ever widened.
    #[must_use]
    pub fn untouched(self) -> Tree {
        Tree { may_widen: false, ..self }
    }

    /// The path that it was opened by.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Reads a file, or gives `None` if there is none. Anything but a regular file of at most `max_bytes`
    /// is an error, and so is a link on the way.
    pub fn read(&self, path: &Path, max_bytes: u64) -> Result<Option<Vec<u8>>, Error> {
        Ok(self.in_parent(path, Access::Read, |folder, name| folder.read(name, max_bytes))?.flatten())
    }

    /// Like [`Tree::read`], but reads only the first `bytes` of a file of any size.
    pub fn read_prefix(&self, path: &Path, bytes: usize) -> Result<Option<Vec<u8>>, Error> {
        let prefix = self.in_parent(path, Access::Read, |folder, name| {
            let Some((file, _)) = folder.open(name)? else { return Ok(None) };
            let mut prefix = Vec::new();
            file.take(bytes as u64)
                .read_to_end(&mut prefix)
                .map_err(|cause| folder.fail("read", name, cause))?;
            Ok(Some(prefix))
        })?;
        Ok(prefix.flatten())
    }

    /// Like [`Tree::read`], but only opens it.
    pub fn open_file(&self, path: &Path) -> Result<Option<File>, Error> {
        Ok(self
            .in_parent(path, Access::Read, |folder, name| folder.open(name))?
            .flatten()
            .map(|(file, _)| file))
    }

    /// Writes a file of mode 644 or 755, making its parents. Whatever is in the way is replaced, never
    /// followed. What root makes goes to the owner of the folder that holds it.
    pub fn write(&self, path: &Path, bytes: &[u8], executable: bool) -> Result<(), Error> {
        self.replace(path, |folder, name| {
            let mode = if executable { 0o755 } else { 0o644 };
            let file = folder.write_new(name, bytes, mode)?;
            rustix::fs::fchmod(file, Mode::from_raw_mode(mode))
                .map_err(|cause| folder.fail("set the mode of", name, cause))
        })
    }

    /// Makes a link, in the manner of [`Tree::write`].
    pub fn symlink(&self, path: &Path, target: &Path) -> Result<(), Error> {
        self.replace(path, |folder, name| folder.make_link(name, target.as_os_str().as_bytes()))
    }

    /// Removes a file, a link or a whole folder. It is fine if nothing is there; a link on the way is an error.
    pub fn remove(&self, path: &Path) -> Result<(), Error> {
        self.in_parent(path, Access::Write, remove).map(drop)
    }

    /// Lists the tree, sorted by path. A folder for which `enter` is false is listed, but not its contents.
    /// More than `max_entries` entries, or a path of over 4,095 bytes, is an error.
    pub fn list(&self, enter: &dyn Fn(&Path) -> bool, max_entries: usize) -> Result<Vec<Entry>, Error> {
        let mut entries = Vec::new();
        let mut budget = Budget::new(Limit::Entries, max_entries as u64);
        self.cursor(Access::Read)?.walk(|folder, name, _| {
            let path = names::join(folder.path, name);
            budget.spend(1, &path)?;
            Limit::PathBytes.check(path.len() as u64, FreezeLimits::DEFAULT.path_bytes, &path)?;
            let Some(meta) = folder.stat(name)? else { return Ok(false) };
            let path = names::as_path(&path);
            let size = if meta.kind.is_blob() { meta.size } else { 0 };
            entries.push(Entry { path: path.into(), kind: meta.kind, size, executable: meta.executable() });
            Ok(meta.kind == Kind::Folder && enter(path))
        })?;
        entries.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(entries)
    }

    /// Whether it has at most this many entries and bytes, apart from `skip`. It looks no further than it must.
    pub fn is_within(&self, max_entries: u64, max_bytes: u64, skip: &[PathBuf]) -> Result<bool, Error> {
        let skip = names::relative_set(skip)?;
        let mut entries = Budget::new(Limit::Entries, max_entries);
        let mut bytes = Budget::new(Limit::ContentBytes, max_bytes);
        let walked = self.cursor(Access::Read)?.walk(|folder, name, kind| {
            let path = names::join(folder.path, name);
            if skip.contains(&path) {
                return Ok(false);
            }
            entries.spend(1, &path)?;
            if kind == Kind::File {
                bytes.spend(folder.stat(name)?.map_or(0, |meta| meta.size), &path)?;
            }
            Ok(true)
        });
        match walked {
            Err(Error::OverLimit { .. }) => Ok(false),
            other => other.map(|()| true),
        }
    }

    /// Gives the whole tree to `owner`, links included but not their targets.
    ///
    /// To a [`Snapshot`], an entry that changes hands is touched: give a copy away with [`CopyOptions::owner`].
    pub fn give_to(&self, owner: Owner) -> Result<(), Error> {
        let mut cursor = self.cursor(Access::Read)?;
        cursor.walk(|folder, name, _| {
            if folder.stat(name)?.is_some_and(|meta| meta.owner != owner) {
                folder.give(name, owner)?;
            }
            Ok(true)
        })?;
        cursor.folder().give(b"", owner)
    }

    /// Like [`copy_tree`](crate::copy_tree), but can copy out of a work tree whatever its modes.
    pub fn copy_to(&self, to: &Path, options: &CopyOptions) -> Result<Snapshot, Error> {
        crate::copy::copy(self, to, options)
    }

    /// The folder `name` as a tree of its own, opened as it is.
    pub(crate) fn inside(parent: Folder<'_>, name: &[u8]) -> Result<Option<Tree>, Error> {
        let path = parent.root.join(names::as_path(&names::join(parent.path, name))).into();
        let pinned = parent.pin(name)?.filter(|(_, meta)| meta.kind == Kind::Folder);
        Ok(pinned.map(|(handle, _)| Tree { path, handle: Arc::new(handle), may_widen: false }))
    }

    pub(crate) fn cursor(&self, access: Access) -> Result<Cursor, Error> {
        Cursor::new(
            self.path.clone(),
            self.handle.clone(),
            if self.may_widen { access } else { Access::AsIs },
        )
    }

    /// Calls `act` on the folder that holds `path`, if there is one.
    fn in_parent<T>(
        &self,
        path: &Path,
        access: Access,
        act: impl FnOnce(Folder<'_>, &[u8]) -> Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        let path = names::relative(path)?;
        let (folder, name) = names::split(&path);
        let mut cursor = self.cursor(access)?;
        match cursor.go_to(folder)? {
            Reached::Folder => act(cursor.folder(), name).map(Some),
            Reached::Blocked { path, kind: Kind::Link } => {
                Err(Error::WrongKind { path: shown(&path), found: Kind::Link, wanted: Kind::Folder })
            }
            Reached::Absent | Reached::Blocked { .. } => Ok(None),
        }
    }

    fn replace(
        &self,
        path: &Path,
        make: impl FnOnce(Folder<'_>, &[u8]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let path = names::relative(path)?;
        let mut cursor = self.cursor(Access::Write)?;
        for (_, name) in names::ancestors(&path).map(names::split) {
            if cursor.try_enter(name)? != Some(Kind::Folder) {
                let folder = cursor.folder();
                remove(folder, name)?;
                folder.make_folder(name, 0o755)?;
                folder.adopt(name)?;
                cursor.enter(name)?;
            }
        }
        let (folder, (_, name)) = (cursor.folder(), names::split(&path));
        remove(folder, name)?;
        make(folder, name)?;
        folder.adopt(name)
    }
}

impl AsFd for Tree {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.handle.as_fd()
    }
}
