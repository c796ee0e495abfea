//! Reading an image from outside any room.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use examroom_trees::Tree;
use rustix::fs::{Dir, FileType, Mode, OFlags, ResolveFlags, fstat, openat2};
use rustix::io::Errno;

use super::Stack;
use crate::native::{Mountable, mount_overlay};
use crate::{Error, Site};

/// The merged files of an image's layers. Links are followed as in a room, and never lead out.
#[derive(Debug)]
pub struct ImageFiles {
    root: Arc<OwnedFd>,
    _site: Site,
}

impl ImageFiles {
    /// Mounts `layers`, which are lowest first, where nothing else sees them.
    pub fn open(site: Site, layers: &[PathBuf]) -> Result<Self, Error> {
        let root = mount_overlay(Mountable::Image(Stack::new(&site, layers)?), &site)?;
        Ok(Self { root: Arc::new(root), _site: site })
    }

    /// As a tree, in which no link is followed.
    pub fn tree(&self) -> Tree {
        Tree::from_handle(Arc::clone(&self.root), "the image".as_ref())
    }

    /// The start of a regular file.
    pub fn read(&self, path: &Path, max_bytes: u64) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        let file = File::from(self.find(path, OFlags::NONBLOCK)?);
        file.metadata().ok().filter(|meta| meta.is_file())?;
        file.take(max_bytes).read_to_end(&mut bytes).ok().map(|_| bytes)
    }

    /// The mode and type bits of what is at `path`. A link at its end is not followed.
    pub fn mode(&self, path: &Path) -> Option<u32> {
        Some(fstat(self.find(path, OFlags::PATH | OFlags::NOFOLLOW)?).ok()?.st_mode)
    }

    /// Whether `path` leads to a regular file.
    pub fn is_file(&self, path: &Path) -> bool {
        let stat = self.find(path, OFlags::PATH).and_then(|found| fstat(found).ok());
        stat.is_some_and(|stat| FileType::from_raw_mode(stat.st_mode).is_file())
    }

    /// The paths of the first entries of a folder.
    pub fn list(&self, path: &Path, most: usize) -> Vec<PathBuf> {
        let entries = self.find(path, OFlags::DIRECTORY).and_then(|folder| Dir::new(folder).ok());
        let names = entries.into_iter().flatten().map_while(Result::ok);
        let names = names.map(|entry| OsStr::from_bytes(entry.file_name().to_bytes()).to_owned());
        names.filter(|name| name != "." && name != "..").take(most).map(|name| path.join(name)).collect()
    }

    /// `path` with no links in it.
    pub fn real_path(&self, path: &Path) -> Option<PathBuf> {
        let name = |handle: &OwnedFd| fs::read_link(format!("/proc/self/fd/{}", handle.as_raw_fd())).ok();
        let found = name(&self.find(path, OFlags::PATH)?)?;
        Some(Path::new("/").join(found.strip_prefix(name(&self.root)?).ok()?))
    }

    /// A path by which this process alone can walk the image's `folder`.
    pub fn host_path(&self, folder: &Path) -> Option<PathBuf> {
        let real = self.real_path(folder)?;
        Some(
            Path::new(&format!("/proc/self/fd/{}/.", self.root.as_raw_fd()))
                .join(real.strip_prefix("/").ok()?),
        )
    }

    fn find(&self, path: &Path, flags: OFlags) -> Option<OwnedFd> {
        open_in_root(&self.root, path, flags).ok()
    }
}

/// Opens `path` as if `root` were the root.
pub(crate) fn open_in_root(root: &OwnedFd, path: &Path, flags: OFlags) -> Result<OwnedFd, Errno> {
    let resolve = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
    loop {
        // A rename or mount anywhere on the host can make the kernel ask for another try.
        match openat2(root, path, flags | OFlags::CLOEXEC, Mode::empty(), resolve) {
            Err(Errno::AGAIN) => {}
            other => return other,
        }
    }
}
