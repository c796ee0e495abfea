//! `tests/stages.json`: how one task is graded.

use std::collections::BTreeMap;

use examroom_suite::trees::Tree;
use examroom_suite::{Fault, Task, given};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::expression;
use crate::stages::{self, Preset};

pub(crate) const FILE: &str = "tests/stages.json";
/// The folder of the task's hidden files.
pub(crate) const FILES: &str = "tests/files";
pub(crate) const VERSION: u32 = 1;
const MAX_BYTES: u64 = 1 << 20;
const MAX_STAGES: usize = 32;

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Plan {
    pub(crate) version: u32,
    pub(crate) benchmark: String,
    pub(crate) task_key: String,
    pub(crate) facets: BTreeMap<String, String>,
    pub(crate) ignore: Vec<String>,
    pub(crate) capture: Vec<StageSpec>,
    pub(crate) verify: Vec<StageSpec>,
    pub(crate) passed: String,
    /// What the benchmark's authors count as a pass, if that is less.
    pub(crate) published: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct StageSpec {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    pub(crate) preset: String,
    #[serde(default)]
    pub(crate) config: BTreeMap<String, Value>,
}

/// A stage that is ready to run.
pub(crate) struct Step {
    pub(crate) name: String,
    pub(crate) is_verify: bool,
    pub(crate) preset: Box<dyn Preset>,
}

impl StageSpec {
    pub(crate) fn name(&self) -> &str {
        self.name.as_deref().unwrap_or(&self.preset)
    }
}

impl Plan {
    pub(crate) fn read(task: &Task) -> Result<(Self, Vec<Step>), Fault> {
        let bad = |why: String| given::bad(&task.dir.join(FILE), why);
        let bytes = Tree::open_as_is(&task.dir)?.read(FILE.as_ref(), MAX_BYTES)?;
        let bytes = bytes.ok_or_else(|| bad("it is missing; import the task again".into()))?;
        let whole: Value =
            serde_json::from_str(&examroom_suite::decode(&bytes)).map_err(|it| bad(it.to_string()))?;
        check_version(whole["version"].as_u64()).map_err(bad)?;
        let plan = Self::deserialize(whole).map_err(|error| bad(error.to_string()))?;
        let steps = check_stages(&plan.capture, &plan.verify, &plan.passed, plan.published.as_deref());
        let steps = steps.and_then(|()| plan.steps()).map_err(bad)?;
        Ok((plan, steps))
    }

    pub(crate) fn steps(&self) -> Result<Vec<Step>, String> {
        let all = self.capture.iter().map(|it| (it, false)).chain(self.verify.iter().map(|it| (it, true)));
        all.map(|(spec, is_verify)| {
            let preset = stages::configure(spec).map_err(|why| format!("stage {}: {why}", spec.name()))?;
            Ok(Step { name: spec.name().into(), is_verify, preset })
        })
        .collect()
    }
}

pub(crate) fn check_version(version: Option<u64>) -> Result<(), String> {
    match version {
        Some(version) if version == u64::from(VERSION) => Ok(()),
        Some(version) => Err(format!("it has version {version}, and this examroom reads version {VERSION}")),
        None => Err(format!("it needs `version`, as the number {VERSION}")),
    }
}

/// All that can be checked of stages whose config is not filled in yet.
pub(crate) fn check_stages(
    capture: &[StageSpec],
    verify: &[StageSpec],
    passed: &str,
    published: Option<&str>,
) -> Result<(), String> {
    let names = Vec::from_iter(capture.iter().chain(verify).map(StageSpec::name));
    if names.len() > MAX_STAGES {
        return Err(format!("there are more than {MAX_STAGES} stages"));
    }
    for (at, spec) in capture.iter().chain(verify).enumerate() {
        let name = spec.name();
        stages::check_name(&spec.preset, at >= capture.len())?;
        let is_word = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
        let is_taken = ["and", "or", "not", "true", "false", "none", "patch"].contains(&name);
        if !is_word || is_taken || name.len() > 64 || !name.starts_with(char::is_alphabetic) {
            return Err(format!("{name:?} cannot name a stage; use a word such as `unit_tests`"));
        }
        if names[..at].contains(&name) {
            return Err(format!("two stages are named {name}; give one another `name`"));
        }
    }
    [("passed", passed)].into_iter().chain(published.map(|it| ("published", it))).try_for_each(
        |(key, text)| {
            expression::check(text, &names[capture.len()..]).map_err(|why| format!("`{key}`: {why}"))
        },
    )
}
