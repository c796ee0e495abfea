//! Bedrock's Converse, and the binary event stream of ConverseStream.

use serde_json::{Value, json};

use super::{Answer, Turn, halves, parsed};

/// A content block: whole, its start event if it has one, and its deltas.
struct Block(Value, Option<Value>, Vec<Value>);

pub(super) fn whole(answer: &Answer) -> Value {
    let content: Vec<_> = blocks(answer).into_iter().map(|block| block.0).collect();
    let mut whole = metadata(answer);
    whole["output"] = json!({"message": {"role": "assistant", "content": content}});
    whole["stopReason"] = json!(stop(answer));
    whole
}

pub(super) fn events(answer: &Answer) -> Vec<Vec<u8>> {
    let mut events = vec![("messageStart", json!({"role": "assistant"}))];
    for (index, Block(_, start, deltas)) in blocks(answer).into_iter().enumerate() {
        events.extend(
            start.map(|start| ("contentBlockStart", json!({"contentBlockIndex": index, "start": start}))),
        );
        for delta in deltas {
            events.push(("contentBlockDelta", json!({"contentBlockIndex": index, "delta": delta})));
        }
        events.push(("contentBlockStop", json!({"contentBlockIndex": index})));
    }
    events.extend([("messageStop", json!({"stopReason": stop(answer)})), ("metadata", metadata(answer))]);
    events.iter().map(|(name, payload)| frame("event", name, payload)).collect()
}

pub(super) fn failure() -> Vec<u8> {
    frame("exception", "modelStreamErrorException", &json!({"message": "a scripted failure"}))
}

/// Two lengths and their checksum, the headers, the payload, and a checksum of it all.
fn frame(kind: &str, name: &str, payload: &Value) -> Vec<u8> {
    const STRING: u8 = 7;
    let mut headers = Vec::new();
    for (key, value) in
        [(&*format!(":{kind}-type"), name), (":content-type", "application/json"), (":message-type", kind)]
    {
        let length = (value.len() as u16).to_be_bytes();
        headers.extend([&[key.len() as u8], key.as_bytes(), &[STRING], &length, value.as_bytes()].concat());
    }
    let payload = payload.to_string();
    let lengths = [16 + headers.len() + payload.len(), headers.len()];
    let mut frame = lengths.map(|length| (length as u32).to_be_bytes()).concat();
    frame.extend(crc32fast::hash(&frame).to_be_bytes());
    frame.extend(headers);
    frame.extend(payload.bytes());
    frame.extend(crc32fast::hash(&frame).to_be_bytes());
    frame
}

fn metadata(answer: &Answer) -> Value {
    let mut metadata = json!({"metrics": {"latencyMs": 1}});
    if let Some(usage) = answer.turn.reported_usage() {
        metadata["usage"] = json!({
            "inputTokens": usage.uncached(),
            "cacheReadInputTokens": usage.cached,
            "cacheWriteInputTokens": usage.cache_write,
            "outputTokens": usage.output,
            "totalTokens": usage.input + usage.output,
        });
    }
    // Only a prompt router says which model answered.
    if let Some(model) = &answer.turn.model {
        metadata["trace"] = json!({"promptRouter": {"invokedModelId": model}});
    }
    metadata
}

fn blocks(answer: &Answer) -> Vec<Block> {
    let reasoning = answer.turn.reasoning.iter().map(|text| {
        let whole = json!({"reasoningText": {"text": text, "signature": Turn::SIGNATURE}});
        let [first, second] = halves(text).map(|half| json!({"text": half}));
        let deltas = [first, second, json!({"signature": Turn::SIGNATURE})];
        let wrap = |content| json!({"reasoningContent": content});
        Block(wrap(whole), None, deltas.map(wrap).into())
    });
    let text = answer.turn.text.iter();
    let text = text.map(|text| {
        Block(json!({"text": text}), None, halves(text).map(|half| json!({"text": half})).into())
    });
    let calls = answer.calls().map(|(id, name, arguments)| {
        Block(
            json!({"toolUse": {"toolUseId": id, "name": name, "input": parsed(arguments)}}),
            Some(json!({"toolUse": {"toolUseId": id, "name": name}})),
            halves(arguments).map(|half| json!({"toolUse": {"input": half}})).into(),
        )
    });
    reasoning.chain(text).chain(calls).collect()
}

fn stop(answer: &Answer) -> &'static str {
    answer.stop("end_turn", "tool_use", "max_tokens")
}
