//! A Python project's name and version. No code is run, so a version that is computed stays unknown.

use std::path::Path;

use configparser::ini::Ini;
use examroom_policies::{OwnPackage, RegistryKind};

use super::{Project, file_name, own};

/// Where a package keeps `__version__`.
const VERSION_FILES: [&str; 5] =
    ["__about__.py", "__version__.py", "_version.py", "version.py", "__init__.py"];

pub(super) fn package(project: &Project, path: &Path) -> Option<OwnPackage> {
    let text = (project.read)(path)?;
    let (name, version) = match file_name(path) {
        "pyproject.toml" => {
            let table: toml::Table = text.parse().ok()?;
            let tables = [table.get("project"), table.get("tool").and_then(|tool| tool.get("poetry"))];
            let field = |key| tables.iter().find_map(|table| Some((*table)?.get(key)?.as_str()?.to_owned()));
            (field("name")?, field("version"))
        }
        "setup.cfg" => {
            let mut ini = Ini::new();
            ini.set_multiline(true);
            ini.read(text).ok()?;
            (ini.get("metadata", "name")?, ini.get("metadata", "version"))
        }
        _ => (argument(&text, "name")?, argument(&text, "version")),
    };
    let version = version.filter(|version| is_literal(version)).or_else(|| stated(project, path, &name));
    Some(own(RegistryKind::Pypi, &name, version.as_deref()))
}

/// The version of a source archive, of the code itself, or of a file that holds nothing else.
fn stated(project: &Project, path: &Path, name: &str) -> Option<String> {
    let field =
        |text: String| Some(text.lines().find_map(|line| line.strip_prefix("Version:"))?.trim().to_owned());
    let module = RegistryKind::Pypi.normalise(name).replace('-', "_");
    let files =
        VERSION_FILES.map(|file| format!("{module}/{file}")).into_iter().chain([format!("{module}.py")]);
    let mut in_code = files
        .flat_map(|file| [format!("src/{file}"), file])
        .filter_map(|file| assigned(&project.beside(path, &file)?, "__version__"));
    let found =
        project.beside(path, "PKG-INFO").and_then(field).or_else(|| in_code.find(|it| is_literal(it)));
    found.or_else(|| Some(project.beside(path, "VERSION")?.trim().to_owned()))
}

/// A keyword of the call of `setup`: a literal, or a variable that was given one.
fn argument(code: &str, key: &str) -> Option<String> {
    let call = &code[code.rfind("setup(").filter(|at| code[*at..].contains(key)).or(code.find("setup("))?..];
    let value = values(call, key).next()?;
    let variable = value.split(|c: char| !is_word(c)).next().filter(|word| !word.is_empty());
    quoted(value).or_else(|| assigned(code, variable?))
}

fn assigned(code: &str, variable: &str) -> Option<String> {
    values(code, variable).find_map(quoted)
}

/// What follows each `key =`.
fn values<'a>(code: &'a str, key: &'a str) -> impl Iterator<Item = &'a str> {
    let alone = code.match_indices(key).filter(|(at, _)| !code[..*at].ends_with(|c| is_word(c) || c == '.'));
    alone.filter_map(|(at, _)| {
        let rest = code[at + key.len()..].trim_start();
        let rest = rest.strip_prefix(": str").unwrap_or(rest).trim_start();
        Some(rest.strip_prefix('=')?.trim_start())
    })
}

fn quoted(value: &str) -> Option<String> {
    let quote = value.chars().next().filter(|c| matches!(c, '"' | '\''))?;
    Some(value[1..].split_once(quote)?.0.to_owned())
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn is_literal(version: &str) -> bool {
    version.starts_with(|c: char| c.is_ascii_digit())
}
