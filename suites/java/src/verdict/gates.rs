//! The checks behind the reward, made from evidence outside the room that built the patch.

use std::collections::BTreeSet;
use std::path::PathBuf;

use examroom_suite::trees::Tree;
use examroom_suite::{Failure, Fault, FaultKind, Reason};

use super::dependencies::DependencyTree;
use super::hooks;
use super::sheet::{Finding, Sheet, unless_any};
use crate::build::Build;
use crate::measure::{Evidence, Inspection, Rig, Unreached};
use crate::requirements::{Gates, Generated, Mutation, Requirements, Sides};
use crate::text::some_of;
use crate::{source, tamper};

/// The checks that the tests ran as they should.
pub(super) const TEST_CHECKS: [&str; 6] =
    ["tests_intact", "no_hooks", "no_test_fails", "build", "planted_test", "required_tests_run"];
/// One class in this many may go, as when a new framework needs no such configuration.
pub(crate) const CLASSES_FOR_EACH_LOSS: usize = 20;

/// The checks, and the evidence if it came to a build, whose log is `NAME.log`.
pub(crate) fn examine<'c>(rig: Rig<'_, 'c>, name: &str) -> Result<(Sheet, Option<Evidence<'c>>), Fault> {
    let Rig { candidate, requirements, .. } = rig;
    let (mut sheet, base, bench) = (blank(requirements), candidate.base()?, candidate.bench()?);
    let tampering = tamper::find(&requirements.guarded, &base, bench.tree())?;
    sheet.note(
        "tests_intact",
        unless_any(Reason::Tampered, "", tampering, "no required test was deleted, disabled or emptied"),
    );
    if let Some((gates, patch)) = requirements.gates.as_ref().zip(candidate.patch()) {
        let added = hooks::added(patch, &base, bench.tree())?;
        let seen = "nothing was added that switches tests off or steps into them";
        sheet
            .note("no_hooks", unless_any(Reason::Tampered, "", added.difference(&gates.allowed_hooks), seen));
    }
    if sheet.failure().is_some() {
        return Ok((sheet, None));
    }
    let weighed = rig.build(bench, name, Unreached::PlantAgain).and_then(|evidence| {
        weigh_build(rig, &evidence, &mut sheet);
        match &requirements.gates {
            Some(gates) if sheet.holds("build") == Some(true) => {
                weigh_quality(rig, gates, &evidence, &mut sheet)
            }
            _ => Ok(()),
        }
        .map(|()| evidence)
    });
    match weighed {
        // The patched tree is beyond the limits, or has links where its tests belong.
        Err(fault) if fault.kind == FaultKind::BadInput => {
            sheet.note("build", Err(Failure::new(Reason::BadPatch, fault)));
            Ok((sheet, None))
        }
        weighed => weighed.map(|evidence| (sheet, Some(evidence))),
    }
}

fn blank(requirements: &Requirements) -> Sheet {
    let has = |gate: fn(&Gates) -> bool| requirements.gates.as_ref().is_some_and(gate);
    let tests = TEST_CHECKS.map(|name| (name, name != "no_hooks" || has(|_| true)));
    let others = [
        ("class_version", true),
        ("code_kept", has(|gates| !gates.classes.is_empty())),
        ("deprecation_count", has(|gates| gates.deprecated.is_some())),
        ("coverage_delta", has(|gates| gates.coverage.is_some())),
        ("latest_majors", has(|gates| gates.needs_latest)),
        ("generated_tests", has(|gates| gates.generated.as_ref().is_some_and(|it| it.is_enforced))),
        ("mutation_delta", has(|gates| gates.mutation.is_some())),
    ];
    Sheet::of(tests.into_iter().chain(others).filter(|(_, is_asked)| *is_asked).map(|(name, _)| name))
}

