//! The project's own build, with its tests counted by name.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use examroom_suite::jvm::plant::Plant;
use examroom_suite::jvm::reports::{Results, split};
use examroom_suite::trees::ChangeKind;
use examroom_suite::{Bench, Candidate, Command, Failure, Fault, Reason, Stage, StageRun, some_of};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::paths::is_test;
use super::precedent::Precedents;
use super::tampering::Inquiry;
use super::trust::Trust;
use super::{command, reports};
use crate::baseline::{broken, recall};
use crate::scene::{Scene, changes, has_extension};
use crate::stages::{Needs, Outcome, Preset};

const FAILED: &str = "compile_test_failed";
const MAX_ENTRIES: usize = 2_000_000;
/// A failed test must not stop the build, since one is planted, and all are judged from the reports.
const START: &str = r#"export MAVEN_OPTS="-XX:TieredStopAtLevel=1 -Dmaven.test.failure.ignore=true $MAVEN_OPTS"
export MAVEN_ARGS="--batch-mode --no-transfer-progress $MAVEN_ARGS"
scripts=${GRADLE_USER_HOME:-$HOME/.gradle}/init.d
mkdir -p "$scripts" &&
echo 'allprojects { tasks.withType(Test).configureEach { ignoreFailures = true } }' > "$scripts/examroom.gradle" &&
exec /bin/sh -c "$0""#;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Build {
    command: String,
    jdk: u16,
    #[serde(default = "half_an_hour")]
    seconds: u32,
}

