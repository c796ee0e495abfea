//! The first difference of each kind between two observations, in words.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::client::Reply;
use super::database::{Database, Table};
use super::pass::Observation;
use crate::scenario::{Request, Scenario};
use crate::text::cut;

const SHOWN: usize = 240;
const SHOWN_ROWS: usize = 2;
/// How much of a scenario's replies is read as JSON, which can take 70 times its size in memory.
const MAX_JSON_BYTES: usize = 2 << 20;

/// What is not compared.
#[derive(Clone, Debug, Default)]
pub(super) struct Ignored {
    pub(super) columns: BTreeSet<String>,
    pub(super) fields: BTreeSet<String>,
    pub(super) media_types: bool,
}

#[derive(Debug, Default)]
pub(super) struct Differences {
    pub(super) behaviour: Option<String>,
    pub(super) database: Option<String>,
    pub(super) effects: Option<String>,
}

/// A reply as it is compared.
#[derive(PartialEq)]
struct Answer<'a> {
    status: u16,
    headers: &'a BTreeMap<String, Option<String>>,
    /// `None` too if it has no body.
    media_type: Option<&'a str>,
    /// Or its bytes, if they are not read as JSON.
    body: Result<Value, &'a [u8]>,
}

impl Differences {
    pub(super) fn between(
        scenario: &Scenario,
        expected: &Observation,
        got: &Observation,
        ignored: &Ignored,
    ) -> Self {
        let [before, after] = [expected, got].map(|seen| seen.database.without(&ignored.columns));
        let effect = |(path, expected, got): (_, Option<&String>, Option<&String>)| {
            let [expected, got] = [expected, got].map(|effect| effect.map_or("untouched", String::as_str));
            format!("the file {path}: expected {expected}, got {got}")
        };
        let after_request = |difference| format!("{}: {difference}", scenario.request.shown());
        Self {
            behaviour: replies(scenario, &expected.replies, &got.replies, ignored),
            database: database(&before, &after).map(after_request),
            effects: first_unlike(&expected.effects, &got.effects).map(effect).map(after_request),
        }
    }

    pub(super) fn first(self) -> Option<String> {
        self.behaviour.or(self.database).or(self.effects)
    }
}

fn replies(scenario: &Scenario, expected: &[Reply], got: &[Reply], ignored: &Ignored) -> Option<String> {
    let at_once = scenario.setup.len()..scenario.setup.len() + scenario.concurrent.len();
    let [expected, got] = [expected, got].map(|replies| {
        let is_small = replies.iter().map(|reply| reply.body.len()).sum::<usize>() <= MAX_JSON_BYTES;
        let answer = |(sent, reply): (&Request, _)| Answer::of(reply, is_small && !sent.is_exact(), ignored);
        let mut answers = Vec::from_iter(scenario.requests().zip(replies).map(answer));
        // Who wins a race must not matter.
        let key = |it: &Answer| {
            (it.status, it.headers.clone(), it.body.as_ref().map(Value::to_string).map_err(|it| it.to_vec()))
        };
        answers.get_mut(at_once.clone()).unwrap_or_default().sort_by_cached_key(key);
        answers
    });
    let mut all = scenario.requests().enumerate().zip(expected.iter().zip(&got));
    let ((place, request), (expected, got)) = all.find(|(_, (expected, got))| expected != got)?;
    let company = if at_once.contains(&place) {
        format!(", one of {} sent at once", at_once.len())
    } else {
        String::new()
    };
    Some(format!("{}{company}: {}", request.shown(), expected.difference(got)))
}

impl<'a> Answer<'a> {
    fn of(reply: &'a Reply, reads_json: bool, ignored: &Ignored) -> Self {
        let mut json: Option<Value> = reads_json.then(|| serde_json::from_slice(&reply.body).ok()).flatten();
        if let Some(json) = &mut json {
            json.sort_all_objects();
            mask(json, &ignored.fields);
        }
        let media_type =
            reply.media_type.as_deref().filter(|_| !ignored.media_types && !reply.body.is_empty());
        Self { status: reply.status, headers: &reply.headers, media_type, body: json.ok_or(&reply.body[..]) }
    }

