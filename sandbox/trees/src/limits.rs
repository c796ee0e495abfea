//! Bounds on what a tree or a patch may cost.

use std::fmt;

use crate::Error;
use crate::names::shown;

const MIB: u64 = 1 << 20;

/// What a freeze refuses to go beyond. Reading and applying a patch use the defaults.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FreezeLimits {
    /// Entries walked in either tree.
    pub entries: u64,
    /// Files added, modified or deleted.
    pub changed_files: u64,
    /// The size of either version of a changed file, holes included.
    pub file_bytes: u64,
    /// The sizes of both versions of all changed files, which compression can hide from `patch_bytes`.
    pub content_bytes: u64,
    /// The size of the patch.
    pub patch_bytes: u64,
    /// Names in one path.
    pub depth: u64,
    /// The length of one path.
    pub path_bytes: u64,
}

/// The limit that an [`Error::OverLimit`] names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "named after the fields of FreezeLimits")]
pub enum Limit {
    Entries,
    ChangedFiles,
    FileBytes,
    ContentBytes,
    PatchBytes,
    Depth,
    PathBytes,
    /// Bytes searched for hunks that are not at their stated lines.
    SearchBytes,
}

impl FreezeLimits {
    pub(crate) const DEFAULT: FreezeLimits = FreezeLimits {
        entries: 1_000_000,
        changed_files: 50_000,
        file_bytes: 64 * MIB,
        content_bytes: 512 * MIB,
        patch_bytes: 256 * MIB,
        depth: 256,
        path_bytes: 4095,
    };

    pub(crate) fn check_path(&self, path: &[u8]) -> Result<(), Error> {
        Limit::PathBytes.check(path.len() as u64, self.path_bytes, path)?;
        Limit::Depth.check(memchr::memchr_iter(b'/', path).count() as u64 + 1, self.depth, path)
    }
}

impl Default for FreezeLimits {
    fn default() -> Self {
        Self::DEFAULT
    }
}

impl Limit {
    pub(crate) fn check(self, value: u64, max: u64, path: &[u8]) -> Result<(), Error> {
        if value > max {
            return Err(Error::OverLimit { limit: self, max, path: shown(path) });
        }
        Ok(())
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Limit::Entries => "entries in a tree",
            Limit::ChangedFiles => "changed files",
            Limit::FileBytes => "bytes in one file",
            Limit::ContentBytes => "bytes in all changed files",
            Limit::PatchBytes => "bytes in a patch",
            Limit::Depth => "folder depth",
            Limit::PathBytes => "bytes in a path",
            Limit::SearchBytes => "bytes searched for moved hunks",
        })
    }
}

/// A running total that may not pass its limit.
pub(crate) struct Budget {
    limit: Limit,
    max: u64,
    spent: u64,
}

impl Budget {
    pub(crate) fn new(limit: Limit, max: u64) -> Budget {
        Budget { limit, max, spent: 0 }
    }

    pub(crate) fn spend(&mut self, amount: u64, path: &[u8]) -> Result<(), Error> {
        self.spent = self.spent.saturating_add(amount);
        self.limit.check(self.spent, self.max, path)
    }

    pub(crate) fn spent(&self) -> u64 {
        self.spent
    }
}
