//! The files of a run's folder, as the subjects of its statement.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use examroom_grader::Fault;
use examroom_sandbox::trees::{Entry, Kind, Tree};
use rustix::fs::{Mode, OFlags};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::SEAL;

const MAX_ENTRIES: usize = 200_000;
/// An agent names the files that are collected, and must not swell the seal beyond what can be read.
const MAX_NAME: usize = 512;

/// An in-toto resource descriptor.
#[derive(Serialize, Deserialize)]
pub(super) struct Subject {
    pub(super) name: String,
    pub(super) digest: Digests,
    pub(super) annotations: Shape,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Digests {
    pub(super) sha256: String,
}

#[derive(PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Shape {
    /// `file`, `link` or `special`.
    pub(super) kind: String,
    pub(super) bytes: u64,
}

/// All but the folders and the seal itself. No link is followed.
pub(super) struct Listing {
    pub(super) entries: BTreeMap<String, Entry>,
    /// The folders that were not entered.
    pub(super) uncovered: Vec<String>,
    path: PathBuf,
    handle: File,
}

impl Listing {
    pub(super) fn of(folder: &Path, leave_out: &[String]) -> Result<Self, Fault> {
        let enter = |path: &Path| !leave_out.iter().any(|name| path == Path::new(name));
        let (folders, mut files): (Vec<_>, Vec<_>) = Tree::open_as_is(folder)?
            .list(&enter, MAX_ENTRIES)?
            .into_iter()
            .partition(|entry| entry.kind == Kind::Folder);
        files.retain(|entry| entry.path != Path::new(SEAL));
        Ok(Self {
            entries: files.into_iter().map(|entry| (name(&entry.path), entry)).collect(),
            uncovered: folders.iter().filter(|it| !enter(&it.path)).map(|it| name(&it.path)).collect(),
            path: folder.to_owned(),
            handle: File::open(folder).map_err(Fault::file("open", folder))?,
        })
    }

    pub(super) fn subjects(&self) -> Result<Vec<Subject>, Fault> {
        let subject = |(name, entry): (&String, &Entry)| {
            let digest = Digests { sha256: self.sha256(entry)? };
            Ok(Subject { name: name.clone(), digest, annotations: Shape::of(entry) })
        };
        self.entries.iter().map(subject).collect()
    }

    /// Of a file's contents or a link's target.
    pub(super) fn sha256(&self, entry: &Entry) -> Result<String, Fault> {
        let hash = || {
            if entry.kind == Kind::Link {
                sha256(rustix::fs::readlinkat(&self.handle, &entry.path, Vec::new())?.as_bytes())
            } else if entry.kind == Kind::File && entry.size > 0 {
                let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
                let file = File::from(rustix::fs::openat(&self.handle, &entry.path, flags, Mode::empty())?);
                sha256(file.take(entry.size))
            } else {
                sha256(io::empty())
            }
        };
        hash().map_err(Fault::file("read", &self.path.join(name(&entry.path))))
    }
}

impl Shape {
    pub(super) fn of(entry: &Entry) -> Self {
        let kind = match entry.kind {
            Kind::File => "file",
            Kind::Link => "link",
            Kind::Folder | Kind::Special => "special",
        };
        Self { kind: kind.into(), bytes: entry.size }
    }
}

pub(crate) fn sha256(mut source: impl Read) -> io::Result<String> {
    let (mut hasher, mut buffer) = (Sha256::new(), [0; 32 << 10]);
    while let count @ 1.. = source.read(&mut buffer)? {
        hasher.update(&buffer[..count]);
    }
    Ok(hex::encode(hasher.finalize()))
}

/// A path in printable ASCII. No two paths get the same name.
fn name(path: &Path) -> String {
    let (bytes, mut name) = (path.as_os_str().as_bytes(), String::new());
    for byte in bytes {
        let _ = match byte {
            b' '..=b'~' if !b"%\"\\".contains(byte) => name.write_char(char::from(*byte)),
            _ => write!(name, "%{byte:02X}"),
        };
    }
    if name.len() > MAX_NAME {
        name.truncate(MAX_NAME);
        let _ = write!(name, "%#{}", hex::encode(Sha256::digest(bytes)));
    }
    name
}
