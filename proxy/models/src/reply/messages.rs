//! Anthropic Messages.

use serde_json::{Value, json};

use super::{Draft, Reply, Stop, ToolCall, Usage};
use crate::json::{append, list, member, merge, text};

/// Where a streamed tool call's arguments gather.
const PARTIAL: &str = "partial_json";

pub(super) fn add(draft: &mut Draft, event: &Value) {
    match text(&event["type"]) {
        "message_start" => draft.whole = event["message"].clone(),
        "content_block_start" => *draft.block(&event["index"]) = event["content_block"].clone(),
        "content_block_delta" => {
            let block = draft.block(&event["index"]);
            for key in ["text", "thinking", "signature", "content", "encrypted_content", PARTIAL] {
                append(block, key, &event["delta"][key]);
            }
        }
        "message_delta" => {
            merge(&mut draft.whole, &event["delta"]);
            // These counts are totals so far. Until they come, the start's count of output means nothing.
            let usage = member(&mut draft.whole, "usage");
            *member(usage, "output_tokens") = Value::Null;
            merge(usage, &event["usage"]);
        }
        "message_stop" => draft.is_complete = true,
        _ => {}
    }
}

pub(super) fn read(draft: &Draft) -> Reply {
    let mut reply = Reply {
        stop: stop(text(&draft.whole["stop_reason"])),
        usage: usage(&draft.whole["usage"]),
        ..Reply::default()
    };
    let mut blocks = draft.blocks_or(&draft.whole["content"]);
    for block in &mut blocks {
        let partial = block.as_object_mut().and_then(|block| block.shift_remove(PARTIAL));
        match text(&block["type"]) {
            "text" => reply.text += text(&block["text"]),
            "thinking" => reply.reasoning += text(&block["thinking"]),
            "compaction" => reply.is_compaction = true,
            "server_tool_use" | "mcp_tool_use" => reply.has_searched = true,
            "tool_use" => {
                let call =
                    ToolCall::new(&block["id"], &block["name"], partial.as_ref().unwrap_or(&block["input"]));
                block["input"] = call.replayed_object();
                reply.tool_calls.push(call);
            }
            _ => {}
        }
    }
    // The API writes empty texts, and refuses to read them.
    blocks.retain(|block| block["type"] != "text" || block["text"] != "");
    Reply { replay: vec![json!({ "role": "assistant", "content": blocks })], ..reply }
}

/// Bedrock has the same words, and some more.
pub(super) fn stop(reason: &str) -> Stop {
    match reason {
        "end_turn" | "stop_sequence" => Stop::End,
        "tool_use" => Stop::ToolCalls,
        "max_tokens" | "model_context_window_exceeded" => Stop::Length,
        "refusal" | "content_filtered" | "guardrail_intervened" => Stop::Refusal,
        _ => Stop::Other,
    }
}

fn usage(usage: &Value) -> Option<Usage> {
    // A compaction by the provider is billed, and counted only here.
    let compactions = list(&usage["iterations"]).iter().filter(|step| step["type"] == "compaction");
    let count = |key: &str| {
        Some(
            compactions
                .clone()
                .filter_map(|step| step[key].as_u64())
                .fold(usage[key].as_u64()?, u64::saturating_add),
        )
    };
    let keys = ["input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"];
    let reasoning = usage["output_tokens_details"]["thinking_tokens"].as_u64();
    Some(Usage { reasoning, ..Usage::exclusive(keys.map(count))? })
}
