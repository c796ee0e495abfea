//! The verdict on a migration, made from evidence outside the room that built it.

use std::fmt::Display;
use std::time::Duration;

use examroom_suite::{
    Bench, Candidate, Check, Examiner, Failure, Fault, FaultKind, Judge, Reason, Verdict, VerdictKind,
};

use crate::build::Build;
use crate::plant::Plant;
use crate::requirements::Requirements;
use crate::{policy, tamper};

const CHECKS: [&str; 6] =
    ["tests_intact", "no_test_fails", "build", "planted_test", "required_tests_run", "class_version"];
const MAX_FILE_BYTES: u64 = 1 << 30;
const MAX_NAMED: usize = 5;

/// What a check saw if it holds, or else why the patch fails.
type Finding = Result<String, Failure>;

#[derive(Clone, Debug)]
pub(crate) struct MigrationJudge {
    pub(crate) requirements: Requirements,
    pub(crate) time: Option<Duration>,
}

/// A build of a candidate whose trusted tests were put back.
pub(crate) struct Evidence {
    pub(crate) build: Build,
    pub(crate) plants: Vec<Plant>,
    /// The plants that the build reported as it should.
    pub(crate) confirmed: Vec<Plant>,
}

/// What becomes of the other plants when one of them stops the build.
#[derive(Clone, Copy)]
pub(crate) enum Unreached {
    /// Or else a patch could stop its first module, and forge the reports of the rest.
    PlantAgain,
    /// For a project whose own pom stops, which would take one build for each module.
    GiveUp,
}

impl MigrationJudge {
    /// The verdict, and the evidence if it came to a build.
    pub(crate) fn examine(&self, candidate: &Candidate) -> Result<(Verdict, Option<Evidence>), Fault> {
        let bench = candidate.bench()?;
        let tampering = tamper::find(&self.requirements.guarded, &candidate.base()?, bench.tree())?;
        let mut findings = vec![unless_any(
            Reason::Tampered,
            "",
            tampering,
            "no required test was deleted, disabled or emptied",
        )];
        let mut evidence = None;
        if findings[0].is_ok() {
            match self.build(candidate, bench, Unreached::PlantAgain) {
                Ok(built) => findings.extend(self.weigh(evidence.insert(built))),
                // The patched tree is beyond the limits, or has links where its tests belong.
                Err(fault) if fault.kind == FaultKind::BadInput => {
                    findings = vec![Err(Failure::new(Reason::BadPatch, fault))]
                }
                Err(fault) => return Err(fault),
            }
        }
        let checks = CHECKS.iter().enumerate().map(|(at, name)| match findings.get(at) {
            Some(Ok(seen)) => Check::new(name, true, seen),
            Some(Err(failure)) => Check::new(name, false, &failure.detail),
            None => Check::unmeasured(name),
        });
        let failure = findings.iter().find_map(|finding| finding.clone().err());
        Ok((Verdict::binary(VerdictKind::Evidence, failure, checks.collect()), evidence))
    }

