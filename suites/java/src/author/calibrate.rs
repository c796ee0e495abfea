//! Builds both sides of a migration, and derives requirements that the reference itself meets.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use examroom_suite::trees::{Patch, Tree};
use examroom_suite::{Candidate, Fault, FaultKind, printable};
use serde::{Deserialize, Serialize};

use super::bundle::Origin;
use super::quality::Marks;
use super::runs::Runs;
use super::test_files::TestFiles;
use super::{Tier, Workshop, check_registries};
use crate::build::Build;
use crate::measure::{Evidence, Rig, Unreached};
use crate::project::modules;
use crate::reports::{Results, split};
use crate::requirements::{Gates, Requirements, VERSION};
use crate::text::some_of;
use crate::{SOURCE_JDK, TARGET_JDK};

/// What Maven says of failures that neither a plant nor JaCoCo can cause.
const OWN_FAULTS: [&str; 4] =
    ["Could not resolve", "Non-resolvable", "Non-parseable", ":compile (default-compile)"];

/// A migration to measure.
pub(crate) struct Subject<'a> {
    /// The base's files, with one commit.
    pub(crate) base: &'a Path,
    pub(crate) reference: Option<&'a Patch>,
    /// All that its authors changed, if the reference is only a part of that.
    pub(crate) range: Option<&'a Patch>,
    pub(crate) origin: &'a Origin,
    pub(crate) logs: &'a Path,
    /// What its notes begin with.
    pub(crate) label: &'a str,
    /// Whether a test may always fail, if it is no test that the reference breaks.
    pub(crate) sets_aside_failures: bool,
}

/// How far each side got, which is known even if no task comes of them.
#[derive(Debug, Default)]
pub(crate) struct Tallies {
    pub(crate) base: Option<Tally>,
    pub(crate) reference: Option<Tally>,
    /// That the whole range passes, or why it cannot.
    pub(crate) range: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Tally {
    pub(crate) executed: u64,
    skipped: u64,
    failed: u64,
    pub(super) coverage: Option<f64>,
    detail: String,
}

pub(super) struct Calibration<'a> {
    pub(super) workshop: &'a Workshop<'a>,
    pub(super) subject: &'a Subject<'a>,
    pub(super) files: TestFiles,
    pub(super) requirements: Requirements,
}

impl Workshop<'_> {
    /// A migration that cannot be a task is [`FaultKind::BrokenTask`], with the ledger's reason as its first line.
    pub(crate) fn calibrate(&self, subject: &Subject, tallies: &mut Tallies) -> Result<Requirements, Fault> {
        let tree = Tree::open_as_is(subject.base)?;
        let gates = Gates {
            plants_probe: true,
            test_count: subject.origin.facts.tests.and_then(|count| count.try_into().ok()),
            versions: self.table.clone(),
            ..Gates::default()
        };
        let requirements = Requirements {
            version: VERSION,
            source_jdk: SOURCE_JDK,
            target_jdk: TARGET_JDK,
            modules: modules(&tree)?.into_iter().collect(),
            gates: Some(gates),
            ..Requirements::default()
        };
        let mut calibration =
            Calibration { workshop: self, subject, files: TestFiles::read(&tree)?, requirements };
        calibration.measure(tallies)?;
        calibration.gates().needs_latest = self.options.tier == Tier::Maximal;
        Ok(calibration.requirements)
    }
}

