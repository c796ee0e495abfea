//! Anthropic's Messages.

use serde_json::{Value, json};

use super::{Answer, Turn, halves, named_event, parsed};

/// A content block: whole, as it starts in a stream, and its deltas.
struct Block(Value, Value, Vec<Value>);

pub(super) fn whole(answer: &Answer) -> Value {
    let mut whole = start(answer);
    whole["content"] = blocks(answer).into_iter().map(|block| block.0).collect();
    whole["stop_reason"] = json!(stop(answer));
    if let Some(usage) = answer.turn.reported_usage() {
        whole["usage"]["output_tokens"] = json!(usage.output);
    }
    whole
}

pub(super) fn events(answer: &Answer) -> Vec<Vec<u8>> {
    let mut events =
        vec![json!({"type": "message_start", "message": start(answer)}), json!({"type": "ping"})];
    for (index, Block(_, empty, deltas)) in blocks(answer).into_iter().enumerate() {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": empty}));
        for delta in deltas {
            events.push(json!({"type": "content_block_delta", "index": index, "delta": delta}));
        }
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    let mut last =
        json!({"type": "message_delta", "delta": {"stop_reason": stop(answer), "stop_sequence": null}});
    if let Some(usage) = answer.turn.reported_usage() {
        last["usage"] = json!({"output_tokens": usage.output});
    }
    events.extend([last, json!({"type": "message_stop"})]);
    events.iter().map(named_event).collect()
}

pub(super) fn failure() -> Vec<u8> {
    named_event(&error("overloaded_error", "a scripted failure"))
}

pub(super) fn error(code: &str, message: &str) -> Value {
    json!({"type": "error", "error": {"type": code, "message": message}})
}

fn start(answer: &Answer) -> Value {
    let mut message = json!({
        "id": format!("msg_{}", answer.number), "type": "message", "role": "assistant", "model": answer.model,
        "content": [], "stop_reason": null, "stop_sequence": null,
    });
    if let Some(usage) = answer.turn.reported_usage() {
        message["usage"] = json!({
            "input_tokens": usage.uncached(),
            "cache_read_input_tokens": usage.cached,
            "cache_creation_input_tokens": usage.cache_write,
            "output_tokens": 1,
        });
    }
    message
}

fn blocks(answer: &Answer) -> Vec<Block> {
    let deltas = |kind: &str, key: &str, text: &str| {
        halves(text).map(|half| json!({"type": kind, key: half})).to_vec()
    };
    let thinking = answer.turn.reasoning.iter().map(|text| {
        let block = |text: &str, signature: &str| json!({"type": "thinking", "thinking": text, "signature": signature});
        let mut deltas = deltas("thinking_delta", "thinking", text);
        deltas.push(json!({"type": "signature_delta", "signature": Turn::SIGNATURE}));
        Block(block(text, Turn::SIGNATURE), block("", ""), deltas)
    });
    let text = answer.turn.text.iter().map(|text| {
        let block = |text: &str| json!({"type": "text", "text": text});
        Block(block(text), block(""), deltas("text_delta", "text", text))
    });
    let calls = answer.calls().map(|(id, name, arguments)| {
        let block = |input| json!({"type": "tool_use", "id": id, "name": name, "input": input});
        Block(
            block(parsed(arguments)),
            block(json!({})),
            deltas("input_json_delta", "partial_json", arguments),
        )
    });
    thinking.chain(text).chain(calls).collect()
}

fn stop(answer: &Answer) -> &'static str {
    answer.stop("end_turn", "tool_use", "max_tokens")
}
