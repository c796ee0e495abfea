//! Replies, however their bytes are cut.

use examroom_models::{FailureKind, Head, MAX_EVENT, Reader, Stop, Usage};
use examroom_policies::Protocol::{self, AnthropicMessages, BedrockConverse, OpenaiChat, OpenaiResponses};
use serde_json::{Value, json};

fn start(protocol: Protocol, status: u16) -> Reader {
    Reader::new(protocol, Head { status, content_type: "", retry_after: None }, true, false)
}

fn events(all: &[Value]) -> String {
    all.iter().map(|event| format!(": ping\r\ndata: {event}\r\n\r\n")).collect()
}

/// Reads a stream a byte at a time. Each event must be passed on as soon as it is whole.
fn read(protocol: Protocol, stream: &str) -> Reader {
    let (mut reader, mut passed) = (start(protocol, 200), Vec::new());
    for (index, byte) in stream.bytes().enumerate() {
        passed.extend(reader.push(&[byte], &mut |_| ()).unwrap());
        assert!(passed.len() == index + 1 || !stream.as_bytes()[..=index].ends_with(b"\r\n\r\n"));
    }
    passed.extend(reader.end());
    assert_eq!(passed, stream.as_bytes());
    reader
}

#[test]
fn a_chat_stream_is_joined_and_can_be_replayed() {
    let delta =
        |delta: Value| json!({"model": "m-2", "choices": [{"index": 0, "delta": delta}], "usage": null});
    let thought = |text: &str, signature: &str| json!([{"type": "reasoning.text", "index": 0, "text": text, "signature": signature}]);
    let stream = events(&[
        delta(json!({"reasoning": "Hm", "reasoning_details": thought("Hm", "")})),
        delta(json!({"reasoning": "m", "reasoning_details": thought("m", "S"), "content": "Größe"})),
        delta(json!({"tool_calls": [{"id": "a", "function": {"name": "f", "arguments": "{\"x\""}}]})),
        delta(
            json!({"tool_calls": [{"function": {"arguments": ":1}"}}, {"id": "b", "function": {"name": "f", "arguments": "{"}}]}),
        ),
        json!({"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 2, "cost": 0.5}}),
    ]);
    assert!(!read(OpenaiChat, &stream).is_complete());
    let reader = read(OpenaiChat, &(stream + "data: [DONE]"));
    let reply = reader.reply();
    assert!(reader.is_complete());
    assert_eq!((&*reply.text, &*reply.reasoning, reply.stop), ("Größe", "Hmm", Stop::ToolCalls));
    assert_eq!(reply.usage, Some(Usage { input: 9, output: 2, cost_usd: Some(0.5), ..Usage::default() }));
    assert_eq!(reply.tool_calls.iter().map(|call| &*call.arguments).collect::<Vec<_>>(), ["{\"x\":1}", "{"]);
    assert_eq!(reply.replay[0]["reasoning_details"], thought("Hmm", "S"));
    assert_eq!(reply.replay[0]["tool_calls"][1]["function"]["arguments"], "{}");
}

#[test]
fn the_cache_counts_as_input_and_a_search_is_noticed() {
    let usage = json!({"input_tokens": 1, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 300, "output_tokens": 1});
    let stream = events(&[
        json!({"type": "message_start", "message": {"usage": usage, "content": []}}),
        json!({"type": "content_block_start", "index": 0, "content_block": {"type": "server_tool_use"}}),
        json!({"type": "message_delta", "delta": {"stop_reason": "max_tokens"}, "usage": {"output_tokens": 7, "input_tokens": null}}),
        json!({"type": "message_stop"}),
    ]);
    let reply = read(AnthropicMessages, &stream).reply();
    assert_eq!(
        reply.usage,
        Some(Usage { input: 321, output: 7, cached: Some(20), cache_write: Some(300), ..Usage::default() })
    );
    assert!(reply.has_searched && reply.stop == Stop::Length && reply.tool_calls.is_empty());
}

#[test]
fn events_of_any_shape_do_no_harm() {
    let kinds = [
        "message_start",
        "message_delta",
        "content_block_start",
        "content_block_delta",
        "response.output_item.done",
    ];
    for odd in [
        json!(null),
        json!(1),
        json!("a"),
        json!([1]),
        json!({"type": "tool_use"}),
        json!({"type": "function_call"}),
    ] {
        let delta =
            json!({"tool_calls": [odd, {"function": odd}], "reasoning_details": [odd, odd], "text": "a"});
        let event = |kind| json!({"type": kind, "message": odd, "delta": delta, "usage": odd, "content_block": odd, "item": odd, "choices": [{"delta": delta}]});
        for protocol in [OpenaiChat, OpenaiResponses, AnthropicMessages] {
            let reader = read(protocol, &(events(&kinds.map(event)) + &events(std::slice::from_ref(&odd))));
            assert!(!reader.is_complete() && reader.reply().usage.is_none());
        }
    }
}

#[test]
fn an_endless_event_and_a_corrupt_frame_end_the_reply() {
    let mut reader = start(OpenaiChat, 200);
    assert_eq!(reader.push(&vec![b'x'; MAX_EVENT], &mut |_| ()), Ok(Vec::new()));
    assert_eq!(reader.push(b"x", &mut |_| ()).unwrap_err().kind, FailureKind::Oversized);
    assert_eq!(
        start(BedrockConverse, 200).push(&[7; 16], &mut |_| ()).unwrap_err().kind,
        FailureKind::BrokenStream
    );
}

#[test]
fn errors_are_told_apart() {
    for (status, body, kind) in [
        (400, r#"{"error": {"message": "prompt is too long: 9 tokens > 8 maximum"}}"#, FailureKind::Overflow),
        (
            400,
            r#"{"error": {"message": "the request exceeds the available context size"}}"#,
            FailureKind::Overflow,
        ),
        (400, r#"{"error": {"message": "Your credit balance is too low"}}"#, FailureKind::Quota),
        (400, r#"{"message": "The provided model identifier is invalid."}"#, FailureKind::UnknownModel),
        (429, r#"{"message": "Too many tokens, please wait"}"#, FailureKind::RateLimit),
        (529, "<html>\u{1b}[2J", FailureKind::Server),
        (422, "", FailureKind::BadRequest),
    ] {
        let mut reader = start(OpenaiChat, status);
        reader.push(body.as_bytes(), &mut |_| ()).unwrap();
        reader.end();
        let failure = reader.failure().unwrap();
        assert_eq!((failure.kind, failure.status), (kind, Some(status)), "{body}");
        assert!(!failure.to_string().contains(char::is_control));
    }
}

#[test]
fn a_chat_stream_with_no_reply_or_a_failed_one_is_not_complete() {
    let ending = |reason: &str| events(&[json!({"choices": [{"delta": {}, "finish_reason": reason}]})]);
    for (stream, is_complete) in [(ending("stop"), true), (ending("error"), false), (String::new(), false)] {
        assert_eq!(read(OpenaiChat, &(stream + "data: [DONE]\n\n")).is_complete(), is_complete);
    }
}

#[test]
fn what_was_streamed_of_an_unfinished_item_is_part_of_the_reply() {
    let delta = |words: &str| json!({"type": "response.output_text.delta", "delta": words});
    let item = json!({"type": "message", "content": [{"text": "a"}]});
    let done = json!({"type": "response.output_item.done", "item": item});
    assert_eq!(read(OpenaiResponses, &events(&[delta("a"), done, delta("b")])).reply().text, "ab");
}

#[test]
fn commas_in_a_replys_words_do_not_hide_its_usage() {
    let outcome = |echo: String| {
        let body = format!(
            r#"{{"output": [], "usage": {{"input_tokens": 1, "output_tokens": 2}}, "echo": {echo}}}"#
        );
        let head = Head { status: 200, content_type: "application/json", retry_after: None };
        let mut reader = Reader::new(OpenaiResponses, head, false, false);
        reader.push(body.as_bytes(), &mut |_| ()).unwrap();
        reader.end();
        (reader.reply().usage.map(|usage| usage.output), reader.failure().map(|failure| failure.kind))
    };
    let many = "0,".repeat(600_000);
    assert_eq!(outcome(format!(r#""\"{many}""#)), (Some(2), None));
    assert_eq!(outcome(format!(r#"["\\", {many}0]"#)), (None, Some(FailureKind::Oversized)));
}
