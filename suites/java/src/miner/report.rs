//! `examroom java build-tasks report`.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use examroom_suite::printable;

use super::ledger::{Row, Stage};
use crate::author::bundle;

pub(super) fn report(rows: &[Row]) -> String {
    let mut text = format!("{} repositories\n", rows.len());
    let mut list = |title: &str, lines: Vec<String>| {
        if !lines.is_empty() {
            let _ = writeln!(text, "\n{title}");
            lines.iter().for_each(|line| _ = writeln!(text, "  {}", printable(line)));
        }
    };
    let stages = count(rows.iter().map(|row| row.stage));
    list("Stages", stages.iter().map(|(stage, count)| format!("{count:5}  {}", stage.name())).collect());

    let reasons =
        rows.iter().filter(|row| row.stage == Stage::Rejected).filter_map(|row| row.reject.as_deref());
    let mut reasons =
        Vec::from_iter(count(reasons.filter_map(|reason| reason.split(['(', ':']).next()).map(str::trim)));
    reasons.sort_by_key(|(_, count)| Reverse(*count));
    list("Rejected because", reasons.iter().map(|(reason, count)| format!("{count:5}  {reason}")).collect());

    let at = |stage| rows.iter().filter(move |row| row.stage == stage);
    list("Validated", at(Stage::Validated).map(validated).collect());
    list("Unproven", at(Stage::Unproven).map(|row| row.repo.clone()).collect());
    let errors = rows.iter().filter_map(|row| Some(format!("{}: {}", row.repo, row.error.as_ref()?)));
    list("Held up by a fault that may pass", errors.collect());

    let found = rows.iter().filter(|row| row.golden.is_some() || row.no_reference.is_some());
    let urls = BTreeSet::from_iter(found.flat_map(|row| row.repositories.iter().flatten()));
    let rules = if urls.is_empty() { String::new() } else { bundle::rules(urls) };
    list("Rules on offer", rules.lines().map(Into::into).collect());
    text
}

fn validated(row: &Row) -> String {
    let (repo, golden) = (&row.repo, row.golden.as_deref().unwrap_or_default());
    let tests = row.validate_golden.as_ref().map_or(0, |tally| tally.executed);
    let kept = row.kept_split.as_ref().zip(row.split.as_ref());
    let kept = kept.map(|(kept, all)| format!(", {} of {} changed lines", kept.total(), all.total()));
    format!("{repo}: {golden:.8}, {tests} tests{}", kept.unwrap_or_default())
}

fn count<T: Ord>(items: impl Iterator<Item = T>) -> BTreeMap<T, usize> {
    let mut counts = BTreeMap::new();
    items.for_each(|item| *counts.entry(item).or_default() += 1);
    counts
}
