//! The tools on offer. Only those that the client runs may stay.

use examroom_policies::Protocol;
use serde_json::{Map, Value};

use super::{Filter, Objection, Why, note};
use crate::json::{list, quote, text};

/// Tools that the provider runs, with no version. Clients offer them by default, and work without them.
#[rustfmt::skip]
const HOSTED: [&str; 18] = [
    "advisor", "browser_search", "clock", "code_execution", "code_interpreter", "file_search", "image_generation",
    "nova_code_interpreter", "nova_grounding", "programmatic_tool_calling", "shell", "tool_search",
    "tool_search_tool_bm25", "tool_search_tool_regex", "web_fetch", "web_search", "web_search_preview", "x_search",
];
/// A provider that speaks another's protocol may read any other key as a hosted tool.
#[rustfmt::skip]
const KEYS: [&str; 23] = [
    "type", "name", "description", "parameters", "strict", "function", "custom", "format", "tools", "execution",
    "environment", "defer_loading", "output_schema", "input_schema", "input_examples", "eager_input_streaming",
    "cache_control", "max_characters", "max_wait_seconds", "enable_zoom", "toolSpec", "cachePoint", "systemTool",
];

impl Filter<'_> {
    /// Filters a body's `tools`, and refuses a choice of one that had to go.
    pub(super) fn offer(&mut self, body: &mut Map<String, Value>) -> Result<(), Objection> {
        if let Some(tools) = body.get_mut("tools") {
            let offered = list(tools).len();
            self.tools(tools)?;
            if offered > 0 && list(tools).is_empty() {
                let names = self.removed.tools.join(", ");
                return Err(
                    Why::HostedTool.about(format!("it offers only tools that the provider runs: {names}"))
                );
            }
        }
        let Some(choice) = body.get("tool_choice").or(body.get("toolChoice")) else { return Ok(()) };
        let is_offered = |name: &Value| {
            body.get("tools").is_some_and(|all| list(all).iter().any(|tool| name_of(tool) == name))
        };
        let name = if choice["tool"].is_object() { &choice["tool"]["name"] } else { &choice["name"] };
        let insists = match choice.as_str().unwrap_or(text(&choice["type"])) {
            "" | "tool" => name.is_string() && !is_offered(name) && !self.removed.tools.is_empty(),
            "auto" | "any" | "none" | "required" | "function" | "custom" | "allowed_tools" => false,
            kind => !body.get("tools").is_some_and(|all| list(all).iter().any(|tool| tool["type"] == kind)),
        };
        if insists {
            return Err(Why::HostedTool.about("it chooses a tool that the provider runs"));
        }
        let Some(choice) = body.get_mut("tool_choice") else { return Ok(()) };
        for place in ["/tools", "/allowed_tools/tools"] {
            choice.pointer_mut(place).map_or(Ok(()), |allowed| self.tools(allowed))?;
        }
        Ok(())
    }

    /// Checks an item that changes the tools in the middle of a conversation.
    pub(super) fn changes(&mut self, changes: &mut Value) -> Result<(), Objection> {
        for (verb, entries) in changes.as_object_mut().into_iter().flatten() {
            match (verb.as_str(), entries) {
                ("remove", _) | (_, Value::Null) => {}
                ("add" | "replace", Value::Array(entries)) => {
                    entries.iter_mut().try_for_each(|entry| self.addition(entry))?
                }
                _ => return Err(Why::BadRequest.about("`tools` must be a list, or lists to add or replace")),
            }
        }
        Ok(())
    }

    /// Checks a tool that the conversation defines or restores. No client adds a hosted one by default, so
    /// that is refused.
    pub(super) fn addition(&mut self, entry: &mut Value) -> Result<(), Objection> {
        let hosted = || Why::HostedTool.about("the conversation adds a tool that the provider runs");
        let keys = entry.as_object_mut().ok_or_else(hosted)?;
        keys.retain(|key, _| ["type", "name", "definition", "reference"].contains(&key.as_str()));
        if let Some(tool) = keys.get_mut("definition") {
            if !self.runs_in_room(tool)? {
                return Err(hosted());
            }
            self.trim(tool)?;
        }
        [&entry["type"], &entry["reference"]["type"]].into_iter().try_for_each(|kind| match text(kind) {
            "" | "tool_definition" | "tool_reference" | "function" | "custom" | "namespace" => Ok(()),
            // These restore a definition that has passed the filter.
            "apply_patch" | "computer" | "computer_use_preview" | "shell" | "tool_search" => Ok(()),
            kind if kind.starts_with("mcp") => Err(remote_mcp()),
            _ => Err(hosted()),
        })
    }

    pub(super) fn tools(&mut self, tools: &mut Value) -> Result<(), Objection> {
        let offered = match tools {
            Value::Null => return Ok(()),
            Value::Array(offered) => offered,
            _ => return Err(Why::BadRequest.about("`tools` must be a list")),
        };
        for mut tool in std::mem::take(offered) {
            if self.runs_in_room(&tool)? {
                self.trim(&mut tool)?;
                offered.push(tool);
            }
        }
        Ok(())
    }

    fn runs_in_room(&mut self, tool: &Value) -> Result<bool, Objection> {
        let kind = match self.protocol {
            Protocol::BedrockConverse => text(&tool["systemTool"]["name"]),
            _ => text(&tool["type"]),
        };
        let family = kind.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_');
        let is_local = match (self.protocol, family) {
            // One provider takes a function whose name starts with `$` for its own.
            (Protocol::OpenaiChat, "function" | "custom") => !text(name_of(tool)).starts_with('$'),
            (Protocol::OpenaiResponses, "shell") => tool["environment"]["type"] == "local",
            (Protocol::OpenaiResponses, "tool_search") => tool["execution"] == "client",
            (
                Protocol::OpenaiResponses,
                "function" | "custom" | "namespace" | "local_shell" | "apply_patch",
            )
            | (Protocol::OpenaiResponses, "computer" | "computer_use_preview")
            | (
                Protocol::AnthropicMessages,
                "custom" | "bash" | "text_editor" | "computer" | "memory" | "wait",
            ) => true,
            (Protocol::AnthropicMessages, "") => tool["type"].is_null() && tool["name"].is_string(),
            (Protocol::BedrockConverse, "") => {
                tool.get("systemTool").is_none()
                    && (tool["toolSpec"].is_object() || tool["cachePoint"].is_object())
            }
            _ => false,
        };
        match family {
            _ if is_local => Ok(true),
            "mcp" | "mcp_toolset" => Err(remote_mcp()),
            _ if HOSTED.contains(&family) => {
                note(&mut self.removed.tools, kind);
                Ok(false)
            }
            _ => Err(Why::HostedTool
                .about(format!("a tool of type `{}` is not known to run in the room", quote(kind)))),
        }
    }

    fn trim(&mut self, tool: &mut Value) -> Result<(), Objection> {
        let Some(keys) = tool.as_object_mut() else { return Ok(()) };
        keys.retain(|key, _| {
            let is_known = KEYS.contains(&key.as_str()) || key.starts_with("display_");
            if !is_known {
                note(&mut self.removed.options, key);
            }
            is_known
        });
        keys.get_mut("tools").map_or(Ok(()), |nested| self.tools(nested))
    }
}

fn remote_mcp() -> Objection {
    Why::RemoteMcp.about("it names a server for the provider to call")
}

fn name_of(tool: &Value) -> &Value {
    let names = [&tool["function"]["name"], &tool["toolSpec"]["name"]];
    names.into_iter().find(|name| name.is_string()).unwrap_or(&tool["name"])
}
