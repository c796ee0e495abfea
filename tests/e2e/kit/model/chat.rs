//! OpenAI's Chat Completions. Reasoning is `reasoning_content`, as compatible servers send it.

use serde_json::{Value, json};

use super::{Answer, halves};

pub(super) fn whole(answer: &Answer) -> Value {
    let mut message = json!({"role": "assistant", "content": answer.turn.text, "refusal": null});
    if let Some(reasoning) = &answer.turn.reasoning {
        message["reasoning_content"] = json!(reasoning);
    }
    if !answer.turn.calls.is_empty() {
        message["tool_calls"] =
            answer.calls().map(|(id, name, arguments)| call(&id, name, arguments)).collect();
    }
    let choice = json!({"index": 0, "message": message, "logprobs": null, "finish_reason": stop(answer)});
    let mut whole = envelope(answer, "chat.completion", json!([choice]));
    if let Some(usage) = usage(answer) {
        whole["usage"] = usage;
    }
    whole
}

pub(super) fn events(answer: &Answer) -> Vec<Vec<u8>> {
    let mut deltas = vec![json!({"role": "assistant", "content": ""})];
    for (key, text) in [("reasoning_content", &answer.turn.reasoning), ("content", &answer.turn.text)] {
        deltas.extend(text.iter().flat_map(|text| halves(text)).map(|half| json!({key: half})));
    }
    for (index, (id, name, arguments)) in answer.calls().enumerate() {
        let mut start = call(&id, name, "");
        start["index"] = json!(index);
        let rest = halves(arguments).map(|half| json!({"index": index, "function": {"arguments": half}}));
        deltas.extend([start].into_iter().chain(rest).map(|call| json!({"tool_calls": [call]})));
    }
    let chunk = |choices| envelope(answer, "chat.completion.chunk", choices);
    let choice = |delta, stop| chunk(json!([{"index": 0, "delta": delta, "finish_reason": stop}]));
    let mut chunks: Vec<_> = deltas.into_iter().map(|delta| choice(delta, None)).collect();
    chunks.push(choice(json!({}), Some(stop(answer))));
    if let Some(usage) =
        usage(answer).filter(|_| answer.asked.body["stream_options"]["include_usage"] == true)
    {
        let mut last = chunk(json!([]));
        last["usage"] = usage;
        chunks.push(last);
    }
    chunks.iter().map(Value::to_string).chain(["[DONE]".into()]).map(event).collect()
}

pub(super) fn failure() -> Vec<u8> {
    event(
        json!({"error": {"message": "a scripted failure", "type": "server_error", "code": null}}).to_string(),
    )
}

fn event(data: String) -> Vec<u8> {
    format!("data: {data}\n\n").into()
}

fn envelope(answer: &Answer, object: &str, choices: Value) -> Value {
    let id = format!("chatcmpl-{}", answer.number);
    json!({"id": id, "object": object, "created": 1, "model": answer.model, "choices": choices})
}

fn call(id: &str, name: &str, arguments: &str) -> Value {
    json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}})
}

fn stop(answer: &Answer) -> &'static str {
    answer.stop("stop", "tool_calls", "length")
}

fn usage(answer: &Answer) -> Option<Value> {
    let usage = answer.turn.reported_usage()?;
    Some(json!({
        "prompt_tokens": usage.input,
        "completion_tokens": usage.output,
        "total_tokens": usage.input + usage.output,
        "prompt_tokens_details": {"cached_tokens": usage.cached},
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning},
    }))
}
