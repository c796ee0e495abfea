//! A workspace that several tasks have in common, so that it is stored and hashed once.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use examroom_sandbox::trees::Tree;

use super::digest::digest_of;
use crate::Fault;

/// The folder, beside the tasks, that holds such workspaces.
const FOLDER: &str = ".workspaces";

/// The hashes that this process has made, each with the time that its folder was last changed.
static KNOWN: Mutex<BTreeMap<(PathBuf, i64, i64), String>> = Mutex::new(BTreeMap::new());

/// What a task's `environment/workspace` links to.
#[derive(Clone, Debug)]
pub struct SharedWorkspace {
    /// The folder.
    pub path: PathBuf,
    /// The hash of its files.
    pub digest: String,
}

impl SharedWorkspace {
    /// Where the one with this name is kept, for the tasks in `tasks`.
    pub fn place(tasks: &Path, name: &OsStr) -> PathBuf {
        tasks.join(FOLDER).join(name)
    }

    /// The only link that a task may have to it.
    pub fn link(name: &OsStr) -> PathBuf {
        Self::place("../..".as_ref(), name)
    }

    /// The hash of a folder's files.
    pub fn hash(folder: &Path) -> Result<String, Fault> {
        digest_of(&Tree::open_as_is(folder)?, &|path| !path.ends_with(".git"), true)
    }

    /// That of the task in `dir`, which has no links in it. `None` if it has no link of that form.
    pub(super) fn of(dir: &Path) -> Result<Option<Self>, Fault> {
        let target = fs::read_link(dir.join("environment/workspace")).unwrap_or_default();
        let Some(name) = target.file_name().filter(|name| target == Self::link(name)) else {
            return Ok(None);
        };
        let path = Self::place(dir.parent().unwrap_or(dir), name);
        let is_real =
            |meta: &fs::Metadata| meta.is_dir() && path.canonicalize().is_ok_and(|real| real == path);
        let meta = path.metadata().ok().filter(is_real).ok_or_else(|| {
            Fault::input(format_args!(
                "its workspace must be the real folder {path:?}; copy {FOLDER} along with the task"
            ))
        })?;
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (path.clone(), meta.ctime(), meta.ctime_nsec());
        let digest = known.get(&key).cloned().map_or_else(|| Self::hash(&path), Ok)?;
        known.insert(key, digest.clone());
        Ok(Some(Self { path, digest }))
    }
}
