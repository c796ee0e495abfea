//! A room's folders on the host.

mod shelf;
mod sweep;

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};

use examroom_trees::{CopyOptions, Snapshot, copy_tree};
use rustix::rand::{GetRandomFlags, getrandom};

pub use self::shelf::Shelf;
pub(crate) use self::sweep::sweeper_main;
use crate::identity::Identity;
use crate::{Error, interrupt};

pub(crate) const HOME_FOLDER: &str = "home";

/// A private folder that holds everything one room can write. It is removed when dropped: a large
/// one by a process that is left running.
///
/// Its process holds a lock on it, so the next [`Site::create`] recognises and removes what a killed
/// examroom left behind.
#[derive(Debug)]
pub struct Site {
    path: PathBuf,
    identity: Identity,
    lock: File,
    is_kept: bool,
}

impl Site {
    /// Makes a new site under `parent`.
    pub fn create(parent: &Path) -> Result<Self, Error> {
        Self::create_for(parent, Identity::choose(random()? as u32)?)
    }

    /// Like [`Site::create`], always for the same user: an engine needs a copy of an image for each.
    pub fn for_containers(parent: &Path) -> Result<Self, Error> {
        Self::create_for(parent, Identity::choose(0)?)
    }

    /// The site that another process of this user has made, and will remove.
    pub(crate) fn borrow(path: &Path) -> Result<Self, Error> {
        let lock = File::open(path).map_err(Error::file("open", path))?;
        Ok(Self { path: path.into(), identity: Identity::choose(0)?, lock, is_kept: true })
    }

    /// Another site for the same user, who can thus use this one's folders.
    pub(crate) fn sibling(&self) -> Result<Self, Error> {
        Self::create_for(self.path.parent().unwrap_or(&self.path), self.identity)
    }

    fn create_for(parent: &Path, identity: Identity) -> Result<Self, Error> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(parent)
            .map_err(Error::file("create", parent))?;
        let parent = parent.canonicalize().map_err(Error::file("open", parent))?;
        let path = parent.join(new_name()?);

        // The parent's lock keeps a sweep from meeting a site between its creation and its locking.
        let gate = lock(&parent)?;
        let abandoned = abandoned_sites(&parent);
        DirBuilder::new().mode(0o700).create(&path).map_err(Error::file("create", &path))?;
        let site = Self { lock: lock(&path)?, path, identity, is_kept: false };
        drop(gate);
        if !abandoned.is_empty() {
            crate::native::sweep_cgroups();
        }
        abandoned.iter().for_each(|(path, lock)| sweep::discard(path, lock));
        Ok(site)
    }

    /// The site's own folder.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Makes a folder that the room's user owns, unless it exists.
    pub fn folder(&self, name: &str) -> Result<PathBuf, Error> {
        let path = self.path.join(name);
        if !path.is_dir() {
            fs::create_dir(&path)
                .and_then(|()| fs::set_permissions(&path, fs::Permissions::from_mode(0o755)))
                .and_then(|()| {
                    self.identity.owner().map_or(Ok(()), |to| chown(&path, Some(to.uid), Some(to.gid)))
                })
                .map_err(Error::file("create", &path))?;
        }
        Ok(path)
    }

    /// Like [`Site::folder`], under a name that begins with `prefix` and has not been used.
    pub(crate) fn new_folder(&self, prefix: &str) -> Result<PathBuf, Error> {
        let unused =
            (1u64..).map(|number| format!("{prefix}-{number}")).find(|name| !self.path.join(name).exists());
        self.folder(&unused.unwrap_or_default())
    }

    /// Copies a host folder into the site, for the room's user.
    pub fn copy(&self, from: &Path, name: &str, options: CopyOptions) -> Result<(PathBuf, Snapshot), Error> {
        let to = self.folder(name)?;
        let options =
            CopyOptions { owner: self.identity.owner(), cancel: Some(interrupt::flag()), ..options };
        let snapshot = copy_tree(from, &to, &options)?;
        Ok((to, snapshot))
    }

    /// The room's home folder.
    pub fn home(&self) -> Result<PathBuf, Error> {
        self.folder(HOME_FOLDER)
    }

    pub(crate) fn identity(&self) -> Identity {
        self.identity
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        if !self.is_kept {
            sweep::discard(&self.path, &self.lock);
        }
    }
}

fn random() -> Result<u64, Error> {
    let mut bytes = [0; 8];
    getrandom(&mut bytes, GetRandomFlags::empty())
        .map_err(|cause| Error::file("read", "random bytes".as_ref())(cause.into()))?;
    Ok(u64::from_ne_bytes(bytes))
}

fn new_name() -> Result<String, Error> {
    Ok(format!("{:016x}", random()?))
}

fn is_site_name(name: &OsStr) -> bool {
    name.len() == 16 && name.as_encoded_bytes().iter().all(u8::is_ascii_hexdigit)
}

fn lock(path: &Path) -> Result<File, Error> {
    File::open(path).and_then(|file| file.lock().map(|()| file)).map_err(Error::file("lock", path))
}

fn abandoned_sites(parent: &Path) -> Vec<(PathBuf, File)> {
    let entries = fs::read_dir(parent).into_iter().flatten().flatten();
    entries
        .filter(|entry| is_site_name(&entry.file_name()) && entry.file_type().is_ok_and(|kind| kind.is_dir()))
        .filter_map(|entry| {
            let file = File::open(entry.path()).ok()?;
            file.try_lock().ok().map(|()| (entry.path(), file))
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_site_sweeps_abandoned_ones_and_spares_live_ones() {
        let parent = tempfile::tempdir().unwrap();
        let live = Site::create(parent.path()).unwrap();
        let abandoned = parent.path().join("0123456789abcdef");
        fs::create_dir_all(abandoned.join("workspace")).unwrap();

        drop(Site::create(parent.path()).unwrap());

        let left: Vec<_> = fs::read_dir(parent.path()).unwrap().map(|entry| entry.unwrap().path()).collect();
        assert_eq!(left, [live.path()]);
    }
}
