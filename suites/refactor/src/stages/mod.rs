//! The presets that stages are made from.

mod java;
mod plain;
mod python;
mod similarity;

use std::collections::BTreeSet;
use std::fmt::Display;

use examroom_suite::{Failure, Fault, PythonWish, Reason, StageRun};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub(crate) use self::java::{REFACTORINGS, Target, is_parsable};
use crate::plan::StageSpec;
use crate::scene::Scene;

type Configure = fn(Value) -> Result<Box<dyn Preset>, String>;

const CAPTURE: [(&str, Configure); 2] =
    [("git_diff", read::<plain::GitDiff>), ("codebleu", read::<similarity::CodeBleu>)];
const VERIFY: [(&str, Configure); 7] = [
    ("workspace_changed", read::<plain::WorkspaceChanged>),
    ("python_tests", read::<python::Tests>),
    ("python_integrity", read::<python::Integrity>),
    ("refactoring_miner", read::<java::Detector>),
    ("java_build", read::<java::Build>),
    ("file_artifact", read::<plain::FileArtifact>),
    ("command", read::<plain::Script>),
];

pub(crate) trait Preset: Send + Sync {
    /// Refuses a config that has the right types and makes no sense.
    fn check(&self) -> Result<(), String> {
        Ok(())
    }

    /// Adds what the task's rooms need for it.
    fn ask(&self, _needs: &mut Needs) {}

    /// Measures its baseline, if it has one.
    fn admit(&self, _scene: Scene) -> Result<(), Fault> {
        Ok(())
    }

    fn run(&self, scene: Scene) -> Result<Outcome, Fault>;
}

#[derive(Debug, Default)]
pub(crate) struct Needs {
    pub(crate) presets: BTreeSet<&'static str>,
    pub(crate) toolchains: BTreeSet<String>,
    pub(crate) python: Option<PythonWish>,
    /// Whether a stage runs what may call git.
    pub(crate) commit: bool,
    /// The stages' time limits together.
    pub(crate) seconds: u64,
    /// The hidden files that they read.
    pub(crate) files: Vec<std::path::PathBuf>,
    /// What whoever imports the task should know.
    pub(crate) warnings: Vec<&'static str>,
}

#[derive(Debug)]
pub(crate) struct Outcome {
    /// The benchmarks' name for it, and ours.
    pub(crate) failure: Option<(&'static str, Reason)>,
    pub(crate) message: String,
    pub(crate) log: Option<String>,
    pub(crate) outputs: Value,
}

impl Outcome {
    fn ok(message: impl Display) -> Self {
        Self { failure: None, message: message.to_string(), log: None, outputs: json!({}) }
    }

    fn failed(name: &'static str, reason: Reason, message: impl Display) -> Self {
        Self { failure: Some((name, reason)), ..Self::ok(message) }
    }

    pub(crate) fn unmeasured(why: impl Display) -> Self {
        Self::failed("not_measured", Reason::NotMeasurable, why)
    }

    /// Of a stage that did not get to its end. A limit takes the place of `reason`.
    fn cut_short(name: &'static str, reason: Reason, what: &str, run: &StageRun) -> Self {
        let reason = Failure::of_limit(what, &run.ending).map_or(reason, |failure| failure.reason);
        Self::failed(name, reason, format_args!("{what} {}", last_words(run)))
    }

    fn with(self, log: Option<String>, outputs: Value) -> Self {
        Self { log, outputs, ..self }
    }
}

/// How it ended, and the last line that it printed.
fn last_words(run: &StageRun) -> String {
    let line = run.tail.lines().map(str::trim).rfind(|line| !line.is_empty());
    format!("{}{}", run.ending, line.map(|line| format!(": {line:.300}")).unwrap_or_default())
}

pub(crate) fn check_name(preset: &str, is_verify: bool) -> Result<(), String> {
    let (kind, presets) = if is_verify { ("verify", &VERIFY[..]) } else { ("capture", &CAPTURE[..]) };
    let names = Vec::from_iter(presets.iter().map(|(name, _)| *name));
    match names.contains(&preset) {
        true => Ok(()),
        false => Err(format!("there is no {kind} preset {preset:?}; choose from {}", names.join(", "))),
    }
}

pub(crate) fn configure(spec: &StageSpec) -> Result<Box<dyn Preset>, String> {
    let found = CAPTURE.iter().chain(&VERIFY).find(|(name, _)| *name == spec.preset);
    found.ok_or("its preset is unknown")?.1(json!(spec.config))
}

fn read<P: Preset + DeserializeOwned + 'static>(config: Value) -> Result<Box<dyn Preset>, String> {
    let preset = P::deserialize(config).map_err(|error| format!("its config: {error}"))?;
    preset.check().map(|()| Box::new(preset) as _)
}

fn five_minutes() -> u32 {
    300
}

fn check_relative(path: &std::path::Path) -> Result<(), String> {
    let is_name = |part| matches!(part, std::path::Component::Normal(_));
    match path.components().all(is_name) && path.file_name().is_some() {
        true => Ok(()),
        false => Err(format!("{path:?} must be a path from the project's root, with no `..`")),
    }
}