    fn difference(&self, got: &Self) -> String {
        if self.status != got.status {
            return format!("expected status {}, got {} with {}", self.status, got.status, got.shown());
        }
        if let Some((name, expected, got)) = first_unlike(self.headers, got.headers) {
            let shown = |value: Option<&Option<String>>| {
                value.cloned().flatten().map_or("none".into(), |it| format!("{it:?}"))
            };
            return format!(
                "the header {name}: expected {}, got {}",
                shown(expected),
                cut(&shown(got), SHOWN)
            );
        }
        match (&self.body, &got.body) {
            (one, other) if one == other => {
                let [expected, got] = [self, got].map(|it| it.media_type.unwrap_or("none"));
                format!("the media type: expected {expected}, got {got}")
            }
            (Ok(expected), Ok(got)) => json("the body".into(), Some(expected), Some(got)),
            _ => format!("the body: expected {}, got {}", self.shown(), got.shown()),
        }
    }

    fn shown(&self) -> String {
        match &self.body {
            Ok(json) => cut(&json.to_string(), SHOWN),
            Err([]) => "no body".into(),
            Err(bytes) => {
                format!("{} bytes \"{}\"", bytes.len(), bytes[..bytes.len().min(SHOWN)].escape_ascii())
            }
        }
    }
}

fn mask(json: &mut Value, ignored: &BTreeSet<String>) {
    match json {
        Value::Array(items) => items.iter_mut().for_each(|item| mask(item, ignored)),
        Value::Object(fields) => fields.iter_mut().for_each(|(name, field)| match ignored.contains(name) {
            true => *field = "(ignored)".into(),
            false => mask(field, ignored),
        }),
        _ => {}
    }
}

/// Goes down to the first place where two values that differ do so.
fn json(place: String, expected: Option<&Value>, got: Option<&Value>) -> String {
    let inner = match (expected, got) {
        (Some(Value::Object(expected)), Some(Value::Object(got))) => (expected.keys().chain(got.keys()))
            .map(|name| (format!("{place}.{}", cut(name, 60)), expected.get(name), got.get(name)))
            .find(|(_, expected, got)| expected != got),
        (Some(Value::Array(expected)), Some(Value::Array(got))) => (0..expected.len().max(got.len()))
            .find(|index| expected.get(*index) != got.get(*index))
            .map(|index| (format!("{place}[{index}]"), expected.get(index), got.get(index))),
        _ => None,
    };
    let shown =
        |value: Option<&Value>| value.map_or("nothing".into(), |value| cut(&value.to_string(), SHOWN));
    match inner {
        Some((place, expected, got)) => json(place, expected, got),
        None => format!("{place}: expected {}, got {}", shown(expected), shown(got)),
    }
}

fn database(expected: &Database, got: &Database) -> Option<String> {
    if expected.unreadable != got.unreadable {
        let why = got.unreadable.as_ref().or(expected.unreadable.as_ref())?;
        return Some(format!("the database cannot be read: {why}"));
    }
    if let Some((name, _, got)) = first_unlike(&expected.schema, &got.schema) {
        let now = got.map_or("unchanged", |sql| sql.as_deref().unwrap_or("dropped"));
        return Some(cut(&format!("the schema of {name} differs: {now}"), 2 * SHOWN));
    }
    let (name, expected, got) = first_unlike(&expected.tables, &got.tables)?;
    let counted = |table: Option<&Table>, sign: i64| {
        Vec::from_iter(
            table.iter().flat_map(|table| &table.rows).map(|(row, count)| (row.clone(), sign * count)),
        )
    };
    let Table { columns, rows } =
        Table::of(&expected.or(got)?.columns, [counted(expected, -1), counted(got, 1)].concat().into_iter())?;
    let shown = |(row, _): (&Vec<String>, _)| {
        let cells = Vec::from_iter(
            columns.iter().zip(row).map(|(column, cell)| format!("{column}={}", cut(cell, 80))),
        );
        format!("({})", cut(&cells.join(", "), 2 * SHOWN))
    };
    let some = |(verb, sign): (&str, i64)| {
        let rows = Vec::from_iter(
            rows.iter().filter(|(_, count)| count.signum() == sign).take(SHOWN_ROWS).map(shown),
        );
        (!rows.is_empty()).then(|| format!("{verb} {}", rows.join(" and ")))
    };
    let parts = Vec::from_iter([("lacks", -1), ("should not have", 1)].into_iter().filter_map(some));
    Some(format!("the table {name} {}", parts.join(", and ")))
}

