//! Small trees, held in memory.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use examroom_suite::Fault;
use examroom_suite::trees::{self, Kind, Tree};
use sha2::{Digest, Sha256};

use crate::text::bad;

const MAX_ENTRIES: usize = 10_000;
const MAX_BYTES: u64 = 128 << 20;
/// What tools leave in a project. None of it is graded, and none reaches a room that grades.
pub(crate) const LITTER: [&str; 8] =
    [".git", ".venv", "__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".sanka", ".claude"];

pub(crate) type Files = BTreeMap<PathBuf, Vec<u8>>;

#[derive(Debug, Default)]
pub(crate) struct Listing {
    pub(crate) files: Files,
    /// Links and special files, which are never followed or opened.
    pub(crate) others: Vec<PathBuf>,
}

pub(crate) fn is_work(path: &Path) -> bool {
    !LITTER.iter().any(|name| path.ends_with(name))
}

/// Reads what is `wanted` of a tree that may be hostile.
pub(crate) fn list(tree: &Tree, wanted: &dyn Fn(&Path) -> bool) -> Result<Listing, trees::Error> {
    list_times(1, tree, wanted)
}

/// The same with a multiple of the limits, for a tree that is made of several.
pub(crate) fn list_times(
    times: u8,
    tree: &Tree,
    wanted: &dyn Fn(&Path) -> bool,
) -> Result<Listing, trees::Error> {
    let (mut listing, mut allowance) = (Listing::default(), MAX_BYTES * u64::from(times));
    for entry in
        tree.list(wanted, MAX_ENTRIES * usize::from(times))?.into_iter().filter(|entry| wanted(&entry.path))
    {
        match entry.kind {
            Kind::Folder => {}
            Kind::Link | Kind::Special => listing.others.push(entry.path),
            Kind::File => {
                let bytes = tree.read(&entry.path, allowance)?.unwrap_or_default();
                allowance -= bytes.len() as u64;
                listing.files.insert(entry.path, bytes);
            }
        }
    }
    Ok(listing)
}

/// Reads a folder that the operator gave.
pub(crate) fn read(folder: &Path, wanted: &dyn Fn(&Path) -> bool) -> Result<Files, Fault> {
    let listing =
        Tree::open_as_is(folder).and_then(|tree| list(&tree, wanted)).map_err(|error| bad(folder, error))?;
    match listing.others.first() {
        Some(other) => {
            Err(bad(&folder.join(other), "it is a link or a special file; remove it, or put a copy there"))
        }
        None => Ok(listing.files),
    }
}

/// A file that starts as a script is made executable.
pub(crate) fn write(files: &Files, tree: &Tree, under: &str) -> Result<(), trees::Error> {
    files.iter().try_for_each(|(path, bytes)| {
        tree.write(&Path::new(under).join(path), bytes, bytes.starts_with(b"#!"))
    })
}

/// Over each path and content, in order, as Sanka Bench takes it.
pub(crate) fn digest<'a>(files: impl IntoIterator<Item = (&'a PathBuf, &'a Vec<u8>)>) -> String {
    let mut all = Sha256::new();
    for (path, bytes) in files {
        [path.as_os_str().as_bytes(), b"\0", bytes, b"\0"].iter().for_each(|part| all.update(part));
    }
    format!("sha256:{}", hex::encode(all.finalize()))
}
