//! One grading of frozen work, in fresh rooms.

use std::sync::Arc;

use examroom_grader::{Extras, Failure, Fault, FaultKind, Reason, Rooms, Verdict, Visit};
use examroom_sandbox::Command;
use examroom_sandbox::trees::Patch;

use super::steps::Carried;
use super::{Agent, Exam};
use crate::images::{Changes, Laid};
use crate::record::{Handin, Recorder};
use crate::rooms::ProxiedRooms;
use crate::{RunFolder, RunResult, Untrusted};

pub(super) struct Graded {
    pub(super) verdict: Verdict,
    pub(super) visits: Vec<Visit>,
    pub(super) untrusted: Option<Untrusted>,
}

impl Exam<'_> {
    /// Grades the work that `result` describes, unless the agent's room has settled its verdict.
    pub(super) fn grade_frozen(&self, recorder: &Recorder, result: &RunResult) -> Result<Graded, Fault> {
        if let Some(verdict) = result.settled.clone() {
            return Ok(Graded { verdict, visits: Vec::new(), untrusted: result.untrusted.clone() });
        }
        let graded = self.grade_once(Some(&recorder.folder.handin(result)?), recorder)?;
        let is_empty = graded.verdict.failure.as_ref().is_some_and(|it| it.reason == Reason::EmptyPatch);
        if !(is_empty && self.changes_image && may_change_nothing(result)) {
            return Ok(graded);
        }
        let untouched = self.grade_once(None, recorder)?;
        Ok(if untouched.verdict.reward() > 0.0 { untouched } else { graded })
    }

    /// With no work, it grades the untouched base. A step may well change nothing, so its tests always run.
    pub(super) fn grade_once(&self, work: Option<&Handin>, recorder: &Recorder) -> Result<Graded, Fault> {
        let (rooms, is_step) = (self.grading_rooms(&recorder.audit)?, self.task.step.is_some());
        match work {
            None if self.task.separate.is_some() => self.grade_apart(None, recorder),
            None => self.grade_in(&rooms, None, recorder),
            Some(Handin::Patch(patch)) if patch.is_empty() && is_step => {
                self.grade_in(&rooms, None, recorder)
            }
            Some(Handin::Patch(patch)) if patch.is_empty() && !self.judge().sees_empty_patches() => {
                Ok(refused(Reason::EmptyPatch, "nothing was changed"))
            }
            Some(Handin::Patch(patch)) if !self.changes_image => self.grade_in(&rooms, Some(patch), recorder),
            Some(Handin::Changes { changes, artifacts }) if self.changes_image => {
                match (self.lay(changes)?, artifacts) {
                    (Err(why), _) => Ok(refused(Reason::BadPatch, why)),
                    (Ok(laid), Some(artifacts)) => self.grade_artifacts(artifacts, Some(laid), recorder),
                    (Ok(laid), None) if laid.is_empty() && !is_step => {
                        Ok(refused(Reason::EmptyPatch, "nothing was changed"))
                    }
                    (Ok(laid), None) if self.task.separate.is_some() => {
                        self.grade_apart(Some(laid), recorder)
                    }
                    (Ok(laid), None) => self.grade_laid(&laid, recorder),
                }
            }
            Some(_) => Err(Fault::input("that work was done under another --rootfs; pass the same one")),
        }
    }

    /// For work that came with no artifacts: takes them from a room in which no one does anything more.
    fn grade_apart(&self, work: Option<Arc<Laid>>, recorder: &Recorder) -> Result<Graded, Fault> {
        let (scratch, idler) = (self.harness.scratch()?, Agent::Command(String::new()));
        let own = recorder.part(&RunFolder::at(scratch.path().join("record")))?;
        let exam = self.carrying(work.map(Carried::Layers));
        let mut result = exam.begin(&own, idler.config());
        if let Err(why) = idler.work(&exam, &own, &mut result)? {
            return Ok(refused(Reason::BadPatch, why));
        }
        match own.folder.handin(&result)? {
            Handin::Changes { artifacts: Some(artifacts), .. } => {
                self.grade_artifacts(&artifacts, None, recorder)
            }
            _ => Err(Fault::host("no artifacts were frozen")),
        }
    }

    /// A verifier of its own gets them without the `work`.
    fn grade_artifacts(
        &self,
        artifacts: &Changes,
        work: Option<Arc<Laid>>,
        recorder: &Recorder,
    ) -> Result<Graded, Fault> {
        let below = work.filter(|_| self.task.separate.is_none());
        match artifacts.lay(self.harness, self.grading_setting.machine()?, below)? {
            Ok(laid) => self.grade_laid(&Arc::new(laid), recorder),
            Err(why) => Ok(refused(Reason::BadPatch, why)),
        }
    }

    fn grade_laid(&self, laid: &Arc<Laid>, recorder: &Recorder) -> Result<Graded, Fault> {
        let rooms = self.grading_rooms(&recorder.audit)?;
        let changed =
            ProxiedRooms { setting: rooms.setting.with_work(laid), ..self.grading_rooms(&recorder.audit)? };
        match self.grade_in(&changed, None, recorder) {
            Ok(graded) => Ok(Graded {
                untrusted: laid.untrusted(&self.task.workdir, rooms.setup().is_watched),
                ..graded
            }),
            // The work may have put a file where a room needs a folder.
            Err(fault) if fault.kind == FaultKind::Sandbox && self.can_start(&rooms) => {
                Ok(refused(Reason::BadPatch, format_args!("no room starts with these changes: {fault}")))
            }
            Err(fault) => Err(fault),
        }
    }

    fn grade_in(
        &self,
        rooms: &ProxiedRooms,
        patch: Option<&Patch>,
        recorder: &Recorder,
    ) -> Result<Graded, Fault> {
        let logs = recorder.path("verifier");
        let roster = self.harness.council.as_ref();
        let council = roster.map(|roster| roster.seat(self.harness, &recorder.audit)).transpose()?;
        let extras = Extras {
            scores: self.harness.wants_scores,
            council: council.as_ref().map(|council| council as _),
        };
        let candidate = self.candidate(patch, rooms, &logs)?.with_extras(extras);
        let verdict = candidate.grade(self.judge())?;
        if let Some(council) = &council {
            recorder.write_json("verifier/judge_usage.json", &council.totals())?;
        }
        Ok(Graded { verdict, visits: candidate.into_visits(), untrusted: None })
    }

    pub(super) fn can_start(&self, rooms: &ProxiedRooms) -> bool {
        let layout = examroom_grader::Layout { workdir: self.grading_workdir.clone(), ..Default::default() };
        let visit = |site| rooms.visit(&site, layout, &Command::shell(""), &mut |_, _: &[u8]| Ok(()));
        rooms.site().and_then(visit).is_ok()
    }
}

/// No agent earns a reward by doing nothing, but the oracle shows what a task makes of its own solution. A regrade
/// of empty work that was rewarded is the oracle's too.
fn may_change_nothing(result: &RunResult) -> bool {
    let was_rewarded = result.regrades.as_ref().is_some_and(|earlier| earlier.reward > Some(0.0));
    result.agent() == Agent::Oracle.name() || was_rewarded
}

fn refused(reason: Reason, why: impl std::fmt::Display) -> Graded {
    Graded { verdict: Verdict::refused(Failure::new(reason, why)), visits: Vec::new(), untrusted: None }
}
