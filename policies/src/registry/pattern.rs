//! Lists of packages, spelt as each registry spells them.

use super::RegistryKind;
use super::layout::is_plain;
use super::paths::maven_folder;
use super::version::is_within;
use crate::Reason;

/// A package that a task's repository publishes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct OwnPackage {
    /// Where it would be published.
    pub kind: RegistryKind,
    /// Its name. A final `*` stands for any rest.
    pub name: String,
    /// The last release that holds nothing of the task's answer. With none, all are withheld.
    pub version: Option<String>,
}

/// `name`, `start*` or `name>version`.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct PackagePattern {
    /// Normalised.
    name: String,
    is_prefix: bool,
    /// The last version that it leaves alone.
    last: Option<String>,
}

/// Patterns, and how they add up.
#[derive(Clone, Copy)]
pub(crate) enum List<'a> {
    /// A release is refused if any pattern refuses it.
    Denied(&'a [PackagePattern]),
    /// Several build files may speak of one package, and it takes only one to vouch for a release.
    Own(&'a [PackagePattern]),
}

impl RegistryKind {
    /// One spelling for all the names that the registry, or a mirror of it, takes for the same package.
    pub fn normalise(self, name: &str) -> String {
        let lower = name.to_ascii_lowercase();
        match self {
            Self::Pypi => {
                let mut letters: Vec<char> = lower.replace(['_', '.'], "-").chars().collect();
                letters.dedup_by(|a, b| (*a, *b) == ('-', '-'));
                letters.into_iter().collect()
            }
            Self::Cargo => lower.replace('_', "-"),
            _ => lower,
        }
    }
}

impl PackagePattern {
    pub(crate) fn parse(kind: RegistryKind, text: &str) -> Result<Self, String> {
        let (name, last) =
            text.split_once('>').map_or((text, None), |(name, last)| (name, Some(last.trim())));
        let pattern = Self::new(kind, name.trim(), last);
        let stem = pattern.name.as_str();
        let (is_name, example) = match kind {
            RegistryKind::Maven => {
                let is_artifact = |name: &str| is_plain(name, "") || (name.is_empty() && pattern.is_prefix);
                let is_pair = |(group, artifact): (&str, &str)| {
                    group.split('.').all(|part| is_plain(part, "")) && is_artifact(artifact)
                };
                (stem.split_once(':').is_some_and(is_pair), "group:artifact")
            }
            RegistryKind::Npm => {
                (is_plain(stem, "@/") && stem.rfind('@').is_none_or(|at| at == 0), "@scope/name")
            }
            RegistryKind::Go => (is_plain(stem, "/"), "example.test/module"),
            _ => (is_plain(stem, ""), "name"),
        };
        if !is_name {
            return Err(format!(
                "{kind} packages are written `{example}`; end one with `*` for many, or add `>VERSION` for later releases"
            ));
        }
        match last.filter(|last| !is_plain(last, "!") || !super::version::is_version(kind, last)) {
            Some(_) => Err(format!("`>` must be followed by a version, as {kind} writes them")),
            None => Ok(pattern),
        }
    }

    /// The operator's bound on a package replaces the one from its build files.
    pub(crate) fn of_own<'a>(own: &OwnPackage, mut denied: impl Iterator<Item = &'a Self>) -> Self {
        let mut pattern = Self::new(own.kind, &own.name, own.version.as_deref());
        if let Some(bound) = denied.find(|denied| denied.last.is_some() && denied.matches(&pattern.name)) {
            pattern.last.clone_from(&bound.last);
        }
        pattern
    }

    /// Whether `below` is in a Maven folder of which nothing is allowed.
    pub(crate) fn has_folder(&self, kind: RegistryKind, below: Option<&str>) -> bool {
        kind == RegistryKind::Maven && self.last.is_none() && self.is_mentioned(kind, "", below)
    }

    /// Whether a path outside the layout, in lower case, may be about this package.
    pub(crate) fn is_mentioned(&self, kind: RegistryKind, path: &str, below: Option<&str>) -> bool {
        let end = if self.is_prefix { "" } else { "/" };
        match kind {
            RegistryKind::Maven => {
                below.is_some_and(|below| format!("{below}/").starts_with(&(maven_folder(&self.name) + end)))
            }
            _ => format!("{}/", kind.normalise(path)).contains(&format!("/{}{end}", self.name)),
        }
    }

    fn new(kind: RegistryKind, name: &str, last: Option<&str>) -> Self {
        let stem = name.strip_suffix('*');
        Self {
            name: kind.normalise(stem.unwrap_or(name)),
            is_prefix: stem.is_some(),
            last: last.map(Into::into),
        }
    }

    fn matches(&self, name: &str) -> bool {
        if self.is_prefix { name.starts_with(&self.name) } else { name == self.name }
    }

    fn spares(&self, kind: RegistryKind, version: &str) -> bool {
        self.last.as_ref().is_some_and(|last| is_within(kind, version, last))
    }
}

impl<'a> List<'a> {
    /// Why a release is refused, or with no `version` the list of releases.
    pub(crate) fn objection(self, kind: RegistryKind, name: &str, version: Option<&str>) -> Option<Reason> {
        let mut named = self.naming(kind, name).peekable();
        named.peek()?;
        match (self, version) {
            (Self::Denied(_), None) => named.any(|it| it.last.is_none()).then_some(Reason::PackageDenied),
            (Self::Denied(_), Some(version)) => {
                named.any(|it| !it.spares(kind, version)).then_some(Reason::PackageDenied)
            }
            (Self::Own(_), None) => None,
            (Self::Own(_), Some(version)) if named.any(|it| it.spares(kind, version)) => None,
            // Maven asks for a project's own snapshots in the course of an honest build.
            (Self::Own(_), Some(version)) if version.to_ascii_uppercase().ends_with("SNAPSHOT") => {
                Some(Reason::Unlisted)
            }
            (Self::Own(_), Some(_)) => Some(Reason::OwnPackage),
        }
    }

    pub(crate) fn naming(self, kind: RegistryKind, name: &str) -> impl Iterator<Item = &'a PackagePattern> {
        let (Self::Denied(patterns) | Self::Own(patterns)) = self;
        let name = if patterns.is_empty() { String::new() } else { kind.normalise(name) };
        patterns.iter().filter(move |pattern| pattern.matches(&name))
    }
}
