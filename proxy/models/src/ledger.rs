//! One trial's account with its models: admits each call, and settles it.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use serde_json::Value;

use crate::budget::Spending;
use crate::history::{History, Question};
use crate::{Budget, Failure, FailureKind, Metered, Price, Prices, Reply, Request, Spent, Totals};

/// For estimates, which count against a budget and are never reported.
const BYTES_A_TOKEN: usize = 4;
/// What is set aside for a reply that its request does not limit: as much as models can write.
const LONGEST_OUTPUT: u64 = 128_000;
/// What such a reply is taken for if its usage is never seen.
const USUAL_OUTPUT: u64 = 8192;
const MAX_NAMES: usize = 64;
const MAX_NAME: usize = 2048;

/// The calls of one trial.
#[derive(Default)]
pub struct Ledger {
    budget: Budget,
    is_subscription: bool,
    prices: Vec<Arc<Prices>>,
    /// The prices that some call was charged by.
    applied: Prices,
    spent: Spending,
    /// The most that each open call may yet cost, by its number.
    reserved: BTreeMap<u64, Spending>,
    totals: Totals,
    has_unpriced: bool,
    history: History,
}

/// Leave to send one request. Hand it back to [`Ledger::settle`].
pub struct Ticket {
    number: u64,
    model: String,
    input_estimate: u64,
    /// The least that it counts as, if the agent keeps its usage from being read.
    forfeit: Spending,
    question: Question,
    sent: Instant,
}

/// Why a request cannot be sent.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Hold {
    /// The budget is spent, for good.
    Spent(Spent),
    /// Cost is limited, and the model has no price.
    NoPrice,
    /// The open calls might spend the budget. Ask again when one is settled.
    Wait,
}

/// How a call came out.
#[derive(Debug, Clone, PartialEq)]
pub enum Ending {
    /// The reply is whole.
    Answered(Reply),
    /// It failed, after this much of a reply if the provider had begun to work.
    Failed(Failure, Option<Reply>),
    /// The client left, after this much of a reply.
    Abandoned(Reply),
}

impl Ledger {
    /// An account with nothing spent.
    pub fn new(budget: Budget, is_subscription: bool) -> Self {
        Self { budget, is_subscription, ..Self::default() }
    }

    /// Adds to the prices that it knows.
    pub fn learn(&mut self, prices: Arc<Prices>) {
        self.prices.push(prices);
    }

    /// Lets a request of so many `bytes` go if its input fits what is left of the budget.
    pub fn admit(&mut self, request: &Request, bytes: usize) -> Result<Ticket, Hold> {
        let question = self.history.ask(request);
        let stored = self.totals.context_tokens.filter(|_| request.is_continuation()).unwrap_or(0);
        let input = stored.saturating_add((bytes / BYTES_A_TOKEN) as u64);
        let price = self.price_of(&request.model);
        if self.budget.cost_usd.is_some() && price.is_none() {
            return Err(Hold::NoPrice);
        }
        // One reply may pass the limit, and no more than one.
        let (choices, limit) = (request.choices(), request.most_output());
        let [output, usual] = [LONGEST_OUTPUT, USUAL_OUTPUT].map(|otherwise| limit.unwrap_or(otherwise));
        let least = self.spent.plus(Spending::of(input, output.saturating_mul(choices - 1), price));
        let is_last = self.budget.requests.is_some_and(|limit| self.totals.requests >= limit);
        let spent = self.totals.budget_spent.or(is_last.then_some(Spent::Requests));
        self.totals.budget_spent = spent.or(self.budget.reached_by(least));
        if let Some(spent) = self.totals.budget_spent {
            return Err(Hold::Spent(spent));
        }
        if self.budget.reached_by(self.reserved.values().copied().fold(least, Spending::plus)).is_some() {
            return Err(Hold::Wait);
        }
        self.totals.requests += 1;
        self.totals.retries += u64::from(self.history.is_retry(&question));
        let number = self.totals.requests;
        self.reserved.insert(number, Spending::of(input, output.saturating_mul(choices), price));
        Ok(Ticket {
            number,
            model: request.model.clone(),
            input_estimate: input,
            forfeit: Spending::of(input, usual.saturating_mul(choices), price),
            question,
            sent: Instant::now(),
        })
    }

