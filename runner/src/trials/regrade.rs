//! `examroom regrade`: a finished trial's patch, graded again in a record of its own.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use examroom_grader::{Failure, Fault, Reason, Task, Verdict};
use examroom_policies::printable;
use examroom_sandbox::interrupt;
use examroom_suite::{check_all_done, in_parallel};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::trial::copy_patch;
use super::{Exam, Trial};
use crate::record::{Handin, Recorder};
use crate::{Harness, Outcome, RunFolder, RunResult, Untrusted};

/// The trial that a record grades again, and the verdict that it had.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Earlier {
    /// Its folder.
    pub run: PathBuf,
    /// Its id.
    pub id: Uuid,
    /// How it came out.
    #[serde(flatten)]
    pub outcome: Outcome,
    /// Its reward.
    pub reward: Option<f64>,
    /// When its patch was first graded. Registries' indexes are served as they were then.
    pub(super) graded_at: Option<Timestamp>,
}

/// A trial that can be graded again.
#[derive(Debug)]
pub struct Regrade {
    /// The trial as it stands.
    pub earlier: Trial,
    task: PathBuf,
}

impl Regrade {
    /// Finds each run's task among `tasks`, or with none where the run says. All are checked before any is graded.
    /// A run with no work to grade is left out, and `note` is told why.
    pub fn plan(runs: Vec<RunFolder>, tasks: &[PathBuf], note: fn(&str)) -> Result<Vec<Self>, Fault> {
        let mut known = Vec::new();
        for path in tasks {
            for dir in Task::find(path)? {
                known.push(Task::load(&dir)?);
            }
        }
        let mut planned = Vec::new();
        for folder in runs {
            let is_finished = folder.result_path().symlink_metadata().is_ok();
            let why = match is_finished.then(|| folder.result()).transpose()? {
                Some(result)
                    if result.patch.is_some() || result.step_results.iter().any(|it| it.patch.is_some()) =>
                {
                    planned.push(Self::prepare(Trial { folder, result }, &mut known, !tasks.is_empty())?);
                    continue;
                }
                Some(_) => "no patch was frozen",
                None => "it did not finish",
            };
            note(&format!("left out {}: {why}", folder.path().display()));
        }
        match planned.is_empty() {
            true => Err(Fault::input("there is no finished trial with a patch to grade")),
            false => Ok(planned),
        }
    }

    /// Grades each patch, with its record in a new folder under `out`. The earlier records are only read.
    pub fn perform_all(
        all: &[Self],
        harness: &Harness,
        out: Option<&Path>,
        concurrency: NonZeroUsize,
    ) -> Result<Vec<Result<Trial, Fault>>, Fault> {
        interrupt::watch().map_err(Fault::host)?;
        let trials = in_parallel(all.iter().collect(), concurrency, |_, regrade| {
            (harness.note)(&format!("grading {}", regrade.earlier.folder.path().display()));
            let own = harness.folders.new_run();
            regrade.perform(
                harness,
                &out.map_or(own.clone(), |out| out.join(own.file_name().unwrap_or_default())),
            )
        });
        check_all_done().map(|()| trials)
    }

    fn perform(&self, harness: &Harness, out: &Path) -> Result<Trial, Fault> {
        let Trial { folder, result } = &self.earlier;
        let mut exam = Exam::open(harness, &self.task)?;
        if let Some(time) = self.earlier.graded_at() {
            for exam in exam.steps.iter_mut().map(Arc::make_mut) {
                exam.reference_store = exam.reference_store.at(time);
            }
            exam.reference_store = exam.reference_store.at(time);
        }
        if exam.steps.is_empty() != result.step_results.is_empty() {
            return Err(Fault::input(
                "of this trial and its task, only one has steps; give its own as --task",
            ));
        }
        let source = if exam.steps.is_empty() { folder.handin_path()? } else { folder.path().into() };
        let (recorder, mut again) = exam.begin_submission(&source, out)?;
        self.earlier.hand_down(&mut again);
        if exam.steps.is_empty() {
            let worked = adopt(folder.handin(result)?, &recorder, &mut again);
            return exam.conclude(recorder, again, worked.map(Ok));
        }
        let graded =
            exam.take_steps(result.step_results.len(), &recorder, &mut again, &|step, own, record| {
                self.adopt_step(step, own, record).map(Ok)
            });
        exam.finish(recorder, again, graded)
    }

