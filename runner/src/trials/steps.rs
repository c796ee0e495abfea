//! A trial in several steps. Each has fresh rooms, and starts from the frozen work of those before it.

use std::fs;
use std::sync::Arc;

use examroom_grader::{Failure, Fault, FaultKind, Reason, Verdict};
use examroom_sandbox::trees::{Patch, Tree};

use super::Exam;
use crate::RunResult;
use crate::images::Laid;
use crate::record::{Handin, Recorder, Span, write_verdict};
use crate::rooms::Role;

/// All steps' files together must stay few enough to be sealed.
const MAX_ENTRIES: usize = 150_000;
/// The folders of a step's record in which a room decides how many files there are.
const COLLECTED: [&str; 4] = ["agent/logs", "agent/outputs", "verifier/files", "artifacts"];

/// Earlier work, which rooms start from.
#[derive(Clone)]
pub(super) enum Carried {
    Patch(Arc<Patch>),
    Layers(Arc<Laid>),
}

/// Leaves one step's frozen work in its record, as [`Agent::work`](super::Agent::work) does.
type StepWork<'a> = dyn Fn(&Exam, &Recorder, &mut RunResult) -> Result<Result<(), String>, Fault> + 'a;

impl Exam<'_> {
    /// Has up to `most` steps worked on and graded, and returns the verdict of them all.
    pub(super) fn take_steps(
        &self,
        most: usize,
        recorder: &Recorder,
        result: &mut RunResult,
        work: &StepWork,
    ) -> Result<Verdict, Fault> {
        for unused in ["agent", "artifacts"].map(|name| recorder.path(name)) {
            fs::remove_dir(&unused).map_err(Fault::file("remove", &unused))?;
        }
        let (mut ran, mut carried) = (Vec::new(), None);
        let steps = self.steps.iter().take(most).filter_map(|exam| Some((exam, exam.task.step.as_ref()?)));
        for (exam, step) in steps {
            let mut exam = exam.ready()?.carrying(carried.take());
            Arc::make_mut(&mut exam.setting).terms.budget =
                result.usage.as_ref().map(|usage| self.harness.gateway.budget.less(usage));
            let own = recorder.part(&recorder.folder.step(&step.name))?;
            let mut record = exam.begin(&own, result.config.agent.clone());
            let worked = work(&exam, &own, &mut record).or_else(|fault| {
                record.settled = Some(exam.blame_earlier_work(fault, &own)?);
                Ok(Ok(()))
            });
            let graded = exam.grade_work(worked, &own, &mut record);
            match &graded {
                Ok(verdict) => record.set_verdict(verdict),
                Err(fault) => record.set_fault(fault),
            }
            result.add_step(&step.name, &record);
            thin_out(&own, MAX_ENTRIES / self.steps.len())?;
            let verdict = graded?;
            let goes_on = step.lets_on(&verdict) && ran.len() + 1 < self.steps.len();
            ran.push((step.name.clone(), verdict));
            carried =
                goes_on.then(|| exam.carry(own.folder.handin(&record)?)).transpose()?.and_then(Result::ok);
            if carried.is_none() {
                break;
            }
        }
        let verdict = self.task.strategy.combine(&ran, self.steps.len());
        let span = result.verifier.unwrap_or(Span::since(jiff::Timestamp::now()));
        write_verdict(recorder, &verdict, span).map(|()| verdict)
    }

    /// The same room and program started in the first step, so work since then is what keeps them from it now.
    fn blame_earlier_work(&self, fault: Fault, recorder: &Recorder) -> Result<Verdict, Fault> {
        let is_broken = self.carried.is_some()
            && match fault.kind {
                FaultKind::Sandbox => self.can_start(&self.rooms(Role::Grading, &recorder.audit)),
                kind => kind == FaultKind::Toolchain,
            };
        is_broken.then(|| Verdict::refused(Failure::new(Reason::NotReady, &fault))).ok_or(fault)
    }

    /// All work up to and with `work`, which is this step's. The inner error says why no room can have it.
    pub(super) fn carry(&self, work: Handin) -> Result<Result<Carried, String>, Fault> {
        match work {
            Handin::Patch(patch) => Ok(Ok(Carried::Patch(Arc::new(patch)))),
            Handin::Changes { changes, .. } => Ok(self.lay(&changes)?.map(Carried::Layers)),
        }
    }
}

/// Drops what was collected from a step's rooms, if it has over `most` entries.
fn thin_out(step: &Recorder, most: usize) -> Result<(), Fault> {
    let tree = Tree::open(step.folder.path())?;
    if tree.is_within(most as u64, u64::MAX, &[])? {
        return Ok(());
    }
    COLLECTED.iter().try_for_each(|name| tree.remove(name.as_ref()))?;
    step.write("not-collected.txt", &format!("{}: over {most} entries in this step\n", COLLECTED.join(", ")))
}
