//! Lists the regular files of a folder.

use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use crate::Error;

/// The kernel's own files hold no copy, and reading one may fail or never end.
const KERNELS: [&str; 2] = ["/proc", "/sys"];

/// A folder, or one file, as a room would see it. No link below it is followed.
#[derive(Clone, Copy, Debug)]
pub struct Folder<'a> {
    /// Its path, with links resolved.
    pub path: &'a Path,
    /// Paths that the room does not see.
    pub hidden: &'a [PathBuf],
    /// Whether the room sees each `.git` in it.
    pub with_git: bool,
    /// Ends the work early once it is set.
    pub interrupt: &'a AtomicBool,
}

impl Folder<'_> {
    /// Its files, by path.
    pub(crate) fn files(&self) -> Result<Vec<(PathBuf, Metadata)>, Error> {
        let (mut files, mut pending) = (Vec::new(), vec![self.path.to_owned()]);
        while let Some(path) = pending.pop() {
            self.check_interrupt()?;
            if self.hidden.iter().any(|hidden| path.starts_with(hidden))
                || KERNELS.iter().any(|folder| path.starts_with(folder))
                || (!self.with_git && path.ends_with(".git"))
            {
                continue;
            }
            match reachable(&path, path.symlink_metadata())? {
                Some(meta) if meta.is_file() => files.push((path, meta)),
                Some(meta) if meta.is_dir() => {
                    for entry in reachable(&path, fs::read_dir(&path))?.into_iter().flatten() {
                        pending.push(entry.map_err(Error::file(&path))?.path());
                    }
                }
                _ => {}
            }
        }
        files.sort_unstable_by(|a, b| a.0.as_os_str().cmp(b.0.as_os_str()));
        Ok(files)
    }

    pub(crate) fn check_interrupt(&self) -> Result<(), Error> {
        if self.interrupt.load(Ordering::Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }
}

/// A room has no more rights than this process, so what is gone or closed to it is no leak.
pub(crate) fn reachable<T>(path: &Path, result: io::Result<T>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => Ok(None),
        other => other.map(Some).map_err(Error::file(path)),
    }
}
