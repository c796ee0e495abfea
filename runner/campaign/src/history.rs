//! What a cell's folder holds, and what follows from that.
//!
//! Each attempt is `run_N`, and each further grading of its work `run_N.regrade_M`. Beside a run,
//! `NAME.open` says that a coordinator may have been killed before it sealed it.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use examroom_grader::{Fault, FaultKind};
use examroom_runner::{Integrity, RunFolder, Times};
use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::files::folders;
use crate::matrix::{Micros, micros};

pub(crate) const RUN: &str = "run_";
pub(crate) const REGRADE: &str = ".regrade_";

/// Where a cell stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// It needs an agent's work.
    Untouched,
    /// The same, after an attempt that was cut off or met a fault.
    Retry,
    /// A cluster has its agent at work.
    Running,
    /// Its work is saved, and needs only a grade.
    Generated,
    /// It has a verdict.
    Passed,
    /// It has a verdict.
    Failed,
    /// Its faults outlasted the retries, or would come again.
    Error,
    /// One of its results cannot be read.
    Damaged,
}

/// What is to be done for a cell.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Generate,
    /// Take over an attempt that a cluster has.
    Adopt(PathBuf),
    Grade(PathBuf),
    /// Grade the work of this finished run again. The second is the attempt that it belongs to.
    Regrade(PathBuf, PathBuf),
}

pub(crate) struct History {
    pub(crate) attempts: Vec<Attempt>,
}

/// An agent's run, and then the further gradings of its work.
pub(crate) struct Attempt(pub(crate) Vec<Run>);

pub(crate) struct Run {
    pub(crate) folder: RunFolder,
    pub(crate) stage: Stage,
}

pub(crate) enum Stage {
    /// No agent started.
    Unused,
    /// It was cut off, unless a cluster still has it.
    Begun {
        has_job: bool,
    },
    Saved(Box<Glance>),
    Finished(Box<Glance>),
    Damaged(String),
}

/// The part of a result that a campaign needs.
#[derive(Deserialize)]
pub(crate) struct Glance {
    format_version: u32,
    pub(crate) status: String,
    pub(crate) reason: Option<String>,
    pub(crate) detail: Option<String>,
    pub(crate) reward: Option<f64>,
    #[serde(default)]
    is_ungraded: bool,
    /// Present once a room was asked for.
    inputs: Option<IgnoredAny>,
    pub(crate) patch: Option<IgnoredAny>,
    #[serde(default)]
    pub(crate) step_results: Vec<IgnoredAny>,
    pub(crate) usage: Option<Usage>,
    #[serde(default)]
    pub(crate) times: Times,
    pub(crate) integrity: Option<Integrity>,
    pub(crate) started_at: Timestamp,
    pub(crate) agent_execution: Option<Span>,
    pub(crate) verifier: Option<Span>,
}

#[derive(Deserialize)]
pub(crate) struct Usage {
    pub(crate) requests: u64,
    requests_without_usage: u64,
    pub(crate) input_tokens: Option<u64>,
    pub(crate) cached_tokens: Option<u64>,
    pub(crate) output_tokens: Option<u64>,
    pub(crate) cost_usd: Option<f64>,
    observed: Observed,
    pub(crate) tool_calls: u64,
    pub(crate) models: std::collections::BTreeMap<String, u64>,
}

/// Over the calls that were counted.
#[derive(Deserialize)]
struct Observed {
    cost_usd: Option<f64>,
}

#[derive(Clone, Copy, Deserialize)]
pub(crate) struct Span {
    pub(crate) started_at: Timestamp,
    pub(crate) finished_at: Timestamp,
}

/// What a cell has cost.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cost {
    pub(crate) measured: Micros,
    /// Attempts whose cost is not known.
    pub(crate) unknown: u64,
    /// What was seen of those.
    partial: Micros,
}

