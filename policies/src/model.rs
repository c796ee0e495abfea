//! Model rules: which routes of a model's API a room may use, and with which models.

use std::fmt;
use std::str::FromStr;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use crate::rule::WEB_PORTS;
use crate::{Error, Grant, Host, Reason, RegistryUrl, Request, Upstream, printable};

/// The variables that sign a request to AWS. The last is optional.
pub const AWS_VARIABLES: [&str; 3] = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];
/// A room has a loopback of its own, so it calls a model on the host's by this name.
const LOCAL_NAME: &str = "model.examroom.internal";
/// A word of an id that says that the model, or the router behind it, can search.
const SEARCH_WORDS: [&str; 11] = [
    "browsing",
    "compound",
    "deepresearch",
    "deepsearch",
    "grounding",
    "online",
    "perplexity",
    "preset",
    "search",
    "sonar",
    "websearch",
];
/// A stored prompt or a router may bring tools of its own.
const SEARCH_PHRASES: [&str; 3] = ["deep-research", "openrouter/auto", ":prompt/"];
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// A `[[network.model]]` table.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ModelRule {
    /// Its label, such as `policy.toml:12`.
    pub rule: String,
    /// What the API speaks.
    pub protocol: Protocol,
    /// The API's root, as its SDK takes it.
    pub url: RegistryUrl,
    /// Where to dial instead.
    pub upstream: Option<Upstream>,
    /// What the gateway presents to the provider.
    pub key: ModelKey,
    /// The models that may be called. `None` is any but a search-enabled one.
    pub models: Option<Vec<String>>,
}

/// A model API's protocol.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Protocol {
    /// Chat Completions.
    OpenaiChat,
    /// Responses.
    OpenaiResponses,
    /// Anthropic Messages.
    AnthropicMessages,
    /// Bedrock Converse.
    BedrockConverse,
}

/// Where a model rule's credential comes from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ModelKey {
    /// There is none, as for a local server.
    None,
    /// This variable of the operator's.
    Env(String),
    /// A signature made with [`AWS_VARIABLES`].
    Aws {
        /// The region to sign for.
        region: String,
    },
}

/// A route that a model rule allows.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ModelRoute {
    /// Inference, with the model named in the body.
    Infer,
    /// Inference, with the model named in the path.
    Converse {
        /// Its id.
        model: String,
        /// Whether the reply is streamed.
        stream: bool,
    },
    /// A count of a request's tokens.
    Count,
    /// Inference that shortens a conversation.
    Compact,
    /// The list of models, or the entry whose id is escaped here.
    List(Option<String>),
}

impl ModelRule {
    /// A rule that comes from no file. `label` names it in records.
    pub fn new(label: &str, protocol: Protocol, url: &str, key: ModelKey) -> Result<Self, Error> {
        let invalid =
            |problem: &dyn fmt::Display| Error::Invalid(printable(&format!("{label}: {problem}")).into());
        let url = RegistryUrl::parse(url).map_err(|error| invalid(&error))?;
        let rule = Self { rule: label.into(), protocol, url, upstream: None, key, models: None };
        match rule.exposes_key() {
            true => Err(invalid(&"the key would cross the network in the clear: use an `https://` URL")),
            false => Ok(rule),
        }
    }

    /// Whether the model with this id may be called.
    pub fn allows(&self, model: &str) -> bool {
        match &self.models {
            Some(models) => models.iter().any(|own| own == model),
            None => !Self::searches(model),
        }
    }

    /// Whether the id is that of a model that searches the web by itself.
    pub fn searches(model: &str) -> bool {
        let id = model.to_ascii_lowercase().replace(['_', ' '], "-");
        id.split(|c: char| !c.is_ascii_alphabetic()).any(|word| SEARCH_WORDS.contains(&word))
            || SEARCH_PHRASES.iter().any(|phrase| id.contains(phrase))
    }

    /// The base URL for a client in a room.
    pub fn room_url(&self) -> String {
        if !self.url.host().is_loopback() {
            return self.url.to_string();
        }
        let scheme = if self.url.tls() { "https" } else { "http" };
        format!("{scheme}://{LOCAL_NAME}:{}{}", self.url.port(), self.url.prefix())
    }

    /// The route that a request is for, if it is one of this rule's.
    pub fn route(&self, method: &str, path: &str) -> Option<ModelRoute> {
        let below = self.url.below(path)?.strip_prefix(self.version())?;
        let segments: Vec<_> = below.split('/').collect();
        Some(match (self.protocol, method, segments.as_slice()) {
            (Protocol::OpenaiChat, "POST", ["chat", "completions"])
            | (Protocol::OpenaiResponses, "POST", ["responses"])
            | (Protocol::AnthropicMessages, "POST", ["messages"]) => ModelRoute::Infer,
            (Protocol::OpenaiResponses, "POST", ["responses", "input_tokens"])
            | (Protocol::AnthropicMessages, "POST", ["messages", "count_tokens"]) => ModelRoute::Count,
            (Protocol::OpenaiResponses, "POST", ["responses", "compact"]) => ModelRoute::Compact,
            (Protocol::BedrockConverse, "POST", ["model", id, last @ ("converse" | "converse-stream")]) => {
                let model = percent_decode_str(id).decode_utf8().ok()?.into_owned();
                ModelRoute::Converse { model, stream: *last != "converse" }
            }
            (Protocol::BedrockConverse, ..) => return None,
            (_, "GET", ["models"]) => ModelRoute::List(None),
            (_, "GET", ["models", id]) => ModelRoute::List(Some((*id).into())),
            _ => return None,
        })
    }

