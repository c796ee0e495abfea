//! Remembers which files of a folder were clean, so that only the changed ones are scanned again.

use std::collections::HashSet;
use std::fs::{self, Metadata};
use std::io::{self, Write};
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
        let key = fingerprint.digest().chain_update(folder.as_os_str().as_encoded_bytes()).finalize();
        let path = cache.join(format!("v{VERSION}-{}", hex::encode(key)));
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
        let Some(cache) = self.path.parent().filter(|_| self.now != self.earlier) else { return Ok(()) };
        for entry in fs::read_dir(cache)?.flatten() {
            let age = entry.metadata().and_then(|meta| meta.modified()).ok().and_then(|at| at.elapsed().ok());
            if age.is_some_and(|age| age > KEPT_FOR) {
                let _ = fs::remove_file(entry.path());
            }
        }
        let mut draft = NamedTempFile::new_in(cache)?;
        draft.write_all(Vec::from_iter(self.now).as_flattened())?;
        draft.persist(&self.path)?;
        Ok(())
    }
}

/// No user can set a file's change time, so an edit that keeps its size and date still shows.
fn stamp(file: &Metadata) -> Stamp {
    let times = [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()].map(i64::to_le_bytes);
    let place = [file.dev(), file.ino(), file.size()].map(u64::to_le_bytes);
    let hash = Sha256::new().chain_update(times.as_flattened()).chain_update(place.as_flattened()).finalize();
    std::array::from_fn(|index| hash[index])
}
