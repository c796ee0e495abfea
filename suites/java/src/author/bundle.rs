//! Writes the files of a task.

use std::collections::BTreeSet;
use std::time::Duration;

use examroom_suite::trees::Tree;
use examroom_suite::{Draft, Fault, Revisions, Template};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Tier, WORKDIR, conditions};
use crate::project::{self, has_extension};
use crate::requirements::{self, Requirements};
use crate::verdict::rubric::{self, Criterion, Mode};
use crate::{NAME, SOURCE_JDK, TARGET_JDK, source, versions};

/// The rules that the base's own repositories would need.
pub(crate) const RULES: &str = "repositories.toml";
const RUBRIC: &str = include_str!("../../templates/rubric.json");
/// These follow from the measurements.
const DESCRIPTIONS: [Template; 3] = [
    ("instruction.md", include_str!("../../templates/instruction.md")),
    ("TRUTH.md", include_str!("../../templates/TRUTH.md")),
    ("task.toml", include_str!("../../templates/task.toml")),
];
const FRAME: [Template; 6] = [
    ("environment/Dockerfile", include_str!("../../templates/Dockerfile")),
    ("tests/test.sh", include_str!("../../templates/test.sh")),
    ("tests/test_outputs.py", include_str!("../../templates/test_outputs.py")),
    ("tests/test_weights.json", include_str!("../../templates/test_weights.json")),
    (rubric::FILE, RUBRIC),
    ("rubric.md", include_str!("../../templates/rubric.md")),
];
const SOLVE: Template = ("solution/solve.sh", include_str!("../../templates/solve.sh"));
/// Above either, a project gets twice the time and memory.
const LARGE_LINES: i64 = 100_000;
const LARGE_MODULES: i64 = 10;

/// What a dataset says of a repository.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Facts {
    /// Negative if it is unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) tests: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) loc: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) modules: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) license: Option<String>,
    /// The dataset, if it is a published one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) source: Option<String>,
}

/// What is known of a task before anything is built.
#[derive(Clone, Debug)]
pub(crate) struct Origin {
    /// `owner/name`.
    pub(crate) repo: Option<String>,
    pub(crate) facts: Facts,
    /// The URLs of the further Maven repositories that its base declares.
    pub(crate) repositories: Vec<String>,
    /// With none, it is unproven.
    golden: Option<String>,
    tier: Tier,
    java_files: usize,
    dependencies: BTreeSet<String>,
}

impl Origin {
    pub(crate) fn of(revisions: &Revisions, tier: Tier) -> Result<Self, Fault> {
        let base = Tree::open_as_is(&revisions.base)?;
        let sources = project::files(&base, |path| has_extension(path, "java"))?;
        let contents = sources.iter().filter_map(|path| base.read(path, source::MAX_BYTES).ok()?);
        let loc = contents.map(|bytes| bytes.iter().filter(|byte| **byte == b'\n').count() as i64).sum();
        Ok(Self {
            repo: None,
            facts: Facts {
                loc: Some(loc),
                modules: Some(project::modules(&base)?.len() as i64),
                ..Facts::default()
            },
            repositories: Vec::new(),
            golden: Some(revisions.golden_commit.clone()).filter(|golden| *golden != revisions.base_commit),
            tier,
            java_files: sources.len(),
            dependencies: versions::declared(&base)?,
        })
    }

    pub(crate) fn build_time(&self) -> Duration {
        Duration::from_secs(1800 * self.scale())
    }

    fn scale(&self) -> u64 {
        if self.facts.loc > Some(LARGE_LINES) || self.facts.modules > Some(LARGE_MODULES) { 2 } else { 1 }
    }

    fn metadata(&self) -> impl Iterator<Item = (&'static str, Value)> {
        let Facts { tests, loc, modules, license, source } = &self.facts;
        let all = [
            ("source", json!(source)),
            ("repo", json!(self.repo)),
            ("github_url", json!(self.repo.as_ref().map(|repo| format!("https://github.com/{repo}")))),
            ("golden_commit", json!(self.golden)),
            ("proven", json!(self.golden.is_some())),
            ("tier", json!(self.tier.name())),
            ("num_modules", json!(modules)),
            ("num_java_files", json!(self.java_files)),
            ("num_loc", json!(loc)),
            ("num_test_cases", json!(tests)),
            ("license", json!(license)),
        ];
        all.into_iter().filter(|(_, value)| !value.is_null())
    }

