//! Rates over tasks. Samples of one task are alike, so the tasks are what an interval counts.

use std::collections::BTreeMap;

use examroom_suite::intervals::{bootstrap, wilson};
use serde::Serialize;

use super::Standing;
use crate::matrix::Subject;

/// Above this, pass@k is given only for all samples.
const MAX_K: usize = 100;

/// By task: its scored cells, and those that passed.
pub(super) type Passes = BTreeMap<usize, (usize, usize)>;

/// A mean over tasks.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Score {
    /// The mean.
    pub value: f64,
    /// At 95%.
    pub interval: [f64; 2],
    /// Its denominator.
    pub tasks: usize,
    /// The sum of their weights, if they have any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub routes: Option<f64>,
}

/// Two treatments of one model and setup, on the tasks that both have a score for.
#[derive(Debug, Serialize)]
pub struct Pairing {
    /// The model's name.
    pub model: String,
    /// The setup.
    pub setup: String,
    /// The treatment.
    pub treatment: String,
    /// The one that it is compared with.
    pub against: String,
    /// Its pass rate, less that one's.
    pub difference: Score,
    /// The tasks on which it did better.
    pub better: usize,
    /// Those on which it did worse.
    pub worse: usize,
}

pub(super) fn pass_at_k(passes: &Passes) -> BTreeMap<usize, Score> {
    let most = passes.values().map(|(trials, _)| *trials).max().unwrap_or(0);
    let at = |k| {
        let enough = passes.values().filter(|(trials, _)| *trials >= k);
        let chances =
            Vec::from_iter(enough.map(|(trials, passed)| examroom_runner::pass_at_k(*trials, *passed, k)));
        let (value, tasks) = (chances.iter().sum::<f64>() / chances.len() as f64, chances.len());
        (k, Score { value, interval: wilson(value, tasks), tasks, routes: None })
    };
    (1..=most).filter(|k| *k <= MAX_K || *k == most).map(at).collect()
}

pub(super) fn lanes(passes: &Passes, tasks: &[Subject]) -> BTreeMap<String, Score> {
    let mut lanes = BTreeMap::<_, Vec<_>>::new();
    for (task, counts) in passes {
        if let Some((lane, weight)) = &tasks[*task].pin.lane {
            lanes.entry(lane.clone()).or_default().push((rate(counts), f64::from(*weight)));
        }
    }
    let score = |marks: &[(f64, f64)]| Score {
        routes: Some(marks.iter().map(|it| it.1).sum()),
        ..resampled(marks, 0.0)
    };
    lanes.into_iter().map(|(lane, marks)| (lane, score(&marks))).collect()
}

pub(super) fn pair(
    (first, theirs): &(Standing, Passes),
    (own, ours): &(Standing, Passes),
) -> Option<Pairing> {
    let gains = ours.iter().filter_map(|(task, counts)| Some((rate(counts) - rate(theirs.get(task)?), 1.0)));
    let gains = Some(Vec::from_iter(gains)).filter(|gains| !gains.is_empty())?;
    Some(Pairing {
        model: own.model.clone(),
        setup: own.setup.clone(),
        treatment: own.treatment.clone(),
        against: first.treatment.clone(),
        difference: resampled(&gains, -1.0),
        better: gains.iter().filter(|(gain, _)| *gain > 0.0).count(),
        worse: gains.iter().filter(|(gain, _)| *gain < 0.0).count(),
    })
}

/// Of values from `least` to 1. A bootstrap has no width where all tasks agree, so Wilson's interval stands in.
fn resampled(weighted: &[(f64, f64)], least: f64) -> Score {
    let (value, mut interval) = bootstrap(weighted);
    if interval[1] - interval[0] < 1e-9 {
        let range = 1.0 - least;
        interval = wilson((value - least) / range, weighted.len()).map(|end| least + end * range);
    }
    Score { value, interval, tasks: weighted.len(), routes: None }
}

fn rate((trials, passed): &(usize, usize)) -> f64 {
    *passed as f64 / *trials as f64
}