impl History {
    pub(crate) fn read(cell: &Path) -> Result<Self, Fault> {
        let place = |name: String| {
            let numbers = name.strip_prefix(RUN)?;
            let (attempt, grading) = numbers.split_once(REGRADE).unwrap_or((numbers, "0"));
            Some((attempt.parse::<u64>().ok()?, grading.parse::<u64>().ok()?, cell.join(&name)))
        };
        let mut runs = Vec::from_iter(folders(cell)?.into_iter().filter_map(place));
        runs.sort();
        let attempts = runs.chunk_by(|one, other| one.0 == other.0).filter(|runs| runs[0].1 == 0);
        let read =
            |runs: &[(u64, u64, PathBuf)]| Attempt(runs.iter().map(|(.., path)| Run::read(path)).collect());
        Ok(Self { attempts: attempts.map(read).collect() })
    }

    pub(crate) fn runs(&self) -> impl Iterator<Item = &Run> {
        self.attempts.iter().flat_map(|attempt| &attempt.0)
    }

    /// Those that have a verdict, each with its latest.
    pub(crate) fn scored(&self) -> impl DoubleEndedIterator<Item = (&Attempt, &Run)> {
        self.attempts.iter().filter_map(|attempt| Some((attempt, attempt.verdict()?)))
    }

    /// Its state, and what to do. A fault is met with at most `retries` more tries.
    pub(crate) fn next(&self, retries: usize) -> (State, Option<Step>) {
        for Run { folder, stage } in self.runs() {
            match stage {
                Stage::Damaged(_) => return (State::Damaged, None),
                Stage::Saved(_) => return (State::Generated, Some(Step::Grade(folder.path().into()))),
                _ => {}
            }
        }
        if let Some(run) = self.runs().find(|run| matches!(run.stage, Stage::Begun { has_job: true })) {
            return (State::Running, Some(Step::Adopt(run.folder.path().into())));
        }
        if let Some((_, run)) = self.scored().next() {
            return (if run.has_passed() { State::Passed } else { State::Failed }, None);
        }
        let errors = Vec::from_iter(self.runs().filter_map(Run::result));
        let Some(last) = errors.last() else {
            let is_new = self.runs().all(|run| matches!(run.stage, Stage::Unused));
            return (if is_new { State::Untouched } else { State::Retry }, Some(Step::Generate));
        };
        let alike = errors.iter().filter(|error| error.is_ungraded == last.is_ungraded).count();
        // A task with steps is graded between them, so its work cannot be graded apart.
        if !last.may_pass() || alike > retries || !last.step_results.is_empty() {
            return (State::Error, None);
        }
        (if last.is_ungraded { State::Generated } else { State::Retry }, Some(self.retry()))
    }

    /// What mends its last error. Work that is whole is never done again.
    pub(crate) fn retry(&self) -> Step {
        let is_whole = |attempt: &&Attempt| attempt.0[0].result().is_some_and(|result| result.is_ungraded);
        self.attempts.iter().rfind(is_whole).and_then(Attempt::regrade).unwrap_or(Step::Generate)
    }

    pub(crate) fn cost(&self) -> Cost {
        let mut cost = Cost::default();
        for attempt in &self.attempts {
            cost += match &attempt.0[0].stage {
                Stage::Unused => Cost::default(),
                Stage::Begun { .. } | Stage::Damaged(_) => Cost { unknown: 1, ..Cost::default() },
                Stage::Saved(result) | Stage::Finished(result) => result.cost(),
            };
        }
        cost
    }

    /// Why its last run has no verdict.
    pub(crate) fn trouble(&self) -> Option<&str> {
        let damage = self
            .runs()
            .find_map(|run| if let Stage::Damaged(why) = &run.stage { Some(&**why) } else { None });
        damage.or_else(|| self.runs().last()?.result()?.trouble())
    }
}

impl Attempt {
    pub(crate) fn verdict(&self) -> Option<&Run> {
        self.0.iter().rfind(|run| run.result().is_some_and(|result| result.reward.is_some()))
    }

