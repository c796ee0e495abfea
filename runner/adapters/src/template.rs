//! Fills in `{{name}}`, and `{{name:json}}` as a quoted string that JSON, TOML and YAML all read.

use std::collections::BTreeMap;

/// Values that repeat each other would grow without end.
const MAX_BYTES: usize = 64 << 20;

pub(crate) type Values = BTreeMap<String, String>;

/// What is filled in is not read again, so it may hold braces of its own.
pub(crate) fn fill(template: &str, value_of: &dyn Fn(&str) -> Option<String>) -> Result<String, String> {
    let (mut filled, mut rest) = (String::new(), template);
    while let Some((before, after)) = rest.split_once("{{") {
        let (inside, after) = after.split_once("}}").ok_or("a `{{` has no `}}`")?;
        let quoted = inside.trim().strip_suffix(":json");
        let name = quoted.unwrap_or(inside.trim());
        let value = value_of(name).ok_or_else(|| format!("`{{{{{name:.60}}}}}` has no value here"))?;
        filled += before;
        filled += &if quoted.is_some() { quote(&value) } else { value };
        if filled.len() > MAX_BYTES {
            return Err("a template comes to over 64 MiB".into());
        }
        rest = after;
    }
    Ok(filled + rest)
}

/// TOML and YAML refuse some characters that JSON leaves as they are.
pub(crate) fn quote(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        '\u{2028}' | '\u{2029}' | '\u{fffe}' | '\u{ffff}' => format!("\\u{:04x}", u32::from(c)),
        c if c.is_control() => format!("\\u{:04x}", u32::from(c)),
        c => c.into(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}
