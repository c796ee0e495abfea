//! MigrationBench's requirements r1 to r5, as its evaluator checks them. They are scores, and no part of the reward.

use std::collections::BTreeSet;
use std::path::Path;

use examroom_suite::trees::Tree;
use examroom_suite::{Bench, Check, Failure, Fault, FaultKind, Reason};

use super::dependencies::DependencyTree;
use super::sheet::{Finding, Sheet, unless_any};
use crate::build::{Maven, log_of};
use crate::class_file::ClassFile;
use crate::measure::{Evidence, Rig};
use crate::project::{self, has_extension};
use crate::requirements::Gates;
use crate::source::{self, roll_call};
use crate::text::same_offsets;

const MINIMAL: [&str; 4] = ["r1_builds", "r2_class_version", "r3_test_methods", "r4_test_count"];
const R5: &str = "r5_latest_majors";

/// What is absent was not measured.
pub(super) struct Paper {
    sheet: Sheet,
    pub(super) minimal: Option<bool>,
    pub(super) maximal: Option<bool>,
}

impl Paper {
    pub(super) fn of(rig: Rig, gates: &Gates, evidence: Option<&Evidence>) -> Result<Self, Fault> {
        let mut sheet = Sheet::of(MINIMAL.into_iter().chain([R5]));
        match examine(rig, gates, evidence, &mut sheet) {
            Err(fault) if fault.kind == FaultKind::BadInput => sheet.note(MINIMAL[0], fail(fault)),
            examined => examined?,
        }
        // A registry's failure is not the patch's.
        let is_sure = |holds: &bool| *holds || rig.candidate.outage().is_none();
        let minimal = Some(MINIMAL.iter().all(|check| sheet.holds(check) == Some(true))).filter(is_sure);
        let maximal =
            minimal.filter(|_| gates.versions.is_some()).map(|it| it && sheet.holds(R5) == Some(true));
        Ok(Self { minimal, maximal: maximal.filter(is_sure), sheet })
    }

    pub(super) fn checks(&self) -> impl Iterator<Item = Check> {
        let tier =
            |name: &str, passed, message: &str| Check { name: name.into(), passed, message: message.into() };
        let tiers = [tier("minimal", self.minimal, "r1 to r4"), tier("maximal", self.maximal, "r1 to r5")];
        self.sheet.checks().chain(tiers)
    }
}

fn examine(rig: Rig, gates: &Gates, evidence: Option<&Evidence>, sheet: &mut Sheet) -> Result<(), Fault> {
    let ([r1, r2, r3, r4], bench) = (MINIMAL, rig.candidate.bench()?);
    sheet.note(r3, same_test_methods(&rig.candidate.base()?, bench.tree())?);
    if sheet.failure().is_some() {
        return Ok(());
    }
    let built: &Bench = match evidence.filter(|evidence| stands_for_plain_build(rig, evidence)) {
        Some(evidence) => &evidence.bench,
        None => {
            let run = Maven::new(&["clean", "verify"], rig.time).run(&bench, "r1.log")?;
            if !run.ending.success() {
                sheet.note(r1, fail(format_args!("`mvn clean verify` {}", run.ending)));
                return Ok(());
            }
            &bench
        }
    };
    sheet.note(r1, Ok("`mvn clean verify` passes".into()));
    sheet.note(r2, class_versions(built.tree(), rig.requirements.class_version())?);
    if let Some(table) = &gates.versions {
        sheet.note(R5, DependencyTree::of(built, rig.time, "r5.log")?.r5(table, built.tree())?);
    }
    let Some(least) = gates.test_count else {
        sheet.note(r4, Ok("waived: the dataset gives no count".into()));
        return Ok(());
    };
    let count = tests_run(&log_of(&Maven::new(&["test", "-f", "."], rig.time).run(&bench, "r4.log")?)?);
    let seen = format!(
        "the last results give {}, and the dataset {least}",
        count.map_or("no count".into(), |it| it.to_string())
    );
    sheet.note(r4, if count >= Some(least) { Ok(seen) } else { fail(seen) });
    Ok(())
}

/// Whether the judged build shows that the plain one passes: it had the same tests, and only plants failed.
fn stands_for_plain_build(
    rig: Rig,
    Evidence { build, plants, confirmed, was_restored, .. }: &Evidence,
) -> bool {
    let is_reported =
        !plants.is_empty() && confirmed.len() == plants.len() && rig.missing_tests(build).next().is_none();
    let is_planted = |test| plants.iter().any(|plant| plant.owns(test));
    is_reported && !was_restored && build.fault().is_none() && build.tests.failing().all(is_planted)
}

fn class_versions(tree: &Tree, wanted: u16) -> Result<Finding, Fault> {
    let all = project::files(tree, |path| has_extension(path, "class"))?;
    let mut chosen = Vec::from_iter(all.iter().filter(|path| project::is_under(path, "target/classes")));
    if chosen.is_empty() {
        chosen.extend(all.iter().filter(|path| !path.to_string_lossy().to_lowercase().contains("test")));
    }
    let mut versions = BTreeSet::new();
    for path in chosen {
        versions.insert(ClassFile::read(&tree.read_prefix(path, 8)?.unwrap_or_default()).version);
    }
    // javap prints no version for what is no class.
    versions.remove(&0);
    let seen = format!("the versions are {versions:?}");
    Ok(if versions.iter().eq([&wanted]) { Ok(seen) } else { fail(seen) })
}

/// Only the patched tree's files under the root's `src/test` count. One that is new is as one that does not parse.
fn same_test_methods(base: &Tree, patched: &Tree) -> Result<Finding, Fault> {
    let differs = |path: &Path| {
        let [before, after] = [base, patched].map(|tree| tree.read(path, source::MAX_BYTES).ok().flatten());
        let roll = |bytes: &Option<Vec<u8>>| roll_call(&same_offsets(bytes.as_ref()?));
        before != after && roll(&before) != roll(&after)
    };
    let changed = project::files(patched, |path| {
        path.starts_with("src/test") && has_extension(path, "java") && differs(path)
    })?;
    let lead = "other types or tests, or syntax after Java 8, in ";
    Ok(unless_any(
        Reason::Tampered,
        lead,
        changed.iter().map(|path| path.display()),
        "the same types and tests, in order",
    ))
}

/// The count of a block with a failed or skipped test is not printed as `[INFO]`, and so is none.
fn tests_run(log: &str) -> Option<u64> {
    log.rsplit_once("[INFO] Results:\n")?.1.lines().find_map(|line| {
        line.strip_prefix("[INFO] ")?
            .trim_start()
            .strip_prefix("Tests run: ")?
            .split_once(", ")?
            .0
            .parse()
            .ok()
    })
}

fn fail(why: impl std::fmt::Display) -> Finding {
    Err(Failure::new(Reason::BuildFailed, why))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_last_block_of_results_counts() {
        let block = |level: &str, count: u8| {
            format!("[INFO] Results:\n[INFO] \n[{level}] Tests run: {count}, Failures: 0\n")
        };
        assert_eq!(super::tests_run(&(block("INFO", 40) + &block("INFO", 1))), Some(1));
        assert_eq!(super::tests_run(&(block("INFO", 40) + &block("WARNING", 9))), None);
        assert_eq!(super::tests_run("Results :\n\nTests run: 3, Failures: 0"), None);
    }
}
