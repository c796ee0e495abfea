//! The cells of a campaign, and what identifies each.

use std::path::PathBuf;

use examroom_grader::Fault;
use examroom_models::{PriceSource, Usage};
use examroom_policies::printable;

use examroom_suite::given::bad;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::files::{VERSION, digest};
use crate::pins::{Pins, TaskPin, find_tasks};
use crate::{Manifest, Model, Stage};

const MAX_CELLS: usize = 10_000_000;
/// What the gateway assumes of a reply that has no limit.
const LONGEST_REPLY: u64 = 128_000;
/// The stage that a manifest has without saying so.
const ALL: &str = "all";

pub(crate) struct Matrix {
    pub(crate) tasks: Vec<Subject>,
    pub(crate) arms: Vec<Arm>,
    pub(crate) samples: u32,
}

pub(crate) struct Subject {
    pub(crate) name: String,
    pub(crate) dir: PathBuf,
    pub(crate) pin: TaskPin,
}

/// A model under a setup and a treatment.
#[derive(Clone)]
pub(crate) struct Arm {
    pub(crate) model: Model,
    pub(crate) setup: String,
    pub(crate) treatment: String,
    pub(crate) words: Vec<String>,
    /// The digest of its model and the way there.
    pub(crate) route: String,
    /// All that could change its answers.
    pub(crate) inputs: Value,
    /// The most that one attempt can cost, if anything limits that.
    pub(crate) worst: Option<Micros>,
}

/// Millionths of a US dollar, which add up exactly.
pub(crate) type Micros = u64;

/// Indexes into the matrix. Samples count from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cell {
    pub(crate) task: usize,
    pub(crate) arm: usize,
    pub(crate) sample: u32,
}

/// What the samples of a task and an arm have in common. It is written before the first of them starts.
#[derive(Serialize, Deserialize)]
pub(crate) struct Inputs {
    version: u32,
    pub(crate) worst_case_usd: Option<f64>,
    frozen: Value,
}

/// Some cells of a campaign.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// A stage's name.
    pub stage: Option<String>,
    /// Cells' ids, or their first parts.
    pub cells: Vec<String>,
}

impl Matrix {
    pub(crate) fn of(manifest: &Manifest, pins: &Pins) -> Result<Self, Fault> {
        let mut arms = Vec::new();
        for model in &manifest.models {
            let plain = Arm::of(manifest, pins, model)?;
            for setup in &manifest.setups {
                let treatments = manifest.treatments.iter().zip(&pins.treatments);
                arms.extend(treatments.map(|(given, name)| {
                    let mut arm = Arm { setup: setup.clone(), treatment: name.clone(), ..plain.clone() };
                    arm.words.extend(manifest.equipment(setup, given));
                    arm.inputs["setup"] = json!(setup);
                    arm.inputs["treatment"] = json!(pins.inputs.get(&format!("treatment {name}")));
                    arm
                }));
            }
        }
        let subject = |(name, dir)| Some(Subject { pin: pins.tasks.get(&name)?.clone(), name, dir });
        let mut tasks = Vec::from_iter(find_tasks(manifest)?.into_iter().filter_map(subject));
        // A long task that starts last would end last.
        tasks.sort_by_key(|task| std::cmp::Reverse(task.pin.lane.as_ref().map(|(_, weight)| *weight)));
        let matrix = Self { tasks, arms, samples: manifest.samples.get() };
        if matrix.tasks.len().saturating_mul(matrix.arms.len()).saturating_mul(matrix.samples as usize)
            > MAX_CELLS
        {
            return Err(bad(&manifest.path, "it has over ten million cells; divide it"));
        }
        manifest
            .stages
            .iter()
            .try_for_each(|stage| matrix.check(stage))
            .map_err(|why| bad(&manifest.path, why))?;
        Ok(matrix)
    }

    fn check(&self, stage: &Stage) -> Result<(), String> {
        let of_arms = |name: fn(&Arm) -> &String| Vec::from_iter(self.arms.iter().map(name));
        let lists = [
            ("task", &stage.tasks, Vec::from_iter(self.tasks.iter().map(|task| &task.name))),
            ("model", &stage.models, of_arms(|arm| &arm.model.name)),
            ("setup", &stage.setups, of_arms(|arm| &arm.setup)),
            ("treatment", &stage.treatments, of_arms(|arm| &arm.treatment)),
        ];
        lists.iter().try_for_each(|(kind, wanted, known)| {
            match wanted.iter().find(|name| !known.contains(name)) {
                Some(name) => Err(format!(
                    "the stage {} names the {kind} `{name:.80}`, which it does not have",
                    stage.id
                )),
                None => Ok(()),
            }
        })
    }

    /// Task by task. The arms take turns at being first, so that none always meets a provider at the same moment.
    pub(crate) fn cells(&self) -> impl Iterator<Item = Cell> {
        let (arms, samples) = (self.arms.len(), self.samples);
        let of_sample =
            move |task, sample| (0..arms).map(move |turn| Cell { task, arm: (task + turn) % arms, sample });
        (0..self.tasks.len())
            .flat_map(move |task| (1..=samples).flat_map(move |sample| of_sample(task, sample)))
    }

