//! One trial, from its first record to its result.

use std::io::Write;
use std::path::{Path, PathBuf};

use examroom_grader::{Failure, Fault, FaultKind, Reason, Task, Verdict};
use examroom_sandbox::trees::{ChangeKind, FreezeLimits, FreezeOptions, Frozen, Patch, Tracked, freeze};
use examroom_sandbox::{Ending, interrupt, native};
use jiff::Timestamp;

use super::{Agent, Exam};
use crate::images::Changes;
use crate::record::{AgentConfig, Recorder, Span, write_verdict};
use crate::{Integrity, RunFolder, RunResult};

/// A finished trial.
#[derive(Clone, Debug)]
pub struct Trial {
    /// Its record.
    pub folder: RunFolder,
    /// Its result.
    pub result: RunResult,
}

/// What an agent's half of a trial leaves.
pub(super) enum Generated {
    Saved(Recorder, RunResult),
    Finished(Trial),
}

/// Saved work to grade.
#[derive(Clone, Debug)]
pub enum Submission {
    /// A patch file.
    Patch(PathBuf),
    /// A changed copy of the task's workspace.
    Tree(PathBuf),
}

impl Exam<'_> {
    /// Has an agent attempt the task, with the record in `out`.
    pub fn attempt(&self, agent: &Agent, out: &Path) -> Result<Trial, Fault> {
        agent.check(self)?;
        interrupt::watch().map_err(Fault::host)?;
        self.run_trial(agent, Recorder::create(out, &self.harness.folders)?, Timestamp::now(), &|| ())
    }

    /// Grades saved work, with the record in `out`.
    pub fn grade(&self, submission: &Submission, out: &Path) -> Result<Trial, Fault> {
        if !self.steps.is_empty() {
            return Err(Fault::input(
                "a task with steps has no one patch to grade; use `examroom regrade` on a trial",
            ));
        }
        let (Submission::Patch(source) | Submission::Tree(source)) = submission;
        let unreadable = |error| Fault::input(format_args!("{}: {error}", source.display()));
        let patch = (matches!(submission, Submission::Patch(_)) && !self.changes_image)
            .then(|| Patch::read(source))
            .transpose()
            .map_err(unreadable)?;
        if self.changes_image && !source.is_file() {
            return Err(Fault::input(format_args!(
                "{} is not a file. This task is graded by its changes to an image: give a trial's agent/changes.tar as --patch",
                source.display()
            )));
        }
        if patch.is_none() && !self.changes_image && !source.is_dir() {
            return Err(Fault::input(format_args!("the candidate {} is not a folder", source.display())));
        }
        let (recorder, mut result) = self.begin_submission(source, out)?;
        if self.changes_image {
            let frozen = recorder.write_changes(|out| Changes(source.clone()).copy(out));
            let worked = frozen.map(|frozen| result.patch = Some(frozen)).map(Ok);
            return self.conclude(recorder, result, worked);
        }
        let frozen = recorder.write_patch(|out| match &patch {
            Some(patch) => copy_patch(patch, out),
            None => {
                let (ignore, limits) = (self.ignore(), FreezeLimits::default());
                let options =
                    FreezeOptions { snapshot: None, tracked: Tracked::All, ignore, skip: Vec::new(), limits };
                Ok(freeze(self.base()?, source, &options, out)?)
            }
        });
        let worked = frozen.map(|frozen| result.patch = Some(frozen)).map(Ok);
        self.conclude(recorder, result, worked)
    }

    /// Starts the record of work that was done elsewhere.
    pub(super) fn begin_submission(&self, source: &Path, out: &Path) -> Result<(Recorder, RunResult), Fault> {
        interrupt::watch().map_err(Fault::host)?;
        let recorder = Recorder::create(out, &self.harness.folders)?;
        self.harness.folders.set_latest(recorder.folder.path())?;
        let result = self.begin(&recorder, submission(source));
        Ok((recorder, result))
    }

    /// `grading` is called when the agent's work is safely frozen.
    pub(super) fn run_trial(
        &self,
        agent: &Agent,
        recorder: Recorder,
        queued: Timestamp,
        grading: &dyn Fn(),
    ) -> Result<Trial, Fault> {
        match self.generate(agent, recorder, queued)? {
            Generated::Finished(trial) => Ok(trial),
            Generated::Saved(recorder, result) => {
                if result.patch.as_ref().is_some_and(|patch| patch.files > 0) {
                    native::prepare();
                }
                grading();
                self.conclude(recorder, result, Ok(Ok(())))
            }
        }
    }

    /// Grades work that was saved. `None` if another process has it, or has finished it.
    pub(super) fn grade_saved(&self, folder: &RunFolder) -> Result<Option<Trial>, Fault> {
        let Some(recorder) = Recorder::resume(folder.clone())? else { return Ok(None) };
        let Some(result) = folder.pending()? else { return Ok(None) };
        let mut exam = self.clone();
        if let Some(time) = result.regrades.as_ref().and_then(|earlier| earlier.graded_at) {
            exam.reference_store = exam.reference_store.at(time);
        }
        exam.conclude(recorder, result, Ok(Ok(()))).map(Some)
    }

    pub(super) fn generate(
        &self,
        agent: &Agent,
        recorder: Recorder,
        queued: Timestamp,
    ) -> Result<Generated, Fault> {
        self.harness.folders.set_latest(recorder.folder.path())?;
        let mut result = self.begin(&recorder, agent.config());
        result.set_queued(queued);
        let ready = self.steps.iter().try_for_each(|step| step.ready().map(drop)).and_then(|()| self.ready());
        if self.source.is_some() {
            // A build has a record of its own.
            self.harness.folders.set_latest(recorder.folder.path())?;
        }
        let work = |exam: &Exam, recorder: &Recorder, result: &mut RunResult| {
            let worked = agent.work(exam, recorder, result)?;
            match result.ending {
                Some(Ending::Interrupted) => Err(Fault::new(FaultKind::Interrupted, "interrupted")),
                _ => Ok(worked),
            }
        };
        let assess = |result: &RunResult| {
            Integrity::assess(&recorder.folder, result, &self.setting.policy, Some(&self.task))
        };
        if !self.steps.is_empty() {
            let graded = ready.and_then(|_| self.take_steps(usize::MAX, &recorder, &mut result, &work));
            result.integrity = assess(&result);
            return self.finish(recorder, result, graded).map(Generated::Finished);
        }
        let worked =
            ready.and_then(|exam| exam.admit(&recorder).and_then(|()| work(&exam, &recorder, &mut result)));
        result.integrity = assess(&result);
        let worked = match worked {
            // Tests that ran in the agent's room cannot be run there again.
            Ok(Ok(())) if result.settled.is_none() => match recorder.save_pending(&result) {
                Ok(()) => return Ok(Generated::Saved(recorder, result)),
                Err(fault) => Err(fault),
            },
            other => other,
        };
        self.conclude(recorder, result, worked).map(Generated::Finished)
    }

    pub(super) fn begin(&self, recorder: &Recorder, agent: AgentConfig) -> RunResult {
        let Task { name, dir, digest, .. } = &self.task;
        let mut result = RunResult::begin(recorder.folder.path(), name, dir, digest, agent);
        result.granted = Some(self.granted.clone());
        result
    }

    /// Grades the frozen patch and writes the result.
    pub(super) fn conclude(
        &self,
        recorder: Recorder,
        mut result: RunResult,
        worked: Result<Result<(), String>, Fault>,
    ) -> Result<Trial, Fault> {
        let is_whole = matches!(worked, Ok(Ok(()))) && result.settled.is_none();
        let graded = self.grade_work(worked, &recorder, &mut result);
        result.is_ungraded = is_whole && graded.is_err();
        self.finish(recorder, result, graded)
    }

    /// Grades the work of a trial or a step, and writes the verdict's files.
    pub(super) fn grade_work(
        &self,
        worked: Result<Result<(), String>, Fault>,
        recorder: &Recorder,
        result: &mut RunResult,
    ) -> Result<Verdict, Fault> {
        let started_at = Timestamp::now();
        let mut verdict = match worked? {
            Ok(()) => self.ready()?.grade_fairly(recorder, result)?,
            Err(why) => Verdict::refused(Failure::new(Reason::BadPatch, why)),
        };
        if self.harness.wants_scores && verdict.is_refusal() {
            verdict.rewards.extend(self.judge().scores().into_iter().map(|name| (name.into(), 0.0)));
        }
        self.review(recorder, result, &mut verdict)?;
        let span = *result.verifier.get_or_insert(Span::since(started_at));
        write_verdict(recorder, &verdict, span).map(|()| verdict)
    }

    /// Writes the result. An interrupted trial gets none, and so can be resumed.
    pub(super) fn finish(
        &self,
        recorder: Recorder,
        mut result: RunResult,
        graded: Result<Verdict, Fault>,
    ) -> Result<Trial, Fault> {
        match graded {
            Ok(verdict) => result.set_verdict(&verdict),
            Err(fault) if fault.kind == FaultKind::Interrupted => return Err(fault),
            Err(fault) => result.set_fault(&fault),
        }
        let (folder, result) = recorder.finish(result, &self.setting.policy, &self.harness.key)?;
        Ok(Trial { folder, result })
    }
}

/// The agent of work that was done elsewhere.
pub(super) fn submission(source: &Path) -> AgentConfig {
    let kwargs = [("source".into(), source.to_string_lossy().into_owned())].into();
    AgentConfig { name: "submission".into(), kwargs }
}

/// Writes a patch that was frozen elsewhere, and describes it.
pub(super) fn copy_patch(patch: &Patch, out: &mut dyn Write) -> Result<Frozen, Fault> {
    out.write_all(patch.as_bytes()).map_err(Fault::file("copy", "the patch".as_ref()))?;
    let count = |kind| patch.changes().filter(|(_, change)| *change == kind).count() as u64;
    let (files, added, deleted) =
        (patch.changes().count() as u64, count(ChangeKind::Added), count(ChangeKind::Deleted));
    Ok(Frozen {
        sha256: patch.sha256(),
        bytes: patch.as_bytes().len() as u64,
        files,
        added,
        deleted,
        modified: files - added - deleted,
        ..Frozen::default()
    })
}