fn first_unlike<'a, V: PartialEq>(
    expected: &'a BTreeMap<String, V>,
    got: &'a BTreeMap<String, V>,
) -> Option<(&'a String, Option<&'a V>, Option<&'a V>)> {
    let all = expected.keys().chain(got.keys());
    all.map(|key| (key, expected.get(key), got.get(key))).find(|(_, expected, got)| expected != got)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn difference(scenario: &str, expected: &[&str], got: &[&str]) -> Option<String> {
        let scenario =
            crate::scenario::parse(&format!(r#"[{{"id": "a", "method": "GET", "path": "/"{scenario}}}]"#))
                .unwrap();
        let reply = |body: &&str| Reply {
            status: 200,
            headers: BTreeMap::new(),
            media_type: None,
            body: body.as_bytes().into(),
            route: Default::default(),
        };
        let [expected, got] = [expected, got].map(|bodies| Vec::from_iter(bodies.iter().map(reply)));
        replies(
            &scenario[0],
            &expected,
            &got,
            &Ignored { fields: ["at".into()].into(), ..Ignored::default() },
        )
    }

    #[test]
    fn json_is_compared_with_its_types_and_without_its_layout() {
        assert_eq!(
            difference("", &[r#"{"a":1,"b":[{"at":1}]}"#], &[r#"{ "b": [{"at": 2}], "a": 1 }"#]),
            None
        );
        assert_eq!(
            difference("", &[r#"{"a":[1]}"#], &[r#"{"a":[1.0]}"#]).unwrap(),
            "GET /: the body.a[0]: expected 1, got 1.0"
        );
        for (expected, got) in
            [("1", "true"), ("1", "\"1\""), ("", "null"), ("[1,2]", "[2,1]"), (r#"{"at":1}"#, "{}")]
        {
            assert!(difference("", &[expected], &[got]).is_some(), "{expected} {got}");
        }
        assert!(difference(r#", "response_body": "base64""#, &["[1]"], &["[ 1]"]).is_some());
        assert!(
            difference("", &["[1]"], &[&format!("[1{}]", " ".repeat(MAX_JSON_BYTES + 1).as_str())]).is_some()
        );
    }

    #[test]
    fn only_replies_to_concurrent_requests_may_change_places() {
        let two = |key| {
            format!(r#", "{key}": [{{"method": "PUT", "path": "/"}}, {{"method": "PUT", "path": "/"}}]"#)
        };
        assert_eq!(difference(&two("concurrent"), &["1", "2", "3"], &["2", "1", "3"]), None);
        assert!(difference(&two("concurrent"), &["1", "2", "3"], &["1", "1", "3"]).is_some());
        let (own, sorted) =
            ([r#"{"z":1,"a":9}"#, r#"{"z":2,"a":8}"#, ""], [r#"{"a":9,"z":1}"#, r#"{"a":8,"z":2}"#, ""]);
        assert_eq!(difference(&two("concurrent"), &own, &sorted), None);
        assert!(difference(&two("setup"), &["1", "2", "3"], &["2", "1", "3"]).is_some());
    }
}
