//! The agents that need no model.

use examroom_grader::{Fault, Layout, collect, script_folder};
use examroom_proxy::{Decision, Kind, Record};
use examroom_sandbox::trees::{Frozen, Patch, Tracked};
use examroom_sandbox::{Command, Mount, Workspace};
use jiff::Timestamp;

use super::Exam;
use crate::RunResult;
use crate::record::{AgentConfig, Recorder, Span, trajectory};
use crate::rooms::{Role, Work};

const INSTRUCTION: &str = "/run/examroom/instruction.md";

/// Who does the work.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Agent {
    /// Runs the task's `solution/solve.sh`. No other agent sees that folder.
    Oracle,
    /// Does nothing.
    Nop,
    /// Runs a shell command in the workspace.
    Command(String),
}

impl Agent {
    /// Its name in paths and records.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Oracle => "oracle",
            Self::Nop => "nop",
            Self::Command(_) => "command",
        }
    }

    pub(super) fn config(&self) -> AgentConfig {
        let kwargs = match self {
            Self::Command(script) => [("command".into(), script.clone())].into(),
            Self::Oracle | Self::Nop => [].into(),
        };
        AgentConfig { name: self.name().into(), kwargs }
    }

    /// Refuses a task that this agent cannot attempt.
    pub(super) fn check(&self, exam: &Exam) -> Result<(), Fault> {
        if *self == Self::Oracle {
            let dir = exam.task.dir.display();
            exam.task.solution().ok_or_else(|| {
                Fault::input(format_args!("task {dir}: the oracle needs solution/solve.sh"))
            })?;
            exam.task.solution.fill(&exam.setting.env)?;
        }
        Ok(())
    }

    /// Leaves the frozen patch in the record. The inner error says why the work cannot be a patch.
    pub(super) fn work(
        &self,
        exam: &Exam,
        recorder: &Recorder,
        result: &mut RunResult,
    ) -> Result<Result<(), String>, Fault> {
        let task = &exam.task;
        if *self == Self::Nop {
            let empty = Frozen { sha256: Patch::parse(Vec::new())?.sha256(), ..Frozen::default() };
            result.patch = Some(recorder.write_patch(|_| Ok(empty))?);
            recorder.write("agent/terminal.log", "")?;
            recorder.write("agent/exit-code.txt", "0\n")?;
            let steps = trajectory(self.name(), &task.instruction, None, Span::since(Timestamp::now()));
            return recorder.write_json("agent/trajectory.json", &steps).map(Ok);
        }

        let rooms = exam.rooms(Role::Agent, &recorder.audit);
        let (base, site) = (exam.base()?, exam.harness.scratch()?);
        let workspace = Workspace::new(&site, base, &rooms.setup_for(base))?;
        let log_folder = |name: &str| -> Result<Mount, Fault> {
            Ok(Mount { source: site.folder(name)?, target: format!("/logs/{name}").into(), writable: true })
        };
        let [logs, artifacts, verifier] =
            [log_folder("agent")?, log_folder("artifacts")?, log_folder("verifier")?];
        let mut mounts = vec![logs.clone(), artifacts.clone(), verifier.clone()];
        let (mut command, phase) = match self {
            Self::Command(script) => (Command::shell(script), &task.agent),
            _ => {
                let (mount, command) =
                    script_folder(&site, &task.dir.join("solution"), "solution", "solve.sh")?;
                mounts.push(mount);
                (command, &task.solution)
            }
        };
        command.env = phase.fill(&exam.setting.env)?.env;
        command.env.insert("EXAMROOM_INSTRUCTION".into(), INSTRUCTION.into());
        let files = [(INSTRUCTION.into(), task.instruction.clone().into_bytes())].into();
        let work = Work {
            site: &site,
            workspace: Some(&workspace),
            layout: Layout {
                workdir: task.workdir.clone(),
                mounts,
                files,
                time: phase.time,
                ..Layout::default()
            },
            command,
            instruction: &task.instruction,
            tracked: Tracked::All,
            ignore: exam.ignore(),
        };
        let frozen = work.perform(&rooms, recorder, result, &mut |_, _: &[u8]| Ok(()))?;

        collect(&logs.source, &recorder.path("agent/logs"))?;
        collect(&artifacts.source, &recorder.path("artifacts/logs/artifacts"))?;
        // Harbor's agents can write to this folder. Ours get one too, so that a forgery is on record.
        for name in ["reward.txt", "reward.json"]
            .into_iter()
            .filter(|name| verifier.source.join(name).symlink_metadata().is_ok())
        {
            let mut record = Record::new(Role::Agent.name(), Kind::File, Decision::Deny, "forged_reward");
            record.path = Some(format!("/logs/verifier/{name}"));
            recorder
                .audit
                .append(record.with_detail("written by the agent, and discarded"))
                .map_err(Fault::host)?;
        }
        Ok(frozen)
    }
}
