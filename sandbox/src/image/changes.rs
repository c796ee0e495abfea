//! Tells what a room did to its image from what examroom put there.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Dir, Mode, OFlags, ResolveFlags, fstat, openat2};
use serde::{Deserialize, Serialize};

/// The upper layer of an image's room.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RootChanges {
    upper: PathBuf,
    /// What was in it before the first command, parents first. All but folders have a stamp.
    scaffold: Vec<(PathBuf, Option<Stamp>)>,
    /// Why the room's changes are not in the folder, which is its own doing.
    loss: Option<String>,
}

/// The inode, the size and the time of the last write.
type Stamp = (u64, u64, i64);

impl RootChanges {
    /// Notes the mount points and seeds in `upper`. No command may have run yet.
    pub(crate) fn begin(upper: &Path) -> io::Result<Self> {
        let (mut scaffold, mut folders) = (Vec::new(), vec![PathBuf::new()]);
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(upper.join(&folder))? {
                let (path, meta) =
                    entry.and_then(|entry| Ok((folder.join(entry.file_name()), entry.metadata()?)))?;
                folders.extend(meta.is_dir().then(|| path.clone()));
                scaffold.push((path, (!meta.is_dir()).then(|| (meta.ino(), meta.size(), meta.mtime()))));
            }
        }
        Ok(Self { upper: upper.into(), scaffold, loss: None })
    }

    /// For changes that were fetched from a container, in which examroom made or changed these folders.
    pub(crate) fn around(upper: PathBuf, folders: BTreeSet<PathBuf>) -> Self {
        Self { upper, scaffold: folders.into_iter().map(|folder| (folder, None)).collect(), loss: None }
    }

    pub(crate) fn lost(upper: PathBuf, why: String) -> Self {
        Self { upper, scaffold: Vec::new(), loss: Some(why) }
    }

    /// Why the changes could not be had, if the room made that impossible.
    pub fn loss(&self) -> Option<&str> {
        self.loss.as_deref()
    }

    /// The folder on the host. All that is in it is hostile.
    pub fn upper(&self) -> &Path {
        &self.upper
    }

    /// The paths in it, from its top, that are still as examroom made them.
    pub fn untouched(&self) -> io::Result<Vec<PathBuf>> {
        let (upper, mut untouched) = (File::open(&self.upper)?, BTreeSet::new());
        let open = |path: &Path, flags| {
            openat2(&upper, path, flags | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS).ok()
        };
        for (path, stamp) in self.scaffold.iter().rev() {
            let is_untouched = match stamp {
                Some(stamp) => open(path, OFlags::PATH)
                    .and_then(|file| fstat(file).ok())
                    .is_some_and(|stat| (stat.st_ino, stat.st_size as u64, stat.st_mtime) == *stamp),
                None => open(path, OFlags::DIRECTORY).and_then(|it| Dir::new(it).ok()).is_some_and(
                    |mut entries| {
                        entries.all(|entry| {
                            entry.is_ok_and(|entry| {
                                let name = OsStr::from_bytes(entry.file_name().to_bytes());
                                name == "." || name == ".." || untouched.contains(&path.join(name))
                            })
                        })
                    },
                ),
            };
            untouched.extend(is_untouched.then(|| path.clone()));
        }
        Ok(untouched.into_iter().collect())
    }
}
