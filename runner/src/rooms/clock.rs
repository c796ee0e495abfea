//! Time in a room that outlives its work, so that a task's own commands can run before and after it.

use std::thread;
use std::time::{Duration, Instant};

use examroom_grader::{Fault, Healthcheck, Layout};
use examroom_sandbox::{Command, Ending, Limit, Output, interrupt};

use super::open::OpenRoom;
use super::{ProxiedRooms, Role};
use crate::images::Neighbour;

const MAX_OVERTIME: Duration = Duration::from_secs(24 * 3600);
const NAP: Duration = Duration::from_millis(50);

/// The work's time limit. With no overtime it does nothing, since the room's own limit is the same.
pub(super) struct Clock {
    allowance: Option<Duration>,
    started: Instant,
}

impl ProxiedRooms<'_> {
    pub(super) fn clock(&self, layout: &Layout) -> Clock {
        Clock::start(self.work_time(layout).filter(|_| !self.overtime(layout).is_zero()))
    }

    /// The room's own time limit.
    pub(super) fn room_time(&self, layout: &Layout) -> Option<Duration> {
        let time = self.work_time(layout)?.saturating_add(self.overtime(layout).min(MAX_OVERTIME));
        self.most_time().into_iter().chain([time]).min()
    }

    fn overtime(&self, layout: &Layout) -> Duration {
        layout.overtime.saturating_add(Neighbour::START_TIME * self.neighbours().len() as u32)
    }

    /// The operator's time limit is the agent's budget, not the tests'.
    fn work_time(&self, layout: &Layout) -> Option<Duration> {
        let operators = self.setting.policy.limits.time.filter(|_| self.role == Role::Agent);
        [operators, self.most_time(), layout.time].into_iter().flatten().min()
    }

    fn most_time(&self) -> Option<Duration> {
        self.harness.ceiling.as_ref()?.limits().time
    }
}

impl Clock {
    pub(super) fn start(allowance: Option<Duration>) -> Self {
        Self { allowance, started: Instant::now() }
    }

    pub(super) fn restart(&mut self) {
        self.started = Instant::now();
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.started.checked_add(self.allowance?)
    }

    /// Runs a part of the work.
    pub(super) fn run(
        &self,
        room: &mut OpenRoom,
        command: &Command,
        output: &mut dyn Output,
    ) -> Result<Ending, Fault> {
        let Some(deadline) = self.deadline() else { return room.run(command, output) };
        let (left, late) =
            (deadline.saturating_duration_since(Instant::now()), Ending::Limit { limit: Limit::Time });
        if left.is_zero() {
            return Ok(late);
        }
        let time = command.time.into_iter().chain([left]).min();
        Ok(match room.run(&Command { time, ..command.clone() }, output)? {
            Ending::Signalled { .. } if Instant::now() >= deadline => late,
            ending => ending,
        })
    }
}

/// Repeats a health check with `run` until it passes or gives up, and returns its last ending.
pub(crate) fn await_health(
    check: &Healthcheck,
    mut run: impl FnMut(&Command) -> Result<Ending, Fault>,
) -> Result<Ending, Fault> {
    let (first, mut failures) = (Instant::now(), 0);
    loop {
        let (since, ending) = (first.elapsed(), run(&check.command())?);
        let is_lost = ending == Ending::Interrupted
            || matches!(ending, Ending::Limit { limit } if limit != Limit::Time);
        let is_over = ending.success() || is_lost || since >= check.longest().min(MAX_OVERTIME);
        let Some(pause) = check.pause(since, &mut failures).filter(|_| !is_over) else { return Ok(ending) };
        let paused = Instant::now();
        while paused.elapsed() < pause.clamp(NAP, MAX_OVERTIME) && !interrupt::requested() {
            thread::sleep(NAP);
        }
    }
}
