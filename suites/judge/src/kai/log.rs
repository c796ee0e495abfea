//! The log of fixes, between `parse` and `evaluate`.

use std::collections::BTreeMap;
use std::path::Path;

use examroom_suite::Fault;
use examroom_suite::given::bad;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::analysis::project_path;
use super::reply::{self, FILE, REASONING};
use crate::card::{Cause, Mishap};
use crate::fix::{Change, Fix, Incident};
use crate::text::{FORMAT_VERSION, check_version, list, read_yaml, words};

const WHAT: &str = "a log of fixes, as `examroom judge parse` writes";
const CONTENTS: &str = "src_file_contents";

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Entry {
    pub(super) format_version: u64,
    pub(super) src_file_path: String,
    pub(super) prompt_vars: Value,
    /// The reply's sections.
    pub(super) llm_results: BTreeMap<String, String>,
    /// `added` or `deleted`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) change: Option<&'static str>,
    #[serde(flatten)]
    pub(crate) mishap: Option<Mishap>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) source: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) target: Option<String>,
}

impl Entry {
    /// `prompt_vars` is an object.
    pub(super) fn new(prompt_vars: Value) -> Self {
        Self {
            format_version: FORMAT_VERSION,
            src_file_path: prompt_vars["src_file_name"].as_str().unwrap_or_default().into(),
            prompt_vars,
            llm_results: BTreeMap::new(),
            change: None,
            mishap: None,
            model: None,
            source: None,
            target: None,
        }
    }

    pub(super) fn failed(self, cause: Cause, detail: impl Into<String>) -> Self {
        Self { mishap: Some(Mishap::new(cause, detail)), ..self }
    }

    /// A reply with no file makes a failed fix.
    pub(super) fn with_reply(self, text: &str) -> Self {
        let llm_results =
            reply::sections(text, self.prompt_vars["src_file_name"].as_str().unwrap_or_default());
        let mishap = (!llm_results.contains_key(FILE)).then(|| no_file().after(Some(text)));
        Self { llm_results, mishap, ..self }
    }

    pub(super) fn with_change(mut self, change: Change) -> Self {
        match change {
            Change::Files([before, after]) => {
                self.change =
                    [("added", &before), ("deleted", &after)].iter().find(|it| it.1.is_none()).map(|it| it.0);
                self.prompt_vars[CONTENTS] = before.unwrap_or_default().into();
                self.llm_results.insert(FILE.into(), after.unwrap_or_default());
            }
            Change::Diff(_) => self.mishap = Some(no_file()),
            Change::Failed(mishap) => self.mishap = Some(mishap),
        }
        self
    }
}

/// Also reads the map of URIs to incidents and diffs that a fork of Kai Evaluator writes.
pub(crate) fn read(path: &Path) -> Result<Vec<Fix>, Fault> {
    match read_yaml::<Value>(path, WHAT)? {
        Value::Array(entries) if entries.iter().any(|entry| entry.get("prompt_vars").is_some()) => {
            entries.iter().try_for_each(|entry| check_version(path, entry))?;
            Ok(entries.iter().zip(1..).map(|(entry, number)| fix(entry, number)).collect())
        }
        Value::Object(files) if files.values().any(|file| file.get("incidents").is_some()) => {
            Ok(files.iter().map(|(uri, file)| diff(uri, file)).collect())
        }
        Value::Array(entries) if entries.is_empty() => Err(bad(path, "it has no fix to grade")),
        _ => Err(bad(path, format_args!("it is not {WHAT}"))),
    }
}

fn fix(entry: &Value, number: usize) -> Fix {
    let (vars, results) = (&entry["prompt_vars"], &entry["llm_results"]);
    // Kai Evaluator keeps a heading as the model wrote it.
    let section = |wanted| {
        let mut all = results.as_object().into_iter().flatten();
        all.find(|(heading, _)| reply::known(heading) == Some(wanted)).and_then(|(_, text)| text.as_str())
    };
    let (before, after) = (vars[CONTENTS].as_str().map(String::from), section(FILE).map(String::from));
    let change = match (entry["change"].as_str(), Mishap::deserialize(entry)) {
        (_, Ok(mishap)) => Change::Failed(mishap),
        (Some("added"), _) if after.is_some() => Change::Files([None, after]),
        _ if before.is_none() => {
            Change::failed(Cause::BadEntry, format!("it has no `prompt_vars.{CONTENTS}`"))
        }
        (Some("deleted"), _) => Change::Files([before, None]),
        _ if after.as_ref().is_none_or(|text| text.trim().is_empty()) => Change::Failed(no_file()),
        _ => Change::Files([before, after]),
    };
    let name = words(&vars["src_file_name"]).or(words(&entry["src_file_path"]));
    let [source, target, author] =
        ["source", "target", "model"].map(|key| words(&entry[key]).map(Into::into));
    Fix {
        language: words(&vars["src_file_language"]).filter(|name| *name != "unknown").map(Into::into),
        source,
        target,
        author,
        incidents: list(&vars["incidents"]).iter().map(Incident::read).collect(),
        rationale: section(REASONING).filter(|text| !text.trim().is_empty()).map(Into::into),
        ..Fix::new(name.map_or(format!("(entry {number})"), Into::into), change)
    }
}

fn diff(uri: &str, file: &Value) -> Fix {
    let idle = || Change::failed(Cause::FailedFix, "the file has incidents, and no diff");
    let change = words(&file["diff"]).map_or_else(idle, |diff| Change::Diff(diff.into()));
    let incidents = list(&file["incidents"]).iter().map(Incident::read).collect();
    Fix { incidents, ..Fix::new(project_path(uri).unwrap_or(uri.into()), change) }
}

pub(super) fn no_file() -> Mishap {
    Mishap::new(Cause::FailedFix, "the reply has no updated file")
}
