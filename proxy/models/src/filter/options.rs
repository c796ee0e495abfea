//! The keys of a body. Each provider has its own switch for search, so only known keys pass.

use examroom_policies::Protocol;
use serde_json::{Map, Value};

use super::{Filter, Objection, Why, note};
use crate::json::{list, quote, text};

#[rustfmt::skip]
const CHAT: &[&str] = &[
    "model", "messages", "stream", "stream_options", "tools", "tool_choice", "parallel_tool_calls", "functions",
    "function_call", "max_tokens", "max_completion_tokens", "temperature", "top_p", "n", "stop", "seed",
    "frequency_penalty", "presence_penalty", "logit_bias", "logprobs", "top_logprobs", "response_format",
    "reasoning_effort", "verbosity", "prediction", "modalities", "audio", "metadata", "store", "user",
    "safety_identifier", "service_tier", "prompt_cache_key", "prompt_cache_options", "prompt_cache_retention",
    // Those of compatible servers.
    "top_k", "min_p", "min_tokens", "repetition_penalty", "repeat_penalty", "reasoning", "reasoning_format",
    "reasoning_history", "include_reasoning", "thinking", "enable_thinking", "chat_template_kwargs", "cache_prompt",
    "cache_control", "usage", "provider",
];
#[rustfmt::skip]
const RESPONSES: &[&str] = &[
    "model", "input", "instructions", "stream", "stream_options", "tools", "tool_choice", "parallel_tool_calls",
    "max_output_tokens", "max_tool_calls", "temperature", "top_p", "top_logprobs", "text", "reasoning", "include",
    "truncation", "context_management", "previous_response_id", "metadata", "client_metadata", "store", "user",
    "safety_identifier", "service_tier", "prompt_cache_key", "prompt_cache_options", "prompt_cache_retention",
];
#[rustfmt::skip]
const MESSAGES: &[&str] = &[
    "model", "messages", "system", "stream", "tools", "tool_choice", "max_tokens", "temperature", "top_p", "top_k",
    "stop_sequences", "thinking", "output_config", "output_format", "context_management", "cache_control",
    "metadata", "service_tier", "speed", "inference_geo", "compaction",
];
#[rustfmt::skip]
const CONVERSE: &[&str] = &[
    "messages", "system", "toolConfig", "inferenceConfig", "outputConfig", "additionalModelRequestFields",
    "additionalModelResponseFieldPaths", "guardrailConfig", "performanceConfig", "requestMetadata", "serviceTier",
];
#[rustfmt::skip]
pub(super) const MODEL_FIELDS: &[&str] = &[
    "tools", "tool_choice", "thinking", "output_config", "context_management", "anthropic_beta", "top_k",
    "inferenceConfig", "reasoningConfig", "reasoning_config", "reasoning_effort",
];

pub(super) fn known(protocol: Protocol) -> &'static [&'static str] {
    match protocol {
        Protocol::OpenaiChat => CHAT,
        Protocol::OpenaiResponses => RESPONSES,
        Protocol::AnthropicMessages => MESSAGES,
        Protocol::BedrockConverse => CONVERSE,
    }
}

impl Filter<'_> {
    pub(super) fn options(&mut self, body: &mut Map<String, Value>, known: &[&str]) -> Result<(), Objection> {
        for (key, value) in body.iter().filter(|(_, value)| is_set(value)) {
            let response = match key.as_str() {
                "previous_response_id" => value,
                "prompt_cache_options" => &value["comparison_response_id"],
                _ => &Value::Null,
            };
            if !response.is_null() && !self.own_ids.contains(text(response)) {
                return Err(Why::ForeignId.about(format!("`{key}` names a response from outside this trial")));
            }
            if !known.contains(&key.as_str()) {
                refuse_known(key, value)?;
                note(&mut self.removed.options, key);
            }
        }
        body.retain(|key, _| known.contains(&key.as_str()));
        Ok(())
    }
}

fn is_set(value: &Value) -> bool {
    !value.is_null() && *value != false && value.as_array().is_none_or(|items| !items.is_empty())
}

/// Dropping one of these would have the model answer as if it had looked.
fn refuse_known(key: &str, value: &Value) -> Result<(), Objection> {
    let (why, what) = match key {
        "mcp_servers" => (Why::RemoteMcp, "names servers for the provider to call"),
        "conversation" | "prompt" | "container" | "preset" | "promptVariables" => {
            (Why::ForeignId, "names something that the provider keeps from outside this trial")
        }
        "plugins" if list(value).iter().all(|plugin| plugin["id"] != "web") => return Ok(()),
        "plugins" | "data_sources" => (Why::SearchOption, "makes the provider search"),
        _ if key.contains("search") && !key.contains("beam") && !key.starts_with("disable") => {
            (Why::SearchOption, "makes the provider search")
        }
        _ => return Ok(()),
    };
    Err(why.about(format!("`{}` {what}", quote(key))))
}
