//! All that an agent is given, beyond its workspace and its policy.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use examroom_grader::{Fault, Layout};
use examroom_sandbox::{Command, Input, Mount};
use examroom_suite::Tool;

use super::equipped::Fittings;
use crate::Exam;

const INSTRUCTION: &str = "/run/examroom/instruction.md";

/// Anything may be added to it until the room opens.
#[derive(Default)]
pub(crate) struct Brief<'a> {
    pub(crate) instruction: String,
    pub(crate) mounts: Vec<Mount>,
    /// Host folders to show read-only, under their own names.
    pub(crate) grants: Vec<PathBuf>,
    /// Read-only files, by their path in the room.
    pub(crate) files: BTreeMap<PathBuf, Vec<u8>>,
    /// Variables for every command.
    pub(crate) env: BTreeMap<String, String>,
    /// Folders that go before the room's `PATH`.
    pub(crate) path: Vec<PathBuf>,
    pub(crate) time: Option<Duration>,
    /// What to start, for an agent that learns it while it furnishes the room.
    pub(crate) command: Command,
    /// The native agent's tools, beyond its own.
    pub(crate) tools: Vec<Box<dyn Tool + 'a>>,
    /// Whether the agent may start sub-agents.
    pub(crate) subagents: bool,
    pub(super) fittings: Fittings,
}

impl<'a> Brief<'a> {
    /// What the task itself gives.
    pub(super) fn new(exam: &'a Exam) -> Result<Self, Fault> {
        let phase = exam.task.agent.fill(&exam.setting.env)?;
        Ok(Self {
            instruction: exam.task.instruction.clone(),
            env: phase.env,
            time: phase.time,
            tools: exam.tools(),
            ..Self::default()
        })
    }

    /// Adds a paragraph to the instruction.
    pub(super) fn tell(&mut self, paragraph: &str) {
        self.instruction = format!("{}\n\n{}\n", self.instruction.trim_end(), paragraph.trim());
    }

    pub(super) fn input(&self) -> Input {
        self.command.input
    }

    pub(super) fn layout(&self, exam: &Exam) -> Layout {
        let mut files = self.files.clone();
        files.insert(INSTRUCTION.into(), self.instruction.clone().into_bytes());
        let (workdir, mounts) = (exam.task.workdir.clone(), self.mounts.clone());
        Layout { workdir, mounts, grants: self.grants.clone(), files, time: self.time, ..Layout::default() }
    }

    pub(super) fn variables(&self, exam: &Exam) -> BTreeMap<String, String> {
        let mut env = self.env.clone();
        env.insert("EXAMROOM_INSTRUCTION".into(), INSTRUCTION.into());
        if !self.path.is_empty() {
            let usual = env.get("PATH").or(exam.setting.env.get("PATH")).cloned();
            let folders = self.path.iter().map(|folder| folder.to_string_lossy().into_owned());
            env.insert("PATH".into(), folders.chain(usual).collect::<Vec<_>>().join(":"));
        }
        env
    }
}
