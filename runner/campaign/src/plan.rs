//! Where a campaign stands, as its folders show.

use std::collections::{BTreeMap, HashMap};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::thread;

use examroom_grader::Fault;
use examroom_suite::given::read_json;
use examroom_suite::{check_all_done, in_parallel};
use serde::Serialize;

use crate::files::{VERSION, folders};
use crate::history::{Cost, History, State, Step};
use crate::matrix::{Cell, Inputs, Matrix, Micros, dollars, micros};
use crate::{Campaign, Selection};

pub(crate) const INPUTS: &str = "inputs.json";

/// What is left to do of some cells, and what that may cost.
#[derive(Debug, Serialize)]
pub struct Plan {
    version: u32,
    /// How many are in each state.
    pub states: BTreeMap<State, usize>,
    /// The same for each model, setup and treatment.
    pub arms: Vec<([String; 3], BTreeMap<State, usize>)>,
    /// The cells with a verdict whose inputs the manifest no longer has.
    pub superseded: usize,
    /// What the gateway measured, over the whole campaign and its earlier inputs.
    pub measured_usd: f64,
    /// The attempts whose cost is not known.
    pub unmeasured_attempts: u64,
    /// What counts against the budget, with each of those at its worst case.
    pub charged_usd: f64,
    /// The most that one more attempt at each of these cells can cost, if anything limits that.
    pub worst_case_usd: Option<f64>,
    /// The campaign's budget.
    pub budget_usd: Option<f64>,
    /// Each cell, if that was asked for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cells: Vec<CellPlan>,
}

/// One cell.
#[derive(Debug, Serialize)]
pub struct CellPlan {
    /// `TASK:MODEL:SETUP:TREATMENT:SAMPLE`.
    pub id: String,
    /// Where it stands.
    pub state: State,
}

/// All that the records say, in brief.
#[derive(Default)]
pub(crate) struct Survey {
    pub(crate) cost: Cost,
    pub(crate) charged: Micros,
    superseded: usize,
    /// By task, arm and sample. Those with no folder are absent.
    cells: HashMap<(usize, usize, u32), (State, Option<Step>)>,
}

impl Survey {
    pub(crate) fn of(&self, Cell { task, arm, sample }: Cell) -> (State, Option<Step>) {
        self.cells.get(&(task, arm, sample)).cloned().unwrap_or((State::Untouched, Some(Step::Generate)))
    }
}

impl Campaign {
    /// Calls no model, and writes nothing.
    pub fn plan(&self, selection: &Selection, lists_cells: bool) -> Result<Plan, Fault> {
        let cells = self.matrix.select(&self.manifest.stages, selection)?;
        let survey = self.survey(&self.matrix, &|_| Ok(()))?;
        let mut arms =
            Vec::from_iter(self.matrix.arms.iter().map(|arm| {
                ([&arm.model.name, &arm.setup, &arm.treatment].map(Clone::clone), BTreeMap::new())
            }));
        let (mut states, mut worst, mut listed) = (BTreeMap::new(), Some(0), Vec::new());
        for cell in cells {
            let (state, step) = survey.of(cell);
            for counts in [&mut states, &mut arms[cell.arm].1] {
                *counts.entry(state).or_default() += 1;
            }
            if step == Some(Step::Generate) {
                worst =
                    worst.zip(self.matrix.arms[cell.arm].worst).map(|(sum, more)| more.saturating_add(sum));
            }
            listed.extend(lists_cells.then(|| CellPlan { id: self.matrix.id(cell), state }));
        }
        arms.retain(|(_, states)| !states.is_empty());
        Ok(Plan {
            version: VERSION,
            states,
            arms,
            superseded: survey.superseded,
            measured_usd: dollars(survey.cost.seen()),
            unmeasured_attempts: survey.cost.unknown,
            charged_usd: dollars(survey.charged),
            worst_case_usd: worst.map(dollars),
            budget_usd: self.manifest.budget.campaign_usd,
            cells: listed,
        })
    }

    /// Reads every cell's folder, and shows it to `visit`. Cells that `matrix` lacks count for their cost alone.
    pub(crate) fn survey(
        &self,
        matrix: &Matrix,
        visit: &(dyn Fn(&History) -> Result<(), Fault> + Sync),
    ) -> Result<Survey, Fault> {
        let (records, mut groups) = (self.records(), Vec::new());
        let tasks =
            HashMap::<_, _>::from_iter(matrix.tasks.iter().enumerate().map(|(at, task)| (&task.name, at)));
        for name in folders(&records)? {
            let of_arm = |task: usize, arm| (matrix.group(task, arm), (task, arm));
            let current = tasks
                .get(&name)
                .into_iter()
                .flat_map(|task| (0..matrix.arms.len()).map(|arm| of_arm(*task, arm)));
            let current = HashMap::<_, _>::from_iter(current);
            for model in folders(&records.join(&name))? {
                let parent = PathBuf::from_iter([&name, &model]);
                let found = folders(&records.join(&parent))?.into_iter().map(|group| parent.join(group));
                groups.extend(found.map(|group| (records.join(&group), current.get(&group).copied())));
            }
        }
        let workers = thread::available_parallelism().unwrap_or(NonZeroUsize::MIN);
        let parts = in_parallel(groups, workers, |_, (folder, place)| {
            let (mut part, is_probe) =
                (Survey::default(), folder.starts_with(records.join(crate::qualify::TASK)));
            for name in folders(&folder)? {
                let Some(sample) = name.strip_prefix("sample_").and_then(|it| it.parse().ok()) else {
                    continue;
                };
                let history = History::read(&folder.join(name))?;
                visit(&history)?;
                part.cost += history.cost();
                part.superseded +=
                    usize::from(place.is_none() && !is_probe && history.scored().next().is_some());
                part.cells.extend(
                    place.map(|(task, arm)| ((task, arm, sample), history.next(self.manifest.retries))),
                );
            }
            let inputs =
                (part.cost.unknown > 0).then(|| read_json::<Inputs>(&folder.join(INPUTS))).transpose()?;
            part.charged = part.cost.charge(inputs.and_then(|inputs| inputs.worst_case_usd).map(micros));
            Ok::<_, Fault>(part)
        });
        check_all_done()?;
        parts.into_iter().try_fold(Survey::default(), |mut all, part| {
            let part = part?;
            all.cost += part.cost;
            all.charged += part.charged;
            all.superseded += part.superseded;
            all.cells.extend(part.cells);
            Ok(all)
        })
    }
}
