//! The most that one trial may spend.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Price, Usage};

/// Limits on a trial's calls. `None` is no limit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Budget {
    /// US dollars.
    pub cost_usd: Option<f64>,
    /// Tokens of input and output.
    pub tokens: Option<u64>,
    /// Requests for inference, answered or not.
    pub requests: Option<u64>,
}

/// The limit that was reached.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Spent {
    /// That on cost.
    Cost,
    /// That on tokens.
    Tokens,
    /// That on requests.
    Requests,
}

/// An amount that counts against a budget.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Spending {
    pub(crate) cost_usd: f64,
    pub(crate) tokens: u64,
}

impl Budget {
    /// What is left after the calls that `totals` counts.
    #[must_use]
    pub fn less(self, totals: &crate::Totals) -> Self {
        let seen = &totals.observed;
        let cost = seen.cost_usd.or(seen.api_equivalent_usd).unwrap_or(0.0);
        let tokens = seen.input_tokens.unwrap_or(0).saturating_add(seen.output_tokens.unwrap_or(0));
        Self {
            cost_usd: self.cost_usd.map(|limit| (limit - cost).max(0.0)),
            tokens: self.tokens.map(|limit| limit.saturating_sub(tokens)),
            requests: self.requests.map(|limit| limit.saturating_sub(totals.requests)),
        }
    }

    /// The limit that `spending` leaves nothing of.
    pub(crate) fn reached_by(&self, spending: Spending) -> Option<Spent> {
        let cost = self.cost_usd.filter(|limit| spending.cost_usd >= *limit).map(|_| Spent::Cost);
        cost.or(self.tokens.filter(|limit| spending.tokens >= *limit).map(|_| Spent::Tokens))
    }
}

impl Spending {
    pub(crate) fn of(input: u64, output: u64, price: Option<Price>) -> Self {
        let cost_usd = price.map_or(0.0, |price| price.cost(&Usage { input, output, ..Usage::default() }));
        Self { cost_usd, tokens: input.saturating_add(output) }
    }

    pub(crate) fn max(self, other: Self) -> Self {
        Self { cost_usd: self.cost_usd.max(other.cost_usd), tokens: self.tokens.max(other.tokens) }
    }

    pub(crate) fn plus(self, more: Self) -> Self {
        Self { cost_usd: self.cost_usd + more.cost_usd, tokens: self.tokens.saturating_add(more.tokens) }
    }
}

impl Spent {
    /// The reason in audit records.
    pub fn reason(self) -> &'static str {
        match self {
            Self::Cost => "budget_cost",
            Self::Tokens => "budget_tokens",
            Self::Requests => "budget_requests",
        }
    }
}

impl fmt::Display for Spent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the budget of {} is spent", self.reason().trim_start_matches("budget_"))
    }
}
