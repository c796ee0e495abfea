//! Remembers which files of a folder were clean, so that only the changed ones are scanned again.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use crate::Fingerprint;

/// Part of each list's name. Raise it when a scan can find what it could not before.
const VERSION: u32 = 1;
/// A file this young could change again with no change of its times.
const CLOCK_TICK: Duration = Duration::from_millis(50);
const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 60 * 60);
/// Starts a layer's list, so that one which a power cut emptied does not count.
const CLEAN: &[u8] = b"clean";

type Stamp = [u8; 16];

/// The clean files of one folder, for one fingerprint. Losing it costs a scan.
pub(crate) struct CleanFiles {
    path: PathBuf,
    earlier: HashSet<Stamp>,
    now: HashSet<Stamp>,
    settled: Duration,
}

impl CleanFiles {
    pub(crate) fn load(cache: &Path, fingerprint: &Fingerprint, folder: &Path) -> Self {
        let path = place(cache, fingerprint, folder.as_os_str().as_encoded_bytes());
        let earlier = fs::read(&path).unwrap_or_default().as_chunks().0.iter().copied().collect();
        let settled = (SystemTime::now() - CLOCK_TICK).duration_since(UNIX_EPOCH).unwrap_or_default();
        Self { path, earlier, now: HashSet::new(), settled }
    }

    pub(crate) fn has(&self, file: &Metadata) -> bool {
        self.earlier.contains(&stamp(file))
    }

    pub(crate) fn add(&mut self, file: &Metadata) {
        if Duration::new(file.ctime().unsigned_abs(), file.ctime_nsec() as u32) < self.settled {
            self.now.insert(stamp(file));
        }
    }

    pub(crate) fn save(self) -> io::Result<()> {
        if self.now == self.earlier {
            return Ok(());
        }
        write(&self.path, Vec::from_iter(self.now).as_flattened())
    }
}

/// That a folder which never changes held no answer, for one fingerprint. It lists the files that were not read.
pub(crate) struct CleanLayer(PathBuf);

impl CleanLayer {
    /// A folder that is made anew in the same place is another.
    pub(crate) fn of(cache: &Path, fingerprint: &Fingerprint, folder: &Path) -> io::Result<Self> {
        let key = [folder.as_os_str().as_encoded_bytes(), b"\0", &stamp(&folder.metadata()?)].concat();
        Ok(Self(place(cache, fingerprint, &key)))
    }

    pub(crate) fn unread(&self) -> Option<Vec<PathBuf>> {
        let bytes = fs::read(&self.0).ok()?;
        let paths = bytes.strip_prefix(CLEAN)?.split(|byte| *byte == 0).filter(|path| !path.is_empty());
        Some(paths.map(|path| OsStr::from_bytes(path).into()).collect())
    }

    pub(crate) fn save<'a>(&self, unread: impl Iterator<Item = &'a PathBuf>) -> io::Result<()> {
        let paths = unread.flat_map(|path| [b"\0", path.as_os_str().as_bytes()]);
        write(&self.0, &Vec::from_iter([CLEAN].into_iter().chain(paths)).concat())
    }
}

fn place(cache: &Path, fingerprint: &Fingerprint, key: &[u8]) -> PathBuf {
    cache.join(format!("v{VERSION}-{}", hex::encode(fingerprint.digest().chain_update(key).finalize())))
}

/// Writes one list, and removes the old ones beside it.
fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let Some(cache) = path.parent() else { return Ok(()) };
    for entry in fs::read_dir(cache)?.flatten() {
        let age = entry.metadata().and_then(|meta| meta.modified()).ok().and_then(|at| at.elapsed().ok());
        if age.is_some_and(|age| age > KEPT_FOR) {
            let _ = fs::remove_file(entry.path());
        }
    }
    let mut draft = NamedTempFile::new_in(cache)?;
    draft.write_all(bytes)?;
    draft.persist(path)?;
    Ok(())
}

/// No user can set a file's change time, so an edit that keeps its size and date still shows.
fn stamp(file: &Metadata) -> Stamp {
    let times = [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()].map(i64::to_le_bytes);
    let place = [file.dev(), file.ino(), file.size()].map(u64::to_le_bytes);
    let hash = Sha256::new().chain_update(times.as_flattened()).chain_update(place.as_flattened()).finalize();
    std::array::from_fn(|index| hash[index])
}
