//! Registry rules, and the layout of a Maven repository.

use std::fmt;

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use crate::{Grant, Host, Quota, Reason, RegistryUrl, Request, Upstream, UrlPath};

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
    pub(crate) quota: Option<Quota>,
    pub(crate) denied: Vec<PackagePattern>,
    /// False if it asks for something that this version cannot enforce. It then grants nothing.
    pub(crate) enforced: bool,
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

/// The protocols of the file format. Only Maven's is enforced.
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

/// The package that a file in a registry belongs to.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Package {
    /// `group:artifact`.
    pub name: String,
    /// `None` for the list of versions.
    pub version: Option<String>,
    /// Whether the file never changes, so that a stored copy can be served in its place.
    pub immutable: bool,
}

impl Registry {
    /// The package of the file at `path`. `None` for a folder, and for any path outside the layout.
    pub fn package(&self, path: &UrlPath) -> Option<Package> {
        maven_package(self.enforced_url()?.below(path.as_str())?)
    }

    pub(crate) fn match_connection(&self, host: &Host, port: u16) -> Result<&RegistryUrl, Reason> {
        let url = self.enforced_url().filter(|url| url.host().is(host)).ok_or(Reason::NoRule)?;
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
        if url.below(request.path.as_str()).is_none() {
            return Err(Reason::PathNotAllowed);
        }
        if !matches!(request.method, "GET" | "HEAD") {
            return Err(Reason::RegistryReadOnly);
        }
        Ok(())
    }

    /// Holds on every port and scheme of the host, which another rule may have opened.
    pub(crate) fn denies_package(&self, request: &Request) -> bool {
        let Some(url) =
            self.url.as_ref().filter(|url| !self.denied.is_empty() && url.host().is(request.host))
        else {
            return false;
        };
        let prefix = format!("{}/", percent_decode_str(url.prefix()).decode_utf8_lossy().to_lowercase());
        request.path.readings().any(|reading| {
            let reading = String::from_utf8_lossy(reading).to_lowercase();
            reading.strip_prefix(&prefix).is_some_and(|below| self.denied.iter().any(|d| d.covers(below)))
        })
    }

    /// Whether it must see the requests to this host and port, to filter or to deny them.
    pub(crate) fn inspects(&self, host: &Host, port: u16) -> bool {
        let on_host = self.url.as_ref().filter(|url| url.host().is(host));
        on_host.is_some_and(|url| url.port() == port || !self.denied.is_empty())
    }

    pub(crate) fn grant(&self) -> Grant<'_> {
        let url = self.url.as_ref().filter(|_| self.source != UrlSource::User);
        Grant::new(&self.rule, url.map(RegistryUrl::host), self.upstream.as_ref(), Some(self))
    }

    /// This rule of a ceiling, which has no URL, at the URL of a user's rule. Its denied packages hold there
    /// in any case, but it permits the user's rule only if that was written with no URL too.
    pub(crate) fn stand_for(&self, users: &Self) -> Self {
        Self {
            url: users.url.clone(),
            enforced: self.enforced && users.source == UrlSource::Configured,
            source: UrlSource::User,
            ..self.clone()
        }
    }

    fn enforced_url(&self) -> Option<&RegistryUrl> {
        self.url.as_ref().filter(|_| self.enforced && self.kind == RegistryKind::Maven)
    }
}

impl RegistryKind {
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

/// `group:artifact` or `group:*`, in lower case.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct PackagePattern {
    group: String,
    artifact: Option<String>,
}

impl PackagePattern {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        match text.to_ascii_lowercase().split_once(':') {
            Some((group, artifact))
                if group.split('.').all(is_plain) && (artifact == "*" || is_plain(artifact)) =>
            {
                Ok(Self { group: group.into(), artifact: (artifact != "*").then(|| artifact.into()) })
            }
            _ => Err("a Maven package is written `group:artifact` or `group:*`, with no version".into()),
        }
    }

    /// `path` is in lower case and relative to the repository's root.
    fn covers(&self, path: &str) -> bool {
        // A group's folder also holds longer groups, whose files are other packages.
        if let Some(package) = maven_package(path) {
            return package.name.split_once(':').is_some_and(|(group, artifact)| {
                group == self.group && self.artifact.as_ref().is_none_or(|own| own == artifact)
            });
        }
        let mut segments = path.split('/');
        self.group.split('.').chain(self.artifact.as_deref()).all(|own| segments.next() == Some(own))
    }
}

/// Reads `group/…/artifact/version/artifact-version[-classifier].ext` and the `maven-metadata.xml` files.
fn maven_package(path: &str) -> Option<Package> {
    let segments: Vec<&str> = path.split('/').collect();
    if !segments.iter().all(|segment| is_plain(segment)) {
        return None;
    }
    let (file, folders) = segments.split_last()?;
    let (last, above) = folders.split_last()?;
    let snapshot_base =
        last.to_ascii_uppercase().ends_with("SNAPSHOT").then(|| last.get(..last.len() - 8)).flatten();
    let is_metadata = file.starts_with("maven-metadata.xml");
    if is_metadata && snapshot_base.is_none() {
        return Some(Package { name: coordinates(folders)?, version: None, immutable: false });
    }
    let after_artifact = file.strip_prefix(above.last()?).and_then(|rest| rest.strip_prefix('-'));
    let is_own_file = after_artifact.is_some_and(|rest| match snapshot_base {
        // A snapshot's files carry a time in place of the word.
        Some(base) => rest.starts_with(base),
        None => rest.strip_prefix(last).is_some_and(|rest| rest.starts_with(['.', '-'])),
    });
    if !is_metadata && !is_own_file {
        return None;
    }
    // Repository managers resolve these two names to the newest version.
    let immutable = snapshot_base.is_none() && !matches!(*last, "LATEST" | "RELEASE");
    Some(Package { name: coordinates(above)?, version: Some((*last).to_owned()), immutable })
}

fn coordinates(folders: &[&str]) -> Option<String> {
    let (artifact, group) = folders.split_last()?;
    (!group.is_empty()).then(|| format!("{}:{artifact}", group.join(".")))
}

fn is_plain(segment: &str) -> bool {
    !segment.is_empty() && segment.chars().all(|c| c.is_ascii_alphanumeric() || "._-+~".contains(c))
}
