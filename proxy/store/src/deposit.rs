//! A download on its way into the store.

use std::io::{self, Write};

use jiff::Timestamp;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use crate::entry::Edition;
use crate::layout::OBJECTS;
use crate::{Headers, Key, MAX_OBJECT, Store};

/// A download on its way into the store.
#[derive(Debug)]
pub struct Deposit {
    store: Store,
    key: Key,
    headers: Headers,
    status: u16,
    file: NamedTempFile,
    bytes: u64,
}

impl Deposit {
    pub(crate) fn start(store: &Store, key: Key, headers: Headers, status: u16) -> io::Result<Deposit> {
        let file = store.watch(&key, NamedTempFile::new_in(store.layout.partial()))?;
        Ok(Deposit { store: store.clone(), key, headers, status, file, bytes: 0 })
    }

    /// Adds to the content.
    pub fn write(&mut self, chunk: &[u8]) -> io::Result<()> {
        self.bytes += chunk.len() as u64;
        let written = match self.bytes > MAX_OBJECT {
            true => Err(io::ErrorKind::FileTooLarge.into()),
            false => self.file.write_all(chunk),
        };
        self.store.watch(&self.key, written)
    }

    /// Publishes the content, which has this hash, and then the entry that points to it.
    pub fn commit(self, sha256: &[u8; 32]) -> io::Result<()> {
        let Deposit { store, key, headers, status, file, bytes } = self;
        let edition = Edition { sha256: *sha256, bytes, headers, status, since: Timestamp::now() };
        let kept = store.layout.publish(file, OBJECTS, sha256).and_then(|()| store.record(&key, edition));
        store.watch(&key, kept)
    }

    pub(crate) fn complete(mut self, content: &[u8]) -> io::Result<()> {
        self.write(content)?;
        self.commit(&Sha256::digest(content).into())
    }
}
