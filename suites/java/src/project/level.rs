//! The Java level of each module of a project, at one commit.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::sync::Arc;

use examroom_suite::Fault;

use super::model::{Lineage, Model, active_parts};
use super::xml::Element;
use super::{Parents, gradle};
use crate::versions::numbers;

const MAX_MODULES: usize = 2000;
const MAX_ANCESTORS: usize = 20;
const MAX_REPOSITORIES: usize = 50;

/// A project's files, by their paths from its root.
pub(crate) trait Files {
    fn read(&mut self, path: &str) -> Result<Option<Vec<u8>>, Fault>;
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Levels {
    /// Those of the modules that have code and declare one.
    pub(crate) of_modules: BTreeSet<u16>,
    /// What may have hidden a level.
    pub(crate) trouble: Option<String>,
    /// The URLs of the Maven repositories that it declares.
    pub(crate) repositories: BTreeSet<String>,
}

/// Parses each version of a pom once, however many commits have it.
pub(crate) struct LevelReader<'a> {
    parents: &'a Parents<'a>,
    parsed: HashMap<Vec<u8>, Result<Arc<Element>, String>>,
}

impl Levels {
    /// A project is only as far as its oldest module.
    pub(crate) fn least(&self) -> Option<u16> {
        self.of_modules.first().copied()
    }

    pub(crate) fn witnesses(&self) -> Vec<String> {
        self.of_modules.iter().map(u16::to_string).collect()
    }
}

impl fmt::Display for Levels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "witnesses: {}", self.witnesses().join(","))
    }
}

impl<'a> LevelReader<'a> {
    pub(crate) fn new(parents: &'a Parents<'a>) -> Self {
        Self { parents, parsed: HashMap::new() }
    }

    pub(crate) fn read(&mut self, files: &mut dyn Files) -> Result<Levels, Fault> {
        let mut levels = Levels::default();
        if files.read("pom.xml")?.is_none() {
            return Ok(match gradle::levels(files)? {
                Some(of_modules) => Levels { of_modules, ..levels },
                None => {
                    Levels { trouble: Some("there is no pom or Gradle build at the root".into()), ..levels }
                }
            });
        }
        let defined = definitions(&files.read(".mvn/maven.config")?.unwrap_or_default());
        let (mut queue, mut seen, mut of_aggregators) =
            (vec!["pom.xml".to_owned()], BTreeSet::new(), BTreeSet::new());
        while let Some(path) = queue.pop().filter(|_| seen.len() < MAX_MODULES) {
            if !seen.insert(path.clone()) {
                continue;
            }
            let pom = match self.pom(files, &path)? {
                Some(Ok(pom)) => pom,
                Some(Err(why)) => {
                    levels.trouble = Some(format!("{path} does not parse: {why}"));
                    continue;
                }
                None => continue,
            };
            let parts = active_parts(&pom).into_iter();
            queue.extend(
                parts.flat_map(|it| it.all("modules/module")).filter_map(|it| beside(&path, it.text())),
            );

            let lineage = self.lineage(files, path, Arc::clone(&pom))?;
            let model = Model::new(&lineage, &defined);
            let level = model.level();
            if let Some((parent, version)) = lineage.missing.as_ref().filter(|_| level.is_none()) {
                levels.trouble.get_or_insert(format!("no registry has the parent {parent}:{version}"));
            }
            let is_aggregator = pom.value("packaging") == Some("pom");
            if is_aggregator { &mut of_aggregators } else { &mut levels.of_modules }.extend(level);
            let room = MAX_REPOSITORIES.saturating_sub(levels.repositories.len());
            levels.repositories.extend(model.repositories().take(room));
        }
        if levels.of_modules.is_empty() {
            levels.of_modules = of_aggregators;
        }
        Ok(levels)
    }

    fn pom(
        &mut self,
        files: &mut dyn Files,
        path: &str,
    ) -> Result<Option<Result<Arc<Element>, String>>, Fault> {
        let parse = |bytes: &Vec<u8>| Element::parse(bytes).map(Arc::new);
        Ok(files.read(path)?.map(|bytes| self.parsed.entry(bytes).or_insert_with_key(parse).clone()))
    }

    fn lineage(&mut self, files: &mut dyn Files, path: String, pom: Arc<Element>) -> Result<Lineage, Fault> {
        let (mut poms, mut path) = (vec![pom], Some(path));
        while let Some(child) = poms.last().cloned().filter(|_| poms.len() < MAX_ANCESTORS) {
            let Some(&parent) = child.all("parent").first() else { break };
            let [group, artifact, version] =
                ["groupId", "artifactId", "version"].map(|name| parent.value(name).unwrap_or_default());
            let relative = parent.all("relativePath").first().map_or("..", |it| it.text());
            path = path.filter(|_| !relative.is_empty()).and_then(|path| beside(&path, relative));
            let local =
                path.as_ref().map(|path| self.pom(files, path)).transpose()?.flatten().and_then(Result::ok);
            let local = local.filter(|local| local.value("artifactId") == Some(artifact));
            path = path.filter(|_| local.is_some());
            match local.map_or_else(|| self.parents.get(group, artifact, version), |local| Ok(Some(local)))? {
                Some(found) => poms.push(found),
                None => {
                    return Ok(Lineage {
                        poms,
                        missing: Some((format!("{group}:{artifact}"), version.into())),
                    });
                }
            }
        }
        Ok(Lineage { poms, missing: None })
    }
}

/// `1.8` is 8.
pub(super) fn parse_level(text: &str) -> Option<u16> {
    let number = match numbers(text)[..] {
        [1, minor, ..] => minor,
        [major, ..] => major,
        [] => return None,
    };
    number
        .try_into()
        .ok()
        .filter(|level| text.starts_with(|c: char| c.is_ascii_digit()) && (1..200).contains(level))
}

/// The pom that `relative` leads to from the pom at `from`, if it lies in the project.
fn beside(from: &str, relative: &str) -> Option<String> {
    let mut parts = Vec::from_iter(from.split('/'));
    parts.pop();
    for part in relative.split(['/', '\\']).filter(|part| !matches!(*part, "" | ".")) {
        if part == ".." { _ = parts.pop()? } else { parts.push(part) }
    }
    parts.extend((!relative.ends_with(".xml")).then_some("pom.xml"));
    Some(parts.join("/"))
}

/// The `-Dname=value` words of `.mvn/maven.config`.
fn definitions(config: &[u8]) -> Vec<(String, String)> {
    let text = String::from_utf8_lossy(config);
    let pairs = text.split_whitespace().filter_map(|word| word.strip_prefix("-D")?.split_once('='));
    pairs.map(|(name, value)| (name.into(), value.into())).collect()
}

#[cfg(test)]
mod tests;
