//! The `[models]` section of Kai's config.

use std::env;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use examroom_suite::given::{bad, read_toml};
use examroom_suite::{Answer, Council, Fault, Key, Manner, ModelChoice, NoAnswer, Question};
use serde_json::{Value, json};
use url::{Host, Url};

use crate::text::{list, read_yaml, words};

const CANNED: &str = "FakeListChatModel";
const PROVIDERS: &str =
    "ChatOpenAI, AzureChatOpenAI, ChatOllama, ChatBedrock, ChatGoogleGenerativeAI or ChatDeepSeek";
/// Kai's `llm_retries`, which counts the first try.
const TRIES: f64 = 5.0;

#[derive(Default)]
pub(crate) struct Config {
    pub(crate) choice: ModelChoice,
    pub(crate) manner: Manner,
    /// What to answer in place of a model.
    pub(crate) responses: Vec<String>,
}

/// Gives a config's responses in turn.
pub(crate) struct Canned {
    members: [String; 1],
    responses: Vec<String>,
    next: AtomicUsize,
}

/// The file, over the variables that Kai would read.
struct Settings<'a> {
    models: &'a Value,
    variable: &'a dyn Fn(&str) -> Option<String>,
}

impl Config {
    pub(crate) fn read(path: &Path) -> Result<Self, Fault> {
        let file: Value = if path
            .extension()
            .is_some_and(|it| it.eq_ignore_ascii_case("yaml") || it.eq_ignore_ascii_case("yml"))
        {
            read_yaml(path, "Kai's config")?
        } else {
            // The lines after the first show the file, which may hold a key.
            read_toml(path).map_err(|fault| Fault::input(fault.message.lines().next().unwrap_or_default()))?
        };
        let variable = |name: &str| env::var(name).ok().filter(|value| !value.is_empty());
        Settings { models: &file["models"], variable: &variable }.config().map_err(|why| bad(path, why))
    }
}

impl Settings<'_> {
    fn config(&self) -> Result<Config, String> {
        let provider = self
            .text(&["provider"])
            .ok_or(format!("it needs a [models] section whose `provider` is {PROVIDERS}"))?;
        if provider == CANNED {
            let responses = Vec::from_iter(
                list(&self.models["args"]["responses"]).iter().filter_map(words).map(Into::into),
            );
            return match responses.is_empty() {
                true => Err(format!("{CANNED} needs a list of `responses` in [models.args]")),
                false => Ok(Config { responses, ..Config::default() }),
            };
        }
        let url = self.text(&["args.base_url", "args.openai_api_base", "args.api_base", "args.endpoint_url"]);
        let variable = |name: &str| (self.variable)(name);
        let under =
            |url: String, path: &str| format!("{}{path}", url.trim_end_matches('/').trim_end_matches(path));
        let (protocol, url, key_env, model, temperature) = match &*provider {
            "ChatOpenAI" => {
                let url = url.or_else(|| variable("OPENAI_API_BASE")).or_else(|| variable("OPENAI_BASE_URL"));
                let url = url.unwrap_or("https://api.openai.com/v1".into());
                ("openai-chat", Some(url), Some("OPENAI_API_KEY"), Some("gpt-3.5-turbo"), 0.1)
            }
            "AzureChatOpenAI" => {
                let url = self.text(&["args.azure_endpoint"]).or_else(|| variable("AZURE_OPENAI_ENDPOINT"));
                let url = under(
                    url.ok_or("AzureChatOpenAI needs `azure_endpoint` in [models.args]")?,
                    "/openai/v1",
                );
                ("openai-chat", Some(url), Some("AZURE_OPENAI_API_KEY"), None, 0.1)
            }
            "ChatDeepSeek" => {
                let url = url.unwrap_or("https://api.deepseek.com".into());
                ("openai-chat", Some(url), Some("DEEPSEEK_API_KEY"), Some("deepseek-chat"), 0.0)
            }
            "ChatGoogleGenerativeAI" => {
                let url = url.unwrap_or("https://generativelanguage.googleapis.com/v1beta/openai".into());
                ("openai-chat", Some(url), Some("GOOGLE_API_KEY"), Some("gemini-pro"), 0.7)
            }
            "ChatOllama" => ("ollama", url.map(|url| under(url, "/v1")), None, Some("mistral"), 0.1),
            "ChatBedrock" => {
                let region = self.text(&["args.region_name"]);
                if region
                    .as_ref()
                    .is_some_and(|it| !it.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'))
                {
                    return Err("`region_name` is no region".into());
                }
                let url =
                    url.or(region.map(|region| format!("https://bedrock-runtime.{region}.amazonaws.com")));
                ("bedrock", url, None, Some("meta.llama3-70b-instruct-v1:0"), f64::NAN)
            }
            other => {
                return Err(format!(
                    "examroom has no provider `{other:.80}`; use {PROVIDERS}, or the model flags"
                ));
            }
        };
        let key = self.text(&["args.api_key", "args.openai_api_key", "args.google_api_key"]).map(Key);
        // A server on this machine needs no key.
        let is_needed = |name: &&str| {
            key.is_none() && (variable(name).is_some() || !url.as_deref().is_some_and(is_local))
        };
        let id = self.text(&["args.azure_deployment", "args.model", "args.model_id", "args.model_name"]);
        let most =
            ["args.max_tokens", "args.max_output_tokens", "args.num_predict", "args.model_kwargs.max_tokens"];
        let manner = Manner {
            temperature: self
                .number(&["args.temperature", "args.model_kwargs.temperature"])?
                .or(Some(temperature))
                .filter(|it| it.is_finite()),
            max_output_tokens: self.number(&most)?.filter(|most| *most >= 1.0).map(|most| most as u64),
            max_retries: Some((self.number(&["llm_retries"])?.unwrap_or(TRIES) - 1.0) as u32),
        };
        let choice = ModelChoice {
            model_provider: Some(protocol.into()),
            model_id: id.or(model.map(Into::into)),
            model_key_env: key_env.filter(is_needed).map(Into::into),
            model_base_url: url,
            key,
            ..ModelChoice::default()
        };
        Ok(Config { choice, manner, responses: Vec::new() })
    }

    /// The first of these keys that the file sets, or else a variable such as `KAI__MODELS__ARGS__MODEL`.
    fn get(&self, keys: &[&'static str]) -> Option<(&'static str, Value)> {
        let in_file = |key: &&'static str| {
            Some((*key, key.split('.').fold(self.models, |table, name| &table[name]).clone()))
                .filter(|it| !it.1.is_null())
        };
        let in_variable = |key: &&'static str| {
            Some((
                *key,
                json!((self.variable)(&format!("KAI__MODELS__{}", key.replace('.', "__").to_uppercase()))?),
            ))
        };
        keys.iter().find_map(in_file).or_else(|| keys.iter().find_map(in_variable))
    }

    fn text(&self, keys: &[&'static str]) -> Option<String> {
        self.get(keys)
            .map(|(_, value)| value.as_str().map_or_else(|| value.to_string(), |text| text.trim().into()))
    }

    fn number(&self, keys: &[&'static str]) -> Result<Option<f64>, String> {
        let read = |(key, value): (&str, Value)| {
            let number = value.as_f64().or_else(|| value.as_str()?.parse().ok());
            number.ok_or(format!("`models.{key}` must be a number"))
        };
        self.get(keys).map(read).transpose()
    }
}

fn is_local(url: &str) -> bool {
    Url::parse(url).is_ok_and(|url| match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        name => name == Some(Host::Domain("localhost")),
    })
}

