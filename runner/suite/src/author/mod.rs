//! What suites share to write a task from two commits of a repository.

mod draft;
mod repository;

use std::path::PathBuf;

pub use self::draft::{Draft, Template};
use self::repository::Repository;
use crate::trees::{FreezeOptions, Patch, freeze};
use crate::{Fault, Host, Site};

/// A repository's files before and after a change, in a scratch folder.
#[derive(Debug)]
pub struct Revisions {
    /// The files before it.
    pub base: PathBuf,
    /// The files after it.
    pub golden: PathBuf,
    /// The change. It is frozen as an agent's work would be, so that what is measured is what the oracle yields.
    pub patch: Patch,
    name: String,
    base_commit: String,
    golden_commit: String,
    _scratch: Site,
}

impl Revisions {
    /// Reads two revisions, which must differ, from a path or a URL.
    pub fn read(repo: &str, base: &str, golden: &str, host: &dyn Host) -> Result<Self, Fault> {
        let scratch = host.scratch()?;
        let repository = Repository::open(repo, &scratch.path().join("clone"), host)?;
        let (base_commit, golden_commit) = (repository.resolve(base)?, repository.resolve(golden)?);
        let (base, golden) = (scratch.path().join("base"), scratch.path().join("golden"));
        repository.export(&base_commit, &base)?;
        repository.export(&golden_commit, &golden)?;
        let mut bytes = Vec::new();
        freeze(&base, &golden, &FreezeOptions::default(), &mut bytes)?;
        let patch = Patch::parse(bytes)?;
        if patch.is_empty() {
            return Err(Fault::input("--base and --golden have the same files"));
        }
        Ok(Self {
            base,
            golden,
            patch,
            name: repository.name(),
            base_commit,
            golden_commit,
            _scratch: scratch,
        })
    }
}
