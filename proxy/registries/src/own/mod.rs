//! The packages that a project publishes, as its build files name them.

mod maven;
mod python;

use std::path::{Path, PathBuf};

use examroom_policies::{OwnPackage, RegistryKind};
use serde_json::Value;

/// The most bytes read of a build file.
pub const BUILD_FILE_BYTES: usize = 4 << 20;

const MAX_DEPTH: usize = 6;
/// These hold other people's packages, or made-up ones.
const FOREIGN: [&str; 19] = [
    "__fixtures__",
    "__tests__",
    "_vendor",
    "build",
    "dist",
    "example",
    "examples",
    "fixtures",
    "it",
    "node_modules",
    "resources",
    "target",
    "test",
    "testdata",
    "tests",
    "third-party",
    "third_party",
    "vendor",
    "venv",
];

/// A project's files.
pub struct Project<'a> {
    /// Those in the folders that [`is_build_folder`] accepts, relative to its root.
    pub files: &'a [PathBuf],
    /// Reads the start of one.
    pub read: &'a dyn Fn(&Path) -> Option<String>,
}

/// Whether a folder may hold the project's own build files, given that its parent may.
pub fn is_build_folder(path: &Path) -> bool {
    let name = file_name(path);
    path.components().count() <= MAX_DEPTH && !name.starts_with('.') && !FOREIGN.contains(&name)
}

/// What the project publishes, also under the names that conda and Debian would give it.
pub fn own_packages(project: &Project) -> Vec<OwnPackage> {
    let mut found = maven::packages(project);
    for path in project.files {
        match file_name(path) {
            "pyproject.toml" | "setup.cfg" | "setup.py" => found.extend(python::package(project, path)),
            "package.json" => found.extend(npm_package(project, path)),
            "Cargo.toml" => found.extend(cargo_package(project, path)),
            "go.mod" => found.extend(go_modules(project, path).into_iter().flatten()),
            _ => {}
        }
    }
    found.retain(|own| !own.name.is_empty() && !own.name.starts_with('*'));
    let repackaged: Vec<_> = found.iter().flat_map(repackaged).collect();
    found.extend(repackaged);
    found
}

impl Project<'_> {
    fn beside(&self, path: &Path, name: &str) -> Option<String> {
        (self.read)(&path.with_file_name(name))
    }
}

fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

fn own(kind: RegistryKind, name: &str, version: Option<&str>) -> OwnPackage {
    let version = version.map(str::trim).filter(|version| !version.is_empty());
    OwnPackage { kind, name: name.trim().to_owned(), version: version.map(Into::into) }
}

/// A private package deeper in the tree is never published, and may share its name with one that is.
fn npm_package(project: &Project, path: &Path) -> Option<OwnPackage> {
    let manifest: Value = serde_json::from_str(&(project.read)(path)?).ok()?;
    let is_published = manifest["private"] != true || path.components().count() == 1;
    is_published.then_some(own(RegistryKind::Npm, manifest["name"].as_str()?, manifest["version"].as_str()))
}

fn cargo_package(project: &Project, path: &Path) -> Option<OwnPackage> {
    let manifest = |path: &Path| (project.read)(path)?.parse::<toml::Table>().ok();
    let package = manifest(path)?.remove("package")?;
    let inherited = || {
        let workspace =
            path.ancestors().skip(1).find_map(|up| manifest(&up.join("Cargo.toml"))?.remove("workspace"));
        Some(workspace?.get("package")?.get("version")?.as_str()?.to_owned())
    };
    let version = package.get("version").and_then(|it| it.as_str().map(Into::into).or_else(inherited));
    let is_published = package.get("publish").and_then(toml::Value::as_bool) != Some(false);
    is_published.then_some(own(RegistryKind::Cargo, package.get("name")?.as_str()?, version.as_deref()))
}

/// A module's version is a tag, which no file has. What its `go.sum` lists of it was published before.
fn go_modules(project: &Project, path: &Path) -> Option<Vec<OwnPackage>> {
    let manifest = (project.read)(path)?;
    let mut words =
        manifest.lines().flat_map(|line| line.split("//").next().unwrap_or_default().split_whitespace());
    let module =
        words.find(|word| *word == "module").and_then(|_| words.find(|word| *word != "("))?.trim_matches('"');
    let major = module.rsplit_once(if module.starts_with("gopkg.in/") { ".v" } else { "/v" });
    let family = major.filter(|(_, major)| major.parse::<u32>().is_ok()).map_or(module, |(family, _)| family);
    // Other major versions, modules that are split off later, and another spelling of the repository.
    let mut found = Vec::from(
        ["", "/*", ".v*", ".git*"].map(|end| own(RegistryKind::Go, &format!("{family}{end}"), None)),
    );
    let stated = project.beside(path, "VERSION").map(|it| format!("v{}", it.trim().trim_start_matches('v')));
    found.extend(stated.map(|version| own(RegistryKind::Go, module, Some(&version))));
    for line in project.beside(path, "go.sum").unwrap_or_default().lines() {
        if let [name, version, _] = line.split(' ').collect::<Vec<_>>()[..]
            && name.starts_with(family)
            && (name.len() == family.len() || name[family.len()..].starts_with(['/', '.']))
        {
            found.push(own(RegistryKind::Go, name, Some(version.trim_end_matches("/go.mod"))));
        }
    }
    Some(found)
}

/// Distributions publish the same code under names that follow from the package's own.
fn repackaged(package: &OwnPackage) -> Vec<OwnPackage> {
    use RegistryKind::{Apt, Cargo, Conda, Go, Maven, Npm, Pypi};
    let name = match package.kind {
        Maven => package.name.split_once(':').map_or("", |(_, artifact)| artifact).to_lowercase(),
        Go => package.name.replacen(".com/", "/", 1).to_lowercase().replace(['/', '_'], "-"),
        kind => kind.normalise(&package.name).trim_start_matches('@').replace('/', "-"),
    };
    let forms: &[(RegistryKind, &str)] = match package.kind {
        _ if name.contains('*') => &[],
        Pypi => &[(Conda, "{}"), (Conda, "python-{}"), (Apt, "python3-{}"), (Apt, "python-{}"), (Apt, "{}")],
        Npm => &[(Apt, "node-{}")],
        Cargo => &[(Apt, "librust-{}-dev"), (Apt, "rust-{}")],
        Maven => &[(Apt, "lib{}-java")],
        Go => &[(Apt, "golang-{}-dev"), (Apt, "golang-{}")],
        Apt | Conda => &[],
    };
    let version = package.version.as_deref().map(|version| version.trim_start_matches('v'));
    // A hyphen would begin Debian's revision.
    let spelt =
        |kind| version.map(|version| if kind == Apt { version.replace('-', "~") } else { version.into() });
    let mut found = Vec::from_iter(
        forms.iter().map(|(kind, form)| own(*kind, &form.replace("{}", &name), spelt(*kind).as_deref())),
    );
    if package.kind == Pypi && name.contains('-') {
        found.push(own(Conda, &name.replace('-', "_"), version));
    }
    found
}
