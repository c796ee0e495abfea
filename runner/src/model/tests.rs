//! Decisions alone: nothing here opens a connection.

use super::*;

const ALL: &[Protocol] = Provider::UNNAMED.protocols;

fn wish(provider: &str, base_url: &str, id: &str) -> ModelWish {
    let given = |text: &str| Some(text.to_owned()).filter(|text| !text.is_empty());
    ModelWish { provider: given(provider), base_url: given(base_url), id: given(id), ..ModelWish::default() }
}

/// The rule's protocol, URL and key, or the refusal.
fn choose(wish: &ModelWish, rules: &[ModelRule], set: &[(&str, &str)]) -> String {
    let variables = |name: &str| set.iter().find(|(own, _)| *own == name).map(|(_, value)| value.to_string());
    match wish.rule(rules, ALL, None, &variables) {
        Ok(rule) => format!("{} {} {:?}", rule.protocol, rule.url, rule.key),
        Err(fault) => fault.message,
    }
}

fn listed(url: &str, model: &str) -> ModelRule {
    let rule = ModelRule::new("file", Protocol::OpenaiChat, url, ModelKey::Env("OWN".into())).unwrap();
    ModelRule { models: Some(vec![model.into()]), ..rule }
}

#[test]
fn a_name_stands_for_a_protocol_an_address_and_a_key() {
    for (provider, url, expected) in [
        ("openai", "", r#"openai-responses https://api.openai.com/v1 Env("OPENAI_API_KEY")"#),
        ("anthropic", "", r#"anthropic-messages https://api.anthropic.com Env("ANTHROPIC_API_KEY")"#),
        ("ollama", "", "openai-chat http://127.0.0.1:11434/v1 None"),
        ("openai", "http://localhost:9/v1", "openai-responses http://localhost:9/v1 None"),
        ("", "https://llm.example.test/v1/", "openai-chat https://llm.example.test/v1 None"),
    ] {
        assert_eq!(choose(&wish(provider, url, "m"), &[], &[]), expected);
    }
}

#[test]
fn a_vendors_key_goes_to_another_server_only_under_the_vendors_name() {
    let (set, url) = ([("OPENAI_API_KEY", "k")], "https://llm.example.test");
    assert!(choose(&wish("openai", url, "m"), &[], &set).ends_with(r#"Env("OPENAI_API_KEY")"#));
    assert!(choose(&wish("openai-responses", url, "m"), &[], &set).ends_with("None"));
    assert!(choose(&wish("", url, "m"), &[], &set).ends_with("None"));
}

#[test]
fn bedrock_takes_a_region_and_either_kind_of_key() {
    let (bedrock, region) = (wish("bedrock", "", "m"), ("AWS_REGION", "eu-west-1"));
    let signed = choose(&bedrock, &[], &[region, ("AWS_ACCESS_KEY_ID", "a")]);
    assert!(signed.ends_with(r#"runtime.eu-west-1.amazonaws.com Aws { region: "eu-west-1" }"#), "{signed}");
    assert!(choose(&bedrock, &[], &[region]).ends_with(r#"Env("AWS_BEARER_TOKEN_BEDROCK")"#));
    assert!(choose(&bedrock, &[], &[("AWS_REGION", "x.example.test/")]).contains("set AWS_REGION"));
}

#[test]
fn the_policys_rule_for_the_model_is_used_unless_flags_name_another() {
    let rules = [listed("https://one.example.test/v1", "a"), listed("https://two.example.test/v1", "b")];
    let chosen = |provider, url, id| choose(&wish(provider, url, id), &rules, &[]);
    assert_eq!(chosen("", "", "b"), r#"openai-chat https://two.example.test/v1 Env("OWN")"#);
    assert_eq!(chosen("vllm", "", "c"), "openai-chat http://127.0.0.1:8000/v1 None");
    let other = "https://one.example.test/other";
    assert_eq!(chosen("openai-responses", other, "a"), format!(r#"openai-responses {other} Env("OWN")"#));
    for refused in [chosen("", "", "c"), chosen("openai", other, "b")] {
        assert!(refused.contains("the policy excludes the model"), "{refused}");
    }
}

#[test]
fn an_agent_gets_a_protocol_that_it_speaks() {
    let rule = |provider, speaks| wish(provider, "", "").rule(&[], &[speaks], Some("openai"), &|_| None);
    assert_eq!(rule("", Protocol::OpenaiChat).unwrap().protocol, Protocol::OpenaiChat);
    assert!(
        rule("anthropic", Protocol::OpenaiChat).unwrap_err().message.contains("cannot talk to anthropic")
    );
}
