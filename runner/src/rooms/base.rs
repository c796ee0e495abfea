//! Gives a task's workspace its one commit.

use std::path::Path;

use examroom_grader::Fault;
use examroom_sandbox::interrupt;
use examroom_sandbox::trees::{CopyOptions, commit_tree};
use examroom_suite::Base;

use crate::Harness;

/// Copies `tree` without any `.git`, and commits it.
pub(crate) fn commit_base(harness: &Harness, tree: Option<&Path>) -> Result<Base, Fault> {
    let site = harness.scratch()?;
    let path = match tree {
        Some(tree) => site.copy(tree, "base", CopyOptions { skip_git: true, ..CopyOptions::default() })?.0,
        None => site.folder("base")?,
    };
    commit_tree(&path, interrupt::flag())?;
    Ok(Base { path, site })
}
