//! The card, and the row that holds it in an evaluation.

use std::collections::BTreeMap;
use std::fmt;

use examroom_suite::Usage;
use serde::{Deserialize, Serialize};

pub(crate) const MARKS: [&str; 4] = ["effectiveness", "specificity", "reasoning", "competency"];
pub(crate) const FLAGS: [&str; 2] = ["valid_code", "unnecessary_changes"];
pub(crate) const NOTES: &str = "detailed_notes";
pub(crate) const BEST: u8 = 10;

/// A grade. Each mark is from 0 to 10.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Card {
    /// Whether the change moves the file to the target.
    pub effectiveness: u8,
    /// Whether it keeps to the incidents.
    pub specificity: u8,
    /// Whether the explanation is true, if there is one.
    pub reasoning: Option<u8>,
    /// Whether it follows good practice.
    pub competency: u8,
    /// Whether the file would compile or run.
    pub valid_code: bool,
    /// Whether some edit does not serve the migration.
    pub unnecessary_changes: bool,
    /// The judge's words, which are hostile.
    pub detailed_notes: String,
}

/// Why there is no card.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mishap {
    pub(crate) error: Cause,
    pub(crate) detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) raw_reply: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Cause {
    FailedFix,
    BadEntry,
    NotRead,
    TooLarge,
    UnreadableCard,
    Provider,
    Pending,
}

/// Something that a reader of a card should know.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Finding {
    /// One word, such as `syntax_error`.
    pub(crate) kind: String,
    /// The particulars, which are hostile.
    pub(crate) detail: String,
}

/// What one model said of a fix, one time.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Opinion {
    pub(crate) judge: String,
    /// From 1.
    pub(crate) sample: usize,
    #[serde(flatten)]
    pub(crate) card: Option<Card>,
    #[serde(flatten)]
    pub(crate) mishap: Option<Mishap>,
    pub(crate) replies: Vec<String>,
    /// Whether the provider took a schema with the last request.
    pub(crate) structured: bool,
    /// Whether the file did not fit its context.
    pub(crate) diff_only: bool,
    pub(crate) usage: Usage,
}

/// One fix in an evaluation.
#[derive(Clone, Debug, Serialize)]
pub struct Row {
    pub(crate) format_version: u64,
    pub(crate) filename: String,
    /// The judges' card, as the facts leave it.
    #[serde(flatten)]
    pub card: Option<Card>,
    #[serde(flatten)]
    pub(crate) mishap: Option<Mishap>,
    /// What the facts add.
    pub(crate) findings: Vec<Finding>,
    /// Of each mark, the highest less the lowest.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) spread: BTreeMap<String, u8>,
    pub(crate) opinions: Vec<Opinion>,
    /// What all opinions took.
    pub(crate) usage: Usage,
    /// Of the question, by which a rerun knows its opinions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) digest: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) source: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) target: Option<String>,
}

impl Card {
    /// In the order of [`MARKS`].
    pub(crate) fn marks(&self) -> [Option<u8>; 4] {
        [Some(self.effectiveness), Some(self.specificity), self.reasoning, Some(self.competency)]
    }

    /// The mean of its marks. The flags play no part.
    pub fn average(&self) -> f64 {
        mean(self.marks().into_iter().flatten().map(f64::from)).unwrap_or(0.0)
    }
}

impl Mishap {
    pub(crate) fn new(error: Cause, detail: impl Into<String>) -> Self {
        Self { error, detail: detail.into(), raw_reply: None }
    }

    pub(crate) fn after(self, reply: Option<&str>) -> Self {
        Self { raw_reply: reply.map(Into::into), ..self }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Mishap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.error, self.detail)
    }
}

impl Finding {
    pub(crate) fn new(kind: &str, detail: impl fmt::Display) -> Self {
        Self { kind: kind.into(), detail: format!("{:.500}", detail.to_string()) }
    }
}

impl Row {
    /// Why it has no card, or lacks an opinion.
    pub(crate) fn trouble(&self) -> Option<&Mishap> {
        self.mishap.as_ref().or_else(|| self.opinions.iter().find_map(|opinion| opinion.mishap.as_ref()))
    }
}

pub(crate) fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.into_iter().fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    (count > 0.0).then(|| sum / count)
}
