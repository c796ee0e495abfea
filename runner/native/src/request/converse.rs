//! Bedrock's Converse. It refuses what a model lacks, so the model's family decides what is sent.

use serde_json::{Value, json};

use super::{Answer, Conversation, Dialect, add_user_blocks, level, messages, with_messages};
use crate::Settings;

pub(super) struct Converse;

impl Dialect for Converse {
    fn add_words(&self, messages: &mut Vec<Value>, text: &str) {
        add_user_blocks(messages, vec![json!({ "text": text })]);
    }

    /// Only some families take a result's `status`, and an error's text says that it is one.
    fn add_answers(&self, messages: &mut Vec<Value>, answers: &[Answer]) {
        let block =
            |it: &Answer| json!({ "toolResult": { "toolUseId": it.id, "content": [{ "text": it.text }] } });
        add_user_blocks(messages, answers.iter().map(block).collect());
    }

    fn body(&self, conversation: &Conversation) -> Value {
        let settings = conversation.settings;
        let (mut system, mut all) =
            (vec![json!({ "text": conversation.system })], conversation.messages.clone());
        let point = || json!({ "cachePoint": { "type": "default" } });
        if is_anthropic(settings) || is_nova(settings) {
            system.push(point());
        }
        if is_anthropic(settings) {
            messages::cache_points(&mut all).for_each(|content| content.push(point()));
        }
        let tools = conversation.each_tool(|tool| {
            let schema = json!({ "json": tool.parameters });
            json!({ "toolSpec": { "name": tool.name, "description": tool.description, "inputSchema": schema } })
        });
        let most = is_anthropic(settings).then(|| messages::output_tokens(settings));
        let body = json!({
            "system": system,
            "toolConfig": (!tools.is_empty()).then(|| json!({ "tools": tools })),
            "inferenceConfig": most.or(settings.max_output_tokens).map(|most| json!({ "maxTokens": most })),
            "additionalModelRequestFields": reasoning(settings),
        });
        with_messages(body, "messages", all)
    }
}

pub(super) fn is_anthropic(settings: &Settings) -> bool {
    settings.model.contains("anthropic.")
}

fn is_nova(settings: &Settings) -> bool {
    settings.model.contains("amazon.nova")
}

fn reasoning(settings: &Settings) -> Option<Value> {
    if is_anthropic(settings) {
        return messages::thinking(settings);
    }
    Some(match level(settings)? {
        "none" if is_nova(settings) => json!({ "reasoningConfig": { "type": "disabled" } }),
        level if is_nova(settings) => {
            json!({ "reasoningConfig": { "type": "enabled", "maxReasoningEffort": level } })
        }
        level => json!({ "reasoning_effort": level }),
    })
}
