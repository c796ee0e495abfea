//! Putting a workspace away, and going on in it.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use examroom_trees::{Patch, Snapshot, Tree, remove_tree};
use serde::{Deserialize, Serialize};

use super::{COPY, Form, Mode, Setup, Workspace, git, layered};
use crate::{Error, Site};

const NOTES: &str = "workspace.msgpack";
const VERSION: u32 = 1;

/// The entries of a site that make up its workspace.
pub(crate) const KEPT_PARTS: [&str; 4] = [COPY, layered::UPPER, git::PRIVATE, NOTES];

#[derive(Serialize, Deserialize)]
struct Notes {
    version: u32,
    base: PathBuf,
    mode: Mode,
    hidden: Vec<PathBuf>,
    snapshot: Snapshot,
}

impl Workspace {
    /// Leaves in the site what [`Workspace::resume`] needs. The rooms that used it must have been dropped.
    pub fn save(self, site: &Site) -> Result<(), Error> {
        if let Form::Overlay(overlay) = &self.form {
            overlay.detach_renamed(|| self.open(site))?;
        }
        let (mode, path) = (self.mode(), site.path().join(NOTES));
        let notes =
            Notes { version: VERSION, base: self.base, mode, hidden: self.hidden, snapshot: self.snapshot };
        let bytes = rmp_serde::to_vec(&notes).map_err(io::Error::other);
        bytes.and_then(|bytes| fs::write(&path, bytes)).map_err(Error::file("write", &path))
    }

    /// The workspace on `base` that was saved in the site, if one was. `patch` is what it last froze to.
    ///
    /// It keeps its mode, and what was hidden in it stays so.
    pub fn resume(site: &Site, base: &Path, setup: &Setup, patch: &Patch) -> Result<Option<Self>, Error> {
        let notes =
            fs::read(site.path().join(NOTES)).ok().and_then(|bytes| rmp_serde::from_slice(&bytes).ok());
        let is_usable =
            |notes: &Notes| notes.version == VERSION && notes.base == base && notes.snapshot.is_sound();
        let Some(Notes { mode, mut hidden, mut snapshot, .. }) = notes.filter(is_usable) else {
            KEPT_PARTS.iter().try_for_each(|part| remove_tree(&site.path().join(part)))?;
            return Ok(None);
        };
        hidden.extend(setup.hidden.iter().cloned());
        hidden.sort();
        hidden.dedup();
        let form = if mode == Mode::Overlay {
            let overlay = layered::check(site, base, setup)?;
            snapshot = layered::prepare(site, &overlay, &hidden, Some(snapshot))?;
            Form::Overlay(overlay)
        } else {
            Form::Copy(site.path().join(COPY))
        };
        let mut workspace = Self { base: base.to_owned(), form, hidden, snapshot, repository: None };
        let (base, work) = (Tree::open_as_is(base)?, workspace.open(site)?);
        workspace.snapshot.catch_up(&base, &work, patch.changes().map(|(path, _)| path))?;
        Ok(Some(workspace))
    }
}
