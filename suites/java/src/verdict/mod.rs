//! The verdict on a migration: the reward from `gates`, and beside it the scores of `paper`, `rubric` and `score`.

mod dependencies;
pub(crate) mod gates;
pub(crate) mod hooks;
mod paper;
pub(crate) mod rubric;
mod score;
mod sheet;

use std::fs;

use examroom_suite::trees::{ChangeKind, Tree};
use examroom_suite::{
    Candidate, Check, Examiner, Failure, Fault, FaultKind, Judge, Persona, Reason, Task, Verdict, VerdictKind,
};
use serde::Serialize;

use self::gates::TEST_CHECKS;
use self::paper::Paper;
use self::rubric::Criterion;
use self::score::Weights;
use self::sheet::{Sheet, check, unless_any};
use crate::agents;
use crate::build::Maven;
use crate::measure::{Evidence, Jacoco, Rig};
use crate::requirements::{Gates, Requirements};

pub(crate) struct MigrationExaminer {
    task: Task,
    requirements: Requirements,
    weights: Option<Weights>,
    /// Only a judge needs them.
    criteria: Result<Vec<Criterion>, Fault>,
}

impl MigrationExaminer {
    pub(crate) fn open(task: &Task) -> Result<Self, Fault> {
        let (requirements, weights) = (Requirements::read(task)?, Weights::read(task)?);
        Ok(Self { task: task.clone(), requirements, weights, criteria: rubric::read(task) })
    }

    fn jacoco(&self, candidate: &Candidate) -> Result<Option<Jacoco>, Fault> {
        let coverage = self.requirements.gates.as_ref().and_then(|gates| gates.coverage);
        coverage.map(|_| Jacoco::download(&*candidate.downloader()?)).transpose()
    }

    fn add_scores(
        &self,
        rig: Rig,
        gates: &Gates,
        sheet: &Sheet,
        evidence: Option<&Evidence>,
        verdict: &mut Verdict,
    ) -> Result<(), Fault> {
        let paper = Paper::of(rig, gates, evidence)?;
        verdict.checks.extend(paper.checks());
        let tiers = [("minimal", paper.minimal), ("maximal", paper.maximal)].into_iter();
        verdict
            .rewards
            .extend(tiers.filter_map(|(name, holds)| Some((name.into(), u8::from(holds?).into()))));
        if let Some(tests) =
            gates.generated.as_ref().filter(|it| !it.is_enforced && sheet.holds("build") == Some(true))
        {
            verdict.checks.push(check("generated_tests", Some(&gates::generated(rig, tests)?)));
        }
        let (Ok(rubric), Some(weights)) = (self.ask_council(rig.candidate, verdict)?, &self.weights) else {
            return Ok(());
        };

        let changes = || rig.candidate.patch().into_iter().flat_map(|patch| patch.changes());
        let outcomes = [
            paper.minimal,
            paper.maximal,
            sheet.holds("tests_intact"),
            Some(changes().all(|change| change != ("pom.xml".as_ref(), ChangeKind::Deleted))),
            Some(changes().next().is_some()),
            Some(TEST_CHECKS.iter().all(|check| sheet.holds(check) != Some(false))),
            sheet.holds("coverage_delta"),
            sheet.holds("mutation_delta"),
            sheet.holds("deprecation_count"),
        ];
        // Reports count for nothing unless the plants vouch for them.
        let believed = evidence.filter(|_| sheet.holds("planted_test") == Some(true));
        let missing = |it: &Evidence| {
            rig.missing_tests(&it.build).count() as f64 / self.requirements.required.len() as f64
        };
        let (score, working) = weights.score(outcomes, believed.map_or(0.0, |it| 1.0 - missing(it)), rubric);
        verdict.rewards.insert("weighted_score".into(), score);
        keep(rig.candidate, "weighted_score.json", &working)
    }

