//! Patches: writing git's format, reading that and plain unified diffs, and applying them.

mod binary;
mod commit;
mod diff;
mod header;
mod hunks;
mod parse;
mod plan;
mod quote;
mod reader;
mod write;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub(crate) use write::Writer;

use crate::cursor::Access;
use crate::meta::Meta;
use crate::{Error, FreezeLimits, Kind, Limit, Tree, names};

const LIMITS: FreezeLimits = FreezeLimits::DEFAULT;

/// A well-formed patch, all of whose paths are safe.
#[derive(Clone)]
pub struct Patch {
    bytes: Vec<u8>,
    /// One for each commit of a mailed series; otherwise just one.
    commits: Vec<Vec<FileDiff>>,
}

/// What a patch does to a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    /// Created, also as the target of a rename or a copy.
    Added,
    /// Changed in contents, mode or kind.
    Modified,
    /// Removed, also as the source of a rename.
    Deleted,
}

impl Patch {
    /// Reads a patch from a file that the caller trusts the path of. That may be a pipe.
    pub fn read(path: &Path) -> Result<Patch, Error> {
        let fail = |cause| Error::io("read the patch", path, cause);
        let file = File::open(path).map_err(fail)?;
        let size = file.metadata().map_err(fail)?.len();
        Limit::PatchBytes.check(size, LIMITS.patch_bytes, path.as_os_str().as_bytes())?;
        let mut bytes = Vec::with_capacity(size as usize);
        file.take(LIMITS.patch_bytes + 1).read_to_end(&mut bytes).map_err(fail)?;
        Patch::parse(bytes)
    }

    /// Parses the output of a freeze, `git diff`, `git format-patch` or `diff -ru`.
    /// Blank text is an empty patch; other text that changes no file is an error.
    pub fn parse(bytes: Vec<u8>) -> Result<Patch, Error> {
        Limit::PatchBytes.check(bytes.len() as u64, LIMITS.patch_bytes, b"the end of the patch")?;
        let commits = parse::commits(&bytes)?;
        Ok(Patch { bytes, commits })
    }

    /// Whether it changes no file.
    pub fn is_empty(&self) -> bool {
        self.changes().next().is_none()
    }

    /// The text that it was parsed from.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The SHA-256 of its text, in hex.
    pub fn sha256(&self) -> String {
        hex::encode(Sha256::digest(&self.bytes))
    }

    /// Each path that it changes, once and in order, with the net effect there.
    pub fn changes(&self) -> impl Iterator<Item = (&Path, ChangeKind)> {
        // Whether each path exists before the patch, and after it.
        let mut exists = BTreeMap::<&[u8], (bool, bool)>::new();
        for commit in &self.commits {
            let renamed = commit.iter().filter_map(|diff| match &diff.action {
                Action::Rename { from } => Some((from, true, false)),
                _ => None,
            });
            let targets = commit.iter().map(|diff| {
                let existed = matches!(diff.action, Action::Modify | Action::Delete);
                (&diff.path, existed, diff.action != Action::Delete)
            });
            for (path, before, after) in renamed.chain(targets) {
                exists.entry(path).or_insert((before, after)).1 = after;
            }
        }
        exists.into_iter().filter_map(|(path, exists)| {
            let kind = match exists {
                (false, true) => ChangeKind::Added,
                (true, true) => ChangeKind::Modified,
                (true, false) => ChangeKind::Deleted,
                (false, false) => return None,
            };
            Some((names::as_path(path), kind))
        })
    }

    /// Applies all of the patch or none of it. It never widens a mode, however `tree` was opened.
    pub fn apply(&self, tree: &Tree) -> Result<(), Error> {
        let mut cursor = tree.cursor(Access::AsIs)?;
        let plan = plan::plan(self, &mut cursor)?;
        commit::commit(&plan, &mut cursor)
    }
}

impl std::fmt::Debug for Patch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_map().entries(self.changes()).finish()
    }
}

/// A file or a link, as git sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Version {
    pub(crate) mode: BlobMode,
    pub(crate) contents: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BlobMode {
    Plain = 0o100644,
    Executable = 0o100755,
    Link = 0o120000,
}

impl BlobMode {
    pub(crate) fn of(meta: &Meta) -> BlobMode {
        match meta.kind {
            Kind::Link => BlobMode::Link,
            _ if meta.executable() => BlobMode::Executable,
            _ => BlobMode::Plain,
        }
    }

    fn kind(self) -> Kind {
        if self == BlobMode::Link { Kind::Link } else { Kind::File }
    }
}

/// One file's part of a patch.
#[derive(Clone)]
struct FileDiff {
    path: Vec<u8>,
    action: Action,
    /// The mode that the patch expects, of which only the kind must match.
    old_mode: Option<BlobMode>,
    /// Set if the file is new or its mode changes.
    new_mode: Option<BlobMode>,
    /// The object names before and after, in hex and perhaps abbreviated.
    ids: Option<(String, String)>,
    body: Body,
}

#[derive(Clone, PartialEq, Eq)]
enum Action {
    Create,
    Modify,
    Delete,
    Rename { from: Vec<u8> },
    Copy { from: Vec<u8> },
}

/// Bodies stay as places in the text, so that a patch takes little more memory than its bytes.
#[derive(Clone)]
enum Body {
    Unchanged,
    Text(Range<usize>),
    Binary(usize),
    /// "Binary files differ", which is enough to delete one.
    BinaryOmitted,
}
