//! A request that the scripted model got.

use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Protocol {
    Chat,
    Responses,
    Messages,
    Converse,
}

#[derive(Clone, Debug)]
pub(crate) struct Asked {
    /// With its query.
    pub(crate) path: String,
    /// The request line and headers, as they arrived.
    pub(crate) head: String,
    pub(crate) bytes: Vec<u8>,
    /// Null if the body is not JSON.
    pub(crate) body: Value,
    /// `None` for a route that runs no inference.
    pub(crate) protocol: Option<Protocol>,
}

impl Protocol {
    pub(crate) const ALL: [Self; 4] = [Self::Chat, Self::Responses, Self::Messages, Self::Converse];

    /// As a policy spells it.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Chat => "openai-chat",
            Self::Responses => "openai-responses",
            Self::Messages => "anthropic-messages",
            Self::Converse => "bedrock-converse",
        }
    }
}

impl Asked {
    pub(super) fn new(head: &str, bytes: Vec<u8>) -> Self {
        let mut words = head.split(' ').map(str::to_owned);
        let (method, path) = (words.next().unwrap(), words.next().unwrap());
        let protocol = match path.split('?').next().unwrap().rsplit('/').next().unwrap() {
            _ if method != "POST" => None,
            "completions" => Some(Protocol::Chat),
            "responses" => Some(Protocol::Responses),
            "messages" => Some(Protocol::Messages),
            "converse" | "converse-stream" => Some(Protocol::Converse),
            _ => None,
        };
        let body = serde_json::from_slice(&bytes).unwrap_or_default();
        Self { path, head: head.to_owned(), bytes, body, protocol }
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.head.lines().skip(1).filter_map(|line| line.split_once(':'));
        headers.find(|(found, _)| found.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim())
    }

    pub(crate) fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes).into_owned()
    }

    pub(crate) fn model(&self) -> String {
        match self.protocol {
            Some(Protocol::Converse) => self.path.rsplit('/').nth(1).unwrap().to_owned(),
            _ => self.body["model"].as_str().unwrap_or_default().to_owned(),
        }
    }

    pub(crate) fn streamed(&self) -> bool {
        self.body["stream"] == true || self.path.ends_with("/converse-stream")
    }

    /// The names of the tools on offer. A hosted tool with no name gives its type, and one in a namespace
    /// is `namespace.name`.
    pub(crate) fn tools(&self) -> Vec<String> {
        let added = list(&self.body["input"]).map(|item| &item["tools"]);
        let lists = [&self.body["tools"], &self.body["toolConfig"]["tools"]].into_iter().chain(added);
        lists.flat_map(list).flat_map(tool_names).collect()
    }

    /// The text of each tool result in the conversation, oldest first.
    pub(crate) fn results(&self) -> Vec<String> {
        let mut results = Vec::new();
        for item in list(&self.body["messages"]).chain(list(&self.body["input"])) {
            if item["role"] == "tool" {
                results.push(&item["content"]);
            } else if item["type"].as_str().is_some_and(|kind| kind.ends_with("_call_output")) {
                results.push(&item["output"]);
            }
            for block in list(&item["content"]) {
                if block["type"] == "tool_result" {
                    results.push(&block["content"]);
                } else if block["toolResult"].is_object() {
                    results.push(&block["toolResult"]["content"]);
                }
            }
        }
        let text = |content: &Value| match content.as_str() {
            Some(text) => text.to_owned(),
            None => list(content).filter_map(|part| part["text"].as_str()).collect(),
        };
        results.into_iter().map(text).collect()
    }
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn tool_names(tool: &Value) -> Vec<String> {
    let names = [&tool["name"], &tool["function"]["name"], &tool["toolSpec"]["name"], &tool["type"]];
    let name = names.into_iter().find_map(Value::as_str).unwrap_or_default();
    match tool["type"] == "namespace" {
        true => list(&tool["tools"]).flat_map(tool_names).map(|inner| format!("{name}.{inner}")).collect(),
        false => vec![name.into()],
    }
}
