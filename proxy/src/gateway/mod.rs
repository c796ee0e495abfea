//! The model gateway's state for one room: its account, its credentials, and what it knows of the provider.
//!
//! `http::model` carries the requests. What they may say, and what replies mean, is in `examroom_models`.

mod blame;
mod credential;
mod sigv4;
mod tap;

use std::sync::{Arc, Mutex};

use examroom_models::{Budget, Hold, Ledger, PriceSource, Request, Ticket};
use examroom_policies::{ModelRule, Policy, printable};
use tokio::sync::Notify;

pub(crate) use blame::{Blame, Check};
pub use credential::{Credential, Presented};
pub(crate) use credential::{Key, Masks};
pub(crate) use tap::{Purpose, Tap};

use crate::refusal::Refusal;
use crate::room::Surroundings;
use crate::secret::Secrets;
use crate::{Error, lock};

/// What the operator chose for a room's calls to models, beside the policy.
#[derive(Debug, Clone, Default)]
pub struct GatewayConfig {
    /// The model that the operator named.
    pub model: Option<String>,
    /// The most that the room's calls may spend.
    pub budget: Budget,
    /// Where prices come from. Under a limit on cost, none means the provider.
    pub prices: PriceSource,
    /// What to present in place of the rule's key.
    pub credential: Option<Arc<dyn Credential>>,
    /// Whether calls have no price of their own, so that cost is only an estimate.
    pub is_subscription: bool,
    /// Whether only a [`Caller`](crate::Caller) may use the model.
    pub is_closed_to_room: bool,
}

pub(crate) struct Gateway {
    pub(crate) config: GatewayConfig,
    pub(crate) ledger: Mutex<Ledger>,
    pub(crate) blame: Mutex<Blame>,
    pub(crate) masks: Masks,
    /// The rules whose provider has given its prices.
    pub(crate) priced: tokio::sync::Mutex<Vec<String>>,
    /// Bounds the memory of bodies that are read and not yet answered.
    pub(crate) places: tokio::sync::Semaphore,
    settled: Notify,
}

/// Requests that may wait for the head of a reply at one time.
const PLACES: usize = 16;

impl GatewayConfig {
    /// Refuses what could only fail later: a missing key, an excluded model, a limit on cost with no price.
    pub fn check(&self, policy: &Policy) -> Result<(), Error> {
        let rules = &policy.network.models;
        if !rules.is_empty() {
            Secrets::read(&policy.network, &Surroundings::system().variables)?;
        }
        let Some(model) = &self.model else { return Ok(()) };
        let problem = match &self.prices {
            _ if !model.bytes().all(|byte| matches!(byte, b' '..=b'~')) => {
                "has a character that is not plain ASCII; type its id again"
            }
            _ if !rules.iter().any(|rule| rule.allows(model)) => {
                "is not allowed by the policy; list it in `models` of `[[network.model]]`, or name another"
            }
            PriceSource::Table(prices) if self.budget.cost_usd.is_some() && prices.of(model).is_none() => {
                "has no price, so its cost cannot be limited; add it to the file given with `--prices`"
            }
            _ => return Ok(()),
        };
        Err(Error::Model { model: printable(model).into_owned(), problem })
    }

    pub(crate) fn asks_for_prices(&self) -> bool {
        match self.prices {
            PriceSource::None => self.budget.cost_usd.is_some(),
            PriceSource::Table(_) => false,
            PriceSource::Provider => true,
        }
    }
}

impl Gateway {
    pub(crate) fn new(config: GatewayConfig) -> Gateway {
        let mut ledger = Ledger::new(config.budget, config.is_subscription);
        if let PriceSource::Table(prices) = &config.prices {
            ledger.learn(prices.clone());
        }
        Gateway {
            config,
            ledger: Mutex::new(ledger),
            blame: Mutex::default(),
            masks: Masks::default(),
            priced: Default::default(),
            places: tokio::sync::Semaphore::new(PLACES),
            settled: Notify::new(),
        }
    }

    /// Holds a request to the budget. It waits while the open ones might spend the rest.
    pub(crate) async fn admit(
        &self,
        rule: &ModelRule,
        request: &Request,
        bytes: usize,
    ) -> Result<Ticket, Refusal> {
        loop {
            let settled = self.settled.notified();
            let admitted = lock(&self.ledger).admit(request, bytes);
            match admitted {
                Ok(ticket) => return Ok(ticket),
                Err(Hold::Wait) => settled.await,
                Err(Hold::Spent(spent)) => return Err(Refusal::of_model(rule, spent.reason(), spent)),
                Err(Hold::NoPrice) => {
                    let why = "cost is limited, and the model has no price; give it one with `--prices`";
                    lock(&self.blame)
                        .lacked_price(self.config.model.as_deref() == Some(request.model()), why);
                    return Err(Refusal::of_model(rule, "no_price", why));
                }
            }
        }
    }
}
