//! The store's folders.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use tempfile::NamedTempFile;

use crate::entry::{Edition, Entry, Key, parse_hash};
use crate::hashing;

const VERSION: &str = "v1";
pub(crate) const OBJECTS: &str = "objects";
/// A partial download untouched for this long belongs to a dead process.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 60 * 60);
/// How exactly the last use of a file is known. Marking each use would be a write for each read.
const USE_PRECISION: Duration = Duration::from_secs(60 * 60);

/// A folder of entries.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shelf {
    Shared,
    Withheld,
}

impl Shelf {
    pub(crate) const ALL: [Shelf; 2] = [Shelf::Shared, Shelf::Withheld];

    pub(crate) fn folder(self) -> &'static str {
        match self {
            Shelf::Shared => "urls",
            Shelf::Withheld => "withheld",
        }
    }
}

#[derive(Debug)]
pub(crate) struct Layout {
    pub(crate) root: PathBuf,
}

impl Layout {
    pub(crate) fn exists(dir: &Path) -> bool {
        dir.join(VERSION).is_dir()
    }

    pub(crate) fn create(dir: &Path) -> io::Result<Layout> {
        let layout = Layout { root: std::path::absolute(dir)?.join(VERSION) };
        create_private(&layout.partial())?;
        layout.sweep();
        Ok(layout)
    }

    pub(crate) fn partial(&self) -> PathBuf {
        self.root.join("partial")
    }

    pub(crate) fn path(&self, folder: &str, hash: &[u8; 32]) -> PathBuf {
        self.root.join(folder).join(hex::encode(&hash[..1])).join(hex::encode(hash))
    }

    /// None if it is missing or damaged.
    pub(crate) fn entry(&self, shelf: Shelf, key: &Key) -> Option<Entry> {
        self.entry_named(shelf, &key.hash()).filter(|entry| entry.key == *key)
    }

    pub(crate) fn entry_named(&self, shelf: Shelf, name: &[u8; 32]) -> Option<Entry> {
        let entry = File::open(self.path(shelf.folder(), name)).and_then(Entry::read).ok()?;
        (entry.key.hash() == *name).then_some(entry)
    }

    pub(crate) fn write_entry(&self, shelf: Shelf, entry: Entry) -> io::Result<()> {
        let name = entry.key.hash();
        let mut file = NamedTempFile::new_in(self.partial())?;
        file.write_all(&entry.into_json()?)?;
        self.publish(file, shelf.folder(), &name)
    }

    /// The edition's content at its start, if it is whole.
    pub(crate) fn open_object(&self, edition: &Edition) -> Option<File> {
        let mut file = File::open(self.path(OBJECTS, &edition.sha256)).ok()?;
        let measured = hashing::copy((&file).take(edition.bytes.saturating_add(1)), io::sink()).ok()?;
        file.rewind().ok()?;
        (measured == (edition.bytes, edition.sha256)).then_some(file)
    }

    pub(crate) fn publish(&self, file: NamedTempFile, folder: &str, name: &[u8; 32]) -> io::Result<()> {
        file.persist(self.vacancy(folder, name)?)?;
        Ok(())
    }

    /// A file's path, with its folder made.
    pub(crate) fn vacancy(&self, folder: &str, name: &[u8; 32]) -> io::Result<PathBuf> {
        let path = self.path(folder, name);
        path.parent().map_or(Ok(()), create_private).map(|()| path)
    }

    /// The names of the files in one of the folders, sorted.
    pub(crate) fn names(&self, folder: &str) -> io::Result<Vec<[u8; 32]>> {
        let mut names = Vec::new();
        for shard in 0..=u8::MAX {
            let files = match fs::read_dir(self.root.join(folder).join(hex::encode([shard]))) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                files => files?,
            };
            for file in files {
                names.extend(parse_hash(file?.file_name().as_encoded_bytes()));
            }
        }
        names.sort_unstable();
        Ok(names)
    }

    /// Waits for any other unpacking to end, and frees the space that a killed one holds. On a file system with no
    /// locks, that is left to the sweep.
    pub(crate) fn take_turn_to_unpack(&self) -> Option<File> {
        let turn = File::open(self.partial()).ok().filter(|folder| folder.lock().is_ok())?;
        let files = fs::read_dir(self.partial()).into_iter().flatten().flatten();
        // A download is a file, and only unpacking makes a folder.
        for stage in files.filter(|file| file.file_type().is_ok_and(|kind| kind.is_dir())) {
            let _ = fs::remove_dir_all(stage.path());
        }
        Some(turn)
    }

    fn sweep(&self) {
        for file in fs::read_dir(self.partial()).into_iter().flatten().flatten() {
            if age(file.metadata()).is_some_and(|age| age > ABANDONED_AFTER) {
                // Another process may be sweeping too.
                let _ = fs::remove_file(file.path()).or_else(|_| fs::remove_dir_all(file.path()));
            }
        }
    }
}

/// Pruning goes by an object's time of change.
pub(crate) fn mark_used(object: &File) {
    if age(object.metadata()).is_some_and(|age| age > USE_PRECISION) {
        // The store may be read-only.
        let _ = object.set_modified(SystemTime::now());
    }
}

fn age(metadata: io::Result<fs::Metadata>) -> Option<Duration> {
    metadata.ok()?.modified().ok()?.elapsed().ok()
}

fn create_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}
