//! The layers of an overlay file system. Mounting them is the caller's job.

mod rebuild;
mod stage;
mod survey;

use std::io::Write;
use std::path::{Path, PathBuf};

use rustix::fs::{XattrFlags, fgetxattr, fsetxattr};
use rustix::io::Errno;

use crate::cursor::{Access, Folder, Reached};
use crate::freeze::freeze_trees;
use crate::{CopyOptions, Error, FreezeOptions, Frozen, Kind, Owner, Snapshot, Tree, names};

/// A lower layer that is only read, and an upper one that takes the changes.
///
/// It must be mounted with `index=off` and `metacopy=off`.
#[derive(Clone, Debug)]
pub struct Overlay {
    /// The base tree.
    pub lower: PathBuf,
    /// The changes.
    pub upper: PathBuf,
    /// How the kernel marks folders in the upper layer.
    pub marks: Marks,
}

/// The extended attributes that an overlay uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Marks {
    /// Root's, with which the kernel can record the rename of a folder.
    Trusted,
    /// Those of a mount with `userxattr`.
    User,
}

impl Overlay {
    /// Fills the upper layer, before it is mounted, so that the overlay behaves like a copy made with `options`.
    ///
    /// Blank paths and special files are covered. Entries that are not `writable_as`'s, by user and by group,
    /// are copied up, which the kernel would refuse to do. An upper layer that has been used keeps its
    /// changes, and needs its `earlier` snapshot.
    pub fn prepare(
        &self,
        writable_as: Owner,
        options: &CopyOptions,
        earlier: Option<Snapshot>,
    ) -> Result<Snapshot, Error> {
        let is_fresh = earlier.is_none();
        let mut survey = survey::survey(self, writable_as, options, earlier)?;
        stage::stage(self, &mut survey, options, is_fresh)?;
        Ok(survey.snapshot)
    }

    /// Like [`freeze`](crate::freeze), of the `merged` view. Only what the upper layer names is looked at.
    pub fn freeze(
        &self,
        merged: &Tree,
        options: &FreezeOptions,
        out: &mut dyn Write,
    ) -> Result<Frozen, Error> {
        freeze_trees(&Tree::open_as_is(&self.lower)?, merged, Some(self), options, out)
    }

    /// Moves the folder at `path` wholly into the upper layer, where the kernel can rename it without root.
    ///
    /// It and the folders in it become new ones. After an error, all its entries are back in place.
    pub fn make_movable(&self, merged: &Tree, path: &Path) -> Result<(), Error> {
        let path = names::relative(path)?;
        // A needless rebuild does no harm.
        if self.has_lower_part(&path).unwrap_or(true) {
            rebuild::rebuild(merged, &path, rebuild::Depth::Needed)?;
        }
        Ok(())
    }

    /// Moves the folders that the kernel has renamed wholly into the upper layer. Until then they refer to
    /// their old places in the lower one, and lose their files if those change. `mount` is called if there are any.
    pub fn detach_renamed<E: From<Error>>(&self, mount: impl FnOnce() -> Result<Tree, E>) -> Result<(), E> {
        if self.marks == Marks::User {
            return Ok(());
        }
        let mut renamed = Vec::new();
        Tree::open_as_is(&self.upper)?.cursor(Access::AsIs)?.walk(|folder, name, kind| {
            let is_renamed = kind == Kind::Folder && self.marks.is_on(folder, name, "redirect")?;
            renamed.extend(is_renamed.then(|| names::join(folder.path, name)));
            Ok(!is_renamed)
        })?;
        if !renamed.is_empty() {
            let merged = mount()?;
            renamed.iter().try_for_each(|path| rebuild::rebuild(&merged, path, rebuild::Depth::All))?;
        }
        Ok(())
    }

    fn has_lower_part(&self, path: &[u8]) -> Result<bool, Error> {
        if Tree::open_as_is(&self.lower)?.cursor(Access::AsIs)?.go_to(path)? != Reached::Folder {
            return Ok(false);
        }
        let mut upper = Tree::open_as_is(&self.upper)?.cursor(Access::AsIs)?;
        for name in path.split(|&byte| byte == b'/') {
            if upper.try_enter(name)? != Some(Kind::Folder) {
                break;
            }
            if self.marks.replaces(upper.folder())? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl Marks {
    /// Whether a folder of the upper layer shows anything but the lower layer's folder of the same path.
    pub(crate) fn replaces(self, folder: Folder<'_>) -> Result<bool, Error> {
        Ok(self.is_on(folder, b".", "opaque")? || self.is_on(folder, b".", "redirect")?)
    }

    fn is_on(self, parent: Folder<'_>, name: &[u8], mark: &str) -> Result<bool, Error> {
        match fgetxattr(parent.open_folder(name)?, self.name(mark), &mut [0u8; 0][..]) {
            Ok(_) => Ok(true),
            Err(Errno::NODATA) => Ok(false),
            Err(cause) => Err(parent.fail("read the attributes of", name, cause)),
        }
    }

    /// Keeps the lower layer from showing through a folder.
    fn make_opaque(self, parent: Folder<'_>, name: &[u8]) -> Result<(), Error> {
        fsetxattr(parent.open_folder(name)?, self.name("opaque"), b"y", XattrFlags::empty())
            .map_err(|cause| parent.fail("set an attribute of", name, cause))
    }

    /// Fails unless the file system of `folder` stores these marks. An overlay mounts on one that does not,
    /// and fails later.
    pub fn check(self, folder: &Path) -> Result<(), Error> {
        rustix::fs::setxattr(folder, self.name("check"), b"y", XattrFlags::empty())
            .and_then(|()| rustix::fs::removexattr(folder, self.name("check")))
            .map_err(|cause| Error::io("set an attribute of", folder, cause))
    }

    fn name(self, mark: &str) -> String {
        format!("{}.overlay.{mark}", if self == Marks::Trusted { "trusted" } else { "user" })
    }
}
