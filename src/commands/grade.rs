//! `examroom grade` and `examroom validate`.

use std::fs;

use examroom_grader::{Fault, Reason, Task};
use examroom_policies::printable;
use examroom_runner::{Exam, Finding, Outcome, Submission, SuiteHost};
use examroom_suite::{Format, SavedWork};

use super::eval::reward;
use super::{DONE, FAILED, harness};
use crate::SUITES;
use crate::cli::{GradeFlags, ValidateFlags};
use crate::terminal::{note, say};

pub(super) fn grade(flags: GradeFlags) -> Result<u8, Fault> {
    let GradeFlags { task, patch, candidate, output, .. } = &flags;
    let work = SavedWork {
        task: task.clone(),
        patch: patch.clone(),
        candidate: candidate.clone(),
        output: output.clone(),
    };
    let submission = flags.patch.map(Submission::Patch).or(flags.candidate.map(Submission::Tree));
    let submission = submission.ok_or_else(|| Fault::input("give --patch or --candidate"))?;
    let mut harness = harness(&flags.room)?;
    flags.scoring.apply(&mut harness)?;
    let out = flags.out.unwrap_or_else(|| harness.folders().new_run());
    if let Some(format) = formats().find(|format| format.claims(&work)) {
        let passed = format.grade(&work, &SuiteHost::at(&harness, &out)?)?;
        return Ok(if flags.require_pass && !passed { FAILED } else { DONE });
    }
    let trial = Exam::open(&harness, &flags.task)?.grade(&submission, &out)?;
    if let Some(output) = &flags.output {
        let copied = fs::read(trial.folder.result_path()).and_then(|json| fs::write(output, json));
        copied.map_err(Fault::file("write", output))?;
    }
    note(&format!("the record is in {}", out.display()));
    if let Outcome::Error { reason, detail } = trial.result.outcome {
        return Err(Fault::new(reason, detail));
    }
    say(format_args!("reward {}, {}", reward(&trial.result), printable(&trial.result.outcome.to_string())))?;
    match trial.result.outcome {
        Outcome::Failed { reason: Reason::BadPatch, detail } => Err(Fault::input(detail)),
        Outcome::Failed { .. } if flags.require_pass => Ok(FAILED),
        _ => Ok(DONE),
    }
}

pub(super) fn validate(flags: &ValidateFlags) -> Result<u8, Fault> {
    let mut harness = harness(&flags.room)?;
    harness.measure_reward_only();
    let (mut exams, mut others) = (Vec::new(), Vec::new());
    for path in &flags.tasks {
        let found =
            Vec::from_iter(formats().flat_map(|it| it.find(path).into_iter().map(move |dir| (it, dir))));
        let own =
            Task::find(path).or_else(|fault| if found.is_empty() { Err(fault) } else { Ok(Vec::new()) })?;
        others.extend(found);
        for dir in own {
            exams.push(Exam::open(&harness, &dir)?);
        }
    }
    let mut all_valid = true;
    for exam in exams {
        let name = printable(&exam.task().name).into_owned();
        let mut valid = true;
        examroom_runner::validate(&exam, &harness.folders().new_run(), &mut |finding| {
            valid &= finding.holds;
            say_finding(&format!("{name}: "), finding)
        })?;
        say(format_args!("{name} is {}", if valid { "valid" } else { "not valid" }))?;
        all_valid &= valid;
    }
    for (format, dir) in others {
        all_valid &= format.validate(&dir, &SuiteHost::new(&harness)?)?;
    }
    Ok(if all_valid { DONE } else { FAILED })
}

fn formats() -> impl Iterator<Item = &'static dyn Format> {
    SUITES.iter().filter_map(|suite| suite.format())
}

/// `lead` must be printable.
pub(super) fn say_finding(lead: &str, finding: Finding) -> Result<(), Fault> {
    let Finding { subject, holds, detail, record, .. } = finding;
    let logs =
        record.filter(|_| !holds).map(|record| format!(" (see {})", record.display())).unwrap_or_default();
    let mark = if holds { "ok " } else { "BAD" };
    say(format_args!("{mark}  {lead}{}", printable(&format!("{subject}: {detail}{logs}"))))
}
