//! Grants that are valid, and wider than most people mean.

use serde::Serialize;

use crate::address::{Class, classify};
use crate::glob::Effect;
use crate::host::HostPattern;
use crate::rule::Rule;
use crate::{Host, Name, Policy};

const UPLOADS: [&str; 3] = ["POST", "PUT", "PATCH"];
const READS: [&str; 3] = ["GET", "HEAD", "OPTIONS"];
/// Clouds whose customers' names lie deeper than the Public Suffix List can show from here.
const SHARED: [&str; 3] = ["amazonaws.com", "azure.com", "windows.net"];
const SECRET_WORDS: [&str; 5] = ["CREDENTIAL", "KEY", "PASSWORD", "SECRET", "TOKEN"];
/// A range with more addresses than this power of two is wide.
const WIDE_BITS: u8 = 16;

/// Something to look at twice.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Warning {
    /// `wide_wildcard`, `wide_range`, `uploads`, `metadata`, `shadowed` or `secret_passed`.
    pub kind: &'static str,
    /// The rule's label, or the key.
    pub rule: String,
    /// The risk, and the way to narrow it.
    pub message: String,
}

impl Policy {
    /// What this policy grants that a reviewer should question.
    pub fn warnings(&self) -> Vec<Warning> {
        let mut warnings = Vec::new();
        for rule in self.network.rules.iter().filter(|rule| rule.effect == Effect::Allow) {
            let found = match self.denier(rule, None) {
                Some(deny) => {
                    vec![("shadowed", format!("it allows nothing, since {} denies it all", deny.label))]
                }
                None => width(rule).into_iter().chain(self.uploads(rule)).collect(),
            };
            let label = || rule.label.clone();
            warnings.extend(found.into_iter().map(|(kind, message)| Warning {
                kind,
                rule: label(),
                message,
            }));
        }
        let looks_secret =
            |name: &&String| name.to_uppercase().split('_').any(|word| SECRET_WORDS.contains(&word));
        warnings.extend(self.environment.pass.iter().filter(looks_secret).map(|name| Warning {
            kind: "secret_passed",
            rule: "environment.pass".into(),
            message: format!("the room can read {name}; with `inject`, a credential stays outside it"),
        }));
        warnings
    }

    fn uploads(&self, rule: &Rule) -> Option<(&'static str, String)> {
        let host = &rule.host;
        if rule.tunnel.is_some() {
            return Some((
                "uploads",
                format!("{host} accepts uploads, since nothing in a tunnel is read or limited"),
            ));
        }
        let listed = rule.methods.as_ref().map(|methods| methods.iter().map(String::as_str).collect());
        let mut methods: Vec<&str> = listed.unwrap_or(UPLOADS.into());
        methods.retain(|method| !READS.contains(method) && self.denier(rule, Some(method)).is_none());
        let advice = "if the room only reads, allow GET and HEAD alone";
        (!methods.is_empty())
            .then(|| ("uploads", format!("{host} accepts uploads ({}); {advice}", methods.join(", "))))
    }

    /// A deny rule that covers all that `rule` allows with this method, or with any.
    fn denier(&self, rule: &Rule, method: Option<&str>) -> Option<&Rule> {
        self.network.rules.iter().filter(|deny| deny.effect == Effect::Deny).find(|deny| {
            let hosts = match (&deny.host, &rule.host) {
                (wide, HostPattern::Exact(host)) => wide.matches(host),
                (wide @ HostPattern::Under(_), HostPattern::Under(name))
                    if wide.matches(&Host::Name(name.clone())) =>
                {
                    true
                }
                (wide, own) => *wide == HostPattern::Any || wide == own,
            };
            let ports = rule.ports.iter().flatten().all(|port| deny.match_port(*port).is_ok());
            let methods =
                deny.methods.as_ref().is_none_or(|all| all.iter().any(|it| Some(it.as_str()) == method));
            let paths =
                deny.paths.as_ref().is_none_or(|paths| paths.iter().any(|glob| glob.matches_everything()));
            hosts && ports && methods && paths
        })
    }
}

fn width(rule: &Rule) -> Vec<(&'static str, String)> {
    let mut found = Vec::new();
    match &rule.host {
        HostPattern::Under(name) if is_open_to_all(name) => {
            found.push((
                "wide_wildcard",
                format!("*.{name} is a wide wildcard: anyone can get a name under it; name each host"),
            ));
        }
        HostPattern::Exact(Host::Ip(address)) if classify(*address) == Class::Metadata => {
            found.push((
                "metadata",
                format!("{address} is link-local, or hands out this machine's cloud credentials"),
            ));
        }
        _ => {}
    }
    let wide = rule.ranges.iter().filter(|range| range.max_prefix_len() - range.prefix_len() > WIDE_BITS);
    found.extend(
        wide.map(|range| {
            ("wide_range", format!("{range} is a wide range; grant only the part that is needed"))
        }),
    );
    found
}

fn is_open_to_all(name: &Name) -> bool {
    let name = name.as_str();
    let child = format!("any.{name}");
    psl::suffix_str(&child).is_some_and(|suffix| suffix.len() >= name.len()) || SHARED.contains(&name)
}
