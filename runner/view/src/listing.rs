//! The runs as a list and as a grid.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::App;
use crate::index::{Row, Snapshot};
use crate::routes::Answer;

const MAX_PAGE: usize = 1000;
const MAX_COLUMNS: usize = 50;

#[derive(Deserialize)]
pub(crate) struct Filter {
    #[serde(default)]
    q: String,
    status: Option<String>,
    task: Option<String>,
    agent: Option<String>,
    model: Option<String>,
    setup: Option<String>,
    arm: Option<String>,
    integrity: Option<String>,
    #[serde(default)]
    offset: usize,
    limit: Option<usize>,
}

#[derive(Default, Serialize)]
struct Cell<'a> {
    runs: usize,
    graded: usize,
    passed: usize,
    /// Those that looked for the answer, or got it.
    flagged: usize,
    latest: &'a str,
}

pub(crate) fn list(app: &App, filter: Filter) -> Answer {
    let all = app.index.snapshot();
    let rows = filter.apply(&all);
    let choices = |value: fn(&Row) -> Option<&str>| {
        let values = BTreeSet::from_iter(all.entries.iter().filter_map(|entry| value(&entry.row)));
        Vec::from_iter(values.into_iter().filter(|value| !value.is_empty()).take(MAX_PAGE))
    };
    let mut statuses = BTreeMap::<_, usize>::new();
    rows.iter().for_each(|row| *statuses.entry(&row.status).or_default() += 1);
    Ok(json!({
        "total": rows.len(),
        "runs": Vec::from_iter(filter.page(rows.iter())),
        "statuses": statuses,
        "choices": {
            "status": choices(|row| Some(&row.status)),
            "agent": choices(|row| Some(&row.agent)),
            "model": choices(|row| row.model.as_deref()),
            "setup": choices(|row| row.setup.as_deref()),
            "integrity": choices(|row| row.integrity),
        },
        "unreadable": all.faults,
        "revision": all.revision,
    }))
}

pub(crate) fn grid(app: &App, filter: Filter) -> Answer {
    let all = app.index.snapshot();
    let (mut columns, mut tasks) = (BTreeSet::new(), BTreeMap::<_, BTreeMap<_, Cell>>::new());
    let verdicts = regraded(&all);
    for row in
        filter.apply(&all).into_iter().filter(|row| row.lineage.is_none_or(|(_, earlier)| earlier.is_none()))
    {
        columns.insert(&row.arm);
        let cell = tasks
            .entry(&row.task)
            .or_default()
            .entry(&row.arm)
            .or_insert(Cell { latest: &row.id, ..Cell::default() });
        let verdict = verdicts.get(&*row.id).unwrap_or(&row);
        cell.runs += 1;
        cell.graded += usize::from(verdict.reward.is_some());
        cell.passed += usize::from(verdict.status == "passed");
        cell.flagged += usize::from(row.integrity.is_some_and(|finding| finding != "clean"));
    }
    let shown = Vec::from_iter(columns.iter().take(MAX_COLUMNS));
    let rows = filter.page(tasks.iter()).map(|(task, cells)| json!({ "task": task, "cells": Vec::from_iter(shown.iter().map(|it| cells.get(*it))) }));
    Ok(json!({
        "total": tasks.len(),
        "arms": shown,
        "more_arms": columns.len() - shown.len(),
        "tasks": Vec::from_iter(rows),
    }))
}

/// The last grading of each trial that was graded again, by the trial's run. An import grades only imports.
fn regraded(all: &Snapshot) -> HashMap<&str, &Row> {
    let (mut origins, mut verdicts) = (HashMap::new(), HashMap::new());
    for entry in all.entries.iter().rev() {
        let (Some((id, earlier)), is_imported) = (entry.row.lineage, entry.folder.is_imported()) else {
            continue;
        };
        let origin = earlier.and_then(|earlier| origins.get(&(is_imported, earlier)).copied());
        verdicts.extend(origin.zip(entry.row.reward.map(|_| &entry.row)));
        origins.insert((is_imported, id), origin.unwrap_or(&*entry.row.id));
    }
    verdicts
}

impl Filter {
    fn apply<'a>(&self, all: &'a Snapshot) -> Vec<&'a Row> {
        let words = self.q.to_lowercase();
        let is_kept = |row: &&Row| {
            let fields = [
                (&self.status, Some(&*row.status)),
                (&self.task, Some(&*row.task)),
                (&self.agent, Some(&*row.agent)),
                (&self.arm, Some(&*row.arm)),
                (&self.model, row.model.as_deref()),
                (&self.setup, row.setup.as_deref()),
                (&self.integrity, row.integrity),
            ];
            let texts = fields
                .iter()
                .filter_map(|(_, value)| *value)
                .chain([&*row.path])
                .chain(row.reason.as_deref());
            fields.iter().all(|(wanted, value)| wanted.is_none() || wanted.as_deref() == *value)
                && words
                    .split_whitespace()
                    .all(|word| texts.clone().any(|text| text.to_lowercase().contains(word)))
        };
        all.entries.iter().map(|entry| &entry.row).filter(is_kept).collect()
    }

    fn page<T>(&self, all: impl Iterator<Item = T>) -> impl Iterator<Item = T> {
        all.skip(self.offset).take(self.limit.unwrap_or(100).min(MAX_PAGE))
    }
}
