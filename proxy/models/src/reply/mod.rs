//! A reply in no protocol's terms.
//!
//! Each protocol's module folds a stream's events into the shape of a reply that was not streamed, and reads
//! that shape.

mod chat;
mod converse;
mod messages;
mod responses;

use std::collections::BTreeMap;

use examroom_policies::Protocol;
use serde_json::{Value, json};

use crate::Failure;
use crate::json::{quote, text};

/// The reason in the record of a reply that shows a search by the provider.
pub const SEARCHED: &str = "provider_searched";

/// What a model answered.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Reply {
    /// The model that answered, if the provider says.
    pub model: Option<String>,
    /// Its words.
    pub text: String,
    /// Its reasoning, as far as that is shown.
    pub reasoning: String,
    /// The tools that it wants run.
    pub tool_calls: Vec<ToolCall>,
    /// Why it ended.
    pub stop: Stop,
    /// The tokens, if the provider counted them.
    pub usage: Option<Usage>,
    /// What to add to the next request's `messages` or `input`. Arguments that are not a JSON object are `{}`.
    pub replay: Vec<Value>,
    /// The id by which a later request can go on from it.
    pub id: Option<String>,
    /// Whether the provider shortened the conversation.
    pub is_compaction: bool,
    /// Whether it shows that the provider searched, fetched or ran a tool of its own.
    pub has_searched: bool,
}

/// A model's wish to run a tool.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ToolCall {
    /// What the result must name.
    pub id: String,
    /// The tool.
    pub name: String,
    /// As the model wrote them, which need not be JSON.
    pub arguments: String,
}

/// Why a reply ended.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Stop {
    /// The model had no more to say.
    End,
    /// It waits for its tools' results.
    ToolCalls,
    /// It reached the limit on output, or the end of its context.
    Length,
    /// It, or a filter of the provider's, declined.
    Refusal,
    /// For another reason.
    #[default]
    Other,
}

/// The tokens of one call.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Usage {
    /// All that the model read, with `cached` and `cache_write`.
    pub input: u64,
    /// All that it wrote, with `reasoning`.
    pub output: u64,
    /// Input that came from the provider's cache.
    pub cached: Option<u64>,
    /// Input that went into it.
    pub cache_write: Option<u64>,
    /// Output spent on reasoning.
    pub reasoning: Option<u64>,
    /// The price, if the provider states it.
    pub cost_usd: Option<f64>,
}

/// A reply as far as it has come.
pub(crate) struct Draft {
    protocol: Protocol,
    /// The reply, but for its streamed blocks.
    whole: Value,
    /// Content blocks, output items or tool calls, by their index in the stream.
    blocks: BTreeMap<u64, Value>,
    /// What was streamed of an output item that is not yet done.
    unfinished: String,
    pub(crate) ids: Vec<String>,
    pub(crate) is_complete: bool,
}

impl Draft {
    pub(crate) fn new(protocol: Protocol) -> Self {
        Self {
            protocol,
            whole: json!({}),
            blocks: BTreeMap::new(),
            unfinished: String::new(),
            ids: Vec::new(),
            is_complete: false,
        }
    }

    /// Takes a reply that was not streamed.
    pub(crate) fn whole(&mut self, whole: Value) -> Result<(), Failure> {
        check_error(&whole)?;
        chat::check_finish(&whole)?;
        let content = match self.protocol {
            Protocol::OpenaiChat => &whole["choices"],
            Protocol::OpenaiResponses => &whole["output"],
            Protocol::AnthropicMessages => &whole["content"],
            Protocol::BedrockConverse => &whole["output"]["message"]["content"],
        };
        self.is_complete = content.is_array();
        self.ids.extend(responses::ids(&whole));
        self.whole = whole;
        Ok(())
    }

    pub(crate) fn event(&mut self, name: &str, event: Value) -> Result<(), Failure> {
        if name.ends_with("Exception") || event["type"] == "error" {
            return Err(Failure::of_event(name, &event));
        }
        check_error(&event)?;
        match self.protocol {
            Protocol::OpenaiChat => {
                chat::add(self, &event);
                return chat::check_finish(&event);
            }
            Protocol::OpenaiResponses => return responses::add(self, event),
            Protocol::AnthropicMessages => messages::add(self, &event),
            Protocol::BedrockConverse => converse::add(self, name, &event),
        }
        Ok(())
    }

