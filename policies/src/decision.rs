//! What is asked of a policy, and what it answers.

use std::fmt;
use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::address::{Class, classify};
use crate::{Host, Inject, ModelRule, Quota, Registry, Tunnel, Upstream, UrlPath};

/// An HTTP request, as it would be forwarded.
#[derive(Debug, Clone, Copy)]
pub struct Request<'a> {
    /// The host that the client asked for.
    pub host: &'a Host,
    /// The port that the client asked for.
    pub port: u16,
    /// Whether the scheme is `https`.
    pub tls: bool,
    /// The method, as sent.
    pub method: &'a str,
    /// The path, without the query.
    pub path: &'a UrlPath,
}

/// A policy's answer.
#[derive(Debug, Clone, PartialEq)]
#[must_use]
pub enum Decision<'a> {
    /// A rule allows it and none denies it. The address must still pass [`Grant::check_address`].
    Allow(Grant<'a>),
    /// It is refused.
    Deny(Denial),
}

/// The rule that allows a request.
#[derive(Debug, Clone, PartialEq)]
pub struct Grant<'a> {
    /// The rule's label, such as `policy.toml:12`. It names no folder, so the agent may see it.
    pub rule: &'a str,
    /// Where to dial instead of the requested host and port.
    pub upstream: Option<&'a Upstream>,
    /// Whether the operator spelt out the host that is dialled, with no wildcard.
    pub named_exactly: bool,
    /// The registry, if a registry rule allows it.
    pub registry: Option<&'a Registry>,
    /// The model rule, if one allows it.
    pub model: Option<&'a ModelRule>,
    /// The credential to add.
    pub inject: Option<&'a Inject>,
    /// What the rule lets through unread. Only [`Policy::decide_tunnel`](crate::Policy::decide_tunnel) says
    /// whether it may.
    pub tunnel: Option<Tunnel>,
    /// All that it counts against: the quota of each rule that matches, the room's, and the system policy's.
    pub quotas: Vec<&'a Quota>,
    /// The ranges that the matching rules grant.
    pub(crate) ranges: Vec<IpNet>,
    /// The ranges that deny rules name, with their labels.
    pub(crate) barred: Vec<(IpNet, &'a str)>,
    /// The address to dial, if the operator wrote it as a literal.
    pub(crate) literal: Option<IpAddr>,
    /// The system policy's own grant, labelled with its file. An address must pass that too.
    pub(crate) ceilings: Vec<Grant<'a>>,
}

/// A refusal.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Denial {
    /// Why.
    pub reason: Reason,
    /// The rule that denies it, or the one that came nearest to allowing it.
    pub rule: Option<String>,
}

/// Why a request is refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    /// No rule allows the host.
    NoRule,
    /// A deny rule matches.
    DenyRule,
    /// The host is allowed, but not on this port or over this scheme.
    PortNotAllowed,
    /// The URL is allowed, but not with this method.
    MethodNotAllowed,
    /// The host and port are allowed, but not this path.
    PathNotAllowed,
    /// A registry takes only GET and HEAD.
    RegistryReadOnly,
    /// The package is in `deny_packages`.
    PackageDenied,
    /// It is a later release of the task's own package.
    OwnPackage,
    /// It was published after `as_of`.
    AfterAsOf,
    /// There is an `as_of`, and the registry gives no date for it.
    DateUnknown,
    /// The registry, as the room sees it, has no such file.
    Unlisted,
    /// A host that a wildcard allowed has an address that is not public.
    PrivateAddress,
    /// The address is link-local, or a cloud's metadata service.
    MetadataAddress,
    /// The user's policy allows it, but the administrator's does not.
    SystemPolicy,
    /// A tunnel would hide requests that another rule must see.
    NeedsInspection,
    /// The host serves a model, and this is not one of the routes that its rule allows.
    ModelRoute,
    /// The task asks for no network, or for other hosts.
    TaskNetwork,
}

