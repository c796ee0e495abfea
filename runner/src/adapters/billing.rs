//! The gateway's rule for an adapter: with a key, or with a subscription and no key at all.

use std::sync::Arc;

use examroom_adapters::Manifest;
use examroom_grader::Fault;
use examroom_policies::ModelRule;

use super::account::Account;
use crate::{Harness, Model, ModelWish};

/// Who pays for an adapter's requests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Billing {
    /// The holder of an API key.
    #[default]
    Api,
    /// The plan that the operator has logged in to.
    Subscription,
}

impl Billing {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Api => "api",
            Self::Subscription => "subscription",
        }
    }

    /// Returns the rule and the model's id.
    pub(super) fn choose_model(
        self,
        harness: &mut Harness,
        manifest: &Manifest,
        wish: &ModelWish,
    ) -> Result<(ModelRule, String), Fault> {
        if self == Self::Subscription {
            subscribe(harness, manifest, wish)?;
        }
        let mut choose = |wish| harness.choose_model(wish, &manifest.protocols, manifest.provider.as_deref());
        let is_usual =
            wish.base_url.is_none() && (wish.provider.is_none() || wish.provider == manifest.provider);
        let usual = ModelWish { id: manifest.model.clone().filter(|_| is_usual), ..wish.clone() };
        let mut model = choose(wish)?;
        if model.id.is_none() {
            model = choose(&usual)?;
        }
        match model {
            Model { rule, id: Some(id) } => Ok((rule, id)),
            _ => Err(Fault::input(format_args!("{} needs a model; pass --model-id", manifest.name))),
        }
    }
}

/// Leaves the policy with one model rule, so that there is no key to fall back on.
fn subscribe(harness: &mut Harness, manifest: &Manifest, wish: &ModelWish) -> Result<(), Fault> {
    if wish.provider.is_some() || wish.base_url.is_some() || wish.key_env.is_some() {
        return Err(Fault::input(
            "a subscription's token goes only to its vendor; leave out --model-provider, --model-base-url and \
             --model-key-env",
        ));
    }
    let account = Account::of(harness, manifest)?;
    account.required()?;
    let mut rule = account.subscription.rule().map_err(Fault::input)?;
    harness.stop_passing_keys();
    let policy = &mut harness.policy;
    let rules = std::mem::take(&mut policy.network.models);
    let same_host = rules.iter().find(|other| other.url.host() == rule.url.host());
    let same_protocol = rules.iter().find(|other| other.protocol == rule.protocol);
    rule.upstream = same_host.and_then(|other| other.upstream.clone());
    rule.models = same_host.or(same_protocol).and_then(|other| other.models.clone());
    policy.network.models.push(rule);
    harness.gateway.credential = Some(Arc::new(account));
    harness.gateway.is_subscription = true;
    Ok(())
}
