//! What registry rules say about requests that are not for their own layouts.

use super::{Cap, Network, Question, choose};
use crate::glob::Effect;
use crate::{Decision, Denial, Grant, Reason, Registry, RegistryKind, Request};

impl Network {
    /// Judges a read of a URL that `registry` itself gave, in a filtered index or a redirect. The caller must
    /// see to it that it did. Deny rules, the address guard and the system policy still hold.
    pub fn decide_listed<'a>(&'a self, registry: &'a Registry, request: &Request) -> Decision<'a> {
        let question = Question::Request(request);
        let to_model = self.models.iter().find(|rule| rule.claims(request.host, request.port));
        let to_model = to_model.filter(|_| !registry.is_origin_of(request));
        let denial = self.denial(question).or_else(|| self.stray_denial(request.path));
        if let Some(denial) = denial.or(to_model.map(|it| Denial::by(&it.rule, Reason::ModelRoute))) {
            return Decision::Deny(denial);
        }
        let narrow = |grant: Grant<'a>, cap: &'a Cap| {
            cap.narrow(grant.clone(), question).or_else(|denial| cap.listing(grant, request).ok_or(denial))
        };
        let grant = self.caps.iter().try_fold(self.listed_grant(registry, request), narrow);
        grant.map_or_else(Decision::Deny, Decision::Allow)
    }

    /// The allow rule that takes a request from `registry` if the room sends a login of its own, which a registry
    /// rule would drop. There is none where the registry may withhold something.
    pub fn grant_for_login<'a>(&'a self, registry: &Registry, request: &Request) -> Option<Grant<'a>> {
        let (filter, question) = (self.filter(registry), Question::Request(request));
        let is_filtered = match registry.resource(request.path)?.into_package() {
            Some(package) => filter.narrows(&package.name),
            None => !filter.is_open(),
        };
        let allowed = self.allowing(request).filter(|it| it.inject.is_none());
        let allowed = allowed.filter(|_| !is_filtered && registry.kind != RegistryKind::Maven)?;
        match self.capped(self.complete(allowed, question), question) {
            Decision::Allow(grant) => Some(grant),
            Decision::Deny(_) => None,
        }
    }

    /// These rules, and the system policy's.
    pub(crate) fn all_registries(&self) -> impl Iterator<Item = &Registry> {
        self.registries.iter().chain(self.caps.iter().flat_map(|cap| &cap.network.registries))
    }

    /// Closes the ways around a registry's filter: other hosts, other schemes, and paths outside its layout.
    pub(super) fn side_route(&self, decision: &Decision, request: &Request) -> Option<Denial> {
        if let Decision::Allow(Grant { registry: Some(registry), .. }) = decision
            && registry.resource(request.path).is_some()
        {
            return None;
        }
        let evasion = || {
            let is_evaded = |it: &&Registry| it.is_evaded_by(request, self.filter(it).is_dated());
            let on_host = |it: &&Registry| it.url.as_ref().is_some_and(|url| url.host().is(request.host));
            let evaded = self.registries.iter().filter(on_host).find(is_evaded)?;
            matches!(decision, Decision::Allow(_)).then(|| Denial::by(&evaded.rule, Reason::PathNotAllowed))
        };
        // An honest build asks every repository in its POM for its own snapshots, so there the first refusal stands.
        let is_news = |it: &Denial| it.reason == Reason::OwnPackage || matches!(decision, Decision::Allow(_));
        self.stray_denial(request.path).filter(is_news).or_else(evasion)
    }

    /// A registry rule outranks an allow rule for the same URL, but keeps its upstream and its credential.
    pub(super) fn lend<'a>(&'a self, grant: Grant<'a>, request: &Request) -> Grant<'a> {
        let lender =
            grant.registry.filter(|it| it.kind != RegistryKind::Maven).and_then(|_| self.allowing(request));
        match lender {
            Some(lender) if lender.upstream == grant.upstream => Grant { inject: lender.inject, ..grant },
            Some(lender) if grant.upstream.is_none() => {
                Grant { rule: grant.rule, registry: grant.registry, ..lender }
            }
            _ => grant,
        }
    }

    fn listed_grant<'a>(&'a self, registry: &'a Registry, request: &Request) -> Grant<'a> {
        let grant = match (registry.is_origin_of(request), self.allowing(request)) {
            (true, _) => self.lend(registry.grant(), request),
            (false, Some(allowed)) => Grant { registry: Some(registry), ..allowed },
            (false, None) => Grant::new(&registry.rule, None, None, Some(registry)),
        };
        let mut grant = self.complete(grant, Question::Request(request));
        // The quota of a rule that matches is there already.
        grant.quotas.extend(registry.quota.iter().filter(|_| registry.match_request(request).is_err()));
        grant
    }

    fn allowing(&self, request: &Request) -> Option<Grant<'_>> {
        match choose(self.rules(Effect::Allow).map(|rule| (rule.grant(), rule.match_request(request)))) {
            Decision::Allow(grant) => Some(grant),
            Decision::Deny(_) => None,
        }
    }
}

impl Cap {
    /// A system policy that permits a registry permits the files that it lists.
    fn listing<'a>(&'a self, grant: Grant<'a>, request: &Request) -> Option<Grant<'a>> {
        let users = grant.registry.filter(|_| self.network.denial(Question::Request(request)).is_none())?;
        let same = self
            .network
            .registries
            .iter()
            .find(|own| own.grants && own.kind == users.kind && own.url == users.url)?;
        let own = self.network.listed_grant(same, request);
        let is_same_way = grant.upstream.is_none() || grant.upstream == own.upstream;
        (is_same_way && grant.inject.is_none()).then(|| grant.within(own, &self.file))
    }
}
