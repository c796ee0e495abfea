//! Responses.

use serde_json::{Value, json};

use super::{Draft, Reply, Stop, ToolCall, Usage};
use crate::Failure;
use crate::json::{joined, list, member, text};

pub(super) fn add(draft: &mut Draft, mut event: Value) -> Result<(), Failure> {
    draft.ids.extend(ids(&event["response"]).chain(ids(&event["item"])));
    match text(&event["type"]) {
        "response.output_item.done" => {
            let index = event["output_index"].as_u64().unwrap_or(draft.blocks.len() as u64);
            draft.blocks.insert(index, member(&mut event, "item").take());
            draft.unfinished.clear();
        }
        "response.completed" | "response.incomplete" => {
            (draft.whole, draft.is_complete) = (member(&mut event, "response").take(), true);
        }
        "response.failed" => {
            draft.whole = member(&mut event, "response").take();
            return Err(Failure::of_event("", &json!({ "error": draft.whole["error"] })));
        }
        kind if kind.ends_with(".delta") => draft.unfinished += text(&event["delta"]),
        _ => {}
    }
    Ok(())
}

/// The id of a response or an item, and those of the items in it.
pub(super) fn ids(holder: &Value) -> impl Iterator<Item = String> {
    let all = list(&holder["output"]).iter().chain([holder]);
    all.filter_map(|named| named["id"].as_str().map(str::to_owned))
}

pub(super) fn read(draft: &Draft) -> Reply {
    let whole = &draft.whole;
    let mut reply = Reply {
        id: whole["id"].as_str().map(str::to_owned),
        stop: match text(&whole["incomplete_details"]["reason"]) {
            "" => Stop::End,
            "max_output_tokens" => Stop::Length,
            "content_filter" => Stop::Refusal,
            _ => Stop::Other,
        },
        usage: Usage::inclusive(&whole["usage"], "input_tokens", "output_tokens"),
        ..Reply::default()
    };
    for mut item in draft.blocks_or(&whole["output"]) {
        read_item(&mut reply, &mut item);
        reply.replay.push(item);
    }
    if !draft.is_complete {
        reply.text += &draft.unfinished;
    }
    reply
}

fn read_item(reply: &mut Reply, item: &mut Value) {
    match text(&item["type"]) {
        "message" if item["role"] != "user" => {
            reply.text += &joined(&item["content"]);
            for refusal in list(&item["content"]).iter().filter_map(|part| part["refusal"].as_str()) {
                reply.text += refusal;
                reply.stop = Stop::Refusal;
            }
        }
        "reasoning" => reply.reasoning += &(joined(&item["summary"]) + &joined(&item["content"])),
        "function_call" => {
            let call = ToolCall::new(&item["call_id"], &item["name"], &item["arguments"]);
            item["arguments"] = call.replayed_text();
            reply.tool_calls.push(call);
        }
        kind if kind.starts_with("compaction") => reply.is_compaction = true,
        "web_search_call" | "file_search_call" | "code_interpreter_call" | "mcp_call" => {
            reply.has_searched = true
        }
        kind if kind.ends_with("_call") => {
            let name = item["name"].as_str().unwrap_or(kind.trim_end_matches("_call"));
            let given = ["input", "action", "operation", "arguments"].map(|key| &item[key]);
            let arguments = given.into_iter().find(|given| !given.is_null()).unwrap_or(&Value::Null);
            reply.tool_calls.push(ToolCall::new(&item["call_id"], &name.into(), arguments));
        }
        _ => {}
    }
}