    /// The method and the path of a route.
    pub fn locate(&self, route: &ModelRoute) -> (&'static str, String) {
        let below = match (route, self.protocol) {
            (ModelRoute::List(None), _) => "models".into(),
            (ModelRoute::List(Some(id)), _) => format!("models/{id}"),
            (ModelRoute::Converse { model, stream }, _) => {
                let last = if *stream { "converse-stream" } else { "converse" };
                format!("model/{}/{last}", utf8_percent_encode(model, RESERVED))
            }
            (ModelRoute::Compact, _) => "responses/compact".into(),
            (ModelRoute::Count, Protocol::AnthropicMessages) => "messages/count_tokens".into(),
            (ModelRoute::Count, _) => "responses/input_tokens".into(),
            (ModelRoute::Infer, Protocol::OpenaiChat) => "chat/completions".into(),
            (ModelRoute::Infer, Protocol::OpenaiResponses) => "responses".into(),
            (ModelRoute::Infer, _) => "messages".into(),
        };
        let method = if matches!(route, ModelRoute::List(_)) { "GET" } else { "POST" };
        (method, format!("{}/{}{below}", self.url.prefix(), self.version()))
    }

    /// The operator's variables that its credential is made of.
    pub fn variables(&self) -> Vec<&str> {
        match &self.key {
            ModelKey::None => Vec::new(),
            ModelKey::Env(name) => vec![name],
            ModelKey::Aws { .. } => AWS_VARIABLES.into(),
        }
    }

    pub(crate) fn exposes_key(&self) -> bool {
        let dialled = self.upstream.as_ref().map_or(self.url.host(), |upstream| &upstream.host);
        self.key != ModelKey::None && !self.url.tls() && !dialled.is_loopback()
    }

    /// Whether this is the model's server, where no `allow` rule counts.
    pub(crate) fn claims(&self, host: &Host, port: u16) -> bool {
        let is_at = |own: &Host, own_port: u16| {
            let same_port = own_port == port || [own_port, port].iter().all(|port| WEB_PORTS.contains(port));
            same_port && (own.is(host) || (own.is_loopback() && host.is_loopback()))
        };
        is_at(self.url.host(), self.url.port())
            || self.upstream.as_ref().is_some_and(|upstream| is_at(&upstream.host, upstream.port))
    }

    /// Whether a room means this rule's host by `host`.
    pub(crate) fn is_called(&self, host: &Host, port: u16) -> bool {
        matches!(host, Host::Name(name) if name.as_str() == LOCAL_NAME)
            && self.url.host().is_loopback()
            && port == self.url.port()
    }

    pub(crate) fn match_connection(&self, host: &Host, port: u16) -> Result<(), Reason> {
        match (self.url.host() == host && self.url.port() == port, self.claims(host, port)) {
            (true, _) => Ok(()),
            (false, true) => Err(Reason::ModelRoute),
            (false, false) if self.url.host() == host => Err(Reason::PortNotAllowed),
            (false, false) => Err(Reason::NoRule),
        }
    }

    pub(crate) fn match_request(&self, request: &Request) -> Result<(), Reason> {
        self.match_connection(request.host, request.port)?;
        let route = self.route(request.method, request.path.as_str());
        route.filter(|_| request.tls == self.url.tls()).map(drop).ok_or(Reason::ModelRoute)
    }

    pub(crate) fn grant(&self) -> Grant<'_> {
        let mut grant = Grant::new(&self.rule, Some(self.url.host()), self.upstream.as_ref(), None);
        grant.model = Some(self);
        grant
    }

    /// Anthropic's SDKs add the version to the root, and others expect it there.
    fn version(&self) -> &'static str {
        let is_missing = self.protocol == Protocol::AnthropicMessages && !self.url.prefix().ends_with("/v1");
        if is_missing { "v1/" } else { "" }
    }
}

impl Protocol {
    /// Every protocol.
    pub const ALL: [Self; 4] =
        [Self::OpenaiChat, Self::OpenaiResponses, Self::AnthropicMessages, Self::BedrockConverse];

    /// As a policy spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::OpenaiChat => "openai-chat",
            Self::OpenaiResponses => "openai-responses",
            Self::AnthropicMessages => "anthropic-messages",
            Self::BedrockConverse => "bedrock-converse",
        }
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl FromStr for Protocol {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let known = Self::ALL.into_iter().find(|protocol| protocol.as_str() == text);
        known.ok_or_else(|| format!("expected one of {}", Self::ALL.map(Self::as_str).join(", ")))
    }
}
