//! The paths in a git index: versions 2 to 4, with SHA-1 or SHA-256 object names, whole or split.

use std::os::unix::ffi::OsStrExt;

use super::rules::read_plain;
use crate::names::shown;
use crate::{Error, Tree};

/// Bounds the file, and also its paths once version 4's shared prefixes are spelt out.
const MAX_INDEX_BYTES: usize = 512 << 20;
/// The times, device, inode, mode, owner and size that start an entry.
const STAT_BYTES: usize = 40;
const HAS_MORE_FLAGS: u16 = 0x4000;
const NAME_LENGTH: u16 = 0x0fff;

pub(super) struct Index {
    /// Sorted.
    paths: Vec<Vec<u8>>,
}

impl Index {
    /// A repository with no index tracks nothing.
    pub(super) fn read(git_folder: &Tree) -> Result<Index, Error> {
        let read = |name: &str| {
            let Some(bytes) = read_plain(git_folder, name, MAX_INDEX_BYTES as u64)? else { return Ok(None) };
            // Only the configuration says how long an object name is, but just one length will parse.
            let parsed = parse(&bytes, 20).or_else(|| parse(&bytes, 32));
            let path = git_folder.path().join(name);
            parsed.map(Some).ok_or_else(|| Error::BadIndex { path: shown(path.as_os_str().as_bytes()) })
        };
        let mut index = read("index")?.unwrap_or_default();
        if let Some(shared) = &index.shared {
            // Entries dropped since the split still count, which errs towards keeping a change.
            index.paths.extend(read(&format!("sharedindex.{shared}"))?.unwrap_or_default().paths);
        }
        index.paths.sort_unstable();
        Ok(Index { paths: index.paths })
    }

    pub(super) fn has(&self, path: &[u8]) -> bool {
        self.paths.binary_search_by(|other| other.as_slice().cmp(path)).is_ok()
    }

    pub(super) fn has_under(&self, folder: &[u8]) -> bool {
        let prefix = [folder, b"/"].concat();
        let first = self.paths.partition_point(|other| *other < prefix);
        self.paths.get(first).is_some_and(|path| path.starts_with(&prefix))
    }
}

#[derive(Default)]
struct Parsed {
    paths: Vec<Vec<u8>>,
    /// The name of the file that holds the rest of a split index.
    shared: Option<String>,
}

fn parse(bytes: &[u8], hash_bytes: usize) -> Option<Parsed> {
    let mut rest = bytes.get(..bytes.len().checked_sub(hash_bytes)?)?.strip_prefix(b"DIRC")?;
    let version = u32::from_be_bytes(take(&mut rest)?);
    if !(2..=4).contains(&version) {
        return None;
    }
    let (mut parsed, mut path, mut total) = (Parsed::default(), Vec::new(), 0);
    for _ in 0..u32::from_be_bytes(take(&mut rest)?) {
        let start = rest.len();
        rest.split_off(..STAT_BYTES + hash_bytes)?;
        let flags = u16::from_be_bytes(take(&mut rest)?);
        if flags & HAS_MORE_FLAGS != 0 {
            rest.split_off(..2)?;
        }
        let kept = if version == 4 { path.len().checked_sub(varint(&mut rest)?)? } else { 0 };
        path.truncate(kept);
        path.extend_from_slice(rest.split_off(..memchr::memchr(0, rest)?)?);
        let padding = if version == 4 { 1 } else { 8 - (start - rest.len()) % 8 };
        rest.split_off(..padding)?;
        total += path.len();
        if usize::from(flags & NAME_LENGTH) != path.len().min(NAME_LENGTH.into()) || total > MAX_INDEX_BYTES {
            return None;
        }
        parsed.paths.push(path.clone());
    }
    while !rest.is_empty() {
        let signature: [u8; 4] = take(&mut rest)?;
        let length = u32::from_be_bytes(take(&mut rest)?) as usize;
        let extension = rest.split_off(..length)?;
        if &signature == b"link" {
            parsed.shared = Some(hex::encode(extension.get(..hash_bytes)?));
        }
    }
    Some(parsed)
}

fn take<const N: usize>(rest: &mut &[u8]) -> Option<[u8; N]> {
    rest.split_off(..N)?.try_into().ok()
}

/// Git's offset encoding: big-endian groups of seven bits, with one added at each continuation.
fn varint(rest: &mut &[u8]) -> Option<usize> {
    let mut value = 0usize;
    loop {
        let [byte] = take(rest)?;
        value = value.checked_mul(128)?.checked_add(usize::from(byte & 0x7f))?;
        if byte & 0x80 == 0 {
            return Some(value);
        }
        value = value.checked_add(1)?;
    }
}
