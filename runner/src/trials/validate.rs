//! `examroom validate`: whether a task can tell good work from bad.

use std::fs;
use std::path::{Path, PathBuf};

use examroom_grader::{Candidate, Check, Fault, FaultKind, Reason};
use examroom_sandbox::interrupt;

use super::blame::gave_no_answer;
use super::exam::Grading;
use super::{Agent, Exam, Submission, Trial};
use crate::Outcome;
use crate::record::Recorder;
use crate::rooms::{ProxiedRooms, Role};

/// One thing that must hold of a valid task.
#[derive(Clone, Debug)]
pub struct Finding {
    /// `base`, `reference`, or a control's name.
    pub subject: String,
    /// Whether it holds.
    pub holds: bool,
    /// What was seen, which may be hostile text.
    pub detail: String,
    /// The folder with its logs.
    pub record: Option<PathBuf>,
    /// What kept it from being checked, if something did.
    pub error: Option<FaultKind>,
}

/// Checks that the base is green, the reference passes, and `nop` and each `controls/*.patch` fail.
/// Each finding is reported as it is made, with its record under `out`.
pub fn validate(
    exam: &Exam,
    out: &Path,
    report: &mut dyn FnMut(Finding) -> Result<(), Fault>,
) -> Result<(), Fault> {
    interrupt::watch().map_err(Fault::host)?;
    let exam = &exam.ready()?;
    let base = check_base(exam, &out.join("base"))?;
    let (holds, detail) = (base.passed == Some(true), base.message);
    report(Finding { subject: "base".into(), holds, detail, record: Some(out.join("base")), error: None })?;
    validate_verdicts(exam, out, report)
}

/// All of [`validate`] but its check of the base.
pub(crate) fn validate_verdicts(
    exam: &Exam,
    out: &Path,
    report: &mut dyn FnMut(Finding) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let exam = &exam.ready()?;
    report(match exam.task.solution() {
        Some(_) => {
            Finding::of("reference", exam.attempt(&Agent::Oracle, &out.join("reference"))?, |outcome| {
                *outcome == Outcome::Passed
            })
        }
        None => Finding {
            subject: "reference".into(),
            holds: false,
            detail: "there is no solution/solve.sh, which a manifest's `solution` also gives".into(),
            record: None,
            error: None,
        },
    })?;

    // A control that does not even apply shows nothing about the tests.
    let fails =
        |outcome: &Outcome| matches!(outcome, Outcome::Failed { reason, .. } if *reason != Reason::BadPatch);
    report(Finding::of("control nop", exam.attempt(&Agent::Nop, &out.join("nop"))?, fails))?;
    let entries = fs::read_dir(exam.task.dir.join("controls")).into_iter().flatten().flatten();
    let mut controls: Vec<_> = entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()))
        .map(|entry| entry.path())
        .collect();
    controls.retain(|path| path.extension().is_some_and(|it| it == "patch" || it == "diff" || it == "tar"));
    controls.sort();
    for patch in controls {
        let name = patch.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let trial = exam.grade(&Submission::Patch(patch), &out.join("controls").join(&name))?;
        report(Finding::of(&format!("control {name}"), trial, fails))?;
    }
    Ok(())
}

fn check_base(exam: &Exam, out: &Path) -> Result<Check, Fault> {
    let recorder = Recorder::create(out, &exam.harness.folders)?;
    let Grading::Suite(examiner) = &*exam.grading else {
        let verdict = exam.grade_once(None, &recorder)?.verdict;
        return Ok(match &verdict.failure {
            None if exam.steps.len() > 1 => Check::new("base", true, "the first step's tests run"),
            None => Check::new("base", false, "it passes with no change, so the tests check nothing"),
            Some(failure) if gave_no_answer(failure) => Check::new("base", false, &failure.detail),
            Some(_) => Check::new("base", true, format_args!("the tests run, and give {}", verdict.reward())),
        });
    };
    let setting = exam.harness.setting(Some(examiner.base_policy()))?;
    let (rooms, logs) =
        (ProxiedRooms { setting, ..exam.rooms(Role::Grading, &recorder.audit) }, recorder.path("verifier"));
    examiner.check_base(&Candidate::new(exam.base()?, None, &exam.task.workdir, &rooms, &logs))
}

impl Finding {
    pub(super) fn of(subject: &str, trial: Trial, expected: impl Fn(&Outcome) -> bool) -> Self {
        Self {
            subject: subject.into(),
            holds: expected(&trial.result.outcome),
            detail: trial.result.outcome.to_string(),
            record: Some(trial.folder.path().to_owned()),
            error: match trial.result.outcome {
                Outcome::Error { reason, .. } => Some(reason),
                _ => None,
            },
        }
    }
}
