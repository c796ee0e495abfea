//! What suites share to write a task from two commits of a repository.

mod blobs;
mod clone;
mod draft;
mod repository;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

pub use self::blobs::Blobs;
pub use self::draft::{Draft, Template};
pub use self::repository::Repository;
use crate::trees::{ChangeKind, FreezeOptions, Patch, Tree, freeze, remove_tree};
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
    /// The project, spelt as a task's name may be.
    pub name: String,
    /// The commit before the change.
    pub base_commit: String,
    /// The commit after it.
    pub golden_commit: String,
    scratch: Site,
}

impl Revisions {
    /// Reads two revisions, which must differ, from a path or a URL.
    pub fn read(repo: &str, base: &str, golden: &str, host: &dyn Host) -> Result<Self, Fault> {
        let clone = host.scratch()?;
        let revisions = Self::of(&Repository::open(repo, clone.path(), host)?, base, golden, host)?;
        match revisions.patch.is_empty() {
            true => Err(Fault::input("--base and --golden have the same files")),
            false => Ok(revisions),
        }
    }

    /// Reads two revisions, which may be the same.
    pub fn of(repository: &Repository, base: &str, golden: &str, host: &dyn Host) -> Result<Self, Fault> {
        let (scratch, name) = (host.scratch()?, repository.name());
        let (base_commit, golden_commit) = (repository.resolve(base)?, repository.resolve(golden)?);
        let (base, golden) = (scratch.path().join("base"), scratch.path().join("golden"));
        repository.export(&base_commit, &base)?;
        repository.export(&golden_commit, &golden)?;
        Ok(Self {
            patch: difference(&base, &golden)?,
            base,
            golden,
            name,
            base_commit,
            golden_commit,
            scratch,
        })
    }

    /// The part of the patch in the files that are `chosen`. Those in `partly` get other contents than the
    /// golden commit's.
    pub fn part(
        &self,
        chosen: &dyn Fn(&Path) -> bool,
        partly: &[(PathBuf, Vec<u8>)],
    ) -> Result<Patch, Fault> {
        let folder = self.scratch.path().join("part");
        let (before, after) = (folder.join("before"), folder.join("after"));
        remove_tree(&folder)?;
        for side in [&before, &after] {
            fs::create_dir_all(side).map_err(Fault::file("create", side))?;
        }
        for (path, kind) in self.patch.changes().filter(|(path, _)| chosen(path)) {
            // The path is an entry of the side that has it, so no link lies on the way to it.
            let sides =
                [(&self.base, &before, ChangeKind::Added), (&self.golden, &after, ChangeKind::Deleted)];
            for (from, to, _) in sides.into_iter().filter(|(.., absent)| kind != *absent) {
                let to = to.join(path);
                fs::create_dir_all(to.parent().unwrap_or(&to))
                    .and_then(|()| fs::hard_link(from.join(path), &to))
                    .map_err(Fault::file("create", &to))?;
            }
        }
        let changed = Tree::open(&after)?;
        for (path, content) in partly.iter().filter(|(path, _)| chosen(path)) {
            changed.remove(path)?;
            changed.write(path, content, is_executable(&self.base.join(path)))?;
        }
        difference(&before, &after)
    }
}

fn difference(before: &Path, after: &Path) -> Result<Patch, Fault> {
    let mut bytes = Vec::new();
    freeze(before, after, &FreezeOptions::default(), &mut bytes)?;
    Ok(Patch::parse(bytes)?)
}

/// Whether a file's owner may run it.
pub fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|meta| meta.permissions().mode() & 0o100 != 0)
}