    fn adopt_step(&self, exam: &Exam, recorder: &Recorder, record: &mut RunResult) -> Result<(), Fault> {
        let Trial { folder, result } = &self.earlier;
        let name = exam.task.step.as_ref().map_or("", |step| &step.name);
        let step = result.step_results.iter().find(|step| step.step_name == name);
        let step = step.ok_or_else(|| Fault::input(printable(&format!("the trial has no step {name}"))))?;
        match (&step.outcome, &step.patch) {
            // No work was done or frozen, so there is nothing to judge anew.
            (Outcome::Failed { reason, detail }, work) if *reason == Reason::NotReady || work.is_none() => {
                record.settled = Some(Verdict::refused(Failure::new(*reason, detail)));
                Ok(())
            }
            (_, work) => adopt(
                folder.step(name).handin_of(work.as_ref(), step.artifacts_sha256.as_ref())?,
                recorder,
                record,
            ),
        }
    }

    fn prepare(earlier: Trial, known: &mut Vec<Task>, are_named: bool) -> Result<Self, Fault> {
        let Trial { folder, result } = &earlier;
        let bad = |why: &str| Fault::input(printable(&format!("run {}: {why}", folder.path().display())));
        if result.task_checksum.is_empty() {
            return Err(bad("it is no trial of a task; use `examroom grade --task DIR --patch FILE`"));
        }
        if result.step_results.is_empty() {
            folder.handin(result)?;
        }
        let is_same = |task: &Task| task.digest == result.task_checksum && task.name == result.task_name;
        if !are_named && !known.iter().any(is_same) {
            known.extend(Task::load(result.task_path()).ok());
        }
        let namesakes = Vec::from_iter(known.iter().filter(|task| task.name == result.task_name));
        let (name, path) = (&result.task_name, result.task_path().display());
        // Only the operator can vouch for a task that has changed.
        let task = match (known.iter().find(|task| is_same(task)), &namesakes[..]) {
            (Some(task), _) => task,
            _ if !are_named => {
                return Err(bad(&format!("its task, {path}, has moved or changed; name it with --task")));
            }
            (None, [task]) => task,
            (None, []) => return Err(bad(&format!("no --task is called {name}"))),
            (None, _) => {
                return Err(bad(&format!("several tasks are called {name}; give only its own as --task")));
            }
        };
        Ok(Self { task: task.dir.clone(), earlier })
    }
}

impl Trial {
    /// Saves its work in the new folder `again`, to be graded there. It must have no steps.
    pub fn reopen(&self, again: &RunFolder) -> Result<(), Fault> {
        let (Self { folder, result }, recorder) = (self, Recorder::start(again.path())?);
        let (agent, task) = (super::trial::submission(&folder.handin_path()?), result.task_path());
        let mut record =
            RunResult::begin(again.path(), &result.task_name, task, &result.task_checksum, agent);
        self.hand_down(&mut record);
        adopt(folder.handin(result)?, &recorder, &mut record)?;
        recorder.save_pending(&record)
    }

    fn graded_at(&self) -> Option<Timestamp> {
        let first = self.result.regrades.as_ref().and_then(|first| first.graded_at);
        first.or(self.result.verifier.map(|span| span.finished_at))
    }

    fn hand_down(&self, again: &mut RunResult) {
        let (Self { folder, result }, graded_at) = (self, self.graded_at());
        let (run, outcome) = (folder.path().into(), result.outcome.clone());
        again.regrades = Some(Earlier { run, id: result.id, outcome, reward: result.reward, graded_at });
        // Grading again says nothing new about the agent.
        again.integrity.clone_from(&result.integrity);
        // Work that was graded in place was frozen after its processes could read the tests.
        again.untrusted = result.untrusted.as_ref().filter(|it| it.in_place).map(|_| Untrusted::in_place());
    }
}

/// Copies frozen work into a new record.
fn adopt(work: Handin, recorder: &Recorder, result: &mut RunResult) -> Result<(), Fault> {
    match work {
        Handin::Patch(patch) => result.patch = Some(recorder.write_patch(|out| copy_patch(&patch, out))?),
        Handin::Changes { changes, artifacts } => {
            result.patch = Some(recorder.write_changes(|out| changes.copy(out))?);
            let copied =
                artifacts.map(|layer| recorder.write_artifacts(|out| layer.copy(out))).transpose()?;
            result.artifacts_sha256 = copied.map(|frozen| frozen.sha256);
        }
    }
    Ok(())
}
