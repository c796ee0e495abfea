//! Fixes from an analysis and a repository's changes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use examroom_suite::given::bad;
use examroom_suite::trees::{FreezeOptions, Patch, Tree, freeze};
use examroom_suite::{Edit, Fault, Host, Repository, Site};

use crate::card::Cause;
use crate::fix::{Change, Fix, is_binary};
use crate::kai::analysis::Analysis;
use crate::kai::log::Entry;
use crate::kai::server::NOTES;

pub(crate) struct Changes<'a> {
    repo: &'a Path,
    patch: Patch,
    trees: [Tree; 2],
    _scratch: Site,
}

impl<'a> Changes<'a> {
    /// How the files differ from a commit. Git compares nothing, since that would run the repository's filters.
    pub(crate) fn since(revision: &str, repo: &'a Path, host: &dyn Host) -> Result<Self, Fault> {
        let after = Tree::open_as_is(repo).map_err(Fault::input)?;
        let scratch = host.scratch()?;
        let repository = Repository::open(&repo.to_string_lossy(), scratch.path(), host)?;
        let (base, mut patch) = (scratch.path().join("base"), Vec::new());
        // The project may be one folder of its repository.
        let exported = repository.export(&format!("{}:./", repository.resolve(revision)?), &base);
        exported
            .map_err(|fault| Fault::new(fault.kind, format_args!("{fault}; give the changes with --diff")))?;
        freeze(&base, repo, &FreezeOptions::default(), &mut patch)?;
        Ok(Self { repo, patch: Patch::parse(patch)?, trees: [Tree::open(&base)?, after], _scratch: scratch })
    }

    pub(crate) fn of_patch(file: &Path, repo: &'a Path, host: &dyn Host) -> Result<Self, Fault> {
        let (patch, scratch) = (Patch::read(file).map_err(|error| bad(file, error))?, host.scratch()?);
        let advice = |fault| {
            bad(repo, format_args!("{fault}. With --diff, it must hold the files as they were before"))
        };
        Ok(Self {
            repo,
            trees: Edit::trees(&patch, repo, &scratch).map_err(advice)?,
            patch,
            _scratch: scratch,
        })
    }

    /// One for each changed text file, and a failed one for each file whose incidents got no change. `own` are the
    /// pipeline's files, which may lie in the repository.
    pub(crate) fn entries(
        &self,
        analysis: &Analysis,
        own: &[PathBuf],
        host: &dyn Host,
    ) -> Result<Vec<Entry>, Fault> {
        let is_named = |path: &Path| analysis.files.contains_key(&*path.to_string_lossy());
        let own = Vec::from_iter(own.iter().filter_map(|path| path.canonicalize().ok()));
        let root = self.repo.canonicalize().unwrap_or_default();
        let is_work = |edit: &Edit| {
            let is_note = NOTES.iter().any(|end| edit.path.to_string_lossy().ends_with(end));
            is_named(&edit.path) || !(is_note || is_binary(edit) || own.contains(&root.join(&edit.path)))
        };
        let edits = Edit::between(&self.patch, &self.trees, &is_named).into_iter().filter(is_work);
        let changed = edits.map(Fix::of_edit).filter(|fix| !fix.change.is_idle());
        let mut changes = BTreeMap::from_iter(changed.map(|fix| (fix.filename, fix.change)));
        if changes.is_empty() {
            return Err(bad(
                self.repo,
                "no file is changed; if the changes are committed, name the commit before with --base",
            ));
        }
        let others = self.patch.changes().count() - changes.len();
        if others > 0 {
            host.note(&format!(
                "left out {others} changed paths: moves, binary files, line endings and Kai's own files"
            ));
        }
        for name in analysis.files.keys() {
            let idle = || Change::failed(Cause::FailedFix, "the file has incidents, and was not changed");
            changes.entry(name.clone()).or_insert_with(idle);
        }
        Ok(changes.into_iter().map(|(name, change)| analysis.entry(&name, change)).collect())
    }
}
