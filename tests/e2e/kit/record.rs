//! A run's folder, read as a script would read it: as plain JSON, without the product's types.

use std::path::PathBuf;

use serde_json::Value;

use super::read;

pub(crate) struct Record {
    pub(crate) path: PathBuf,
}

impl Record {
    pub(crate) fn at(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into() }
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.path.join(name).exists()
    }

    #[track_caller]
    pub(crate) fn text(&self, name: &str) -> String {
        read(self.path.join(name))
    }

    #[track_caller]
    pub(crate) fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.text(name)).unwrap()
    }

    #[track_caller]
    pub(crate) fn result(&self) -> Value {
        self.json("result.json")
    }

    #[track_caller]
    pub(crate) fn patch(&self) -> String {
        self.text("agent/patch.diff")
    }

    /// The paths in the patch, which must be ones that git does not quote.
    #[track_caller]
    pub(crate) fn changed(&self) -> Vec<String> {
        let patch = self.patch();
        let headers = patch.lines().filter_map(|line| line.strip_prefix("diff --git a/")?.split_once(" b/"));
        headers.map(|(path, _)| path.to_owned()).collect()
    }

    /// Asserts the status and its reason, as in `passed` or `failed: low_reward`, and returns the detail.
    #[track_caller]
    pub(crate) fn assert_outcome(&self, expected: &str) -> String {
        let result = self.result();
        let words: Vec<_> = ["status", "reason"].iter().filter_map(|key| result[key].as_str()).collect();
        let detail = result["detail"].as_str().unwrap_or_default();
        assert_eq!(words.join(": "), expected, "{detail}");
        detail.to_owned()
    }

    /// The audit records of one kind.
    #[track_caller]
    pub(crate) fn audit(&self, kind: &str) -> Vec<Value> {
        let log = self.text("audit.jsonl");
        let records = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        records.filter(|record| record["kind"] == kind).collect()
    }

    /// The audit records that have all of `pattern`'s keys and values. It must name a kind.
    #[track_caller]
    pub(crate) fn matching(&self, pattern: &Value) -> Vec<Value> {
        let mut records = self.audit(pattern["kind"].as_str().unwrap());
        records
            .retain(|record| pattern.as_object().unwrap().iter().all(|(key, value)| record[key] == *value));
        records
    }

    /// Asserts that some audit record matches, and returns the first.
    #[track_caller]
    pub(crate) fn assert_logged(&self, pattern: Value) -> Value {
        match self.matching(&pattern).into_iter().next() {
            Some(record) => record,
            None => panic!("no record matches {pattern} in:\n{}", self.text("audit.jsonl")),
        }
    }
}
