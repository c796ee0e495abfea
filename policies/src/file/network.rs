//! The rules, quotas and proxy of a policy's `[network]` table.

use std::ops::Range;

use toml::{Spanned, Value};

use super::{Document, Origin, positive, variable};
use crate::endpoint::UrlParts;
use crate::glob::{Effect, PathGlob};
use crate::host::{HostPattern, parse_range};
use crate::rule::{Rule, WEB_PORTS, parse_method};
use crate::{Error, Host, Inject, ParentProxy, Policy, Quota, Tunnel, Upstream, parse_size, schema};

/// These frame or route a request, so the proxy sets them itself.
const RESERVED_HEADERS: [&str; 12] = [
    "accept-encoding",
    "connection",
    "content-length",
    "expect",
    "host",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

impl Document<'_> {
    pub(super) fn add_network(&self, raw: &schema::Network, policy: &mut Policy) -> Result<(), Error> {
        for (rules, effect) in [(&raw.allow, Effect::Allow), (&raw.deny, Effect::Deny)] {
            for table in rules {
                let rule = self.rule(table, effect)?;
                let inject = table.get_ref().inject.as_ref();
                if inject.is_none_or(|inject| self.may_use_host(inject.span(), "`inject`", policy)) {
                    policy.network.rules.push(rule);
                }
            }
        }
        policy.network.quota = self.quota(&raw.quota, None)?;
        if let Some(table) = &raw.proxy {
            let proxy = self.parent_proxy(table)?;
            policy.network.proxy =
                self.may_use_host(table.span(), "`[network.proxy]`", policy).then_some(proxy);
        }
        let ca_files = self.each(&raw.ca_files, |path| self.host_path(path))?;
        if raw.ca_files.first().is_some_and(|first| self.may_use_host(first.span(), "`ca_files`", policy)) {
            policy.network.ca_files = ca_files;
        }
        Ok(())
    }

    /// `owner` is the rule that the table belongs to, if any.
    pub(super) fn quota(
        &self,
        table: &Option<Spanned<schema::Quota>>,
        owner: Option<Range<usize>>,
    ) -> Result<Option<Quota>, Error> {
        let Some(table) = table else { return Ok(None) };
        let raw = table.get_ref();
        let count = |value: &Value| positive(value).ok_or("expected a whole number above zero, such as 100");
        let size = |value: &Value| parse_size(value.as_str().unwrap_or_default());
        Ok(Some(Quota {
            rule: self.label(owner.unwrap_or(table.span())),
            requests: self.optional(&raw.requests, count)?,
            rate: self.optional(&raw.rate, |value| value.as_str().unwrap_or_default().parse())?,
            bytes_up: self.optional(&raw.bytes_up, size)?,
            bytes_down: self.optional(&raw.bytes_down, size)?,
            connections: self.optional(&raw.connections, count)?,
        }))
    }

    /// A policy with no file is made from a task, which must not reach the operator's secrets or trust.
    pub(super) fn may_use_host(&self, span: Range<usize>, what: &str, policy: &mut Policy) -> bool {
        let permitted = self.ceiling || matches!(self.origin, Origin::File { .. });
        if !permitted {
            let message = format!("{what} is only for the operator: move it to a file given with `--policy`");
            policy.unsupported.push(Error::Unsupported(self.invalid(span, message).to_string()));
        }
        permitted
    }

    fn rule(&self, table: &Spanned<schema::Rule>, effect: Effect) -> Result<Rule, Error> {
        let raw = table.get_ref();
        self.check_keys(raw, effect)?;
        let tunnel = raw.tunnel.as_ref().map(|tunnel| *tunnel.get_ref());
        let ports =
            self.list(&raw.ports, |port| positive(port).ok_or("a port is a number from 1 to 65535"))?;
        let (host, ports) = match effect {
            Effect::Allow => (
                self.one(&raw.host, |host| HostPattern::parse_allowed(host))?,
                ports.or_else(|| Some(if tunnel.is_some() { vec![443] } else { WEB_PORTS.into() })),
            ),
            Effect::Deny => (self.one(&raw.host, |host| HostPattern::parse(host))?, ports),
        };
        if tunnel == Some(Tunnel::Tcp) && (raw.ports.is_none() || matches!(host, HostPattern::Under(_))) {
            return Err(self.invalid(raw.host.span(), "a `tcp` tunnel needs `ports`, and a host with no `*`"));
        }
        let mut ranges = self.list(&raw.addresses, |range| parse_range(range))?.unwrap_or_default();
        if let (HostPattern::Range(range), Effect::Allow) = (&host, effect) {
            ranges.push(*range);
        }
        let mut rule = Rule {
            label: self.label(table.span()),
            effect,
            host,
            ports,
            tls: (tunnel == Some(Tunnel::Tls)).then_some(true),
            methods: self.list(&raw.methods, |method| parse_method(method))?,
            paths: self.list(&raw.paths, |path| PathGlob::parse(path, effect))?,
            upstream: self.optional(&raw.upstream, |upstream| Upstream::parse(upstream))?,
            inject: None,
            tunnel,
            ranges,
            quota: self.quota(&raw.quota, Some(table.span()))?,
        };
        if let Some(inject) = &raw.inject {
            let HostPattern::Exact(host) = &rule.host else {
                return Err(self.invalid(raw.host.span(), "a credential is for one host: name it exactly"));
            };
            // The room chooses the scheme, and must not be able to put the secret on a wire in the clear.
            let is_local = rule.upstream.as_ref().map_or(host, |upstream| &upstream.host).is_loopback();
            rule.tls = (!is_local && !inject.get_ref().plain_http).then_some(true);
            rule.inject = Some(self.inject(inject.get_ref())?);
        }
        Ok(rule)
    }

    /// Refuses keys that could not take effect.
    fn check_keys(&self, raw: &schema::Rule, effect: Effect) -> Result<(), Error> {
        fn span<T>(key: &Option<Spanned<T>>) -> Option<Range<usize>> {
            key.as_ref().map(Spanned::span)
        }
        let (keys, problem) = match effect {
            Effect::Deny => (
                vec![
                    span(&raw.upstream),
                    span(&raw.inject),
                    span(&raw.tunnel),
                    span(&raw.addresses),
                    span(&raw.quota),
                ],
                "a deny rule sends nothing, so it takes no `upstream`, `inject`, `tunnel`, `addresses` or `quota`",
            ),
            Effect::Allow if raw.tunnel.is_some() => (
                vec![span(&raw.methods), span(&raw.paths), span(&raw.inject)],
                "the proxy sees no request in a tunnel, so it takes no `methods`, `paths` or `inject`",
            ),
            Effect::Allow => return Ok(()),
        };
        keys.into_iter().flatten().next().map_or(Ok(()), |span| Err(self.invalid(span, problem)))
    }

    fn inject(&self, raw: &schema::Inject) -> Result<Inject, Error> {
        Ok(Inject {
            header: self.one(&raw.header, |name| header_name(name))?,
            value: self.optional(&raw.value, |value| template(value))?.unwrap_or_else(|| "{}".into()),
            from_env: self.one(&raw.from_env, |name| variable(name))?,
        })
    }

    fn parent_proxy(&self, table: &Spanned<schema::Proxy>) -> Result<ParentProxy, Error> {
        let raw = table.get_ref();
        if raw.url.get_ref().contains('@') {
            // The usual message would quote the line, and the password in it.
            return Err(Error::Invalid(format!(
                "{}: the proxy's URL cannot hold a user name or a password: use `user` and `password_env`",
                self.label(raw.url.span())
            )));
        }
        let (address, tls) = self.one(&raw.url, |url| proxy_url(url))?;
        let user =
            self.optional(&raw.user, |user| match user.contains(|c: char| c == ':' || c.is_control()) {
                true => Err("a user name cannot contain `:` or a control character"),
                false => Ok(user.clone()),
            })?;
        let password_env = self.optional(&raw.password_env, |name| variable(name))?;
        if user.is_some() != password_env.is_some() {
            return Err(self.invalid(table.span(), "give both `user` and `password_env`, or neither"));
        }
        let bypass = self.each(&raw.bypass, |host| HostPattern::parse(host))?;
        Ok(ParentProxy { address, tls, login: user.zip(password_env), bypass })
    }
}

fn proxy_url(text: &str) -> Result<(Upstream, bool), String> {
    let UrlParts { tls, host, port, path } = UrlParts::split(text).map_err(|error| error.to_string())?;
    if path != "/" {
        return Err("a proxy's URL has no path, as in `http://proxy.example.test:3128`".into());
    }
    Ok((Upstream { host: Host::parse(host).map_err(|error| error.to_string())?, port }, tls))
}

fn header_name(text: &str) -> Result<String, &'static str> {
    let name = text.to_ascii_lowercase();
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
        return Err("expected the name of a header, such as `Authorization`");
    }
    match RESERVED_HEADERS.contains(&name.as_str()) {
        true => Err("the proxy sets this header itself, so it cannot carry a credential"),
        false => Ok(name),
    }
}

fn template(text: &str) -> Result<String, &'static str> {
    match text.matches("{}").count() == 1 && text.chars().all(|c| matches!(c, ' '..='~')) {
        true => Ok(text.to_owned()),
        false => Err("expected plain ASCII with one `{}` where the secret goes, such as \"Bearer {}\""),
    }
}
