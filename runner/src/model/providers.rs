//! The providers that have a name.

use examroom_grader::Fault;
use examroom_policies::{ModelKey, Protocol, printable};

use Protocol::{AnthropicMessages, BedrockConverse, OpenaiChat, OpenaiResponses};

const REGION: &str = "{region}";

#[derive(Clone, Copy, Debug)]
pub(super) struct Provider {
    pub(super) name: &'static str,
    /// The best comes first.
    pub(super) protocols: &'static [Protocol],
    url: Option<&'static str>,
    key_env: Option<&'static str>,
}

/// A protocol's own name stands for any server that speaks it, to which no vendor's key is sent unasked.
const PROVIDERS: [Provider; 12] = [
    vendor("openai", &[OpenaiResponses, OpenaiChat], "https://api.openai.com/v1", "OPENAI_API_KEY"),
    vendor("anthropic", &[AnthropicMessages], "https://api.anthropic.com", "ANTHROPIC_API_KEY"),
    vendor(
        "bedrock",
        &[BedrockConverse],
        "https://bedrock-runtime.{region}.amazonaws.com",
        "AWS_BEARER_TOKEN_BEDROCK",
    ),
    vendor("fireworks", &[OpenaiChat], "https://api.fireworks.ai/inference/v1", "FIREWORKS_API_KEY"),
    vendor("openrouter", &[OpenaiChat], "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    server("vllm", LOCAL, Some("http://127.0.0.1:8000/v1")),
    server("ollama", LOCAL, Some("http://127.0.0.1:11434/v1")),
    server("llama.cpp", LOCAL, Some("http://127.0.0.1:8080/v1")),
    server("openai-chat", &[OpenaiChat], None),
    server("openai-responses", &[OpenaiResponses], None),
    server("anthropic-messages", &[AnthropicMessages], None),
    server("bedrock-converse", &[BedrockConverse], None),
];
const LOCAL: &[Protocol] = &[OpenaiChat, OpenaiResponses, AnthropicMessages];

/// Reads one of the operator's variables.
pub(super) type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

/// The name of each provider that has an address, and the variable that holds its key if it needs one.
pub fn providers() -> impl Iterator<Item = (&'static str, Option<&'static str>)> {
    PROVIDERS.into_iter().filter(|it| it.url.is_some()).map(|it| (it.name, it.key_env))
}

impl Provider {
    /// Whatever is at a URL that was given with no provider.
    pub(super) const UNNAMED: Self =
        server("that URL", &[OpenaiChat, OpenaiResponses, AnthropicMessages, BedrockConverse], None);

    pub(super) fn named(name: &str) -> Result<Self, Fault> {
        PROVIDERS.into_iter().find(|provider| provider.name == name).ok_or_else(|| {
            let (name, names) = (printable(name), PROVIDERS.map(|provider| provider.name).join(", "));
            Fault::input(format_args!("there is no model provider `{name}`; choose from {names}"))
        })
    }

    pub(super) fn url(&self, variables: Variables) -> Option<String> {
        let url = self.url?;
        if url.contains(REGION) { Some(url.replace(REGION, &region(variables)?)) } else { Some(url.into()) }
    }

    /// What to do when neither it nor the policy gives a URL.
    pub(super) fn advice(&self) -> String {
        match (self.name, self.url) {
            (name, _) if name == Self::UNNAMED.name => {
                "no model provider is named; pass --model-provider or --model-base-url, or give the policy a \
                 [[network.model]]"
                    .into()
            }
            (name, Some(_)) => format!("{name} needs a region; set AWS_REGION, or pass --model-base-url"),
            (name, None) => format!("{name} has no address of its own; pass --model-base-url"),
        }
    }

    /// A server on this machine needs no key, and gets one only if it is set.
    pub(super) fn key(&self, is_local: bool, variables: Variables) -> ModelKey {
        let Some(name) = self.key_env else { return ModelKey::None };
        let can_sign = self.protocols == [BedrockConverse] && variables("AWS_ACCESS_KEY_ID").is_some();
        match (variables(name), region(variables)) {
            (None, Some(region)) if can_sign => ModelKey::Aws { region },
            (None, _) if is_local => ModelKey::None,
            _ => ModelKey::Env(name.into()),
        }
    }
}

/// It becomes part of a host's name.
fn region(variables: Variables) -> Option<String> {
    let region = variables("AWS_REGION").or_else(|| variables("AWS_DEFAULT_REGION"))?;
    region.chars().all(|c| c.is_ascii_alphanumeric() || c == '-').then_some(region)
}

const fn vendor(
    name: &'static str,
    protocols: &'static [Protocol],
    url: &'static str,
    key: &'static str,
) -> Provider {
    Provider { name, protocols, url: Some(url), key_env: Some(key) }
}

const fn server(name: &'static str, protocols: &'static [Protocol], url: Option<&'static str>) -> Provider {
    Provider { name, protocols, url, key_env: None }
}
