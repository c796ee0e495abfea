//! Builds both sides of a migration, and derives requirements that the reference itself meets.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use examroom_suite::trees::{Patch, Tree};
use examroom_suite::{Candidate, Fault, FaultKind, Host, Rooms, printable};

use super::WORKDIR;
use super::test_files::TestFiles;
use crate::build::{Build, modules};
use crate::judge::{Evidence, MigrationJudge, Unreached, some_of};
use crate::reports::{Results, split};
use crate::requirements::{Requirements, VERSION};
use crate::{SOURCE_JDK, TARGET_JDK, policy, tamper};

pub(super) const BUILD_TIME: Duration = Duration::from_secs(1800);
/// After this many builds, no base test that the reference changed is trusted.
const MAX_ROUNDS: usize = 6;

pub(super) fn measure(base: &Path, reference: &Patch, host: &dyn Host) -> Result<Requirements, Fault> {
    let (old_rooms, new_rooms) = (host.rooms(&policy(SOURCE_JDK))?, host.rooms(&policy(TARGET_JDK))?);
    let tree = Tree::open_as_is(base)?;
    let requirements = Requirements {
        version: VERSION,
        source_jdk: SOURCE_JDK,
        target_jdk: TARGET_JDK,
        modules: modules(&tree)?.into_iter().collect(),
        ..Requirements::default()
    };
    let judge = MigrationJudge { requirements, time: Some(BUILD_TIME) };
    let mut calibration =
        Calibration { host, base, reference, rooms: &*new_rooms, files: TestFiles::read(&tree)?, judge };

    host.note(&format!("building the base on JDK {SOURCE_JDK}"));
    let logs = log_folder(host, "base")?;
    let candidate = Candidate::new(base, None, WORKDIR.as_ref(), &*old_rooms, &logs);
    let before = Build::run(&candidate.bench()?, "build.log", Some(BUILD_TIME))?;
    if let Some(why) = before.fault() {
        return Err(unfit(&format!("the base does not build on JDK {SOURCE_JDK}: {why}"), &logs));
    }
    host.note(&format!("building the reference on JDK {TARGET_JDK}"));
    let after = calibration.build_reference(&before.tests)?;
    calibration.require(&before.tests, &after.tests)?;
    calibration.find_trusted_tests()?;
    Ok(calibration.judge.requirements)
}

struct Calibration<'a> {
    host: &'a dyn Host,
    base: &'a Path,
    reference: &'a Patch,
    rooms: &'a dyn Rooms,
    files: TestFiles,
    judge: MigrationJudge,
}

