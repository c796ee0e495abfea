//! Allow and deny rules, and the `--allow` spelling of them.

use ipnet::IpNet;

use crate::endpoint::{UrlParts, split_port};
use crate::glob::{Effect, PathGlob};
use crate::host::HostPattern;
use crate::{Grant, Host, Inject, Quota, Reason, Request, Tunnel, Upstream, printable};

/// The ports of an allow rule that names none.
pub(crate) const WEB_PORTS: [u16; 2] = [80, 443];

/// `None` means "any". A list is never empty.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Rule {
    pub(crate) label: String,
    pub(crate) effect: Effect,
    pub(crate) host: HostPattern,
    pub(crate) ports: Option<Vec<u16>>,
    pub(crate) tls: Option<bool>,
    pub(crate) methods: Option<Vec<String>>,
    pub(crate) paths: Option<Vec<PathGlob>>,
    pub(crate) upstream: Option<Upstream>,
    pub(crate) inject: Option<Inject>,
    pub(crate) tunnel: Option<Tunnel>,
    /// Addresses that are not public, and that its hosts may have all the same.
    pub(crate) ranges: Vec<IpNet>,
    pub(crate) quota: Option<Quota>,
}

impl Rule {
    /// Parses `[METHOD,... ]host[:port]` or `[METHOD,... ]URL`.
    pub(crate) fn from_flag(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let (methods, target) = match text.rsplit_once(char::is_whitespace) {
            Some((methods, target)) => {
                let methods = methods.split(',').map(|method| parse_method(method.trim()));
                (Some(methods.collect::<Result<_, _>>()?), target)
            }
            None => (None, text),
        };
        let (host, ports, tls, paths) = if target.contains("://") {
            let url = UrlParts::split(target).map_err(|error| error.to_string())?;
            let glob = match url.path.contains('*') {
                true => PathGlob::parse(url.path, Effect::Allow),
                false => PathGlob::parse(&format!("{}/**", url.path.trim_end_matches('/')), Effect::Allow),
            };
            (url.host, vec![url.port], Some(url.tls), Some(vec![glob?]))
        } else if target.contains('/') {
            return Err("a rule with a path must be a URL, starting with `https://` or `http://`".into());
        } else {
            let (host, port) = split_port(target).map_err(|error| error.to_string())?;
            (host, port.map_or(WEB_PORTS.to_vec(), |port| vec![port]), None, None)
        };
        Ok(Self {
            label: format!("--allow {}", printable(text)),
            effect: Effect::Allow,
            host: HostPattern::parse_allowed(host)?,
            ports: Some(ports),
            tls,
            methods,
            paths,
            upstream: None,
            inject: None,
            tunnel: None,
            ranges: Vec::new(),
            quota: None,
        })
    }

    /// Whether the rule covers the host and port. If not, how far it was from doing so.
    pub(crate) fn match_connection(&self, host: &Host, port: u16) -> Result<(), Reason> {
        if !self.host.matches(host) {
            return Err(Reason::NoRule);
        }
        self.match_port(port)
    }

    pub(crate) fn match_port(&self, port: u16) -> Result<(), Reason> {
        any(&self.ports, |&own| own == port).then_some(()).ok_or(Reason::PortNotAllowed)
    }

    pub(crate) fn match_request(&self, request: &Request) -> Result<(), Reason> {
        self.match_connection(request.host, request.port)?;
        self.match_content(request)
    }

    /// Whether the rule covers the scheme, the path and the method.
    pub(crate) fn match_content(&self, request: &Request) -> Result<(), Reason> {
        if self.tls.is_some_and(|tls| tls != request.tls) {
            return Err(Reason::PortNotAllowed);
        }
        if !any(&self.paths, |glob| glob.matches(request.path)) {
            return Err(Reason::PathNotAllowed);
        }
        let is_method = |method: &String| match self.effect {
            Effect::Allow => method == request.method,
            // Some servers take `post` for `POST`.
            Effect::Deny => method.eq_ignore_ascii_case(request.method),
        };
        if !any(&self.methods, is_method) {
            return Err(Reason::MethodNotAllowed);
        }
        Ok(())
    }

    /// Whether it matches every request on a connection that it covers.
    pub(crate) fn matches_every_request(&self) -> bool {
        self.methods.is_none() && any(&self.paths, PathGlob::matches_everything)
    }

    pub(crate) fn grant(&self) -> Grant<'_> {
        let host = match &self.host {
            HostPattern::Exact(host) => Some(host),
            HostPattern::Under(_) | HostPattern::Range(_) | HostPattern::Any => None,
        };
        let mut grant = Grant::new(&self.label, host, self.upstream.as_ref(), None);
        (grant.inject, grant.tunnel) = (self.inject.as_ref(), self.tunnel);
        grant
    }
}

pub(crate) fn parse_method(text: &str) -> Result<String, String> {
    match !text.is_empty() && text.chars().all(|c| c.is_ascii_alphabetic() || c == '-') {
        true => Ok(text.to_ascii_uppercase()),
        false => Err(format!("`{text}` is not an HTTP method, such as GET or POST")),
    }
}

fn any<T>(list: &Option<Vec<T>>, matches: impl Fn(&T) -> bool) -> bool {
    list.as_ref().is_none_or(|list| list.iter().any(matches))
}