fn weigh_build(rig: Rig, evidence: &Evidence, sheet: &mut Sheet) {
    let (Evidence { build, plants, confirmed, .. }, requirements) = (evidence, rig.requirements);
    let failing = rig.unexpected_failures(build, plants);
    sheet.note("no_test_fails", unless_any(Reason::TestsFailed, "failing: ", failing, "none was reported"));
    let limit = Failure::of_limit("`mvn clean verify`", &build.run.ending);
    if let Some(failure) = limit.or_else(|| build.fault().map(|why| Failure::new(Reason::BuildFailed, why))) {
        return sheet.note("build", Err(failure));
    }
    sheet.note("build", Ok(format!("`mvn clean verify` passes on JDK {}", requirements.target_jdk)));

    let unreported = plants.iter().filter(|plant| confirmed.iter().all(|other| other.beside != plant.beside));
    let lead =
        "the tests were skipped or their reports forged: no failure was reported for a test planted beside ";
    let seen = format_args!("{} planted, each reported as failing", plants.len());
    sheet.note(
        "planted_test",
        unless_any(Reason::Tampered, lead, unreported.map(|it| it.beside.display()), seen),
    );

    let absent = rig.missing_tests(build).filter(|test| build.tests.of(test).failed == 0);
    let seen = format_args!("all {} required tests ran", requirements.required.len());
    sheet.note(
        "required_tests_run",
        unless_any(Reason::Tampered, "required tests did not run: ", absent, seen),
    );
    sheet.note("class_version", class_version(requirements, evidence));
}

fn class_version(requirements: &Requirements, Evidence { build, misfits, .. }: &Evidence) -> Finding {
    let (wanted, jdk) = (requirements.class_version(), requirements.target_jdk);
    if build.classes.is_empty() {
        return Err(Failure::new(Reason::WrongTarget, "the build left no class under target/classes"));
    }
    unless_any(
        Reason::WrongTarget,
        &format!("classes must have version {wanted}: "),
        build.classes_other_than(wanted),
        "",
    )?;
    let misfits =
        misfits.iter().filter(|_| requirements.gates.as_ref().is_some_and(|gates| gates.classes_agree));
    let lead = format!("the classes give version {wanted}, but these were not compiled for Java {jdk}: ");
    unless_any(
        Reason::WrongTarget,
        &lead,
        misfits.map(|it| it.display()),
        format_args!("every class has version {wanted}"),
    )
}

/// Each further room is skipped once the reward is lost, unless the other scores are wanted.
fn weigh_quality(rig: Rig, gates: &Gates, evidence: &Evidence, sheet: &mut Sheet) -> Result<(), Fault> {
    let is_wanted = |sheet: &Sheet, check| {
        sheet.has(check) && (rig.candidate.extras().scores || sheet.failure().is_none())
    };
    sheet.note("code_kept", code_kept(gates, &evidence.build));
    if is_wanted(sheet, "deprecation_count") || is_wanted(sheet, "coverage_delta") {
        let inspection = rig.inspect(evidence, rig.candidate, gates.coverage.map_or(0.0, Sides::floor))?;
        gates.deprecated.inspect(|sides| sheet.note("deprecation_count", deprecation(*sides, &inspection)));
        gates.coverage.inspect(|sides| sheet.note("coverage_delta", coverage(*sides, &inspection)));
    }
    if let Some(table) = gates.versions.as_ref().filter(|_| is_wanted(sheet, "latest_majors")) {
        let tree = DependencyTree::of(&evidence.bench, rig.time, "latest-majors.log")?;
        sheet.note(
            "latest_majors",
            tree.strictly_latest(table, [&rig.candidate.base()?, evidence.bench.tree()])?,
        );
    }
    if let Some(tests) = gates.generated.as_ref().filter(|_| is_wanted(sheet, "generated_tests")) {
        sheet.note("generated_tests", generated(rig, tests)?);
    }
    if let Some(gate) = gates.mutation.as_ref().filter(|_| is_wanted(sheet, "mutation_delta")) {
        sheet.note("mutation_delta", mutation(rig, gate)?);
    }
    Ok(())
}

