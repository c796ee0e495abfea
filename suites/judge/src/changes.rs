//! Fixes from an analysis and a repository's changes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use examroom_suite::trees::{FreezeOptions, Patch, Tree, freeze};
use examroom_suite::{Edit, Fault, Host, Repository};

use crate::card::Cause;
use crate::fix::{Change, Fix};
use crate::kai::analysis::Analysis;
use crate::kai::log::Entry;
use crate::kai::server::NOTES;
use crate::text::bad;

/// How the files differ from a commit. Git compares nothing, since that would run the repository's filters.
pub(crate) fn since(revision: &str, repo: &Path, host: &dyn Host) -> Result<Vec<Edit>, Fault> {
    if !repo.is_dir() {
        return Err(bad(repo, "it is not a folder"));
    }
    let scratch = host.scratch()?;
    let (repository, base) =
        (Repository::open(&repo.to_string_lossy(), scratch.path(), host)?, scratch.path().join("base"));
    // The project may be one folder of its repository.
    let exported = repository.export(&format!("{}:./", repository.resolve(revision)?), &base);
    exported
        .map_err(|fault| Fault::new(fault.kind, format_args!("{fault}; give the changes with --diff")))?;
    let mut patch = Vec::new();
    freeze(&base, repo, &FreezeOptions::default(), &mut patch)?;
    Ok(Edit::between(&Patch::parse(patch)?, [&Tree::open(&base)?, &Tree::open_as_is(repo)?]))
}

pub(crate) fn of_patch(file: &Path, folder: &Path, host: &dyn Host) -> Result<Vec<Edit>, Fault> {
    let patch = Patch::read(file).map_err(|error| bad(file, error))?;
    let advice =
        |fault| bad(folder, format_args!("{fault}. With --diff, it must hold the files as they were before"));
    Edit::all_of(&patch, folder, &host.scratch()?).map_err(advice)
}

/// Leaves out the pipeline's own files, which may lie in the repository.
pub(crate) fn without(mut edits: Vec<Edit>, own: &[PathBuf], repo: &Path) -> Vec<Edit> {
    let own = Vec::from_iter(own.iter().filter_map(|path| path.canonicalize().ok()));
    let repo = repo.canonicalize().unwrap_or_default();
    let is_note = |edit: &Edit| NOTES.iter().any(|end| edit.path.to_string_lossy().ends_with(end));
    edits.retain(|edit| !is_note(edit) && !own.contains(&repo.join(&edit.path)));
    edits
}

/// One for each changed file, and a failed one for each file whose incidents got no change.
pub(crate) fn entries(analysis: &Analysis, edits: Vec<Edit>, repo: &Path) -> Result<Vec<Entry>, Fault> {
    let changed = edits.into_iter().map(Fix::of_edit).filter(|fix| !fix.change.is_idle());
    let mut changes = BTreeMap::from_iter(changed.map(|fix| (fix.filename, fix.change)));
    if changes.is_empty() {
        return Err(bad(
            repo,
            "no file is changed; if the changes are committed, name the commit before with --base",
        ));
    }
    for name in analysis.files.keys() {
        let idle = || Change::failed(Cause::FailedFix, "the file has incidents, and was not changed");
        changes.entry(name.clone()).or_insert_with(idle);
    }
    Ok(changes.into_iter().map(|(name, change)| analysis.entry(&name, change)).collect())
}
