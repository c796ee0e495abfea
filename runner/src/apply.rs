//! `examroom apply`: a frozen patch onto the operator's tree.

use std::path::{Path, PathBuf};

use examroom_grader::Fault;
use examroom_policies::printable;
use examroom_sandbox::trees::Tree;

use crate::{Folders, RunFolder};

/// Applies all of the run's patch or none of it, to `tree` or else to the tree that the run copied.
/// Returns that tree and the number of files changed.
pub fn apply(run: &RunFolder, tree: Option<&Path>, force: bool) -> Result<(PathBuf, usize), Fault> {
    let result = run.result()?;
    if result.in_place.is_some() {
        return Err(Fault::input("that run worked in place, so its changes are in your tree already"));
    }
    let patch = run.patch(&result)?;
    let tree = match (tree, &result.workspace) {
        (Some(tree), _) => tree.to_owned(),
        // A run from elsewhere could name any folder.
        (None, Some(recorded)) if Folders::find()?.is_own_run(run.path()) => recorded.clone(),
        (None, _) => {
            return Err(Fault::input("this run was not made on a tree of yours; name one with --workspace"));
        }
    };
    let moved = result
        .patch
        .iter()
        .flat_map(|frozen| &frozen.base_moved)
        .map(|path| printable(path))
        .collect::<Vec<_>>();
    if !moved.is_empty() && !force {
        return Err(Fault::input(format_args!(
            "you changed {} during the run, and the patch would undo that; pass --force to apply it anyway",
            moved.join(", ")
        )));
    }
    patch.apply(&Tree::open_as_is(&tree)?)?;
    Ok((tree, patch.changes().count()))
}
