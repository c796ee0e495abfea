//! One audit record in words. Only `text`, `json` and `ascii_json` give what is safe to print.

use std::fmt::Write;
use std::path::Path;

use examroom_policies::printable;
use examroom_proxy::{Decision, Kind, Record};

/// The most characters that are shown of a URL or a command, and of anything else.
const LONG: usize = 300;
const SHORT: usize = 80;

/// Whether it counts as a refusal. Runtimes try newer system calls and fall back, which is no news.
pub fn is_refusal(kind: Kind, decision: Decision) -> bool {
    decision == Decision::Deny && kind != Kind::Syscall
}

/// What was tried.
pub fn what(record: &Record) -> String {
    let text = match (record.kind, record.url(), &record.argv) {
        (Kind::Dns, Some(name), _) => format!("look up {name}"),
        (_, Some(url), _) => record.method.iter().chain([&url]).cloned().collect::<Vec<_>>().join(" "),
        (_, None, Some(argv)) => {
            let words = record.path.iter().chain(argv.iter().skip(record.path.iter().len()));
            words.map(|word| quoted(word)).collect::<Vec<_>>().join(" ")
        }
        _ => [&record.path, &record.syscall, &record.detail]
            .into_iter()
            .flatten()
            .next()
            .cloned()
            .unwrap_or_default(),
    };
    cut(&text, LONG)
}

/// How it came out: the origin's status, or the reason.
pub fn outcome(record: &Record) -> String {
    let text = match (record.decision, record.status, &record.rule) {
        (Decision::Allow, Some(status), _) if record.reason == "allowed" => {
            format!("{status}{}", if record.cached { " stored" } else { "" })
        }
        (Decision::Allow, None, _) if record.reason == "allowed" && !record.unseen.is_empty() => {
            "unread".into()
        }
        (Decision::Deny, _, Some(rule)) => format!("{} ({rule})", record.reason),
        _ => record.reason.clone(),
    };
    cut(&text, SHORT)
}

/// Who tried it: the program, after the room if that is not the agent's.
pub fn who(record: &Record) -> String {
    let room = Some(record.room.as_str()).filter(|room| *room != "agent");
    let program = record.process.as_ref().map(|process| file_name(&process.program));
    cut(&room.into_iter().chain(program).collect::<Vec<_>>().join(":"), SHORT)
}

/// A program without its folder.
pub fn file_name(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}

/// A line of `--follow`.
pub fn text(record: &Record) -> String {
    let decision = if record.decision == Decision::Deny { "REFUSED" } else { "allowed" };
    let times = record.count.map(|count| format!(" (x{count})")).unwrap_or_default();
    let (time, outcome, who) = (record.time.strftime("%H:%M:%S"), outcome(record), who(record));
    printable(&format!(
        "{time}  {decision}  {outcome:<12}  {who:<8}  {}{times}{}",
        what(record),
        spent(record)
    ))
    .into_owned()
}

/// What a call to a model came to.
fn spent(record: &Record) -> String {
    let Some(usage) = &record.usage else { return String::new() };
    let model = record.served_by.as_ref().or(record.model.as_ref()).map(|model| cut(model, SHORT));
    let tokens = usage
        .input_tokens
        .zip(usage.output_tokens)
        .map(|(read, written)| format!("{read} in, {written} out"));
    let parts = [model, tokens, usage.cost_usd.map(|cost| format!("${cost:.4}"))];
    format!("  ({})", parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
}

/// A line of the log as it stands, with keys that this version does not know, and with `run` if given.
pub fn json(line: &[u8], run: Option<&Path>) -> String {
    let line = String::from_utf8_lossy(line);
    match (run, line.trim_ascii_end().strip_suffix('}')) {
        (Some(run), Some(open)) => {
            ascii_json(&format!("{open},\"run\":{}}}", serde_json::Value::from(run.to_string_lossy())))
        }
        _ => ascii_json(&line),
    }
}

/// The same JSON in printable ASCII. Raw tabs and returns can stand only between tokens, and the rest only in
/// strings.
pub fn ascii_json(json: &str) -> String {
    let mut safe = String::with_capacity(json.len());
    for character in json.chars() {
        match character {
            ' '..='~' => safe.push(character),
            '\t' | '\r' => safe.push(' '),
            _ => {
                character.encode_utf16(&mut [0; 2]).iter().for_each(|unit| _ = write!(safe, "\\u{unit:04x}"))
            }
        }
    }
    safe
}

/// At most `limit` characters, and a mark if there were more.
pub fn cut(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}[...]", &text[..end]),
        None => text.to_owned(),
    }
}

/// Shows where each argument ends.
fn quoted(word: &str) -> String {
    match word.is_empty() || word.contains(|c: char| c.is_whitespace() || c == '\'') {
        true => format!("'{}'", word.replace('\'', r"'\''")),
        false => word.to_owned(),
    }
}
