//! Anthropic's Messages.

use serde_json::{Value, json};

use super::{Answer, Conversation, Dialect, add_user_blocks, with_messages};
use crate::{Effort, Settings};

/// The protocol demands a limit, and all of Anthropic's current models take this one.
pub(super) const USUAL_OUTPUT_TOKENS: u64 = 32_000;

pub(super) struct Messages;

impl Dialect for Messages {
    fn add_words(&self, messages: &mut Vec<Value>, text: &str) {
        add_user_blocks(messages, vec![json!({ "type": "text", "text": text })]);
    }

    fn add_answers(&self, messages: &mut Vec<Value>, answers: &[Answer]) {
        let block = |it: &Answer| json!({ "type": "tool_result", "tool_use_id": it.id, "content": it.text, "is_error": it.is_error });
        add_user_blocks(messages, answers.iter().map(block).collect());
    }

    fn body(&self, conversation: &Conversation) -> Value {
        let mut messages = conversation.messages.clone();
        for block in cache_points(&mut messages).filter_map(|content| content.last_mut()) {
            block["cache_control"] = cache_control();
        }
        let mut body = thinking(conversation.settings).unwrap_or_default();
        body["max_tokens"] = output_tokens(conversation.settings).into();
        body["system"] = json!([cached_text(&conversation.system.into())]);
        body["tools"] = Value::Array(conversation.each_tool(
            |tool| json!({ "name": tool.name, "description": tool.description, "input_schema": tool.parameters }),
        ));
        with_messages(body, "messages", messages)
    }
}

/// The content of the user's last two messages. The cache is written at the last, and read at the one before:
/// a provider looks back only 20 blocks from a mark.
pub(super) fn cache_points(messages: &mut [Value]) -> impl Iterator<Item = &mut Vec<Value>> {
    let own = messages.iter_mut().rev().filter(|message| message["role"] == "user");
    own.take(2).filter_map(|message| message.get_mut("content")?.as_array_mut())
}

pub(super) fn cached_text(text: &Value) -> Value {
    json!({ "type": "text", "text": text, "cache_control": cache_control() })
}

pub(super) fn thinking(settings: &Settings) -> Option<Value> {
    Some(match settings.effort.as_ref()? {
        Effort::Level("none") => json!({ "thinking": { "type": "disabled" } }),
        Effort::Level(level) => {
            let level = if *level == "minimal" { "low" } else { level };
            json!({ "thinking": { "type": "adaptive" }, "output_config": { "effort": level } })
        }
        Effort::Tokens(tokens) => json!({ "thinking": { "type": "enabled", "budget_tokens": tokens } }),
    })
}

pub(super) fn output_tokens(settings: &Settings) -> u64 {
    settings.max_output_tokens.unwrap_or(match settings.effort {
        Some(Effort::Tokens(budget)) => USUAL_OUTPUT_TOKENS.max(budget + USUAL_OUTPUT_TOKENS / 4),
        _ => USUAL_OUTPUT_TOKENS,
    })
}

fn cache_control() -> Value {
    json!({ "type": "ephemeral" })
}
