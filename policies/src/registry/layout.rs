//! What a path means in each protocol. A path that is not listed here is no part of a registry.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;

use super::RegistryKind;

/// How many folders a mirror may put in front of a registry's layout.
const MAX_PREFIX: usize = 8;
const MAX_SEGMENT: usize = 255;
const PYTHON_SOURCES: [&str; 6] = [".tar.gz", ".zip", ".tar.bz2", ".tar.xz", ".tgz", ".tar"];

/// The package that a file in a registry belongs to.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Package {
    /// Its name, such as `group:artifact` or `@scope/name`.
    pub name: String,
    /// `None` for the list of versions.
    pub version: Option<String>,
    /// Whether the file never changes, so that a stored copy can be served in its place.
    pub immutable: bool,
}

/// A path of a registry.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Resource {
    /// A file of one release.
    File(Package),
    /// The list of a package's releases, or what is worked out from it.
    Index {
        /// Whose list it is.
        package: Package,
        /// What is wanted of it: a tag, a version, or the name of a checksum.
        part: Option<String>,
    },
    /// A file that belongs to no one package.
    Shared {
        /// Whether it never changes.
        immutable: bool,
    },
}

impl Resource {
    /// The package that it belongs to.
    pub fn into_package(self) -> Option<Package> {
        match self {
            Self::File(package) | Self::Index { package, .. } => Some(package),
            Self::Shared { .. } => None,
        }
    }
}

/// `below` is relative to the registry's URL, and still encoded.
pub(super) fn read(kind: RegistryKind, below: &str) -> Option<Resource> {
    let decoded = decode(below);
    let path =
        if kind == RegistryKind::Pypi { decoded.strip_suffix('/').unwrap_or(&decoded) } else { &decoded };
    let segments: Vec<&str> = path.split('/').collect();
    // Only npm encodes a slash, after a scope.
    let hides_slash = decoded.matches('/').count() > below.matches('/').count();
    let marks = match kind {
        RegistryKind::Npm => "@!'()",
        RegistryKind::Go | RegistryKind::Conda => "@!=",
        _ => "",
    };
    if (hides_slash && kind != RegistryKind::Npm) || !segments.iter().all(|segment| is_plain(segment, marks))
    {
        return None;
    }
    match kind {
        RegistryKind::Maven => maven(&segments),
        RegistryKind::Pypi => (segments.len() == 1).then(|| index(kind.normalise(path), None)),
        RegistryKind::Npm => npm(&segments),
        RegistryKind::Cargo => cargo(path, segments.last()?),
        RegistryKind::Go => go(path),
        RegistryKind::Apt => apt(&segments),
        RegistryKind::Conda => conda(&segments),
    }
}

/// The releases that a file on any host may be of, to judge by the end of its path.
pub(super) fn guesses(kind: RegistryKind, path: &str) -> impl Iterator<Item = Package> {
    let by_name = match kind {
        RegistryKind::Pypi => python_file(&decode(path)),
        RegistryKind::Cargo => crate_file(&decode(path)),
        _ => None,
    };
    let splits =
        path.match_indices('/').take(MAX_PREFIX).map(|(slash, _)| (&path[..slash], &path[slash + 1..]));
    // `@scope/core` is not `core`.
    let is_in_scope = move |before: &str| {
        kind == RegistryKind::Npm && before.rsplit('/').next().is_some_and(|it| decode(it).starts_with('@'))
    };
    let ends = splits.filter(move |(before, _)| !is_in_scope(before)).map(|(_, end)| end);
    let files =
        ends.filter_map(move |end| read(kind, end)).filter(|found| matches!(found, Resource::File(_)));
    by_name.into_iter().chain(files.filter_map(Resource::into_package))
}

pub(super) fn decode(text: &str) -> Cow<'_, str> {
    percent_decode_str(text).decode_utf8_lossy()
}

pub(super) fn is_plain(segment: &str, marks: &str) -> bool {
    let is_fit = |c: char| c.is_ascii_alphanumeric() || "._-+~".contains(c) || marks.contains(c);
    (1..=MAX_SEGMENT).contains(&segment.len()) && segment.chars().all(is_fit)
}

