//! Measurements of a candidate, the same for the base, the reference and an agent's patch.

mod coverage;
mod inspection;
mod mutation;
mod probe;
mod restore;

use std::path::PathBuf;
use std::time::Duration;

pub(crate) use examroom_suite::jvm::bodies::has_same_body;
pub(crate) use examroom_suite::jvm::plant::{Plant, naming};
use examroom_suite::{Bench, Candidate, Fault};

pub(crate) use self::coverage::Jacoco;
pub(crate) use self::inspection::Inspection;
use self::probe::Probe;
use crate::build::{Build, IGNORE_FAILURES, MAX_CLASS_BYTES, Maven, log_of};
use crate::class_file::ClassFile;
use crate::requirements::{Generated, Requirements, Scope};

/// A candidate, and how to measure it.
#[derive(Clone, Copy)]
pub(crate) struct Rig<'r, 'c> {
    pub(crate) candidate: &'c Candidate<'c>,
    pub(crate) requirements: &'r Requirements,
    pub(crate) time: Option<Duration>,
    /// With none, coverage is not measured.
    pub(crate) jacoco: Option<&'r Jacoco>,
}

/// A build of a candidate whose trusted tests were put back.
pub(crate) struct Evidence<'c> {
    pub(crate) bench: Bench<'c>,
    pub(crate) build: Build,
    pub(crate) plants: Vec<Plant>,
    /// The plants that the build reported as it should.
    pub(crate) confirmed: Vec<Plant>,
    /// Whether putting the tests back changed any.
    pub(crate) was_restored: bool,
    pub(crate) has_our_agent: bool,
    /// The class files that were not compiled for the target, whatever version they give.
    pub(crate) misfits: Vec<PathBuf>,
}

/// What becomes of the other plants when one of them stops the build.
#[derive(Clone, Copy)]
pub(crate) enum Unreached {
    /// Or else a patch could stop its first module, and forge the reports of the rest.
    PlantAgain,
    /// For a project whose own pom stops, which would take one build for each module.
    GiveUp,
}

