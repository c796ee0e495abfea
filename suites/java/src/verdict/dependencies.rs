//! The versions that Maven resolves, held against the table.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use examroom_suite::trees::Tree;
use examroom_suite::{Bench, Failure, Fault, Reason};

use super::sheet::{Finding, unless_any};
use crate::build::{Maven, log_of};
use crate::project::{self, xml};
use crate::versions::{self, Table, major};

const TREE_SETTINGS: [&str; 5] = ["includes", "excludes", "scope", "tokens", "outputType"];

/// What `mvn dependency:tree` printed, or why it failed.
pub(super) struct DependencyTree(Result<String, Failure>);

impl DependencyTree {
    pub(super) fn of(bench: &Bench, time: Option<Duration>, log: &str) -> Result<Self, Fault> {
        let run = Maven::new(&["dependency:tree"], time).run(bench, log)?;
        Ok(Self(match run.ending.success() {
            true => Ok(log_of(&run)?),
            false => {
                Err(Failure::new(Reason::NotMeasurable, format_args!("`mvn dependency:tree` {}", run.ending)))
            }
        }))
    }

    /// MigrationBench's r5, with its blind spots: only the first level, no classifier, no optional dependency, no
    /// pom without Maven's namespace, and for each artifact only the last module that has it.
    pub(super) fn r5(&self, table: &Table, tree: &Tree) -> Result<Finding, Fault> {
        let is_visible = |path: &Path| !path.iter().any(|part| part.as_encoded_bytes().starts_with(b"."));
        let mut declared = BTreeSet::new();
        for path in project::files(tree, |path| path.ends_with("pom.xml") && is_visible(path))? {
            let bytes = tree.read(&path, xml::MAX_BYTES).ok().flatten().unwrap_or_default();
            let names = xml::Element::parse(&bytes).ok().and_then(|pom| {
                pom.dependencies()
                    .filter(|_| pom.declares_maven)
                    .map(|(name, _)| name)
                    .collect::<Option<Vec<_>>>()
            });
            match names {
                Some(names) => declared.extend(names),
                None => {
                    return Ok(Err(Failure::new(
                        Reason::NotMeasurable,
                        format_args!("{} cannot be read", path.display()),
                    )));
                }
            }
        }
        Ok(self.0.clone().and_then(|log| outdated(table, &declared, BTreeMap::from_iter(first_level(&log)))))
    }

    /// Whatever the base or the patch declares counts wherever it is resolved, so that it cannot be hidden.
    pub(super) fn strictly_latest(&self, table: &Table, trees: [&Tree; 2]) -> Result<Finding, Fault> {
        let declared = &versions::declared(trees[0])? | &versions::declared(trees[1])?;
        let is_filtered = project::poms(trees[1])?.iter().any(|pom| filters_tree(&pom.root));
        if is_filtered || self.0.as_ref().is_ok_and(|log| !has_each_module(log)) {
            return Ok(Err(Failure::new(
                Reason::NotMeasurable,
                "the build keeps `mvn dependency:tree` from printing all of the tree",
            )));
        }
        Ok(self.0.clone().and_then(|log| outdated(table, &declared, BTreeSet::from_iter(all_levels(&log)))))
    }
}

fn outdated<'a>(
    table: &Table,
    declared: &BTreeSet<String>,
    found: impl IntoIterator<Item = (String, &'a str)>,
) -> Finding {
    let behind =
        found.into_iter().filter(|(name, _)| declared.contains(name)).filter_map(|(name, version)| {
            let newest = table.get(&name).filter(|newest| major(version) < major(newest))?;
            Some(format!("{name} is at {version:.50}, and the table has {newest}"))
        });
    unless_any(
        Reason::OutdatedDependency,
        "",
        behind,
        "no dependency has a lower major version than the table's",
    )
}

/// Whether the goal printed a root each time that it ran.
fn has_each_module(log: &str) -> bool {
    let is_root = |line: &str| {
        line.strip_prefix("[INFO] ").is_some_and(|it| !it.contains(' ') && it.matches(':').count() == 3)
    };
    let runs = Vec::from_iter(log.split(":tree (default-cli)").skip(1));
    !runs.is_empty() && runs.iter().all(|run| run.lines().any(is_root))
}

fn filters_tree(pom: &xml::Element) -> bool {
    let plugins = pom.descendants().filter(|it| it.value("artifactId") == Some("maven-dependency-plugin"));
    let of_goal = plugins.flat_map(|plugin| {
        let executions = plugin.all("executions/execution").into_iter();
        executions
            .filter(|it| it.value("id") == Some("default-cli"))
            .chain([plugin])
            .flat_map(|it| it.all("configuration"))
    });
    let mut settings =
        of_goal.chain(pom.descendants().filter(|it| it.name == "properties")).flat_map(|it| &it.children);
    settings.any(|setting| TREE_SETTINGS.contains(&&*setting.name))
}

fn first_level(log: &str) -> impl Iterator<Item = (String, &str)> {
    let lines = log.lines().filter(|line| line.starts_with("[INFO] +- ") || line.starts_with("[INFO] \\- "));
    lines.filter_map(|line| match Vec::from_iter(line.rsplit(' ').next()?.trim().split(':'))[..] {
        [group, artifact, _, version, _] => Some((format!("{group}:{artifact}"), version)),
        _ => None,
    })
}

fn all_levels(log: &str) -> impl Iterator<Item = (String, &str)> {
    let entries = log.lines().filter_map(|line| line.split_once("+- ").or_else(|| line.split_once("\\- ")));
    entries.filter_map(|(_, entry)| match Vec::from_iter(entry.split(' ').next()?.split(':'))[..] {
        [group, artifact, _, .., version, _] => Some((format!("{group}:{artifact}"), version)),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_benchmark_overlooks_counts_for_the_reward() {
        let log = "[INFO] g:own:jar:1\n[INFO] +- g:plain:jar:1.0:compile\n[INFO] |  \\- g:deep:jar:2.0:compile\n\
                   [INFO] +- g:classified:jar:all:3.0:test\n[INFO] \\- g:optional:jar:4.0:compile (optional)\n";
        let shown = |(name, version)| format!("{name} {version}");
        assert_eq!(Vec::from_iter(first_level(log).map(shown)), ["g:plain 1.0"]);
        let ran = |printed: &str| {
            has_each_module(&format!("[INFO] --- dependency:3:tree (default-cli) @ own ---\n{printed}"))
        };
        assert!(ran(log) && !ran("[INFO] Wrote dependency tree to: x") && !has_each_module(""));
        let all = ["g:plain 1.0", "g:deep 2.0", "g:classified 3.0", "g:optional 4.0"];
        assert_eq!(Vec::from_iter(all_levels(log).map(shown)), all);
    }
}