    /// Closes a call, and tells what it came to.
    pub fn settle(&mut self, ticket: Ticket, ending: &Ending) -> Metered {
        self.reserved.remove(&ticket.number);
        let forfeited = self.spent.plus(ticket.forfeit);
        self.totals.model_seconds += ticket.sent.elapsed().as_secs_f64();
        let metered = match ending {
            Ending::Answered(reply) => self.charge(&ticket, reply, true),
            Ending::Failed(_, Some(part)) | Ending::Abandoned(part) => self.charge(&ticket, part, false),
            Ending::Failed(_, None) => Metered::default(),
        };
        match ending {
            Ending::Answered(reply) => self.keep(ticket, reply, metered),
            Ending::Failed(failure, _) => {
                *self.totals.failures.entry(failure.kind).or_default() += 1;
                // An agent can ask for a reply that is too large to count, as with `logprobs`.
                if failure.kind == FailureKind::Oversized {
                    self.spent = self.spent.max(forfeited);
                }
                self.history.fail(&ticket.question);
            }
            // An agent that leaves just before the usage comes has had the reply, and its unseen reasoning.
            Ending::Abandoned(part) => {
                self.spent = self.spent.max(forfeited);
                self.history.fail(&ticket.question);
                if !part.text.is_empty() || !part.tool_calls.is_empty() {
                    self.keep(ticket, part, metered);
                }
            }
        }
        metered
    }

    /// The calls so far.
    pub fn totals(&self) -> Totals {
        let mut totals = self.totals.clone();
        if totals.requests_without_usage == 0 {
            totals.sums = totals.observed;
        }
        if self.has_unpriced {
            (totals.sums.cost_usd, totals.sums.api_equivalent_usd) = (None, None);
        }
        totals.overflows = totals.failures.get(&FailureKind::Overflow).copied().unwrap_or(0);
        totals.model_seconds = (totals.model_seconds * 1e3).round() / 1e3;
        Totals { budget: self.budget, compactions: self.history.compactions(), ..totals }
    }

    /// Whether the budget has refused a call, and no call is open any more.
    pub fn is_spent(&self) -> bool {
        self.totals.budget_spent.is_some() && self.reserved.is_empty()
    }

    /// The prices that calls were charged by, if any were.
    pub fn prices(&self) -> Option<Prices> {
        (!self.applied.models.is_empty()).then(|| self.applied.clone())
    }

    /// The calls as an ATIF trajectory, if any was answered.
    pub fn trajectory(&self, agent: &str, version: &str) -> Option<Value> {
        self.history.trajectory(agent, version, &self.totals())
    }

    /// The ids that the provider gave out in this trial.
    pub fn own_ids(&mut self) -> &mut HashSet<String> {
        &mut self.history.own_ids
    }

    fn charge(&mut self, ticket: &Ticket, reply: &Reply, is_whole: bool) -> Metered {
        let price = self.price(reply.model.iter().chain([&ticket.model]));
        let cost = reply.usage.and_then(|usage| price.map(|price| price.cost(&usage)).or(usage.cost_usd));
        let spending = match reply.usage.filter(|_| is_whole) {
            Some(usage) => {
                self.has_unpriced |= cost.is_none();
                Spending { cost_usd: cost.unwrap_or(0.0), tokens: usage.input.saturating_add(usage.output) }
            }
            None => {
                self.totals.requests_without_usage += 1;
                let arguments = reply.tool_calls.iter().map(|call| call.arguments.len());
                let written = arguments.sum::<usize>() + reply.text.len() + reply.reasoning.len();
                let input = reply.usage.map_or(ticket.input_estimate, |usage| usage.input);
                Spending::of(input, (written / BYTES_A_TOKEN) as u64, price)
            }
        };
        self.spent = self.spent.plus(spending);
        let metered = Metered::new(reply.usage, cost, self.is_subscription);
        self.totals.observed.add(&metered);
        self.totals.context_tokens = self.totals.context_tokens.max(metered.input_tokens);
        self.totals.last_context_tokens = metered.input_tokens.or(self.totals.last_context_tokens);
        metered
    }

    fn price_of(&self, model: &str) -> Option<Price> {
        self.prices.iter().find_map(|prices| prices.of(model))
    }

    /// The price of the first of `ids` that has one, which is then kept with the run.
    fn price<'a>(&mut self, mut ids: impl Iterator<Item = &'a String>) -> Option<Price> {
        let (id, price) = ids.find_map(|id| Some((id, self.price_of(id)?)))?;
        self.applied.models.insert(id.clone(), price);
        Some(price)
    }

    fn keep(&mut self, ticket: Ticket, reply: &Reply, metered: Metered) {
        self.history.answer(ticket.question, &ticket.model, reply, metered);
        self.totals.tool_calls += reply.tool_calls.len() as u64;
        reply.tool_calls.iter().for_each(|call| tally(&mut self.totals.tools, &call.name));
        reply.model.iter().for_each(|model| tally(&mut self.totals.models, model));
    }
}

/// A reply chooses the names, so few and short ones are kept.
fn tally(counts: &mut BTreeMap<String, u64>, name: &str) {
    if name.len() <= MAX_NAME && (counts.len() < MAX_NAMES || counts.contains_key(name)) {
        *counts.entry(name.into()).or_default() += 1;
    }
}
