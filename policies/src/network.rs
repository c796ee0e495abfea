//! Weighs all of a policy's network rules against one request.

use crate::glob::Effect;
use crate::rule::Rule;
use crate::{Decision, Denial, Grant, Host, Reason, Registry, Request};

/// What a room may reach. With no rule, that is nothing.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Network {
    /// The registry rules.
    pub registries: Vec<Registry>,
    pub(crate) rules: Vec<Rule>,
}

impl Network {
    pub(crate) fn decide(&self, request: &Request) -> Decision<'_> {
        if let Some(rule) = self.rules(Effect::Deny).find(|rule| rule.match_request(request).is_ok()) {
            return Decision::Deny(Denial::by(&rule.label, Reason::DenyRule));
        }
        if let Some(registry) = self.registries.iter().find(|registry| registry.denies_package(request)) {
            return Decision::Deny(Denial::by(&registry.rule, Reason::PackageDenied));
        }
        let rules = self.rules(Effect::Allow).map(|rule| (rule.grant(), rule.match_request(request)));
        let registries = self.registries.iter().map(|rule| (rule.grant(), rule.match_request(request)));
        choose(rules.chain(registries))
    }

    pub(crate) fn decide_connection(&self, host: &Host, port: u16) -> Decision<'_> {
        let closes = |rule: &&Rule| rule.matches_every_request() && rule.match_connection(host, port).is_ok();
        if let Some(rule) = self.rules(Effect::Deny).find(closes) {
            return Decision::Deny(Denial::by(&rule.label, Reason::DenyRule));
        }
        let rules = self.rules(Effect::Allow).map(|rule| (rule.grant(), rule.match_connection(host, port)));
        let registries =
            self.registries.iter().map(|rule| (rule.grant(), rule.match_connection(host, port).map(drop)));
        choose(rules.chain(registries))
    }

    fn rules(&self, effect: Effect) -> impl Iterator<Item = &Rule> {
        self.rules.iter().filter(move |rule| rule.effect == effect)
    }
}

/// Picks the most specific rule that matched, else the nearest miss. Among equals, the later rule wins.
fn choose<'a>(outcomes: impl Iterator<Item = (Grant<'a>, Result<(), Reason>)>) -> Decision<'a> {
    let best = outcomes.max_by_key(|(grant, outcome)| {
        let nearness = match outcome {
            Ok(()) => 4,
            Err(Reason::MethodNotAllowed | Reason::RegistryReadOnly) => 3,
            Err(Reason::PathNotAllowed) => 2,
            Err(Reason::PortNotAllowed) => 1,
            Err(_) => 0,
        };
        (nearness, grant.registry.is_some(), grant.upstream.is_some(), grant.named_exactly)
    });
    match best {
        Some((grant, Ok(()))) => Decision::Allow(grant),
        None | Some((_, Err(Reason::NoRule))) => {
            Decision::Deny(Denial { reason: Reason::NoRule, rule: None })
        }
        Some((grant, Err(reason))) => Decision::Deny(Denial::by(grant.rule, reason)),
    }
}
