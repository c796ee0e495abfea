//! The digests that freeze a manifest, kept in a file beside it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use examroom_grader::{Fault, Task};
use examroom_policies::Policy;
use examroom_runner::Crew;
use examroom_setups::Treatment;
use examroom_suite::Suite;
use examroom_suite::given::{self, bad};
use serde::{Deserialize, Serialize};

use crate::files::{VERSION, digest, sha256};
use crate::manifest::check_names;
use crate::{Casting, Manifest, Qualified};

const EXAMROOM: &str = env!("CARGO_PKG_VERSION");
const SHOWN_CHANGES: usize = 5;

#[derive(Serialize, Deserialize)]
pub(crate) struct Pins {
    version: u32,
    /// The manifest, examroom, the policy, and the files of prices, treatments and agents.
    pub(crate) inputs: BTreeMap<String, String>,
    /// By their folders' names.
    pub(crate) tasks: BTreeMap<String, TaskPin>,
    /// In the manifest's order.
    pub(crate) treatments: Vec<String>,
    /// Each model's agent with all of its settings, defaults too.
    pub(crate) agents: BTreeMap<String, String>,
    /// The variables that hold keys.
    pub(crate) keys: BTreeSet<String>,
    pub(crate) qualified: BTreeMap<String, Qualified>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct TaskPin {
    pub(crate) sha256: String,
    pub(crate) toolchains: BTreeMap<String, String>,
    /// With its weight there.
    pub(crate) lane: Option<(String, u32)>,
}

impl Pins {
    /// Also refuses what would spoil a cell, and installs the toolchains. It calls no model.
    pub(crate) fn take(manifest: &Manifest, suites: &[&dyn Suite], casting: Casting) -> Result<Self, Fault> {
        let (inputs, treatments) = inputs(manifest)?;
        let qualified = Self::read(manifest).map(|earlier| earlier.qualified).unwrap_or_default();
        let (tasks, agents, keys) = Default::default();
        let mut pins = Self { version: VERSION, inputs, tasks, treatments, agents, keys, qualified };
        let misplaced = |fault: Fault| {
            bad(&manifest.path, format_args!("{fault}. An agent's own `options` go with its model"))
        };
        let mut crews = vec![casting(&manifest.grader_words(), false).map_err(misplaced)?];
        for model in &manifest.models {
            let blame = |fault: Fault| Fault::new(fault.kind, format_args!("model {}: {fault}", model.name));
            let crew = casting(&manifest.words(model), false).map_err(blame)?;
            if model.agent() == "command" && !model.has_model() && crew.reaches_a_model() {
                return Err(blame(Fault::input(
                    "the policy lets it reach a model, so it needs an `id` to be metered by",
                )));
            }
            pins.agents.insert(model.name.clone(), digest(&crew.identity()));
            pins.keys.extend(crew.key_names().map(Into::into));
            for (setup, treatment) in
                manifest.setups.iter().flat_map(|setup| manifest.treatments.iter().map(move |it| (setup, it)))
            {
                crews.push(
                    casting(&[manifest.words(model), manifest.equipment(setup, treatment)].concat(), false)
                        .map_err(blame)?,
                );
            }
        }
        for (name, dir) in find_tasks(manifest)? {
            let exams = crews.iter().map(|crew: &Crew| crew.open(&dir)).collect::<Result<Vec<_>, _>>()?;
            let Some((task, toolchains)) = exams.first().map(|exam| (exam.task(), exam.toolchains())) else {
                continue;
            };
            let suite = suites.iter().find(|suite| task.suite.as_deref() == Some(suite.name()));
            let lane = suite.and_then(|suite| suite.lane(task));
            pins.tasks.insert(name, TaskPin { sha256: task.digest.clone(), toolchains, lane });
        }
        Ok(pins)
    }

    pub(crate) fn read(manifest: &Manifest) -> Result<Self, Fault> {
        let path = place(manifest);
        if !path.exists() {
            return Err(bad(&manifest.path, "it is not frozen yet; run `examroom campaign freeze`"));
        }
        let value: serde_json::Value =
            serde_json::from_str(&given::read_up_to(&path, 1 << 30)?).map_err(|error| {
                bad(&path, format_args!("it is damaged: {error}; run `examroom campaign freeze`"))
            })?;
        if value["version"] != VERSION {
            return Err(bad(&path, "it was written by a later examroom; upgrade to read it"));
        }
        serde_json::from_value(value).map_err(|error| bad(&path, format_args!("it is damaged: {error}")))
    }

