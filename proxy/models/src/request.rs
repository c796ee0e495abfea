//! A request to a model: parsed once, filtered, and written out again.

use std::collections::HashSet;

use examroom_policies::{ModelRoute, ModelRule, Protocol};
use serde_json::{Value, json};

use crate::filter::{self, Objection, Removed, Why};
use crate::json::{self, member, quote};

/// The most bytes of a request's body, once it is unpacked.
pub const MAX_REQUEST: usize = 32 << 20;
const MAX_MODEL_ID: usize = 2048;

/// A request with a body. It may be sent only once [`Request::filter`] has passed it.
#[derive(Debug)]
pub struct Request {
    pub(crate) protocol: Protocol,
    pub(crate) route: ModelRoute,
    pub(crate) model: String,
    pub(crate) body: Value,
    hides_usage: bool,
    /// The bytes that it came as, if it did.
    size: usize,
}

impl Request {
    /// Parses what a room sent.
    pub fn parse(protocol: Protocol, route: ModelRoute, bytes: &[u8]) -> Result<Self, Objection> {
        let body = json::parse(bytes)
            .map_err(|error| Why::BadRequest.about(format!("the body cannot be read: {error}")))?;
        Ok(Self { size: bytes.len(), ..Self::checked(protocol, route, body)? })
    }

    /// A request for a streamed reply from `model`.
    pub fn streamed(protocol: Protocol, model: &str, mut body: Value) -> Result<Self, Objection> {
        if protocol == Protocol::BedrockConverse {
            return Self::checked(protocol, ModelRoute::Converse { model: model.into(), stream: true }, body);
        }
        *member(&mut body, "model") = model.into();
        *member(&mut body, "stream") = true.into();
        Self::checked(protocol, ModelRoute::Infer, body)
    }

    /// A small request that any working provider answers.
    pub fn probe(protocol: Protocol, model: &str) -> Result<Self, Objection> {
        const WORDS: &str = "Say OK.";
        let said = |content: Value| json!([{ "role": "user", "content": content }]);
        let body = match protocol {
            Protocol::OpenaiChat => json!({ "messages": said(WORDS.into()) }),
            Protocol::OpenaiResponses => {
                json!({ "instructions": WORDS, "input": said(WORDS.into()), "store": false })
            }
            Protocol::AnthropicMessages => json!({ "messages": said(WORDS.into()), "max_tokens": 16 }),
            Protocol::BedrockConverse => json!({ "messages": said(json!([{ "text": WORDS }])) }),
        };
        Self::streamed(protocol, model, body)
    }

    /// Removes or refuses all that would make the provider fetch. `own_ids` are those of this trial's replies.
    pub fn filter(&mut self, is_allowed: bool, own_ids: &HashSet<String>) -> Result<Removed, Objection> {
        if !is_allowed {
            let why = if ModelRule::searches(&self.model) { Why::SearchModel } else { Why::ModelNotAllowed };
            return Err(why.about(format!("the policy does not allow the model `{}`", quote(&self.model))));
        }
        let removed = filter::request(self.protocol, &mut self.body, own_ids)?;
        if self.protocol == Protocol::OpenaiChat && self.is_streamed() {
            let wish = member(member(&mut self.body, "stream_options"), "include_usage");
            self.hides_usage = std::mem::replace(wish, true.into()) != true;
        }
        Ok(removed)
    }

    /// The body to send.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.size + 64);
        serde_json::to_writer(&mut bytes, &self.body).map(|()| bytes).unwrap_or_default()
    }

    /// Where it goes.
    pub fn route(&self) -> &ModelRoute {
        &self.route
    }

    /// The id of the model that it asks for.
    pub fn model(&self) -> &str {
        &self.model
    }

    /// Whether it asks for a stream.
    pub fn is_streamed(&self) -> bool {
        self.body["stream"] == true || matches!(self.route, ModelRoute::Converse { stream: true, .. })
    }

    /// Whether usage was asked for in the client's place, which then does not expect it.
    pub fn hides_usage(&self) -> bool {
        self.hides_usage
    }

    /// The most tokens that one reply may have, if it says.
    pub(crate) fn most_output(&self) -> Option<u64> {
        let limits =
            ["/max_tokens", "/max_completion_tokens", "/max_output_tokens", "/inferenceConfig/maxTokens"];
        let given = limits.iter().filter_map(|path| self.body.pointer(path)).filter(|limit| !limit.is_null());
        // Some servers take zero, or less, for no limit.
        let given = given.map(|limit| limit.as_u64().filter(|limit| *limit > 0));
        given.reduce(|one, other| Some(one?.max(other?)))?
    }

    /// Whether the provider supplies the conversation so far.
    pub(crate) fn is_continuation(&self) -> bool {
        self.body["previous_response_id"].is_string()
    }

    /// How many replies it asks for.
    pub(crate) fn choices(&self) -> u64 {
        self.body["n"].as_u64().unwrap_or(1).max(1)
    }

    fn checked(protocol: Protocol, route: ModelRoute, body: Value) -> Result<Self, Objection> {
        if !body.is_object() {
            return Err(Why::BadRequest.about("the body is not a JSON object"));
        }
        // A lenient server would take `1` for true, and stream without usage.
        if !matches!(body["stream"], Value::Null | Value::Bool(_)) {
            return Err(Why::BadRequest.about("`stream` must be true or false"));
        }
        if !body["n"].is_null() && !body["n"].is_u64() {
            return Err(Why::BadRequest.about("`n` must be a whole number"));
        }
        let model = match &route {
            ModelRoute::Converse { model, .. } => model,
            _ => json::text(&body["model"]),
        };
        if model.is_empty()
            || model.len() > MAX_MODEL_ID
            || !model.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        {
            return Err(Why::BadRequest.about("the request must name its model, in plain ASCII"));
        }
        Ok(Self { protocol, model: model.to_owned(), route, body, hides_usage: false, size: 0 })
    }
}
