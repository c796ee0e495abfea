//! `agent/trajectory.json`, in Harbor's Agent Trajectory Interchange Format.

use examroom_proxy::redact_argument;
use examroom_sandbox::Command;
use serde_json::{Value, json};

use super::Span;

pub(crate) const TRAJECTORY: &str = "agent/trajectory.json";

/// The trajectory of an agent that is one command: what it was told, and the end of what it printed.
pub(crate) fn trajectory(agent: &str, instruction: &str, ran: Option<(&Command, &str)>, span: Span) -> Value {
    let mut steps =
        vec![json!({ "step_id": 1, "source": "user", "timestamp": span.started_at, "message": instruction })];
    if let Some((command, output)) = ran {
        let argv = Vec::from_iter(command.argv.iter().map(|word| redact_argument(&word.to_string_lossy())));
        steps.push(json!({
            "step_id": 2,
            "source": "agent",
            "timestamp": span.finished_at,
            "message": "",
            "tool_calls": [{ "tool_call_id": "command", "function_name": "exec", "arguments": { "argv": argv } }],
            "observation": { "results": [{ "source_call_id": "command", "content": output }] },
        }));
    }
    json!({ "schema_version": "ATIF-v1.8", "agent": { "name": agent, "version": env!("CARGO_PKG_VERSION") }, "steps": steps })
}
