//! Weighs all of a policy's network rules against one request.

mod cap;
mod listed;
mod task;

use std::path::PathBuf;
use std::sync::Arc;

use self::cap::Cap;
pub use self::task::TaskHost;
use crate::glob::Effect;
use crate::host::HostPattern;
use crate::policy::add_new;
use crate::registry::PackagePattern;
use crate::rule::Rule;
use crate::{
    Decision, Denial, Grant, Host, ModelRule, ParentProxy, Quota, Reason, Registry, RegistryKind, Request,
};

/// What a room may reach. With no rule, that is nothing.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Network {
    /// The registry rules.
    pub registries: Vec<Registry>,
    /// The model rules.
    pub models: Vec<ModelRule>,
    /// The proxy that connections go through.
    pub proxy: Option<ParentProxy>,
    /// PEM files of authorities that are trusted beside the system's.
    pub ca_files: Vec<PathBuf>,
    pub(crate) rules: Vec<Rule>,
    pub(crate) quota: Option<Quota>,
    /// The task's own packages, also of the kinds that have no registry rule.
    pub(crate) own: Vec<(RegistryKind, Arc<[PackagePattern]>)>,
    /// The ceilings that were applied. Each must allow a request too.
    pub(crate) caps: Vec<Cap>,
    /// The only hosts that the task wants, beside the model's.
    pub(crate) task_hosts: Option<Vec<TaskHost>>,
}

/// A rule's grant, and whether the rule matched.
type Outcome<'a> = (Grant<'a>, Result<(), Reason>);

