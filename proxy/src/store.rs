//! The package store: registry files kept by content, found by URL and real upstream.
//!
//! Nothing here is locked or synced. Files appear by rename, and each is checked against its hash
//! before it is served, so a race or a crash costs a download at worst.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use crate::Error;

const VERSION: u32 = 1;
/// A larger download is passed on but not kept.
const MAX_OBJECT: u64 = 2 << 30;
const MAX_ENTRY: u64 = 256 * 1024;
/// A partial download untouched for this long belongs to a dead process.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

/// A folder of downloads that any number of rooms and processes share.
#[derive(Debug, Clone)]
pub struct Store {
    root: Arc<Path>,
}

impl Store {
    /// Opens the store in `dir`, which is created if need be.
    pub fn open(dir: &Path) -> Result<Store, Error> {
        let root = std::path::absolute(dir).map_err(Error::file("open the package store", dir))?;
        let store = Store { root: root.join(format!("v{VERSION}")).into() };
        create_private(&store.partial()).map_err(Error::file("open the package store", dir))?;
        store.sweep();
        Ok(store)
    }

    /// The file kept under `key`, if it is whole. Reads all of it: call this where blocking is fine.
    pub(crate) fn find(&self, key: &Key) -> Option<Stored> {
        let mut text = Vec::new();
        File::open(self.entry_path(key)).ok()?.take(MAX_ENTRY).read_to_end(&mut text).ok()?;
        let entry: Entry = serde_json::from_slice(&text).ok()?;
        let mut expected = [0; 32];
        hex::decode_to_slice(&entry.sha256, &mut expected).ok()?;
        if entry.version != VERSION || entry.key != *key {
            return None;
        }
        let mut file = File::open(self.sharded("objects", &expected)).ok()?;
        if measure(&mut file).ok()? != (entry.bytes, expected) {
            return None;
        }
        file.rewind().ok()?;
        Some(Stored { file, bytes: entry.bytes, headers: entry.headers })
    }

    /// Starts to keep a download. Dropping the result leaves nothing behind.
    pub(crate) fn deposit(&self, key: Key, headers: Vec<(String, String)>) -> io::Result<Deposit> {
        let file = NamedTempFile::new_in(self.partial())?;
        Ok(Deposit { store: self.clone(), key, headers, file, bytes: 0 })
    }

    fn partial(&self) -> PathBuf {
        self.root.join("partial")
    }

    fn entry_path(&self, key: &Key) -> PathBuf {
        self.sharded("urls", &Sha256::digest(format!("{}\n{}", key.upstream, key.url)).into())
    }

    fn sharded(&self, folder: &str, hash: &[u8; 32]) -> PathBuf {
        self.root.join(folder).join(hex::encode(&hash[..1])).join(hex::encode(hash))
    }

    fn sweep(&self) {
        for file in fs::read_dir(self.partial()).into_iter().flatten().flatten() {
            let age = file.metadata().and_then(|file| file.modified()).ok().and_then(|at| at.elapsed().ok());
            if age.is_some_and(|age| age > ABANDONED_AFTER) {
                // Another process may be sweeping too.
                let _ = fs::remove_file(file.path());
            }
        }
    }
}

/// What a file is kept under. With the upstream in it, one policy cannot plant files for another.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Key {
    pub(crate) url: String,
    pub(crate) upstream: String,
}

/// A checked file, open at its start.
pub(crate) struct Stored {
    pub(crate) file: File,
    pub(crate) bytes: u64,
    pub(crate) headers: Vec<(String, String)>,
}

/// A download on its way into the store.
pub(crate) struct Deposit {
    store: Store,
    key: Key,
    headers: Vec<(String, String)>,
    file: NamedTempFile,
    bytes: u64,
}

impl Deposit {
    pub(crate) fn write(&mut self, chunk: &[u8]) -> io::Result<()> {
        self.bytes += chunk.len() as u64;
        if self.bytes > MAX_OBJECT {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.file.write_all(chunk)
    }

    /// Publishes the content, then the entry that points to it.
    pub(crate) fn commit(self, sha256: &[u8; 32]) -> io::Result<()> {
        let Deposit { store, key, headers, file, bytes } = self;
        publish(file, &store.sharded("objects", sha256))?;
        let path = store.entry_path(&key);
        let entry = Entry { version: VERSION, key, sha256: hex::encode(sha256), bytes, headers };
        let mut file = NamedTempFile::new_in(store.partial())?;
        file.write_all(&serde_json::to_vec(&entry)?)?;
        publish(file, &path)
    }
}

#[derive(Serialize, Deserialize)]
struct Entry {
    version: u32,
    key: Key,
    sha256: String,
    bytes: u64,
    headers: Vec<(String, String)>,
}

fn publish(file: NamedTempFile, path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), create_private)?;
    file.persist(path)?;
    Ok(())
}

fn create_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

fn measure(file: &mut File) -> io::Result<(u64, [u8; 32])> {
    let (mut bytes, mut hash) = (0, Sha256::new());
    let mut buffer = vec![0; 64 * 1024];
    loop {
        let read = file.read(&mut buffer)?;
        if read == 0 {
            return Ok((bytes, hash.finalize().into()));
        }
        bytes += read as u64;
        hash.update(&buffer[..read]);
    }
}
