//! The stage after the verdict, in which models look at the work. Nothing that it meets changes the reward.

use examroom_grader::{Check, Fault, FaultKind, Verdict};
use examroom_suite::{Edit, Review, Reviewer};

use super::Exam;
use crate::RunResult;
use crate::model::Roster;
use crate::record::{Handin, Recorder};

impl Exam<'_> {
    pub(super) fn review(
        &self,
        recorder: &Recorder,
        result: &RunResult,
        verdict: &mut Verdict,
    ) -> Result<(), Fault> {
        let Some(roster) = &self.harness.reviewers else { return Ok(()) };
        let is_refusal = verdict.is_refusal();
        for reviewer in self.harness.suites.iter().filter_map(|suite| suite.reviewer()) {
            let name = reviewer.name();
            if is_refusal {
                verdict.add_score(name, 0.0);
                continue;
            }
            let Review { score, check } = match self.consult(reviewer, roster, recorder, result) {
                Ok(review) => review,
                Err(fault) if fault.kind == FaultKind::Interrupted => return Err(fault),
                Err(fault) => {
                    Review { score: None, check: Check { message: fault.message, ..Check::unmeasured(name) } }
                }
            };
            score.into_iter().for_each(|score| verdict.add_score(name, score));
            verdict.checks.push(check);
        }
        Ok(())
    }

    fn consult(
        &self,
        reviewer: &dyn Reviewer,
        roster: &Roster,
        recorder: &Recorder,
        result: &RunResult,
    ) -> Result<Review, Fault> {
        let edits = match recorder.folder.handin(result)? {
            Handin::Patch(patch) => {
                let scratch = self.harness.scratch()?;
                Edit::between(&patch, &Edit::trees(&patch, self.base()?, &scratch)?, &|_| false)
            }
            Handin::Changes { changes, .. } => {
                let exam = self.ready()?;
                exam.lay(&changes)?.map_err(Fault::input)?.edits(&exam.task.workdir)?
            }
        };
        let council = roster.seat(self.harness, &recorder.audit)?;
        reviewer.review(&self.task, edits, &council, &recorder.path("verifier"))
    }
}
