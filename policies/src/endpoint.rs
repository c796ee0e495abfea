//! The places that an operator writes: URLs and `host:port` pairs.

use std::fmt;
use std::net::Ipv6Addr;

use crate::{Host, HostError, PathError, UrlPath};

/// Where a rule's traffic is really sent.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Upstream {
    /// The host to dial.
    pub host: Host,
    /// The port to dial.
    pub port: u16,
}

/// The root of a registry. It displays with no default port and no final slash.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct RegistryUrl {
    tls: bool,
    host: Host,
    port: u16,
    prefix: String,
}

/// Why a URL or a `host:port` pair is refused. No variant quotes it, since it may hold a password.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum UrlError {
    /// The scheme is missing, or is not HTTP's.
    #[error("the URL must start with `https://` or `http://`")]
    Scheme,
    /// It has a user name or a password.
    #[error("the URL cannot hold a user name or a password")]
    Credentials,
    /// It has a query or a fragment.
    #[error("the URL cannot have a query (`?`) or a fragment (`#`)")]
    Query,
    /// The port is missing or out of range.
    #[error("expected `host:port`, with a port from 1 to 65535")]
    Port,
    /// The host is invalid.
    #[error(transparent)]
    Host(#[from] HostError),
    /// The path is invalid.
    #[error(transparent)]
    Path(#[from] PathError),
}

impl Upstream {
    /// Parses `host:port`.
    pub fn parse(text: &str) -> Result<Self, UrlError> {
        let (host, port) = split_port(text)?;
        Ok(Self { port: port.ok_or(UrlError::Port)?, host: Host::parse(host)? })
    }
}

impl fmt::Display for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

impl RegistryUrl {
    /// Parses `http[s]://host[:port][/path]`.
    pub fn parse(text: &str) -> Result<Self, UrlError> {
        let UrlParts { tls, host, port, path } = UrlParts::split(text)?;
        let prefix = UrlPath::parse(path)?.as_str().trim_end_matches('/').to_owned();
        Ok(Self { tls, host: Host::parse(host)?, port, prefix })
    }

    /// The host.
    pub fn host(&self) -> &Host {
        &self.host
    }

    /// The port, or the scheme's default.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Whether the scheme is `https`.
    pub fn tls(&self) -> bool {
        self.tls
    }

    /// The path with no final slash, so it is empty for a registry at the root.
    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    /// What follows the prefix and its slash, if `path` is the prefix or lies under it.
    pub(crate) fn below<'a>(&self, path: &'a str) -> Option<&'a str> {
        match path.strip_prefix(&self.prefix)? {
            "" => Some(""),
            rest => rest.strip_prefix('/'),
        }
    }
}

impl fmt::Display for RegistryUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", if self.tls { "https" } else { "http" }, self.host)?;
        if self.port != default_port(self.tls) {
            write!(f, ":{}", self.port)?;
        }
        f.write_str(&self.prefix)
    }
}

/// A URL cut into parts. The host and path stay as written: they may be patterns, and a browser's URL
/// parser would silently repair what should be refused.
pub(crate) struct UrlParts<'a> {
    pub(crate) tls: bool,
    pub(crate) host: &'a str,
    pub(crate) port: u16,
    pub(crate) path: &'a str,
}

impl<'a> UrlParts<'a> {
    pub(crate) fn split(text: &'a str) -> Result<Self, UrlError> {
        let (scheme, rest) = text.split_once("://").ok_or(UrlError::Scheme)?;
        let tls = scheme.eq_ignore_ascii_case("https");
        if !tls && !scheme.eq_ignore_ascii_case("http") {
            return Err(UrlError::Scheme);
        }
        let (authority, path) = rest.find('/').map_or((rest, "/"), |slash| rest.split_at(slash));
        if authority.contains('@') {
            return Err(UrlError::Credentials);
        }
        if rest.contains(['?', '#']) {
            return Err(UrlError::Query);
        }
        let (host, port) = split_port(authority)?;
        Ok(Self { tls, host, port: port.unwrap_or(default_port(tls)), path })
    }
}

pub(crate) fn split_port(text: &str) -> Result<(&str, Option<u16>), UrlError> {
    let only_ipv6 = text.ends_with(']') || text.parse::<Ipv6Addr>().is_ok();
    match text.rsplit_once(':') {
        Some((host, port)) if !only_ipv6 => match port.parse() {
            Ok(port @ 1..) => Ok((host, Some(port))),
            _ => Err(UrlError::Port),
        },
        _ => Ok((text, None)),
    }
}

fn default_port(tls: bool) -> u16 {
    if tls { 443 } else { 80 }
}
