//! One mark or flag, as models spell them.

use std::sync::LazyLock;

use regex::Regex;

use crate::card::{BEST, MARKS};
use crate::text::pattern;

/// No value is longer.
const MAX_BYTES: usize = 80;
static MARK: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i-u)^(-?\d+(?:\.\d+)?)\**(?:[ \t]*(?:/|\(?out of)[ \t]*(\d+))?"));
/// What may follow a value. Other words, a range or a second number would make it a part of something else.
static END: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"^[*"'`]*[ \t]*(?:$|[\r\n;:()|}\]\#`]|//|[.,](?:$|[^0-9])|[-–—][ \t]+[^0-9 ])"#)
});

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reading {
    /// A mark, or 1 for true.
    Value(u8),
    OutOfRange,
    /// Prose, perhaps.
    Other,
}

/// Reads the start of `text`.
pub(super) fn read(field: usize, text: &str) -> Reading {
    let text = text[..text.floor_char_boundary(MAX_BYTES)]
        .trim_start_matches(|c: char| c.is_whitespace() || "*\"'`[".contains(c));
    match field.checked_sub(MARKS.len()) {
        None => mark(text),
        Some(number) => flag(text, number == 0),
    }
    .unwrap_or(Reading::Other)
}

fn mark(text: &str) -> Option<Reading> {
    let found = MARK.captures(text)?;
    let (value, rest) = (found[1].parse::<f64>().ok()?, &text[found[0].len()..]);
    let scale = found.get(2).map(|scale| scale.as_str());
    let is_list = ["1. ", "1) "].iter().any(|start| text.starts_with(start));
    if scale.is_none() && (is_list || !END.is_match(rest)) {
        return None;
    }
    let fits = scale.is_none_or(|scale| scale == "10") && (0.0..=f64::from(BEST)).contains(&value);
    Some(if fits { Reading::Value(value.round() as u8) } else { Reading::OutOfRange })
}

/// Of unnecessary changes, "pass" might mean either.
fn flag(text: &str, is_validity: bool) -> Option<Reading> {
    let (word, rest) = text.split_at(text.find(|c: char| !c.is_ascii_alphanumeric()).unwrap_or(text.len()));
    let value = match &*word.to_ascii_lowercase() {
        "true" | "yes" => true,
        "false" | "no" => false,
        "pass" | "passed" | "valid" if is_validity => true,
        "fail" | "failed" | "invalid" if is_validity => false,
        "none" if !is_validity => false,
        _ => return None,
    };
    END.is_match(rest).then_some(Reading::Value(value.into()))
}