impl Calibration<'_> {
    fn measure(&mut self, tallies: &mut Tallies) -> Result<(), Fault> {
        let (workshop, Subject { base, reference, range, logs, .. }) = (self.workshop, self.subject);
        let [base_logs, reference_logs, range_logs] =
            ["base", "reference", "range"].map(|name| logs.join(name));
        let old = workshop.candidate(base, None, &base_logs)?;
        self.note(format_args!("building the base on JDK {SOURCE_JDK}"));
        let first = self.settle(&old, &mut tallies.base)?;
        let mut before = Runs(vec![first.build.tests.clone()]);
        self.repeat(&old, &mut before, workshop.options.runs)?;
        self.set_aside("base commit", &before, &base_logs, self.subject.sets_aside_failures)?;
        let base_marks = self.marks(&old, &first, &mut tallies.base)?;
        self.requirements.plant_beside =
            self.files.places_to_plant(before.passing(), &self.requirements.modules);
        if reference.is_none() {
            self.settle(&old, &mut None)?;
            self.require(&before, &before, &base_logs)?;
            return self.set_gates(&[&old], [&base_marks, &base_marks]);
        }

        self.gates().probe_beside = base_marks.places_to_probe();
        let (of_base, new) =
            (self.requirements.clone(), workshop.candidate(base, *reference, &reference_logs)?);
        self.note(format_args!("building the reference on JDK {TARGET_JDK}"));
        let marks = self.admit(&new, &before, &mut tallies.reference, false)?;
        if range.is_none() {
            return self.set_gates(&[&old, &new], [&base_marks, &marks]);
        }

        self.note("building the whole range, which must pass too if it can");
        let whole = workshop.candidate(base, *range, &range_logs)?;
        let of_reference = std::mem::replace(&mut self.requirements, of_base);
        let admitted = self.admit(&whole, &before, &mut None, true);
        let of_range = std::mem::replace(&mut self.requirements, of_reference);
        match admitted {
            Ok(other) => {
                self.requirements.loosen(of_range);
                tallies.range = Some("passes".into());
                self.set_gates(&[&old, &new, &whole], [&base_marks, &marks.weakest(other)])
            }
            Err(fault) if fault.kind == FaultKind::BrokenTask => {
                tallies.range = fault.message.lines().next().map(Into::into);
                self.set_gates(&[&old, &new], [&base_marks, &marks])
            }
            Err(fault) => Err(fault),
        }
    }

    /// Derives requirements that this migration meets.
    fn admit<'c>(
        &mut self,
        side: &'c Candidate<'c>,
        before: &Runs,
        tally: &mut Option<Tally>,
        is_range: bool,
    ) -> Result<Marks, Fault> {
        let bench = side.bench()?;
        let is_kept = |path: &PathBuf| bench.tree().read_prefix(path, 0).is_ok_and(|it| it.is_some());
        self.requirements.plant_beside.retain(is_kept);
        self.gates().probe_beside.retain(is_kept);
        let mut after = Runs(vec![own_tests(&self.settle(side, tally)?)]);
        // The verdict on it is one more run. A failure is believed only when it comes again.
        let is_failing = after.failing().difference(&self.requirements.set_aside).next().is_some();
        let runs = (self.workshop.options.runs - 1).max(if is_failing { 2 } else { 1 });
        self.repeat(side, &mut after, if is_range { 1 } else { runs })?;
        if let Some(broken) = some_of(after.failing().iter().filter(|test| before.passes(test) > 0)) {
            return Err(own_tests_fail("golden migration", &after, &broken, side.logs()));
        }
        self.set_aside(
            "golden migration",
            &after,
            side.logs(),
            is_range || self.subject.sets_aside_failures,
        )?;
        self.require(before, &after, side.logs())?;
        let evidence = self.trust_tests(side, &bench)?;
        self.gates().classes_agree = evidence.misfits.is_empty();
        self.marks(side, &evidence, tally)
    }

    /// Builds a side, and gives up whatever of ours it cannot bear: the agent, the probes, and then the plants.
    fn settle<'c>(
        &mut self,
        side: &'c Candidate<'c>,
        tally: &mut Option<Tally>,
    ) -> Result<Evidence<'c>, Fault> {
        let mut evidence = self.try_agent(side, "build")?;
        // A probe that is refused looks like any failure to compile.
        if evidence.build.fault().is_some() && !std::mem::take(&mut self.gates().probe_beside).is_empty() {
            evidence = self.try_agent(side, "build-without-main-probes")?;
        }
        while evidence.build.fault().is_some() && !evidence.plants.is_empty() && may_be_ours(&evidence.build)
        {
            let had_probes = std::mem::take(&mut self.gates().plants_probe);
            self.requirements.plant_beside.retain(|_| had_probes);
            evidence =
                self.build(side, if had_probes { "build-without-probes" } else { "build-without-plants" })?;
        }
        self.gates().coverage_apart |= !evidence.has_our_agent;
        let (total, fault) = (own_tests(&evidence).total(), evidence.build.fault());
        let (executed, detail) = (total.passed + total.failed, fault.clone().unwrap_or_default());
        *tally =
            Some(Tally { executed, skipped: total.skipped, failed: total.failed, coverage: None, detail });
        if let Some(why) = fault.or((executed == 0).then(|| "no test ran".into())) {
            let (name, jdk) =
                side.patch().map_or(("base commit", SOURCE_JDK), |_| ("golden migration", TARGET_JDK));
            return Err(unfit(format_args!("{name} does not test on JDK {jdk}: {why}"), side.logs()));
        }
        self.requirements.plant_beside =
            evidence.confirmed.iter().map(|plant| plant.beside.clone()).collect();
        Ok(evidence)
    }

    /// Builds a side, and gives up our JaCoCo agent if its trouble comes of that, as under a security manager.
    fn try_agent<'c>(&mut self, side: &'c Candidate<'c>, name: &str) -> Result<Evidence<'c>, Fault> {
        let evidence = self.build(side, name)?;
        let trouble = self.trouble(&evidence);
        if trouble == Default::default() || !evidence.has_our_agent || !may_be_ours(&evidence.build) {
            return Ok(evidence);
        }
        self.gates().coverage_apart = true;
        let plain = self.build(side, &format!("{name}-without-jacoco"))?;
        let has_helped = self.trouble(&plain) != trouble;
        self.gates().coverage_apart = has_helped;
        Ok(if has_helped { plain } else { evidence })
    }

    /// Whether the build failed, and which tests did.
    fn trouble(&self, evidence: &Evidence) -> (bool, BTreeSet<String>) {
        let tests = own_tests(evidence);
        let failing = tests.failing().filter(|test| !self.requirements.set_aside.contains(*test));
        (evidence.build.fault().is_some(), failing.map(Into::into).collect())
    }

    fn repeat<'c>(&self, side: &'c Candidate<'c>, runs: &mut Runs, until: u8) -> Result<(), Fault> {
        for number in runs.0.len() + 1..=until.into() {
            let evidence = self.build(side, &format!("build-{number}"))?;
            if let Some(why) = evidence.build.fault() {
                return Err(unfit(format_args!("the build is flaky: in run {number}, {why}"), side.logs()));
            }
            runs.0.push(own_tests(&evidence));
        }
        Ok(())
    }

    fn build<'c>(&self, side: &'c Candidate<'c>, name: &str) -> Result<Evidence<'c>, Fault> {
        let evidence = self.rig(side).build(side.bench()?, name, Unreached::GiveUp)?;
        check_registries(side, &evidence.build).map(|()| evidence)
    }

    fn set_aside(&mut self, side: &str, runs: &Runs, logs: &Path, may_fail: bool) -> Result<(), Fault> {
        let failing = &runs.failing() - &self.requirements.set_aside;
        match some_of(&failing) {
            Some(named) if !may_fail => {
                return Err(own_tests_fail(side, runs, &named, logs));
            }
            Some(named) => {
                self.note(format_args!("set aside, since they fail with no patch to blame: {named}"))
            }
            None => {}
        }
        self.requirements.set_aside.extend(failing);
        self.set_aside_flaky(runs.flaky());
        Ok(())
    }

    pub(super) fn set_aside_flaky(&mut self, tests: BTreeSet<String>) {
        some_of(&tests).inspect(|named| self.note(format_args!("set aside as flaky: {named}")));
        self.requirements.required.retain(|test, _| !tests.contains(test));
        self.requirements.set_aside.extend(tests.iter().cloned());
        self.requirements.flaky.extend(tests);
    }

    fn require(&mut self, before: &Runs, after: &Runs, logs: &Path) -> Result<(), Fault> {
        let passes =
            before.passing().map(|test| (test.to_owned(), before.passes(test).min(after.passes(test))));
        self.requirements.required = passes.filter(|(_, runs)| *runs > 0).collect();
        if self.requirements.required.is_empty() {
            return Err(unfit("no test passes on both sides: nothing could check a migration", logs));
        }
        if self.requirements.plant_beside.is_empty() {
            self.note("warning: this build runs no planted test, so forged reports will not be noticed");
        }
        for test in self.requirements.required.keys() {
            for file in self.files.declaring(test) {
                self.requirements.guarded.entry(file.clone()).or_default().insert(split(test).1.into());
            }
        }
        Ok(())
    }

    pub(super) fn rig<'c>(&self, candidate: &'c Candidate<'c>) -> Rig<'_, 'c> {
        let (time, jacoco) = (Some(self.subject.origin.build_time()), self.workshop.jacoco.as_ref());
        Rig { candidate, requirements: &self.requirements, time, jacoco }
    }

    pub(super) fn gates(&mut self) -> &mut Gates {
        self.requirements.gates.get_or_insert_default()
    }

    pub(super) fn note(&self, message: impl Display) {
        self.workshop.host.note(&format!("{}{message}", self.subject.label));
    }
}

fn may_be_ours(build: &Build) -> bool {
    !OWN_FAULTS.iter().any(|words| build.run.tail.contains(words))
}

/// The results but for the plants'.
fn own_tests(Evidence { build, plants, .. }: &Evidence) -> Results {
    let mut tests = build.tests.clone();
    tests.0.retain(|test, _| !plants.iter().any(|plant| plant.owns(test)));
    tests
}

fn own_tests_fail(side: &str, runs: &Runs, named: &str, logs: &Path) -> Fault {
    let (failed, all) = (runs.failing().len(), runs.0.first().map_or(0, |tests| tests.0.len()));
    unfit(format_args!("{side}'s own tests fail ({failed} of {all}): {named}"), logs)
}

pub(super) fn unfit(why: impl Display, logs: &Path) -> Fault {
    let advice =
        "If a download was refused, `examroom audit` names it, and a registry rule in --policy allows it.";
    let (why, logs) = (printable(&why.to_string()).into_owned(), logs.display());
    Fault::new(FaultKind::BrokenTask, format_args!("{why}\nMaven's log is in {logs}. {advice}"))
}
