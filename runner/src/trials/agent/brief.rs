//! All that an agent is given, beyond its workspace and its policy.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use examroom_grader::{Fault, Layout};
use examroom_sandbox::container::Harvest;
use examroom_sandbox::{Command, Input, Mount};
use examroom_suite::Tool;
use serde_json::json;

use super::equipped::Fittings;
use crate::Exam;

const INSTRUCTION: &str = "/run/examroom/instruction.md";
const MCP_CONFIG: &str = "/run/examroom/mcp.json";
const HISTORY: &str = "/run/examroom/trajectory.json";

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
    /// The time of the task's own commands.
    pub(super) overtime: Duration,
    pub(super) harvests: BTreeMap<String, Harvest>,
    /// Puts the task's skills where the agent's program looks for them.
    pub(super) installing: Option<Command>,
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
    pub(super) fn new(exam: &'a Exam) -> Self {
        Self {
            instruction: exam.task.instruction.clone(),
            env: exam.task.agent.env.clone(),
            time: exam.task.agent.time,
            tools: exam.tools(),
            ..Self::default()
        }
    }

    /// Adds the task's skills, MCP servers and history, each named by a variable.
    pub(super) fn offer(&mut self, exam: &Exam) -> Result<(), Fault> {
        let task = &exam.task;
        self.env.extend(task.skills.clone().map(|folder| ("EXAMROOM_SKILLS".into(), folder)));
        let servers = BTreeMap::from_iter(task.mcp_servers.iter().map(|server| (&server.name, server)));
        let servers =
            (!servers.is_empty()).then(|| json!({ "mcpServers": servers }).to_string().into_bytes());
        let history = if exam.previous.is_none() { task.history()? } else { None };
        for (name, path, bytes) in
            [("EXAMROOM_MCP_CONFIG", MCP_CONFIG, servers), ("EXAMROOM_HISTORY", HISTORY, history)]
        {
            let Some(bytes) = bytes else { continue };
            self.env.insert(name.into(), path.into());
            self.files.insert(path.into(), bytes);
        }
        Ok(())
    }

    /// Points a model to the history, and to the skills unless its program reads them from `home_folder`.
    pub(super) fn introduce(&mut self, exam: &Exam, home_folder: Option<&Path>) {
        if self.files.contains_key(Path::new(HISTORY)) {
            self.tell(&format!(
                "This goes on from an earlier conversation of yours. Read it first: {HISTORY}"
            ));
        }
        match (&exam.task.skills, home_folder) {
            (None, _) => {}
            (Some(skills), None) => self.tell(&format!(
                "Each folder in {skills} is a skill. Its SKILL.md says when and how to use it."
            )),
            (Some(skills), Some(folder)) => {
                let (script, to) = (
                    r#"[ ! -d "$1" ] || { mkdir -p "$2" && cp -Rf "$1"/. "$2"; }"#,
                    exam.setting.home().join(folder),
                );
                self.installing =
                    Some(Command::new(["/bin/sh", "-c", script, "sh", skills, &to.to_string_lossy()]));
            }
        }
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
        Layout {
            workdir,
            mounts,
            grants: self.grants.clone(),
            files,
            time: self.time,
            overtime: self.overtime,
            harvests: self.harvests.clone(),
            ..Layout::default()
        }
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