impl Canned {
    pub(crate) fn new(responses: Vec<String>) -> Self {
        Self { members: [CANNED.into()], responses, next: AtomicUsize::new(0) }
    }
}

impl Council for Canned {
    fn members(&self) -> &[String] {
        &self.members
    }

    fn put(&self, _: &str, _: &Question) -> Result<Answer, NoAnswer> {
        let turn = self.next.fetch_add(1, Ordering::Relaxed) % self.responses.len();
        Ok(Answer { text: self.responses[turn].clone(), ..Answer::default() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The URLs are only read.
    fn chosen(models: &Value) -> Result<String, String> {
        let variable = |name: &str| (name == "KAI__MODELS__ARGS__TEMPERATURE").then(|| "0.5".into());
        let Config { choice, manner, .. } = Settings { models, variable: &variable }.config()?;
        let parts = [choice.model_provider, choice.model_base_url, choice.model_id, choice.model_key_env];
        Ok(format!("{} {}", parts.map(Option::unwrap_or_default).join(" "), manner.temperature.unwrap()))
    }

    #[test]
    fn each_provider_gets_its_endpoint_and_the_file_wins_over_a_variable() {
        for (provider, args, expected) in [
            (
                "ChatOpenAI",
                json!({}),
                "openai-chat https://api.openai.com/v1 gpt-3.5-turbo OPENAI_API_KEY 0.5",
            ),
            (
                "ChatOpenAI",
                json!({"base_url": "http://localhost:1/v1", "temperature": 0}),
                "openai-chat http://localhost:1/v1 gpt-3.5-turbo  0",
            ),
            (
                "ChatOllama",
                json!({"base_url": "http://box.test:1/", "model": "m"}),
                "ollama http://box.test:1/v1 m  0.5",
            ),
            (
                "ChatBedrock",
                json!({"region_name": "r-1", "model_id": "m"}),
                "bedrock https://bedrock-runtime.r-1.amazonaws.com m  0.5",
            ),
            (
                "AzureChatOpenAI",
                json!({"azure_endpoint": "https://a.test", "azure_deployment": "d", "model": "m", "api_key": "k"}),
                "openai-chat https://a.test/openai/v1 d  0.5",
            ),
        ] {
            assert_eq!(chosen(&json!({ "provider": provider, "args": args })).unwrap(), expected);
        }
        for (models, why) in [
            (json!({ "provider": "ChatIBMGenAI" }), "no provider `ChatIBMGenAI`"),
            (
                json!({ "provider": "ChatOllama", "llm_retries": "many" }),
                "`models.llm_retries` must be a number",
            ),
            (json!("text"), "needs a [models] section"),
        ] {
            assert!(chosen(&models).unwrap_err().contains(why), "{models}");
        }
    }
}
