//! What the loop did, and why it ended.

use std::collections::BTreeMap;

use examroom_suite::{Ending, Fault};
use serde::{Deserialize, Serialize};

/// The loop's own counts. Tokens and cost are the gateway's to count.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    /// Why it ended.
    pub stop: Stop,
    /// What the provider said, if it rejected a request.
    pub detail: Option<String>,
    /// The model's replies, apart from summaries.
    pub turns: u64,
    /// Calls of each tool that exists.
    pub tool_calls: BTreeMap<String, u64>,
    /// Calls that were not run, or that a tool answered with a failure.
    pub tool_errors: u64,
    /// Sub-agents that were started.
    pub subagents: u64,
    /// Conversations that were replaced by a summary.
    pub compactions: u64,
    /// Requests that were sent again.
    pub retries: u64,
}

/// Why the loop ended. The work is graded after all but the last two.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    /// A reply called no tool.
    #[default]
    Finished,
    /// The turns are spent.
    MaxTurns,
    /// The time is.
    WallClock,
    /// The gateway's budget of cost or tokens is.
    Budget,
    /// The context is full.
    ContextFull,
    /// Several replies in a row reached the limit on output.
    OutputCap,
    /// The room reached a limit other than time.
    RoomLimit,
    /// The model declined.
    Refusal,
    /// A request was rejected after others were answered, which the model's own work may have caused.
    Rejected,
    /// examroom was told to stop.
    Interrupted,
    /// The provider failed, or the harness did.
    Error,
}

/// What ends a conversation before the model does.
#[derive(Debug)]
pub(crate) enum Halt {
    Stop(Stop),
    /// The room has ended.
    Room(Ending),
    Fault(Fault),
}

impl From<Stop> for Halt {
    fn from(stop: Stop) -> Self {
        Self::Stop(stop)
    }
}

impl From<Fault> for Halt {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}
