//! What a run spent: tokens as the gateway counted them, and time.

use examroom_grader::Fault;
use examroom_models::{Failure, Totals};
use examroom_proxy::Caller;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::steps::StepResult;
use super::{Recorder, RunResult, Span, TRAJECTORY};

/// Harbor's summary of an agent's use of models.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct AgentResult {
    n_input_tokens: Option<u64>,
    n_cache_tokens: Option<u64>,
    n_output_tokens: Option<u64>,
    cost_usd: Option<f64>,
}

/// Seconds in each phase. One that did not happen is `None`.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Times {
    /// Waiting for a turn, before the trial began.
    pub queue: Option<f64>,
    /// From its beginning to the agent's room.
    pub setup: Option<f64>,
    /// The agent's work.
    pub generation: Option<f64>,
    /// Grading.
    pub grading: Option<f64>,
}

impl Recorder {
    /// Keeps the gateway's account of a room that has stopped, with its prices and its trajectory.
    pub(crate) fn keep_account(
        &self,
        gateway: &Caller,
        provider_failure: Option<Failure>,
        result: &mut RunResult,
    ) -> Result<(), Fault> {
        result.set_usage(Totals { provider_failure, ..gateway.totals() });
        gateway.prices().map_or(Ok(()), |prices| self.write_json("agent/prices.json", &prices))?;
        let steps = gateway.trajectory(result.agent(), &result.agent_info.version);
        steps.map_or(Ok(()), |steps| self.write_json(TRAJECTORY, &steps))
    }
}

impl RunResult {
    pub(super) fn set_usage(&mut self, totals: Totals) {
        self.agent_result = Some(AgentResult {
            n_input_tokens: totals.sums.input_tokens,
            n_cache_tokens: totals.sums.cached_tokens,
            n_output_tokens: totals.sums.output_tokens,
            cost_usd: totals.sums.cost_usd,
        });
        self.usage = Some(totals);
    }

    pub(crate) fn set_queued(&mut self, since: Timestamp) {
        self.times.queue = Some(seconds(Span { started_at: since, finished_at: self.started_at }));
    }

    pub(super) fn sum_up_times(&mut self) {
        let setup = |work: Span| Span { started_at: self.started_at, finished_at: work.started_at };
        self.environment_setup = self.agent_execution.map(setup);
        let setup = self.environment_setup.map(seconds);
        // Steps take turns, so a trial's own spans would count each kind of time in the other.
        let mut spans = Vec::from_iter(self.step_results.iter().map(StepResult::spans));
        spans.extend(spans.is_empty().then_some([self.agent_execution, self.verifier]));
        let [generation, grading] = [0, 1]
            .map(|kind| spans.iter().filter_map(|it| it[kind].map(seconds)).reduce(|sum, more| sum + more));
        self.times = Times { queue: self.times.queue, setup, generation, grading };
    }
}

fn seconds(span: Span) -> f64 {
    span.finished_at.duration_since(span.started_at).as_millis().max(0) as f64 / 1e3
}
