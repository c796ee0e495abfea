//! Holding a policy's network rules to those of the system policy.

use super::{Network, Question};
use crate::policy::add_new;
use crate::rule::Rule;
use crate::{Decision, Denial, Grant, ParentProxy, Reason};

/// A system policy's network rules.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Cap {
    pub(super) file: String,
    pub(super) network: Network,
    /// Variables that a room may be given, and so may be injected anywhere.
    passed: Vec<String>,
}

impl Network {
    /// Describes what these rules ask for beyond a system policy's, other than requests.
    pub(crate) fn excess(&self, ceiling: &Self, passed: &[String]) -> Vec<String> {
        let mut excess = Vec::new();
        for (rule, inject) in self.rules.iter().filter_map(|rule| Some((rule, rule.inject.as_ref()?))) {
            let alike = |own: &Rule| {
                own.host == rule.host
                    && own.inject.as_ref().is_some_and(|own| own.from_env == inject.from_env)
            };
            if !passed.contains(&inject.from_env) && !ceiling.rules.iter().any(alike) {
                excess.push(format!("injecting the variable {} ({})", inject.from_env, rule.label));
            }
        }
        for rule in &self.models {
            let is_permitted = ceiling.models.iter().any(|own| own.url == rule.url && own.key == rule.key);
            let is_passed = |name: &&str| passed.iter().any(|own| own == name);
            let withheld = rule.variables().into_iter().find(|name| !is_permitted && !is_passed(name));
            excess.extend(withheld.map(|name| format!("giving a model the variable {name} ({})", rule.rule)));
        }
        let permitted = |proxy: &&ParentProxy| ceiling.proxy.as_ref().is_some_and(|own| own.is_at(proxy));
        let proxies = self.proxy.iter().filter(|proxy| !permitted(proxy));
        excess.extend(proxies.map(|proxy| format!("the proxy {}", proxy.address)));
        let files = self.ca_files.iter().filter(|file| !ceiling.ca_files.contains(file));
        excess.extend(files.map(|file| format!("trusting {}", file.display())));
        excess
    }

    /// Binds these rules to those of the system policy `file`.
    pub(crate) fn cap(&mut self, file: &str, ceiling: &Self, passed: &[String]) {
        let mut network = ceiling.clone();
        for open in ceiling.registries.iter().filter(|registry| registry.url.is_none()) {
            let alike = self.registries.iter().filter(|own| own.kind == open.kind);
            network.registries.extend(alike.map(|own| open.stand_for(own)));
        }
        let rules = network.rules.iter_mut().map(|rule| &mut rule.quota);
        let registries = network.registries.iter_mut().map(|registry| &mut registry.quota);
        for quota in rules.chain(registries).chain([&mut network.quota]).flatten() {
            quota.rule = label(file, Some(&quota.rule));
        }
        // Of the administrator's proxy, a user chooses only the login.
        if let Some(imposed) = ceiling.proxy.clone() {
            let login = self.proxy.take().and_then(|own| own.login).or(imposed.login);
            self.proxy = Some(ParentProxy { login, ..imposed });
        }
        add_new(&mut self.ca_files, ceiling.ca_files.iter().cloned());
        self.caps.push(Cap { file: file.to_owned(), network, passed: passed.to_vec() });
    }

    pub(super) fn capped<'a>(&'a self, grant: Grant<'a>, question: Question) -> Decision<'a> {
        match self.caps.iter().try_fold(grant, |grant, cap| cap.narrow(grant, question)) {
            Ok(grant) => Decision::Allow(grant),
            Err(denial) => Decision::Deny(denial),
        }
    }
}

impl Cap {
    pub(super) fn narrow<'a>(&'a self, grant: Grant<'a>, question: Question) -> Result<Grant<'a>, Denial> {
        // An upstream decides where the bytes go, so the ceiling's rule must name the same one.
        let same_way = |own: &Grant| grant.upstream.is_none() || own.upstream == grant.upstream;
        let as_wide = |own: &Grant| match (question, grant.inject) {
            (Question::Tunnel(..), _) => own.tunnel >= grant.tunnel,
            // What the ceiling allows through the gateway, it does not allow past it.
            (Question::Request(_), _) if own.model.is_some() => grant.model.is_some(),
            (Question::Request(_), Some(inject)) if !self.passed.contains(&inject.from_env) => {
                own.inject.is_some_and(|own| own.from_env == inject.from_env)
            }
            _ => true,
        };
        match self.network.answer(question, |own| same_way(own) && as_wide(own)) {
            Decision::Allow(own) => Ok(grant.within(own, &self.file)),
            Decision::Deny(denial) => {
                Err(Denial::by(&label(&self.file, denial.rule.as_deref()), Reason::SystemPolicy))
            }
        }
    }
}

/// Labels a rule of the system policy `file`. A bare `policy.toml:3` could be taken for the user's.
fn label(file: &str, rule: Option<&str>) -> String {
    let Some(rule) = rule else { return file.to_owned() };
    match rule.rsplit_once(':') {
        Some((name, line)) if file.rsplit('/').next() == Some(name) => format!("{file}:{line}"),
        _ => format!("{file} ({rule})"),
    }
}
