//! Model rules.

use std::fs;

use examroom_policies::{
    Ceiling, Decision, Host, ModelKey, ModelRoute, ModelRule, Policy, Protocol, Request, UrlPath,
};

const CHAT: &str = "[[network.model]]\nprotocol = 'openai-chat'\nurl = 'https://llm.test/v1'\n";
const OPEN: &str = "[[network.allow]]\nhost = 'llm.test'\n";
const INFER: &str = "https://llm.test/v1/chat/completions";

fn load(body: &str) -> Result<Policy, String> {
    let file = tempfile::Builder::new().suffix(".toml").tempfile().unwrap();
    fs::write(&file, format!("version = 1\n{body}")).unwrap();
    Policy::load(&[file.path().display().to_string()], &[]).map_err(|error| error.to_string())
}

fn reason(policy: &Policy, method: &str, url: &str) -> &'static str {
    policy.explain(method, url).unwrap().reason
}

fn capped(user: &str, system: &str) -> Result<Policy, String> {
    let (mut policy, ceiling) = (load(user)?, Ceiling::parse("system", &format!("version = 1\n{system}")));
    ceiling.unwrap().apply(&mut policy).map(|()| policy).map_err(|error| error.to_string())
}

#[test]
fn an_allow_rule_does_not_reopen_a_models_host() {
    let (open, both) = (load(OPEN).unwrap(), load(&format!("{OPEN}{CHAT}")).unwrap());
    for (method, url) in [
        ("POST", "https://llm.test/v1/files"),
        ("POST", "https://llm.test/v1/responses"),
        ("GET", "https://llm.test/v1/chat/completions"),
        ("POST", "https://llm.test/v1/chat/completions/"),
        ("POST", "http://llm.test/v1/chat/completions"),
        ("GET", "https://llm.test/"),
    ] {
        assert_eq!(
            (reason(&open, method, url), reason(&both, method, url)),
            ("allowed", "model_route"),
            "{url}"
        );
    }
    assert_eq!(reason(&both, "POST", INFER), "allowed");
    assert_eq!(reason(&both, "GET", "https://llm.test/v1/models"), "allowed");
    assert_eq!(reason(&both.registries_only(), "POST", INFER), "no_rule");

    let (host, tunnel) = (Host::parse("llm.test").unwrap(), format!("{OPEN}tunnel = 'tls'\n"));
    assert!(matches!(load(&tunnel).unwrap().decide_tunnel(&host, 443), Some(Decision::Allow(_))));
    assert!(matches!(load(&(tunnel + CHAT)).unwrap().decide_tunnel(&host, 443), Some(Decision::Deny(_))));
}

#[test]
fn each_route_is_found_where_it_is_located() {
    let arn = ModelRoute::Converse { model: "arn:aws:bedrock:x:1:profile/a.b-v1:0".into(), stream: true };
    for (protocol, url, route, path) in [
        (Protocol::OpenaiChat, "/api/v1", ModelRoute::Infer, "/api/v1/chat/completions"),
        (Protocol::OpenaiResponses, "/v1/", ModelRoute::Compact, "/v1/responses/compact"),
        (Protocol::AnthropicMessages, "", ModelRoute::Count, "/v1/messages/count_tokens"),
        (Protocol::AnthropicMessages, "/v1", ModelRoute::Infer, "/v1/messages"),
        (
            Protocol::BedrockConverse,
            "",
            arn,
            "/model/arn%3Aaws%3Abedrock%3Ax%3A1%3Aprofile%2Fa.b-v1%3A0/converse-stream",
        ),
    ] {
        let rule =
            ModelRule::new("flags", protocol, &format!("https://llm.test{url}"), ModelKey::None).unwrap();
        assert_eq!(rule.locate(&route), ("POST", path.to_owned()));
        assert_eq!(rule.route("POST", path), Some(route));
    }
}

#[test]
fn a_search_enabled_model_must_be_listed() {
    let mut rule = load(CHAT).unwrap().network.models.remove(0);
    for id in [
        "gpt-4o-search-preview",
        "a/b:Online",
        "perplexity/r1",
        "o3-deep-research",
        "x_deep_research",
        "@preset/mine",
    ] {
        assert!(!rule.allows(id), "{id}");
    }
    assert!(rule.allows("nousresearch/hermes-4") && rule.allows("deepseek-r1"));
    rule.models = Some(vec!["sonar".into()]);
    assert!(rule.allows("sonar") && !rule.allows("deepseek-r1"));
}

#[test]
fn a_room_calls_a_model_on_loopback_by_a_name() {
    let policy = load(&CHAT.replace("https://llm.test", "http://127.0.0.1:8080")).unwrap();
    let url = policy.network.models[0].room_url();
    assert_eq!(reason(&policy, "POST", &format!("{url}/chat/completions")), "allowed");
    assert_eq!(reason(&policy, "POST", &format!("{url}/files")), "model_route");
    assert_eq!(reason(&policy, "GET", &format!("{}/models", url.replace("8080", "8081"))), "no_rule");
}

#[test]
fn a_key_is_not_sent_in_the_clear_by_mistake() {
    let plain = CHAT.replace("https", "http") + "key_env = 'KEY'\n";
    assert!(load(&plain).unwrap_err().contains("in the clear"));
    assert!(load(&format!("{plain}plain_http = true")).is_ok());
    assert!(load(&format!("{plain}upstream = '127.0.0.1:9'")).is_ok());
    assert!(
        load(&format!("{CHAT}aws_region = 'us-east-1'")).unwrap_err().contains("only `bedrock-converse`")
    );
}

#[test]
fn the_ceiling_holds_the_gateway_the_key_and_the_models() {
    assert_eq!(reason(&capped(OPEN, CHAT).unwrap(), "POST", INFER), "system_policy");
    assert_eq!(reason(&capped(CHAT, "").unwrap(), "POST", INFER), "system_policy");
    assert_eq!(reason(&capped(CHAT, OPEN).unwrap(), "POST", INFER), "allowed");

    let keyed = format!("{CHAT}key_env = 'KEY'\n");
    assert!(capped(&keyed, CHAT).unwrap_err().contains("KEY"));
    let policy = capped(&keyed, &format!("{keyed}models = ['a']")).unwrap();
    let (host, path) = (Host::parse("llm.test").unwrap(), UrlPath::parse("/v1/chat/completions").unwrap());
    let request = Request { host: &host, port: 443, tls: true, method: "POST", path: &path };
    let Decision::Allow(grant) = policy.decide(&request) else { panic!("refused") };
    assert!(grant.allows_model("a") && !grant.allows_model("b"));
}
