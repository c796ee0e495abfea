//! The agent's half of a run: its work in a room, and the freeze.

use std::collections::BTreeMap;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use examroom_grader::{Fault, FaultKind, Layout};
use examroom_sandbox::trees::{Frozen, Tracked};
use examroom_sandbox::workspace::Mode;
use examroom_sandbox::{
    Command, Ending, Error as SandboxError, Input, Live, Output, RootChanges, Site, Stopped, Stream,
    Workspace, interrupt,
};
use examroom_suite::Workroom;
use jiff::Timestamp;

use super::ProxiedRooms;
use super::budget::Budgeted;
use super::clock::Clock;
use super::open::OpenRoom;
use super::window::Window;
use crate::RunResult;
use crate::images::{Changes, Machine};
use crate::record::{CHANGED_PATHS, Recorder, Span, TRAJECTORY, trajectory};
use crate::terminal::Tape;

/// A room to open on a workspace.
pub(crate) struct Work<'a> {
    pub(crate) site: &'a Site,
    /// Without one, what graded work did to its image is frozen, and otherwise nothing.
    pub(crate) workspace: Option<&'a Workspace>,
    /// The workspace's view is added to it.
    pub(crate) layout: Layout,
    /// Variables for every command, under its own.
    pub(crate) env: BTreeMap<String, String>,
    /// That of the agent's command, which decides how output is recorded.
    pub(crate) input: Input,
    pub(crate) instruction: &'a str,
    pub(crate) tracked: Tracked,
    pub(crate) ignore: Vec<String>,
    /// Whether it gets a score, which a provider's failure must not lower.
    pub(crate) is_graded: bool,
}

/// The agent's room while it is open. What any command prints in it is recorded.
pub(crate) struct Session<'a> {
    pub(crate) rooms: &'a ProxiedRooms<'a>,
    pub(crate) recorder: &'a Recorder,
    pub(crate) result: &'a mut RunResult,
    pub(crate) work: &'a Work<'a>,
    room: OpenRoom,
    tape: Tape<'a>,
    /// The agent's own command, if it is one, and how it ended.
    ran: Option<(Command, Ending)>,
    started_at: Timestamp,
    /// Set once only the task's own commands are left.
    finished_at: Option<Timestamp>,
    clock: Clock,
}

impl Work<'_> {
    /// Has `act` work in the room, records it, and freezes what it did however it ended. `echo` sees the
    /// output too.
    ///
    /// The inner error says why the work cannot be a patch, which is the work's own fault.
    pub(crate) fn perform(
        mut self,
        rooms: &ProxiedRooms,
        recorder: &Recorder,
        result: &mut RunResult,
        echo: &mut dyn Output,
        act: impl FnOnce(&mut Session) -> Result<Ending, Fault>,
    ) -> Result<Result<(), String>, Fault> {
        let mut layout = std::mem::take(&mut self.layout);
        if let Some(workspace) = self.workspace {
            layout.view = workspace.view(self.site, &layout.workdir)?;
            result.workspace_mode = Some(workspace.mode());
        }
        rooms.screen_room(&layout, &self.env)?;
        let tape = Tape::create(recorder, self.input, echo)?;
        result.set_inputs(&rooms.setting, &self.command(&Command::default()), self.instruction);
        let started_at = Timestamp::now();
        let (mut clock, room) = (rooms.clock(&layout), rooms.open(self.site, layout)?);
        clock.restart();
        let gateway = room.gateway();
        let window = Window {
            work: &self,
            run: &recorder.folder,
            result: result.clone(),
            room: room.live(),
            gateway: gateway.clone(),
        };
        let mut session = Session {
            rooms,
            recorder,
            result,
            work: &self,
            room,
            tape,
            ran: None,
            started_at,
            finished_at: None,
            clock,
        };
        let (visit, span, outage, fault, result, tape, ran) = thread::scope(|scope| {
            let (_open, closed) = mpsc::channel();
            // The work needs no window, so it goes on if there is no thread for one.
            let _ = thread::Builder::new().spawn_scoped(scope, move || window.keep(&closed));
            let acted = act(&mut session);
            let Session { result, room, tape, ran, started_at, finished_at, .. } = session;
            let (ending, fault) = match acted {
                Ok(ending) => (ending, None),
                // The room is sound, so the work up to here is kept.
                Err(fault) if fault.kind == FaultKind::Provider => (
                    ran.as_ref().map_or(Ending::Exited { code: 1 }, |(_, ending)| ending.clone()),
                    Some(fault),
                ),
                Err(fault) => return Err(fault),
            };
            let (mut span, mut outage) = (Span::since(started_at), None);
            let visit = room.close_and(ending, || {
                span.finished_at = finished_at.unwrap_or_else(Timestamp::now);
                outage = self.is_graded.then(|| gateway.check_provider(&interrupt::requested)).flatten();
            })?;
            Ok((visit, span, outage, fault, result, tape, ran))
        })?;
        let fault = fault.or(outage.as_ref().map(|failure| Fault::new(FaultKind::Provider, failure)));
        if !rooms.setting.policy.network.models.is_empty() {
            recorder.keep_account(&gateway, outage, result)?;
        }
        result.agent_execution = Some(span);
        result.ending = Some(visit.ending.clone());
        result.add_room(rooms.role, visit.room.clone(), &rooms.setting);

        let frozen = match (self.workspace, &rooms.setting.image, &visit.room.changes) {
            (None, Some(image), Some(changes)) if self.is_graded => {
                result.workspace_mode = Some(Mode::Image);
                freeze_image(recorder, &image.machine, changes).map(|frozen| frozen.map(Some))
            }
            _ => self.freeze(recorder, &visit.room),
        };
        recorder.write("agent/exit-code.txt", &format!("{}\n", visit.ending.status()))?;
        let printed = tape.finish()?;
        if !recorder.path(TRAJECTORY).exists() {
            let ran = ran.as_ref().map(|(command, _)| (command, printed.as_str()));
            recorder.write_json(TRAJECTORY, &trajectory(result.agent(), self.instruction, ran, span))?;
        }
        let frozen = frozen?.map(|patch| result.patch = patch);
        fault.map_or(Ok(frozen), Err)
    }

    fn freeze(&self, recorder: &Recorder, room: &Stopped) -> Result<Result<Option<Frozen>, String>, Fault> {
        let Some(workspace) = self.workspace else { return Ok(Ok(None)) };
        let mut unfreezable = None;
        let frozen = recorder.write_patch(|out| {
            workspace.freeze(room, self.tracked, &self.ignore, out).map_err(|error| {
                if matches!(&error, SandboxError::Tree(error) if error.blames_content()) {
                    unfreezable = Some(format!("the workspace cannot be frozen: {error}"));
                }
                error.into()
            })
        });
        unfreezable.map_or_else(|| frozen.map(Some).map(Ok), |why| Ok(Err(why)))
    }

    fn command(&self, given: &Command) -> Command {
        Command { env: self.env.clone().into_iter().chain(given.env.clone()).collect(), ..given.clone() }
    }
}