impl<'a> Grant<'a> {
    /// The address guard. Call it for each address that the host, or the upstream, resolves to, and dial
    /// only one that passed.
    pub fn check_address(&self, address: IpAddr) -> Result<(), Denial> {
        let within = |range: &IpNet| range.contains(&address.to_canonical());
        if let Some((_, rule)) = self.barred.iter().find(|(range, _)| within(range)) {
            return Err(Denial::by(rule, Reason::DenyRule));
        }
        match classify(address) {
            Class::Private if !self.named_exactly && !self.ranges.iter().any(within) => {
                Err(Denial::by(self.rule, Reason::PrivateAddress))
            }
            Class::Metadata if self.literal != Some(address.to_canonical()) => {
                Err(Denial::by(self.rule, Reason::MetadataAddress))
            }
            _ => match self.ceilings.iter().find(|ceiling| ceiling.check_address(address).is_err()) {
                Some(ceiling) => Err(Denial::by(ceiling.rule, Reason::SystemPolicy)),
                None => Ok(()),
            },
        }
    }

    /// Whether the model rule, and the system policy's if it has one, allow the model with this id.
    pub fn allows_model(&self, id: &str) -> bool {
        let mut ceilings = self.ceilings.iter().filter_map(|ceiling| ceiling.model);
        self.model.is_some_and(|rule| rule.allows(id)) && ceilings.all(|rule| rule.allows(id))
    }

    /// Lets the host have a private address at which its registry is reached anyway.
    pub fn permit_address(&mut self, address: IpAddr) {
        self.ranges.push(address.to_canonical().into());
        self.ceilings.iter_mut().for_each(|ceiling| ceiling.permit_address(address));
    }

    /// This grant, held to `ceiling`, which is the grant of the system policy `file` for the same request.
    pub(crate) fn within(mut self, mut ceiling: Self, file: &'a str) -> Self {
        // The ceiling permits the request only by way of its own upstream, and only as a registry's.
        if ceiling.upstream.is_some() {
            (self.upstream, self.named_exactly, self.literal) = (ceiling.upstream, true, ceiling.literal);
        }
        self.registry = self.registry.or(ceiling.registry);
        self.quotas.append(&mut ceiling.quotas);
        self.ceilings.push(Self { rule: file, ..ceiling });
        self
    }

    /// `host` is the rule's own, unless that is a wildcard.
    pub(crate) fn new(
        rule: &'a str,
        host: Option<&Host>,
        upstream: Option<&'a Upstream>,
        registry: Option<&'a Registry>,
    ) -> Self {
        let dialled = upstream.map(|upstream| &upstream.host).or(host);
        let literal = dialled.and_then(Host::address);
        Self {
            rule,
            upstream,
            named_exactly: dialled.is_some(),
            registry,
            model: None,
            inject: None,
            tunnel: None,
            quotas: Vec::new(),
            ranges: Vec::new(),
            barred: Vec::new(),
            literal,
            ceilings: Vec::new(),
        }
    }
}

impl Denial {
    pub(crate) fn by(rule: &str, reason: Reason) -> Self {
        Self { reason, rule: Some(rule.to_owned()) }
    }
}

impl Reason {
    /// The name in audit records, such as `no_rule`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::NoRule => "no_rule",
            Self::DenyRule => "deny_rule",
            Self::PortNotAllowed => "port_not_allowed",
            Self::MethodNotAllowed => "method_not_allowed",
            Self::PathNotAllowed => "path_not_allowed",
            Self::RegistryReadOnly => "registry_read_only",
            Self::PackageDenied => "package_denied",
            Self::OwnPackage => "own_package",
            Self::AfterAsOf => "after_as_of",
            Self::DateUnknown => "date_unknown",
            Self::Unlisted => "unlisted",
            Self::PrivateAddress => "private_address",
            Self::MetadataAddress => "metadata_address",
            Self::SystemPolicy => "system_policy",
            Self::NeedsInspection => "needs_inspection",
            Self::ModelRoute => "model_route",
            Self::TaskNetwork => "task_network",
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
