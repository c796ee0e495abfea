//! From the operator's flags and policy to the model rule that an agent uses.

mod council;
mod providers;

use std::env;

use examroom_grader::Fault;
use examroom_models::{Budget, PriceSource};
use examroom_policies::{ModelKey, ModelRule, Protocol, RegistryUrl, printable};

pub(crate) use self::council::Roster;
pub use self::providers::providers;
use self::providers::{Provider, Variables};
use crate::Harness;

const LABEL: &str = "the model flags";

/// What the operator's flags say. The policy's model rule decides the rest.
#[derive(Clone, Debug, Default)]
pub struct ModelWish {
    /// A provider's name, or a protocol's.
    pub provider: Option<String>,
    /// The model's id.
    pub id: Option<String>,
    /// Where the provider is.
    pub base_url: Option<String>,
    /// The variable that holds the key.
    pub key_env: Option<String>,
    /// What one trial may spend.
    pub budget: Budget,
    /// A file of prices, or the word `provider`.
    pub prices: Option<String>,
}

/// The model that was chosen.
#[derive(Clone, Debug)]
pub struct Model {
    /// Its rule, which is in the harness's policy.
    pub rule: ModelRule,
    /// Its id, if the flags or the rule name just one.
    pub id: Option<String>,
}

impl Harness {
    /// Chooses among the protocols that an agent `speaks`, before any room starts. `usual` is the provider when
    /// neither flags nor policy name one. Refuses a missing key, and a model that the policy excludes.
    pub fn choose_model(
        &mut self,
        wish: &ModelWish,
        speaks: &[Protocol],
        usual: Option<&str>,
    ) -> Result<Model, Fault> {
        let rule = wish.rule(&self.policy.network.models, speaks, usual, &variable)?;
        let only = rule.models.as_deref().and_then(|models| <&[_; 1]>::try_from(models).ok());
        let id = wish.id.clone().or(only.map(|[id]| id.clone()));
        self.stop_passing_keys();
        let rules = &mut self.policy.network.models;
        rules.retain(|other| (other.protocol, &other.url) != (rule.protocol, &rule.url));
        if wish.provider.is_some() || wish.base_url.is_some() {
            // A rule that the flags pass over still guards its server, but its key need not be set.
            let is_unset =
                |other: &&mut ModelRule| other.variables().first().is_some_and(|it| variable(it).is_none());
            rules.iter_mut().filter(is_unset).for_each(|other| other.key = ModelKey::None);
        }
        rules.insert(0, rule.clone());

        let prices = wish.prices.as_deref().map(PriceSource::from_flag).transpose().map_err(Fault::input)?;
        (self.gateway.model, self.gateway.budget) = (id.clone(), wish.budget);
        self.gateway.prices = prices.unwrap_or_default();
        self.check_gateway(&self.policy)?;
        Ok(Model { rule, id })
    }

    /// Call it before a rule is dropped: only a key that a rule names becomes a placeholder in the room.
    pub(crate) fn stop_passing_keys(&mut self) {
        let network = &self.policy.network;
        self.policy.environment.pass.retain(|name| network.secrets().all(|key| key != name));
    }
}

impl ModelWish {
    fn rule(
        &self,
        rules: &[ModelRule],
        speaks: &[Protocol],
        usual: Option<&str>,
        variables: Variables,
    ) -> Result<ModelRule, Fault> {
        let has_rule = rules.iter().any(|rule| speaks.contains(&rule.protocol));
        let name = self.provider.as_deref().or(usual.filter(|_| !has_rule));
        let provider = name.map_or(Ok(Provider::UNNAMED), Provider::named)?;
        let protocols = Vec::from_iter(provider.protocols.iter().copied().filter(|it| speaks.contains(it)));
        let Some(&protocol) = protocols.first() else {
            return Err(Fault::input(format_args!(
                "this agent cannot talk to {}; choose another --model-provider",
                provider.name
            )));
        };
        let url = self.base_url.clone().or_else(|| provider.url(variables));
        let parse = |url: &String| {
            RegistryUrl::parse(url).map_err(|why| Fault::input(format_args!("--model-base-url: {why}")))
        };
        let url = url.as_ref().map(parse).transpose()?;

        let rule = match (self.known(rules, url.as_ref(), &protocols), url) {
            (Some(known), url) => {
                let protocol = if protocols.contains(&known.protocol) { known.protocol } else { protocol };
                self.adapt(known, protocol, url)?
            }
            (None, Some(url)) => {
                let usual = || provider.key(url.host().is_loopback(), variables);
                let key = self.key_env.clone().map_or_else(usual, ModelKey::Env);
                ModelRule::new(LABEL, protocol, &url.to_string(), key).map_err(Fault::input)?
            }
            (None, None) => return Err(Fault::input(provider.advice())),
        };
        self.check_id(&rule).map(|()| rule)
    }

    /// The policy's best rule for the server at `url`, or with no URL, for one of the protocols.
    fn known<'r>(
        &self,
        rules: &'r [ModelRule],
        url: Option<&RegistryUrl>,
        protocols: &[Protocol],
    ) -> Option<&'r ModelRule> {
        let fits = |rule: &&ModelRule| match url {
            Some(url) => is_same_server(url, &rule.url),
            None => protocols.contains(&rule.protocol),
        };
        let misfit = |rule: &&ModelRule| {
            (url != Some(&rule.url), !self.suits(rule), !protocols.contains(&rule.protocol))
        };
        rules.iter().filter(fits).min_by_key(misfit)
    }

    /// Another path, protocol or key at the same server is no way around the policy's list of models.
    fn adapt(
        &self,
        known: &ModelRule,
        protocol: Protocol,
        url: Option<RegistryUrl>,
    ) -> Result<ModelRule, Fault> {
        let url = url.unwrap_or(known.url.clone());
        let key = self.key_env.clone().map_or(known.key.clone(), ModelKey::Env);
        if (&url, &key) == (&known.url, &known.key) {
            return Ok(ModelRule { protocol, ..known.clone() });
        }
        let new = ModelRule::new(LABEL, protocol, &url.to_string(), key).map_err(Fault::input)?;
        Ok(ModelRule { upstream: known.upstream.clone(), models: known.models.clone(), ..new })
    }

    fn suits(&self, rule: &ModelRule) -> bool {
        self.id.as_ref().is_none_or(|id| rule.allows(id))
    }

    fn check_id(&self, rule: &ModelRule) -> Result<(), Fault> {
        let Some(id) = self.id.as_deref().filter(|_| !self.suits(rule)).map(printable) else { return Ok(()) };
        Err(Fault::input(match &rule.models {
            Some(models) => {
                format!("the policy excludes the model `{id}`; it allows {}", printable(&models.join(", ")))
            }
            None => format!(
                "the model `{id}` can search the web; choose another, or list it in the policy's `models`"
            ),
        }))
    }
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn is_same_server(one: &RegistryUrl, other: &RegistryUrl) -> bool {
    let are_local = one.host().is_loopback() && other.host().is_loopback();
    one.port() == other.port() && (are_local || one.host() == other.host())
}

#[cfg(test)]
mod tests;
