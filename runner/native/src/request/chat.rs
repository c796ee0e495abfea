//! Chat Completions, which many servers speak, each a little differently.

use serde_json::{Value, json};

use super::{Answer, Conversation, Dialect, is_at, level, messages, with_messages};
use crate::{Effort, Settings};

pub(super) struct Chat;

impl Dialect for Chat {
    fn add_answers(&self, messages: &mut Vec<Value>, answers: &[Answer]) {
        messages.extend(
            answers.iter().map(|it| json!({ "role": "tool", "tool_call_id": it.id, "content": it.text })),
        );
    }

    fn body(&self, conversation: &Conversation) -> Value {
        let settings = conversation.settings;
        let system = json!({ "role": "system", "content": conversation.system });
        let mut all = Vec::from_iter([system].into_iter().chain(conversation.messages.iter().cloned()));
        let mut body = json!({
            "tools": conversation.each_tool(|tool| json!({
                "type": "function",
                "function": { "name": tool.name, "description": tool.description, "parameters": tool.parameters },
            })),
        });
        // OpenAI's reasoning models refuse the older name, which is the only one that some servers know.
        let is_openai = is_at(settings, "openai.com") || is_at(settings, "azure.com");
        // Fireworks lowers a limit that does not fit, where others refuse the request.
        let is_fireworks = is_at(settings, "fireworks.ai");
        let most = settings.max_output_tokens.or(is_fireworks.then_some(messages::USUAL_OUTPUT_TOKENS));
        body[if is_openai { "max_completion_tokens" } else { "max_tokens" }] = most.into();
        if is_openai || is_fireworks {
            body[if is_openai { "prompt_cache_key" } else { "user" }] =
                conversation.cache_key.as_str().into();
        }
        match &settings.effort {
            Some(Effort::Tokens(tokens)) => body["reasoning"] = json!({ "max_tokens": tokens }),
            Some(Effort::Level(level)) if is_openrouter(settings) => {
                body["reasoning"] = json!({ "effort": level })
            }
            _ => body["reasoning_effort"] = level(settings).into(),
        }
        if is_openrouter(settings) && settings.model.starts_with("anthropic/") {
            for index in [0, all.len() - 1] {
                all[index]["content"] = json!([messages::cached_text(&all[index]["content"])]);
            }
        }
        with_messages(body, "messages", all)
    }
}

pub(super) fn is_openrouter(settings: &Settings) -> bool {
    is_at(settings, "openrouter.ai")
}