    /// `None` if it has no work that can be graded apart.
    pub(crate) fn regrade(&self) -> Option<Step> {
        let has_work =
            |run: &&Run| run.result().is_some_and(|it| it.patch.is_some() && it.step_results.is_empty());
        let last = self.0.iter().rfind(has_work)?;
        Some(Step::Regrade(last.folder.path().into(), self.0[0].folder.path().into()))
    }
}

impl Run {
    fn read(path: &Path) -> Self {
        let folder = RunFolder::at(path.into());
        let glance = |name: &str| match fs::read(path.join(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error.to_string()),
            Ok(bytes) => {
                match serde_json::from_slice::<Box<Glance>>(&bytes).map_err(|error| error.to_string())? {
                    result if result.format_version == 1 => Ok(Some(result)),
                    _ => Err("a later examroom wrote it".into()),
                }
            }
        };
        let stage = glance("result.json").and_then(|finished| {
            Ok(match finished {
                Some(result) => Stage::Finished(result),
                None => match (glance("pending.json")?, folder.job_path().exists()) {
                    (Some(result), _) => Stage::Saved(result),
                    (None, false) if fs::read_dir(path).is_ok_and(|mut it| it.next().is_none()) => {
                        Stage::Unused
                    }
                    (None, has_job) => Stage::Begun { has_job },
                },
            })
        });
        let damaged = |why| Stage::Damaged(format!("the result in {} cannot be read: {why}", path.display()));
        Self { stage: stage.unwrap_or_else(damaged), folder }
    }

    pub(crate) fn result(&self) -> Option<&Glance> {
        if let Stage::Finished(result) = &self.stage { Some(result) } else { None }
    }

    pub(crate) fn has_passed(&self) -> bool {
        self.result().is_some_and(|result| result.status == "passed")
    }
}

impl Glance {
    fn cost(&self) -> Cost {
        // A room that is lost leaves no account.
        let is_lost = self.inputs.is_some()
            && self.agent_execution.is_none_or(|_| !self.step_results.is_empty() && self.status == "error");
        let usage = self.usage.as_ref();
        match usage.map_or(Some(0.0), Usage::cost).filter(|_| !is_lost) {
            Some(dollars) => Cost { measured: micros(dollars), ..Cost::default() },
            None => {
                Cost { measured: 0, unknown: 1, partial: usage.and_then(Usage::least_cost).map_or(0, micros) }
            }
        }
    }

    /// Why it has no verdict.
    pub(crate) fn trouble(&self) -> Option<&str> {
        self.detail.as_deref().filter(|_| self.reward.is_none())
    }
    /// Whether its error is the infrastructure's, and so may not come again.
    pub(crate) fn may_pass(&self) -> bool {
        use FaultKind::{Host, Image, Provider, RegistryUnavailable, Sandbox, Toolchain};
        let kind = self.reason.as_deref().and_then(|reason| serde_json::from_value(reason.into()).ok());
        self.status == "error"
            && matches!(kind, Some(Host | Image | Provider | RegistryUnavailable | Sandbox | Toolchain))
    }
}

impl Usage {
    pub(crate) fn least_cost(&self) -> Option<f64> {
        self.cost().or(self.observed.cost_usd)
    }
    /// Requests that the provider refused cost nothing.
    pub(crate) fn cost(&self) -> Option<f64> {
        self.cost_usd
            .or((self.requests_without_usage == 0 && self.input_tokens.unwrap_or(0) == 0).then_some(0.0))
    }
}

impl Cost {
    /// All that the gateway saw.
    pub(crate) fn seen(self) -> Micros {
        self.measured + self.partial
    }
    /// An attempt of unknown cost counts as the worst.
    pub(crate) fn charge(self, worst: Option<Micros>) -> Micros {
        self.measured + self.unknown * worst.unwrap_or(0)
    }
}

impl std::ops::AddAssign for Cost {
    fn add_assign(&mut self, more: Self) {
        self.measured += more.measured;
        self.unknown += more.unknown;
        self.partial += more.partial;
    }
}

pub(crate) fn open_marker(run: &Path) -> PathBuf {
    run.with_added_extension("open")
}

impl std::fmt::Display for State {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}
