//! The monitor's part in the limits: it measures the room, and says when to end it.

mod census;
mod gauges;
mod holdings;
mod memory;
mod meter;
mod pause;
mod processors;
mod unseen;
mod walk;

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Instant;

use rustix::process::Pid;

use self::census::{Census, Proc};
use self::gauges::Gauges;
use super::{Check, FromSupervisor, Report};
use crate::native::channel::Channel;
use crate::native::message::{Fault, Step};
use crate::native::plan::{Access, Piece, Plan};

pub(in super::super) struct Supervisor {
    examroom: Channel,
    /// The host's `/proc`, until the room is sealed and has a census.
    host: Option<Proc>,
    census: Option<Census>,
    gauges: Gauges,
    due: Option<Instant>,
    owes_answer: bool,
    report: Report,
}

impl Supervisor {
    /// Opens all that it will read, while the monitor still has the operator's rights and the host's root.
    /// There is no supervisor unless examroom attached a channel for one. Before that may come a container's root.
    pub(in super::super) fn open(plan: &Plan, mut attached: Vec<OwnedFd>) -> Result<Option<Self>, Fault> {
        let Some(examroom) = attached.pop().map(|socket| Channel::new(socket.into())) else {
            return Ok(None);
        };
        let open = || -> io::Result<_> {
            let folders = written(plan)?.into_iter().chain(attached.into_iter().map(File::from));
            Ok((Proc::open()?, Gauges::open(&plan.confinement, folders.collect())?))
        };
        let (host, gauges) = open().step("supervise the room's limits")?;
        let report = Report::default();
        Ok(Some(Self {
            examroom,
            host: Some(host),
            census: None,
            gauges,
            due: None,
            owes_answer: false,
            report,
        }))
    }

    /// When [`attend`](Self::attend) must next be called, unless its descriptor is readable before.
    pub(in super::super) fn due(&self) -> Option<Instant> {
        self.due
    }

    /// Does what is due, which takes a short while. Returns whether the room may go on.
    pub(in super::super) fn attend(&mut self, init: Pid, is_readable: bool) -> bool {
        match self.try_attend(init, is_readable) {
            Ok(goes_on) => goes_on,
            Err(cause) => {
                self.report.failure = Some(cause.to_string());
                false
            }
        }
    }

    /// Tells examroom how the room ended. Every process must be gone.
    pub(in super::super) fn finish(mut self) {
        // The kernel may have killed the room for its memory.
        let reached = self.report.reached.or(self.gauges.ask_kernel().ok().flatten());
        let report = Report { reached, peaks: self.gauges.peaks(), ..self.report };
        let _ = self.examroom.send(&FromSupervisor::Ended(report), &[]);
    }

    fn try_attend(&mut self, init: Pid, is_readable: bool) -> io::Result<bool> {
        let started = Instant::now();
        if is_readable {
            let Some((Check, _)) = self.examroom.receive()? else { return Ok(false) };
            self.census = self.host.take().map(|host| Census::new(host, init)).or(self.census.take());
            self.gauges.restart();
            (self.owes_answer, self.due) = (true, Some(started));
        }
        let Some(census) = self.census.as_ref().filter(|_| self.due <= Some(started)) else {
            return Ok(true);
        };
        self.report.reached = self.gauges.sample(census)?;
        if self.report.reached.is_some() {
            return Ok(false);
        }
        if !self.gauges.is_busy() {
            // Sampling a crowded room takes at most half of a processor.
            self.due = Some(Instant::now() + self.gauges.interval.max(started.elapsed()));
        }
        if self.gauges.is_settled() && std::mem::take(&mut self.owes_answer) {
            self.examroom.send(&FromSupervisor::Within, &[])?;
        }
        Ok(true)
    }
}

impl AsFd for Supervisor {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.examroom.as_fd()
    }
}

/// The site's folders that the room can write, if it has a disk limit.
fn written(plan: &Plan) -> io::Result<Vec<File>> {
    let pieces = plan.root.values().filter(|_| plan.confinement.disk.is_some());
    let mut folders = Vec::from_iter(pieces.filter_map(|piece| match piece {
        Piece::Bind { source, access: Access::Private } if source.is_file() => source.parent(),
        Piece::Bind { source, access: Access::Private } => Some(source.as_path()),
        Piece::Overlay(layers) => Some(layers.upper.as_path()),
        _ => None,
    }));
    folders.extend(
        plan.image
            .iter()
            .filter(|_| plan.confinement.disk.is_some())
            .map(|image| image.stack.upper.as_path()),
    );
    folders.sort();
    folders.dedup_by(|later, earlier| later.starts_with(earlier));
    folders.into_iter().map(File::open).collect()
}
