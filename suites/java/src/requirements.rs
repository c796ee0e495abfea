//! `tests/migration.json`: what was measured when a task was written, and so what a patch must meet.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use examroom_suite::trees::Tree;
use examroom_suite::{Fault, Task, printable};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Tools;
use crate::text::decode;
use crate::versions::Table;

pub(crate) const FILE: &str = "tests/migration.json";
pub(crate) const VERSION: u32 = 2;
const MAX_BYTES: u64 = 256 << 20;
/// How many points of line coverage a patch may lose.
const COVERAGE_SLACK: f64 = 5.0;

/// Names of methods, by their source file.
type Methods = BTreeMap<PathBuf, BTreeSet<String>>;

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
    /// Those of them that passed in another run.
    #[serde(default)]
    pub(crate) flaky: BTreeSet<String>,
    /// The methods behind the required tests, by the source file that declares them.
    pub(crate) guarded: Methods,
    /// Files of the base that are put back before the build, because they pass on the reference.
    pub(crate) trusted: BTreeSet<PathBuf>,
    /// In the other files, the methods whose bodies are put back, because the reference has the same.
    #[serde(default)]
    pub(crate) trusted_bodies: Methods,
    /// Test sources beside which a failing test is planted.
    pub(crate) plant_beside: Vec<PathBuf>,
    /// Version 1 has none, and its verdict is the tests' and the class version's alone.
    #[serde(default)]
    pub(crate) gates: Option<Gates>,
}

/// What is absent could not be measured on the base or the reference, and is asked of no patch.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Gates {
    /// The reference's own hooks into its tests.
    pub(crate) allowed_hooks: BTreeSet<String>,
    /// Whether the project's style checks let a planted test probe the compiler and the assertions.
    pub(crate) plants_probe: bool,
    /// Main sources beside which a class is planted, to see what it is compiled for.
    #[serde(default)]
    pub(crate) probe_beside: Vec<PathBuf>,
    /// Whether the reference's classes agree with their version in every way that is checked.
    pub(crate) classes_agree: bool,
    /// The main classes that both sides build, by module.
    pub(crate) classes: BTreeMap<PathBuf, BTreeSet<String>>,
    /// Uses of deprecated and internal APIs of the JDK.
    pub(crate) deprecated: Option<Sides<u64>>,
    /// The percentage of lines that the tests reach.
    pub(crate) coverage: Option<Sides<f64>>,
    /// Whether the build that is judged cannot have our JaCoCo agent in it.
    pub(crate) coverage_apart: bool,
    pub(crate) mutation: Option<Mutation>,
    pub(crate) generated: Option<Generated>,
    /// The dataset's `num_test_cases`, for r4.
    pub(crate) test_count: Option<u64>,
    /// The table for r5.
    pub(crate) versions: Option<Table>,
    /// Whether the reward needs the table's major versions.
    pub(crate) needs_latest: bool,
}

/// One measurement of the base and of the reference. With no reference, both are the base's.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Sides<T> {
    pub(crate) base: T,
    pub(crate) reference: T,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Mutation {
    /// The test sources that are not put back. PIT runs if a patch changes one.
    pub(crate) files: BTreeSet<PathBuf>,
    #[serde(flatten)]
    pub(crate) scope: Scope,
    pub(crate) killed: Sides<u64>,
}

/// What PIT runs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Scope {
    pub(crate) tests: BTreeSet<String>,
    pub(crate) classes: BTreeSet<String>,
}

/// Tests that a model wrote for the base.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Generated {
    pub(crate) model: String,
    pub(crate) path: PathBuf,
    pub(crate) source: String,
    /// Those that pass on both sides.
    pub(crate) tests: BTreeSet<String>,
    pub(crate) is_enforced: bool,
}

