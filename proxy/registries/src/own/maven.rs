//! The coordinates in a project's POMs and Gradle settings.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use examroom_policies::{OwnPackage, RegistryKind};

use super::{Project, file_name, own};
use crate::MAX_NAME;
use crate::xml::Texts;

const MAX_POMS: usize = 5000;
/// How many properties one value may go through.
const MAX_STEPS: usize = 8;

type Properties = BTreeMap<String, String>;

pub(super) fn packages(project: &Project) -> Vec<OwnPackage> {
    let poms = poms(project);
    let mut found = Vec::from_iter(poms.keys().filter_map(|path| {
        let (group, artifact) =
            (resolve(&poms, path, "project.groupId")?, resolve(&poms, path, "project.artifactId")?);
        let version = resolve(&poms, path, "project.version");
        Some(own(RegistryKind::Maven, &format!("{group}:{artifact}"), version.as_deref()))
    }));
    found.extend(gradle(project).into_iter().flatten());
    found
}

/// The POMs that were listed, and their modules, wherever those are.
fn poms(project: &Project) -> BTreeMap<PathBuf, Properties> {
    let mut waiting =
        Vec::from_iter(project.files.iter().filter(|path| file_name(path) == "pom.xml").cloned());
    waiting.sort_by_key(|path| usize::MAX - path.components().count());
    let (mut poms, mut tried) = (BTreeMap::new(), BTreeSet::new());
    while let Some(path) = waiting.pop().filter(|_| tried.len() < MAX_POMS) {
        let text = tried.insert(path.clone()).then(|| (project.read)(&path)).flatten();
        let Some(Ok(texts)) = text.map(|text| Texts::parse(&text)) else { continue };
        let modules =
            texts.0.iter().filter(|(element, _)| element.ends_with("/modules/module")).take(MAX_POMS);
        waiting.extend(modules.map(|(_, module)| path.with_file_name(module).join("pom.xml")));
        poms.insert(path, properties(&texts));
    }
    poms
}

fn properties(texts: &Texts) -> Properties {
    let defined = texts.0.iter().filter(|(_, value)| value.len() <= MAX_NAME);
    let defined = defined
        .filter_map(|(path, value)| Some((path.strip_prefix("/project/properties/")?.into(), value.clone())));
    let mut all: Properties = defined.take(MAX_NAME * 2).collect();
    for key in ["groupId", "artifactId", "version"] {
        let parents = texts.first(&format!("/project/parent/{key}"));
        let value = texts.first(&format!("/project/{key}")).or(parents);
        all.extend(parents.map(|value| (format!("project.parent.{key}"), value.into())));
        all.extend(value.map(|value| (format!("project.{key}"), value.into())));
    }
    all
}

/// A property of the POM at `path`, or of one in a folder above it, with no `${…}` left.
fn resolve(poms: &BTreeMap<PathBuf, Properties>, path: &Path, key: &str) -> Option<String> {
    let defined = |key: &str| path.ancestors().skip(1).find_map(|up| poms.get(&up.join("pom.xml"))?.get(key));
    let mut value = poms.get(path)?.get(key).filter(|value| value.len() <= MAX_NAME)?.clone();
    for _ in 0..MAX_STEPS {
        let Some((before, rest)) = value.split_once("${") else { return Some(value) };
        let (name, after) = rest.split_once('}')?;
        value = format!("{before}{}{after}", defined(name)?);
    }
    None
}

/// Gradle's files are programs. Only literal settings are read, and each project is taken to publish under its name.
fn gradle(project: &Project) -> Option<Vec<OwnPackage>> {
    let read = |names: &[&str]| {
        names.iter().filter_map(|name| (project.read)(Path::new(name))).collect::<Vec<_>>().join("\n")
    };
    let build = read(&["gradle.properties", "build.gradle", "build.gradle.kts"]);
    let group = setting(&build, &["group", "GROUP"])?;
    let version = setting(&build, &["version", "VERSION_NAME"]);
    let settings = read(&["settings.gradle", "settings.gradle.kts"]);
    let scripts = project.files.iter().filter(|path| file_name(path).starts_with("build.gradle"));
    let names = scripts
        .filter_map(|path| path.parent())
        .map(file_name)
        .chain(setting(&settings, &["rootProject.name"]));
    Some(
        names
            .filter(|name| !name.is_empty())
            .map(|name| own(RegistryKind::Maven, &format!("{group}:{name}"), version))
            .collect(),
    )
}

/// `key=value`, `key = "value"` or `key 'value'`.
fn setting<'a>(text: &'a str, keys: &[&str]) -> Option<&'a str> {
    text.lines().find_map(|line| {
        let (key, value) = line.trim().split_once(['=', ' '])?;
        let value = value.trim_matches([' ', '=', '"', '\'']);
        let is_literal =
            !value.is_empty() && value.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        (keys.contains(&key) && is_literal).then_some(value)
    })
}
