//! Reading JSON of a shape that cannot be relied on.

use examroom_policies::printable;
use serde_json::Value;

/// The most characters of someone else's words in a message.
const MAX_QUOTE: usize = 300;
/// Parsed, each value takes tens of times the bytes that spell it.
const MAX_VALUES: usize = 500_000;

/// Why bytes are not taken as JSON.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Unreadable {
    #[error("it has more than {MAX_VALUES} values")]
    TooMany,
    #[error("it is not UTF-8: {0}")]
    Encoding(#[from] std::str::Utf8Error),
    #[error("it is not JSON: {0}")]
    Syntax(#[from] serde_json::Error),
}

/// Parses JSON in bounded memory.
pub(crate) fn parse(bytes: &[u8]) -> Result<Value, Unreadable> {
    if bytes.len() > MAX_VALUES && has_too_many_values(bytes) {
        return Err(Unreadable::TooMany);
    }
    // Checking the whole is faster than checking each string.
    Ok(serde_json::from_str(std::str::from_utf8(bytes)?)?)
}

fn has_too_many_values(bytes: &[u8]) -> bool {
    let starts_value = |byte: &&u8| matches!(byte, b',' | b'[' | b'{');
    let (mut in_string, mut is_escaped) = (false, false);
    let outside_strings = bytes.iter().filter(|byte| {
        in_string ^= **byte == b'"' && !is_escaped;
        is_escaped = **byte == b'\\' && !is_escaped;
        !in_string
    });
    // The first count is the quick one, and is seldom too high.
    bytes.iter().filter(starts_value).count() > MAX_VALUES
        && outside_strings.filter(starts_value).count() > MAX_VALUES
}

pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A string, or the texts of a list of parts.
pub(crate) fn joined(content: &Value) -> String {
    content
        .as_str()
        .map_or_else(|| list(content).iter().map(|part| text(&part["text"])).collect(), str::to_owned)
}

/// The member `key` of `object`, which becomes an object if it is anything else.
pub(crate) fn member<'a>(object: &'a mut Value, key: &str) -> &'a mut Value {
    if !object.is_object() {
        *object = Value::Object(Default::default());
    }
    &mut object[key]
}

/// Adds a delta to the string at `key`.
pub(crate) fn append(object: &mut Value, key: &str, delta: &Value) {
    let Some(more) = delta.as_str() else { return };
    match member(object, key) {
        Value::String(so_far) => so_far.push_str(more),
        other => *other = more.into(),
    }
}

/// Copies the members of `from` that are not null.
pub(crate) fn merge(into: &mut Value, from: &Value) {
    for (key, value) in from.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
        *member(into, key) = value.clone();
    }
}

/// The start of hostile text, safe to print.
pub(crate) fn quote(words: &str) -> String {
    printable(&words[..words.floor_char_boundary(MAX_QUOTE)]).into_owned()
}
