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

/// What is not compared.
#[derive(Clone, Debug, Default)]
pub(super) struct Ignored {
    pub(super) columns: BTreeSet<String>,
    pub(super) fields: BTreeSet<String>,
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
            behaviour: replies(scenario, &expected.replies, &got.replies, &ignored.fields),
            database: database(&before, &after).map(after_request),
            effects: first_unlike(&expected.effects, &got.effects).map(effect).map(after_request),
        }
    }

    pub(super) fn first(self) -> Option<String> {
        self.behaviour.or(self.database).or(self.effects)
    }
}

fn replies(
    scenario: &Scenario,
    expected: &[Reply],
    got: &[Reply],
    ignored: &BTreeSet<String>,
) -> Option<String> {
    let at_once = scenario.setup.len()..scenario.setup.len() + scenario.concurrent.len();
    let [expected, got] = [expected, got].map(|replies| {
        let mut answers =
            Vec::from_iter(scenario.requests().zip(replies).map(|(sent, it)| Answer::of(sent, it, ignored)));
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
    fn of(request: &Request, reply: &'a Reply, ignored: &BTreeSet<String>) -> Self {
        let mut json = serde_json::from_slice(&reply.body).ok().filter(|_| !request.is_exact());
        json.iter_mut().for_each(|json| mask(json, ignored));
        Self { status: reply.status, headers: &reply.headers, body: json.ok_or(&reply.body[..]) }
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
            body: body.as_bytes().into(),
            route: Default::default(),
        };
        let [expected, got] = [expected, got].map(|bodies| Vec::from_iter(bodies.iter().map(reply)));
        replies(&scenario[0], &expected, &got, &["at".into()].into())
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
    }

    #[test]
    fn only_replies_to_concurrent_requests_may_change_places() {
        let two = |key| {
            format!(r#", "{key}": [{{"method": "PUT", "path": "/"}}, {{"method": "PUT", "path": "/"}}]"#)
        };
        assert_eq!(difference(&two("concurrent"), &["1", "2", "3"], &["2", "1", "3"]), None);
        assert!(difference(&two("concurrent"), &["1", "2", "3"], &["1", "1", "3"]).is_some());
        assert!(difference(&two("setup"), &["1", "2", "3"], &["2", "1", "3"]).is_some());
    }
}
