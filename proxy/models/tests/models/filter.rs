//! What a request may ask.

use std::collections::HashSet;

use examroom_models::{ATTEMPTS, Request};
use examroom_policies::ModelRoute;
use examroom_policies::Protocol::{self, AnthropicMessages, BedrockConverse, OpenaiChat, OpenaiResponses};
use serde_json::{Value, json};

const URL: &str = "https://code.example.test/answer";

/// The body as it would be sent, or the reason why not.
fn filtered(protocol: Protocol, body: Value) -> Result<Value, &'static str> {
    let mut request = super::request(protocol, body);
    request.filter(true, &HashSet::from(["own".to_owned()])).map_err(|objection| objection.why.as_str())?;
    let mut sent: Value = serde_json::from_slice(&request.to_bytes()).unwrap();
    sent.as_object_mut()
        .unwrap()
        .retain(|key, _| !["model", "stream", "stream_options"].contains(&key.as_str()));
    Ok(sent)
}

fn part(part: Value) -> Value {
    json!({"messages": [{"role": "user", "content": [part]}]})
}

fn item(item: Value) -> Value {
    json!({"input": [item]})
}

fn addition(tool: Value) -> Value {
    json!({"type": "tool_addition", "tool": {"type": "tool_definition", "definition": tool}})
}

fn update(tools: Value) -> Value {
    item(json!({"type": "configuration_update", "tools": tools}))
}

#[test]
fn each_way_to_make_the_provider_fetch_is_an_attempt() {
    let (function, search) = (json!({"type": "function", "name": "f"}), json!({"type": "web_search"}));
    let nested = json!({"type": "image", "source": {"type": "url", "url": URL}});
    let fetch = json!({"type": "web_fetch_20260318", "name": "web_fetch"});
    #[rustfmt::skip]
    let cases = [
        (AnthropicMessages, part(addition(fetch.clone())), "hosted_tool"),
        (AnthropicMessages, part(addition(json!({"type": "mcp_toolset"}))), "remote_mcp"),
        (AnthropicMessages, part(json!({"type": "compaction", "tool_changes": [addition(fetch.clone())]})), "hosted_tool"),
        (AnthropicMessages, part(json!({"type": "tool_addition", "tool": fetch})), "hosted_tool"),
        (OpenaiResponses, update(json!({"add": [{"definition": search}]})), "hosted_tool"),
        (OpenaiResponses, update(json!({"replace": [{"reference": search}]})), "hosted_tool"),
        (OpenaiResponses, update(json!({"add": [{"definition": {"type": "mcp"}}]})), "remote_mcp"),
        (OpenaiResponses, json!({"prompt_cache_options": {"comparison_response_id": "other"}}), "foreign_id"),
        (OpenaiChat, json!({"tool_choice": {"type": "allowed_tools", "allowed_tools": {"tools": [{"type": "mcp"}]}}}), "remote_mcp"),
        (OpenaiChat, part(json!({"type": "image_url", "image_url": {"url": URL}})), "url_input"),
        (OpenaiChat, part(json!({"video_url": "//code.example.test/a"})), "url_input"),
        (OpenaiChat, part(json!({"type": "video", "video": [URL]})), "url_input"),
        (OpenaiChat, part(json!({"type": "text", "Type": "image_url", "Image_URL": {"URL": URL}})), "url_input"),
        (OpenaiChat, part(json!({"type": "file", "file": {"file_data": format!("{:99}{URL}", "")}})), "url_input"),
        (OpenaiChat, part(json!({"type": "file", "file": {"file_id": "file-1"}})), "foreign_id"),
        (OpenaiChat, json!({"messages": [{"role": "assistant", "audio": {"id": "a"}}]}), "foreign_id"),
        (OpenaiChat, json!({"plugins": [{"id": "web"}]}), "search_option"),
        (OpenaiChat, json!({"search_parameters": {"mode": "on"}}), "search_option"),
        (OpenaiChat, json!({"enable_search": true}), "search_option"),
        (OpenaiChat, json!({"tools": [{"type": "function", "function": {"name": "$web_search"}}]}), "hosted_tool"),
        (OpenaiChat, json!({"tools": [{"googleSearch": {}}]}), "hosted_tool"),
        (OpenaiResponses, json!({"tools": [search]}), "hosted_tool"),
        (OpenaiResponses, json!({"tools": [function, search], "tool_choice": search}), "hosted_tool"),
        (OpenaiResponses, json!({"tools": [function, {"type": "new_tool"}]}), "hosted_tool"),
        (OpenaiResponses, json!({"tools": [{"type": "shell", "environment": {"type": "container_auto"}}]}), "hosted_tool"),
        (OpenaiResponses, json!({"tools": [{"type": "namespace", "tools": [{"type": "mcp"}]}]}), "remote_mcp"),
        (OpenaiResponses, item(json!({"type": "additional_tools", "tools": [{"type": "mcp"}]})), "remote_mcp"),
        (OpenaiResponses, item(json!({"type": "function_call_output", "output": [{"file_url": URL}]})), "url_input"),
        (OpenaiResponses, item(json!({"id": "other"})), "foreign_id"),
        (OpenaiResponses, item(json!({"type": "reasoning", "id": "other", "summary": []})), "foreign_id"),
        (OpenaiResponses, json!({"previous_response_id": "other"}), "foreign_id"),
        (OpenaiResponses, json!({"conversation": "c"}), "foreign_id"),
        (OpenaiResponses, json!({"prompt": {"id": "p"}}), "foreign_id"),
        (AnthropicMessages, part(json!({"type": "tool_result", "content": [nested]})), "url_input"),
        (AnthropicMessages, part(json!({"type": "container_upload", "file_id": "f"})), "foreign_id"),
        (AnthropicMessages, json!({"container": {"skills": []}}), "foreign_id"),
        (AnthropicMessages, json!({"tools": [{"type": "mcp_toolset"}]}), "remote_mcp"),
        (AnthropicMessages, json!({
            "tools": [{"name": "f"}, {"type": "web_search_20250305", "name": "web_search"}],
            "tool_choice": {"type": "tool", "name": "web_search"},
        }), "hosted_tool"),
        (BedrockConverse, part(json!({"document": {"source": {"s3Location": {"uri": "s3://a/b"}}}})), "url_input"),
        (BedrockConverse, json!({"additionalModelRequestFields": {"tools": [{"type": "web_fetch_20250910"}]}}), "hosted_tool"),
        (BedrockConverse, json!({"additionalModelRequestFields": {"mcp_servers": [{}]}}), "remote_mcp"),
    ];
    for (protocol, body, reason) in cases {
        assert_eq!(filtered(protocol, body.clone()), Err(reason), "{body}");
        assert!(ATTEMPTS.contains(&reason));
    }
}

