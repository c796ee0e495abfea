//! The store and its packs, on real folders.

#![cfg(test)]

mod keeping;
mod packs;

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use examroom_store::{Key, Store};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

/// A store in `store/` of a scratch folder.
fn scratch() -> (TempDir, Store) {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(&folder.path().join("store")).unwrap();
    (folder, store)
}

fn key(name: &str) -> Key {
    Key { url: format!("https://repo.test:443/{name}"), upstream: "repo.test:443".into() }
}

fn put(store: &Store, name: &str, content: &str) {
    store.put(key(name), vec![("etag".into(), name.into())], content.as_bytes()).unwrap();
}

fn get(store: &Store, name: &str) -> Option<String> {
    let mut content = String::new();
    store.find(&key(name))?.file.read_to_string(&mut content).unwrap();
    Some(content)
}

fn sha256(content: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(content))
}

fn object(folder: &TempDir, content: &str) -> PathBuf {
    let hash = sha256(content);
    folder.path().join("store/v1/objects").join(&hash[..2]).join(hash)
}

/// Every file and folder below `path`, with its content.
fn snapshot(path: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let inside = fs::read_dir(path).into_iter().flatten().flat_map(|entry| snapshot(&entry.unwrap().path()));
    inside.chain([(path.to_owned(), fs::read(path).unwrap_or_default())]).collect()
}
