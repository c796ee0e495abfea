//! The steps in Harbor's Agent Trajectory Interchange Format, which takes no unknown key.

use serde_json::{Value, json};

use super::items::Input;
use super::{History, MAX_KEPT, Said, Step, Turn};
use crate::json::merge;
use crate::{ToolCall, Totals};

impl History {
    pub(crate) fn trajectory(&self, name: &str, version: &str, totals: &Totals) -> Option<Value> {
        let steps: Vec<_> = self.steps.iter().zip(1..).map(|(step, id)| step.to_json(id)).collect();
        let model = &steps.last()?["model_name"];
        let is_list =
            |tools: &&Value| tools.as_array().is_some_and(|tools| tools.iter().all(Value::is_object));
        let tools = self.tools.as_ref().filter(is_list);
        let notes = (self.kept > MAX_KEPT)
            .then(|| format!("Only the first {} MiB of steps are kept.", MAX_KEPT >> 20));
        let mut root = present(&json!({
            "schema_version": "ATIF-v1.8",
            "agent": present(&json!({ "name": name, "version": version, "model_name": model, "tool_definitions": tools })),
            "notes": notes,
            "final_metrics": present(&json!({
                "total_prompt_tokens": totals.sums.input_tokens,
                "total_completion_tokens": totals.sums.output_tokens,
                "total_cached_tokens": totals.sums.cached_tokens,
                "total_cost_usd": totals.sums.cost_usd,
                "total_steps": steps.len(),
            })),
        }));
        root["steps"] = steps.into();
        Some(root)
    }
}

impl Step {
    fn to_json(&self, id: usize) -> Value {
        let mut step = json!({ "step_id": id, "timestamp": self.time });
        let said = match &self.said {
            Said::Told(Input::System(words)) => json!({ "source": "system", "message": words }),
            Said::Told(input) => json!({ "source": "user", "message": input.words() }),
            Said::Reply(turn) => turn.to_json(),
        };
        merge(&mut step, &said);
        step["extra"] = json!({ "conversation": self.conversation + 1 });
        step
    }
}

impl Turn {
    fn to_json(&self) -> Value {
        let Self { reply, metered, results } = self;
        let calls: Vec<_> = reply.tool_calls.iter().map(call).collect();
        let results: Vec<_> =
            results.iter().map(|(id, words)| json!({ "source_call_id": id, "content": words })).collect();
        let extra = json!({ "reasoning_tokens": metered.reasoning_tokens, "cache_write_tokens": metered.cache_write_tokens });
        let metrics = present(&json!({
            "prompt_tokens": metered.input_tokens,
            "completion_tokens": metered.output_tokens,
            "cached_tokens": metered.cached_tokens,
            "cost_usd": metered.cost_usd,
            "extra": present(&extra),
        }));
        json!({
            "source": "agent",
            "model_name": reply.model,
            "message": reply.text,
            "reasoning_content": Some(&reply.reasoning).filter(|words| !words.is_empty()),
            "tool_calls": (!calls.is_empty()).then_some(calls),
            "observation": (!results.is_empty()).then(|| json!({ "results": results })),
            "metrics": metrics,
            "llm_call_count": 1,
        })
    }
}

fn call(call: &ToolCall) -> Value {
    let arguments = call.object().unwrap_or_else(|| json!({ "input": call.arguments }));
    json!({ "tool_call_id": call.id, "function_name": call.name, "arguments": arguments })
}

/// The members that are not null, or null if there are none.
fn present(object: &Value) -> Value {
    let mut kept = Value::Null;
    merge(&mut kept, object);
    kept
}
