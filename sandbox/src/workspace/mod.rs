//! A room's private copy of a tree, and the patch that it becomes.

mod rename;

use std::io::Write;
use std::path::{Path, PathBuf};

use examroom_trees::{CopyOptions, FreezeLimits, FreezeOptions, Frozen, Snapshot, Tracked, freeze};

pub(crate) use self::rename::Renamer;
use crate::{Error, Mount, Site, Stopped};

/// A private copy of a base tree. The base is never written.
#[derive(Debug)]
pub struct Workspace {
    base: PathBuf,
    copy: PathBuf,
    hidden: Vec<PathBuf>,
    snapshot: Snapshot,
}

impl Workspace {
    /// Copies `base` into the site. The `hidden` paths, relative to it, are there but empty.
    pub fn copy(site: &Site, base: &Path, hidden: Vec<PathBuf>) -> Result<Self, Error> {
        let options = CopyOptions { blank: hidden.clone(), ..CopyOptions::default() };
        let (copy, snapshot) = site.copy(base, "workspace", options)?;
        Ok(Self { base: base.to_owned(), copy, hidden, snapshot })
    }

    /// The mount that shows the copy at `target`.
    pub fn mount(&self, target: &Path) -> Mount {
        Mount { source: self.copy.clone(), target: target.to_owned(), writable: true }
    }

    /// The paths that are there but empty, relative to the tree.
    pub fn hidden(&self) -> &[PathBuf] {
        &self.hidden
    }

    /// Writes the difference from the base as a git patch. `ignore` adds to the base's ignore rules.
    pub fn freeze(
        &self,
        _room: &Stopped,
        tracked: Tracked,
        ignore: &[String],
        out: &mut dyn Write,
    ) -> Result<Frozen, Error> {
        let options = FreezeOptions {
            snapshot: Some(&self.snapshot),
            tracked,
            ignore: ignore.to_vec(),
            skip: self.hidden.clone(),
            limits: FreezeLimits::default(),
        };
        Ok(freeze(&self.base, &self.copy, &options, out)?)
    }
}
