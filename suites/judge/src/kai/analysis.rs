//! Konveyor's `output.yaml`.

use std::collections::BTreeMap;
use std::path::Path;

use examroom_suite::Fault;
use examroom_suite::given::bad;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::log::Entry;
use crate::fix::Change;
use crate::text::read_yaml;

/// Where the analyser may have had the project. The first that fits is taken off.
const ROOTS: [&str; 4] = ["/opt/input/source/", "/tmp/source-code/", "/addon/source/", "/"];
const WHAT: &str = "a Konveyor analysis, which is a list of rulesets";

#[derive(Debug, Default)]
pub(crate) struct Analysis {
    /// Each file's incidents, as Kai's server takes them.
    pub(crate) files: BTreeMap<String, Vec<Value>>,
    pub(crate) source: Option<String>,
    pub(crate) target: Option<String>,
}

#[derive(Deserialize)]
#[serde(expecting = "a ruleset")]
struct Ruleset {
    name: Option<String>,
    description: Option<String>,
    violations: Option<BTreeMap<String, Violation>>,
}

#[derive(Deserialize)]
#[serde(expecting = "a violation")]
struct Violation {
    description: Option<String>,
    labels: Option<Vec<String>>,
    incidents: Option<Vec<Found>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an incident")]
struct Found {
    uri: String,
    message: Option<String>,
    code_snip: Option<String>,
    line_number: Option<i64>,
    variables: Option<Map<String, Value>>,
}

impl Analysis {
    pub(crate) fn read(path: &Path) -> Result<Self, Fault> {
        let (mut files, mut labels) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<String, usize>::new());
        for ruleset in read_yaml::<Vec<Ruleset>>(path, WHAT)? {
            for (rule, violation) in ruleset.violations.unwrap_or_default() {
                let mut counts = false;
                for found in violation.incidents.unwrap_or_default() {
                    let Some(file) = project_path(&found.uri) else { continue };
                    counts = true;
                    files.entry(file).or_default().push(json!({
                        "uri": found.uri,
                        "message": found.message.unwrap_or_default(),
                        "code_snip": found.code_snip.unwrap_or_default(),
                        "line_number": found.line_number.unwrap_or(-1),
                        "variables": found.variables.unwrap_or_default(),
                        "ruleset_name": ruleset.name.as_deref().unwrap_or_default(),
                        "ruleset_description": ruleset.description,
                        "violation_name": rule,
                        "violation_description": violation.description,
                    }));
                }
                let own = violation.labels.into_iter().flatten().filter(|_| counts);
                own.for_each(|label| *labels.entry(label).or_default() += 1);
            }
        }
        if files.is_empty() {
            return Err(bad(
                path,
                format_args!("it has no incident in the project's own files; is it {WHAT}?"),
            ));
        }
        let [source, target] =
            ["konveyor.io/source=", "konveyor.io/target="].map(|key| commonest(&labels, key));
        Ok(Self { files, source, target })
    }

    pub(crate) fn summary(&self) -> String {
        let (incidents, files) = (self.files.values().map(Vec::len).sum::<usize>(), self.files.len());
        let [source, target] =
            [&self.source, &self.target].map(|side| side.as_deref().unwrap_or("(no label)"));
        format!(
            "the analysis has {incidents} incidents in {files} files, from {source:.200} to {target:.200}"
        )
    }

    /// A log's entry for a change to one file.
    pub(crate) fn entry(&self, name: &str, change: Change) -> Entry {
        let incidents = self.files.get(name).cloned().unwrap_or_default();
        let entry = Entry::new(json!({ "src_file_name": name, "incidents": incidents })).with_change(change);
        Entry { source: self.source.clone(), target: self.target.clone(), ..entry }
    }
}

/// `None` for what Kai passes over: build output, the Maven cache and pictures.
pub(crate) fn project_path(uri: &str) -> Option<String> {
    let path = uri.strip_prefix("file://").map_or(uri, |rest| &rest[rest.find('/').unwrap_or(0)..]);
    let path = percent_decode_str(path).decode_utf8_lossy();
    let path = ROOTS.iter().find_map(|root| path.strip_prefix(root)).unwrap_or(&path);
    let is_foreign = path.starts_with("target/") || path.starts_with("root/.m2/") || path.ends_with(".svg");
    (!is_foreign).then(|| path.into())
}

/// The value that most violations have for a key, or all that share that place.
fn commonest(labels: &BTreeMap<String, usize>, key: &str) -> Option<String> {
    let values = || labels.iter().filter_map(|(label, count)| Some((label.strip_prefix(key)?, *count)));
    let most = values().map(|(_, count)| count).max()?;
    Some(Vec::from_iter(values().filter(|(_, count)| *count == most).map(|(value, _)| value)).join(" and "))
}
