//! Scenarios: requests to play against both sides. No answer is stored with them.

mod request;
mod vary;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use examroom_suite::Fault;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use self::request::Request;
use self::request::{Multipart, Reading, Text};
use self::vary::Variable;
use crate::text::{self, bad};

const MAX_SCENARIOS: usize = 1000;
const MAX_AT_ONCE: usize = 32;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Written")]
pub(crate) struct Scenario {
    pub(crate) id: String,
    /// The rows that it starts from, if not the usual ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) fixture: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    vary: BTreeMap<String, Variable>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) setup: Vec<Request>,
    /// Sent at once, after the setup.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) concurrent: Vec<Request>,
    #[serde(flatten)]
    pub(crate) request: Request,
}

/// A scenario or one of its requests, as in the file. serde cannot refuse unknown keys of a flattened struct.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with a `method` and a `path`")]
struct Written {
    id: Option<String>,
    #[serde(rename = "description")]
    _description: Option<String>,
    fixture: Option<String>,
    method: String,
    path: String,
    headers: Option<BTreeMap<String, Text>>,
    body: Option<Value>,
    raw_body: Option<String>,
    multipart: Option<Multipart>,
    capture_headers: Option<Vec<String>>,
    response_body: Option<Reading>,
    #[serde(default)]
    setup: Vec<Request>,
    #[serde(default)]
    concurrent: Vec<Request>,
    #[serde(default)]
    vary: BTreeMap<String, Variable>,
}

impl TryFrom<Written> for Scenario {
    type Error = String;

    fn try_from(mut written: Written) -> Result<Self, String> {
        let id = written.id.take().filter(|id| !id.is_empty()).ok_or("a scenario needs an `id`")?;
        let within = |why| format!("scenario {id:?}: {why}");
        let (setup, concurrent) =
            (std::mem::take(&mut written.setup), std::mem::take(&mut written.concurrent));
        if concurrent.len() > MAX_AT_ONCE {
            return Err(within(format!("`concurrent` may have at most {MAX_AT_ONCE} requests")));
        }
        let (vary, fixture) = (std::mem::take(&mut written.vary), written.fixture.take());
        let scenario = Self {
            request: written.try_into().map_err(within)?,
            id: id.clone(),
            fixture,
            vary,
            setup,
            concurrent,
        };
        scenario.check_variables().map_err(within).map(|()| scenario)
    }
}

impl Scenario {
    /// In the order that their replies are kept.
    pub(crate) fn requests(&self) -> impl Iterator<Item = &Request> {
        self.setup.iter().chain(&self.concurrent).chain([&self.request])
    }
}

pub(crate) fn read(path: &Path) -> Result<Vec<Scenario>, Fault> {
    parse(&text::read(path)?).map_err(|why| bad(path, why))
}

pub(crate) fn parse(text: &str) -> Result<Vec<Scenario>, String> {
    let scenarios: Vec<Scenario> = serde_json::from_str(text).map_err(|error| error.to_string())?;
    check(&scenarios).map(|()| scenarios)
}

pub(crate) fn check(scenarios: &[Scenario]) -> Result<(), String> {
    if !(1..=MAX_SCENARIOS).contains(&scenarios.len()) {
        return Err(format!("there must be from 1 to {MAX_SCENARIOS} scenarios"));
    }
    let mut ids = BTreeSet::new();
    match (1..).zip(scenarios).find(|(_, scenario)| !ids.insert(&scenario.id)) {
        Some((number, again)) => {
            Err(format!("scenario {number} has the id {:?} again; give it its own", again.id))
        }
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_mistake_is_named_with_its_line() {
        for (second, wanted) in [
            (r#"{"method": "GET", "path": "/"}"#, "needs an `id`"),
            (r#"{"id": "b", "method": "GET", "path": "/", "header": {}}"#, "unknown field `header`"),
            (r#"{"id": "b", "method": "GET", "path": "api"}"#, "must start with `/`"),
            (r#"{"id": "b", "method": "G T", "path": "/"}"#, "not a method"),
            (
                r#"{"id": "b", "method": "GET", "path": "/", "headers": {"A": "1\r\nB: 2"}}"#,
                "the header \"A\"",
            ),
            (r#"{"id": "b", "method": "PUT", "path": "/", "body": 1, "raw_body": ""}"#, "only one of"),
            (
                r#"{"id": "b", "method": "GET", "path": "/${n}", "vary": {"m": {"default": 1, "int": [1, 2]}}}"#,
                "${n}",
            ),
            (
                r#"{"id": "b", "method": "GET", "path": "/${n}", "vary": {"n": {"default": 1, "int": [2, 1]}}}"#,
                "`int`",
            ),
            (
                r#"{"id": "b", "method": "GET", "path": "/", "setup": [{"method": "GET"}]}"#,
                "missing field `path`",
            ),
        ] {
            let text = format!("[{{\"id\": \"a\", \"method\": \"GET\", \"path\": \"/\"}},\n{second}]");
            let why = super::parse(&text).unwrap_err();
            assert!(why.contains(wanted) && why.contains("at line 2"), "{why}");
        }
    }
}
