//! `result.json`: Harbor's trial result, with examroom's keys beside it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};

use examroom_grader::{Fault, FaultKind, Reason, Verdict, VerdictKind};
use examroom_policies::Policy;
use examroom_proxy::ChainHead;
use examroom_sandbox::trees::Frozen;
use examroom_sandbox::workspace::{Mode, Settled};
use examroom_sandbox::{Command, Ending, Stopped, Waiver};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use super::inputs::{Inputs, PolicyRecord};
use super::spending::{AgentResult, Times};
use super::steps::StepResult;
use crate::rooms::{Role, Setting};
use crate::trials::Granted;
use crate::{Earlier, Integrity, Untrusted};

pub(super) const FORMAT_VERSION: u32 = 1;

/// The record of one run or trial. What was not measured is `None`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunResult {
    pub(super) format_version: u32,
    /// How it came out.
    #[serde(flatten)]
    pub outcome: Outcome,
    /// Whether the agent's work is whole, and only its grading met an error.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_ungraded: bool,
    /// Who decided the reward.
    pub verdict_kind: Option<VerdictKind>,
    /// What the work changed in its image that could have made the verifier lie.
    pub untrusted: Option<Untrusted>,
    /// The id of the image that its rooms ran on.
    pub image: Option<String>,
    /// What tells it from any other.
    pub id: Uuid,
    /// The task's name, or `run`.
    pub task_name: String,
    trial_name: String,
    trial_uri: String,
    task_id: TaskPath,
    /// The digest of its task. It is empty if there is none.
    pub task_checksum: String,
    pub(crate) config: Config,
    pub(super) agent_info: AgentInfo,
    pub(super) agent_result: Option<AgentResult>,
    pub(super) verifier_result: Option<VerifierResult>,
    verifier_environment_mode: Option<String>,
    pub(super) exception_info: Option<ExceptionInfo>,
    /// When it began.
    pub started_at: Timestamp,
    finished_at: Option<Timestamp>,
    pub(super) environment_setup: Option<Span>,
    pub(crate) agent_execution: Option<Span>,
    pub(crate) verifier: Option<Span>,
    /// The main reward.
    pub reward: Option<f64>,
    /// Whether the agent looked for the answer, or could have had it.
    pub integrity: Option<Integrity>,
    /// How many changes the answer's fingerprint could recognise. None if there was no scan.
    pub answer_parts: Option<usize>,
    /// How the agent's command ended.
    pub ending: Option<Ending>,
    /// The calls to models, as the gateway saw them. `None` if the policy has no model rule.
    pub usage: Option<examroom_models::Totals>,
    /// The agent's setup, and whether it was used.
    pub setup: Option<examroom_setups::SetupRecord>,
    /// What the agent was given besides its model.
    pub treatment: Option<examroom_setups::TreatmentRecord>,
    /// What the native agent's loop did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub native: Option<examroom_native::Report>,
    /// How long each phase took.
    #[serde(default)]
    pub times: Times,
    /// The frozen patch.
    pub patch: Option<Frozen>,
    /// The hash of the artifacts that were frozen for the verifier.
    pub(crate) artifacts_sha256: Option<String>,
    /// What the task asked for beyond the policy, and what it got.
    pub(crate) granted: Option<Granted>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) step_results: Vec<StepResult>,
    /// A verdict that was reached in the agent's room, and is yet to be weighed.
    #[serde(skip)]
    pub(crate) settled: Option<Verdict>,
    /// The operator's tree that `examroom run` copied.
    pub workspace: Option<PathBuf>,
    /// How the agent's room got its tree.
    pub workspace_mode: Option<Mode>,
    /// What was done after a run in place.
    pub in_place: Option<Settled>,
    /// The folder of the run that this one went on from.
    pub continues: Option<PathBuf>,
    /// The trial whose patch this record grades again.
    pub regrades: Option<Earlier>,
    /// The protections that the operator gave up. With any, the result is not that of a sealed room.
    pub without: BTreeSet<Waiver>,
    #[serde(default)]
    policy: PolicyRecord,
    pub(super) inputs: Option<Inputs>,
    pub(super) rooms: Vec<RoomRecord>,
    pub(super) toolchains: BTreeMap<String, String>,
    /// The end of the audit log's hash chain.
    pub audit: Option<ChainHead>,
}

