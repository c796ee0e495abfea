//! Weighs all of a policy's network rules, and then the system policy's, against one request.

use crate::glob::Effect;
use crate::rule::Rule;
use crate::{Decision, Denial, Grant, Host, Reason, Registry, Request};

/// What a room may reach. With no rule, that is nothing.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Network {
    /// The registry rules.
    pub registries: Vec<Registry>,
    pub(crate) rules: Vec<Rule>,
    /// The ceilings that were applied. Each must allow a request too.
    pub(crate) caps: Vec<Cap>,
}

/// A system policy's network rules.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Cap {
    file: String,
    network: Network,
}

/// A rule's grant, and whether the rule matched.
type Outcome<'a> = (Grant<'a>, Result<(), Reason>);

#[derive(Clone, Copy)]
enum Question<'a> {
    Request(&'a Request<'a>),
    Connection(&'a Host, u16),
}

impl Network {
    pub(crate) fn decide(&self, request: &Request) -> Decision<'_> {
        let question = Question::Request(request);
        match self.answer(question, |_| true) {
            Decision::Allow(grant) => self.capped(grant, question),
            denied => denied,
        }
    }

    pub(crate) fn decide_connection(&self, host: &Host, port: u16) -> Decision<'_> {
        let question = Question::Connection(host, port);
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

    /// Binds these rules to those of the system policy `file`.
    pub(crate) fn cap(&mut self, file: &str, ceiling: &Self) {
        let mut network = ceiling.clone();
        for open in ceiling.registries.iter().filter(|registry| registry.url.is_none()) {
            let alike = self.registries.iter().filter(|own| own.kind == open.kind);
            network.registries.extend(alike.map(|own| open.stand_for(own)));
        }
        self.caps.push(Cap { file: file.to_owned(), network });
    }

    fn capped<'a>(&'a self, grant: Grant<'a>, question: Question) -> Decision<'a> {
        match self.caps.iter().try_fold(grant, |grant, cap| cap.narrow(grant, question)) {
            Ok(grant) => Decision::Allow(grant),
            Err(denial) => Decision::Deny(denial),
        }
    }

    /// What these rules alone say, counting only the grants that are `eligible`.
    fn answer(&self, question: Question, eligible: impl Fn(&Grant) -> bool) -> Decision<'_> {
        if let Some(denial) = self.denial(question) {
            return Decision::Deny(denial);
        }
        let rules = self.rules(Effect::Allow).map(|rule| match question {
            Question::Request(request) => (rule.grant(), rule.match_request(request)),
            Question::Connection(host, port) => (rule.grant(), rule.match_connection(host, port)),
        });
        let registries = self.registries.iter().map(|rule| match question {
            Question::Request(request) => (rule.grant(), rule.match_request(request)),
            Question::Connection(host, port) => (rule.grant(), rule.match_connection(host, port).map(drop)),
        });
        choose(rules.chain(registries).filter(|(grant, outcome)| outcome.is_err() || eligible(grant)))
    }

    fn denial(&self, question: Question) -> Option<Denial> {
        let denies = |rule: &&Rule| match question {
            Question::Request(request) => rule.match_request(request).is_ok(),
            Question::Connection(host, port) => {
                rule.matches_every_request() && rule.match_connection(host, port).is_ok()
            }
        };
        if let Some(rule) = self.rules(Effect::Deny).find(denies) {
            return Some(Denial::by(&rule.label, Reason::DenyRule));
        }
        let Question::Request(request) = question else { return None };
        let registry = self.registries.iter().find(|registry| registry.denies_package(request))?;
        Some(Denial::by(&registry.rule, Reason::PackageDenied))
    }

    fn rules(&self, effect: Effect) -> impl Iterator<Item = &Rule> {
        self.rules.iter().filter(move |rule| rule.effect == effect)
    }
}

impl Cap {
    fn narrow<'a>(&'a self, grant: Grant<'a>, question: Question) -> Result<Grant<'a>, Denial> {
        // An upstream decides where the bytes go, so the ceiling's rule must name the same one.
        let same_way = |own: &Grant| grant.upstream.is_none() || own.upstream == grant.upstream;
        match self.network.answer(question, same_way) {
            Decision::Allow(own) => Ok(grant.within(own, &self.file)),
            Decision::Deny(denial) => Err(Denial::by(&self.label(denial.rule), Reason::SystemPolicy)),
        }
    }

    /// A bare `policy.toml:3` could be taken for the user's file.
    fn label(&self, rule: Option<String>) -> String {
        let Some(rule) = rule else { return self.file.clone() };
        match rule.rsplit_once(':') {
            Some((name, line)) if self.file.rsplit('/').next() == Some(name) => {
                format!("{}:{line}", self.file)
            }
            _ => format!("{} ({rule})", self.file),
        }
    }
}

/// Picks the most specific rule that matched, else the nearest miss. Among equals, the later rule wins.
fn choose<'a>(outcomes: impl Iterator<Item = Outcome<'a>>) -> Decision<'a> {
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
