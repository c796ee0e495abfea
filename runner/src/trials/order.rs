//! A trial in two halves, each of which may be done elsewhere.

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use examroom_grader::{Fault, FaultKind};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Agent, Exam};
use crate::record::Recorder;
use crate::{Harness, RunFolder};

/// How to make a [`Crew`] again, on any machine.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recipe {
    /// Flags of `examroom eval`, each as `--name` or `--name=value`, with absolute paths.
    pub words: Vec<String>,
    /// The files and folders that they lead to.
    pub files: Vec<PathBuf>,
}

/// An agent and its rooms.
pub struct Crew {
    /// What it was made from.
    pub recipe: Recipe,
    /// The rooms.
    pub harness: Harness,
    /// The agent.
    pub agent: Agent,
}

/// Makes one from flags of `examroom eval`. With `true`, its keys must be set.
pub type Casting<'a> = &'a dyn Fn(&[String], bool) -> Result<Crew, Fault>;

/// A part of a trial.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Half {
    /// The agent's work. It leaves that saved, or a result if there is nothing to grade apart.
    Generate,
    /// The grading of saved work.
    Grade,
}

/// Half a trial to do.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Order {
    /// Which half.
    pub half: Half,
    /// Who does it.
    pub recipe: Recipe,
    /// The task's folder.
    pub task: PathBuf,
    /// The digest that it must have.
    pub task_sha256: String,
    /// The versions that its toolchains must have.
    pub toolchains: BTreeMap<String, String>,
    /// Since when the trial has waited.
    pub queued: Timestamp,
}

/// How an order ended.
#[derive(Debug)]
pub enum Performed {
    /// Its folder has saved work or a result.
    Done,
    /// Its machine was lost, for this reason. Saved work can be graded again, and any other needs a new attempt.
    Lost(String),
}

/// Whoever performs orders.
pub trait Executor: Sync {
    /// Performs one with its record in `folder`, or takes it over if it is under way. A fault would meet any order.
    fn perform(&self, order: &Order, folder: &RunFolder) -> Result<Performed, Fault>;

    /// Removes what a killed coordinator left of a finished trial.
    fn tidy(&self, _folder: &RunFolder) {}
}

type Opened<'a> = Arc<OnceLock<Result<Exam<'a>, Fault>>>;

/// Performs orders on this machine.
pub struct Local<'a> {
    crews: &'a [Crew],
    /// By crew and task, the one that was last used first.
    exams: Mutex<VecDeque<((usize, PathBuf), Opened<'a>)>>,
    kept: usize,
}

impl<'a> Local<'a> {
    /// It keeps the last `kept` tasks ready, each with its base.
    pub fn new(crews: &'a [Crew], kept: usize) -> Self {
        Self { crews, exams: Mutex::default(), kept }
    }

    fn slot(&self, key: (usize, PathBuf)) -> Opened<'a> {
        let mut exams = self.exams.lock().unwrap_or_else(PoisonError::into_inner);
        let known = exams.iter().position(|(other, _)| *other == key).and_then(|at| exams.remove(at));
        let slot = known.map(|(_, slot)| slot).unwrap_or_default();
        exams.push_front((key, Arc::clone(&slot)));
        // Removing a base takes a while, so that happens after the lock is released.
        let _oldest = if exams.len() > self.kept { exams.pop_back() } else { None };
        drop(exams);
        slot
    }
}

impl Executor for Local<'_> {
    fn perform(&self, order: &Order, folder: &RunFolder) -> Result<Performed, Fault> {
        folder.check_is_here()?;
        let found = self.crews.iter().enumerate().find(|(_, crew)| crew.recipe.words == order.recipe.words);
        let (number, crew) =
            found.ok_or_else(|| Fault::host("an order is for an agent that was not prepared"))?;
        let slot = self.slot((number, order.task.clone()));
        let exam = slot.get_or_init(|| order.open(crew)).as_ref().map_err(Fault::clone)?;
        match order.half {
            Half::Generate => {
                let _seat = crew.agent.take_seat(exam)?;
                exam.generate(&crew.agent, Recorder::start(folder.path())?, order.queued).map(drop)?;
            }
            Half::Grade => {
                let busy =
                    || Fault::new(FaultKind::Host, format_args!("{} is in use", folder.path().display()));
                exam.grade_saved(folder)?.ok_or_else(busy)?;
            }
        }
        Ok(Performed::Done)
    }
}

impl Order {
    fn open<'a>(&self, crew: &'a Crew) -> Result<Exam<'a>, Fault> {
        let (exam, task) = (crew.open(&self.task)?, self.task.display());
        if exam.task.digest != self.task_sha256 {
            return Err(Fault::input(format_args!(
                "the task {task} has changed since its trials were planned"
            )));
        }
        let found = exam.toolchains();
        match self.toolchains.iter().find(|(name, version)| found.get(*name) != Some(version)) {
            None => Ok(exam),
            Some((name, version)) => Err(Fault::input(format_args!(
                "{name} is pinned at {version}, and here it is {}; run `examroom campaign freeze` where the trials run",
                found.get(name).map_or("missing", String::as_str)
            ))),
        }
    }
}

impl Crew {
    /// Makes a task ready, and refuses one that the agent cannot attempt.
    pub fn open(&self, task: &std::path::Path) -> Result<Exam<'_>, Fault> {
        let exam = Exam::open(&self.harness, task)?;
        self.agent.check(&exam).map(|()| exam)
    }

    /// The agent's name and settings, as a record has them.
    pub fn identity(&self) -> serde_json::Value {
        serde_json::json!(self.agent.config().redacted())
    }

    /// Whether its policy has a rule for one.
    pub fn reaches_a_model(&self) -> bool {
        !self.harness.policy.network.models.is_empty()
    }

    /// The variables that hold its keys.
    pub fn key_names(&self) -> impl Iterator<Item = &str> {
        self.harness.policy.network.secrets()
    }
}
