//! Chat Completions.

use serde_json::{Value, json};

use super::{Draft, Reply, Stop, ToolCall, Usage};
use crate::json::{append, joined, list, member, merge, text};
use crate::{Failure, FailureKind};

/// Where servers put reasoning, and expect it back.
const REASONING: [&str; 2] = ["reasoning_content", "reasoning"];

pub(super) fn add(draft: &mut Draft, chunk: &Value) {
    for key in ["model", "usage", "citations"].into_iter().filter(|key| !chunk[key].is_null()) {
        *member(&mut draft.whole, key) = chunk[key].clone();
    }
    let is_first = |choice: &&Value| choice["index"].as_u64().unwrap_or(0) == 0;
    let Some(choice) = list(&chunk["choices"]).iter().find(is_first) else { return };
    merge(&mut draft.whole, &json!({ "finish_reason": choice["finish_reason"] }));
    let (delta, message) = (&choice["delta"], member(&mut draft.whole, "message"));
    for key in ["content", "refusal"].iter().chain(&REASONING) {
        append(message, key, &delta[key]);
    }
    if !list(&delta["annotations"]).is_empty() {
        *member(message, "annotations") = delta["annotations"].clone();
    }
    for detail in list(&delta["reasoning_details"]) {
        add_detail(member(message, "reasoning_details"), detail);
    }
    for call in list(&delta["tool_calls"]) {
        add_call(draft, call);
    }
}

/// A router may report its upstream's failure with nothing but the reason for the end.
pub(super) fn check_finish(body: &Value) -> Result<(), Failure> {
    match list(&body["choices"]).iter().find(|choice| choice["finish_reason"] == "error") {
        Some(choice) if !choice["error"].is_null() => Err(Failure::of_event("", &choice["error"])),
        Some(_) => Err(Failure::new(FailureKind::Server, "the reply's `finish_reason` is `error`")),
        None => Ok(()),
    }
}

fn add_call(draft: &mut Draft, delta: &Value) {
    // With no index, an id starts the next call.
    let last = draft.blocks.len().saturating_sub(usize::from(text(&delta["id"]).is_empty()));
    let call = draft.block(&delta["index"].as_u64().map_or(last.into(), Value::from));
    for key in ["id", "extra_content"].into_iter().filter(|key| !delta[key].is_null() && delta[key] != "") {
        *member(call, key) = delta[key].clone();
    }
    let function = member(call, "function");
    if function["name"] != delta["function"]["name"] {
        append(function, "name", &delta["function"]["name"]);
    }
    append(function, "arguments", &delta["function"]["arguments"]);
}

/// Joins the pieces of one block of reasoning, whose signature covers it whole.
fn add_detail(details: &mut Value, piece: &Value) {
    let Value::Array(all) = details else {
        *details = json!([piece]);
        return;
    };
    let words = ["text", "summary"].into_iter().find(|key| piece["type"] == format!("reasoning.{key}"));
    match (all.last_mut(), words) {
        (Some(last), Some(key)) if last["type"] == piece["type"] && last["index"] == piece["index"] => {
            append(last, key, &piece[key]);
            append(last, "signature", &piece["signature"]);
        }
        _ => all.push(piece.clone()),
    }
}

pub(super) fn read(draft: &Draft) -> Reply {
    let choice = list(&draft.whole["choices"]).first().unwrap_or(&draft.whole);
    let message = &choice["message"];
    let mut reply = Reply {
        text: joined(&message["content"]) + text(&message["refusal"]),
        reasoning: REASONING.iter().find_map(|key| message[key].as_str()).unwrap_or_default().into(),
        stop: match text(&choice["finish_reason"]) {
            _ if !text(&message["refusal"]).is_empty() => Stop::Refusal,
            "stop" | "tool_calls" | "" => Stop::End,
            "length" => Stop::Length,
            "content_filter" => Stop::Refusal,
            _ => Stop::Other,
        },
        usage: Usage::inclusive(&draft.whole["usage"], "prompt_tokens", "completion_tokens"),
        has_searched: !list(&draft.whole["citations"]).is_empty()
            || list(&message["annotations"]).iter().any(|note| note["type"] == "url_citation"),
        ..Reply::default()
    };
    let mut replay = json!({ "role": "assistant", "content": reply.text });
    for key in REASONING.iter().chain(&["reasoning_details"]).filter(|key| message[key] != "") {
        merge(&mut replay, &json!({ *key: message[key] }));
    }
    let mut calls = Vec::new();
    for raw in draft.blocks_or(&message["tool_calls"]) {
        let call = ToolCall::new(&raw["id"], &raw["function"]["name"], &raw["function"]["arguments"]);
        let function = json!({ "name": call.name, "arguments": call.replayed_text() });
        let mut replayed = json!({ "id": call.id, "type": "function", "function": function });
        merge(&mut replayed, &json!({ "extra_content": raw["extra_content"] }));
        calls.push(replayed);
        reply.tool_calls.push(call);
    }
    if !calls.is_empty() {
        replay["tool_calls"] = calls.into();
    }
    Reply { replay: vec![replay], ..reply }
}
