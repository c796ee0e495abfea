//! Works out which URL Maven uses for `central`, from its settings and its built-in POM.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use roxmltree::{Document, Node};
use url::Url;

use crate::inspect::maven_resource;
use crate::{Error, Search, Toolchain};

const CENTRAL: &str = "central";
const SUPER_POM: &str = "org/apache/maven/model/pom-4.0.0.xml";

impl Search {
    /// The URL that the operator's Maven uses for the repository `central`. No workspace is read.
    pub fn maven_repository(&self, maven: &Toolchain) -> Result<String, Error> {
        self.central(&maven.home).map_err(|problem| Error::Repository { problem })
    }

    fn central(&self, maven_home: &Path) -> Result<String, String> {
        let mut settings = Settings::default();
        if let Some(home) = self.path("HOME") {
            settings.add_file(&home.join(".m2/settings.xml"), self)?;
        }
        settings.add_file(&maven_home.join("conf/settings.xml"), self)?;

        let direct = settings.profile_url().or_else(|| built_in_url(maven_home));
        // Maven tries the mirrors that name the repository alone before any pattern.
        let mirror = settings.mirrors.iter().find(|mirror| mirror.of == CENTRAL);
        match mirror.or_else(|| settings.mirrors.iter().find(|mirror| mirror.covers(direct.as_deref()))) {
            Some(Mirror { id, blocked: true, .. }) => Err(format!("its mirror {id:?} blocks `{CENTRAL}`")),
            Some(Mirror { id, url, .. }) => checked(url, &format!("its mirror {id:?}")),
            None => match direct {
                Some(url) => checked(&url, "its repository `central`"),
                None => {
                    Err(format!("its settings name none, and {} has no built-in POM", maven_home.display()))
                }
            },
        }
    }
}

/// In each list, an earlier entry wins.
#[derive(Default)]
struct Settings {
    mirrors: Vec<Mirror>,
    profiles: Vec<Profile>,
    active: Vec<String>,
}

struct Mirror {
    id: String,
    of: String,
    url: String,
    blocked: bool,
}

struct Profile {
    id: String,
    active_by_default: bool,
    central: Option<String>,
}

impl Settings {
    /// Adds a file that ranks below those already added, whose entries hide its own of the same id.
    fn add_file(&mut self, path: &Path, search: &Search) -> Result<(), String> {
        let bytes = match fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            other => other.map_err(|error| format!("cannot read {}: {error}", path.display()))?,
        };
        // Older files are in Latin-1, which differs from UTF-8 in comments and names but not in URLs.
        let xml = String::from_utf8_lossy(&bytes);
        let document =
            Document::parse(&xml).map_err(|error| format!("{} is not XML: {error}", path.display()))?;
        let root = document.root_element();
        let field = |node, path: &[&str]| interpolate(&text(node, path), search);
        let is_true = |node, path: &[&str]| field(node, path).eq_ignore_ascii_case("true");

        let mirrors = elements(root, &["mirrors", "mirror"]).into_iter().map(|node| Mirror {
            id: field(node, &["id"]),
            of: field(node, &["mirrorOf"]),
            url: field(node, &["url"]),
            blocked: is_true(node, &["blocked"]),
        });
        let mirrors: Vec<_> = mirrors.filter(|new| self.mirrors.iter().all(|old| old.id != new.id)).collect();
        self.mirrors.extend(mirrors);

        // Within one file, a later profile overrides an earlier one.
        let profiles = elements(root, &["profiles", "profile"]).into_iter().rev().map(|node| Profile {
            id: field(node, &["id"]),
            active_by_default: is_true(node, &["activation", "activeByDefault"]),
            central: central_url(node).map(|url| interpolate(&url, search)),
        });
        let profiles: Vec<_> =
            profiles.filter(|new| self.profiles.iter().all(|old| old.id != new.id)).collect();
        self.profiles.extend(profiles);

        let active = elements(root, &["activeProfiles", "activeProfile"]);
        self.active.extend(active.into_iter().map(|node| field(node, &[])));
        Ok(())
    }

    fn profile_url(&self) -> Option<String> {
        let is_active = |profile: &&Profile| profile.active_by_default || self.active.contains(&profile.id);
        self.profiles.iter().filter(is_active).find_map(|profile| profile.central.clone())
    }
}

impl Mirror {
    /// Whether `mirrorOf` takes in `central`, whose own URL is `direct`. As in Maven, entries are not trimmed.
    fn covers(&self, direct: Option<&str>) -> bool {
        let direct = direct.and_then(|url| Url::parse(url).ok());
        let scheme = direct.as_ref().map(Url::scheme);
        let host = direct.as_ref().and_then(Url::host_str);
        let external = scheme != Some("file") && !matches!(host, Some("localhost" | "127.0.0.1"));
        let by_name = self.of.split(',').find(|entry| entry.strip_prefix('!').unwrap_or(entry) == CENTRAL);
        match by_name {
            Some(entry) => entry == CENTRAL,
            None => self.of.split(',').any(|entry| match entry {
                "*" => true,
                "external:*" => external,
                "external:http:*" => external && scheme == Some("http"),
                _ => false,
            }),
        }
    }
}

fn built_in_url(maven_home: &Path) -> Option<String> {
    let pom = maven_resource(maven_home, "maven-model-builder", SUPER_POM)?;
    central_url(Document::parse(&pom).ok()?.root_element())
}

fn central_url(owner: Node) -> Option<String> {
    let repositories = elements(owner, &["repositories", "repository"]);
    repositories.into_iter().find(|&node| text(node, &["id"]) == CENTRAL).map(|node| text(node, &["url"]))
}

/// The URL is not quoted in errors, since it may hold a password.
fn checked(url: &str, owner: &str) -> Result<String, String> {
    if let Some((name, _)) = url.split_once("${").and_then(|(_, rest)| rest.split_once('}')) {
        return Err(format!("the URL of {owner} needs {name:?}, which is not set"));
    }
    match Url::parse(url) {
        Ok(parsed) if !parsed.username().is_empty() || parsed.password().is_some() => {
            Err(format!("the URL of {owner} holds a user name or a password"))
        }
        Ok(parsed) if matches!(parsed.scheme(), "https" | "http") => Ok(url.into()),
        _ => Err(format!("{owner} has no https or http URL")),
    }
}

/// Replaces each `${env.NAME}` that is set, and leaves all else as it is.
fn interpolate(text: &str, search: &Search) -> String {
    let mut parts = text.split("${env.");
    let mut result = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        match part.split_once('}').and_then(|(name, rest)| Some((search.variables.get(name)?, rest))) {
            Some((value, rest)) => result.extend([value, rest]),
            None => result.extend(["${env.", part]),
        }
    }
    result
}

fn elements<'a, 'input>(from: Node<'a, 'input>, path: &[&str]) -> Vec<Node<'a, 'input>> {
    path.iter().fold(vec![from], |nodes, name| {
        nodes.iter().flat_map(Node::children).filter(|child| child.tag_name().name() == *name).collect()
    })
}

/// The trimmed text of the first element at `path`, without its comments. Empty if there is none.
fn text(from: Node, path: &[&str]) -> String {
    let nodes = elements(from, path);
    let pieces = nodes.iter().take(1).flat_map(Node::children).filter(Node::is_text);
    pieces.filter_map(|piece| piece.text()).collect::<String>().trim().to_owned()
}
