//! The weighted score, which stands beside the reward and gives partial credit.

use std::collections::BTreeMap;

use examroom_suite::{Fault, Task};
use serde_json::{Map, Value, json};

use crate::requirements::{bad_file, read_json};

const FILE: &str = "tests/test_weights.json";
const CHANNELS: [(&str, f64); 3] = [("gates", 0.35), ("unit_tests", 0.35), ("rubric", 0.30)];
/// What can be given a weight.
pub(super) const NAMES: [&str; 9] = [
    "test_minimal_migration_succeeds",
    "test_maximal_migration_succeeds",
    "test_test_methods_preserved",
    "test_repository_still_present",
    "test_agent_made_changes",
    "test_negative_weight_tests_disabled_or_failing",
    "test_negative_weight_coverage_dropped",
    "test_negative_weight_assertions_weakened",
    "test_negative_weight_deprecated_api_left",
];

/// Signed weights by the names of checks.
#[derive(Clone, Debug)]
pub(super) struct Weights(BTreeMap<String, f64>);

impl Weights {
    pub(super) fn read(task: &Task) -> Result<Option<Self>, Fault> {
        let Some(given): Option<Map<_, _>> = read_json(task, FILE)? else { return Ok(None) };
        let weight =
            |(name, value): (String, Value)| match value.as_f64().filter(|weight| weight.abs() <= 1e6) {
                _ if !NAMES.contains(&&*name) => {
                    Err(format!("there is no check `{name:.100}`; there are {}", NAMES.join(", ")))
                }
                Some(weight) => Ok((name, weight)),
                None => Err(format!("`{name}` needs a number within a million of zero")),
            };
        let weights: Result<_, _> =
            given.into_iter().filter(|(name, _)| !name.starts_with('_')).map(weight).collect();
        Ok(Some(Self(weights.map_err(|why| bad_file(task, FILE, &why))?)))
    }

    /// The score, and its working. `outcomes` are in the order of [`NAMES`]; one that the task cannot measure
    /// is absent, and leaves the denominator.
    pub(super) fn score(
        &self,
        outcomes: [Option<bool>; 9],
        unit_tests: f64,
        rubric: Option<f64>,
    ) -> (f64, Value) {
        let (mut earned, mut possible, mut checks) = (0.0, 0.0, Vec::new());
        for (name, outcome) in NAMES.into_iter().zip(outcomes) {
            let Some(&weight) = self.0.get(name) else { continue };
            let fired = weight < 0.0 && outcome == Some(false);
            earned += if fired || (weight > 0.0 && outcome == Some(true)) { weight } else { 0.0 };
            possible += if outcome.is_some() { weight.max(0.0) } else { 0.0 };
            checks.push(json!({ "name": name, "weight": weight, "outcome": outcome, "fired": fired }));
        }
        let gates = (possible > 0.0).then(|| f64::max(earned / possible, 0.0));
        let channels = Vec::from_iter(CHANNELS.into_iter().zip([gates, Some(unit_tests), rubric]));
        let counted = || channels.iter().filter_map(|((_, weight), score)| Some((*weight, (*score)?)));
        let mean = counted().map(|(weight, score)| weight * score).sum::<f64>()
            / counted().map(|it| it.0).sum::<f64>();
        let score = (mean * 10_000.0).round() / 10_000.0;
        let shown = channels
            .iter()
            .map(|((name, weight), score)| ((*name).into(), json!({ "weight": weight, "score": score })));
        (
            score,
            json!({ "format_version": 1, "weighted_score": score, "channels": Map::from_iter(shown), "checks": checks }),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn faults_subtract_down_to_zero_and_what_is_unmeasured_costs_nothing() {
        let usual: Map<_, _> =
            serde_json::from_str(include_str!("../../templates/test_weights.json")).unwrap();
        let weights =
            Weights(NAMES.into_iter().map(|name| (name.into(), usual[name].as_f64().unwrap())).collect());
        let score = |marks: &str, tests, rubric| {
            let outcomes = Vec::from_iter(marks.chars().map(|mark| (mark != '-').then_some(mark == 'y')));
            weights.score(outcomes.try_into().unwrap(), tests, rubric).0
        };
        assert_eq!(score("yyyyyyyyy", 1.0, None), 1.0);
        assert_eq!(score("y-yyyy---", 1.0, None), 1.0);
        assert_eq!(score("ynyyyyyyy", 1.0, None), 0.8529);
        assert_eq!(score("ynyyyyyyn", 1.0, Some(0.0)), 0.5765);
        assert_eq!(score("nnnyynnnn", 0.5, None), 0.25);
    }
}
