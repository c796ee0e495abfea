//! What a registry keeps from a room, under all the rules that speak of it.

use std::sync::Arc;

use jiff::Timestamp;

use super::{List, OwnPackage, PackagePattern, Registry, RegistryKind, layout};
use crate::{Denial, Network, Reason, UrlPath};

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

    /// Withholds the later releases of a task's own packages, in every registry and on every other host.
    pub fn withhold(&mut self, own: &[OwnPackage]) {
        self.own.clear();
        for kind in RegistryKind::ALL {
            let denied =
                || self.registries.iter().filter(|it| it.kind == kind).flat_map(|it| it.denied.iter());
            let own = own.iter().filter(|own| own.kind == kind);
            let patterns: Arc<[_]> = own.map(|own| PackagePattern::of_own(own, denied())).collect();
            self.registries.iter_mut().filter(|it| it.kind == kind).for_each(|it| it.own = patterns.clone());
            self.own.extend((!patterns.is_empty()).then_some((kind, patterns)));
        }
    }

    /// Refuses a later release of the task's own by the name of its file, on any host.
    pub(crate) fn stray_denial(&self, path: &UrlPath) -> Option<Denial> {
        self.own.iter().find_map(|(kind, own)| {
            let reason = path.readings().find_map(|reading| {
                layout::guesses(*kind, &String::from_utf8_lossy(reading).to_lowercase())
                    .find_map(|it| List::Own(own).objection(*kind, &it.name, it.version.as_deref()))
            })?;
            let rule = self.registries.iter().find(|it| it.kind == *kind).map(|it| it.rule.clone());
            Some(Denial { reason, rule })
        })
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