/// A run's status and its typed reason.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum Outcome {
    /// Not graded yet. Never found in a `result.json`.
    Pending,
    /// A command ran and its work was frozen. There is no task to grade it by.
    Completed,
    /// The patch earned a full reward.
    Passed,
    /// The patch did not.
    Failed {
        /// Why not.
        reason: Reason,
        /// The particulars, which are hostile text.
        detail: String,
    },
    /// Something other than the agent went wrong.
    Error {
        /// What did.
        reason: FaultKind,
        /// The cause and the fix.
        detail: String,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Config {
    task: TaskPath,
    pub(crate) agent: AgentConfig,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct AgentConfig {
    pub(crate) name: String,
    pub(crate) kwargs: BTreeMap<String, String>,
}

impl AgentConfig {
    /// As a record has it.
    pub(crate) fn redacted(mut self) -> Self {
        self.kwargs.values_mut().for_each(|value| *value = examroom_proxy::redact_argument(value));
        self
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Span {
    pub(crate) started_at: Timestamp,
    pub(crate) finished_at: Timestamp,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct TaskPath {
    path: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct AgentInfo {
    name: String,
    pub(super) version: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct VerifierResult {
    rewards: BTreeMap<String, f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct ExceptionInfo {
    exception_type: FaultKind,
    exception_message: String,
    exception_traceback: String,
    occurred_at: Timestamp,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct RoomRecord {
    role: String,
    #[serde(flatten)]
    room: Stopped,
}

impl RunResult {
    /// A run that begins now in `folder`. `source` is the task's folder, or the workspace.
    pub(crate) fn begin(
        folder: &Path,
        task_name: &str,
        source: &Path,
        checksum: &str,
        agent: AgentConfig,
    ) -> Self {
        let task = TaskPath { path: source.to_string_lossy().into_owned() };
        let id = Uuid::new_v4();
        let version = agent.kwargs.get("version").map_or(env!("CARGO_PKG_VERSION"), String::as_str);
        let short: String = task_name.rsplit('/').next().unwrap_or_default().chars().take(32).collect();
        Self {
            format_version: FORMAT_VERSION,
            outcome: Outcome::Pending,
            is_ungraded: false,
            verdict_kind: None,
            untrusted: None,
            image: None,
            id,
            task_name: task_name.into(),
            trial_name: format!("{short}__{:07x}", id.as_fields().0 >> 4),
            trial_uri: uri(folder),
            task_id: task.clone(),
            task_checksum: checksum.into(),
            agent_info: AgentInfo { name: agent.name.clone(), version: version.into() },
            config: Config { task, agent: agent.redacted() },
            verifier_result: None,
            verifier_environment_mode: None,
            exception_info: None,
            started_at: Timestamp::now(),
            finished_at: None,
            agent_result: None,
            environment_setup: None,
            agent_execution: None,
            verifier: None,
            reward: None,
            integrity: None,
            answer_parts: None,
            ending: None,
            usage: None,
            setup: None,
            treatment: None,
            native: None,
            times: Times::default(),
            patch: None,
            artifacts_sha256: None,
            granted: None,
            step_results: Vec::new(),
            settled: None,
            workspace: None,
            workspace_mode: None,
            in_place: None,
            continues: None,
            regrades: None,
            without: BTreeSet::new(),
            policy: PolicyRecord::default(),
            inputs: None,
            rooms: Vec::new(),
            toolchains: BTreeMap::new(),
            audit: None,
        }
    }

    pub(super) fn set_folder(&mut self, folder: &Path) {
        self.trial_uri = uri(folder);
    }

    /// The agent's name.
    pub fn agent(&self) -> &str {
        &self.agent_info.name
    }

    /// The agent's settings.
    pub fn options(&self) -> &BTreeMap<String, String> {
        &self.config.agent.kwargs
    }

    /// Its rewards by name, the main one as `reward`.
    pub(crate) fn rewards(&self) -> BTreeMap<String, f64> {
        let named = self.verifier_result.iter().flat_map(|result| result.rewards.clone());
        named.chain(self.reward.map(|reward| ("reward".into(), reward))).collect()
    }

    /// What `other` was graded with that this was not.
    pub fn differences(&self, other: &Self) -> Vec<&'static str> {
        let all = [
            (self.task_checksum != other.task_checksum, "another version of the task"),
            (self.policy != other.policy, "another policy"),
            (self.toolchains != other.toolchains, "other toolchains"),
            (self.image != other.image, "another image"),
        ];
        all.into_iter().filter_map(|(differs, what)| differs.then_some(what)).collect()
    }

    /// Where its task was, which may be any path.
    pub fn task_path(&self) -> &Path {
        self.task_id.path.as_ref()
    }

    /// Seconds from start to finish.
    pub fn seconds(&self) -> Option<f64> {
        Some(self.finished_at?.duration_since(self.started_at).as_secs_f64())
    }

    pub(crate) fn set_inputs(&mut self, setting: &Setting, command: &Command, instruction: &str) {
        self.policy.add(&setting.policy);
        self.inputs = Some(Inputs::new(setting, command, instruction));
    }

    pub(crate) fn add_room(&mut self, role: Role, room: Stopped, setting: &Setting) {
        self.image = setting.image.as_ref().map(|image| image.machine.image.id.clone());
        let is_waived = |waiver: &Waiver| room.protections.get(waiver.name()).is_some_and(|it| !it.enforced);
        self.without.extend(Waiver::ALL.into_iter().filter(is_waived));
        self.rooms.push(RoomRecord { role: role.name().into(), room: room.released() });
        self.toolchains.extend(
            setting.toolchains.iter().map(|toolchain| (toolchain.name.clone(), toolchain.version.clone())),
        );
    }

    pub(crate) fn set_verdict(&mut self, verdict: &Verdict) {
        self.outcome = match verdict.failure.clone() {
            None => Outcome::Passed,
            Some(failure) => Outcome::Failed { reason: failure.reason, detail: failure.detail },
        };
        self.verdict_kind = Some(verdict.kind);
        self.reward = Some(verdict.reward());
        self.verifier_result = Some(VerifierResult { rewards: verdict.rewards.clone() });
        let is_shared = self.untrusted.as_ref().is_some_and(|untrusted| untrusted.in_place);
        self.verifier_environment_mode = Some(if is_shared { "shared" } else { "separate" }.into());
    }

    pub(crate) fn set_fault(&mut self, fault: &Fault) {
        self.outcome = Outcome::Error { reason: fault.kind, detail: fault.message.clone() };
        (self.verdict_kind, self.reward, self.verifier_result) = (None, None, None);
        self.exception_info = Some(ExceptionInfo {
            exception_type: fault.kind,
            exception_message: fault.message.clone(),
            exception_traceback: String::new(),
            occurred_at: Timestamp::now(),
        });
    }

    pub(super) fn finish(&mut self, audit: Option<ChainHead>, policy: &Policy) {
        self.policy.add(policy);
        self.sum_up_times();
        (self.audit, self.finished_at) = (audit, Some(Timestamp::now()));
    }

    /// What the seal says in so many words.
    pub(super) fn claims(&self) -> Value {
        let [status, reason, _] = self.outcome.words().map(|word| Some(word).filter(|word| !word.is_empty()));
        let checksum = Some(&self.task_checksum).filter(|checksum| !checksum.is_empty());
        json!({
            "examroom": env!("CARGO_PKG_VERSION"),
            "run": { "id": self.id, "started_at": self.started_at, "finished_at": self.finished_at },
            "task": { "name": self.task_name, "sha256": checksum },
            "policy": self.policy,
            "agent": { "config": self.config.agent, "inputs": self.inputs, "toolchains": self.toolchains, "image": self.image },
            "protections": { "without": self.without, "rooms": self.rooms },
            "patch": self.patch.as_ref().map(|patch| json!({ "sha256": patch.sha256 })),
            "verdict": { "status": status, "reason": reason, "reward": self.reward, "kind": self.verdict_kind },
        })
    }
}

fn uri(folder: &Path) -> String {
    url::Url::from_file_path(folder).map(String::from).unwrap_or_default()
}

impl Outcome {
    /// The status, the reason and the detail, as they stand in the file.
    pub fn words(&self) -> [String; 3] {
        let fields = serde_json::to_value(self).unwrap_or_default();
        ["status", "reason", "detail"].map(|key| fields[key].as_str().unwrap_or_default().to_owned())
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.words().into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>().join(": "))
    }
}

impl Span {
    pub(crate) fn since(started_at: Timestamp) -> Self {
        Self { started_at, finished_at: Timestamp::now() }
    }
}