#[derive(Clone, Copy)]
enum Question<'a> {
    Request(&'a Request<'a>),
    Connection(&'a Host, u16),
    Tunnel(&'a Host, u16),
}

impl Network {
    /// The addresses that rules dial in place of their hosts.
    pub fn stand_ins(&self) -> impl Iterator<Item = String> {
        self.rules.iter().filter_map(|rule| Some(rule.upstream.as_ref()?.to_string()))
    }

    /// The operator's variables that the proxy reads. No room may be given their values.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        let injected = self.rules.iter().filter_map(|rule| Some(rule.inject.as_ref()?.from_env.as_str()));
        let injected = injected.chain(self.models.iter().flat_map(ModelRule::variables));
        injected.chain(self.proxy.iter().filter_map(|proxy| Some(proxy.login.as_ref()?.1.as_str())))
    }

    /// Whether some rule gives this host a credential, which any of its replies could then hold.
    pub fn injects_at(&self, host: &Host) -> bool {
        self.rules.iter().any(|rule| rule.inject.is_some() && rule.host.matches(host))
    }

    /// Whether some `inject` takes its credential from this variable.
    pub fn injects(&self, variable: &str) -> bool {
        self.rules.iter().any(|rule| rule.inject.as_ref().is_some_and(|inject| inject.from_env == variable))
    }

    /// Whether some rule has a tunnel, through which a room sees an origin's own certificate.
    pub fn has_tunnels(&self) -> bool {
        self.rules.iter().any(|rule| rule.tunnel.is_some())
    }

    pub(crate) fn decide_tunnel(&self, host: &Host, port: u16) -> Option<Decision<'_>> {
        self.rules.iter().find(|rule| rule.tunnel.is_some() && rule.match_connection(host, port).is_ok())?;
        let question = Question::Tunnel(host, port);
        Some(match self.answer(question, |_| true) {
            Decision::Allow(grant) => self.capped(grant, question),
            denied => denied,
        })
    }

    pub(crate) fn decide(&self, request: &Request) -> Decision<'_> {
        let request = &Request { host: self.meant(request.host, request.port), ..*request };
        let question = Question::Request(request);
        match self.answer(question, |_| true) {
            Decision::Allow(grant) => self.capped(grant, question),
            denied => denied,
        }
    }

    pub(crate) fn decide_connection(&self, host: &Host, port: u16) -> Decision<'_> {
        let question = Question::Connection(self.meant(host, port), port);
        // The ceiling may refuse one rule's upstream, and yet let another rule's requests through.
        let passes = |grant: &Grant| matches!(self.capped(grant.clone(), question), Decision::Allow(_));
        let decision = match self.answer(question, passes) {
            Decision::Deny(_) => self.answer(question, |_| true),
            allowed => allowed,
        };
        match decision {
            Decision::Allow(grant) => self.capped(grant, question),
            denied => denied,
        }
    }

    /// Rules and authorities add up. A later proxy, or limit of the room's quota, replaces an earlier one.
    pub(crate) fn merge(&mut self, later: Self) {
        add_new(&mut self.registries, later.registries);
        add_new(&mut self.models, later.models);
        add_new(&mut self.rules, later.rules);
        add_new(&mut self.own, later.own);
        add_new(&mut self.caps, later.caps);
        add_new(&mut self.ca_files, later.ca_files);
        self.proxy = later.proxy.or(self.proxy.take());
        if let Some(quota) = later.quota {
            self.quota = Some(quota.or(&self.quota.take().unwrap_or_default()));
        }
    }

    /// The host that a room means, which differs only for a model on the host's loopback.
    fn meant<'a>(&'a self, host: &'a Host, port: u16) -> &'a Host {
        self.models.iter().find(|rule| rule.is_called(host, port)).map_or(host, |rule| rule.url.host())
    }

    /// What these rules alone say, counting only the grants that are `eligible`.
    fn answer(&self, question: Question, eligible: impl Fn(&Grant) -> bool) -> Decision<'_> {
        if let Some(denial) = self.denial(question) {
            return Decision::Deny(denial);
        }
        let (host, port) = question.place();
        let is_open = !self.models.iter().any(|rule| rule.claims(host, port));
        let rules = self.rules(Effect::Allow).filter(|_| is_open);
        let models = self.models.iter().map(|rule| (rule.grant(), question.put_to_model(rule)));
        let rules = rules.map(|rule| (rule.grant(), question.put_to_rule(rule))).chain(models);
        let registries = self.registries.iter().map(|rule| (rule.grant(), question.put_to_registry(rule)));
        let mut decision =
            choose(rules.chain(registries).filter(|(grant, outcome)| outcome.is_err() || eligible(grant)));
        if let Question::Request(request) = question {
            decision = match (self.side_route(&decision, request), decision) {
                (Some(denial), _) | (_, Decision::Deny(denial)) => Decision::Deny(denial),
                (None, Decision::Allow(grant)) => Decision::Allow(self.lend(grant, request)),
            };
        }
        match decision {
            Decision::Allow(grant) => Decision::Allow(self.complete(grant, question)),
            denied => denied,
        }
    }

    /// Adds what holds whichever rule was chosen: quotas, and ranges that are granted or denied.
    fn complete<'a>(&'a self, mut grant: Grant<'a>, question: Question) -> Grant<'a> {
        for rule in &self.rules {
            if let (Effect::Deny, HostPattern::Range(range)) = (rule.effect, &rule.host) {
                let applies = match question {
                    Question::Request(request) => {
                        rule.match_port(request.port).and(rule.match_content(request))
                    }
                    Question::Connection(_, port) | Question::Tunnel(_, port) => rule.match_port(port),
                };
                grant.barred.extend(applies.ok().map(|()| (*range, rule.label.as_str())));
            } else if (rule.quota.is_some() || !rule.ranges.is_empty()) && question.put_to_rule(rule).is_ok()
            {
                grant.quotas.extend(&rule.quota);
                grant.ranges.extend(&rule.ranges);
            }
        }
        let metered = self.registries.iter().filter(|registry| registry.quota.is_some());
        let matching = metered.filter(|registry| question.put_to_registry(registry).is_ok());
        grant.quotas.extend(matching.flat_map(|registry| &registry.quota).chain(&self.quota));
        grant
    }

    fn denial(&self, question: Question) -> Option<Denial> {
        let denies = |rule: &&Rule| match question {
            Question::Request(request) => rule.match_request(request).is_ok(),
            Question::Connection(host, port) | Question::Tunnel(host, port) => {
                rule.matches_every_request() && rule.match_connection(host, port).is_ok()
            }
        };
        if let Some(rule) = self.rules(Effect::Deny).find(denies) {
            return Some(Denial::by(&rule.label, Reason::DenyRule));
        }
        let denial = match question {
            Question::Request(request) => {
                self.registries.iter().find_map(|registry| registry.denial(request))
            }
            Question::Tunnel(host, port) => {
                self.inspector(host, port).map(|rule| Denial::by(rule, Reason::NeedsInspection))
            }
            Question::Connection(..) => None,
        };
        denial.or_else(|| self.task_denial(question))
    }

    /// A rule that works only if the requests to this host and port are read.
    fn inspector(&self, host: &Host, port: u16) -> Option<&str> {
        let mut rules = self.rules.iter().filter(|rule| rule.effect == Effect::Deny || rule.inject.is_some());
        let rule = rules.find(|rule| rule.match_connection(host, port).is_ok()).map(|rule| &rule.label);
        let registry = self.registries.iter().find(|registry| registry.inspects(host, port));
        let rule = rule.or(self.models.iter().find(|rule| rule.claims(host, port)).map(|rule| &rule.rule));
        rule.or(registry.map(|registry| &registry.rule)).map(String::as_str)
    }

    fn rules(&self, effect: Effect) -> impl Iterator<Item = &Rule> {
        self.rules.iter().filter(move |rule| rule.effect == effect)
    }
}

