//! OpenAI's Responses, with nothing stored at the provider.

use serde_json::{Value, json};

use super::{Answer, Conversation, Dialect, level, with_messages};

pub(super) struct Responses;

impl Dialect for Responses {
    fn add_answers(&self, messages: &mut Vec<Value>, answers: &[Answer]) {
        let item =
            |it: &Answer| json!({ "type": "function_call_output", "call_id": it.id, "output": it.text });
        messages.extend(answers.iter().map(item));
    }

    fn body(&self, conversation: &Conversation) -> Value {
        let settings = conversation.settings;
        // A strict schema, which is the default here, could have no optional argument.
        let tools = conversation.each_tool(|tool| {
            json!({
                "type": "function",
                "name": tool.name,
                "description": tool.description,
                "parameters": tool.parameters,
                "strict": false,
            })
        });
        let body = json!({
            "instructions": conversation.system,
            "tools": tools,
            "store": false,
            "include": may_reason(&settings.model).then_some(["reasoning.encrypted_content"]),
            "reasoning": level(settings).map(|level| json!({ "effort": level })),
            "max_output_tokens": settings.max_output_tokens,
            "prompt_cache_key": conversation.cache_key,
        });
        with_messages(body, "input", conversation.messages.clone())
    }
}

/// OpenAI's older models refuse a request for reasoning that they do not have.
fn may_reason(model: &str) -> bool {
    !["gpt-3", "gpt-4", "chatgpt-4"].iter().any(|family| model.starts_with(family))
}
