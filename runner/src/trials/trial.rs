//! One trial, from its first record to its result.

use std::path::{Path, PathBuf};

use examroom_grader::{Failure, Fault, FaultKind, Reason, Verdict};
use examroom_sandbox::trees::{ChangeKind, FreezeLimits, FreezeOptions, Frozen, Patch, Tracked, freeze};
use examroom_sandbox::{Ending, interrupt, native};
use jiff::Timestamp;

use super::{Agent, Earlier, Exam};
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
        self.grade_after(None, submission, out)
    }

    pub(super) fn grade_after(
        &self,
        earlier: Option<Earlier>,
        submission: &Submission,
        out: &Path,
    ) -> Result<Trial, Fault> {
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
        interrupt::watch().map_err(Fault::host)?;
        let recorder = Recorder::create(out, &self.harness.folders)?;
        self.harness.folders.set_latest(recorder.folder.path())?;
        let kwargs = [("source".into(), source.to_string_lossy().into_owned())].into();
        let mut result = self.begin(&recorder, AgentConfig { name: "submission".into(), kwargs });
        result.integrity = earlier.as_ref().and_then(|earlier| earlier.integrity.clone());
        result.regrades = earlier;
        if self.changes_image {
            let frozen = recorder.write_changes(|out| Changes(source.clone()).copy(out));
            let worked = frozen.map(|frozen| result.patch = Some(frozen)).map(Ok);
            return self.conclude(recorder, result, worked);
        }
        let frozen = recorder.write_patch(|out| match &patch {
            Some(patch) => {
                out.write_all(patch.as_bytes()).map_err(Fault::file("copy", source))?;
                Ok(describe(patch, patch.as_bytes().len() as u64))
            }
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

    /// `grading` is called when the agent's work is safely frozen.
    pub(super) fn run_trial(
        &self,
        agent: &Agent,
        recorder: Recorder,
        queued: Timestamp,
        grading: &dyn Fn(),
    ) -> Result<Trial, Fault> {
        self.harness.folders.set_latest(recorder.folder.path())?;
        let mut result = self.begin(&recorder, agent.config());
        result.set_queued(queued);
        let ready = self.ready();
        if self.source.is_some() {
            // A build has a record of its own.
            self.harness.folders.set_latest(recorder.folder.path())?;
        }
        let worked = ready.and_then(|exam| agent.work(&exam, &recorder, &mut result));
        result.integrity =
            Integrity::assess(&recorder.folder, &result, &self.setting.policy, Some(&self.task));
        let worked = worked.and_then(|worked| {
            if result.ending == Some(Ending::Interrupted) {
                return Err(Fault::new(FaultKind::Interrupted, "interrupted"));
            }
            if worked.is_ok() {
                if result.patch.as_ref().is_some_and(|patch| patch.files > 0) {
                    native::prepare();
                }
                recorder.save_pending(&result)?;
            }
            Ok(worked)
        });
        grading();
        self.conclude(recorder, result, worked)
    }

    pub(super) fn begin(&self, recorder: &Recorder, agent: AgentConfig) -> RunResult {
        RunResult::begin(recorder.folder.path(), &self.task.name, &self.task.dir, &self.task.digest, agent)
    }

    /// Grades the frozen patch and writes the result. An interrupted trial gets none, and so can be resumed.
    pub(super) fn conclude(
        &self,
        recorder: Recorder,
        mut result: RunResult,
        worked: Result<Result<(), String>, Fault>,
    ) -> Result<Trial, Fault> {
        let graded = worked.and_then(|worked| {
            let started_at = Timestamp::now();
            let verdict = match worked {
                Ok(()) => {
                    self.ready()?.grade_fairly(&recorder.folder.handin(&result)?, &recorder, &mut result)?
                }
                Err(why) => Verdict::refused(Failure::new(Reason::BadPatch, why)),
            };
            let span = Span::since(started_at);
            result.verifier = Some(span);
            write_verdict(&recorder, &verdict, span).map(|()| verdict)
        });
        match graded {
            Ok(verdict) => result.set_verdict(&verdict),
            Err(fault) if fault.kind == FaultKind::Interrupted => return Err(fault),
            Err(fault) => result.set_fault(&fault),
        }
        let (folder, result) = recorder.finish(result, &self.setting.policy, &self.harness.key)?;
        Ok(Trial { folder, result })
    }
}

fn describe(patch: &Patch, bytes: u64) -> Frozen {
    let count = |kind| patch.changes().filter(|(_, change)| *change == kind).count() as u64;
    let (files, added, deleted) =
        (patch.changes().count() as u64, count(ChangeKind::Added), count(ChangeKind::Deleted));
    Frozen {
        sha256: patch.sha256(),
        bytes,
        files,
        added,
        deleted,
        modified: files - added - deleted,
        ..Frozen::default()
    }
}
