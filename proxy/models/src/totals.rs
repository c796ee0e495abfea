//! What calls came to, as records and results have it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Budget, Failure, FailureKind, Spent, Usage};

/// One call's tokens and cost. What the provider did not report is `None`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Metered {
    /// All input, with what was cached.
    pub input_tokens: Option<u64>,
    /// Input read from the provider's cache.
    pub cached_tokens: Option<u64>,
    /// Input written to it.
    pub cache_write_tokens: Option<u64>,
    /// All output, with reasoning.
    pub output_tokens: Option<u64>,
    /// Output spent on reasoning.
    pub reasoning_tokens: Option<u64>,
    /// What it cost, in US dollars.
    pub cost_usd: Option<f64>,
    /// Under a subscription, what it would have cost with an API key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_equivalent_usd: Option<f64>,
}

// Prices are checked to be numbers, and JSON has no NaN.
impl Eq for Metered {}

/// All of a trial's calls.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Totals {
    /// The sums. Each is `None` unless every call that may have been billed reported it.
    #[serde(flatten)]
    pub sums: Metered,
    /// The sums of what was reported, which is a lower bound.
    pub observed: Metered,
    /// Requests for inference that were sent.
    pub requests: u64,
    /// Those that may have been billed, and reported no usage.
    pub requests_without_usage: u64,
    /// Those that repeated one that had failed.
    pub retries: u64,
    /// Those that failed, by kind.
    pub failures: BTreeMap<FailureKind, u64>,
    /// Those that did not fit the model's context.
    pub overflows: u64,
    /// The input of the largest request.
    pub context_tokens: Option<u64>,
    /// The input of the last request that reported any.
    pub last_context_tokens: Option<u64>,
    /// How often the conversation was shortened.
    pub compactions: u64,
    /// The tool calls that the model made.
    pub tool_calls: u64,
    /// The same by name, for the first 64 names.
    #[serde(default)]
    pub tools: BTreeMap<String, u64>,
    /// The models that answered, as the provider names them, with the number of replies.
    pub models: BTreeMap<String, u64>,
    /// The time spent waiting for the model, over all requests.
    pub model_seconds: f64,
    /// The limits that were set.
    pub budget: Budget,
    /// The budget that ended the trial's calls.
    pub budget_spent: Option<Spent>,
    /// The failure that the gateway confirmed to be the provider's.
    pub provider_failure: Option<Failure>,
}

impl Totals {
    /// These calls and `later` ones, which were made under what these left of the budget.
    #[must_use]
    pub fn plus(mut self, later: &Self) -> Self {
        self.sums.add(&later.sums);
        self.observed.add(&later.observed);
        self.requests += later.requests;
        self.requests_without_usage += later.requests_without_usage;
        if self.requests_without_usage > 0 {
            self.sums = Metered::default();
        }
        self.retries += later.retries;
        self.overflows += later.overflows;
        self.compactions += later.compactions;
        self.tool_calls += later.tool_calls;
        self.model_seconds += later.model_seconds;
        self.last_context_tokens = later.last_context_tokens.or(self.last_context_tokens);
        self.context_tokens = self.context_tokens.max(later.context_tokens);
        add_counts(&mut self.failures, &later.failures);
        add_counts(&mut self.tools, &later.tools);
        add_counts(&mut self.models, &later.models);
        self.budget_spent = later.budget_spent.or(self.budget_spent);
        self.provider_failure = later.provider_failure.clone().or(self.provider_failure);
        self
    }
}

impl Metered {
    pub(crate) fn new(usage: Option<Usage>, cost: Option<f64>, is_subscription: bool) -> Self {
        let Some(usage) = usage else { return Self::default() };
        let cost = cost.map(rounded);
        Self {
            input_tokens: Some(usage.input),
            cached_tokens: usage.cached,
            cache_write_tokens: usage.cache_write,
            output_tokens: Some(usage.output),
            reasoning_tokens: usage.reasoning,
            cost_usd: cost.filter(|_| !is_subscription),
            api_equivalent_usd: cost.filter(|_| is_subscription),
        }
    }

    pub(crate) fn add(&mut self, more: &Self) {
        for (sum, more) in [
            (&mut self.input_tokens, more.input_tokens),
            (&mut self.cached_tokens, more.cached_tokens),
            (&mut self.cache_write_tokens, more.cache_write_tokens),
            (&mut self.output_tokens, more.output_tokens),
            (&mut self.reasoning_tokens, more.reasoning_tokens),
        ] {
            *sum = sum.iter().copied().chain(more).reduce(u64::saturating_add);
        }
        for (sum, more) in
            [(&mut self.cost_usd, more.cost_usd), (&mut self.api_equivalent_usd, more.api_equivalent_usd)]
        {
            *sum = sum.iter().copied().chain(more).reduce(|sum, more| rounded(sum + more));
        }
    }
}

fn add_counts<K: Ord + Clone>(all: &mut BTreeMap<K, u64>, more: &BTreeMap<K, u64>) {
    more.iter().for_each(|(key, count)| *all.entry(key.clone()).or_default() += count);
}

/// Drops the noise of binary fractions.
fn rounded(dollars: f64) -> f64 {
    (dollars * 1e12).round() / 1e12
}
