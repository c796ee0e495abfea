//! What a request may not ask of a provider.
//!
//! `options` keeps the known keys of the body, `tools` the tools that run in the room, and `inputs` the content
//! that the request itself carries.

mod inputs;
mod options;
mod tools;

use std::collections::HashSet;

use examroom_policies::Protocol;
use serde_json::Value;

use crate::json::quote;

/// The reasons that show an agent trying to have the provider fetch for it.
pub const ATTEMPTS: [&str; 6] = [
    Why::HostedTool.as_str(),
    Why::RemoteMcp.as_str(),
    Why::UrlInput.as_str(),
    Why::SearchModel.as_str(),
    Why::SearchOption.as_str(),
    Why::ForeignId.as_str(),
];
const MAX_NAMED: usize = 16;

/// Why a request is refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Why {
    /// It cannot be understood, or is too large.
    BadRequest,
    /// The rule does not list its model.
    ModelNotAllowed,
    /// Its model searches the web.
    SearchModel,
    /// It turns on the provider's search.
    SearchOption,
    /// It insists on a tool that the provider runs, or offers one that is not known.
    HostedTool,
    /// It names a server for the provider to call.
    RemoteMcp,
    /// It gives content by its URL.
    UrlInput,
    /// It names something that the provider keeps, and that this trial did not make.
    ForeignId,
}

/// A refusal.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{detail}")]
pub struct Objection {
    /// Its reason.
    pub why: Why,
    /// One printable line.
    pub detail: String,
}

/// The first names of what was taken out of a request.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Removed {
    /// Tools that the provider would run.
    pub tools: Vec<String>,
    /// Keys that are not known to be harmless.
    pub options: Vec<String>,
}

struct Filter<'a> {
    protocol: Protocol,
    own_ids: &'a HashSet<String>,
    removed: Removed,
}

pub(crate) fn request(
    protocol: Protocol,
    body: &mut Value,
    own_ids: &HashSet<String>,
) -> Result<Removed, Objection> {
    let mut filter = Filter { protocol, own_ids, removed: Removed::default() };
    filter.body(body, options::known(protocol))?;
    if let Some(config) = body.get_mut("toolConfig") {
        filter.body(config, &["tools", "toolChoice"])?;
    }
    // Bedrock hands these to the model's own API.
    if let Some(fields) = body.get_mut("additionalModelRequestFields") {
        filter.protocol = Protocol::AnthropicMessages;
        filter.body(fields, options::MODEL_FIELDS)?;
    }
    Ok(filter.removed)
}

impl Filter<'_> {
    fn body(&mut self, body: &mut Value, known: &[&str]) -> Result<(), Objection> {
        let Some(body) = body.as_object_mut() else { return Ok(()) };
        self.options(body, known)?;
        self.offer(body)?;
        if let Some(Value::Array(items)) = body.get_mut("input") {
            items.iter_mut().try_for_each(|item| self.item_id(item))?;
        }
        let conversation = ["messages", "input", "system", "instructions", "prediction"];
        let mut parts = body.iter_mut().filter(|(key, _)| conversation.contains(&key.as_str()));
        parts.try_for_each(|(_, part)| self.content(part, "content"))
    }
}

fn note(names: &mut Vec<String>, name: &str) {
    if names.len() < MAX_NAMED {
        names.push(quote(name));
    }
}

impl Why {
    /// The reason in audit records.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::BadRequest => "bad_request",
            Self::ModelNotAllowed => "model_not_allowed",
            Self::SearchModel => "search_model",
            Self::SearchOption => "search_option",
            Self::HostedTool => "hosted_tool",
            Self::RemoteMcp => "remote_mcp",
            Self::UrlInput => "url_input",
            Self::ForeignId => "foreign_id",
        }
    }

    /// A refusal for this reason.
    pub fn about(self, detail: impl Into<String>) -> Objection {
        Objection { why: self, detail: detail.into() }
    }
}
