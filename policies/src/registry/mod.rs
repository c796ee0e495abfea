//! Registry rules.
//!
//! `layout` reads a path as each protocol does, and `paths` writes one. `pattern` and `version` tell whether
//! a release is one that a list names, and `filter` sums up what a registry keeps from a room.

mod filter;
mod layout;
mod paths;
mod pattern;
mod version;

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::filter::Filter;
pub use self::layout::{Package, Resource};
pub use self::paths::crate_prefix;
pub use self::pattern::OwnPackage;
pub(crate) use self::pattern::{List, PackagePattern};
use crate::{Denial, Grant, Host, Quota, Reason, RegistryUrl, Request, Upstream, UrlPath};

/// A rule that allows reads from a package registry.
#[derive(Debug, Clone, PartialEq)]
pub struct Registry {
    /// The registry's protocol.
    pub kind: RegistryKind,
    /// `None` until the caller fills in what the package manager is configured for. It then matches nothing.
    pub url: Option<RegistryUrl>,
    /// The rule's label.
    pub rule: String,
    /// Where to dial instead of the URL's host and port.
    pub upstream: Option<Upstream>,
    /// Whether a preset made the rule.
    pub is_preset: bool,
    /// The name of Go's checksum database and its URL, for a module proxy that does not mirror it.
    pub checksums: Option<(String, RegistryUrl)>,
    pub(crate) quota: Option<Quota>,
    /// The moment after which nothing that was published is served.
    pub as_of: Option<Timestamp>,
    pub(crate) denied: Arc<[PackagePattern]>,
    /// The task's own packages.
    pub(crate) own: Arc<[PackagePattern]>,
    /// False if it only denies.
    pub(crate) grants: bool,
    pub(crate) source: UrlSource,
}

/// Who chose a registry's URL.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum UrlSource {
    /// The policy's author wrote it.
    Written,
    /// The policy's author left it to their own package manager.
    Configured,
    /// The administrator left it to a user, so it vouches for no address.
    User,
}

/// The protocols of registries.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RegistryKind {
    /// A Maven repository.
    Maven,
    /// A Python package index.
    Pypi,
    /// An npm registry.
    Npm,
    /// A Cargo registry.
    Cargo,
    /// A Go module proxy.
    Go,
    /// A Debian archive.
    Apt,
    /// A conda channel.
    Conda,
}

impl Registry {
    /// What `path` is in this registry. `None` for any path outside the protocol's layout.
    pub fn resource(&self, path: &UrlPath) -> Option<Resource> {
        layout::read(self.kind, self.granted_url()?.below(path.as_str())?)
    }

    /// The package of the file at `path`. `None` for a folder, and for any path outside the layout.
    pub fn package(&self, path: &UrlPath) -> Option<Package> {
        self.resource(path)?.into_package()
    }

    /// The package whose index may list a file of this name, for a protocol whose files can be anywhere.
    pub fn likely_package(&self, path: &UrlPath) -> Option<Package> {
        let lists_files = matches!(self.kind, RegistryKind::Pypi | RegistryKind::Npm | RegistryKind::Cargo);
        layout::guesses(self.kind, path.as_str()).next().filter(|_| lists_files && self.url.is_some())
    }

    /// Whether the request is for this rule's scheme, host and port.
    pub fn is_origin_of(&self, request: &Request) -> bool {
        self.match_connection(request.host, request.port).is_ok_and(|url| url.tls() == request.tls)
    }

    pub(crate) fn match_connection(&self, host: &Host, port: u16) -> Result<&RegistryUrl, Reason> {
        let url = self.granted_url().filter(|url| url.host().is(host)).ok_or(Reason::NoRule)?;
        if url.port() != port {
            return Err(Reason::PortNotAllowed);
        }
        Ok(url)
    }

    pub(crate) fn match_request(&self, request: &Request) -> Result<(), Reason> {
        let url = self.match_connection(request.host, request.port)?;
        if url.tls() != request.tls {
            return Err(Reason::PortNotAllowed);
        }
        let below = url.below(request.path.as_str()).ok_or(Reason::PathNotAllowed)?;
        if !matches!(request.method, "GET" | "HEAD") {
            return Err(Reason::RegistryReadOnly);
        }
        // Gradle reads a Maven repository's folders, and Ivy has layouts of its own.
        match self.kind == RegistryKind::Maven || layout::read(self.kind, below).is_some() {
            true => Ok(()),
            false => Err(Reason::PathNotAllowed),
        }
    }

