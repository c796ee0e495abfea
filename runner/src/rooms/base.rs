//! Gives a task's workspace its one commit.

use std::path::{Path, PathBuf};

use examroom_grader::Fault;
use examroom_sandbox::interrupt;
use examroom_sandbox::trees::{CopyOptions, commit_tree};
use examroom_suite::Base;

use crate::Harness;

/// Copies `tree` without any `.git`, and commits all but the paths to `hide`.
pub(crate) fn commit_base(harness: &Harness, tree: Option<&Path>, hide: &[PathBuf]) -> Result<Base, Fault> {
    let site = harness.scratch()?;
    let path = match tree {
        Some(tree) => site.copy(tree, "base", CopyOptions { skip_git: true, ..CopyOptions::default() })?.0,
        None => site.folder("base")?,
    };
    let skip = super::within(&path, &Vec::from_iter(hide.iter().map(|name| path.join(name))));
    commit_tree(&path, &skip, interrupt::flag())?;
    Ok(Base { path, site })
}
