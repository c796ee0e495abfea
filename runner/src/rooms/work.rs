//! The agent's half of a run: one command in a room, and the freeze.

use examroom_grader::{Fault, Layout, Rooms};
use examroom_sandbox::trees::Tracked;
use examroom_sandbox::{Command, Error as SandboxError, Output, Site, Workspace};
use jiff::Timestamp;

use super::ProxiedRooms;
use crate::RunResult;
use crate::record::{Recorder, Span, trajectory};
use crate::terminal::Tape;

/// A command to run on a workspace.
pub(crate) struct Work<'a> {
    pub(crate) site: &'a Site,
    /// Without one, nothing is frozen.
    pub(crate) workspace: Option<&'a Workspace>,
    /// The workspace's view is added to it.
    pub(crate) layout: Layout,
    pub(crate) command: Command,
    pub(crate) instruction: &'a str,
    pub(crate) tracked: Tracked,
    pub(crate) ignore: Vec<String>,
}

impl Work<'_> {
    /// Runs it, records it, and freezes what it did however it ended. `echo` sees the output too.
    ///
    /// The inner error says why the work cannot be a patch, which is the work's own fault.
    pub(crate) fn perform(
        mut self,
        rooms: &ProxiedRooms,
        recorder: &Recorder,
        result: &mut RunResult,
        echo: &mut dyn Output,
    ) -> Result<Result<(), String>, Fault> {
        if let Some(workspace) = self.workspace {
            self.layout.view = workspace.view(self.site, &self.layout.workdir)?;
            result.workspace_mode = Some(workspace.mode());
        }
        let mut tape = Tape::create(recorder, self.command.input, echo)?;
        result.set_inputs(&rooms.setting, &self.command, self.instruction);
        let started_at = Timestamp::now();
        let visit = rooms.visit(self.site, self.layout, &self.command, &mut tape)?;
        let span = Span::since(started_at);
        result.agent_execution = Some(span);
        result.ending = Some(visit.ending.clone());
        result.add_room(rooms.role, visit.room.clone(), &rooms.setting.toolchains);

        let mut unfreezable = None;
        let frozen = self.workspace.map(|workspace| {
            recorder.write_patch(|out| {
                workspace.freeze(&visit.room, self.tracked, &self.ignore, out).map_err(|error| {
                    if matches!(&error, SandboxError::Tree(error) if error.blames_content()) {
                        unfreezable = Some(format!("the workspace cannot be frozen: {error}"));
                    }
                    error.into()
                })
            })
        });
        recorder.write("agent/exit-code.txt", &format!("{}\n", visit.ending.status()))?;
        let steps =
            trajectory(result.agent(), self.instruction, Some((&self.command, &tape.finish()?)), span);
        recorder.write_json("agent/trajectory.json", &steps)?;
        if let Some(why) = unfreezable {
            return Ok(Err(why));
        }
        result.patch = frozen.transpose()?;
        Ok(Ok(()))
    }
}