    /// The rubric's score, if it is asked for. The inner error is a judge's failure, which leaves the reward alone.
    fn ask_council(
        &self,
        candidate: &Candidate,
        verdict: &mut Verdict,
    ) -> Result<Result<Option<f64>, ()>, Fault> {
        let Some((council, patch)) = candidate.extras().council.zip(candidate.patch()) else {
            return Ok(Ok(None));
        };
        let patch = String::from_utf8_lossy(patch.as_bytes());
        match self.criteria.clone().and_then(|criteria| rubric::judge(council, &criteria, &patch)) {
            Ok(opinion) => {
                let seen = format_args!("{:.4} of its weight is earned", opinion.score);
                verdict.checks.push(Check::new("rubric", opinion.score >= 1.0, seen));
                verdict.rewards.insert("rubric".into(), opinion.score);
                keep(candidate, "rubric_score.json", &opinion).map(|()| Ok(Some(opinion.score)))
            }
            Err(fault) if fault.kind == FaultKind::Interrupted => Err(fault),
            Err(fault) => {
                verdict.checks.push(Check { name: "rubric".into(), passed: None, message: fault.message });
                Ok(Err(()))
            }
        }
    }
}

impl Judge for MigrationExaminer {
    fn judge(&self, candidate: &Candidate) -> Result<Verdict, Fault> {
        let (requirements, jacoco) = (&self.requirements, self.jacoco(candidate)?);
        let rig = Rig { candidate, requirements, time: self.task.verifier.time, jacoco: jacoco.as_ref() };
        let (sheet, evidence) = gates::examine(rig, "build")?;
        let mut verdict = Verdict::binary(VerdictKind::Evidence, sheet.failure(), sheet.checks().collect());
        match &requirements.gates {
            Some(gates) if candidate.extras().scores => {
                self.add_scores(rig, gates, &sheet, evidence.as_ref(), &mut verdict)?
            }
            _ => _ = self.ask_council(candidate, &mut verdict)?,
        }
        Ok(verdict)
    }

    fn scores(&self) -> Vec<&'static str> {
        let Some(gates) = &self.requirements.gates else { return Vec::new() };
        let names = [
            ("minimal", true),
            ("maximal", gates.versions.is_some()),
            ("weighted_score", self.weights.is_some()),
        ];
        names.into_iter().filter(|(_, is_measured)| *is_measured).map(|(name, _)| name).collect()
    }
}

impl Examiner for MigrationExaminer {
    fn policy(&self) -> String {
        self.requirements.tools(self.requirements.target_jdk).policy()
    }

    fn ignore(&self) -> Vec<String> {
        self.requirements
            .modules
            .iter()
            .map(|module| format!("/{}/", module.join("target").display()))
            .collect()
    }

    fn persona(&self, agent: &str) -> Result<Persona<'_>, Fault> {
        let table = self.requirements.gates.as_ref().and_then(|gates| gates.versions.as_ref());
        let workspace =
            self.task.workspace().ok_or_else(|| Fault::input("it has no environment/workspace"))?;
        agents::persona(agent, table, &Tree::open_as_is(&workspace)?)
    }

    fn base_policy(&self) -> String {
        self.requirements.tools(self.requirements.source_jdk).policy()
    }

    fn check_base(&self, candidate: &Candidate) -> Result<Check, Fault> {
        // So that a prefetch has it for an agent's self-check, which does not get the reference's downloads.
        self.jacoco(candidate)?;
        let (requirements, time) = (&self.requirements, self.task.verifier.time);
        let build = Maven::verify(time).build(&candidate.bench()?, "build.log")?;
        let (jdk, count) = (requirements.source_jdk, requirements.required.len());
        let seen = format_args!("it builds on JDK {jdk}, and all {count} required tests pass");
        let rig = Rig { candidate, requirements, time, jacoco: None };
        let finding = match build.fault() {
            Some(why) => Err(Failure::new(Reason::BuildFailed, why)),
            None => unless_any(
                Reason::TestsFailed,
                "required tests do not pass: ",
                rig.missing_tests(&build),
                seen,
            ),
        };
        Ok(check("base", Some(&finding)))
    }
}

fn keep(candidate: &Candidate, name: &str, value: &impl Serialize) -> Result<(), Fault> {
    let (path, json) =
        (candidate.logs().join(name), serde_json::to_string_pretty(value).map_err(Fault::host)?);
    fs::write(&path, json + "\n").map_err(Fault::file("write", &path))
}
