//! What the proxy would do with a URL, by the calls that the proxy itself makes.

use serde::Serialize;

use crate::endpoint::UrlParts;
use crate::{Decision, Denial, Grant, Host, Policy, Reason, Request, Tunnel, UrlError, UrlPath};

/// A policy's answer to one request.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Explanation {
    /// The URL as it is judged: canonical, and with no query.
    pub url: String,
    /// `allow` or `deny`, as in an audit record.
    pub decision: &'static str,
    /// The reason that the audit record would have.
    pub reason: &'static str,
    /// The rule that decides, or that comes nearest to allowing it.
    pub rule: Option<String>,
    /// What follows from it, in sentences.
    pub notes: Vec<String>,
}

impl Policy {
    /// Judges `method url`. A URL with no scheme is taken for `https`.
    pub fn explain(&self, method: &str, url: &str) -> Result<Explanation, UrlError> {
        let url = url.split(['?', '#']).next().unwrap_or_default();
        let url = if url.contains("://") { url.to_owned() } else { format!("https://{url}") };
        let UrlParts { tls, host, port, path: raw_path } = UrlParts::split(&url)?;
        let (host, path) = (Host::parse(host)?, UrlPath::parse(raw_path));
        let scheme = if tls { "https" } else { "http" };
        let shown_port = if port == if tls { 443 } else { 80 } { String::new() } else { format!(":{port}") };
        let url = format!("{scheme}://{host}{shown_port}{}", path.as_ref().map_or(raw_path, UrlPath::as_str));

        let mut notes = Vec::new();
        let decision = match (self.decide_tunnel(&host, port), &path) {
            (Some(Decision::Allow(grant)), _) if tls || grant.tunnel == Some(Tunnel::Tcp) => {
                notes.push(
                    "The connection is passed on unread, so no method or path is checked or logged.".into(),
                );
                Decision::Allow(grant)
            }
            (_, Ok(path)) => self.decide(&Request { host: &host, port, tls, method, path }),
            (_, Err(error)) => {
                let notes = vec![format!("No rule can allow this: {error}.")];
                return Ok(Explanation { url, decision: "deny", reason: "bad_path", rule: None, notes });
            }
        };
        let granted = match decision {
            Decision::Allow(grant) => match dialled(&grant, &host).address() {
                Some(address) => grant.check_address(address).map(|()| grant),
                None => Ok(grant),
            },
            Decision::Deny(denial) => Err(denial),
        };
        Ok(match granted {
            Ok(grant) => {
                notes.extend(self.consequences(&grant, &host, path.ok().as_ref()));
                Explanation {
                    url,
                    decision: "allow",
                    reason: "allowed",
                    rule: Some(grant.rule.into()),
                    notes,
                }
            }
            Err(Denial { reason, rule }) => Explanation {
                url,
                decision: "deny",
                reason: reason.as_str(),
                rule,
                notes: vec![why(reason).into()],
            },
        })
    }

    fn consequences(&self, grant: &Grant, host: &Host, path: Option<&UrlPath>) -> Vec<String> {
        let (mut notes, dialled) = (Vec::new(), dialled(grant, host));
        let package = grant.registry.zip(path).and_then(|(registry, path)| registry.package(path));
        notes.extend(package.map(|package| format!("It is a file of the package {}.", package.name)));
        notes
            .extend(grant.model.map(|_| "The model gateway reads its body, and may still refuse it.".into()));
        let dated = grant.registry.filter(|registry| self.network.filter(registry).is_dated());
        notes.extend(dated.map(|_| "The proxy withholds what was published after `as_of`.".into()));
        notes.extend(grant.upstream.map(|upstream| format!("It is sent to {upstream}.")));
        let parent = self.network.proxy.as_ref().filter(|proxy| proxy.carries(dialled));
        notes.extend(parent.map(|proxy| format!("It goes through the proxy {}.", proxy.address)));
        notes.extend(
            grant.inject.map(|it| format!("Its `{}` header is set from ${}.", it.header, it.from_env)),
        );
        notes.extend(
            grant.quotas.iter().map(|quota| format!("It counts against the quota of {}.", quota.rule)),
        );
        if dialled.address().is_none() {
            let barred = if grant.named_exactly { "link-local or for metadata" } else { "not public" };
            let unless = if grant.ranges.is_empty() { "" } else { " and not in `addresses`" };
            let denied = if grant.barred.is_empty() { "" } else { ", or in a denied range" };
            notes.push(format!(
                "{dialled} was not looked up. It is still refused if its address is {barred}{unless}{denied}."
            ));
        }
        notes
    }
}

fn dialled<'a>(grant: &Grant<'a>, host: &'a Host) -> &'a Host {
    grant.upstream.map_or(host, |upstream| &upstream.host)
}

fn why(reason: Reason) -> &'static str {
    match reason {
        Reason::NoRule => "No rule allows this host.",
        Reason::DenyRule => "That rule denies it, and a denial wins over every grant.",
        Reason::PortNotAllowed => "That rule allows the host, but not on this port or over this scheme.",
        Reason::MethodNotAllowed => "That rule allows the URL, but not with this method.",
        Reason::PathNotAllowed => "That rule allows the host and port, but not this path.",
        Reason::RegistryReadOnly => "A registry takes only GET and HEAD.",
        Reason::PackageDenied => "The package is in that registry's `deny_packages`.",
        Reason::OwnPackage => "It is a later release of the task's own package.",
        Reason::AfterAsOf => "It was published after that registry's `as_of`.",
        Reason::DateUnknown => "That registry has an `as_of`, and gives no date for this file.",
        Reason::Unlisted => "The registry, as a room sees it, has no such file.",
        Reason::PrivateAddress => {
            "The address is not public, and the rule neither names it nor grants its range."
        }
        Reason::MetadataAddress => {
            "The address is link-local or for metadata, and the rule does not name it."
        }
        Reason::SystemPolicy => "Your policy allows it, but the administrator's does not.",
        Reason::NeedsInspection => "A tunnel would hide requests that this rule must see.",
        Reason::TaskNetwork => "The task asks for no network, or for other hosts.",
        Reason::ModelRoute => {
            "The host serves a model, so only that rule's inference routes are allowed on it."
        }
    }
}
