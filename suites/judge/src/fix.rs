//! One migrated file, whichever tool made it.

use std::path::{Component, Path};
use std::time::Duration;

use examroom_suite::Edit;
use serde_json::Value;
use similar::TextDiff;

use crate::card::{Cause, Mishap};
use crate::text::words;

/// After so long, a diff is finished roughly.
const DIFF_TIME: Duration = Duration::from_secs(5);

/// What is graded. All of its text is hostile.
#[derive(Clone, Debug)]
pub struct Fix {
    /// The file's path in its project.
    pub filename: String,
    /// Its language, if its name does not say.
    pub language: Option<String>,
    /// The technology that it is moved from.
    pub source: Option<String>,
    /// The one that it is moved to.
    pub target: Option<String>,
    /// The model that made it.
    pub author: Option<String>,
    /// The task that it is a part of.
    pub task: Option<String>,
    /// The problems that it was to solve.
    pub incidents: Vec<Incident>,
    /// Its author's explanation.
    pub rationale: Option<String>,
    /// What was done.
    pub change: Change,
}

/// One problem that an analyser found.
#[derive(Clone, Debug)]
pub struct Incident {
    /// What is wrong.
    pub message: String,
    /// Where.
    pub line: Option<u64>,
}

/// What was done to a file.
#[derive(Clone, Debug)]
pub enum Change {
    /// Its text before and after, where there is one.
    Files([Option<String>; 2]),
    /// Only a diff is known.
    Diff(String),
    /// There is nothing to grade.
    Failed(Mishap),
}

impl Fix {
    /// A fix of which no more is known.
    pub fn new(filename: impl Into<String>, change: Change) -> Self {
        let (filename, incidents) = (filename.into(), Vec::new());
        let [language, source, target, author, task, rationale] = Default::default();
        Self { filename, language, source, target, author, task, incidents, rationale, change }
    }

    pub(crate) fn of_edit(edit: Edit) -> Self {
        let (is_binary, Edit { path, sides }) = (is_binary(&edit), edit);
        let change = match sides {
            Err(why) => Change::failed(Cause::NotRead, why),
            Ok(_) if is_binary => Change::failed(Cause::NotRead, "it is not text"),
            Ok(sides) => Change::Files(sides.map(|side| Some(String::from_utf8_lossy(&side?).into_owned()))),
        };
        Self::new(path.to_string_lossy(), change)
    }

    /// Whether its file, its explanation or its incidents are over the limit.
    pub(crate) fn is_too_large(&self) -> bool {
        let incidents = self.incidents.iter().map(|incident| incident.message.len()).sum();
        let parts = [self.change.bytes(), self.rationale.as_ref().map_or(0, String::len), incidents];
        parts.into_iter().any(|bytes| bytes as u64 > Edit::MAX_BYTES)
    }

    pub(crate) fn extension(&self) -> String {
        Path::new(&self.filename).extension().unwrap_or_default().to_string_lossy().to_lowercase()
    }
}

impl Change {
    pub(crate) fn failed(error: Cause, detail: impl Into<String>) -> Self {
        Self::Failed(Mishap::new(error, detail))
    }

    /// Whether a file is the same on both sides, but for its line endings and the blank lines around it.
    pub(crate) fn is_idle(&self) -> bool {
        matches!(self, Self::Files([Some(before), Some(after)]) if plain(before) == plain(after))
    }

    fn bytes(&self) -> usize {
        match self {
            Self::Files(sides) => sides.iter().flatten().map(String::len).max().unwrap_or(0),
            Self::Diff(diff) => diff.len(),
            Self::Failed(_) => 0,
        }
    }

    pub(crate) fn diff(&self) -> String {
        match self {
            Self::Files(sides) => {
                let [before, after] =
                    sides.each_ref().map(|side| side.as_deref().map(plain).unwrap_or_default());
                TextDiff::configure()
                    .timeout(DIFF_TIME)
                    .diff_lines(&before, &after)
                    .unified_diff()
                    .to_string()
            }
            Self::Diff(diff) => diff.clone(),
            Self::Failed(_) => String::new(),
        }
    }
}

impl Incident {
    /// Reads any of the spellings that Kai and its analyser have had.
    pub(crate) fn read(incident: &Value) -> Self {
        let keys = ["message", "analysis_message", "violation_description", "violation_name"];
        let message = words(incident).or_else(|| keys.iter().find_map(|key| words(&incident[key])));
        let number = |value: &Value| value.as_u64().or_else(|| value.as_str()?.parse().ok());
        let line = ["line_number", "analysis_line_number", "lineNumber"]
            .iter()
            .find_map(|key| number(&incident[key]));
        Self { message: message.unwrap_or("(no message)").into(), line }
    }
}

pub(crate) fn is_binary(edit: &Edit) -> bool {
    edit.sides.iter().flatten().flatten().any(|bytes| bytes.contains(&0))
}

/// Whether a path leads to a project's own file, and not out of it or into git's folder.
pub(crate) fn is_inside(path: &str) -> bool {
    let is_plain = |part| matches!(part, Component::Normal(name) if !name.eq_ignore_ascii_case(".git"));
    !path.is_empty() && Path::new(path).components().all(is_plain)
}

/// A reply's block keeps neither a file's line endings nor its last one.
fn plain(text: &str) -> String {
    text.trim_start_matches(['\u{feff}', '\r', '\n'])
        .trim_end()
        .lines()
        .flat_map(|line| [line, "\n"])
        .collect()
}