/// `group/…/artifact/version/artifact-version[-classifier].ext`, and the `maven-metadata.xml` files.
fn maven(segments: &[&str]) -> Option<Resource> {
    let coordinates = |folders: &[&str]| {
        let (artifact, group) = folders.split_last()?;
        (!group.is_empty()).then(|| format!("{}:{artifact}", group.join(".")))
    };
    let (name, folders) = segments.split_last()?;
    let (last, above) = folders.split_last()?;
    let snapshot_base =
        last.to_ascii_uppercase().ends_with("SNAPSHOT").then(|| last.get(..last.len() - 8)).flatten();
    let metadata = name.strip_prefix("maven-metadata.xml");
    if let (Some(suffix), None) = (metadata, snapshot_base) {
        let checksum = Some(suffix.trim_start_matches('.')).filter(|checksum| !checksum.is_empty());
        return Some(index(coordinates(folders)?, checksum));
    }
    let after_artifact = name.strip_prefix(above.last()?).and_then(|rest| rest.strip_prefix('-'));
    let is_own_file = after_artifact.is_some_and(|rest| match snapshot_base {
        // A snapshot's files carry a time in place of the word.
        Some(base) => rest.starts_with(base),
        None => rest.strip_prefix(last).is_some_and(|rest| rest.starts_with(['.', '-'])),
    });
    // Repository managers resolve these two names to the newest version.
    let immutable = snapshot_base.is_none() && !matches!(*last, "LATEST" | "RELEASE");
    (metadata.is_some() || is_own_file).then_some(file(&coordinates(above)?, last, immutable))
}

/// A wheel, an egg or a source archive, or its metadata.
fn python_file(path: &str) -> Option<Package> {
    let name = path.rsplit('/').next().filter(|name| is_plain(name, "!"))?;
    let name = name.strip_suffix(".metadata").unwrap_or(name);
    let (project, version) = match name.strip_suffix(".whl").or(name.strip_suffix(".egg")) {
        Some(wheel) => wheel.split('-').next().zip(wheel.split('-').nth(1))?,
        None => PYTHON_SOURCES.iter().find_map(|extension| name.strip_suffix(extension))?.rsplit_once('-')?,
    };
    let is_release = !project.is_empty() && version.starts_with(|c: char| c.is_ascii_digit());
    is_release.then(|| release(&RegistryKind::Pypi.normalise(project), version, true))
}

fn npm(segments: &[&str]) -> Option<Resource> {
    if segments == ["-", "npm", "v1", "keys"] {
        return Some(Resource::Shared { immutable: false });
    }
    let (name, rest) = segments.split_at_checked(if segments.first()?.starts_with('@') { 2 } else { 1 })?;
    let base = name.last().filter(|base| **base != "-" && !base.contains('@'))?;
    // Not packages, but the database that the registry once was: `_changes` and `_all_docs`.
    if name.first()?.starts_with(['_', '.']) {
        return None;
    }
    let (scope, name) = (name.first()?, name.join("/"));
    let tarball = match rest {
        [] => return Some(index(name, None)),
        [wanted] => {
            let version = semver::Version::parse(wanted).is_ok().then(|| (*wanted).to_owned());
            let package = Package { name, version, immutable: false };
            return Some(Resource::Index { package, part: Some((*wanted).to_owned()) });
        }
        ["-", tarball] => tarball,
        ["-", again, tarball] if again == scope => tarball,
        _ => return None,
    };
    Some(file(&name, tarball.strip_prefix(base)?.strip_prefix('-')?.strip_suffix(".tgz")?, true))
}

fn cargo(path: &str, name: &str) -> Option<Resource> {
    if path == "config.json" {
        return Some(Resource::Shared { immutable: false });
    }
    (!name.contains('.') && path == RegistryKind::Cargo.index_path(name)).then(|| index(name.into(), None))
}

/// `name/version/download` or `name-version.crate`.
fn crate_file(path: &str) -> Option<Package> {
    let (name, version) = match path.rsplitn(4, '/').collect::<Vec<_>>()[..] {
        ["download", version, name, ..] => (name, version),
        [last, ..] => {
            let stem = last.strip_suffix(".crate")?;
            // A name has no dot, so the version's first number lies between the first dot and a hyphen.
            let name = stem.split_once('.')?.0.rsplit_once('-')?.0;
            (name, stem.get(name.len() + 1..)?)
        }
        [] => return None,
    };
    (is_plain(name, "") && semver::Version::parse(version).is_ok()).then(|| release(name, version, true))
}

