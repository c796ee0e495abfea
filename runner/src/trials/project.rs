//! What is derived from a workspace, once for all the tasks that have it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};

use examroom_grader::{Fault, Task};
use examroom_policies::OwnPackage;
use examroom_suite::Base;

use crate::Harness;
use crate::rooms::{commit_base, own_packages};

pub(crate) struct Project {
    tree: Option<PathBuf>,
    /// What it publishes, whose later releases are withheld.
    pub(super) packages: Vec<OwnPackage>,
    base: OnceLock<Result<Base, Fault>>,
}

/// The projects that some task still needs, by the hash of their files.
#[derive(Default)]
pub(crate) struct Projects(Mutex<HashMap<String, Weak<Project>>>);

impl Projects {
    pub(super) fn of(&self, task: &Task) -> Result<Arc<Project>, Fault> {
        let Some(shared) = &task.shared_workspace else { return Project::new(task) };
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let project =
            known.get(&shared.digest).and_then(Weak::upgrade).map_or_else(|| Project::new(task), Ok)?;
        known.insert(shared.digest.clone(), Arc::downgrade(&project));
        Ok(project)
    }
}

impl Project {
    fn new(task: &Task) -> Result<Arc<Self>, Fault> {
        let tree = task.workspace();
        let packages = tree.as_deref().map(own_packages).transpose()?.unwrap_or_default();
        Ok(Arc::new(Self { tree, packages, base: OnceLock::new() }))
    }

    /// Its files, with one commit.
    pub(super) fn base(&self, harness: &Harness, hide: &[PathBuf]) -> Result<&Path, Fault> {
        let base = self.base.get_or_init(|| commit_base(harness, self.tree.as_deref(), hide));
        base.as_ref().map(|base| base.path.as_path()).map_err(Fault::clone)
    }
}
