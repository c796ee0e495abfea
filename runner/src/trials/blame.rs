//! Tells an agent's failure from the harness's.
//!
//! A time-out, a missing reward or a refused download in grading could be either. The same grading of a
//! tree that the agent did not touch decides, so no patch can turn its own zero into an error.

use std::path::Path;
use std::sync::OnceLock;

use examroom_grader::{Failure, Fault, FaultKind, Reason, Verdict, Visit};
use examroom_policies::printable;

use super::exam::Grading;
use super::grading::Graded;
use super::{Agent, Exam};
use crate::record::Recorder;
use crate::rooms::Role;
use crate::{RunResult, Untrusted};

/// The control gradings of one task, each made at most once.
#[derive(Default)]
pub(super) struct Controls {
    base: OnceLock<Result<Option<Failure>, Fault>>,
    reference: OnceLock<Result<Option<Failure>, Fault>>,
}

impl Exam<'_> {
    /// Grades a patch, and returns a fault instead of a failure that is not the patch's doing.
    pub(super) fn grade_fairly(&self, recorder: &Recorder, result: &mut RunResult) -> Result<Verdict, Fault> {
        let could_be_an_outage = |verdict: &Verdict, visits: &[Visit]| {
            let troubled = |visit: &Visit| {
                visit.trouble.registry_unreachable.is_some() || visit.trouble.registry_errors > 0
            };
            verdict.failure.as_ref().is_some_and(depends_on_downloads) && visits.iter().any(troubled)
        };
        let mut graded = self.grade_frozen(recorder, result)?;
        if could_be_an_outage(&graded.verdict, &graded.visits) {
            graded = self.grade_frozen(recorder, result)?;
        }
        let Graded { verdict, visits, untrusted } = graded;
        result.untrusted = Untrusted::join(result.untrusted.take(), untrusted);
        for visit in &visits {
            result.add_room(Role::Grading, visit.room.clone(), &self.setting);
        }
        let Some(failure) = verdict.failure.as_ref().filter(|failure| depends_on_downloads(failure)) else {
            return Ok(verdict);
        };
        if let Some(cause) = visits.iter().find_map(|visit| visit.trouble.registry_unreachable.as_ref()) {
            let message = format!("grading could not reach a registry, twice: {}", printable(cause));
            return Err(Fault::new(FaultKind::RegistryUnavailable, message));
        }
        let unanswered = visits.iter().any(|visit| visit.trouble.refused + visit.trouble.registry_errors > 0);
        if gave_no_answer(failure) || unanswered {
            self.check_controls(failure)?;
        }
        Ok(verdict)
    }

    fn check_controls(&self, failure: &Failure) -> Result<(), Fault> {
        let mut broken = None;
        if gave_no_answer(failure) && matches!(*self.grading, Grading::Script(_)) {
            let base = self.controls.base.get_or_init(|| self.control_base()).clone()?;
            let Some(failure) = base.filter(gave_no_answer) else { return Ok(()) };
            broken = Some(("the untouched base gets no verdict either", failure));
        }
        let mut steps = std::iter::successors(Some(self), |step| step.previous.as_deref());
        if steps.all(|step| step.task.solution().is_some()) {
            let reference = self.controls.reference.get_or_init(|| self.control_reference()).clone()?;
            broken = reference.map(|failure| ("the task's own solution fails here too", failure));
        }
        broken.map_or(Ok(()), |(what, failure)| {
            let detail = printable(&failure.detail);
            Err(Fault::new(
                FaultKind::BrokenTask,
                format_args!("{what}: {detail}. Check the task and the policy with `examroom validate`"),
            ))
        })
    }

    /// Grades the base, with no record kept.
    fn control_base(&self) -> Result<Option<Failure>, Fault> {
        let (scratch, exam) = (self.harness.scratch()?, self.carrying(None));
        Ok(exam.grade_once(None, &Recorder::claim(scratch.path())?)?.verdict.failure)
    }

    /// The same for the oracle's work.
    fn control_reference(&self) -> Result<Option<Failure>, Fault> {
        let scratch = self.harness.scratch()?;
        match self.solve(scratch.path())? {
            Ok((exam, recorder, result)) => Ok(exam.grade_frozen(&recorder, &result)?.verdict.failure),
            Err(why) => Ok(Some(Failure::new(Reason::BadPatch, why))),
        }
    }

    /// Has the oracle work on each step up to this one, with its records in `folder`.
    fn solve(&self, folder: &Path) -> Result<Result<(Self, Recorder, RunResult), String>, Fault> {
        let mut exam = self.ready()?.carrying(None);
        if let Some(previous) = &self.previous {
            let carried = match previous.solve(folder)? {
                Ok((exam, recorder, result)) => exam.carry(recorder.folder.handin(&result)?)?,
                Err(why) => Err(why),
            };
            match carried {
                Ok(carried) => exam.carried = Some(carried),
                Err(why) => return Ok(Err(why)),
            }
        }
        let recorder = Recorder::claim(folder)?;
        let mut result = exam.begin(&recorder, Agent::Oracle.config());
        let worked = Agent::Oracle.work(&exam, &recorder, &mut result)?;
        examroom_suite::check_all_done()?;
        Ok(worked.map(|()| (exam, recorder, result)))
    }
}

pub(super) fn gave_no_answer(failure: &Failure) -> bool {
    matches!(failure.reason, Reason::NoReward | Reason::Timeout | Reason::LimitExceeded)
}

fn depends_on_downloads(failure: &Failure) -> bool {
    gave_no_answer(failure)
        || matches!(failure.reason, Reason::BuildFailed | Reason::LowReward | Reason::NotMeasurable)
}
