//! The report as CSV and as JSON.

use std::error::Error;

use csv::{Terminator, WriterBuilder};
use examroom_suite::{Usage, csv_text};
use serde_json::{Value, json};

use super::{HEADINGS, Line, averages, cards_of};
use crate::card::mean;
use crate::text::FORMAT_VERSION;

/// Kai Evaluator's table. It gains a column only if a row has no card.
pub(super) fn csv(lines: &[Line]) -> Result<Vec<u8>, Box<dyn Error>> {
    let has_errors = lines.iter().any(|line| line.card.is_err());
    let mut table = WriterBuilder::new().terminator(Terminator::CRLF).from_writer(Vec::new());
    table.write_record(HEADINGS.into_iter().chain(has_errors.then_some("Error")))?;
    for line in lines {
        let error = has_errors.then(|| line.card.as_ref().err().map(ToString::to_string).unwrap_or_default());
        table.write_record(line.cells().iter().chain(&error).map(|cell| csv_text(cell)))?;
    }
    Ok(table.into_inner()?)
}

/// Its keys are those of Kai Evaluator's fork, and more.
pub(super) fn json(lines: &[Line]) -> Value {
    let rounded = |value: Option<f64>| value.map(|value| (value * 10.0).round() / 10.0);
    let mark =
        |field: usize| rounded(mean(cards_of(lines).filter_map(|card| card.marks()[field].map(f64::from))));
    let row = |line: &Line| {
        let (card, mishap) = (line.card.as_ref().ok(), line.card.as_ref().err());
        let marks = card.map(|card| card.marks()).unwrap_or_default();
        json!({
            "file": line.file,
            "effectiveness": marks[0],
            "specificity": marks[1],
            "reasoning": marks[2],
            "competency": marks[3],
            "validCode": card.map(|card| card.valid_code),
            "unnecessaryChanges": card.map(|card| card.unnecessary_changes),
            "averageScore": card.map(|card| card.average()),
            "detailedNotes": card.map(|card| &card.detailed_notes),
            "spread": line.spread,
            "findings": line.findings,
            "error": mishap.map(|it| it.error),
            "detail": mishap.map(|it| &it.detail),
        })
    };
    let ([graded, all], cards) = (averages(lines).map(rounded), cards_of(lines).count());
    let usage = lines.iter().map(|line| line.usage).fold(Usage::default(), Usage::plus);
    json!({
        "formatVersion": FORMAT_VERSION,
        "averageEffectiveness": mark(0),
        "averageSpecificity": mark(1),
        "averageReasoning": mark(2),
        "averageCompetency": mark(3),
        "averageScore": graded,
        "averageScoreWithFailedFixes": all,
        "graded": cards,
        "notGraded": lines.len() - cards,
        "inputTokens": usage.input_tokens,
        "outputTokens": usage.output_tokens,
        "costUsd": usage.cost_usd,
        "data": Vec::from_iter(lines.iter().map(row)),
    })
}
