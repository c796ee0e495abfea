//! From the operator's flags and policy to the model rule that an agent uses.

mod providers;

use std::env;

use examroom_grader::Fault;
use examroom_models::{Budget, PriceSource};
use examroom_policies::{ModelKey, ModelRule, Protocol, RegistryUrl, printable};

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
        let variables = |name: &str| env::var(name).ok().filter(|value| !value.is_empty());
        let rule = wish.rule(&self.policy.network.models, speaks, usual, &variables)?;
        let only = rule.models.as_deref().and_then(|models| <&[_; 1]>::try_from(models).ok());
        let id = wish.id.clone().or(only.map(|[id]| id.clone()));
        let rules = &mut self.policy.network.models;
        rules.retain(|other| (other.protocol, &other.url) != (rule.protocol, &rule.url));
        rules.insert(0, rule.clone());

        let prices = wish.prices.as_deref().map(PriceSource::from_flag).transpose().map_err(Fault::input)?;
        (self.gateway.model, self.gateway.budget) = (id.clone(), wish.budget);
        self.gateway.prices = prices.unwrap_or_default();
        self.gateway.check(&self.policy).map_err(Fault::input)?;
        Ok(Model { rule, id })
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

        // Another path or protocol at the same server is no way around the policy's list of models.
        let is_there = |rule: &&ModelRule| match &url {
            Some(url) => (url.host(), url.port()) == (rule.url.host(), rule.url.port()),
            None => protocols.contains(&rule.protocol),
        };
        let mut there = Vec::from_iter(rules.iter().filter(is_there));
        there.sort_by_key(|rule| {
            (url.as_ref() != Some(&rule.url), !self.suits(rule), !protocols.contains(&rule.protocol))
        });
        let (known, url) = match (there.first(), url) {
            (Some(rule), url) => (Some(*rule), url.unwrap_or(rule.url.clone())),
            (None, Some(url)) => (None, url),
            (None, None) if name.is_some() => {
                return Err(Fault::input(format_args!("where is {}? {}", provider.name, provider.advice())));
            }
            (None, None) => {
                return Err(Fault::input(
                    "no model provider is named; pass --model-provider or --model-base-url, or give the policy a \
                     [[network.model]]",
                ));
            }
        };
        let key = self.key_env.clone().map(ModelKey::Env).or(known.map(|rule| rule.key.clone()));
        let key = key.unwrap_or_else(|| provider.key(url.host().is_loopback(), variables));
        let protocol =
            known.map(|rule| rule.protocol).filter(|it| protocols.contains(it)).unwrap_or(protocol);
        let rule = match known {
            Some(rule) if (&rule.url, &rule.key) == (&url, &key) => ModelRule { protocol, ..rule.clone() },
            _ => {
                let new = ModelRule::new(LABEL, protocol, &url.to_string(), key).map_err(Fault::input)?;
                let (upstream, models) =
                    known.map(|rule| (rule.upstream.clone(), rule.models.clone())).unzip();
                ModelRule { upstream: upstream.flatten(), models: models.flatten(), ..new }
            }
        };
        self.check_id(&rule).map(|()| rule)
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

#[cfg(test)]
mod tests;
