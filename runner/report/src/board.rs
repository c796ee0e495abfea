//! Trials by agent and task, with what their records say beyond `result.json`.

use std::collections::BTreeMap;

use examroom_runner::{Export, Outcome, RunResult, Standing, Summary, Trial, latest_gradings};
use examroom_sandbox::trees::Tree;
use examroom_suite::intervals::wilson;
use serde_json::{Value, json};

const MAX_SIDE_FILE_BYTES: u64 = 16 << 20;
const MAX_GATES: usize = 12;

/// A set of finished trials.
pub struct Board<'a> {
    found: &'a Export,
    pub(crate) summary: Summary,
    pub(crate) labels: Vec<(String, Option<String>)>,
    /// By task, agent and time.
    pub(crate) entries: Vec<Entry<'a>>,
}

/// One piece of work.
pub(crate) struct Entry<'a> {
    /// Its agent's place in the summary.
    pub(crate) arm: usize,
    /// The trial that did it.
    pub(crate) work: &'a Trial,
    /// The one that graded it last.
    pub(crate) grading: &'a Trial,
}

/// Graded trials, and those of them that passed.
#[derive(Clone, Copy, Default)]
pub(crate) struct Share {
    pub(crate) passed: usize,
    pub(crate) graded: usize,
}

/// How one agent's trials of one task came out: as a whole, and then at each gate.
pub(crate) type Gates<'a> = BTreeMap<(&'a str, usize), Vec<Share>>;

impl<'a> Board<'a> {
    /// Of a patch that was regraded, the last verdict counts.
    pub fn of(found: &'a Export) -> Self {
        let trials = &found.trials;
        let results = Vec::from_iter(trials.iter().map(|trial| &trial.result));
        let summary = Summary::of(results.iter().copied());
        let by_id = BTreeMap::from_iter(trials.iter().map(|trial| (trial.result.id, trial)));
        let arms = BTreeMap::from_iter(summary.agents.iter().map(|it| (&*it.agent, &it.options)).zip(0..));
        let entry = |(first, last): (&RunResult, &RunResult)| {
            let arm = *arms.get(&(first.agent(), first.options()))?;
            Some(Entry { arm, work: by_id.get(&first.id)?, grading: by_id.get(&last.id)? })
        };
        let mut entries = Vec::from_iter(latest_gradings(&results).filter_map(entry));
        entries.sort_by_key(|it| (&it.work.result.task_name, it.arm, it.work.result.started_at));
        Self { found, labels: summary.labels(), summary, entries }
    }

    /// Each agent's rates.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    /// The summary with intervals and costs, and each trial.
    pub fn json(&self) -> Value {
        let mut report = json!(self.summary);
        for (arm, agent) in self.summary.agents.iter().enumerate() {
            report["agents"][arm]["pass_interval"] = json!(pass_rate(agent).map(|(_, interval)| interval));
            report["agents"][arm]["mean_cost_usd"] = json!(self.mean_cost(arm));
        }
        let trial = |entry: &Entry| {
            let (work, grading) = (&entry.work.result, &entry.grading.result);
            let [status, reason, _] = grading.outcome.words();
            json!({
                "id": work.id, "task": work.task_name, "agent": entry.arm, "status": status,
                "reason": Some(reason).filter(|it| !it.is_empty()), "reward": grading.reward,
                "integrity": work.integrity.as_ref().map(|it| it.finding), "cost_usd": entry.cost(),
                "seconds": work.seconds(), "checks": entry.checks(),
            })
        };
        report["left_out"] =
            json!({ "damaged": self.found.unreadable.len(), "other": self.found.passed_over });
        report["trials"] = self.entries.iter().map(trial).collect();
        report
    }

    /// A sentence on the runs that are in no figure.
    pub(crate) fn left_out(&self) -> Option<String> {
        let (damaged, other) = (self.found.unreadable.len(), self.found.passed_over);
        (damaged > 0 || other > 0)
            .then(|| format!("Left out: {damaged} damaged, and {other} unfinished, of no task or copies."))
    }

    /// An agent and its model.
    pub(crate) fn name(&self, arm: usize) -> String {
        let model = self.summary.agents[arm].model.as_ref().map(|model| format!(" · {model}"));
        format!("{}{}", self.labels[arm].0, model.unwrap_or_default())
    }

    /// Of its graded trials, if each has a cost.
    pub(crate) fn mean_cost(&self, arm: usize) -> Option<f64> {
        let graded = self.entries.iter().filter(|it| it.arm == arm && it.grading.result.reward.is_some());
        let costs: Vec<f64> = graded.map(Entry::cost).collect::<Option<_>>()?;
        (!costs.is_empty()).then(|| costs.iter().sum::<f64>() / costs.len() as f64)
    }

    /// The names of the commonest checks, and the table of them.
    pub(crate) fn gates(&self) -> (Vec<String>, Gates<'a>) {
        let checks = Vec::from_iter(self.entries.iter().map(Entry::checks));
        let mut counts = BTreeMap::<&String, usize>::new();
        checks.iter().flat_map(BTreeMap::keys).for_each(|name| *counts.entry(name).or_default() += 1);
        let mut names = Vec::from_iter(counts.keys().map(|name| (*name).clone()));
        names.sort_by_key(|name| std::cmp::Reverse(counts[name]));
        names.truncate(MAX_GATES);
        let mut table = Gates::new();
        for (entry, checks) in self.entries.iter().zip(&checks) {
            let result = &entry.grading.result;
            let whole = result.reward.map(|_| result.outcome == Outcome::Passed);
            let outcomes = [whole].into_iter().chain(names.iter().map(|name| checks.get(name).copied()));
            let row = table.entry((&entry.work.result.task_name, entry.arm));
            for (share, outcome) in
                row.or_insert(vec![Share::default(); names.len() + 1]).iter_mut().zip(outcomes)
            {
                share.graded += usize::from(outcome.is_some());
                share.passed += usize::from(outcome == Some(true));
            }
        }
        (names, table)
    }
}

impl Entry<'_> {
    pub(crate) fn cost(&self) -> Option<f64> {
        self.work.result.usage.as_ref()?.sums.cost_usd
    }

    /// A JSON file of its last grading, or null.
    pub(crate) fn evidence(&self, name: &str) -> Value {
        let tree = Tree::open_as_is(self.grading.folder.path());
        let bytes = tree.and_then(|tree| tree.read(name.as_ref(), MAX_SIDE_FILE_BYTES)).ok().flatten();
        bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
    }

    /// Those that were made.
    fn checks(&self) -> BTreeMap<String, bool> {
        let file = self.evidence("verifier/test_function_outputs.json");
        let all = file["outputs"].as_object().into_iter().flatten();
        all.filter_map(|(name, passed)| Some((name.clone(), passed.as_bool()?))).collect()
    }
}

impl Share {
    /// Its class in a page or a chart, and its text.
    pub(crate) fn look(self) -> (&'static str, String) {
        match (self.passed, self.graded) {
            (_, 0) => ("none", "–".into()),
            (1, 1) => ("good", "pass".into()),
            (0, 1) => ("bad", "fail".into()),
            (passed, graded) => {
                let class = if passed == graded {
                    "good"
                } else if passed == 0 {
                    "bad"
                } else {
                    "mixed"
                };
                (class, format!("{passed}/{graded}"))
            }
        }
    }
}

/// pass@1, and Wilson's interval over tasks.
pub(crate) fn pass_rate(agent: &Standing) -> Option<(f64, [f64; 2])> {
    agent.pass_at_k.get(&1).map(|rate| (rate.value, wilson(rate.value, rate.tasks)))
}
