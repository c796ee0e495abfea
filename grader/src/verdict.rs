//! What grading concludes.

use std::collections::BTreeMap;
use std::fmt::Display;

use examroom_sandbox::{Ending, Limit};
use serde::{Deserialize, Serialize};

/// The key of the main reward.
const REWARD: &str = "reward";
/// The one check of a refusal.
const PATCH: &str = "patch";

/// A patch's grade.
#[derive(Clone, Debug)]
pub struct Verdict {
    /// Who decided.
    pub kind: VerdictKind,
    /// Rewards by name.
    pub rewards: BTreeMap<String, f64>,
    /// Why it did not pass; `None` is a pass.
    pub failure: Option<Failure>,
    /// The checks behind it.
    pub checks: Vec<Check>,
}

/// How far a verdict can be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum VerdictKind {
    /// examroom judged the evidence, outside the room that ran the patch.
    Evidence,
    /// The task's own `test.sh` wrote the reward, in the room that ran the patch.
    TaskScript,
}

/// Why a patch failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    /// The typed reason.
    pub reason: Reason,
    /// The particulars. They may quote the patch, so treat them as hostile text.
    pub detail: String,
}

/// The typed reason of a `failed` trial.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    /// Nothing was changed.
    EmptyPatch,
    /// The work could not be frozen within the limits, or the patch does not apply.
    BadPatch,
    /// A required test was deleted, disabled or emptied, or the tests were kept from running.
    Tampered,
    /// The project does not build.
    BuildFailed,
    /// A test fails.
    TestsFailed,
    /// The project builds, but not for what the task asks.
    WrongTarget,
    /// The change is not the one that the task names.
    WrongChange,
    /// The project uses more deprecated or internal interfaces than the task allows.
    DeprecatedApi,
    /// A dependency is older than the task asks.
    OutdatedDependency,
    /// Code that the reference keeps is gone.
    CodeRemoved,
    /// The tests reach less of the code than they did.
    CoverageDropped,
    /// The tests notice fewer faults than they did.
    TestsWeakened,
    /// What could be measured on the reference could not on the patch.
    NotMeasurable,
    /// Grading ran out of time.
    Timeout,
    /// Grading reached another limit.
    LimitExceeded,
    /// The task's script left no readable reward.
    NoReward,
    /// The task's script gave less than 1.
    LowReward,
    /// After the earlier work, a step could not begin.
    NotReady,
}

/// One named finding.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Check {
    /// What was checked.
    pub name: String,
    /// `None` if it was not measured.
    pub passed: Option<bool>,
    /// What was seen.
    pub message: String,
}

impl Verdict {
    /// A reward of 1, or of 0 if there is a failure.
    pub fn binary(kind: VerdictKind, failure: Option<Failure>, checks: Vec<Check>) -> Self {
        let reward = if failure.is_none() { 1.0 } else { 0.0 };
        Self { kind, rewards: [(REWARD.into(), reward)].into(), failure, checks }
    }

    /// A zero that needed no room to decide.
    pub fn refused(failure: Failure) -> Self {
        let check = Check::new(PATCH, false, &failure.detail);
        Self::binary(VerdictKind::Evidence, Some(failure), vec![check])
    }

    /// Whether it is such a zero.
    pub fn is_refusal(&self) -> bool {
        matches!(&self.checks[..], [only] if only.name == PATCH)
    }

    /// Adds a score beside the reward, unless that is the mean of them all and would change.
    pub fn add_score(&mut self, name: &str, score: f64) {
        if self.rewards.contains_key(REWARD) {
            self.rewards.insert(name.into(), score);
        }
    }

    /// The reward named `reward`, or else the mean of them all.
    pub fn reward(&self) -> f64 {
        let mean = || self.rewards.values().map(|value| value / self.rewards.len() as f64).sum();
        self.rewards.get(REWARD).copied().unwrap_or_else(mean)
    }
}

impl Failure {
    /// A failure with its particulars.
    pub fn new(reason: Reason, detail: impl Display) -> Self {
        Self { reason, detail: detail.to_string() }
    }

    /// The failure of a stage that a limit ended, if one did.
    pub fn of_limit(what: &str, ending: &Ending) -> Option<Self> {
        let Ending::Limit { limit } = ending else { return None };
        let reason = if *limit == Limit::Time { Reason::Timeout } else { Reason::LimitExceeded };
        Some(Self::new(reason, format_args!("{what} {ending}")))
    }
}

impl Check {
    /// A check that was measured.
    pub fn new(name: &str, passed: bool, message: impl Display) -> Self {
        Self { name: name.into(), passed: Some(passed), message: message.to_string() }
    }

    /// A check that an earlier failure kept from being made.
    pub fn unmeasured(name: &str) -> Self {
        Self { name: name.into(), passed: None, message: "not measured".into() }
    }
}
