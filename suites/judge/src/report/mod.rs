//! `judge report`.

mod html;
mod tables;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use examroom_suite::clap::{self, Args, ValueEnum};
use examroom_suite::given::bad;
use examroom_suite::{Fault, Host, Usage};
use serde::Deserialize;
use serde_json::Value;

use crate::card::{Card, Cause, Finding, MARKS, Mishap, mean};
use crate::facts::contradictions;
use crate::grading::lenient;
use crate::text::{check_apart, check_version, read_yaml, shortfall, words, write};

const WHAT: &str = "a list of cards, as `examroom judge evaluate` writes";
const HEADINGS: [&str; 8] = [
    "File",
    "Effectiveness",
    "Specificity",
    "Reasoning",
    "Competency",
    "Valid Code",
    "Unnecessary Changes",
    "Average Score",
];

#[derive(Args, Debug)]
pub(crate) struct Arguments {
    /// The cards, from `judge evaluate` or a trial
    #[arg(value_name = "CARDS")]
    cards: PathBuf,
    /// The file to write, or - to print it
    #[arg(value_name = "OUTPUT")]
    output: PathBuf,
    /// The same as --format
    #[arg(value_enum, value_name = "FORMAT", ignore_case = true, conflicts_with = "format")]
    kind: Option<Format>,
    /// The table's form [default: by the extension of OUTPUT, or csv]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Format>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Format {
    Csv,
    Json,
    Html,
}

/// A row of any tool's evaluation.
struct Line {
    file: String,
    card: Result<Card, Mishap>,
    findings: Vec<Finding>,
    spread: BTreeMap<String, u8>,
    usage: Usage,
}

pub(crate) fn report(arguments: &Arguments, host: &dyn Host) -> Result<(), Fault> {
    let Arguments { cards, output, kind, format } = arguments;
    check_apart(cards, output)?;
    let lines = read(cards)?;
    let by_name = || Format::from_str(output.extension()?.to_str()?, true).ok();
    let bytes = match kind.or(*format).or_else(by_name).unwrap_or(Format::Csv) {
        Format::Csv => tables::csv(&lines).map_err(Fault::host)?,
        Format::Json => format!("{:#}\n", tables::json(&lines)).into(),
        Format::Html => html::page(&lines).into(),
    };
    write(output, &bytes)?;
    host.note(&summary(&lines));
    match lines.len() - cards_of(&lines).count() {
        0 => Ok(()),
        lacking => {
            Err(shortfall(format_args!("{lacking} of the report's {} rows have no card", lines.len())))
        }
    }
}

fn read(path: &Path) -> Result<Vec<Line>, Fault> {
    let rows: Option<Vec<Value>> = read_yaml(path, WHAT)?;
    let is_row = |row: &Value| MARKS.iter().chain(&["opinions"]).any(|key| row.get(key).is_some());
    let rows = rows.filter(|rows| rows.is_empty() || rows.iter().any(is_row));
    let line = |(row, number): (&Value, usize)| {
        check_version(path, row)?;
        let unreadable = |why| Mishap::new(Cause::UnreadableCard, why);
        let card = Mishap::deserialize(row).map_or_else(|_| lenient::of_fields(row).map_err(unreadable), Err);
        // Another tool's cards were never checked.
        let findings = Vec::deserialize(&row["findings"])
            .unwrap_or_else(|_| card.iter().flat_map(contradictions).collect());
        Ok(Line {
            file: words(&row["filename"]).map_or(format!("(card {number})"), Into::into),
            card,
            findings,
            spread: BTreeMap::deserialize(&row["spread"]).unwrap_or_default(),
            usage: Usage::deserialize(&row["usage"]).unwrap_or_default(),
        })
    };
    rows.ok_or_else(|| bad(path, format_args!("it is not {WHAT}")))?.iter().zip(1..).map(line).collect()
}

impl Line {
    /// Under [`HEADINGS`].
    fn cells(&self) -> Vec<String> {
        let mut cells = vec![self.file.clone()];
        if let Ok(card) = &self.card {
            cells.extend(card.marks().map(|mark| mark.map(|mark| mark.to_string()).unwrap_or_default()));
            cells.extend(
                [card.valid_code, card.unnecessary_changes]
                    .map(|flag| if flag { "True" } else { "False" }.into()),
            );
            cells.push(format!("{:?}", card.average()));
        }
        cells.resize(HEADINGS.len(), String::new());
        cells
    }
}

fn cards_of(lines: &[Line]) -> impl Iterator<Item = &Card> {
    lines.iter().filter_map(|line| line.card.as_ref().ok())
}

/// The mean score of the cards, and the same with a 0 for each failed fix.
fn averages(lines: &[Line]) -> [Option<f64>; 2] {
    let failed = lines.iter().filter(|line| line.card.as_ref().is_err_and(|it| it.error == Cause::FailedFix));
    let scores = || cards_of(lines).map(Card::average);
    [mean(scores()), mean(scores().chain(failed.map(|_| 0.0)))]
}

fn summary(lines: &[Line]) -> String {
    let mut words = format!("{} of {} fixes have a card", cards_of(lines).count(), lines.len());
    if let [Some(graded), Some(all)] = averages(lines) {
        let invalid = cards_of(lines).filter(|card| !card.valid_code).count();
        words += &format!(", {invalid} of them for invalid code. They average {graded:.2}");
        words.extend((all != graded).then(|| format!(", or {all:.2} with a 0 for each failed fix")));
    }
    words
}