impl<'a> Question<'a> {
    fn place(self) -> (&'a Host, u16) {
        match self {
            Self::Request(request) => (request.host, request.port),
            Self::Connection(host, port) | Self::Tunnel(host, port) => (host, port),
        }
    }

    fn put_to_model(self, rule: &ModelRule) -> Result<(), Reason> {
        match self {
            Self::Request(request) => rule.match_request(request),
            Self::Connection(host, port) => rule.match_connection(host, port),
            Self::Tunnel(..) => Err(Reason::NoRule),
        }
    }

    fn put_to_rule(self, rule: &Rule) -> Result<(), Reason> {
        match self {
            Self::Request(request) => rule.match_request(request),
            Self::Tunnel(..) if rule.tunnel.is_none() => Err(Reason::NoRule),
            Self::Connection(host, port) | Self::Tunnel(host, port) => rule.match_connection(host, port),
        }
    }

    fn put_to_registry(self, registry: &Registry) -> Result<(), Reason> {
        match self {
            Self::Request(request) => registry.match_request(request),
            Self::Connection(host, port) => registry.match_connection(host, port).map(drop),
            Self::Tunnel(..) => Err(Reason::NoRule),
        }
    }
}

/// Picks the most specific rule that matched, else the nearest miss. Among equals, the later rule wins.
fn choose<'a>(outcomes: impl Iterator<Item = Outcome<'a>>) -> Decision<'a> {
    let best = outcomes.max_by_key(|(grant, outcome)| {
        let nearness = match outcome {
            Ok(()) => 4,
            Err(Reason::MethodNotAllowed | Reason::RegistryReadOnly) => 3,
            Err(Reason::PathNotAllowed | Reason::ModelRoute) => 2,
            Err(Reason::PortNotAllowed) => 1,
            Err(_) => 0,
        };
        (
            nearness,
            grant.model.is_some(),
            // A registry that lies under another's URL must not be read past its own filter.
            grant.registry.map(|it| it.url.as_ref().map(|url| url.prefix().len())),
            grant.inject.is_some(),
            grant.upstream.is_some(),
            grant.named_exactly,
        )
    });
    match best {
        Some((grant, Ok(()))) => Decision::Allow(grant),
        None | Some((_, Err(Reason::NoRule))) => {
            Decision::Deny(Denial { reason: Reason::NoRule, rule: None })
        }
        Some((grant, Err(reason))) => Decision::Deny(Denial::by(grant.rule, reason)),
    }
}
