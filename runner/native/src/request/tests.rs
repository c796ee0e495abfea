//! Where providers differ within a protocol. The URLs are only read.

use examroom_policies::RegistryUrl;

use super::*;
use crate::tests::settings;

fn body(protocol: Protocol, url: &str, model: &str, effort: &str) -> Value {
    let (url, model, effort) = (RegistryUrl::parse(url).unwrap(), model.into(), effort.parse().ok());
    let settings = Settings { protocol, url, model, effort, max_output_tokens: Some(9000), ..settings() };
    settings.check().unwrap();
    let mut body = Conversation::new(&settings, "system", &[], "key", "task".into()).body();
    if !body.to_string().contains("cache_control") {
        body.as_object_mut().unwrap().retain(|field, _| !["messages", "input"].contains(&field.as_str()));
    }
    body
}

#[test]
fn chat_servers_get_the_fields_that_they_know() {
    let chat = |url, model, effort| body(Protocol::OpenaiChat, url, model, effort);
    assert_eq!(chat("https://notopenai.com", "m", ""), json!({"max_tokens": 9000}));
    assert_eq!(
        chat("https://api.openai.com/v1", "m", "low"),
        json!({"max_completion_tokens": 9000, "prompt_cache_key": "key", "reasoning_effort": "low"})
    );
    assert_eq!(
        chat("https://openrouter.ai/api/v1", "acme/m", "low"),
        json!({"max_tokens": 9000, "reasoning": {"effort": "low"}})
    );
    let marked = chat("https://openrouter.ai/api/v1", "anthropic/m", "2000");
    assert_eq!(marked["reasoning"], json!({"max_tokens": 2000}));
    assert_eq!(marked["messages"][1]["content"][0]["cache_control"]["type"], "ephemeral");
}

#[test]
fn reasoning_is_not_asked_of_a_model_that_has_none() {
    let include =
        |model| body(Protocol::OpenaiResponses, "https://llm.example.test", model, "")["include"].clone();
    assert_eq!([include("gpt-5"), include("gpt-4.1")], [json!(["reasoning.encrypted_content"]), Value::Null]);
}

#[test]
fn bedrock_gets_what_the_models_family_takes() {
    for (model, effort, fields, is_cached) in [
        ("us.anthropic.m", "2000", json!({"thinking": {"type": "enabled", "budget_tokens": 2000}}), true),
        ("us.anthropic.m", "none", json!({"thinking": {"type": "disabled"}}), true),
        (
            "us.amazon.nova-m",
            "low",
            json!({"reasoningConfig": {"type": "enabled", "maxReasoningEffort": "low"}}),
            true,
        ),
        ("openai.m", "low", json!({"reasoning_effort": "low"}), false),
    ] {
        let body = body(Protocol::BedrockConverse, "https://llm.example.test", model, effort);
        assert_eq!(body["additionalModelRequestFields"], fields);
        assert_eq!(body.to_string().contains("cachePoint"), is_cached);
    }
}
