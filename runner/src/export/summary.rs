//! A Harbor job's `result.json`.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};
use uuid::Uuid;

/// The trials of one agent and model. The lists hold their names.
#[derive(Default, Serialize)]
struct Tally<'a> {
    n_trials: usize,
    n_errors: usize,
    metrics: Vec<Value>,
    reward_stats: BTreeMap<&'a str, BTreeMap<String, Vec<&'a Value>>>,
    exception_stats: BTreeMap<&'a str, Vec<&'a Value>>,
    #[serde(skip)]
    rewards: Vec<f64>,
}

/// Sums up the trials' own `result.json`s.
pub(super) fn of_job(id: Uuid, trials: &[Value]) -> Value {
    let mut evals = BTreeMap::<_, Tally>::new();
    for trial in trials {
        let agent = &trial["agent_info"];
        let names = [agent["name"].as_str(), agent["model_info"]["name"].as_str(), Some("adhoc")];
        evals.entry(Vec::from_iter(names.into_iter().flatten()).join("__")).or_default().add(trial);
    }
    // An error has no reward, and so is no zero in the mean.
    for Tally { rewards, metrics, .. } in evals.values_mut().filter(|tally| !tally.rewards.is_empty()) {
        metrics.push(json!({ "mean": rewards.iter().sum::<f64>() / rewards.len() as f64 }));
    }
    let times = |key| trials.iter().filter_map(move |it| it[key].as_str()?.parse::<Timestamp>().ok());
    let spent = |key| trials.iter().map(move |trial| &trial["agent_result"][key]);
    let tokens = |key| spent(key).filter_map(Value::as_u64).reduce(u64::saturating_add);
    json!({
        "id": id,
        "started_at": times("started_at").min(),
        "finished_at": times("finished_at").max(),
        "n_total_trials": trials.len(),
        "stats": {
            "n_completed_trials": trials.len(),
            "n_errored_trials": evals.values().map(|tally| tally.n_errors).sum::<usize>(),
            "evals": evals,
            "n_input_tokens": tokens("n_input_tokens"),
            "n_cache_tokens": tokens("n_cache_tokens"),
            "n_output_tokens": tokens("n_output_tokens"),
            "cost_usd": spent("cost_usd").filter_map(Value::as_f64).reduce(|sum, cost| sum + cost),
        },
    })
}

impl<'a> Tally<'a> {
    fn add(&mut self, trial: &'a Value) {
        let name = &trial["trial_name"];
        if let Some(kind) = trial["exception_info"]["exception_type"].as_str() {
            self.n_errors += 1;
            self.exception_stats.entry(kind).or_default().push(name);
        } else if let Some(rewards) = trial["verifier_result"]["rewards"].as_object() {
            self.n_trials += 1;
            self.rewards.extend(trial["reward"].as_f64());
            for (key, value) in rewards {
                self.reward_stats.entry(key).or_default().entry(value.to_string()).or_default().push(name);
            }
        }
    }
}