impl<'c> Rig<'_, 'c> {
    /// Builds a bench that is still untouched, into the log `NAME.log`.
    ///
    /// A pom can insist on stopping at a failed test, and then a plant itself ends the build. The build is repeated
    /// without the plants that have been reported. It is also repeated if the project has a JaCoCo agent of its
    /// own, since one JVM cannot have two.
    pub(crate) fn build(
        &self,
        mut bench: Bench<'c>,
        name: &str,
        unreached: Unreached,
    ) -> Result<Evidence<'c>, Fault> {
        let (base, gates) = (self.candidate.base()?, self.requirements.gates.as_ref());
        let (mut places, mut confirmed) = (self.requirements.plant_beside.clone(), Vec::new());
        let mut jacoco = self.jacoco.filter(|_| gates.is_some_and(|gates| !gates.coverage_apart));
        let mut log = format!("{name}.log");
        loop {
            let was_restored = restore::trusted_tests(self.requirements, &base, bench.tree())?;
            let is_probing = gates.is_some_and(|gates| gates.plants_probe);
            let plants = places.iter().map(|beside| Plant::place(&base, bench.tree(), beside, is_probing));
            let plants: Vec<_> = plants.collect::<Result<_, _>>()?;
            let agent = jacoco.map(|jacoco| jacoco.attach(&bench)).transpose()?;
            let probes = gates
                .iter()
                .flat_map(|gates| &gates.probe_beside)
                .map(|it| Probe::place(&base, bench.tree(), it));
            let probes: Vec<_> = probes.collect::<Result<_, _>>()?;
            let build = Maven { agent, ..Maven::verify(self.time) }.build(&bench, &log)?;
            if jacoco.is_some() && log_of(&build.run)?.contains(":prepare-agent") {
                (bench, log, jacoco) = (self.candidate.bench()?, format!("{name}-with-own-jacoco.log"), None);
                continue;
            }
            let (reported, unreported): (Vec<_>, Vec<_>) =
                plants.iter().cloned().partition(|plant| plant.reported_truly(&build.tests));
            let stopped_by_plant = !reported.is_empty()
                && !build.run.ending.success()
                && build.run.tail.contains("There are test failures")
                && self.unexpected_failures(&build, &plants).next().is_none();
            confirmed.extend(reported.iter().cloned());
            if !stopped_by_plant {
                let (mut misfits, has_our_agent) =
                    (self.misfits(&bench, &build, &reported), jacoco.is_some());
                misfits.extend(probes.into_iter().filter_map(|probe| probe.if_passed_over(&build)));
                let plants = [confirmed.clone(), unreported].concat();
                return Ok(Evidence {
                    bench,
                    build,
                    plants,
                    confirmed,
                    was_restored,
                    has_our_agent,
                    misfits,
                });
            }
            places = match unreached {
                Unreached::PlantAgain => unreported.into_iter().map(|plant| plant.beside).collect(),
                Unreached::GiveUp => Vec::new(),
            };
            (bench, log) = (self.candidate.bench()?, format!("{name}-after-plant-{}.log", confirmed.len()));
        }
    }

    pub(crate) fn unexpected_failures<'a>(
        &'a self,
        build: &'a Build,
        plants: &'a [Plant],
    ) -> impl Iterator<Item = &'a str> {
        let set_aside = &self.requirements.set_aside;
        build
            .tests
            .failing()
            .filter(move |test| !set_aside.contains(*test) && !plants.iter().any(|it| it.owns(test)))
    }

    pub(crate) fn missing_tests<'a>(&'a self, build: &'a Build) -> impl Iterator<Item = &'a str> {
        let required = self.requirements.required.iter();
        required.filter(|(test, runs)| build.tests.passes(test) < **runs).map(|(test, _)| test.as_str())
    }

    /// Looks at a build's classes in a room of `inspector`, which has the target's JDK. If the project's own
    /// JaCoCo recorded less coverage than `enough`, the tests run again under ours.
    pub(crate) fn inspect(
        &self,
        evidence: &Evidence,
        inspector: &Candidate,
        enough: f64,
    ) -> Result<Inspection, Fault> {
        let Evidence { bench, build, has_our_agent, .. } = evidence;
        let record = if *has_our_agent { coverage::our_record(bench) } else { coverage::own_record(bench) }?;
        let inspection = Inspection::of(inspector, bench, build, self.jacoco.zip(record), "inspection.log")?;
        let is_settled = *has_our_agent || inspection.coverage.is_some_and(|coverage| coverage >= enough);
        let Some(jacoco) = self.jacoco.filter(|_| !is_settled) else { return Ok(inspection) };

        let bench = self.restored()?;
        let mut maven = Maven { agent: Some(jacoco.attach(&bench)?), ..Maven::verify(self.time) };
        maven.arguments.push("-Djacoco.skip=true".into());
        let build = maven.build(&bench, "coverage.log")?;
        let record = Some(jacoco).zip(coverage::our_record(&bench)?);
        let again = Inspection::of(inspector, &bench, &build, record, "coverage-inspection.log")?;
        Ok(Inspection { coverage: again.coverage.or(inspection.coverage), ..inspection })
    }

    /// How many mutants the tests kill, if PIT gets that far.
    pub(crate) fn mutate(&self, scope: &Scope) -> Result<Option<u64>, Fault> {
        mutation::killed(&self.restored()?, scope, &self.requirements.modules)
    }

    /// Runs the generated tests alone.
    pub(crate) fn run_generated(&self, generated: &Generated, log: &str) -> Result<Build, Fault> {
        let bench = self.restored()?;
        bench.tree().write(&generated.path, generated.source.as_bytes(), false)?;
        let only = format!("-Dtest={}", generated.path.file_stem().unwrap_or_default().display());
        let none_is_fine = ["-DfailIfNoTests=false", "-Dsurefire.failIfNoSpecifiedTests=false"];
        Maven::new(&[&none_is_fine[..], &[IGNORE_FAILURES, &only, "test"]].concat(), self.time)
            .build(&bench, log)
    }

    /// A new bench with the trusted tests put back.
    pub(crate) fn restored(&self) -> Result<Bench<'c>, Fault> {
        let bench = self.candidate.bench()?;
        restore::trusted_tests(self.requirements, &self.candidate.base()?, bench.tree()).map(|_| bench)
    }

    fn misfits(&self, bench: &Bench, build: &Build, plants: &[Plant]) -> Vec<PathBuf> {
        let sound = ClassFile { version: self.requirements.class_version(), belies_version: false };
        let is_sound = |path: &PathBuf| {
            bench
                .tree()
                .read(path, MAX_CLASS_BYTES)
                .ok()
                .flatten()
                .is_some_and(|it| ClassFile::read(&it) == sound)
        };
        let compiled = |plant: &Plant| {
            let module =
                self.requirements.modules.iter().filter(|module| plant.beside.starts_with(module)).max()?;
            Some(module.join(plant.class_file()))
        };
        let main =
            build.classes.iter().filter(|(_, class)| class.belies_version).map(|(path, _)| path.clone());
        main.chain(plants.iter().filter_map(compiled).filter(|path| !is_sound(path))).collect()
    }
}
