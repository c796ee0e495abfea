//! What a task asks for beyond the policy, and what the operator agrees to.

use std::collections::BTreeMap;
use std::env;

use examroom_grader::{Phase, Reach, Task};
use examroom_policies::printable;
use serde::{Deserialize, Serialize};

use crate::Harness;
use crate::images::Source;
use crate::rooms::{Role, Setting, Terms};

/// The operator's answer to all tasks of a command.
#[derive(Clone, Debug, Default)]
pub struct Consent {
    /// They get the network that they ask for.
    pub network: bool,
    /// The host's variables that they may ask for.
    pub variables: Vec<String>,
    /// Their tests run in the agent's own room.
    pub grades_in_place: bool,
    /// They take nothing from the policy's network and limits.
    pub ignores_limits: bool,
}

/// What a task asked for and what it got, as its result has it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Granted {
    /// By the room's role.
    network: BTreeMap<String, NetworkGrant>,
    /// Whether each of the host's variables that it names had a value for it.
    variables: BTreeMap<String, bool>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct NetworkGrant {
    #[serde(flatten)]
    asked: Reach,
    beyond_policy: bool,
    narrowed: bool,
}

impl Granted {
    /// Fills in the variables that `task` and its compose files ask for.
    pub(super) fn fill<'a>(
        &mut self,
        harness: &Harness,
        setting: &Setting,
        task: &mut Task,
        mut sources: impl Iterator<Item = &'a mut Source>,
    ) -> Result<(), String> {
        let lookup = &mut |name: &str| {
            let is_agreed = harness.options.consent.variables.iter().any(|agreed| agreed == name);
            let own = || Some(setting.without_secrets(env::var(name).ok()?));
            let value = setting.env.get(name).cloned().or_else(|| is_agreed.then(own).flatten());
            self.variables.insert(name.into(), value.is_some());
            if value.is_none() {
                let fix = if is_agreed {
                    "it is not set".into()
                } else {
                    format!("to give it, add `--allow-task-env {name:.100}`")
                };
                harness.note_once(&printable(&format!(
                    "a task runs without the host's variable {name:.100}: {fix}"
                )));
            }
            value
        };
        [&mut task.agent, &mut task.solution, &mut task.verifier].into_iter().for_each(|it| it.fill(lookup));
        task.mcp_servers.iter_mut().for_each(|server| server.fill(lookup));
        sources.try_for_each(|source| {
            source.fill(&mut |name| task.agent.env.get(name).cloned().or_else(|| lookup(name)))
        })
    }

    /// The terms of the task's rooms of one role.
    pub(super) fn terms(&mut self, harness: &Harness, task: &Task, role: Role) -> Terms {
        let Consent { network, ignores_limits, .. } = harness.options.consent;
        let Phase { reach, limits, .. } = if role == Role::Agent { &task.agent } else { &task.verifier };
        let asks = match reach {
            // A suite's verdict must not depend on what is out there.
            _ if task.suite.is_some() && role == Role::Grading => false,
            Reach::Unstated => task.suite.is_none(),
            reach => reach.hosts().is_none_or(|hosts| !hosts.is_empty()),
        };
        // A task that says nothing and has no image was not written for Harbor's default.
        if asks && !network && (*reach != Reach::Unstated || task.image.is_some()) {
            harness.note_once(
                "a task asks for a network, and runs with the policy's alone: to give it, add `--allow-task-network`",
            );
        }
        let is_open = asks && network;
        let hosts = reach.hosts().filter(|_| is_open || !ignores_limits).map(<[_]>::to_vec);
        let grant = NetworkGrant { asked: reach.clone(), beyond_policy: is_open, narrowed: hosts.is_some() };
        self.network.insert(role.name().into(), grant);
        let mut limits = if ignores_limits { Default::default() } else { limits.clone() };
        if harness.engine.as_ref().is_some_and(|engine| engine.has_own_kernel())
            && limits.disk.take().is_some()
        {
            harness.note_once("a task asks for a size of disk, which this runtime cannot hold it to");
        }
        Terms { hosts, is_open, limits, ..Terms::default() }
    }
}