impl Calibration<'_> {
    /// Builds the reference with its own tests, and keeps the plants that work on it.
    fn build_reference(&mut self, before: &Results) -> Result<Build, Fault> {
        let logs = log_folder(self.host, "reference")?;
        let candidate = Candidate::new(self.base, Some(self.reference), WORKDIR.as_ref(), self.rooms, &logs);
        let passing = before.0.keys().map(String::as_str).filter(|test| before.passes(test) > 0);
        let bench = candidate.bench()?;
        let mut places = self.files.places_to_plant(passing, &self.judge.requirements.modules);
        places.retain(|path| bench.tree().read_prefix(path, 0).is_ok_and(|found| found.is_some()));
        self.judge.requirements.plant_beside = places;

        let mut evidence = self.judge.build(&candidate, bench, Unreached::GiveUp)?;
        if evidence.build.fault().is_some() && !evidence.plants.is_empty() {
            // A style check may have refused a plant.
            self.judge.requirements.plant_beside.clear();
            evidence = self.judge.build(&candidate, candidate.bench()?, Unreached::GiveUp)?;
        }
        let Evidence { mut build, plants, confirmed } = evidence;
        if let Some(why) = build.fault() {
            return Err(unfit(&format!("the reference does not build on JDK {TARGET_JDK}: {why}"), &logs));
        }
        if confirmed.is_empty() {
            self.host.note("warning: this build runs no planted test, so forged reports will not be noticed");
        }
        self.judge.requirements.plant_beside = confirmed.into_iter().map(|plant| plant.beside).collect();
        build.tests.0.retain(|test, _| !plants.iter().any(|plant| plant.owns(test)));
        Ok(build)
    }

    fn require(&mut self, before: &Results, after: &Results) -> Result<(), Fault> {
        let logs = self.host.logs().join("reference");
        let requirements = &mut self.judge.requirements;
        let passes = before.0.keys().map(|test| (test.clone(), before.passes(test).min(after.passes(test))));
        requirements.required = passes.filter(|(_, runs)| *runs > 0).collect();
        if requirements.required.is_empty() {
            return Err(unfit(
                "no test passes on both the base and the reference, so nothing could check a migration",
                &logs,
            ));
        }
        if let Some(broken) = some_of(after.failing().filter(|test| before.passes(test) > 0)) {
            return Err(unfit(&format!("the reference breaks tests that pass on the base: {broken}"), &logs));
        }
        requirements.set_aside = before.failing().chain(after.failing()).map(str::to_owned).collect();
        if let Some(named) = some_of(&requirements.set_aside) {
            self.host.note(&format!(
                "set aside, since they fail in a room with no patch to blame: {}",
                printable(&named)
            ));
        }

        for test in requirements.required.keys() {
            for file in self.files.declaring(test) {
                requirements.guarded.entry(file.clone()).or_default().insert(split(test).1.into());
            }
        }
        // What the project's own authors did to a test is not tampering.
        let candidate = Candidate::new(self.base, Some(self.reference), WORKDIR.as_ref(), self.rooms, &logs);
        for allowed in tamper::find(&requirements.guarded, &candidate.base()?, candidate.bench()?.tree())? {
            requirements.guarded.entry(allowed.file).or_default().remove(&allowed.method);
        }
        requirements.guarded.retain(|_, methods| !methods.is_empty());
        Ok(())
    }

    /// Puts all of the base's tests back over the reference, and gives up those that fail there until the
    /// real verdict is a pass.
    fn find_trusted_tests(&mut self) -> Result<(), Fault> {
        let mut changed = BTreeSet::new();
        let mut trusted = self.files.all.clone();
        for (path, kind) in self.reference.changes().filter(|(path, _)| self.files.all.contains(*path)) {
            match kind {
                examroom_suite::trees::ChangeKind::Deleted => trusted.remove(path),
                _ => changed.insert(path.to_owned()),
            };
        }
        for round in 1.. {
            self.host.note(&format!(
                "grading the reference, with {} of the test files that it changed put back",
                changed.len()
            ));
            self.judge.requirements.trusted = trusted.clone();
            let logs = log_folder(self.host, &format!("check-{round}"))?;
            let candidate =
                Candidate::new(self.base, Some(self.reference), WORKDIR.as_ref(), self.rooms, &logs);
            let (verdict, evidence) = self.judge.examine(&candidate)?;
            let Some(failure) = verdict.failure else { break };
            let Some(evidence) = evidence.filter(|_| !changed.is_empty()) else {
                return Err(unfit(
                    &format!("the reference does not meet the verdict: {}", failure.detail),
                    &logs,
                ));
            };
            let culprits =
                if round < MAX_ROUNDS { self.culprits(&evidence, &changed) } else { changed.clone() };
            changed.retain(|path| !culprits.contains(path));
            trusted.retain(|path| !culprits.contains(path));
        }
        Ok(())
    }

    /// The changed files that the failure points at; failing that, the changed helpers; failing that, all.
    fn culprits(
        &self,
        Evidence { build, plants, .. }: &Evidence,
        changed: &BTreeSet<PathBuf>,
    ) -> BTreeSet<PathBuf> {
        let missing = self.judge.missing_tests(build).filter(|_| build.run.ending.success());
        let tests = self.judge.unexpected_failures(build, plants).chain(missing);
        let blamed: BTreeSet<_> =
            tests.flat_map(|test| self.files.of_class(test).chain(self.files.declaring(test))).collect();
        let errors: Vec<_> = build.run.tail.lines().filter(|line| line.starts_with("[ERROR]")).collect();
        let fails_to_compile =
            |path: &Path| errors.iter().any(|line| line.contains(&format!("{WORKDIR}/{}:", path.display())));

        let named = |path: &&PathBuf| blamed.contains(path) || fails_to_compile(path);
        let helpers = |path: &&PathBuf| !self.judge.requirements.guarded.contains_key(*path);
        let choices: [&dyn Fn(&&PathBuf) -> bool; 2] = [&named, &helpers];
        let mut sets =
            choices.into_iter().map(|choice| changed.iter().filter(choice).cloned().collect::<BTreeSet<_>>());
        sets.find(|set| !set.is_empty()).unwrap_or_else(|| changed.clone())
    }
}

fn log_folder(host: &dyn Host, name: &str) -> Result<PathBuf, Fault> {
    let folder = host.logs().join(name);
    fs::create_dir_all(&folder).map_err(Fault::file("create", &folder))?;
    Ok(folder)
}

fn unfit(why: &str, logs: &Path) -> Fault {
    let (why, logs) = (printable(why), logs.display());
    let advice =
        "If a download was refused, `examroom audit` names it, and a registry rule in --policy allows it.";
    Fault::new(FaultKind::BrokenTask, format_args!("{why}\nMaven's log is in {logs}. {advice}"))
}