    /// Takes `[DONE]`, which is no reply by itself.
    pub(crate) fn done(&mut self) {
        self.is_complete |= self.protocol == Protocol::OpenaiChat && self.whole.get("message").is_some();
    }

    /// Takes the orderly end of a stream. Some servers send no `[DONE]`.
    pub(crate) fn end(&mut self) {
        self.is_complete |= self.whole["finish_reason"].is_string();
    }

    pub(crate) fn reply(&self) -> Reply {
        let mut reply = match self.protocol {
            Protocol::OpenaiChat => chat::read(self),
            Protocol::OpenaiResponses => responses::read(self),
            Protocol::AnthropicMessages => messages::read(self),
            Protocol::BedrockConverse => converse::read(self),
        };
        let named = [&self.whole["model"], &self.whole["trace"]["promptRouter"]["invokedModelId"]];
        reply.model = named.into_iter().map(text).find(|model| !model.is_empty()).map(quote);
        if !reply.tool_calls.is_empty() && matches!(reply.stop, Stop::End | Stop::Other) {
            reply.stop = Stop::ToolCalls;
        }
        reply
    }

    fn block(&mut self, index: &Value) -> &mut Value {
        self.blocks.entry(index.as_u64().unwrap_or(0)).or_default()
    }

    /// The streamed blocks, or else those of the whole reply.
    fn blocks_or(&self, whole: &Value) -> Vec<Value> {
        match self.blocks.is_empty() {
            true => crate::json::list(whole).to_vec(),
            false => self.blocks.values().cloned().collect(),
        }
    }
}

impl ToolCall {
    fn new(id: &Value, name: &Value, arguments: &Value) -> Self {
        let arguments = match arguments {
            Value::String(raw) if !raw.is_empty() => raw.clone(),
            Value::Null | Value::String(_) => "{}".into(),
            parsed => parsed.to_string(),
        };
        Self { id: text(id).into(), name: text(name).into(), arguments }
    }

    /// The arguments, if they are a JSON object.
    pub(crate) fn object(&self) -> Option<Value> {
        crate::json::parse(self.arguments.as_bytes()).ok().filter(Value::is_object)
    }

    /// Servers fail on a conversation with broken arguments in it.
    fn replayed_text(&self) -> Value {
        if self.object().is_some() { self.arguments.as_str() } else { "{}" }.into()
    }

    fn replayed_object(&self) -> Value {
        self.object().unwrap_or(json!({}))
    }
}

impl Usage {
    /// Reads OpenAI's two spellings, in which the cache is counted in the input.
    fn inclusive(usage: &Value, input: &str, output: &str) -> Option<Self> {
        let detail = |side: &str, key: &str| usage[format!("{side}_details")][key].as_u64();
        Some(Self {
            input: usage[input].as_u64()?,
            output: usage[output].as_u64()?,
            cached: detail(input, "cached_tokens").or(usage["prompt_cache_hit_tokens"].as_u64()),
            cache_write: detail(input, "cache_write_tokens"),
            reasoning: detail(output, "reasoning_tokens"),
            cost_usd: usage["cost"].as_f64().filter(|cost| *cost >= 0.0),
        })
    }

    /// Reads counts in which the cache is apart from the input.
    fn exclusive([input, output, cached, cache_write]: [Option<u64>; 4]) -> Option<Self> {
        let input = [cached, cache_write].into_iter().flatten().fold(input?, u64::saturating_add);
        Some(Self { input, output: output?, cached, cache_write, ..Self::default() })
    }
}

/// Some providers report an error under the status 200.
fn check_error(body: &Value) -> Result<(), Failure> {
    if body["error"].is_null() {
        Ok(())
    } else {
        Err(Failure::of_event("", &json!({ "error": body["error"] })))
    }
}
