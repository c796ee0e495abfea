//! Reads a card however a model wrote it.
//!
//! Replies are often neither JSON nor YAML, so this looks for each field where a key may stand. Notes may quote the
//! graded text, so what lies in them is not a field, and two values for one field are no card.

mod notes;
#[cfg(test)]
mod tests;
mod values;

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use self::values::Reading;
use crate::card::{BEST, Card, FLAGS, MARKS, NOTES};
use crate::text::pattern;

const MAX_BYTES: usize = 256 << 10;
/// A key at the start of a line, after any list or table marks, or after a comma or a brace.
static KEY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r#"(?mi-u)(?:^(?<indent>[ \t]*)(?:[-*+>\#|{\[ \t]|\d+[.)])*|[,;{][ \t]*)(?<quote>[*_`"']*)"#,
        r"(?<key>effectiveness|specificity|reasoning|competenc[ye]|valid[ _-]?code|unnecessary[ _-]?changes|",
        r"(?:detailed[ _-]?)?notes)(?:[ _](?:score|mark|rating))?",
        r#"[*_`"']*(?:[ \t]*\(0[ \t]*(?:-|to)[ \t]*10\)\**)?[ \t]*(?:[:=|(]|-[ \t]|\r?$)"#,
    ))
});

/// A place where a key stands.
struct Mention<'a> {
    /// Its index among the marks, the flags and the notes.
    field: usize,
    start: usize,
    /// `None` in the middle of a line.
    indent: Option<usize>,
    is_quoted: bool,
    /// All that follows the key.
    rest: &'a str,
}

const NOTES_FIELD: usize = MARKS.len() + FLAGS.len();

/// What was read for each mark and flag.
type Votes = [Vec<Reading>; NOTES_FIELD];

/// The error quotes nothing of the reply.
pub(crate) fn read(reply: &str, is_cut_off: bool, needs_reasoning: bool) -> Result<Card, String> {
    if reply.len() > MAX_BYTES {
        return Err(format!("it is over {} KiB", MAX_BYTES >> 10));
    }
    let mut reply = reply.trim();
    if reply.starts_with("<think>") {
        reply = reply.split_once("</think>").map_or("", |(_, answer)| answer.trim());
    }
    if is_cut_off {
        // The 1 at its end may have been a 10.
        reply = reply.strip_suffix('1').unwrap_or(reply);
    }
    let (mut votes, notes) = scan(reply);
    if !needs_reasoning {
        votes[2].clear();
    }
    decide(&votes, notes, needs_reasoning).or_else(|why| {
        let card = serde_json::from_str(reply).ok().and_then(|fields| of_fields(&fields).ok());
        let fits = |card: &Card| card.reasoning.is_some() == needs_reasoning && is_once(reply);
        card.filter(fits).ok_or(why)
    })
}

/// Reads a card that is already parsed, which need have no mark for its reasoning.
pub(crate) fn of_fields(card: &Value) -> Result<Card, String> {
    let votes: Votes = std::array::from_fn(|field| {
        let value = &card[name(field)];
        let text = match value.get("score").unwrap_or(value) {
            Value::Null => None,
            Value::String(text) => Some(text.clone()),
            other => Some(other.to_string()),
        };
        Vec::from_iter(text.map(|text| values::read(field, &text)))
    });
    decide(&votes, card[NOTES].as_str().unwrap_or_default().into(), !votes[2].is_empty())
}

/// Whether no key is repeated, of which a JSON parser would keep the last.
fn is_once(json: &str) -> bool {
    (0..NOTES_FIELD).all(|field| json.matches(&format!("\"{}\"", name(field))).count() <= 1)
}

fn scan(reply: &str) -> (Votes, String) {
    let (mentions, mut votes) = (mentions(reply), Votes::default());
    let at = mentions.iter().position(|it| it.field == NOTES_FIELD).unwrap_or(mentions.len());
    let count = |votes: &mut Votes, it: &Mention| {
        votes.get_mut(it.field).into_iter().for_each(|all| all.push(values::read(it.field, it.rest)));
    };
    mentions[..at].iter().for_each(|it| count(&mut votes, it));
    let Some((head, later)) = mentions[at..].split_first() else { return (votes, reply.into()) };

    if let Some((notes, length)) = notes::quoted(head.rest) {
        let end = reply.len() - head.rest.len() + length;
        later.iter().filter(|it| it.start >= end).for_each(|it| count(&mut votes, it));
        return (votes, notes);
    }
    let is_outside = |it: &&Mention| match it.indent {
        _ if it.is_quoted && head.is_quoted => true,
        Some(indent) => indent <= head.indent.unwrap_or(0),
        None => head.indent.is_none(),
    };
    let is_read = |all: &Vec<Reading>| all.iter().any(|reading| *reading != Reading::Other);
    let is_awaited = |it: &&Mention| {
        votes.get(it.field).is_some_and(|all| !is_read(all))
            && values::read(it.field, it.rest) != Reading::Other
    };
    let start = reply.len() - head.rest.len();
    let end = later.iter().filter(is_outside).find(is_awaited).map_or(reply.len(), |it| it.start);
    later.iter().filter(is_outside).for_each(|it| count(&mut votes, it));
    (
        votes,
        notes::loose(&reply[start..end.max(start)], &reply[..start], head.is_quoted || head.indent.is_none()),
    )
}

fn mentions(reply: &str) -> Vec<Mention<'_>> {
    let mention = |found: regex::Captures| {
        let (whole, key) = (found.get(0)?, found["key"].to_lowercase());
        Some(Mention {
            field: (0..NOTES_FIELD).find(|field| key.starts_with(&name(*field)[..5])).unwrap_or(NOTES_FIELD),
            start: whole.start(),
            indent: found.name("indent").map(|indent| indent.len()),
            is_quoted: found["quote"].contains(['"', '\'']),
            rest: &reply[whole.end()..],
        })
    };
    KEY.captures_iter(reply).filter_map(mention).collect()
}

fn decide(votes: &Votes, detailed_notes: String, needs_reasoning: bool) -> Result<Card, String> {
    let value = |field: usize| {
        let (name, mut all) = (name(field), votes[field].iter().filter(|it| **it != Reading::Other));
        let wanted = if field < MARKS.len() {
            format!("a whole number from 0 to {BEST}")
        } else {
            "true or false".into()
        };
        match all.next() {
            None if votes[field].is_empty() => Err(format!("it gives no `{name}`")),
            Some(first) if all.any(|other| other != first) => Err(format!("it gives `{name}` two values")),
            Some(Reading::Value(value)) => Ok(*value),
            _ => Err(format!("its `{name}` is not {wanted}")),
        }
    };
    Ok(Card {
        effectiveness: value(0)?,
        specificity: value(1)?,
        reasoning: needs_reasoning.then(|| value(2)).transpose()?,
        competency: value(3)?,
        valid_code: value(4)? == 1,
        unnecessary_changes: value(5)? == 1,
        detailed_notes,
    })
}

fn name(field: usize) -> &'static str {
    MARKS.into_iter().chain(FLAGS).nth(field).unwrap_or(NOTES)
}