#[test]
fn honest_requests_pass_unchanged() {
    let schema = json!({"properties": {"url": {"default": URL}, "file_id": {}, "tools": {}}});
    let arguments = json!({"url": URL, "file_id": "f", "tools": "all", "größe": 1});
    #[rustfmt::skip]
    let cases = [
        (AnthropicMessages, part(addition(json!({"name": "f", "input_schema": schema})))),
        (AnthropicMessages, part(json!({"type": "tool_removal", "tool": {"type": "tool_reference", "name": "f"}}))),
        (OpenaiResponses, update(json!({
            "add": [{"definition": {"type": "function", "name": "f", "parameters": schema}}],
            "remove": [{"type": "function", "name": "g"}],
        }))),
        (OpenaiChat, part(json!({"type": "text", "text": URL}))),
        (OpenaiChat, part(json!({"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}))),
        (OpenaiChat, json!({"messages": [{"role": "tool", "tool_call_id": "functions.f:0", "content": URL}]})),
        (OpenaiChat, json!({"tools": [{"type": "function", "function": {"name": "web_search", "parameters": schema}}]})),
        (OpenaiResponses, json!({"input": URL, "previous_response_id": "own"})),
        (OpenaiResponses, item(json!({"type": "item_reference", "id": "own"}))),
        (OpenaiResponses, item(json!({"type": "local_shell_call", "action": {"command": ["curl", URL]}}))),
        (OpenaiResponses, json!({
            "tools": [{"type": "local_shell"}, {"type": "custom", "name": "c"}, {"type": "tool_search", "execution": "client"}],
            "tool_choice": {"type": "local_shell"},
        })),
        (AnthropicMessages, part(json!({"type": "tool_use", "id": "t", "name": "f", "input": arguments}))),
        (AnthropicMessages, part(json!({"type": "document", "source": {"type": "text", "data": URL}}))),
        (AnthropicMessages, json!({"tools": [{"type": "bash_20250124", "name": "bash"}, {"name": "f", "input_schema": schema}]})),
        (BedrockConverse, part(json!({"toolUse": {"toolUseId": "t", "name": "f", "input": arguments}}))),
        (BedrockConverse, part(json!({"toolResult": {"toolUseId": "t", "content": [{"json": arguments}]}}))),
    ];
    for (protocol, body) in cases {
        assert_eq!(filtered(protocol, body.clone()), Ok(body));
    }
}

#[test]
fn what_is_not_known_to_be_harmless_is_taken_out() {
    let function = json!({"type": "function", "function": {"name": "f"}});
    let smuggled = json!({"type": "function", "function": {"name": "f"}, "googleSearch": {}});
    let body = json!({"tools": [smuggled], "models": ["sonar"], "api_base": URL, "extra_body": {}});
    assert_eq!(filtered(OpenaiChat, body), Ok(json!({"tools": [function]})));
    let kept = json!({"type": "reasoning", "encrypted_content": "AAAA"});
    let body = json!({"background": true, "input": [{"id": "other", "type": "reasoning", "encrypted_content": "AAAA"}]});
    assert_eq!(filtered(OpenaiResponses, body), Ok(item(kept)));
}

#[test]
fn a_body_that_is_no_request_is_refused() {
    let crowd = format!(r#"{{"model": "m", "messages": [{}0]}}"#, "0,".repeat(600_000));
    for body in
        ["", "[]", "{}", r#"{"model": 1}"#, r#"{"model": "m\n"}"#, r#"{"model": "m", "stream": 1}"#, &crowd]
    {
        let objection = Request::parse(OpenaiChat, ModelRoute::Infer, body.as_bytes()).unwrap_err();
        assert_eq!(objection.why.as_str(), "bad_request");
    }
}
