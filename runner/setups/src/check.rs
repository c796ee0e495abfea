//! The self-check. All that reaches the agent is chosen here by a reason code, so a patch cannot make the
//! room that grades it say anything.

use std::path::Path;

use examroom_grader::Reason;
use examroom_suite::ToolSpec;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Aid, Setup, SetupRecord};

/// Which checks a self-check runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckKind {
    /// Those that the task makes public.
    Public,
    /// The very ones that decide the verdict.
    Real,
}

/// A trial's self-checks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SelfCheckRecord {
    /// What they ran.
    pub checks: CheckKind,
    /// How many the agent was allowed.
    pub limit: u32,
    /// Those that ran, in order.
    pub attempts: Vec<CheckAttempt>,
    /// Calls beyond the limit.
    pub refused: u64,
}

/// One self-check.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckAttempt {
    /// The work that was checked, if it could be frozen.
    pub patch_sha256: Option<String>,
    /// Why it failed.
    pub reason: Option<Reason>,
    /// Why it could not be checked. With neither, it passed.
    pub error: Option<String>,
}

/// Counts attempts, and has `G` freeze and grade the work. `G` gets the attempt's number, from 1.
pub struct SelfCheck<G> {
    record: SelfCheckRecord,
    grade: G,
}

impl<G: FnMut(usize) -> CheckAttempt> SelfCheck<G> {
    /// One that allows `limit` attempts.
    pub fn new(checks: CheckKind, limit: u32, grade: G) -> Self {
        Self { record: SelfCheckRecord { checks, limit, attempts: Vec::new(), refused: 0 }, grade }
    }
}

impl<G: FnMut(usize) -> CheckAttempt + Send> Aid for SelfCheck<G> {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: "self_check".into(),
            description: "Checks the workspace as it is now, elsewhere. It answers PASS, or names the stage \
                          that failed. Attempts are limited."
                .into(),
            parameters: json!({ "type": "object", "properties": {}, "additionalProperties": false }),
        }
    }

    fn read_words(&self, _: &Path, words: &[&str]) -> Result<Value, String> {
        words.is_empty().then(|| json!({})).ok_or("It takes no arguments, and each run is an attempt.".into())
    }

    fn answer(&mut self, _: &Value) -> Result<String, String> {
        let (number, limit) = (self.record.attempts.len() + 1, self.record.limit as usize);
        if number > limit {
            self.record.refused += 1;
            return Ok(failed("attempt_limit", "attempt_limit", "No attempt is left. Finish without it."));
        }
        let attempt = (self.grade)(number);
        let verdict = match (&attempt.error, attempt.reason) {
            (Some(_), _) => {
                "UNAVAILABLE\nThe checks could not be run, which says nothing about your work.".into()
            }
            (None, Some(reason)) => advice(reason),
            (None, None) => "PASS".into(),
        };
        self.record.attempts.push(attempt);
        Ok(format!("{verdict}\nATTEMPTS_LEFT: {}", limit - number))
    }

    fn record(&self) -> SetupRecord {
        let uses = self.record.attempts.len() as u64;
        SetupRecord { self_check: Some(self.record.clone()), ..SetupRecord::new(Setup::SelfCheck, uses) }
    }
}

fn advice(reason: Reason) -> String {
    let (stage, hint) = match reason {
        Reason::EmptyPatch => ("patch", "Nothing is changed yet. Edit the files in the workspace."),
        Reason::BadPatch => {
            ("patch", "The work is not a usable patch. Remove huge files and stop what writes.")
        }
        Reason::Tampered => ("integrity", "Every existing test must stay, enabled and unweakened, and run."),
        Reason::BuildFailed => ("build", "Build the project yourself, and fix the first error."),
        Reason::WrongTarget => ("build", "It builds, but not for the target that the task names."),
        Reason::WrongChange => ("change", "Make exactly the change that the task names, where it names it."),
        Reason::TestsFailed => ("tests", "Run the tests yourself, and fix the code that they exercise."),
        Reason::LowReward => ("tests", "Compare the behaviour with each thing that the task asks for."),
        Reason::DeprecatedApi => ("quality", "Replace the uses of deprecated and internal interfaces."),
        Reason::OutdatedDependency => {
            ("quality", "Raise the dependencies to the versions that the task asks for.")
        }
        Reason::CodeRemoved => ("integrity", "Keep the project's code, and build all of it."),
        Reason::CoverageDropped | Reason::TestsWeakened => {
            ("quality", "The tests must check as much as they did.")
        }
        Reason::NotReady | Reason::NoReward | Reason::NotMeasurable => {
            ("tests", "The checks could not finish. See that the project still starts.")
        }
        Reason::Timeout => ("limits", "The checks ran out of time. Look for a hang or an endless loop."),
        Reason::LimitExceeded => ("limits", "The checks used too much memory, disk or output."),
    };
    failed(stage, json!(reason).as_str().unwrap_or_default(), hint)
}

fn failed(stage: &str, reason: &str, hint: &str) -> String {
    format!("FAILED\nFAILED_STAGE: {stage}\nREASON: {reason}\nFIX_GUIDANCE: {hint}")
}