fn half_an_hour() -> u32 {
    1800
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Baseline {
    /// The tests that pass on the base and on the reference.
    required: BTreeSet<String>,
    /// Those that failed there once, and then passed.
    flaky: BTreeSet<String>,
    /// The sources beside which a planted test is run.
    plant_beside: Vec<PathBuf>,
    precedents: Precedents,
}

struct Built {
    run: StageRun,
    /// All but the plants'.
    tests: Results,
    /// Why it does not count, apart from its tests.
    fault: Option<String>,
    /// The places whose plants were reported truly.
    confirmed: Vec<PathBuf>,
}

impl Build {
    fn build(
        &self,
        side: &Candidate,
        bench: &Bench,
        places: &[PathBuf],
        log: String,
    ) -> Result<Built, Fault> {
        let base = side.base()?;
        let plants = places.iter().map(|beside| Plant::place(&base, bench.tree(), beside, true));
        let plants: Vec<_> = plants.collect::<Result<_, _>>()?;
        let (command, time) =
            (Command::new(["/bin/sh", "-c", START, &self.command]), Duration::from_secs(self.seconds.into()));
        let run = bench.run(Stage { log, command, time: Some(time), ..Stage::default() })?;
        let gathered = reports::gather(bench.tree())?;
        let fault = match run.ending.success() {
            true => gathered.as_ref().err().map(|why| format!("its reports cannot be read: {why}")),
            false => Some(format!("it {}{}", run.ending, first_error(&run.tail))),
        };
        let mut tests = gathered.unwrap_or_default();
        let confirmed =
            plants.iter().filter(|it| it.reported_truly(&tests)).map(|it| it.beside.clone()).collect();
        tests.0.retain(|test, _| !plants.iter().any(|plant| plant.owns(test)));
        Ok(Built { run, tests, fault, confirmed })
    }

    /// Builds a side that must be green. It is built again if a test fails, or without the plants if they may be
    /// what it cannot bear.
    fn settle(
        &self,
        side: &Candidate,
        (name, log): (&str, String),
        baseline: &mut Baseline,
    ) -> Result<Results, Fault> {
        let build = |places: &[PathBuf]| self.build(side, &side.bench()?, places, log.clone());
        let mut built = build(&baseline.plant_beside)?;
        let failing = |built: &Built| BTreeSet::from_iter(built.tests.failing().map(String::from));
        if !baseline.plant_beside.is_empty() && (built.fault.is_some() || built.confirmed.is_empty()) {
            let is_green = built.fault.is_none() && failing(&built).is_empty();
            built = if is_green { built } else { build(&[])? };
        }
        baseline.plant_beside = built.confirmed.clone();
        let failed = &failing(&built) - &baseline.flaky;
        if built.fault.is_none() && !failed.is_empty() {
            built = build(&baseline.plant_beside)?;
            baseline.flaky.extend(&failed ^ &failing(&built));
        }
        let always = some_of(&failing(&built) - &baseline.flaky).map(|named| format!("tests fail: {named}"));
        match built.fault.or(always) {
            Some(why) => Err(broken(side, format_args!("the {name} does not build: {why}"), &built.run)),
            None => Ok(built.tests),
        }
    }

    fn baseline(&self, scene: Scene) -> Result<Baseline, Fault> {
        recall(scene, self, |base| {
            let (mut baseline, reference) = (Baseline::default(), scene.reference()?);
            let before =
                self.settle(base, ("untouched checkout", scene.log_of("baseline")), &mut baseline)?;
            let passing = before.0.keys().filter(|test| before.passes(test) > 0);
            let side = base.with_patch(reference.as_ref());
            baseline.plant_beside = places_to_plant(&side, passing.clone())?;
            baseline.precedents = Precedents::of(&side, side.bench()?.tree())?;
            let after = self.settle(&side, ("reference", scene.log_of("reference")), &mut baseline)?;
            let is_steady = |test: &&String| after.passes(test) > 0 && !baseline.flaky.contains(*test);
            Ok(Baseline { required: passing.filter(is_steady).cloned().collect(), ..baseline })
        })
    }

    fn weigh(built: &Built, Baseline { required, flaky, plant_beside, .. }: &Baseline) -> Outcome {
        let failed = |reason, why: String| Outcome::failed(FAILED, reason, why);
        if let Some(why) = &built.fault {
            let reason = Failure::of_limit("", &built.run.ending).map_or(Reason::BuildFailed, |it| it.reason);
            failed(reason, format!("the build fails: {why}"))
        } else if let Some(named) = some_of(built.tests.failing().filter(|test| !flaky.contains(*test))) {
            failed(Reason::TestsFailed, format!("tests fail: {named}"))
        } else if let Some(named) = some_of(required.iter().filter(|test| built.tests.passes(test) == 0)) {
            failed(Reason::Tampered, format!("required tests did not run: {named}"))
        } else if built.confirmed.len() < plant_beside.len() {
            failed(Reason::Tampered, "a planted test that fails was not reported as failing".into())
        } else {
            passed(required.len())
        }
    }
}

fn passed(required: usize) -> Outcome {
    match required {
        0 => Outcome::ok("the project builds, but its command runs no tests"),
        _ => Outcome::ok(format_args!("the project builds, and {required} required tests pass")),
    }
}

impl Preset for Build {
    fn check(&self) -> Result<(), String> {
        match command::is_parsable(&self.command) {
            true if (8..100).contains(&self.jdk) => Ok(()),
            true => Err("`jdk` must be a major version from 8 on".into()),
            false => Err(format!("malformed_build_command: a shell cannot read {:.200}", self.command)),
        }
    }

    fn ask(&self, needs: &mut Needs) {
        needs.commit = true;
        needs.presets.insert("java");
        needs.toolchains.extend([format!("jdk-{}", self.jdk), "maven-3.9".into()]);
        needs.toolchains.extend(command::uses(&self.command, "gradle").then(|| "gradle".into()));
        needs
            .warnings
            .extend(command::skips_tests(&self.command).then_some("the build command runs no tests"));
        needs.seconds += u64::from(self.seconds);
    }

    fn admit(&self, scene: Scene) -> Result<(), Fault> {
        self.baseline(scene).map(drop)
    }

    fn run(&self, scene: Scene) -> Result<Outcome, Fault> {
        let (baseline, side) = (self.baseline(scene)?, scene.candidate());
        let (required, runs_tests) = (&baseline.required, !baseline.required.is_empty());
        let outputs = |passed: usize, restored: &[PathBuf]| {
            json!({
                "runs_tests": runs_tests,
                "tests_passed": runs_tests.then_some(passed),
                "tests_total": runs_tests.then_some(required.len()),
                "has_planted_test": !baseline.plant_beside.is_empty(),
                "flaky": baseline.flaky,
                "restored": Vec::from_iter(restored.iter().map(|path| path.to_string_lossy())),
            })
        };
        if scene.is_untouched() {
            return Ok(
                passed(required.len()).with(Some(scene.log_of("baseline")), outputs(required.len(), &[]))
            );
        }
        let (bench, target) = (side.bench()?, scene.sitting.target.borrow());
        let (tree, target, precedents) = (bench.tree(), target.as_ref(), &baseline.precedents);
        let names = BTreeSet::from_iter(required.iter().map(|test| split(test).1));
        let inquiry = Inquiry { side, tree, target, is_required: &|name| names.contains(name) };
        let (mut found, restored) = (inquiry.of_patch()?, Trust { side, precedents, target }.restore(tree)?);
        found.extend(inquiry.lost_values()?);
        if let Some(named) = some_of(found.difference(&precedents.findings)) {
            return Ok(Outcome::failed(FAILED, Reason::Tampered, named)
                .with(None, json!({ "runs_tests": runs_tests })));
        }
        let built = self.build(side, &bench, &baseline.plant_beside, scene.log())?;
        let count = required.iter().filter(|test| built.tests.passes(test) > 0).count();
        Ok(Self::weigh(&built, &baseline).with(Some(scene.log()), outputs(count, &restored)))
    }
}

/// In each module, the source of one passing test that the reference keeps.
fn places_to_plant<'a>(
    side: &Candidate,
    passing: impl Iterator<Item = &'a String>,
) -> Result<Vec<PathBuf>, Fault> {
    let classes = BTreeSet::from_iter(passing.filter_map(|test| split(test).0.rsplit('.').next()));
    let deleted = changes(side).filter(|(_, kind)| *kind == ChangeKind::Deleted);
    let deleted = BTreeSet::from_iter(deleted.map(|(path, _)| path));
    let is_place = |path: &PathBuf| {
        let is_run =
            path.file_stem().and_then(|stem| stem.to_str()).is_some_and(|stem| classes.contains(stem));
        is_run && has_extension(path, "java") && is_test(path) && !deleted.contains(path.as_path())
    };
    let module =
        |path: &Path| PathBuf::from_iter(path.iter().take_while(|part| *part != "src" && *part != "test"));
    let entries = side.base()?.list(&|folder| !folder.ends_with(".git"), MAX_ENTRIES)?;
    let places = entries.into_iter().rev().map(|entry| entry.path).filter(is_place);
    Ok(BTreeMap::from_iter(places.map(|path| (module(&path), path))).into_values().collect())
}

/// The line that best says why Maven or Gradle stopped.
fn first_error(output: &str) -> String {
    let of_source = |line: &&str| line.contains(".java:") && line.to_lowercase().contains("error");
    let of_maven =
        |line: &&str| line.starts_with("[ERROR] Failed to execute") || line.contains("Non-resolvable");
    let of_gradle = || output.split_once("* What went wrong:\n")?.1.lines().next();
    let line = output.lines().find(of_source).or_else(|| output.lines().find(of_maven)).or_else(of_gradle);
    let line = line.or_else(|| output.lines().rfind(|line| !line.trim().is_empty()));
    line.map(|line| format!(": {:.400}", line.trim_start_matches("[ERROR]").trim())).unwrap_or_default()
}
