//! A task made ready for trials.

use std::env;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use examroom_grader::{Fault, Judge, ScriptJudge, Task};
use examroom_leaks::Scanner;
use examroom_policies::printable;
use examroom_proxy::AuditLog;
use examroom_store::Store;
use examroom_suite::{Base, Examiner, Tool};

use super::blame::Controls;
use crate::Harness;
use crate::rooms::{ProxiedRooms, Role, Setting, commit_base};

/// A task, its judge, and the policy of its rooms. Its trials share one committed base.
pub struct Exam<'a> {
    pub(super) harness: &'a Harness,
    pub(super) task: Task,
    pub(super) setting: Arc<Setting>,
    pub(super) grading: Grading,
    pub(super) controls: Controls,
    /// The store of the rooms that hold a solution.
    pub(super) reference_store: Store,
    base: OnceLock<Result<Base, Fault>>,
    scanner: OnceLock<Result<Option<Arc<Scanner>>, Fault>>,
}

pub(super) enum Grading {
    Suite(Box<dyn Examiner>),
    Script(ScriptJudge),
}

impl<'a> Exam<'a> {
    /// Reads the task in `dir`, installs its toolchains, and refuses whatever would spoil its trials.
    pub fn open(harness: &'a Harness, dir: &Path) -> Result<Self, Fault> {
        let task = Task::load(dir)?;
        let bad =
            |why: String| Fault::input(format_args!("task {}: {why}", printable(&dir.to_string_lossy())));
        let examiner = match &task.suite {
            Some(name) => {
                let suite = harness.suites.iter().find(|suite| suite.name() == name);
                Some(
                    suite
                        .ok_or_else(|| bad(format!("this examroom has no suite `{}`", printable(name))))?
                        .examiner(&task)?,
                )
            }
            None if task.has_image && !harness.options.host_root => {
                return Err(bad("it describes a container image, and this version runs no images. Pass `--rootfs host` to \
                                run it on this machine's programs, with environment/workspace/ as its workspace"
                    .into()));
            }
            None => None,
        };
        for grant in harness.policy.filesystem.read.iter().chain(&harness.policy.filesystem.write) {
            if grant
                .canonicalize()
                .is_ok_and(|real| task.dir.starts_with(&real) || real.starts_with(&task.dir))
            {
                let grant = grant.display();
                return Err(bad(format!(
                    "the policy's grant of {grant} would expose its tests and solution; grant less, or move the task"
                )));
            }
        }
        let setting = harness.setting(examiner.as_ref().map(|examiner| examiner.policy()))?;
        let setting = setting.for_project(task.workspace().as_deref())?;
        let verifier = task.verifier.fill(&setting.env).map_err(|fault| bad(fault.message))?;
        task.agent.fill(&setting.env).map_err(|fault| bad(fault.message))?;
        let grading =
            examiner.map_or_else(|| Grading::Script(ScriptJudge::new(&task, verifier)), Grading::Suite);
        Ok(Self {
            harness,
            task,
            setting,
            grading,
            reference_store: harness.reference_store.clone(),
            controls: Controls::default(),
            base: OnceLock::new(),
            scanner: OnceLock::new(),
        })
    }

    /// The task.
    pub fn task(&self) -> &Task {
        &self.task
    }

    pub(super) fn base(&self) -> Result<&Path, Fault> {
        let base = self.base.get_or_init(|| {
            commit_base(self.harness, self.task.workspace().as_deref(), &self.setting.policy.filesystem.hide)
        });
        base.as_ref().map(|base| base.path.as_path()).map_err(Fault::clone)
    }

    pub(super) fn rooms(&self, role: Role, audit: &AuditLog) -> ProxiedRooms<'a> {
        // Either may lie in a system folder, and the binary holds the demo's solution.
        let masks = env::current_exe().into_iter().chain([self.task.dir.clone()]).collect();
        let answers = ["/tests".into(), "/solution".into(), self.task.dir.clone()];
        ProxiedRooms {
            harness: self.harness,
            setting: Arc::clone(&self.setting),
            role,
            store: if role == Role::Agent { &self.harness.store } else { &self.reference_store }.clone(),
            audit: audit.clone(),
            masks,
            forbidden: answers.into_iter().filter(|_| role == Role::Agent).collect(),
            scanner: None,
        }
    }

    /// The agent's rooms, which the task's answer is kept out of.
    pub(super) fn guarded_rooms(&self, audit: &AuditLog) -> Result<ProxiedRooms<'a>, Fault> {
        let rooms = self.rooms(Role::Agent, audit);
        let derive = || rooms.derive_scanner(Some(&self.task), self.task.workspace().as_deref());
        Ok(ProxiedRooms { scanner: self.scanner.get_or_init(derive).clone()?, ..rooms })
    }

    pub(super) fn judge(&self) -> &dyn Judge {
        match &self.grading {
            Grading::Suite(examiner) => examiner.as_ref(),
            Grading::Script(judge) => judge,
        }
    }

    /// The judge of the task's public checks, if it has any.
    pub(super) fn public_judge(&self) -> Result<Option<ScriptJudge>, Fault> {
        Ok(ScriptJudge::public(&self.task, self.task.verifier.fill(&self.setting.env)?))
    }

    pub(super) fn tools(&self) -> Vec<Box<dyn Tool + '_>> {
        match &self.grading {
            Grading::Suite(examiner) => examiner.tools(),
            Grading::Script(_) => Vec::new(),
        }
    }

    pub(super) fn ignore(&self) -> Vec<String> {
        match &self.grading {
            Grading::Suite(examiner) => examiner.ignore(),
            Grading::Script(_) => Vec::new(),
        }
    }
}
