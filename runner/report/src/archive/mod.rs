//! Runs in one ZIP file, with a manifest that has the hash of each member.

mod pack;
mod unpack;

use std::io::{self, Read, Write};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub use self::pack::export_zip;
pub use self::unpack::{Imported, import_zip};

const FORMAT_VERSION: u32 = 1;
const MANIFEST: &str = "manifest.json";
/// The folder of the members that are imported. A name below it is percent-encoded.
const RUNS: &str = "runs/";
const MAX_MEMBERS: usize = 1_000_000;
const MAX_MANIFEST_BYTES: u64 = 512 << 20;

#[derive(Serialize, Deserialize)]
struct Manifest {
    format_version: u32,
    files: Vec<Member>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Member {
    name: String,
    bytes: u64,
    sha256: String,
}

/// Copies a member, and describes what passed.
fn copy(name: &str, mut from: impl Read, to: &mut impl Write) -> io::Result<Member> {
    let (mut hasher, mut bytes, mut buffer) = (Sha256::new(), 0, [0; 32 << 10]);
    while let count @ 1.. = from.read(&mut buffer)? {
        hasher.update(&buffer[..count]);
        to.write_all(&buffer[..count])?;
        bytes += count as u64;
    }
    Ok(Member { name: name.into(), bytes, sha256: hex::encode(hasher.finalize()) })
}
