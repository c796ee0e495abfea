//! Measures a room's use of processors, and holds a pinned room to a fraction of its last one.

use std::io;
use std::time::{Duration, Instant};

use super::super::cgroup::Counter;
use super::census::{Census, Process};

/// The peak is the use over this long.
const WINDOW: Duration = Duration::from_secs(1);
/// The most time on a processor that an idle room can save up, in seconds.
const MOST_CREDIT: f64 = 0.05;
/// `/proc` counts in steps, which several processes can take at once.
const ROUNDING: f64 = 0.05;

pub(super) struct Processors {
    cpus: f64,
    counter: Option<Counter>,
    /// Whether the kernel enforces only the next whole number.
    pub(super) needs_pauses: bool,
    /// When the time was last read, and what it was.
    last: Option<(Instant, f64)>,
    /// The length of the present window, and the time used in it.
    window: (Duration, f64),
    /// Seconds used beyond the room's share.
    debt: f64,
    peak: f64,
}

impl Processors {
    pub(super) fn new(cpus: f64, counter: Option<Counter>, is_pinned: bool) -> Self {
        let needs_pauses = is_pinned && cpus.fract() > 0.0;
        Self { cpus, counter, needs_pauses, last: None, window: Default::default(), debt: 0.0, peak: 0.0 }
    }

    pub(super) fn needs_census(&self) -> bool {
        self.counter.is_none()
    }

    pub(super) fn sample(&mut self, census: &Census, processes: &[Process]) -> io::Result<()> {
        let total = match &self.counter {
            Some(counter) => counter.read()?,
            None => processes.iter().map(|process| census.proc().processor_time(process.id)).sum(),
        };
        let now = Instant::now();
        let Some((then, before)) = self.last.replace((now, total)) else { return Ok(()) };
        let (elapsed, mut used) = (now - then, (total - before).max(0.0));
        if self.counter.is_none() {
            // A child that is reaped during a census is missing from one sum, and all there in the next.
            used = used.min(self.cpus.ceil() * elapsed.as_secs_f64() + ROUNDING);
        }
        self.debt = (self.debt + used - self.cpus * elapsed.as_secs_f64()).max(-MOST_CREDIT);
        self.window = (self.window.0 + elapsed, self.window.1 + used);
        self.peak = self.peak.max(self.window.1 / self.window.0.max(WINDOW).as_secs_f64());
        if self.window.0 >= WINDOW {
            self.window = Default::default();
        }
        Ok(())
    }

    pub(super) fn wants_pause(&self) -> bool {
        self.needs_pauses && self.debt > 0.0
    }

    pub(super) fn peak(&self) -> f64 {
        (self.peak * 100.0).round() / 100.0
    }
}
