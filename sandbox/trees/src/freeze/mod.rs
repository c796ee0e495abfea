//! Turning the difference between two trees into a patch.
//!
//! `walk` finds the paths that may have changed, `compare` decides which did, and only then is anything
//! written. `compare` takes any list of paths, wherever it came from.

mod catch_up;
mod compare;
mod index;
mod rules;
mod walk;

use std::io::Write;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::cursor::{Access, Cursor};
use crate::meta::Meta;
use crate::names::shown;
use crate::patch::{BlobMode, Version, Writer};
use crate::{Error, FreezeLimits, Marks, Overlay, Snapshot, Tree};

/// How many left-out entries are named.
const MAX_LEFT_OUT: usize = 100;

/// Which of the base's files count although an ignore rule matches them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tracked {
    /// All of them, as in a task.
    #[default]
    All,
    /// Those in the base's git index, as in a user's tree.
    Index,
}

/// How to freeze.
#[derive(Clone, Debug, Default)]
pub struct FreezeOptions<'a> {
    /// From the copy of the base that made the work tree. With it, what changed only in the base since then
    /// is not in the patch, nor is anything that was copied blank.
    pub snapshot: Option<&'a Snapshot>,
    /// Which ignored files count.
    pub tracked: Tracked,
    /// More gitignore lines, which take precedence over the base's.
    pub ignore: Vec<String>,
    /// Relative paths left out on both sides.
    pub skip: Vec<PathBuf>,
    /// When to refuse.
    pub limits: FreezeLimits,
}

/// What a freeze wrote. Its paths are escaped, so they are safe to print.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Frozen {
    /// The patch's SHA-256, in hex.
    pub sha256: String,
    /// The patch's length.
    pub bytes: u64,
    /// The sum of `added`, `modified` and `deleted`.
    pub files: u64,
    /// Files and links that only the work tree has.
    pub added: u64,
    /// Those whose contents, executable bit or kind changed.
    pub modified: u64,
    /// Those that only the base has.
    pub deleted: u64,
    /// The first 100 entries of the work tree that a patch cannot hold.
    pub left_out: Vec<LeftOut>,
    /// How many such entries there are.
    pub left_out_total: u64,
    /// Paths in the patch that also changed in the base since the copy. Applying it overwrites those changes.
    pub base_moved: Vec<String>,
}

/// An entry of the work tree that a patch cannot hold.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LeftOut {
    /// Relative to the tree.
    pub path: String,
    /// The reason.
    pub why: WhyLeftOut,
}

/// Why a patch cannot hold an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WhyLeftOut {
    /// A FIFO, a socket or a device.
    SpecialFile,
    /// A `.git` below the top level.
    NestedGit,
    /// Another spelling of `.git`, or a link named `.gitmodules`.
    RefusedName,
}

/// Writes to `out` the patch, in git's format, that turns `base` into `work`.
///
/// If `work` is written meanwhile, it may fail or mix two states. Modes that lock the caller out of it are widened
/// and put back; those of `base` never are. After an error, `out` may hold part of a patch, which the caller
/// discards.
pub fn freeze(
    base: &Path,
    work: &Path,
    options: &FreezeOptions,
    out: &mut dyn Write,
) -> Result<Frozen, Error> {
    freeze_trees(&Tree::open_as_is(base)?, &Tree::open(work)?, None, options, out)
}

/// Like [`freeze`], for trees that are open. `work` may be the merged view of an `overlay` on `base`.
pub fn freeze_trees(
    base: &Tree,
    work: &Tree,
    overlay: Option<&Overlay>,
    options: &FreezeOptions,
    out: &mut dyn Write,
) -> Result<Frozen, Error> {
    let mut sides = Sides { base: base.cursor(Access::AsIs)?, work: work.cursor(Access::Read)?, upper: None };
    if let Some(Overlay { upper, marks, .. }) = overlay {
        sides.upper = Some(Upper { cursor: Tree::open(upper)?.cursor(Access::AsIs)?, marks: *marks });
    }
    // A device's number can change at a restart, which a stored snapshot outlives.
    let (_, written) = sides.upper.as_ref().map_or(&sides.work, |upper| &upper.cursor).id();
    if options.snapshot.is_some_and(|copy| (copy.base_root, copy.work_root.1) != (sides.base.id(), written)) {
        return Err(Error::wrong_tree(
            work.path(),
            "the snapshot is not that of a copy from this base to it",
        ));
    }
    let mut frozen = Frozen::default();
    let candidates = walk::candidates(&mut sides, options, &mut frozen)?;
    let changes = compare::changes(&mut sides, candidates, options)?;

    let mut writer = Writer::new(out, options.limits.patch_bytes);
    for change in changes {
        let read = |side: &mut Cursor, meta: Option<Meta>| {
            let Some(meta) = meta else { return Ok(None) };
            let contents = side.read_blob(&change.path, meta.kind, options.limits.file_bytes)?;
            Ok::<_, Error>(Some(Version { mode: BlobMode::of(&meta), contents }))
        };
        let (old, new) = (read(&mut sides.base, change.old)?, read(&mut sides.work, change.new)?);
        match (&old, &new) {
            // The user may be editing the base, and may just have made it equal.
            _ if old == new => continue,
            (None, _) => frozen.added += 1,
            (_, None) => frozen.deleted += 1,
            _ => frozen.modified += 1,
        }
        frozen.files += 1;
        writer.change(&change.path, old.as_ref(), new.as_ref())?;
        if change.base_moved {
            frozen.base_moved.push(shown(&change.path));
        }
    }
    (frozen.sha256, frozen.bytes) = writer.finish()?;
    Ok(frozen)
}

struct Sides {
    base: Cursor,
    work: Cursor,
    upper: Option<Upper>,
}

/// The upper layer of a work tree that is an overlay on the base. It says where to look, never what is there.
///
/// Its cursor widens no mode, which the overlay would not notice. It stays within the work tree's, which does.
struct Upper {
    cursor: Cursor,
    marks: Marks,
}

impl Frozen {
    fn leave_out(&mut self, path: &[u8], why: WhyLeftOut) {
        self.left_out_total += 1;
        if self.left_out.len() < MAX_LEFT_OUT {
            self.left_out.push(LeftOut { path: shown(path), why });
        }
    }
}

impl std::fmt::Display for WhyLeftOut {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            WhyLeftOut::SpecialFile => "a special file",
            WhyLeftOut::NestedGit => "a nested repository's .git",
            WhyLeftOut::RefusedName => "a name that git refuses",
        })
    }
}
