//! Who attempts a task, and what each kind of agent does in its room.

mod adapter;
mod brief;
mod chores;
mod equipped;
mod logs;
mod native;
mod plain;
mod sitting;

use examroom_grader::Fault;
use examroom_sandbox::{Ending, Site};

pub(crate) use self::brief::Brief;
pub use self::equipped::Equipment;
use self::equipped::Equipped;
pub use self::native::Native;
use super::Exam;
use crate::record::AgentConfig;
use crate::rooms::Session;
use crate::{Adapter, RunResult};

/// The model folder of an agent that uses none.
const NO_MODEL: &str = "none";

/// Who does the work.
#[derive(Clone, Debug)]
pub enum Agent {
    /// Runs the task's `solution/solve.sh`. No other agent sees that folder.
    Oracle,
    /// Does nothing.
    Nop,
    /// Runs a shell command in the workspace.
    Command(String),
    /// The built-in agent, whose loop is outside the room.
    Native(Box<Native>),
    /// One of the others, under a setup and a treatment.
    Equipped(Box<Equipped>),
    /// A program in the room, as a manifest describes it.
    Adapter(Box<Adapter>),
}

/// What one kind of agent does, in the order that it is asked.
trait Conduct {
    /// Its name and settings. A trial counts for `--resume` only if these are the same.
    fn config(&self) -> AgentConfig;

    /// The model that it uses.
    fn model(&self) -> Option<&str> {
        None
    }

    /// Refuses a task that it cannot attempt, before any room starts.
    fn check(&self, _exam: &Exam) -> Result<(), Fault> {
        Ok(())
    }

    /// Adds what it needs to its room.
    fn furnish(&self, _exam: &Exam, _site: &Site, _brief: &mut Brief) -> Result<(), Fault> {
        Ok(())
    }

    /// Does the work. A fault makes the trial an `error`.
    fn act(&self, exam: &Exam, session: &mut Session, brief: Brief) -> Result<Ending, Fault>;

    /// Adds to the result, once the room is closed.
    fn finish(&self, _result: &mut RunResult) {}

    /// How many sub-agents it started.
    fn subagents(&self, _result: &RunResult) -> u64 {
        0
    }
}

impl Agent {
    /// Its name in paths and records.
    pub fn name(&self) -> String {
        self.config().name
    }

    /// Its adapter, if it is one.
    pub fn adapter(&self) -> Option<&Adapter> {
        match self {
            Self::Adapter(adapter) => Some(adapter),
            Self::Equipped(equipped) => equipped.agent.adapter(),
            Self::Oracle | Self::Nop | Self::Command(_) | Self::Native(_) => None,
        }
    }

    pub(super) fn config(&self) -> AgentConfig {
        self.conduct().config()
    }

    /// The model's name as one folder's: an id may hold `/`, or be `..`.
    pub(super) fn model_folder(&self) -> String {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
        let name = self.conduct().model().unwrap_or(NO_MODEL).replace(|c| !is_plain(c), "_");
        let name = name.strip_prefix('.').map_or(name.clone(), |rest| format!("_{rest}"));
        name.chars().take(200).collect()
    }

    /// Refuses a task that this agent cannot attempt.
    pub(super) fn check(&self, exam: &Exam) -> Result<(), Fault> {
        if self.reads_the_task() {
            exam.task.history()?;
        }
        exam.steps.iter().skip(1).try_for_each(|step| self.conduct().check(step))?;
        self.conduct().check(exam)
    }

    /// Waits for its turn on a subscription, which lasts as long as the value.
    pub(super) fn take_seat(&self, exam: &Exam) -> Result<impl Sized, Fault> {
        self.adapter().map(|adapter| adapter.take_seat(exam.harness, exam.task.agent.time)).transpose()
    }

    /// Whether a task's skills, servers and history mean anything to it.
    fn reads_the_task(&self) -> bool {
        !matches!(self, Self::Oracle | Self::Nop)
    }

    fn conduct(&self) -> &dyn Conduct {
        match self {
            Self::Oracle => &plain::Oracle,
            Self::Nop => &plain::Nop,
            Self::Command(script) => script,
            Self::Equipped(equipped) => equipped.as_ref(),
            Self::Native(native) => native.as_ref(),
            Self::Adapter(adapter) => adapter.as_ref(),
        }
    }
}
