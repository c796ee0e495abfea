//! `tests/migration.json`: what was measured when a task was written, and so what a patch must meet.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use examroom_suite::trees::Tree;
use examroom_suite::{Fault, Task, printable};
use serde::{Deserialize, Serialize};

pub(crate) const FILE: &str = "tests/migration.json";
pub(crate) const VERSION: u32 = 1;
const MAX_BYTES: u64 = 256 << 20;

/// A test is named `package.Class#method`. Paths are relative to the workspace.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Requirements {
    pub(crate) version: u32,
    pub(crate) source_jdk: u16,
    pub(crate) target_jdk: u16,
    /// The folders of the base that have a pom.
    pub(crate) modules: Vec<PathBuf>,
    /// Tests that pass on both the base and the reference, with how many of their runs must pass.
    pub(crate) required: BTreeMap<String, u64>,
    /// Tests that fail in a room even for the project's authors, and that a patch need not make pass.
    pub(crate) set_aside: BTreeSet<String>,
    /// The methods behind the required tests, by the source file that declares them.
    pub(crate) guarded: BTreeMap<PathBuf, BTreeSet<String>>,
    /// Files of the base that are put back before the build, because they pass on the reference.
    pub(crate) trusted: BTreeSet<PathBuf>,
    /// Test sources beside which a failing test is planted.
    pub(crate) plant_beside: Vec<PathBuf>,
}

impl Requirements {
    pub(crate) fn read(task: &Task) -> Result<Self, Fault> {
        let bad = |why: &str| {
            let (dir, why) = (task.dir.display(), printable(why));
            Fault::input(format_args!(
                "task {dir}: {FILE} {why}; write the task again with `examroom java task`"
            ))
        };
        let bytes =
            Tree::open_as_is(&task.dir)?.read(FILE.as_ref(), MAX_BYTES)?.ok_or_else(|| bad("is missing"))?;
        let damaged = |error| bad(&format!("is damaged ({error})"));
        let value: serde_json::Value = serde_json::from_slice(&bytes).map_err(damaged)?;
        if value["version"] != VERSION {
            return Err(bad(&format!(
                "has version {}, and this examroom reads version {VERSION}",
                value["version"]
            )));
        }
        let requirements: Self = serde_json::from_value(value).map_err(damaged)?;
        if requirements.required.is_empty() {
            return Err(bad("requires no test"));
        }
        Ok(requirements)
    }

    /// The major version of the target's class files.
    pub(crate) fn class_version(&self) -> u16 {
        self.target_jdk.saturating_add(44)
    }
}