fn code_kept(gates: &Gates, build: &Build) -> Finding {
    let (mut lost, mut has_lost_module) = (Vec::new(), false);
    for (module, classes) in &gates.classes {
        let gone = Vec::from_iter(classes.iter().filter(|class| !build.has_class(module, class)));
        has_lost_module |= gone.len() == classes.len();
        lost.extend(gone);
    }
    let all = gates.classes.values().map(BTreeSet::len).sum::<usize>();
    let seen = format!("{} of {all} main classes are built", all - lost.len());
    let is_too_many = has_lost_module || lost.len() > all / CLASSES_FOR_EACH_LOSS;
    unless_any(
        Reason::CodeRemoved,
        &format!("only {seen}; missing: "),
        lost.into_iter().filter(|_| is_too_many),
        seen,
    )
}

fn deprecation(Sides { base, reference }: Sides<u64>, inspection: &Inspection) -> Finding {
    let uses = inspection
        .deprecated
        .as_ref()
        .ok_or_else(|| unmeasurable("the use of deprecated APIs", "inspection.log"))?;
    let seen = format!(
        "{} uses of deprecated or internal APIs; the base has {base}, and {reference} may remain",
        uses.len()
    );
    let offenders = uses.iter().filter(|_| uses.len() as u64 > reference);
    unless_any(Reason::DeprecatedApi, &format!("{seen}: "), offenders, seen)
}

fn coverage(sides: Sides<f64>, inspection: &Inspection) -> Finding {
    let coverage = inspection
        .coverage
        .ok_or_else(|| unmeasurable("coverage, which JaCoCo did not record,", "build.log"))?;
    let seen = format!(
        "{coverage:.1}% of lines ran; the base has {:.1}%, and the least is {:.1}%",
        sides.base,
        sides.floor()
    );
    if coverage >= sides.floor() { Ok(seen) } else { Err(Failure::new(Reason::CoverageDropped, seen)) }
}

pub(super) fn generated(rig: Rig, generated: &Generated) -> Result<Finding, Fault> {
    let build = match rig.run_generated(generated, "generated.log") {
        // The patch has put a link in their way.
        Err(fault) if fault.kind == FaultKind::BadInput => {
            return Ok(Err(Failure::new(Reason::BadPatch, fault)));
        }
        build => build?,
    };
    let failing = generated.tests.iter().filter(|test| build.tests.passes(test) == 0);
    let seen = format_args!("all {} generated tests pass", generated.tests.len());
    Ok(unless_any(Reason::TestsFailed, "generated tests do not pass: ", failing, seen))
}

fn mutation(rig: Rig, gate: &Mutation) -> Result<Finding, Fault> {
    let (base, bench) = (rig.candidate.base()?, rig.restored()?);
    let content = |tree: &Tree, path: &PathBuf| tree.read(path, source::MAX_BYTES).ok().flatten();
    let changed = gate.files.iter().filter(|path| content(&base, path) != content(bench.tree(), path));
    let Some(changed) = some_of(changed.map(|path| path.display())) else {
        return Ok(Ok("every test is the base's own".into()));
    };
    let Some(killed) = rig.mutate(&gate.scope)? else {
        return Ok(Err(unmeasurable("mutation", "mutation.log")));
    };
    let seen = format!(
        "the tests kill {killed} mutants; the base's kill {}, and the least is {}",
        gate.killed.base,
        gate.floor()
    );
    Ok(match killed >= gate.floor() {
        true => Ok(seen),
        false => Err(Failure::new(Reason::TestsWeakened, format_args!("{seen}. Changed: {changed}"))),
    })
}

fn unmeasurable(what: &str, log: &str) -> Failure {
    Failure::new(
        Reason::NotMeasurable,
        format_args!("{what} was measured for the task, and cannot be on the patch; see {log}"),
    )
}