    pub(crate) fn select(&self, stages: &[Stage], selection: &Selection) -> Result<Vec<Cell>, Fault> {
        let whole = Stage::default();
        let stage = match selection.stage.as_deref() {
            Some(id) if id != ALL || stages.iter().any(|stage| stage.id == ALL) => {
                stages.iter().find(|stage| stage.id == id).ok_or_else(|| {
                    let known = Vec::from_iter(
                        stages.iter().map(|stage| &*stage.id).filter(|id| *id != ALL).chain([ALL]),
                    );
                    let (id, known) = (printable(id), known.join(", "));
                    Fault::input(format_args!("the manifest has no stage `{id}`; choose from {known}"))
                })?
            }
            _ => &whole,
        };
        let has = |list: &[String], name: &String| list.is_empty() || list.contains(name);
        let tasks = Vec::from_iter(self.tasks.iter().map(|task| has(&stage.tasks, &task.name)));
        let mut cells = Vec::from_iter(self.cells().filter(|cell| {
            let arm = &self.arms[cell.arm];
            (tasks[cell.task] && stage.samples.is_none_or(|most| cell.sample <= most.get()))
                && has(&stage.models, &arm.model.name)
                && has(&stage.setups, &arm.setup)
                && has(&stage.treatments, &arm.treatment)
        }));
        let is_named =
            |cell: &Cell, start: &String| format!("{}:", self.id(*cell)).starts_with(&format!("{start}:"));
        if let Some(start) =
            selection.cells.iter().find(|start| !cells.iter().any(|cell| is_named(cell, start)))
        {
            let start = printable(start);
            return Err(Fault::input(format_args!(
                "there is no cell `{start}`; `campaign plan --cells` lists them"
            )));
        }
        cells.retain(|cell| {
            selection.cells.is_empty() || selection.cells.iter().any(|start| is_named(cell, start))
        });
        Ok(cells)
    }

    pub(crate) fn id(&self, Cell { task, arm, sample }: Cell) -> String {
        let Arm { model, setup, treatment, .. } = &self.arms[arm];
        format!("{}:{}:{setup}:{treatment}:{sample}", self.tasks[task].name, model.name)
    }

    pub(crate) fn inputs(&self, task: usize, arm: usize) -> Inputs {
        let (TaskPin { sha256, toolchains, .. }, arm) = (&self.tasks[task].pin, &self.arms[arm]);
        let frozen = json!({ "task": sha256, "toolchains": toolchains, "arm": arm.inputs });
        Inputs { version: VERSION, worst_case_usd: arm.worst.map(dollars), frozen }
    }

    /// The folder of its samples, below the records. Any change of an input changes its name.
    pub(crate) fn group(&self, task: usize, arm: usize) -> PathBuf {
        let (Arm { model, setup, treatment, .. }, inputs) = (&self.arms[arm], self.inputs(task, arm));
        let name = format!("{setup}+{treatment}-{:.16}", digest(&inputs.frozen));
        [&self.tasks[task].name, &model.name, &name].iter().collect()
    }
}

impl Arm {
    fn of(manifest: &Manifest, pins: &Pins, model: &Model) -> Result<Self, Fault> {
        let table = manifest
            .prices
            .as_ref()
            .map(|path| PriceSource::from_flag(&manifest.beside(path).to_string_lossy()));
        let price = match (table.transpose().map_err(Fault::input)?, &model.id) {
            (Some(PriceSource::Table(prices)), Some(id)) => prices.of(id),
            _ => None,
        };
        // The gateway lets the last call begin within the budget, so one reply may lie beyond it.
        let reply =
            Usage { output: model.max_output_tokens.map_or(LONGEST_REPLY, Into::into), ..Usage::default() };
        let limited =
            manifest.cell_usd(model).zip(price).map(|(most, price)| micros(most + price.cost(&reply)));
        let worst = if model.has_model() && !model.subscription { limited } else { Some(0) };
        if worst.is_none() && manifest.budget.campaign_usd.is_some() {
            let name = &model.name;
            let why = format_args!(
                "with `campaign_usd`, the model {name} needs a `cell_usd`, and its `id` in `prices`"
            );
            return Err(bad(&manifest.path, why));
        }
        let route = json!({
            "agent": pins.agents.get(&model.name),
            "adapter": pins.inputs.get(&format!("agent {}", model.name)),
            "model": [&model.id, &model.provider, &model.base_url],
            "command": model.command.as_ref().map(crate::files::sha256),
            "policy": pins.inputs.get("the policy"),
            "options": [&manifest.options, &model.options],
        });
        Ok(Self {
            model: model.clone(),
            setup: String::new(),
            treatment: String::new(),
            words: manifest.words(model),
            route: digest(&route),
            inputs: json!({ "route": route, "price": price, "cell_usd": manifest.cell_usd(model) }),
            worst,
        })
    }
}

pub(crate) fn micros(dollars: f64) -> Micros {
    // Rounding first keeps a sum such as 0.1 + 0.2 from gaining a millionth.
    ((dollars * 1e9).round() / 1e3).ceil() as Micros
}

pub(crate) fn dollars(micros: Micros) -> f64 {
    micros as f64 / 1e6
}

pub(crate) fn sample_name(sample: u32) -> String {
    format!("sample_{sample}")
}