    pub(crate) fn write(&self, manifest: &Manifest) -> Result<(), Fault> {
        given::replace_json(&place(manifest), self)
    }

    pub(crate) fn check(&self, manifest: &Manifest) -> Result<(), Fault> {
        let (mut now, mut then) = (inputs(manifest)?.0, self.inputs.clone());
        for (name, dir) in find_tasks(manifest)? {
            now.insert(format!("task {name}"), Task::load(&dir)?.digest);
        }
        then.extend(self.tasks.iter().map(|(name, pin)| (format!("task {name}"), pin.sha256.clone())));
        let changed = now.keys().chain(then.keys()).filter(|name| now.get(*name) != then.get(*name));
        let changed = Vec::from_iter(BTreeSet::from_iter(changed.map(String::as_str)));
        let more = if changed.len() > SHOWN_CHANGES { " and more" } else { "" };
        match changed[..changed.len().min(SHOWN_CHANGES)].join(", ") {
            none if none.is_empty() => Ok(()),
            some => Err(stale(manifest, &format!("{some}{more}"))),
        }
    }
}

pub(crate) fn stale(manifest: &Manifest, changed: &str) -> Fault {
    let advice =
        "Undo that, or run `examroom campaign freeze`, after which each changed input makes new cells";
    bad(&manifest.path, format_args!("it no longer matches its digests. Changed: {changed}. {advice}"))
}

/// By their folders' names.
pub(crate) fn find_tasks(manifest: &Manifest) -> Result<BTreeMap<String, PathBuf>, Fault> {
    let mut found = BTreeMap::new();
    for place in &manifest.tasks {
        for dir in Task::find(&manifest.beside(place))? {
            let dir = dir.canonicalize().map_err(Fault::file("open", &dir))?;
            let name = dir.file_name().and_then(|name| name.to_str()).filter(|name| !name.starts_with('.'));
            let name =
                name.ok_or_else(|| bad(&dir, "a task's folder needs a name in UTF-8, with no dot in front"))?;
            if let Some(other) = found.insert(name.to_owned(), dir.clone()).filter(|other| *other != dir) {
                return Err(bad(&dir, format_args!("{} has the same name; rename one", other.display())));
            }
        }
    }
    Ok(found)
}

fn place(manifest: &Manifest) -> PathBuf {
    manifest.path.with_extension("lock")
}

/// Also returns the treatments' names.
fn inputs(manifest: &Manifest) -> Result<(BTreeMap<String, String>, Vec<String>), Fault> {
    // Line endings and comments are no change.
    let of_toml = |text: &str| {
        toml::from_str::<toml::Table>(text).map_or_else(|_| sha256(text), |table| digest(&table))
    };
    let of_text = |text: &str| of_toml(&text.trim_start_matches('\u{feff}').replace("\r\n", "\n"));
    let of_file = |path: &Path| given::read(path).map(|text| of_text(&text));
    let policy = Vec::from_iter(manifest.policy.iter().map(|policy| manifest.locate(policy)));
    let policy = Policy::load(&policy, &[]).map_err(Fault::input)?;
    let mut inputs = BTreeMap::from([
        ("the manifest".into(), digest(manifest)),
        ("examroom's version".into(), EXAMROOM.into()),
        ("the policy".into(), digest(&Vec::from_iter(policy.sources().iter().map(|it| of_text(&it.text))))),
    ]);
    if let Some(prices) = &manifest.prices {
        inputs.insert("the prices".into(), of_file(&manifest.beside(prices))?);
    }
    for model in manifest.models.iter().filter(|model| manifest.locate(model.agent()) != model.agent()) {
        inputs.insert(format!("agent {}", model.name), of_file(&manifest.beside(model.agent()))?);
    }
    let mut names = Vec::new();
    for given in &manifest.treatments {
        let is_alone = given == Treatment::ALONE;
        let treatment =
            if is_alone { Treatment::default() } else { Treatment::load(&manifest.beside(given))? };
        inputs.insert(format!("treatment {}", treatment.name), treatment.record().sha256);
        names.push(treatment.name);
    }
    check_names("treatment", &names).map_err(|why| bad(&manifest.path, why))?;
    Ok((inputs, names))
}
