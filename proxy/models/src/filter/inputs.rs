//! The conversation. It must carry all its content, and point to none.

use std::borrow::Cow;

use serde_json::{Map, Value};

use super::{Filter, Objection, Why};
use crate::json::{quote, text};

/// Keys whose strings are words for the model, in lower case. Only there may a URL stand.
#[rustfmt::skip]
const PROSE: [&str; 16] = [
    "text", "content", "output", "thinking", "reasoning", "reasoning_content", "summary", "refusal", "title",
    "context", "cited_text", "description", "input", "arguments", "stdout", "stderr",
];

impl Filter<'_> {
    /// Looks through `value`, which stands under `key`.
    pub(super) fn content(&mut self, value: &mut Value, key: &str) -> Result<(), Objection> {
        match value {
            Value::String(words) => check_string(key, words),
            Value::Array(items) => items.iter_mut().try_for_each(|item| self.content(item, key)),
            Value::Object(part) => self.part(part),
            _ => Ok(()),
        }
    }

    /// A provider fills in an item that it has kept, if it is given the id.
    pub(super) fn item_id(&self, item: &mut Value) -> Result<(), Objection> {
        if item["id"].is_null() || self.own_ids.contains(text(&item["id"])) {
            return Ok(());
        }
        let is_reference = match text(&item["type"]) {
            "" => item["role"].is_null(),
            "item_reference" => true,
            "reasoning" => item["encrypted_content"].is_null() && item["content"].is_null(),
            // Here the id is that of the call.
            "local_shell_call_output" => return Ok(()),
            _ => false,
        };
        if is_reference {
            return Err(
                Why::ForeignId.about(format!("`{}` is not an item of this trial", quote(text(&item["id"]))))
            );
        }
        item.as_object_mut().map(|item| item.shift_remove("id"));
        Ok(())
    }

    fn part(&mut self, part: &mut Map<String, Value>) -> Result<(), Objection> {
        let data = data_keys(part);
        for (key, value) in
            part.iter_mut().filter(|(key, value)| !value.is_null() && !data.contains(&key.as_str()))
        {
            // Some servers match keys in any case, and take `ſ` for `s`.
            if !key.is_ascii() {
                return Err(Why::BadRequest.about(format!("the key `{}` is not ASCII", quote(key))));
            }
            let has_capital = key.bytes().any(|byte| byte.is_ascii_uppercase());
            let key: Cow<str> = if has_capital { key.to_ascii_lowercase().into() } else { key.into() };
            match &*key {
                "tools" if value.is_object() => self.changes(value)?,
                "tool" if value.is_object() => self.addition(value)?,
                "tools" => self.tools(value)?,
                "file_id" | "file_ids" | "container_id" => return Err(kept_outside(&key)),
                "audio" if value["id"].is_string() => return Err(kept_outside(&key)),
                _ => self.content(value, &key)?,
            }
        }
        Ok(())
    }
}

/// The keys of this part that hold a tool's own data, or plain text, in which no provider looks for a URL.
fn data_keys(part: &Map<String, Value>) -> &'static [&'static str] {
    if part.keys().any(|key| key != "type" && key.eq_ignore_ascii_case("type")) {
        return &[];
    }
    match part.get("type").map(text) {
        Some("tool_use") => &["input"],
        Some("text" | "redacted_thinking" | "reasoning.encrypted") => &["data"],
        Some("search_result" | "search_result_location") => &["source"],
        Some("local_shell_call" | "shell_call" | "computer_call") => &["action"],
        Some("apply_patch_call") => &["operation"],
        Some("tool_search_call") => &["arguments"],
        None if part.contains_key("toolUseId") => &["input"],
        None if part.len() == 1 => &["json"],
        _ => &[],
    }
}

fn check_string(key: &str, words: &str) -> Result<(), Objection> {
    if PROSE.contains(&key) {
        return Ok(());
    }
    let start = &words[..words.floor_char_boundary(64)];
    let is_inline = start.starts_with("data:");
    let must_be_url = ["url", "urls", "uri"].iter().any(|end| key.ends_with(end));
    // Base64 has no colon, and a URL parser skips blanks.
    let is_bytes = ["data", "file_data", "image", "video", "audio"].contains(&key);
    match !is_inline && (must_be_url || start.contains("://") || (is_bytes && words.contains(':'))) {
        true => Err(Why::UrlInput.about(format!(
            "`{}` would have the provider fetch {}",
            quote(key),
            quote(words)
        ))),
        false => Ok(()),
    }
}

fn kept_outside(key: &str) -> Objection {
    Why::ForeignId.about(format!("`{key}` names something that the provider keeps from outside this trial"))
}
