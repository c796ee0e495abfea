//! OpenAI's Responses.

use serde_json::{Value, json};

use super::{Answer, Turn, halves, named_event};

pub(super) fn whole(answer: &Answer) -> Value {
    let mut whole = envelope(answer, answer.stop("completed", "completed", "incomplete"));
    whole["output"] = items(answer).into();
    if answer.turn.out_of_tokens {
        whole["incomplete_details"] = json!({"reason": "max_output_tokens"});
    }
    if let Some(usage) = answer.turn.reported_usage() {
        whole["usage"] = json!({
            "input_tokens": usage.input,
            "input_tokens_details": {"cached_tokens": usage.cached},
            "output_tokens": usage.output,
            "output_tokens_details": {"reasoning_tokens": usage.reasoning},
            "total_tokens": usage.input + usage.output,
        });
    }
    whole
}

pub(super) fn events(answer: &Answer) -> Vec<Vec<u8>> {
    let started = json!({"response": envelope(answer, "in_progress")});
    let mut events = vec![("created".to_owned(), started.clone()), ("in_progress".into(), started)];
    for (index, item) in items(answer).into_iter().enumerate() {
        for (name, mut event) in item_events(&item) {
            event["output_index"] = json!(index);
            if event["item"].is_null() {
                event["item_id"] = item["id"].clone();
            }
            events.push((name, event));
        }
    }
    events.push((
        answer.stop("completed", "completed", "incomplete").into(),
        json!({"response": whole(answer)}),
    ));
    events.into_iter().enumerate().map(|(number, (name, data))| event(&name, number, data)).collect()
}

pub(super) fn failure(answer: &Answer) -> Vec<u8> {
    let mut response = envelope(answer, "failed");
    response["error"] = json!({"code": "server_error", "message": "a scripted failure"});
    event("failed", 1000, json!({"response": response}))
}

fn event(name: &str, number: usize, mut data: Value) -> Vec<u8> {
    data["type"] = json!(format!("response.{name}"));
    data["sequence_number"] = json!(number);
    named_event(&data)
}

fn envelope(answer: &Answer, status: &str) -> Value {
    json!({
        "id": format!("resp_{}", answer.number), "object": "response", "created_at": 1, "status": status,
        "model": answer.model, "output": [], "error": null, "incomplete_details": null, "usage": null,
        "parallel_tool_calls": true, "tool_choice": "auto", "tools": [],
    })
}

fn items(answer: &Answer) -> Vec<Value> {
    let reasoning = answer.turn.reasoning.iter().map(|text| {
        json!({
            "type": "reasoning", "id": format!("rs_{}", answer.number), "encrypted_content": Turn::SIGNATURE,
            "summary": [{"type": "summary_text", "text": text}],
        })
    });
    let message = answer.turn.text.iter().map(|text| {
        json!({
            "type": "message", "id": format!("msg_{}", answer.number), "role": "assistant", "status": "completed",
            "content": [{"type": "output_text", "text": text, "annotations": []}],
        })
    });
    let calls = answer.calls().map(|(id, name, arguments)| {
        let (kind, key) = if answer.turn.is_custom { ("custom_tool_call", "input") } else { ("function_call", "arguments") };
        let mut call = json!({
            "type": kind, "id": format!("fc_{id}"), "call_id": id, "name": name, key: arguments, "status": "completed",
        });
        if let Some((namespace, name)) = name.split_once('.') {
            (call["namespace"], call["name"]) = (json!(namespace), json!(name));
        }
        call
    });
    reasoning.chain(message).chain(calls).collect()
}

fn item_events(item: &Value) -> Vec<(String, Value)> {
    let mut empty = item.clone();
    let inner = match item["type"].as_str() {
        Some("reasoning") => {
            empty["summary"] = json!([]);
            part_events(
                &item["summary"][0],
                "summary_index",
                "reasoning_summary_part",
                "reasoning_summary_text",
            )
        }
        Some("message") => {
            empty["content"] = json!([]);
            part_events(&item["content"][0], "content_index", "content_part", "output_text")
        }
        Some("custom_tool_call") => Vec::new(),
        _ => {
            empty["arguments"] = json!("");
            let deltas =
                halves(item["arguments"].as_str().unwrap()).map(|half| ("delta", json!({"delta": half})));
            let done = ("done", json!({"name": item["name"], "arguments": item["arguments"]}));
            let all = deltas.into_iter().chain([done]);
            all.map(|(step, data)| (format!("function_call_arguments.{step}"), data)).collect()
        }
    };
    if item["status"].is_string() {
        empty["status"] = json!("in_progress");
    }
    let mut events = vec![("output_item.added".to_owned(), json!({"item": empty}))];
    events.extend(inner);
    events.push(("output_item.done".into(), json!({"item": item})));
    events
}

fn part_events(part: &Value, index: &str, part_name: &str, text_name: &str) -> Vec<(String, Value)> {
    let mut empty = part.clone();
    empty["text"] = json!("");
    let [first, second] = halves(part["text"].as_str().unwrap());
    vec![
        (format!("{part_name}.added"), json!({index: 0, "part": empty})),
        (format!("{text_name}.delta"), json!({index: 0, "delta": first, "logprobs": []})),
        (format!("{text_name}.delta"), json!({index: 0, "delta": second, "logprobs": []})),
        (format!("{text_name}.done"), json!({index: 0, "text": part["text"], "logprobs": []})),
        (format!("{part_name}.done"), json!({index: 0, "part": part})),
    ]
}
