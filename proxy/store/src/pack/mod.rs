//! A store as one file: a tar archive that begins with its version and ends with its hash.
//!
//! It is not compressed. Most packages are already, and so a pack cannot unfold to more than it is.

mod read;
mod write;

use std::io;

use tar::{EntryType, Header};

use crate::Size;

const VERSION: u64 = 1;
/// The first member, which holds `{"version":1}`.
const FIRST: &str = "examroom-pack.json";
/// The last member, which holds the hash of all that comes before its header.
const LAST: &str = "sha256";
const BLOCK: usize = 512;
/// That member's two blocks, and the two empty ones that end an archive.
const TRAILER: usize = 4 * BLOCK;

/// What went into a pack, or came out of one.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Carried {
    /// The content.
    pub size: Size,
    /// The URLs that were left out because their content is damaged or gone, or the path of an entry that is.
    pub left_out: Vec<String>,
    /// The pack's hash, in hexadecimal.
    pub sha256: String,
}

/// It has no time or owner, so the same store always makes the same pack.
fn header(name: &str, bytes: u64) -> io::Result<Header> {
    let mut header = Header::new_ustar();
    header.set_path(name)?;
    header.set_entry_type(EntryType::Regular);
    header.set_size(bytes);
    header.set_mode(0o644);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    header.set_cksum();
    Ok(header)
}

fn trailer(sha256: &[u8; 32]) -> io::Result<Vec<u8>> {
    let text = hex::encode(sha256) + "\n";
    let mut trailer = [header(LAST, text.len() as u64)?.as_bytes(), text.as_bytes()].concat();
    trailer.resize(TRAILER, 0);
    Ok(trailer)
}

fn begins_as_pack(start: &[u8]) -> bool {
    start.strip_prefix(FIRST.as_bytes()).is_some_and(|rest| rest.starts_with(b"\0"))
}
