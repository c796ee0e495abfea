//! Rates over finished trials, for each agent apart.

use std::collections::{BTreeMap, BTreeSet};

use examroom_policies::printable;
use serde::Serialize;

use crate::{Outcome, RunResult};

const FORMAT_VERSION: u32 = 1;

/// What a set of trials comes to.
#[derive(Debug, Serialize)]
pub struct Summary {
    format_version: u32,
    /// One for each agent, model and set of options.
    pub agents: Vec<Standing>,
}

/// One agent's trials. Each task weighs the same, however often it was tried.
#[derive(Debug, Serialize)]
pub struct Standing {
    /// The agent's name.
    pub agent: String,
    /// Its model, if it has one.
    pub model: Option<String>,
    /// All of its settings.
    pub options: BTreeMap<String, String>,
    /// The tasks with a graded trial. Two versions of a task are two tasks.
    pub tasks: usize,
    /// The trials that passed or failed.
    pub graded: usize,
    /// Those that passed.
    pub passed: usize,
    /// The trials that were not graded, by their reason. They are in no rate.
    pub errors: BTreeMap<String, usize>,
    /// The graded trials that failed, by their reason.
    pub failures: BTreeMap<String, usize>,
    /// The mean of each reward, by its name.
    pub means: BTreeMap<String, Rate>,
    /// The chance that one of k trials passes, by k, over the tasks with at least k trials.
    pub pass_at_k: BTreeMap<usize, Rate>,
}

/// A mean over tasks.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Rate {
    /// The mean.
    pub value: f64,
    /// Its denominator.
    pub tasks: usize,
}

impl Summary {
    /// A regrade is the same work again, so only the latest grading of a patch counts.
    pub fn of<'a>(results: impl IntoIterator<Item = &'a RunResult>) -> Self {
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (first, result) in latest_gradings(&Vec::from_iter(results)) {
            let config = &first.config.agent;
            groups.entry((&config.name, &config.kwargs)).or_default().push(result);
        }
        let standing =
            |((name, options), results): ((&String, _), Vec<_>)| Standing::of(name, options, &results);
        Self { format_version: FORMAT_VERSION, agents: groups.into_iter().map(standing).collect() }
    }

    /// Each agent's name. If another has that name and model, it gets a number, and a note of what tells it apart.
    pub fn labels(&self) -> Vec<(String, Option<String>)> {
        let label = |(own, number): (&Standing, usize)| {
            let is_twin = |it: &&Standing| (&it.agent, &it.model) == (&own.agent, &own.model);
            let twins = Vec::from_iter(self.agents.iter().filter(is_twin));
            if twins.len() == 1 {
                return (own.agent.clone(), None);
            }
            let differs = |(key, value): &(&String, &String)| {
                twins.iter().any(|it| it.options.get(*key) != Some(value))
            };
            let options = own.options.iter().filter(differs).map(|(key, value)| format!("{key}={value:.80}"));
            let options = Vec::from_iter(options).join(", ");
            let options = if options.is_empty() { "with no more options" } else { &options };
            (format!("{} [{number}]", own.agent), Some(format!("[{number}] {}", printable(options))))
        };
        self.agents.iter().zip(1..).map(label).collect()
    }
}

impl Standing {
    fn of(agent: &str, options: &BTreeMap<String, String>, results: &[&RunResult]) -> Self {
        let (mut errors, mut failures) = (BTreeMap::new(), BTreeMap::new());
        let mut tasks: BTreeMap<_, Vec<&RunResult>> = BTreeMap::new();
        for result in results {
            let [_, reason, _] = result.outcome.words();
            match result.outcome {
                Outcome::Error { .. } => *errors.entry(reason).or_default() += 1,
                Outcome::Failed { .. } => *failures.entry(reason).or_default() += 1,
                _ => {}
            }
            if result.reward.is_some() {
                tasks.entry((&result.task_name, &result.task_checksum)).or_default().push(result);
            }
        }
        let passes = |trials: &[&RunResult]| trials.iter().filter(|it| it.outcome == Outcome::Passed).count();
        let names = BTreeSet::from_iter(results.iter().flat_map(|result| result.rewards().into_keys()));
        let mean_of = |name: String| {
            let of_task = |trials: &Vec<&RunResult>| {
                Rate::of(trials.iter().filter_map(|it| it.rewards().get(&name).copied()))
                    .map(|rate| rate.value)
            };
            Rate::of(tasks.values().filter_map(of_task)).map(|rate| (name.clone(), rate))
        };
        let at = |k| {
            let enough = tasks.values().filter(|trials| trials.len() >= k);
            Some((k, Rate::of(enough.map(|trials| pass_at_k(trials.len(), passes(trials), k)))?))
        };
        Self {
            agent: agent.into(),
            model: options.get("model").cloned(),
            options: options.clone(),
            tasks: tasks.len(),
            graded: tasks.values().map(Vec::len).sum(),
            passed: passes(results),
            errors,
            failures,
            means: names.into_iter().filter_map(mean_of).collect(),
            pass_at_k: (1..).map_while(at).collect(),
        }
    }
}

impl Rate {
    fn of(values: impl Iterator<Item = f64>) -> Option<Self> {
        let (sum, tasks) = values.fold((0.0, 0), |(sum, count), value| (sum + value, count + 1));
        (tasks > 0).then(|| Self { value: sum / tasks as f64, tasks })
    }
}

/// Each piece of work once: its first result, which says who did it, and its last.
pub fn latest_gradings<'a>(
    results: &[&'a RunResult],
) -> impl Iterator<Item = (&'a RunResult, &'a RunResult)> + use<'a> {
    let earlier =
        BTreeMap::from_iter(results.iter().filter_map(|it| Some((it.id, it.regrades.as_ref()?.id))));
    let mut work: BTreeMap<_, Vec<&RunResult>> = BTreeMap::new();
    for result in results {
        let chain = std::iter::successors(Some(result.id), |id| earlier.get(id).copied());
        work.entry(chain.take(earlier.len() + 1).last()).or_default().push(result);
    }
    work.into_values().filter_map(|mut gradings| {
        gradings.sort_by_key(|result| result.started_at);
        let last = gradings.iter().rev().find(|result| result.reward.is_some()).or(gradings.last())?;
        Some((*gradings.first()?, *last))
    })
}

/// 1 - C(n - c, k) / C(n, k), as a product that cannot overflow.
pub fn pass_at_k(trials: usize, passes: usize, k: usize) -> f64 {
    1.0 - (0..k)
        .map(|drawn| (trials - passes).saturating_sub(drawn) as f64 / (trials - drawn) as f64)
        .product::<f64>()
}

#[cfg(test)]
mod tests {
    use super::pass_at_k;

    #[test]
    fn the_estimate_is_the_share_of_all_draws_that_hold_a_pass() {
        for (trials, passes, k) in [(5, 2, 1), (5, 2, 3), (5, 2, 4), (6, 0, 3), (4, 4, 4), (10, 1, 5)] {
            let draws = Vec::from_iter((0_u32..1 << trials).filter(|draw| draw.count_ones() as usize == k));
            let lucky = draws.iter().filter(|draw| *draw & ((1 << passes) - 1) != 0).count();
            let expected = lucky as f64 / draws.len() as f64;
            assert!((pass_at_k(trials, passes, k) - expected).abs() < 1e-12, "{trials} {passes} {k}");
        }
    }
}
