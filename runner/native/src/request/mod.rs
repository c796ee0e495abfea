//! A conversation, and the request that carries it in each protocol.
//!
//! Messages are only ever appended, and the model's own go back untouched. So reasoning keeps its signature,
//! and each request begins with the last, which is what a provider's cache needs.

mod chat;
mod converse;
mod form;
mod messages;
mod responses;

use examroom_models::Reply;
use examroom_policies::Protocol;
use examroom_suite::ToolSpec;
use serde_json::{Value, json};

pub(crate) use self::form::add_form;
use crate::{Effort, Settings};

/// For text that no provider has counted yet. Code takes a little more, so this errs toward compacting.
const BYTES_PER_TOKEN: u64 = 3;

pub(crate) struct Conversation<'a> {
    settings: &'a Settings,
    system: &'a str,
    tools: &'a [ToolSpec],
    cache_key: String,
    messages: Vec<Value>,
    /// The same in plain words.
    record: Vec<String>,
    /// The size of the last request that was answered, with its reply.
    known_tokens: u64,
    /// What was added since.
    new_bytes: u64,
}

/// A tool's result.
pub(crate) struct Answer {
    pub(crate) id: String,
    pub(crate) text: String,
    pub(crate) is_error: bool,
}

/// One protocol's way of putting things.
trait Dialect {
    /// Adds the user's words, to the last message if that is the user's too: some models need turns to alternate.
    fn add_words(&self, messages: &mut Vec<Value>, text: &str) {
        match last_user_content(messages) {
            Some(Value::String(content)) => content.extend(["\n\n", text]),
            _ => messages.push(json!({ "role": "user", "content": text })),
        }
    }

    fn add_answers(&self, messages: &mut Vec<Value>, answers: &[Answer]);

    /// A field that is null or an empty list is left out afterwards.
    fn body(&self, conversation: &Conversation) -> Value;
}

impl<'a> Conversation<'a> {
    pub(crate) fn new(
        settings: &'a Settings,
        system: &'a str,
        tools: &'a [ToolSpec],
        cache_key: &str,
        first: String,
    ) -> Self {
        let size = |tool: &ToolSpec| tool.description.len() + tool.parameters.to_string().len();
        let new_bytes = (system.len() + tools.iter().map(size).sum::<usize>()) as u64;
        let (cache_key, messages, record) = (cache_key.into(), Vec::new(), Vec::new());
        let mut this =
            Self { settings, system, tools, cache_key, messages, record, known_tokens: 0, new_bytes };
        this.add_words(first);
        this
    }

    pub(crate) fn add_words(&mut self, text: String) {
        self.dialect().add_words(&mut self.messages, &text);
        self.note(text);
    }

    pub(crate) fn add_turn(&mut self, reply: Reply, answers: Vec<Answer>) {
        self.messages.extend(reply.replay);
        self.dialect().add_answers(&mut self.messages, &answers);
        let calls = reply.tool_calls.iter().map(|call| format!("\n> {} {}", call.name, call.arguments));
        self.note(format!("Agent: {}{}", reply.text, calls.collect::<String>()));
        let counted = reply.usage.map(|usage| usage.input.saturating_add(usage.output));
        (self.known_tokens, self.new_bytes) = (counted.unwrap_or(self.tokens()), 0);
        answers.into_iter().for_each(|answer| self.note(format!("Result: {}", answer.text)));
    }

    pub(crate) fn body(&self) -> Value {
        let mut body = self.dialect().body(self);
        if let Some(fields) = body.as_object_mut() {
            fields
                .retain(|_, value| !value.is_null() && value.as_array().is_none_or(|list| !list.is_empty()));
        }
        body
    }

    /// The next request's size: the provider's count so far, and an estimate of the rest.
    pub(crate) fn tokens(&self) -> u64 {
        self.known_tokens.saturating_add(self.new_bytes / BYTES_PER_TOKEN)
    }

    pub(crate) fn known_tokens(&self) -> u64 {
        self.known_tokens
    }

    pub(crate) fn record(&self) -> &[String] {
        &self.record
    }

    fn note(&mut self, entry: String) {
        self.new_bytes += entry.len() as u64;
        self.record.push(entry);
    }

    fn dialect(&self) -> &'static dyn Dialect {
        match self.settings.protocol {
            Protocol::OpenaiChat => &chat::Chat,
            Protocol::OpenaiResponses => &responses::Responses,
            Protocol::AnthropicMessages => &messages::Messages,
            Protocol::BedrockConverse => &converse::Converse,
        }
    }

    fn each_tool(&self, declare: impl Fn(&ToolSpec) -> Value) -> Vec<Value> {
        self.tools.iter().map(declare).collect()
    }
}

pub(crate) fn takes_thinking_budget(settings: &Settings) -> bool {
    match settings.protocol {
        Protocol::AnthropicMessages => true,
        Protocol::BedrockConverse => converse::is_anthropic(settings),
        Protocol::OpenaiChat => chat::is_openrouter(settings),
        Protocol::OpenaiResponses => false,
    }
}

fn level(settings: &Settings) -> Option<&'static str> {
    match settings.effort {
        Some(Effort::Level(level)) => Some(level),
        _ => None,
    }
}

fn is_at(settings: &Settings, domain: &str) -> bool {
    let host = settings.url.host().to_string();
    host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

/// For the protocols whose messages are lists of blocks.
fn add_user_blocks(messages: &mut Vec<Value>, blocks: Vec<Value>) {
    match last_user_content(messages).and_then(Value::as_array_mut) {
        Some(content) => content.extend(blocks),
        None => messages.push(json!({ "role": "user", "content": blocks })),
    }
}

fn last_user_content(messages: &mut [Value]) -> Option<&mut Value> {
    messages.last_mut().filter(|message| message["role"] == "user")?.get_mut("content")
}

/// Moves the messages into a body, where `json!` would copy them.
fn with_messages(mut body: Value, field: &str, messages: Vec<Value>) -> Value {
    body[field] = Value::Array(messages);
    body
}

#[cfg(test)]
mod tests;
