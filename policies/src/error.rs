//! Errors that point at the line, and text that is safe to print.

use std::borrow::Cow;
use std::ops::Range;

/// How many characters of a long line are shown on each side of the error.
const CONTEXT: usize = 80;
const MAX_MESSAGE: usize = 400;

/// Why a policy is refused. Every field is safe to print.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// A source is neither a preset nor a file that can be read.
    #[error("{0}")]
    Source(String),
    /// A mistake in a policy, shown with its place and line.
    #[error("{0}")]
    Invalid(String),
    /// A valid request that this version cannot enforce, shown with its place and line.
    #[error("{0}")]
    Unsupported(String),
    /// The policy grants more than the system policy permits.
    #[error("{0}")]
    Forbidden(String),
    /// A mistake in an `--allow` value.
    #[error("--allow `{value}`: {problem}")]
    Allow {
        /// The value.
        value: String,
        /// What is wrong with it.
        problem: String,
    },
}

/// Renders an error in the TOML `text` as `name:line:column`, the message, and the line with a caret. For
/// an unknown key or value it suggests the one that was meant.
pub fn toml_error(name: &str, text: &str, error: &toml::de::Error) -> String {
    let message = improve(error.message().trim_end());
    match error.span() {
        Some(span) => {
            let cause = pasted(text, &span).filter(|_| !message.starts_with("unknown"));
            render(name, text, span, &cause.unwrap_or(message))
        }
        None => format!("{}: {}", printable(name), printable(&message)),
    }
}

/// Escapes control characters, line breaks, and invisible or direction-changing characters, so that hostile
/// text stays one line of plain text.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unsafe) {
        return Cow::Borrowed(text);
    }
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        match is_unsafe(c) {
            true => safe.extend(c.escape_default()),
            false => safe.push(c),
        }
    }
    Cow::Owned(safe)
}

pub(crate) fn render(name: &str, text: &str, span: Range<usize>, message: &str) -> String {
    let (front, back) = text.split_at(text.floor_char_boundary(span.start));
    let before = front.rsplit('\n').next().unwrap_or_default().trim_start_matches('\u{feff}');
    let after = back.lines().next().unwrap_or_default();
    let (marked, rest) = after.split_at(after.floor_char_boundary(span.len()));
    let line = line_number(text, span.start).to_string();
    let column = before.chars().count() + 1;

    let skipped = (column - 1).saturating_sub(CONTEXT);
    let before: String = before.chars().skip(skipped).collect();
    let before = format!("{}{}", if skipped > 0 { "…" } else { "" }, shown(&before, CONTEXT));
    let marked = shown(marked, CONTEXT);
    format!(
        "{name}:{line}:{column}: {message}\n {line} | {before}{marked}{rest}\n {gutter} | {indent}{carets}",
        name = printable(name),
        message = shown(message, MAX_MESSAGE),
        rest = shown(rest, CONTEXT),
        gutter = " ".repeat(line.len()),
        indent = " ".repeat(before.chars().count()),
        carets = "^".repeat(marked.chars().count().max(1)),
    )
}

pub(crate) fn line_number(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1
}

/// Says that `word` is no known `what`, and what was probably meant.
pub(crate) fn unknown(what: &str, word: &str, known: &[&str]) -> String {
    let word: String = word.chars().take(CONTEXT).collect();
    let lower = word.to_lowercase();
    let scored = known.iter().map(|name| (strsim::jaro_winkler(&lower, name), name));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((score, name)) if score >= 0.8 => format!("unknown {what} `{word}`; did you mean `{name}`?"),
        _ => format!("unknown {what} `{word}`; expected one of `{}`", known.join("`, `")),
    }
}

/// Names what a web page, a chat or an old editor left at `span`, where the parser's words would mislead.
fn pasted(text: &str, span: &Range<usize>) -> Option<String> {
    let (front, back) = text.split_at(text.floor_char_boundary(span.start));
    let before = front.rsplit('\n').next().unwrap_or_default();
    if before.trim_start().starts_with("```") || back.starts_with("```") {
        return Some("this is a Markdown code fence: remove the lines that start with ```".into());
    }
    if before.ends_with('\r') {
        return Some(
            "the lines end in a carriage return alone: save the file with Unix or Windows line ends".into(),
        );
    }
    // Inside quotes these characters are ordinary.
    let line = before.chars().chain(back.chars()).take_while(|c| !"\"'#\n".contains(*c));
    line.filter(|c| !c.is_ascii()).find_map(|c| match c {
        '\u{2018}'..='\u{201f}' => Some(format!("`{c}` is a typographic quote: write `\"`")),
        _ if c.is_whitespace() || c == '\u{200b}' => Some(format!(
            "this line has U+{:04X}, a no-break or special space: type a plain one",
            u32::from(c)
        )),
        _ => None,
    })
}

/// Puts serde's messages into TOML's terms.
fn improve(message: &str) -> String {
    for (opening, what) in [("unknown field `", "key"), ("unknown variant `", "value")] {
        if let Some((word, known)) = message.strip_prefix(opening).and_then(|m| m.rsplit_once("`, expected "))
        {
            return unknown(what, word, &known.split('`').skip(1).step_by(2).collect::<Vec<_>>());
        }
    }
    if message == "invalid type: map, expected a sequence" {
        return "expected a list; a list of tables has double brackets, as in `[[name]]`".into();
    }
    if let Some(key) = message.strip_prefix("missing field ") {
        return format!("missing key {key}");
    }
    let plain = [
        ("a sequence", "a list in brackets"),
        ("f64", "a number, with no quotes or unit"),
        ("u32", "a whole number, with no quotes"),
        ("a boolean", "true or false, with no quotes"),
    ];
    plain.iter().fold(message.into(), |message: String, (theirs, ours)| {
        message.replace(&format!("expected {theirs}"), &format!("expected {ours}"))
    })
}

fn shown(text: &str, limit: usize) -> String {
    let mut kept: String = text.chars().take(limit).map(|c| if c == '\t' { ' ' } else { c }).collect();
    if text.chars().nth(limit).is_some() {
        kept.push('…');
    }
    printable(&kept).into_owned()
}

fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c,
            '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}'
            | '\u{feff}' | '\u{e0000}'..='\u{e007f}')
}
