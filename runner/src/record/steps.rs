//! `step_results`: Harbor's result of each step, with examroom's keys beside it.

use examroom_models::Totals;
use examroom_sandbox::Ending;
use examroom_sandbox::trees::Frozen;
use serde::{Deserialize, Serialize};

use super::result::{ExceptionInfo, VerifierResult};
use super::spending::AgentResult;
use super::{Outcome, RunResult, Span};
use crate::Untrusted;
use crate::trials::Granted;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct StepResult {
    pub(crate) step_name: String,
    #[serde(flatten)]
    pub(crate) outcome: Outcome,
    reward: Option<f64>,
    agent_result: Option<AgentResult>,
    verifier_result: Option<VerifierResult>,
    exception_info: Option<ExceptionInfo>,
    agent_execution: Option<Span>,
    verifier: Option<Span>,
    ending: Option<Ending>,
    pub(crate) patch: Option<Frozen>,
    pub(crate) artifacts_sha256: Option<String>,
    untrusted: Option<Untrusted>,
    granted: Option<Granted>,
    usage: Option<Totals>,
    #[serde(skip_serializing_if = "Option::is_none")]
    native: Option<examroom_native::Report>,
}

impl RunResult {
    /// Adds a step, which was recorded as a trial of its own.
    pub(crate) fn add_step(&mut self, name: &str, step: &Self) {
        let step = step.clone();
        let join = |all: Option<Span>, own: Option<Span>| {
            Some(Span { started_at: all.or(own)?.started_at, finished_at: own.or(all)?.finished_at })
        };
        self.agent_execution = join(self.agent_execution, step.agent_execution);
        self.verifier = join(self.verifier, step.verifier);
        if let Some(usage) = &step.usage {
            self.set_usage(self.usage.clone().map_or_else(|| usage.clone(), |sum| sum.plus(usage)));
        }
        self.untrusted = Untrusted::join(self.untrusted.take(), step.untrusted.clone());
        self.answer_parts = self.answer_parts.into_iter().chain(step.answer_parts).reduce(|a, b| a + b);
        (self.ending, self.workspace_mode) = (step.ending.clone(), step.workspace_mode);
        (self.setup, self.treatment) = (step.setup, step.treatment);
        (self.image, self.inputs) = (step.image.or(self.image.take()), step.inputs);
        self.without.extend(step.without);
        self.rooms.extend(step.rooms);
        self.toolchains.extend(step.toolchains);
        self.step_results.push(StepResult {
            step_name: name.into(),
            outcome: step.outcome,
            reward: step.reward,
            agent_result: step.agent_result,
            verifier_result: step.verifier_result,
            exception_info: step.exception_info,
            agent_execution: step.agent_execution,
            verifier: step.verifier,
            ending: step.ending,
            patch: step.patch,
            artifacts_sha256: step.artifacts_sha256,
            untrusted: step.untrusted,
            granted: step.granted,
            usage: step.usage,
            native: step.native,
        });
    }
}

impl StepResult {
    /// When the agent worked, and when it was graded.
    pub(super) fn spans(&self) -> [Option<Span>; 2] {
        [self.agent_execution, self.verifier]
    }
}
