//! Telling a provider's failure from one that the agent brought about.
//!
//! An agent can make its own request fail in any way that it likes. So a failed call is only a reason to
//! check, with a request in which the agent has no say.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use examroom_models::{Ending, Failure, FailureKind};
use examroom_policies::ModelRule;

const MAX_MODELS: usize = 16;
/// So many requests within a minute earn a rate limit.
const FLOOD: usize = 60;
const MINUTE: Duration = Duration::from_secs(60);

type Pair = (ModelRule, String);

/// What the room's own calls have shown.
#[derive(Default)]
pub(crate) struct Blame {
    /// The models whose latest call failed, oldest first.
    failing: Vec<Pair>,
    /// Those that have answered, oldest first.
    proven: Vec<Pair>,
    first: Option<(Instant, Pair)>,
    recent: VecDeque<Instant>,
    unpriced: Option<Failure>,
}

/// What would settle whose fault it is.
pub(crate) enum Check {
    /// It is settled.
    Known(Option<Failure>),
    /// A request to this model, which the operator named or listed.
    Model(ModelRule, String),
    /// A request to this model, which the agent chose, and which has answered it.
    AgentsModel(ModelRule, String),
    /// A request for the list of models, since the agent chose every id that is known.
    Server(ModelRule),
}

impl Blame {
    pub(super) fn sent(&mut self, pair: &Pair) {
        self.first.get_or_insert_with(|| (Instant::now(), pair.clone()));
        if self.recent.len() == FLOOD {
            self.recent.pop_front();
        }
        self.recent.push_back(Instant::now());
    }

    pub(super) fn ended(&mut self, pair: &Pair, ending: &Ending) {
        match ending {
            Ending::Answered(_) => {
                self.failing.retain(|other| other != pair);
                remember(&mut self.proven, pair);
            }
            Ending::Failed(failure, _) if failure.kind != FailureKind::Overflow => {
                remember(&mut self.failing, pair)
            }
            Ending::Failed(..) | Ending::Abandoned(_) => {}
        }
    }

    pub(super) fn lacked_price(&mut self, is_operators_model: bool, why: &str) {
        if is_operators_model {
            self.unpriced = Some(Failure::new(FailureKind::UnknownModel, why));
        }
    }

    pub(crate) fn was_flooded(&self) -> bool {
        self.recent.len() == FLOOD && self.recent[FLOOD - 1].duration_since(self.recent[0]) < MINUTE
    }

    /// `named` is the operator's model.
    pub(crate) fn check(&self, named: Option<&str>) -> Check {
        let is_silent = |(since, _): &&(Instant, Pair)| self.proven.is_empty() && since.elapsed() > MINUTE;
        let silent = self.first.as_ref().filter(is_silent).map(|(_, pair)| pair);
        let Some((rule, model)) = self.failing.last().or(silent) else {
            return Check::Known(self.unpriced.clone().filter(|_| self.proven.is_empty()));
        };
        let is_operators = |(rule, model): &&Pair| rule.models.is_some() || named == Some(model);
        // A model that the agent chose may be one that fails, so the operator's come first.
        let once_proven = self.failing.iter().rev().filter(|pair| self.proven.contains(pair));
        let mut proven = once_proven.chain(self.proven.iter().rev());
        let proven = proven.clone().find(is_operators).or(proven.next());
        let listed = rule.models.as_ref().map(|_| model.as_str());
        match (proven, named.filter(|named| rule.allows(named)).or(listed)) {
            (Some(pair), _) if is_operators(&pair) => Check::Model(pair.0.clone(), pair.1.clone()),
            (Some((rule, model)), _) => Check::AgentsModel(rule.clone(), model.clone()),
            (None, Some(model)) => Check::Model(rule.clone(), model.into()),
            (None, None) => Check::Server(rule.clone()),
        }
    }
}

fn remember(pairs: &mut Vec<Pair>, pair: &Pair) {
    pairs.retain(|other| other != pair);
    if pairs.len() == MAX_MODELS {
        pairs.remove(0);
    }
    pairs.push(pair.clone());
}