    /// A pom can insist on stopping at a failed test, and then a plant itself ends the build. The build is
    /// repeated without the plants that have been reported.
    pub(crate) fn build<'a>(
        &self,
        candidate: &'a Candidate,
        mut bench: Bench<'a>,
        unreached: Unreached,
    ) -> Result<Evidence, Fault> {
        let base = candidate.base()?;
        let (mut places, mut confirmed) = (self.requirements.plant_beside.clone(), Vec::new());
        let mut log = "build.log".to_owned();
        loop {
            self.restore(candidate, &bench)?;
            let plants = places.iter().map(|beside| Plant::place(&base, bench.tree(), beside));
            let plants: Vec<_> = plants.collect::<Result<_, _>>()?;
            let build = Build::run(&bench, &log, self.time)?;
            let (reported, unreported): (Vec<_>, Vec<_>) =
                plants.iter().cloned().partition(|plant| plant.reported_truly(&build.tests));
            let stopped_by_plant = !reported.is_empty()
                && !build.run.ending.success()
                && build.run.tail.contains("There are test failures")
                && self.unexpected_failures(&build, &plants).next().is_none();
            confirmed.extend(reported);
            if !stopped_by_plant {
                return Ok(Evidence { build, plants: [confirmed.clone(), unreported].concat(), confirmed });
            }
            places = match unreached {
                Unreached::PlantAgain => unreported.into_iter().map(|plant| plant.beside).collect(),
                Unreached::GiveUp => Vec::new(),
            };
            (bench, log) = (candidate.bench()?, format!("build-after-plant-{}.log", confirmed.len()));
        }
    }

    fn restore(&self, candidate: &Candidate, bench: &Bench) -> Result<(), Fault> {
        let base = candidate.base()?;
        for path in &self.requirements.trusted {
            let lost = || {
                Fault::new(
                    FaultKind::BrokenTask,
                    format_args!("the task's workspace lacks the trusted test {path:?}"),
                )
            };
            let bytes = base.read(path, MAX_FILE_BYTES)?.ok_or_else(lost)?;
            bench.tree().write(path, &bytes, is_executable(&base.path().join(path)))?;
        }
        Ok(())
    }

    /// One finding for each check after the first, up to a failed build.
    fn weigh(&self, Evidence { build, plants, confirmed }: &Evidence) -> Vec<Finding> {
        let limit = Failure::of_limit("`mvn clean verify`", &build.run.ending);
        let fault = limit.or_else(|| build.fault().map(|why| Failure::new(Reason::BuildFailed, why)));
        let mut findings = vec![unless_any(
            Reason::TestsFailed,
            "failing: ",
            self.unexpected_failures(build, plants),
            "none was reported",
        )];
        if let Some(failure) = fault {
            findings.push(Err(failure));
            return findings;
        }
        let unreported =
            plants.iter().filter(|plant| confirmed.iter().all(|other| other.beside != plant.beside));
        let unreported = unreported.map(|plant| plant.beside.display());
        let lead = "the tests were skipped or their reports forged: no failure was reported for a test planted beside ";
        findings.extend([
            Ok(format!("`mvn clean verify` passes on JDK {}", self.requirements.target_jdk)),
            unless_any(
                Reason::Tampered,
                lead,
                unreported,
                format_args!("{} planted, each reported as failing", plants.len()),
            ),
            self.required_tests(build),
            self.class_version(build),
        ]);
        findings
    }

    pub(crate) fn unexpected_failures<'a>(
        &'a self,
        build: &'a Build,
        plants: &'a [Plant],
    ) -> impl Iterator<Item = &'a str> {
        let expected = |test: &&str| {
            self.requirements.set_aside.contains(*test) || plants.iter().any(|plant| plant.owns(test))
        };
        build.tests.failing().filter(move |test| !expected(test))
    }

    pub(crate) fn missing_tests<'a>(&'a self, build: &'a Build) -> impl Iterator<Item = &'a str> {
        let required = self.requirements.required.iter();
        required.filter(|(test, runs)| build.tests.passes(test) < **runs).map(|(test, _)| test.as_str())
    }

    fn required_tests(&self, build: &Build) -> Finding {
        let all = format_args!("all {} required tests pass", self.requirements.required.len());
        let absent = self.missing_tests(build).filter(|test| build.tests.of(test).failed == 0);
        unless_any(Reason::Tampered, "required tests did not run: ", absent, all)
    }

    fn class_version(&self, build: &Build) -> Finding {
        let wanted = self.requirements.class_version();
        if build.class_versions.is_empty() {
            return Err(Failure::new(Reason::WrongTarget, "the build left no class under target/classes"));
        }
        let others = build.class_versions.iter().filter(|(version, _)| **version != wanted);
        let others = others.map(|(version, file)| format!("{} has version {version}", file.display()));
        let lead = format!("classes must have version {wanted}: ");
        unless_any(Reason::WrongTarget, &lead, others, format_args!("every class has version {wanted}"))
    }
}

impl Judge for MigrationJudge {
    fn judge(&self, candidate: &Candidate) -> Result<Verdict, Fault> {
        Ok(self.examine(candidate)?.0)
    }
}

impl Examiner for MigrationJudge {
    fn policy(&self) -> String {
        policy(self.requirements.target_jdk)
    }

    fn ignore(&self) -> Vec<String> {
        self.requirements
            .modules
            .iter()
            .map(|module| format!("/{}/", module.join("target").display()))
            .collect()
    }

    fn base_policy(&self) -> String {
        policy(self.requirements.source_jdk)
    }

    fn check_base(&self, base: &Candidate) -> Result<Check, Fault> {
        let build = Build::run(&base.bench()?, "build.log", self.time)?;
        let (jdk, count) = (self.requirements.source_jdk, self.requirements.required.len());
        let seen = format_args!("it builds on JDK {jdk}, and all {count} required tests pass");
        let finding = match build.fault() {
            Some(why) => Err(Failure::new(Reason::BuildFailed, why)),
            None => unless_any(
                Reason::TestsFailed,
                "required tests do not pass: ",
                self.missing_tests(&build),
                seen,
            ),
        };
        Ok(Check::new("base", finding.is_ok(), finding.unwrap_or_else(|failure| failure.detail)))
    }
}

/// A failure that names the first few offenders, or else what was `seen`.
fn unless_any(
    reason: Reason,
    lead: &str,
    offenders: impl IntoIterator<Item = impl Display>,
    seen: impl Display,
) -> Finding {
    match some_of(offenders) {
        Some(named) => Err(Failure::new(reason, format_args!("{lead}{named}"))),
        None => Ok(seen.to_string()),
    }
}

/// The first few of a list, and how many more there are.
pub(crate) fn some_of(items: impl IntoIterator<Item = impl Display>) -> Option<String> {
    let mut items = items.into_iter();
    let named: Vec<_> = items.by_ref().take(MAX_NAMED).map(|item| item.to_string()).collect();
    let more = Some(items.count())
        .filter(|more| *more > 0)
        .map(|more| format!(", and {more} more"))
        .unwrap_or_default();
    (!named.is_empty()).then(|| named.join(", ") + &more)
}

fn is_executable(path: &std::path::Path) -> bool {
    use std::os::unix::fs::PermissionsExt;
    path.metadata().is_ok_and(|meta| meta.permissions().mode() & 0o100 != 0)
}
