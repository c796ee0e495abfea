//! Finding what git would take for a repository, and making it something else.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, accessat, renameat};

use crate::cursor::{Access, Folder};
use crate::meta::{Id, Meta};
use crate::names::{self, shown};
use crate::{Error, Kind, Tree};

const SUFFIX: &str = ".disarmed";
const MAX_NAMED: usize = 100;

/// The repositories in a tree at one moment: each `.git`, and each folder that is laid out like one.
#[derive(Debug, Default)]
pub struct Repositories {
    paths: Vec<PathBuf>,
    ids: HashSet<Id>,
    skip: HashSet<Vec<u8>>,
}

/// Entries that were renamed so that git does not use them. The paths are safe to print.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Disarmed {
    /// The new names of the first 100.
    pub paths: Vec<String>,
    /// How many there are.
    pub total: u64,
}

impl Repositories {
    /// Looks everywhere but in `skip`, and in folders that the caller cannot read.
    pub fn find(tree: &Tree, skip: &[PathBuf]) -> Result<Repositories, Error> {
        let mut found = Repositories { skip: names::relative_set(skip)?, ..Repositories::default() };
        tree.cursor(Access::AsIs)?.walk(|folder, name, kind| {
            if is_dot_git(name) {
                found.ids.extend(folder.stat(name)?.map(|meta| meta.id));
                found.paths.push(names::as_path(&names::join(folder.path, name)).into());
                return Ok(false);
            }
            if is_head_of_repository(folder, name, kind)? {
                found.ids.insert(folder.meta()?.id);
                found.paths.push(names::as_path(folder.path).into());
            }
            Ok(kind == Kind::Folder && !found.skips(folder, name) && is_readable(folder, name))
        })?;
        found.paths.sort();
        found.paths.dedup_by(|inner, outer| inner.starts_with(outer));
        Ok(found)
    }

    /// Relative to the tree and sorted, with none inside another.
    pub fn paths(&self) -> &[PathBuf] {
        &self.paths
    }

    /// Disarms the repositories that the tree has gained. Nothing may be writing to it.
    pub fn disarm_new(&self, tree: &Tree, disarmed: &mut Disarmed) -> Result<(), Error> {
        // A renamed `.git` would still be a bare repository, so every `HEAD` goes first.
        let mut has_dot_git = false;
        self.each_new(tree, |folder, name, kind| {
            has_dot_git |= is_dot_git(name);
            if is_head_of_repository(folder, name, kind)? {
                let path = rename_aside(folder, name)?;
                if !folder.path.split(|&byte| byte == b'/').any(is_dot_git) {
                    disarmed.add(&path);
                }
            }
            Ok(true)
        })?;
        if !has_dot_git {
            return Ok(());
        }
        self.each_new(tree, |folder, name, _| {
            if is_dot_git(name) {
                disarmed.add(&rename_aside(folder, name)?);
            }
            Ok(!is_dot_git(name))
        })
    }

    fn each_new(
        &self,
        tree: &Tree,
        mut visit: impl FnMut(Folder<'_>, &[u8], Kind) -> Result<bool, Error>,
    ) -> Result<(), Error> {
        let user = rustix::process::geteuid().as_raw();
        tree.cursor(Access::Write)?.walk(|folder, name, kind| {
            if kind != Kind::Folder && !is_dot_git(name) {
                return visit(folder, name, kind);
            }
            let is_new = |meta: &Meta| !self.ids.contains(&meta.id);
            let Some(meta) = folder.stat(name)?.filter(is_new) else { return Ok(false) };
            Ok(!self.skips(folder, name)
                && visit(folder, name, kind)?
                && (meta.owner.uid == user || is_readable(folder, name)))
        })
    }

    fn skips(&self, folder: Folder<'_>, name: &[u8]) -> bool {
        !self.skip.is_empty() && self.skip.contains(&names::join(folder.path, name))
    }
}

impl Disarmed {
    /// Renames the entry at `path`.
    pub fn disarm(&mut self, tree: &Tree, path: &Path) -> Result<(), Error> {
        let path = names::relative(path)?;
        let (folder, name) = names::split(&path);
        self.add(&rename_aside(tree.cursor(Access::Write)?.reach(folder)?, name)?);
        Ok(())
    }

    fn add(&mut self, path: &[u8]) {
        self.total += 1;
        if self.paths.len() < MAX_NAMED {
            self.paths.push(shown(path));
        }
    }
}

/// Some file systems ignore case.
fn is_dot_git(name: &[u8]) -> bool {
    name.eq_ignore_ascii_case(b".git")
}

/// The test that git itself makes, less the contents of `HEAD`.
fn is_head_of_repository(folder: Folder<'_>, name: &[u8], kind: Kind) -> Result<bool, Error> {
    let has = |name: &[u8]| folder.stat(name).map(|meta| meta.is_some());
    Ok(name.eq_ignore_ascii_case(b"HEAD")
        && kind != Kind::Folder
        && (has(b"commondir")? || (has(b"objects")? && has(b"refs")?)))
}

fn is_readable(folder: Folder<'_>, name: &[u8]) -> bool {
    let access = rustix::fs::Access::READ_OK | rustix::fs::Access::EXEC_OK;
    accessat(folder.handle, name, access, AtFlags::empty()).is_ok()
}

/// Returns the new path.
fn rename_aside(folder: Folder<'_>, name: &[u8]) -> Result<Vec<u8>, Error> {
    let (mut aside, mut taken) = ([name, SUFFIX.as_bytes()].concat(), 1u64);
    while folder.stat(&aside)?.is_some() {
        taken += 1;
        aside = [name, format!("{SUFFIX}-{taken}").as_bytes()].concat();
    }
    renameat(folder.handle, name, folder.handle, &aside)
        .map_err(|cause| folder.fail("rename", name, cause))?;
    Ok(names::join(folder.path, &aside))
}
