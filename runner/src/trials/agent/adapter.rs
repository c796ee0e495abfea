//! An adapter's program in a trial, with no one at its terminal.

use examroom_grader::{Fault, FaultKind};
use examroom_models::{Failure, FailureKind, Totals};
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
        exam.harness.check_gateway(&exam.setting.policy)?;
        self.manifest.mcp_servers(&exam.task.mcp_servers).map_err(Fault::input)?;
        self.add_to(exam.harness, &exam.setting, &mut Vec::new(), &mut Vec::new())
    }

    fn furnish(&self, exam: &Exam, site: &Site, brief: &mut Brief) -> Result<(), Fault> {
        brief.time = self.wish.time.or(brief.time);
        brief.introduce(exam, self.manifest.skills.as_deref());
        let trial = Some((brief.instruction.as_str(), &exam.task.mcp_servers[..]));
        let command = self.command(exam.harness, &exam.setting, site, &exam.task.workdir, trial)?;
        brief.command = Command { input: Input::Unattended, ..command };
        self.add_to(exam.harness, &exam.setting, &mut brief.mounts, &mut brief.grants)
    }

    fn act(&self, _: &Exam, session: &mut Session, brief: Brief) -> Result<Ending, Fault> {
        session.run_agent(&brief.command)
    }

    fn subagents(&self, result: &RunResult) -> u64 {
        let calls = |tool| result.usage.as_ref()?.tools.get(tool);
        self.manifest.subagent_tools.iter().filter_map(calls).sum()
    }
}

impl Adapter {
    /// Goes by what the gateway saw, and never by what the program printed.
    pub(super) fn review(&self, result: &RunResult) -> Result<(), Fault> {
        let usage = result.usage.clone().unwrap_or_default();
        let has_answer = usage.requests > usage.failures.values().sum();
        self.review_account(&usage, has_answer);
        // Until a model has answered, nothing that happens is the model's doing.
        let never_began = !has_answer && usage.budget_spent.is_none() && has_no_work(result);
        let Some(ending) = result.ending.as_ref().filter(|it| never_began && **it != Ending::Interrupted)
        else {
            return Ok(());
        };
        let name = &self.manifest.name;
        Err(match usage.requests {
            0 => Fault::new(
                FaultKind::Toolchain,
                format_args!("{name} {ending} before it asked the model anything; see agent/terminal.log"),
            ),
            _ => Fault::new(
                FaultKind::Provider,
                format_args!("{name} {ending}, and none of its requests was answered; see `examroom audit`"),
            ),
        })
    }

    /// A plan may refuse the gateway's own request, and so leave a true failure unconfirmed.
    fn review_account(&self, usage: &Totals, has_answer: bool) {
        use FailureKind::{Auth, Quota, RateLimit};
        if let Some(failure) = &usage.provider_failure
            && matches!(failure.kind, Auth | Quota | RateLimit)
        {
            self.close(&failure.to_string());
        }
        let is_grave =
            |kind: &&FailureKind| matches!(kind, Auth | Quota) || **kind == RateLimit && !has_answer;
        if let Some(kind) = usage.failures.keys().find(is_grave) {
            self.close(&Failure::new(*kind, "see `examroom audit`").to_string());
        }
    }
}

/// Whether the program was started, and the patch has nothing that is surely its own.
fn has_no_work(result: &RunResult) -> bool {
    match result.treatment.as_ref().filter(|treatment| !treatment.preparation.is_empty()) {
        Some(treatment) => treatment.last_word().is_none(),
        None => result.patch.as_ref().is_some_and(|patch| patch.files == 0),
    }
}
