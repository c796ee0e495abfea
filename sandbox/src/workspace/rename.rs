//! Lets a rootless overlay rename the folders that it started with.

use std::ffi::OsStr;
use std::fs;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use examroom_trees::{Marks, Overlay, Tree};
use rustix::fs::{AtFlags, FileType, statat};

use crate::Layers;

/// Works on the overlay from outside the room, as the same user.
pub(crate) struct Renamer {
    overlay: Overlay,
    target: PathBuf,
    merged: Tree,
}

impl Renamer {
    /// `merged` is the overlay's root, which the room sees at `target`.
    pub(crate) fn new(layers: &Layers, target: &Path, merged: Arc<OwnedFd>) -> Self {
        let overlay =
            Overlay { lower: layers.lower.clone(), upper: layers.upper.clone(), marks: Marks::User };
        let target = path_of(&merged).unwrap_or_else(|| target.to_owned());
        Self { overlay, merged: Tree::from_handle(merged, &target), target }
    }

    /// Called while a process waits to rename `name` in `parent`, an `O_PATH` handle on any folder of the room.
    ///
    /// The handle only suggests a path, which is then followed from the overlay's root. If anything fails,
    /// the process gets the kernel's own `EXDEV`.
    pub(crate) fn make_movable(&self, parent: &OwnedFd, name: &OsStr) {
        let stat = statat(parent, name, AtFlags::SYMLINK_NOFOLLOW);
        if stat.is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_dir())
            && let Some(parent) = path_of(parent)
            && let Ok(inside) = parent.strip_prefix(&self.target)
        {
            let _ = self.overlay.make_movable(&self.merged, &inside.join(name));
        }
    }
}

/// As the room sees it.
fn path_of(handle: &OwnedFd) -> Option<PathBuf> {
    fs::read_link(format!("/proc/self/fd/{}", handle.as_raw_fd())).ok()
}