fn go(path: &str) -> Option<Resource> {
    if let Some((_, asked)) = path.strip_prefix("sumdb/").and_then(|rest| rest.split_once('/')) {
        return go_checksums(asked);
    }
    if let Some(module) = path.strip_suffix("/@latest") {
        return Some(index(go_module(module)?, Some("latest")));
    }
    let (module, name) = path.split_once("/@v/")?;
    if name == "list" {
        return Some(index(go_module(module)?, None));
    }
    let (version, extension) = name.rsplit_once('.').filter(|_| !name.contains('/'))?;
    let version = go_unescape(version)?;
    // Only `.info` may be asked for by a branch or a commit.
    let is_exact = is_go_version(&version);
    (extension == "info" || (is_exact && matches!(extension, "mod" | "zip"))).then_some(file(
        &go_module(module)?,
        &version,
        is_exact,
    ))
}

/// Tiles of hashes prove the log. Tiles of data would name every module's every version.
fn go_checksums(path: &str) -> Option<Resource> {
    match path.split_once('/') {
        None => matches!(path, "supported" | "latest").then_some(Resource::Shared { immutable: false }),
        Some(("tile", tile)) => {
            let is_hashes = tile.chars().all(|c| c.is_ascii_digit() || "/x.p".contains(c));
            is_hashes.then_some(Resource::Shared { immutable: true })
        }
        Some(("lookup", release)) => {
            let (module, version) = release.split_once('@')?;
            let version = go_unescape(version).filter(|version| is_go_version(version))?;
            Some(file(&go_module(module)?, &version, true))
        }
        Some(_) => None,
    }
}

fn is_go_version(version: &str) -> bool {
    version.strip_prefix('v').is_some_and(|version| semver::Version::parse(version).is_ok())
}

/// A module's path starts with a host. Any other folder, such as `cached-only`, is a second way to every module.
fn go_module(text: &str) -> Option<String> {
    go_unescape(text).filter(|_| text.split('/').next().is_some_and(|host| host.contains('.')))
}

/// `!a` stands for `A`.
fn go_unescape(text: &str) -> Option<String> {
    let mut pieces = text.split('!');
    let mut plain = pieces.next().filter(|_| !text.is_empty() && !text.contains('@'))?.to_owned();
    for piece in pieces {
        let (letter, rest) = piece.split_at_checked(1)?;
        plain.extend([&*letter.to_ascii_uppercase(), rest]);
    }
    Some(plain)
}

/// `name_version_arch.deb` and the files of a source package, anywhere; and the signed indexes.
fn apt(segments: &[&str]) -> Option<Resource> {
    let last = segments.last()?;
    let release = last.split_once('_').and_then(|(name, rest)| {
        let is_binary = [".deb", ".udeb", ".ddeb"].iter().any(|extension| rest.ends_with(extension));
        let ends: &[&str] =
            if is_binary { &["_"] } else { &[".orig", ".debian.tar", ".diff.gz", ".tar.", ".dsc"] };
        Some(file(name, ends.iter().find_map(|end| rest.split_once(end))?.0, true))
    });
    let is_flat_index =
        ["InRelease", "Release", "Packages", "Sources"].iter().any(|name| last.starts_with(name));
    let is_index = segments.first() == Some(&"dists") || is_flat_index;
    release.or(is_index.then(|| Resource::Shared { immutable: segments.contains(&"by-hash") }))
}

/// `subdir/name-version-build.conda`, and the indexes beside them.
fn conda(segments: &[&str]) -> Option<Resource> {
    let shared = Some(Resource::Shared { immutable: false });
    let [_, name] = segments else { return shared.filter(|_| segments == ["notices.json"]) };
    let Some(stem) = name.strip_suffix(".conda").or(name.strip_suffix(".tar.bz2")) else {
        return shared.filter(|_| name.contains("repodata"));
    };
    let (name, version) = stem.rsplit_once('-')?.0.rsplit_once('-')?;
    Some(file(name, version, true))
}

fn release(name: &str, version: &str, immutable: bool) -> Package {
    Package { name: name.to_owned(), version: Some(version.to_owned()), immutable }
}

fn file(name: &str, version: &str, immutable: bool) -> Resource {
    Resource::File(release(name, version, immutable))
}

fn index(name: String, part: Option<&str>) -> Resource {
    Resource::Index {
        package: Package { name, version: None, immutable: false },
        part: part.map(str::to_owned),
    }
}
