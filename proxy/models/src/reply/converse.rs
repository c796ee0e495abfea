//! Bedrock Converse.

use serde_json::{Value, json};

use super::{Draft, Reply, ToolCall, Usage, messages};
use crate::json::{append, member, merge, text};

pub(super) fn add(draft: &mut Draft, name: &str, event: &Value) {
    match name {
        "contentBlockStart" => merge(draft.block(&event["contentBlockIndex"]), &event["start"]),
        "contentBlockDelta" => add_delta(draft.block(&event["contentBlockIndex"]), &event["delta"]),
        "messageStop" | "metadata" => {
            merge(&mut draft.whole, event);
            draft.is_complete |= name == "messageStop";
        }
        _ => {}
    }
}

fn add_delta(block: &mut Value, delta: &Value) {
    append(block, "text", &delta["text"]);
    if delta["toolUse"].is_object() {
        append(member(block, "toolUse"), "input", &delta["toolUse"]["input"]);
    }
    let thought = &delta["reasoningContent"];
    if thought["redactedContent"].is_string() {
        append(member(block, "reasoningContent"), "redactedContent", &thought["redactedContent"]);
    } else if thought.is_object() {
        let so_far = member(member(block, "reasoningContent"), "reasoningText");
        append(so_far, "text", &text(&thought["text"]).into());
        append(so_far, "signature", &thought["signature"]);
    }
}

pub(super) fn read(draft: &Draft) -> Reply {
    let counts = ["inputTokens", "outputTokens", "cacheReadInputTokens", "cacheWriteInputTokens"];
    let mut reply = Reply {
        stop: messages::stop(text(&draft.whole["stopReason"])),
        usage: Usage::exclusive(counts.map(|key| draft.whole["usage"][key].as_u64())),
        ..Reply::default()
    };
    let mut blocks = draft.blocks_or(&draft.whole["output"]["message"]["content"]);
    blocks.retain(|block| block.is_object() && block["text"] != "");
    for block in &mut blocks {
        reply.text += text(&block["text"]);
        reply.reasoning += text(&block["reasoningContent"]["reasoningText"]["text"]);
        reply.has_searched |= block["toolUse"]["type"] == "server_tool_use";
        if let Some(tool) = block.get_mut("toolUse").filter(|tool| tool.is_object()) {
            let call = ToolCall::new(&tool["toolUseId"], &tool["name"], &tool["input"]);
            tool["input"] = call.replayed_object();
            reply.tool_calls.push(call);
        }
    }
    Reply { replay: vec![json!({ "role": "assistant", "content": blocks })], ..reply }
}