impl Requirements {
    pub(crate) fn read(task: &Task) -> Result<Self, Fault> {
        let advice = "write the task again with `examroom java task`, or `java build-tasks validate`";
        let bad = |why: &str| bad_file(task, FILE, &format!("{why}; {advice}"));
        let value: serde_json::Value = read_json(task, FILE)?.ok_or_else(|| bad("it is missing"))?;
        if !value["version"].as_u64().is_some_and(|version| (1..=VERSION.into()).contains(&version)) {
            let version = &value["version"];
            return Err(bad(&format!("it has version {version}, and this examroom reads up to {VERSION}")));
        }
        let requirements: Self = serde_json::from_value(value).map_err(|error| bad(&error.to_string()))?;
        if requirements.required.is_empty() {
            return Err(bad("it requires no test"));
        }
        Ok(requirements)
    }

    /// The major version of the target's class files.
    pub(crate) fn class_version(&self) -> u16 {
        self.target_jdk.saturating_add(44)
    }

    /// Asks only what `other` asks too. Neither may have its measurements of quality yet.
    pub(crate) fn loosen(&mut self, other: Self) {
        self.required.retain(|test, runs| {
            other.required.get(test).inspect(|others| *runs = (*runs).min(**others)).is_some()
        });
        self.set_aside.extend(other.set_aside);
        self.flaky.extend(other.flaky);
        self.plant_beside.retain(|path| other.plant_beside.contains(path));
        self.guarded = common(&self.guarded, &other.guarded);
        // Where a whole file passes, so do its bodies.
        let bodies = |side: &Methods, trusted: &BTreeSet<PathBuf>| {
            let whole = self.guarded.iter().filter(|(path, _)| trusted.contains(*path));
            whole.chain(side).map(|(path, methods)| (path.clone(), methods.clone())).collect()
        };
        let both = common(
            &bodies(&self.trusted_bodies, &self.trusted),
            &bodies(&other.trusted_bodies, &other.trusted),
        );
        self.trusted = &self.trusted & &other.trusted;
        self.trusted_bodies = both.into_iter().filter(|(path, _)| !self.trusted.contains(path)).collect();
        if let Some((own, others)) = self.gates.as_mut().zip(other.gates) {
            own.allowed_hooks.extend(others.allowed_hooks);
            own.probe_beside.retain(|path| others.probe_beside.contains(path));
            own.plants_probe &= others.plants_probe;
            own.classes_agree &= others.classes_agree;
            own.coverage_apart |= others.coverage_apart;
        }
    }

    /// Version 1 was measured with the host's Maven.
    pub(crate) fn tools(&self, jdk: u16) -> Tools {
        Tools { jdk, maven: if self.gates.is_some() { Tools::NEW.maven } else { "maven" } }
    }
}

impl Sides<f64> {
    /// The least coverage that a patch may have.
    pub(crate) fn floor(self) -> f64 {
        (self.base.min(self.reference) - COVERAGE_SLACK).max(0.0)
    }
}

impl Mutation {
    /// The fewest mutants that a patch's tests may kill: a tenth may be lost.
    pub(crate) fn floor(&self) -> u64 {
        let least = self.killed.base.min(self.killed.reference);
        least - least / 10
    }
}

fn common(one: &Methods, other: &Methods) -> Methods {
    let shared = one.iter().filter_map(|(path, methods)| Some((path.clone(), methods & other.get(path)?)));
    shared.filter(|(_, methods)| !methods.is_empty()).collect()
}

/// One of a task's JSON files, if it has that.
pub(crate) fn read_json<T: DeserializeOwned>(task: &Task, name: &str) -> Result<Option<T>, Fault> {
    let bytes = Tree::open_as_is(&task.dir)?.read(name.as_ref(), MAX_BYTES)?;
    let parsed = bytes.map(|bytes| serde_json::from_str(&decode(&bytes))).transpose();
    parsed.map_err(|error| bad_file(task, name, &format!("it is damaged ({error})")))
}

pub(crate) fn bad_file(task: &Task, name: &str, why: &str) -> Fault {
    Fault::input(printable(&format!("task {}: {name}: {why}", task.dir.display())))
}
