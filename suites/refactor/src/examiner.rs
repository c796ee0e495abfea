//! Runs a task's stages, and makes a verdict of them.

use std::collections::BTreeMap;

use examroom_suite::{
    Candidate, Check, Examiner, Failure, Fault, FaultKind, Gate, Judge, PythonWish, Reason, Task, Verdict,
    VerdictKind, given,
};
use serde_json::{Value, json};

use crate::expression;
use crate::plan::{self, Plan, Step};
use crate::scene::{Scene, Sitting};
use crate::stages::{Needs, Outcome};

const REPORT: &str = "stages.json";
const PUBLISHED: &str = "published";

pub(crate) struct PlanExaminer {
    task: Task,
    plan: Plan,
    steps: Vec<Step>,
    needs: Needs,
}

type Ran<'a> = (&'a Step, Outcome);

impl PlanExaminer {
    pub(crate) fn open(task: &Task) -> Result<Self, Fault> {
        let (plan, steps) = Plan::read(task)?;
        let mut needs = Needs::default();
        steps.iter().for_each(|step| step.preset.ask(&mut needs));
        Ok(Self { task: task.clone(), plan, steps, needs })
    }

    fn measure_base(&self, base: &Candidate, is_fresh: bool) -> Result<(), Fault> {
        let sitting = Sitting::new(&self.task, base, is_fresh);
        self.steps
            .iter()
            .try_for_each(|step| step.preset.admit(Scene { sitting: &sitting, stage: &step.name }))
    }

    fn report(&self, capture: &[Ran], verify: &[Ran], passed: bool) -> Value {
        let describe = |stages: &[Ran]| {
            Value::from_iter(stages.iter().map(|(step, Outcome { failure, message, log, outputs })| {
                let reason = failure.map(|(name, _)| name);
                json!({
                    "name": step.name, "ok": failure.is_none(), "reason": reason,
                    "message": message, "log": log, "outputs": outputs,
                })
            }))
        };
        let failed = first_failure(verify).filter(|_| !passed);
        let counts = verify.iter().map(|(_, it)| &it.outputs).find(|it| it["tests_total"].is_u64());
        json!({
            "format_version": plan::VERSION,
            "benchmark": self.plan.benchmark,
            "task_key": self.plan.task_key,
            "facets": self.plan.facets,
            "passed": passed,
            "reason": failed.and_then(|(_, outcome)| outcome.failure).map(|(name, _)| name),
            "failed_stage": failed.map(|(step, _)| &step.name),
            "stages_passed": verify.iter().filter(|(_, outcome)| outcome.failure.is_none()).count(),
            "stages_total": verify.len(),
            "tests_passed": counts.map(|it| &it["tests_passed"]),
            "tests_total": counts.map(|it| &it["tests_total"]),
            "disagreement": disagreement(verify),
            "capture": describe(capture),
            "verify": describe(verify),
        })
    }
}

impl Judge for PlanExaminer {
    fn judge(&self, candidate: &Candidate) -> Result<Verdict, Fault> {
        let sitting = Sitting::new(&self.task, candidate, false);
        let run = |step: &Step| step.preset.run(Scene { sitting: &sitting, stage: &step.name });
        let (mut capture, mut verify) = (Vec::new(), Vec::new());
        for step in self.steps.iter().filter(|step| step.is_verify) {
            verify.push((step, run(step)?));
        }
        for step in self.steps.iter().filter(|step| !step.is_verify && candidate.extras().scores) {
            let outcome = run(step).or_else(|fault| match fault.kind {
                FaultKind::Interrupted => Err(fault),
                _ => Ok(Outcome::unmeasured(fault)),
            });
            capture.push((step, outcome?));
        }

        let oks = BTreeMap::from_iter(verify.iter().map(|(step, it)| (&*step.name, it.failure.is_none())));
        let is_changed = !Scene { sitting: &sitting, stage: "" }.is_untouched();
        let holds =
            |text: &str| expression::holds(text, &oks).map(|it| it && is_changed).map_err(Fault::input);
        let passed = holds(&self.plan.passed)?;
        given::write_json(&candidate.logs().join(REPORT), &self.report(&capture, &verify, passed))?;

        let checks =
            verify.iter().map(|(step, it)| Check::new(&step.name, it.failure.is_none(), &it.message));
        let failure = (!passed).then(|| failure(&verify, &self.plan.passed));
        let mut verdict = Verdict::binary(VerdictKind::Evidence, failure, checks.collect());
        if let Some(published) = self.plan.published.as_ref().filter(|_| candidate.extras().scores) {
            verdict.rewards.insert(PUBLISHED.into(), holds(published)?.into());
        }
        Ok(verdict)
    }

    fn sees_empty_patches(&self) -> bool {
        true
    }

    fn scores(&self) -> Vec<&'static str> {
        self.plan.published.iter().map(|_| PUBLISHED).collect()
    }
}

impl Examiner for PlanExaminer {
    /// The locale and the time zone are fixed, so that verdicts travel.
    fn policy(&self) -> String {
        let (presets, toolchains, file) =
            (json!(self.needs.presets), json!(self.needs.toolchains), plan::FILE);
        format!(
            "version = 1\nextends = {presets}\ntoolchains = {toolchains}\nleak.ignore = ['{file}']\n\
             environment.set = {{ TZ = 'UTC', LANG = 'C.UTF-8', LC_ALL = 'C.UTF-8' }}\n"
        )
    }

    fn python(&self) -> Option<&PythonWish> {
        self.needs.python.as_ref()
    }

    fn ignore(&self) -> Vec<String> {
        self.plan.ignore.clone()
    }

    fn base_policy(&self) -> String {
        self.policy()
    }

    fn check_base(&self, base: &Candidate) -> Result<Check, Fault> {
        match self.measure_base(base, true) {
            Ok(()) => Ok(Check::new("base", true, "each stage has its baseline")),
            Err(fault) if fault.kind == FaultKind::BrokenTask => Ok(Check::new("base", false, fault)),
            Err(fault) => Err(fault),
        }
    }

    fn needs_commit(&self) -> bool {
        self.needs.commit
    }

    fn gate(&self) -> Option<&dyn Gate> {
        Some(self)
    }
}

impl Gate for PlanExaminer {
    fn admit(&self, base: &Candidate) -> Result<(), Fault> {
        self.measure_base(base, false)
    }
}

fn first_failure<'a>(verify: &'a [Ran<'a>]) -> Option<&'a Ran<'a>> {
    verify.iter().find(|(_, outcome)| outcome.failure.is_some())
}

fn failure(verify: &[Ran], expression: &str) -> Failure {
    let Some((step, Outcome { failure: Some((name, reason)), message, .. })) = first_failure(verify) else {
        return Failure::new(Reason::LowReward, format_args!("`{expression}` does not hold"));
    };
    let remark = disagreement(verify).map(|it| format!(" ({it})")).unwrap_or_default();
    Failure::new(*reason, format_args!("{name} in {}: {message}{remark}", step.name))
}

/// The detector and the build are independent, so each can pass without the other.
fn disagreement(verify: &[Ran]) -> Option<&'static str> {
    let ok = |output: &str| {
        Some(verify.iter().find(|(_, it)| it.outputs.get(output).is_some())?.1.failure.is_none())
    };
    match (ok("detected")?, ok("runs_tests")?) {
        (true, false) => Some("the refactoring is found, but the build does not pass"),
        (false, true) => Some("the build passes, but the refactoring is not found"),
        _ => None,
    }
}
