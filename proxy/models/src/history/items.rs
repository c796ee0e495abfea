//! The conversation that a request carries, in no protocol's terms.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

use crate::json::{joined, list, text};

/// Something that the model was told.
#[derive(Debug, Clone, Hash)]
pub(super) enum Input {
    System(String),
    User(String),
    /// A call's id, and what the tool gave.
    Result(String, String),
}

/// The messages or items of a body.
pub(super) fn all(body: &Value) -> &[Value] {
    match &body["input"] {
        Value::Null => list(&body["messages"]),
        Value::Array(items) => items,
        words => std::slice::from_ref(words),
    }
}

pub(super) fn system(body: &Value) -> Option<Input> {
    Some(joined(&body["system"]) + &joined(&body["instructions"]))
        .filter(|words| !words.is_empty())
        .map(Input::System)
}

pub(super) fn tools(body: &Value) -> &Value {
    let in_items = || all(body).iter().find_map(|item| item.get("tools"));
    body.get("tools").or_else(in_items).unwrap_or(&body["toolConfig"]["tools"])
}

/// Tells one agent's set of tools from another's.
pub(super) fn toolset(body: &Value) -> Option<u64> {
    let name =
        |tool| ["/name", "/function/name", "/toolSpec/name"].map(|path| Value::pointer(tool, path).map(text));
    let names: Vec<_> = list(tools(body)).iter().map(name).collect();
    (!names.is_empty()).then(|| hash(&names))
}

pub(super) fn is_from_model(item: &Value) -> bool {
    let kind = text(&item["type"]);
    item["role"] == "assistant" || kind.ends_with("_call") || kind == "item_reference"
}

/// What a reply is known by when it comes back: a tool call's id, else its own id or its words.
pub(super) fn mark(item: &Value) -> u64 {
    let parts = list(&item["content"]).iter().chain(list(&item["tool_calls"]));
    let calls = parts.flat_map(|part| [&part["id"], &part["toolUse"]["toolUseId"]]);
    let reference = (item["type"] == "item_reference").then_some(&item["id"]);
    let id = calls.chain([&item["call_id"]]).chain(reference).find_map(Value::as_str);
    id.map_or_else(|| hash(joined(&item["content"]).trim()), hash)
}

pub(super) fn inputs(item: &Value) -> Vec<Input> {
    let result = |id: &Value, content: &Value| {
        let words = Some(joined(content)).filter(|words| !words.is_empty() || content.is_string());
        Input::Result(text(id).into(), words.unwrap_or_else(|| content.to_string()))
    };
    if item["role"] == "tool" {
        return vec![result(&item["tool_call_id"], &item["content"])];
    }
    if text(&item["type"]).ends_with("_output") {
        return vec![result(&item["call_id"], &item["output"])];
    }
    let results = list(&item["content"]).iter().filter_map(|part| match &part["toolResult"] {
        Value::Null => {
            (part["type"] == "tool_result").then(|| result(&part["tool_use_id"], &part["content"]))
        }
        given => Some(result(&given["toolUseId"], &given["content"])),
    });
    let words = match text(&item["role"]) {
        _ if item.is_string() => Some(Input::User(text(item).into())),
        "system" | "developer" => Some(Input::System(joined(&item["content"]))),
        "user" => Some(joined(&item["content"])).filter(|words| !words.is_empty()).map(Input::User),
        _ => None,
    };
    results.chain(words).collect()
}

pub(super) fn hash<T: Hash + ?Sized>(value: &T) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