    /// Refuses a package by name. It holds on every port and scheme of the host, which another rule may have opened.
    pub(crate) fn denial(&self, request: &Request) -> Option<Denial> {
        let mut readings = self.has_lists().then(|| self.readings(request))?;
        let reason = readings.find_map(|(_, below)| match layout::read(self.kind, below.as_ref()?) {
            Some(resource) => {
                let Package { name, version, .. } = resource.into_package()?;
                self.lists().find_map(|list| list.objection(self.kind, &name, version.as_deref()))
            }
            None => {
                let is_denied =
                    self.denied.iter().any(|denied| denied.has_folder(self.kind, below.as_deref()));
                is_denied.then_some(Reason::PackageDenied)
            }
        })?;
        Some(Denial::by(&self.rule, reason))
    }

    /// Whether the request, if it passed unfiltered, could show what this rule withholds.
    pub(crate) fn is_evaded_by(&self, request: &Request, is_dated: bool) -> bool {
        self.readings(request).any(|(path, below)| {
            let mut patterns = self.denied.iter().chain(self.own.iter());
            (is_dated && below.is_some())
                || patterns.any(|pattern| pattern.is_mentioned(self.kind, &path, below.as_deref()))
        })
    }

    /// Whether it must see the requests to this host and port, to filter or to deny them.
    pub(crate) fn inspects(&self, host: &Host, port: u16) -> bool {
        let on_host = self.url.as_ref().filter(|url| url.host().is(host));
        on_host.is_some_and(|url| url.port() == port || self.has_lists() || self.as_of.is_some())
    }

    pub(crate) fn grant(&self) -> Grant<'_> {
        let url = self.url.as_ref().filter(|_| self.source != UrlSource::User);
        Grant::new(&self.rule, url.map(RegistryUrl::host), self.upstream.as_ref(), Some(self))
    }

    /// This rule of a ceiling, which has no URL, at the URL of a user's rule. What it withholds holds there
    /// in any case, but it permits the user's rule only if that was written with no URL too.
    pub(crate) fn stand_for(&self, users: &Self) -> Self {
        Self {
            url: users.url.clone(),
            grants: users.source == UrlSource::Configured,
            source: UrlSource::User,
            ..self.clone()
        }
    }

    /// Whether both are rules for one registry, whatever their schemes and ports.
    pub(crate) fn is_beside(&self, other: &Self) -> bool {
        let mut both = self.url.iter().zip(&other.url);
        self.kind == other.kind && both.any(|(a, b)| a.host().is(b.host()) && a.prefix() == b.prefix())
    }

    fn has_lists(&self) -> bool {
        !self.denied.is_empty() || !self.own.is_empty()
    }

    fn lists(&self) -> impl Iterator<Item = List<'_>> {
        [List::Own(&self.own), List::Denied(&self.denied)].into_iter()
    }

    /// Each way that this rule's host might read the path, in lower case, and the part of it below the URL.
    fn readings<'a>(&'a self, request: &'a Request) -> impl Iterator<Item = (String, Option<String>)> {
        let on_host = self.url.iter().filter(|url| url.host().is(request.host));
        on_host.flat_map(|url| {
            let prefix = format!("{}/", layout::decode(url.prefix()).to_lowercase());
            request.path.readings().map(move |reading| {
                let path = String::from_utf8_lossy(reading).to_lowercase();
                let below = path.strip_prefix(&prefix).map(str::to_owned);
                (path, below)
            })
        })
    }

    fn granted_url(&self) -> Option<&RegistryUrl> {
        self.url.as_ref().filter(|_| self.grants)
    }
}

impl RegistryKind {
    /// Every kind.
    pub const ALL: [Self; 7] =
        [Self::Maven, Self::Pypi, Self::Npm, Self::Cargo, Self::Go, Self::Apt, Self::Conda];

    /// The name in a policy file.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Maven => "maven",
            Self::Pypi => "pypi",
            Self::Npm => "npm",
            Self::Cargo => "cargo",
            Self::Go => "go",
            Self::Apt => "apt",
            Self::Conda => "conda",
        }
    }
}

impl fmt::Display for RegistryKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
