//! An adapter's program in a trial, with no one at its terminal.

use examroom_grader::{Fault, FaultKind};
use examroom_models::FailureKind;
use examroom_sandbox::{Command, Ending, Input, Site};

use super::{Brief, Conduct};
use crate::record::AgentConfig;
use crate::rooms::Session;
use crate::{Adapter, Exam, RunResult};

impl Conduct for Adapter {
    fn config(&self) -> AgentConfig {
        self.config()
    }

    fn model(&self) -> Option<&str> {
        Some(&self.model)
    }

    fn check(&self, exam: &Exam) -> Result<(), Fault> {
        exam.harness.gateway.check(&exam.setting.policy).map_err(Fault::input)?;
        self.add_to(exam.harness, &mut Vec::new(), &mut Vec::new())
    }

    fn furnish(&self, exam: &Exam, _: &Site, brief: &mut Brief) -> Result<(), Fault> {
        brief.time = self.wish.time.or(brief.time);
        brief.command.input = Input::Unattended;
        self.add_to(exam.harness, &mut brief.mounts, &mut brief.grants)
    }

    fn act(&self, exam: &Exam, session: &mut Session, brief: Brief) -> Result<Ending, Fault> {
        let command =
            self.command(exam.harness, session.work.site, &exam.task.workdir, Some(&brief.instruction))?;
        session.run_agent(&Command { input: Input::Unattended, ..command })
    }

    fn subagents(&self, result: &RunResult) -> u64 {
        let calls = |tool| result.usage.as_ref()?.tools.get(tool);
        self.manifest.subagent_tools.iter().filter_map(calls).sum()
    }
}

impl Adapter {
    /// Goes by what the gateway saw, and never by what the program printed.
    pub(super) fn review(&self, result: &RunResult) -> Result<(), Fault> {
        let usage = result.usage.as_ref();
        if let Some(failure) = usage.and_then(|usage| usage.provider_failure.as_ref())
            && matches!(failure.kind, FailureKind::Auth | FailureKind::Quota | FailureKind::RateLimit)
        {
            self.close(&failure.to_string());
        }
        // Until a model has answered, nothing that happens is the model's doing.
        let has_asked = usage.is_some_and(|usage| usage.requests > 0 || usage.budget_spent.is_some());
        let was_needed = !result.treatment.as_ref().is_some_and(|treatment| treatment.finished_by_helper);
        let is_empty = result.patch.as_ref().is_some_and(|patch| patch.files == 0);
        match &result.ending {
            Some(ending) if is_empty && was_needed && !has_asked && *ending != Ending::Interrupted => {
                Err(Fault::new(
                    FaultKind::Toolchain,
                    format_args!(
                        "{} {ending} before it asked the model anything; see agent/terminal.log",
                        self.manifest.name
                    ),
                ))
            }
            _ => Ok(()),
        }
    }
}
