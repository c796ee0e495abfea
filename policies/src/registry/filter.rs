//! What a registry keeps from a room, under all the rules that speak of it.

use jiff::Timestamp;

use super::{List, OwnPackage, PackagePattern, Registry, RegistryKind};
use crate::{Denial, Network, Reason};

/// Decides which releases a room may see.
#[derive(Debug, Clone)]
pub struct Filter {
    kind: RegistryKind,
    /// Those with a list of packages.
    rules: Vec<Registry>,
    /// The earliest `as_of`, and its rule.
    as_of: Option<(Timestamp, String)>,
}

impl Network {
    /// The filter of one of these rules. Other rules for the same registry, the system policy's too, add to it.
    pub fn filter(&self, registry: &Registry) -> Filter {
        let all = || self.all_registries().filter(|other| other.kind == registry.kind);
        // A client that reads a dated mirror must not find the later releases in the preset's registry.
        let dating = all().filter(|other| registry.is_preset || other.is_beside(registry));
        let as_of = dating.filter_map(|other| Some((other.as_of?, &other.rule))).min();
        Filter {
            kind: registry.kind,
            rules: all().filter(|other| other.has_lists() && other.is_beside(registry)).cloned().collect(),
            as_of: as_of.map(|(moment, rule)| (moment, rule.clone())),
        }
    }

    /// Has every registry withhold the later releases of a task's own packages.
    pub fn withhold(&mut self, own: &[OwnPackage]) {
        let written = self.registries.clone();
        for registry in &mut self.registries {
            let kind = registry.kind;
            let denied = || written.iter().filter(|it| it.kind == kind).flat_map(|it| it.denied.iter());
            let own = own.iter().filter(|own| own.kind == kind);
            registry.own = own.map(|own| PackagePattern::of_own(own, denied())).collect();
        }
    }
}

impl Filter {
    /// Whether a release's date matters.
    pub fn is_dated(&self) -> bool {
        self.as_of.is_some()
    }

    /// Whether it lets everything through.
    pub fn is_open(&self) -> bool {
        !self.is_dated() && self.rules.is_empty()
    }

    /// Whether it may withhold a release of this package.
    pub fn narrows(&self, name: &str) -> bool {
        let names = |list: List| list.naming(self.kind, name).next().is_some();
        self.is_dated() || self.rules.iter().flat_map(Registry::lists).any(names)
    }

    /// Judges a release by its name and its date.
    pub fn check(&self, name: &str, version: &str, published: Option<Timestamp>) -> Result<(), Denial> {
        self.check_name(name, version)?;
        self.check_date(published)
    }

    /// Judges a release by its name alone.
    pub fn check_name(&self, name: &str, version: &str) -> Result<(), Denial> {
        let denial = self.rules.iter().find_map(|rule| {
            let reason = rule.lists().find_map(|list| list.objection(self.kind, name, Some(version)))?;
            Some(Denial::by(&rule.rule, reason))
        });
        denial.map_or(Ok(()), Err)
    }

    /// Judges a release by its date alone.
    pub fn check_date(&self, published: Option<Timestamp>) -> Result<(), Denial> {
        match (&self.as_of, published) {
            (Some((_, rule)), None) => Err(Denial::by(rule, Reason::DateUnknown)),
            (Some((as_of, rule)), Some(published)) if published > *as_of => {
                Err(Denial::by(rule, Reason::AfterAsOf))
            }
            _ => Ok(()),
        }
    }
}