fn freeze_image(
    recorder: &Recorder,
    machine: &Machine,
    changes: &RootChanges,
) -> Result<Result<Frozen, String>, Fault> {
    let mut unfreezable = None;
    let written = recorder.write_changes(|out| {
        Changes::freeze(changes, machine, out)?.map_err(|why| Fault::input(unfreezable.insert(why)))
    });
    if let Some(why) = unfreezable {
        return Ok(Err(why));
    }
    let (frozen, listing) = written?;
    recorder.write(CHANGED_PATHS, &listing).map(|()| Ok(frozen))
}

impl Session<'_> {
    /// Runs the command that is the agent.
    pub(crate) fn run_agent(&mut self, command: &Command) -> Result<Ending, Fault> {
        let command = self.work.command(command);
        self.result.set_inputs(&self.rooms.setting, &command, self.work.instruction);
        let gateway = self.room.gateway();
        let ending = match self.work.is_graded {
            true => self.clock.run(&mut self.room, &command, &mut Budgeted::new(&mut self.tape, gateway))?,
            false => self.room.run(&command, &mut self.tape)?,
        };
        self.ran = Some((command, ending.clone()));
        Ok(ending)
    }

    /// Runs a command for an agent that records it in its own way.
    pub(crate) fn run_unrecorded(
        &mut self,
        command: &Command,
        output: &mut dyn Output,
    ) -> Result<Ending, Fault> {
        self.clock.run(&mut self.room, &self.work.command(command), output)
    }

    /// Runs a command of the task's, which has its own time.
    pub(crate) fn run_within(
        &mut self,
        time: Option<Duration>,
        command: &Command,
        output: &mut dyn Output,
    ) -> Result<Ending, Fault> {
        Clock::start(time).run(&mut self.room, &self.work.command(command), output)
    }

    /// The task's own set-up is over, and the agent's time begins.
    pub(crate) fn begin_work(&mut self) {
        self.end_setup();
        self.clock.restart();
    }

    /// What follows is not the agent's time.
    pub(crate) fn end_work(&mut self) {
        self.finished_at = Some(Timestamp::now());
    }

    /// Counts the time so far as set-up, not as the agent's.
    pub(crate) fn end_setup(&mut self) {
        self.started_at = Timestamp::now();
    }

    /// Records text as the agent's output.
    pub(crate) fn print(&mut self, text: &str) -> Result<(), Fault> {
        Ok(self.tape.receive(Stream::Out, text.as_bytes()).map_err(SandboxError::Output)?)
    }

    /// The room's model gateway, for an agent that calls its model from outside.
    pub(crate) fn gateway(&self) -> examroom_proxy::Caller {
        self.room.gateway()
    }

    pub(crate) fn live(&self) -> Live {
        self.room.live()
    }

    /// When the agent's time is up.
    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.clock.deadline().into_iter().chain(self.room.deadline).min()
    }
}

impl Workroom for Session<'_> {
    fn run(&mut self, command: &Command, output: &mut dyn Output) -> Result<Ending, Fault> {
        let tape = &mut self.tape;
        self.clock.run(&mut self.room, &self.work.command(command), &mut |stream, bytes: &[u8]| {
            tape.receive(stream, bytes)?;
            output.receive(stream, bytes)
        })
    }
}
