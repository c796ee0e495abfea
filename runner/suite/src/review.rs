//! An opinion of any trial's frozen work, which has no say in its verdict.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::trees::ChangeKind::{Added, Deleted};
use crate::trees::{CopyOptions, Patch, Tree};
use crate::{Check, Council, Fault, Site, Task};

const MAX_MOVED_BYTES: u64 = 64 << 20;

/// A stage after the verdict, for tasks of every kind.
pub trait Reviewer: Sync {
    /// Has the council look at the work, and keeps what it says in the folder `logs`.
    fn review(
        &self,
        task: &Task,
        edits: Vec<Edit>,
        council: &dyn Council,
        logs: &Path,
    ) -> Result<Review, Fault>;

    /// The name of its check and its score.
    fn name(&self) -> &'static str;
}

/// What a reviewer adds to a verdict.
#[derive(Clone, Debug)]
pub struct Review {
    /// From 0 to 1, if it was measured.
    pub score: Option<f64>,
    /// What it found.
    pub check: Check,
}

/// One changed file. All of it is hostile.
#[derive(Clone, Debug)]
pub struct Edit {
    /// Relative to the workspace.
    pub path: PathBuf,
    /// The file before and after, if there is one. An error says why it was not read.
    pub sides: Result<[Option<Vec<u8>>; 2], String>,
}

impl Edit {
    /// A larger file is not read.
    pub const MAX_BYTES: u64 = 1 << 20;
    /// Nor is any after so many.
    pub const MAX_FILES: usize = 500;

    /// Applies a patch to a copy of `base` in `scratch`, and returns the trees before and after.
    pub fn trees(patch: &Patch, base: &Path, scratch: &Site) -> Result<[Tree; 2], Fault> {
        let (copy, _) =
            scratch.copy(base, "patched", CopyOptions { skip_git: true, ..CopyOptions::default() })?;
        let after = Tree::open(&copy)?;
        patch.apply(&after)?;
        Ok([Tree::open_as_is(base)?, after])
    }

    /// What a patch does between two trees. Paths that are `wanted` come first, and of the others, a file that is
    /// only moved is left out.
    pub fn between(patch: &Patch, [before, after]: &[Tree; 2], wanted: &dyn Fn(&Path) -> bool) -> Vec<Self> {
        let (mut changes, others): (Vec<_>, Vec<_>) = patch.changes().partition(|(path, _)| wanted(path));
        // The paths that each content left and came to.
        let mut alike = HashMap::<_, [Vec<_>; 2]>::new();
        for (path, kind) in others {
            let (side, tree) = if kind == Deleted { (0, before) } else { (1, after) };
            match [Added, Deleted].contains(&kind).then(|| tree.read(path, MAX_MOVED_BYTES)) {
                Some(Ok(Some(bytes))) => {
                    alike.entry(Sha256::digest(bytes)).or_default()[side].push((path, kind))
                }
                _ => changes.push((path, kind)),
            }
        }
        for [left, came] in alike.values() {
            changes.extend(left.iter().skip(came.len()).chain(came.iter().skip(left.len())));
        }
        changes.sort_by_key(|(path, _)| (!wanted(path), *path));
        let edit = |(number, (path, kind))| {
            let read = |tree: &Tree, absent| match kind == absent {
                true => Ok(None),
                false => tree.read(path, Self::MAX_BYTES).map_err(|error| error.to_string()),
            };
            Self::numbered(number, path, || Ok([read(before, Added)?, read(after, Deleted)?]))
        };
        changes.into_iter().enumerate().map(edit).collect()
    }

    /// The edit with this number from 0, whose sides are read unless there are too many.
    pub fn numbered(
        number: usize,
        path: &Path,
        read: impl FnOnce() -> Result<[Option<Vec<u8>>; 2], String>,
    ) -> Self {
        let too_many = || Err(format!("only the first {} changed files are read", Self::MAX_FILES));
        Self { path: path.into(), sides: if number < Self::MAX_FILES { read() } else { too_many() } }
    }
}