    fn values(&self, requirements: Option<&Requirements>) -> Vec<(&'static str, String)> {
        let scaled = |usual: u64| (usual * self.scale()).to_string();
        let cell = |value: Value| {
            value.as_str().map_or_else(|| value.to_string(), |text| text.replace(['|', '<', '['], " "))
        };
        let proof = match self.golden.is_some() {
            true => {
                "The reference in `solution/` is from the project's own history. It is one valid answer, and no patch is compared with it."
            }
            false => {
                "**This task is unproven.** It has no reference, so nothing shows that all of these can be met at once."
            }
        };
        vec![
            ("suite", NAME.into()),
            ("workdir", WORKDIR.into()),
            ("source_jdk", SOURCE_JDK.to_string()),
            ("target_jdk", TARGET_JDK.to_string()),
            ("class_version", (TARGET_JDK + 44).to_string()),
            ("agent_seconds", scaled(3600)),
            ("build_seconds", self.build_time().as_secs().to_string()),
            ("image_seconds", scaled(2400)),
            ("memory_mb", scaled(8192)),
            ("metadata", self.metadata().map(|(key, value)| format!("{key} = {value}\n")).collect()),
            (
                "facts",
                self.metadata().map(|(key, value)| format!("| `{key}` | {} |\n", cell(value))).collect(),
            ),
            ("proof", proof.into()),
            (
                "conditions",
                requirements.map(|it| conditions::of_patch(it, &self.dependencies)).unwrap_or_default(),
            ),
            ("measurements", requirements.map(conditions::measurements).unwrap_or_default()),
        ]
    }
}

pub(crate) fn check_maven(revisions: &Revisions) -> Result<(), Fault> {
    let mut sides = [("base", &revisions.base), ("golden", &revisions.golden)].into_iter();
    match sides.find(|(_, tree)| !tree.join("pom.xml").symlink_metadata().is_ok_and(|it| it.is_file())) {
        Some((side, _)) => Err(Fault::input(format_args!(
            "not a Maven project: the {side} commit has no pom.xml at its root"
        ))),
        None => Ok(()),
    }
}

/// All that needs no build and no reference.
pub(crate) fn write_frame(draft: &Draft, origin: &Origin) -> Result<(), Fault> {
    let criteria: Vec<Criterion> = serde_json::from_str(RUBRIC).map_err(Fault::host)?;
    let row = |it: &Criterion| {
        let (by, kind) = (
            if it.mode == Mode::Automated { "a check" } else { "a judge" },
            if it.is_positive { "merit" } else { "fault" },
        );
        format!("| {} | {} | {kind} | {} | {by} |\n", it.number, it.criterion, it.score)
    };
    let values = [origin.values(None), vec![("criteria", criteria.iter().map(row).collect())]].concat();
    for stale in [requirements::FILE, "solution", RULES] {
        draft.tree().remove(stale.as_ref())?;
    }
    if !origin.repositories.is_empty() {
        draft.tree().write(RULES.as_ref(), rules(&origin.repositories).as_bytes(), false)?;
    }
    draft.fill(&[&FRAME[..], &DESCRIPTIONS].concat(), &values)
}

pub(crate) fn write_solution(draft: &Draft, fix: &[u8], test: &[u8]) -> Result<(), Fault> {
    draft.tree().write("solution/fix.patch".as_ref(), fix, false)?;
    draft.tree().write("solution/test.patch".as_ref(), test, false)?;
    draft.fill(&[SOLVE], &[("workdir", WORKDIR.into())])
}

pub(crate) fn write_requirements(
    draft: &Draft,
    origin: &Origin,
    requirements: &Requirements,
) -> Result<(), Fault> {
    let json = serde_json::to_string_pretty(requirements).map_err(Fault::input)? + "\n";
    draft.fill(&DESCRIPTIONS, &origin.values(Some(requirements)))?;
    Ok(draft.tree().write(requirements::FILE.as_ref(), json.as_bytes(), false)?)
}

/// A policy that allows these repositories.
pub(crate) fn rules<'a>(urls: impl IntoIterator<Item = &'a String>) -> String {
    let rules = urls
        .into_iter()
        .map(|url| format!("\n[[network.registry]]\nkind = \"maven\"\nurl = {}\n", json!(url)));
    let start = "# Maven repositories that base commits declare. Keep those that you trust, and give this file as --policy.";
    format!("{start}\nversion = 1\n{}", rules.collect::<String>())
}
