//! Variables and durations, as a compose file writes them.

use std::time::Duration;

use examroom_grader::Lookup;
use jiff::SignedDuration;

const MAX_NESTING: usize = 8;

/// Fills in `$NAME`, `${NAME}` and its forms with `-`, `+` and `?`. A variable with no value is empty.
pub(super) fn interpolate(text: &str, lookup: &mut Lookup) -> Result<String, String> {
    expand(text, lookup, 0)
}

pub(super) fn duration(text: &str) -> Result<Duration, String> {
    let parsed = text.parse::<SignedDuration>().ok().and_then(|time| time.try_into().ok());
    parsed.ok_or_else(|| format!("`{text:.40}` is no duration; write one such as 30s or 1m30s"))
}

fn expand(mut text: &str, lookup: &mut Lookup, depth: usize) -> Result<String, String> {
    let mut filled = String::new();
    while let Some((before, rest)) = text.split_once('$') {
        filled += before;
        let (value, rest) = match (rest.strip_prefix('{'), split_name(rest)) {
            (Some(inner), _) => {
                let end = closing(inner).filter(|_| depth < MAX_NESTING);
                let end = end.ok_or("a `${` is not closed, or is nested too deeply")?;
                (braced(&inner[..end], lookup, depth)?, &inner[end + 1..])
            }
            (_, ("", _)) => ("$".into(), rest.strip_prefix('$').unwrap_or(rest)),
            (_, (name, rest)) => (lookup(name).unwrap_or_default(), rest),
        };
        filled += &value;
        text = rest;
    }
    Ok(filled + text)
}

fn braced(inner: &str, lookup: &mut Lookup, depth: usize) -> Result<String, String> {
    let (name, rest) = split_name(inner);
    let (form, counts_empty) = rest.strip_prefix(':').map_or((rest, true), |form| (form, false));
    let value = lookup(name).filter(|value| counts_empty || !value.is_empty());
    match (form.split_at_checked(1), value) {
        _ if name.is_empty() => Err(format!("`${{{inner:.40}}}` names no variable")),
        (None, value) if rest.is_empty() => Ok(value.unwrap_or_default()),
        (Some(("-" | "?", _)), Some(value)) => Ok(value),
        (Some(("-", word)), None) | (Some(("+", word)), Some(_)) => expand(word, lookup, depth + 1),
        (Some(("+", _)), None) => Ok(String::new()),
        (Some(("?", _)), None) => Err(format!("it requires the variable {name:.100}")),
        _ => Err(format!("`${{{inner:.40}}}` is not a form that Compose knows")),
    }
}

fn split_name(text: &str) -> (&str, &str) {
    let is_part =
        |(at, c): (usize, char)| c == '_' || c.is_ascii_alphabetic() || (at > 0 && c.is_ascii_digit());
    text.split_at(text.char_indices().take_while(|it| is_part(*it)).count())
}

fn closing(text: &str) -> Option<usize> {
    let mut open = 1;
    text.bytes().position(|byte| {
        open += i32::from(byte == b'{') - i32::from(byte == b'}');
        open == 0
    })
}
