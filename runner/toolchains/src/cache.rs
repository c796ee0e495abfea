//! The cache of installs: one prefix for each, filled once under a lock.
//!
//! A conda prefix has its own path written into its files, so it cannot be built elsewhere and renamed. It
//! is built in place, and counts only once it has a marker, which is written last.

use std::fs::{self, File, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::Error;

/// The version of this layout.
const LAYOUT: &str = "v1";
const MARKER: &str = ".examroom-finished";

/// Fills a prefix. The second folder is for downloads, and is removed afterwards.
pub(crate) type Filler<'a> = dyn Fn(&Path, &Path) -> Result<(), Error> + 'a;

pub(crate) struct Slot {
    folder: PathBuf,
    pub(crate) key: String,
}

impl Slot {
    pub(crate) fn named(cache: &Path, name: &str) -> Self {
        Self { folder: cache.join(LAYOUT), key: name.into() }
    }

    pub(crate) fn hashed(cache: &Path, name: &str, spec: &str) -> Self {
        Self::named(cache, &format!("{name}-{:.16}", hex::encode(Sha256::digest(spec))))
    }

    /// The canonical prefix, if it is complete. This takes no lock, so a read-only cache works.
    pub(crate) fn finished(&self) -> Option<PathBuf> {
        self.folder.join(&self.key).canonicalize().ok().filter(|prefix| prefix.join(MARKER).is_file())
    }

    pub(crate) fn fill(&self, on_wait: &dyn Fn(), filler: &Filler) -> Result<PathBuf, Error> {
        let folder = create_shared(&self.folder).map_err(Error::cache(&self.folder))?;
        let lock_path = folder.join(format!("{}.lock", self.key));
        let lock = lock(&lock_path, on_wait).map_err(Error::cache(&lock_path))?;
        if let Some(prefix) = self.finished() {
            return Ok(prefix);
        }
        let (prefix, scratch) = (folder.join(&self.key), folder.join(format!("{}.download", self.key)));
        for leftover in [&prefix, &scratch] {
            remove(leftover).map_err(Error::cache(leftover))?;
        }
        let outcome = filler(&prefix, &scratch).and_then(|()| {
            remove(&scratch).map_err(Error::cache(&scratch))?;
            finish(&prefix, &lock).map_err(Error::cache(&prefix))
        });
        if outcome.is_err() {
            // Only to free the space: the next attempt removes them anyway.
            let _ = (remove(&prefix), remove(&scratch));
        }
        outcome.map(|()| prefix)
    }
}

/// The kernel releases the lock when its holder dies.
fn lock(path: &Path, on_wait: &dyn Fn()) -> io::Result<File> {
    let file = File::options().create(true).append(true).open(path)?;
    match file.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => {
            on_wait();
            file.lock()?;
        }
        Err(TryLockError::Error(error)) => return Err(error),
    }
    Ok(file)
}

fn finish(prefix: &Path, on_same_disk: &File) -> io::Result<()> {
    share(prefix)?;
    // After a power cut, the marker must not be there without the files.
    rustix::fs::syncfs(on_same_disk)?;
    File::create(prefix.join(MARKER))?.set_permissions(Permissions::from_mode(0o644))
}

/// Makes a tree readable by all and writable by its owner, whatever the umask: a room runs as another user.
fn share(path: &Path) -> io::Result<()> {
    let metadata = fs::symlink_metadata(path)?;
    if metadata.is_symlink() {
        return Ok(());
    }
    let executable = metadata.is_dir() || metadata.permissions().mode() & 0o111 != 0;
    fs::set_permissions(path, Permissions::from_mode(if executable { 0o755 } else { 0o644 }))?;
    if metadata.is_dir() {
        for entry in fs::read_dir(path)? {
            share(&entry?.path())?;
        }
    }
    Ok(())
}

/// Creates the missing folders so that all can enter them, and returns the canonical path.
fn create_shared(folder: &Path) -> io::Result<PathBuf> {
    let folder = std::path::absolute(folder)?;
    let missing: Vec<&Path> = folder.ancestors().take_while(|ancestor| !ancestor.exists()).collect();
    fs::create_dir_all(&folder)?;
    for created in missing {
        fs::set_permissions(created, Permissions::from_mode(0o755))?;
    }
    folder.canonicalize()
}

fn remove(folder: &Path) -> io::Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other,
    }
}
