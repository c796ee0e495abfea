//! Reading a context or an image. The kernel follows no link here: `paths::resolve` does, inside the root.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use examroom_trees::Tree;
use rustix::fs::{Dir, Mode, OFlags, ResolveFlags, openat2, readlinkat};
use rustix::io::Errno;

use crate::{Error, paths};

/// `None` has no files: it is `scratch`.
pub(crate) struct Files(pub(crate) Option<Tree>);

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Node {
    pub(crate) kind: Kind,
    pub(crate) mode: u32,
    pub(crate) modified: u64,
    pub(crate) stamp: Stamp,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Kind {
    File { size: u64 },
    Folder,
    Link(PathBuf),
    Special,
}

/// Differs after any change to a file, without reading it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Stamp {
    /// Its device and inode.
    pub(crate) identity: (u64, u64),
    /// In seconds and nanoseconds.
    pub(crate) changed: (i64, i64),
}

impl Files {
    /// `folder` itself is the caller's choice: links in that path are followed.
    pub(crate) fn open(folder: &Path) -> Result<Files, Error> {
        let tree = Tree::open_as_is(folder).map_err(|cause| Error::Content(cause.to_string()))?;
        Ok(Files(Some(tree)))
    }

    /// What is at a path that has no link before its last name.
    pub(crate) fn node(&self, path: &Path) -> Result<Option<Node>, Error> {
        let handle = match self.handle(path, OFlags::PATH) {
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => return Ok(None),
            Err(Errno::NAMETOOLONG) => {
                return Err(Error::Content(format!("a path is too long: {}", path.display())));
            }
            other => other.map_err(self.failure(path))?,
        };
        node_of(&handle.into()).map(Some).map_err(self.failure(path))
    }

    pub(crate) fn link(&self, path: &Path) -> Result<Option<PathBuf>, Error> {
        Ok(self.node(path)?.and_then(|node| node.kind.into_target()))
    }

    /// The names in a folder, sorted. `count` is called for each, and may refuse.
    pub(crate) fn names(
        &self,
        path: &Path,
        count: &dyn Fn() -> Result<(), Error>,
    ) -> Result<Vec<OsString>, Error> {
        let folder = self.handle(path, OFlags::RDONLY | OFlags::DIRECTORY).and_then(Dir::new);
        let mut names = Vec::new();
        for entry in folder.map_err(self.failure(path))? {
            let entry = entry.map_err(self.failure(path))?;
            let name = entry.file_name().to_bytes();
            if name != b"." && name != b".." {
                count()?;
                names.push(OsStr::from_bytes(name).into());
            }
        }
        names.sort();
        Ok(names)
    }

    /// Hands `read` the file that `node` describes. It is an error if the file changes before that is done.
    pub(crate) fn read<T>(
        &self,
        path: &Path,
        node: &Node,
        read: impl FnOnce(&File) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY;
        let file = File::from(self.handle(path, flags).map_err(self.failure(path))?);
        let unchanged = || match node_of(&file).map_err(self.failure(path))? {
            now if now.kind == node.kind && now.stamp == node.stamp => Ok(()),
            _ => Err(Error::Content(format!("{} changed during the build: build again", path.display()))),
        };
        unchanged()?;
        let result = read(&file)?;
        unchanged().map(|()| result)
    }

    /// A small text file, reached through links that stay inside.
    pub(crate) fn text(&self, path: &Path, max_bytes: u64) -> Result<Option<String>, Error> {
        let real = paths::resolve(path, &|path| self.link(path))?;
        let Some(node) = self.node(&real)? else { return Ok(None) };
        let refuse = |why: &str| Error::Content(format!("{} {why}", self.shown(path).display()));
        match node.kind {
            Kind::File { size } if size <= max_bytes => {}
            Kind::File { .. } => {
                return Err(refuse(&format!("is over the limit of {} KiB", max_bytes >> 10)));
            }
            _ => return Err(refuse("is not a regular file")),
        }
        let mut bytes = Vec::new();
        self.read(&real, &node, |file| {
            file.take(max_bytes).read_to_end(&mut bytes).map_err(self.failure(path))
        })?;
        if bytes.contains(&b'\r') && !bytes.contains(&b'\n') {
            return Err(refuse("ends its lines with CR alone: save it with Unix or Windows line ends"));
        }
        let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
        text.map(Some).ok_or_else(|| refuse("is not UTF-8 text: save it in that encoding"))
    }

    pub(crate) fn failure<E: Into<io::Error>>(&self, path: &Path) -> impl Fn(E) -> Error {
        move |cause| Error::Io { action: "read", path: self.shown(path), cause: cause.into() }
    }

    fn shown(&self, path: &Path) -> PathBuf {
        self.0.as_ref().map_or_else(|| path.into(), |tree| tree.path().join(path))
    }

    fn handle(&self, path: &Path, flags: OFlags) -> Result<OwnedFd, Errno> {
        let root = self.0.as_ref().ok_or(Errno::NOENT)?;
        let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
        let resolve = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
        openat2(root.as_fd(), path, flags | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty(), resolve)
    }
}

impl Kind {
    pub(crate) fn into_target(self) -> Option<PathBuf> {
        match self {
            Kind::Link(target) => Some(target),
            _ => None,
        }
    }
}

fn node_of(handle: &File) -> io::Result<Node> {
    let meta = handle.metadata()?;
    let kind = match meta.file_type() {
        kind if kind.is_file() => Kind::File { size: meta.len() },
        kind if kind.is_dir() => Kind::Folder,
        kind if kind.is_symlink() => {
            Kind::Link(OsString::from_vec(readlinkat(handle, "", Vec::new())?.into_bytes()).into())
        }
        _ => Kind::Special,
    };
    let stamp = Stamp { identity: (meta.dev(), meta.ino()), changed: (meta.ctime(), meta.ctime_nsec()) };
    Ok(Node { kind, mode: meta.mode() & 0o7777, modified: meta.mtime().try_into().unwrap_or(0), stamp })
}
