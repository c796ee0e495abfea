//! A task's identity.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use examroom_sandbox::trees::{Kind, Tree};
use sha2::{Digest, Sha256};

use super::SharedWorkspace;
use crate::Fault;

const PARTS: [&str; 8] = [
    "task.toml",
    "instruction.md",
    "README.md",
    "trajectory.json",
    "environment",
    "tests",
    "solution",
    "steps",
];
const MAX_ENTRIES: usize = 1_000_000;

/// Unlike in Harbor, every file that a room could be given counts, ignored or not.
pub(super) fn digest(task: &Tree, shared: Option<&SharedWorkspace>) -> Result<String, Fault> {
    let own = folder_digest(task, &|path| {
        PARTS.iter().any(|part| path.starts_with(part)) && !path.ends_with(".git")
    })?;
    Ok(shared.map(|shared| hex::encode(Sha256::digest([&*own, &shared.digest].concat()))).unwrap_or(own))
}

/// SHA-256 over the path and content hash of each file that `counts`, in Harbor's manner.
pub fn folder_digest(folder: &Tree, counts: &dyn Fn(&Path) -> bool) -> Result<String, Fault> {
    digest_of(folder, counts, false)
}

/// The same, perhaps with each file's kind and whether it is executable.
pub(super) fn digest_of(
    folder: &Tree,
    counts: &dyn Fn(&Path) -> bool,
    with_modes: bool,
) -> Result<String, Fault> {
    let mut entries = folder.list(counts, MAX_ENTRIES)?;
    entries.sort_by(|a, b| a.path.as_os_str().cmp(b.path.as_os_str()));
    let mut all = Sha256::new();
    for entry in entries.iter().filter(|entry| counts(&entry.path)) {
        let path = folder.path().join(&entry.path);
        let content = match entry.kind {
            Kind::File => File::open(&path).and_then(hash),
            Kind::Link => fs::read_link(&path).and_then(|target| hash(target.as_os_str().as_bytes())),
            Kind::Folder | Kind::Special => continue,
        };
        let content = content.map_err(Fault::file("read", &path))?;
        all.update([entry.path.as_os_str().as_bytes(), b"\0", content.as_bytes(), b"\n"].concat());
        if with_modes {
            all.update([u8::from(entry.kind == Kind::Link), u8::from(entry.executable)]);
        }
    }
    Ok(hex::encode(all.finalize()))
}

fn hash(mut content: impl Read) -> io::Result<String> {
    let (mut hasher, mut buffer) = (Sha256::new(), [0; 32 << 10]);
    loop {
        match content.read(&mut buffer)? {
            0 => return Ok(hex::encode(hasher.finalize())),
            count => hasher.update(&buffer[..count]),
        }
    }
}
