//! Hosts in their one canonical spelling, and the patterns that match them.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};

use ipnet::IpNet;

const MAX_NAME: usize = 253;
const MAX_LABEL: usize = 63;
/// A Unicode spelling takes up to four bytes for each character of the name.
const MAX_INPUT: usize = 4 * (MAX_NAME + 1);

/// A name or an address. It displays as in a URL, so an IPv6 address has brackets.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Host {
    /// A DNS name.
    Name(Name),
    /// An address literal.
    Ip(IpAddr),
}

/// A DNS name in lower-case ASCII, with no trailing dot.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Name(String);

/// Why a text is not a host. No variant quotes the text, which may be hostile.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum HostError {
    /// There is no host, or nothing between two dots.
    #[error("the host, or one of its labels, is empty")]
    Empty,
    /// The name or a label is longer than DNS allows.
    #[error("a host has at most {MAX_NAME} characters, and {MAX_LABEL} in a label")]
    TooLong,
    /// A character has no place in a host.
    #[error("a host cannot contain {0:?}")]
    Character(char),
    /// It is a broken address or a broken international name.
    #[error("the host is neither a valid name nor a valid address")]
    Malformed,
}

impl Host {
    /// Parses a host with no port. Every spelling of one host gives the same value.
    pub fn parse(text: &str) -> Result<Self, HostError> {
        if text.is_empty() {
            return Err(HostError::Empty);
        }
        if text.len() > MAX_INPUT {
            return Err(HostError::TooLong);
        }
        let bare = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
        if let Ok(address) = bare.parse::<Ipv6Addr>() {
            return Ok(Self::Ip(address.to_canonical()));
        }
        // The URL parser would decode percent escapes, so ASCII is screened before it runs.
        if let Some(bad) = text.chars().find(|&c| c.is_control() || (c.is_ascii() && !is_name_char(c))) {
            return Err(HostError::Character(bad));
        }
        match url::Host::parse(text).map_err(|_| HostError::Malformed)? {
            url::Host::Domain(name) => Name::from_ascii(&name).map(Self::Name),
            url::Host::Ipv4(address) => Ok(Self::Ip(address.into())),
            url::Host::Ipv6(address) => Ok(Self::Ip(address.to_canonical())),
        }
    }

    /// The address, if this is a literal.
    pub(crate) fn address(&self) -> Option<IpAddr> {
        match self {
            Self::Name(_) => None,
            Self::Ip(address) => Some(address.to_canonical()),
        }
    }

    /// Whether it surely means this machine.
    pub fn is_loopback(&self) -> bool {
        match self {
            Self::Name(name) => name.0 == "localhost",
            Self::Ip(address) => address.to_canonical().is_loopback(),
        }
    }

    /// Equality that also holds for an IPv4-mapped `Host::Ip` that did not come from `parse`.
    pub(crate) fn is(&self, other: &Self) -> bool {
        self == other || self.address().is_some_and(|address| other.address() == Some(address))
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => name.fmt(f),
            Self::Ip(IpAddr::V4(address)) => address.fmt(f),
            Self::Ip(IpAddr::V6(address)) => write!(f, "[{address}]"),
        }
    }
}

impl Name {
    /// The canonical spelling.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    fn from_ascii(name: &str) -> Result<Self, HostError> {
        let name = name.strip_suffix('.').unwrap_or(name);
        if let Some(bad) = name.chars().find(|&c| !is_name_char(c)) {
            return Err(HostError::Character(bad));
        }
        if name.split('.').any(str::is_empty) {
            return Err(HostError::Empty);
        }
        if name.len() > MAX_NAME || name.split('.').any(|label| label.len() > MAX_LABEL) {
            return Err(HostError::TooLong);
        }
        Ok(Self(name.to_owned()))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The hosts that a rule covers.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum HostPattern {
    Exact(Host),
    /// Names under this one at any depth, but not the name itself.
    Under(Name),
    /// Address literals in this range.
    Range(IpNet),
    Any,
}

impl HostPattern {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        if text == "*" {
            return Ok(Self::Any);
        }
        if text.split_once('/').is_some_and(|(address, _)| address.parse::<IpAddr>().is_ok()) {
            return parse_range(text).map(Self::Range);
        }
        let suffix = text.strip_prefix("*.");
        match (Host::parse(suffix.unwrap_or(text)), suffix) {
            (Ok(host), None) => Ok(Self::Exact(host)),
            (Ok(Host::Name(name)), Some(_)) => Ok(Self::Under(name)),
            (Ok(Host::Ip(_)), Some(_)) => Err("`*.` goes before a name, not before an address".into()),
            (Err(HostError::Character('*')), _) => {
                Err("`*` can only be the whole first label, as in `*.example.test`".into())
            }
            (Err(error @ HostError::Character(':' | '/')), _) => {
                Err(format!("{error}: give the name alone, with no scheme, port or path"))
            }
            (Err(error), _) => Err(error.to_string()),
        }
    }

    /// As `parse`, for a rule that grants.
    pub(crate) fn parse_allowed(text: &str) -> Result<Self, String> {
        match Self::parse(text)? {
            Self::Any => Err("`*` would allow every host: name one, or write `*.example.test`".into()),
            Self::Range(range) if range.prefix_len() == 0 => {
                Err("this range would allow every address: name a narrower one".into())
            }
            pattern => Ok(pattern),
        }
    }

    pub(crate) fn matches(&self, host: &Host) -> bool {
        match (self, host) {
            (Self::Any, _) => true,
            (Self::Exact(exact), _) => exact.is(host),
            (Self::Under(suffix), Host::Name(name)) => {
                name.0.strip_suffix(&suffix.0).is_some_and(|front| front.ends_with('.'))
            }
            (Self::Under(_), Host::Ip(_)) => false,
            (Self::Range(range), _) => host.address().is_some_and(|address| range.contains(&address)),
        }
    }
}

pub(crate) fn parse_range(text: &str) -> Result<IpNet, String> {
    let range: IpNet = text.parse().map_err(|_| "expected a range of addresses, such as \"10.0.0.0/8\"")?;
    if range.addr().to_canonical() != range.addr() {
        return Err("write an IPv4 range in the dotted form".into());
    }
    match range.trunc() {
        whole if whole == range => Ok(range),
        whole => Err(format!("the address has bits beyond the prefix; did you mean `{whole}`?")),
    }
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.')
}
