//! One sample of a room against all of its limits.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::time::Duration;

use super::super::cgroup::{Counters, Place};
use super::super::entry::process_margin;
use super::super::{Confinement, Rule};
use super::census::{Census, Process};
use super::memory::Pages;
use super::meter::{Medium, Meter};
use super::pause::Pause;
use super::processors::Processors;
use crate::Limit;

/// The time between samples: near a limit, and far from all.
const QUICK: Duration = Duration::from_millis(20);
const SLOW: Duration = Duration::from_millis(200);
/// The next sample comes before a room that takes this many bytes a second could reach a limit.
const BYTES_A_SECOND: f64 = 4e9;
/// Or before one that forks this often could be refused.
const FORKS_A_SECOND: f64 = 8e3;

pub(super) struct Gauges {
    /// The limits that a cgroup enforces.
    counted: Vec<(Limit, Counters)>,
    processes: Option<u64>,
    memory: Option<Memory>,
    disk: Option<Meter>,
    processors: Option<Processors>,
    pause: Pause,
    peaks: BTreeMap<Limit, f64>,
    /// How long the next sample can wait.
    pub(super) interval: Duration,
}

struct Memory {
    limit: u64,
    meter: Meter,
    /// The last exact count, and the upper bound that it was taken at.
    counted: (Pages, u64),
}

impl Gauges {
    /// `folders` are those that the disk limit covers.
    pub(super) fn open(confinement: &Confinement, folders: Vec<File>) -> io::Result<Self> {
        let mut counted = Vec::new();
        for (limit, rule, open) in [
            (Limit::Memory, &confinement.memory, Place::memory_counters as fn(&Place) -> _),
            (Limit::Processes, &confinement.processes, Place::process_counters),
        ] {
            if let Some(Rule { cgroup: Some(cgroup), .. }) = rule {
                counted.push((limit, open(cgroup)?));
            }
        }
        let time = confinement.accounting.as_ref().map(Place::processor_time).transpose()?;
        let memory =
            |limit| Memory { limit, meter: Meter::new(Medium::Memory, limit), counted: Default::default() };
        Ok(Self {
            counted,
            processes: Rule::without_cgroup(&confinement.processes),
            memory: Rule::without_cgroup(&confinement.memory).map(memory),
            disk: confinement.disk.map(|limit| Meter::new(Medium::Disk(folders), limit)),
            processors: confinement
                .cpus
                .as_ref()
                .map(|rule| Processors::new(rule.most, time, rule.cgroup.is_none())),
            pause: Pause::default(),
            peaks: BTreeMap::new(),
            interval: SLOW,
        })
    }

    /// Returns the limit that the room has passed.
    pub(super) fn sample(&mut self, census: &Census) -> io::Result<Option<Limit>> {
        if let Some(limit) = self.ask_kernel()? {
            return Ok(Some(limit));
        }
        let needs_census = self.processes.is_some()
            || self.memory.is_some()
            || self.processors.as_ref().is_some_and(Processors::needs_census);
        let processes = if needs_census { census.all()? } else { Vec::new() };
        let mut seconds = SLOW.as_secs_f64();
        if let Some(limit) = self.processes {
            let count = processes.iter().filter(|one| !one.is_init()).map(|one| one.threads).sum::<u64>();
            self.note(Limit::Processes, count as f64);
            if count > limit {
                return Ok(Some(Limit::Processes));
            }
            seconds = seconds.min(process_margin(limit) as f64 / FORKS_A_SECOND);
        }
        if let Some(memory) = &mut self.memory {
            let Some(bytes) = memory.left(census, &processes)? else { return Ok(Some(Limit::Memory)) };
            seconds = seconds.min(bytes as f64 / BYTES_A_SECOND);
        }
        if let Some(disk) = &mut self.disk {
            if disk.turn(census, Pages::default())? {
                return Ok(Some(Limit::Disk));
            }
            seconds = seconds.min(disk.left(Pages::default()) as f64 / BYTES_A_SECOND);
        }
        if let Some(processors) = &mut self.processors {
            processors.sample(census, &processes)?;
            seconds = if processors.needs_pauses { 0.0 } else { seconds };
        }
        self.interval = Duration::from_secs_f64(seconds).max(QUICK);

        if self.meters().any(|meter| meter.wants_pause())
            || self.processors.as_ref().is_some_and(Processors::wants_pause)
        {
            self.pause.hold(census, &census.all()?);
        } else {
            self.pause.release(census);
        }
        Ok(None)
    }

    /// The limit at which a cgroup has refused the room something. This works on a dead room too.
    pub(super) fn ask_kernel(&mut self) -> io::Result<Option<Limit>> {
        let mut reached = None;
        for (limit, counters) in &self.counted {
            if counters.refusals.read()? > 0.0 {
                reached = reached.or(Some(*limit));
            }
            let init = if *limit == Limit::Processes { 1.0 } else { 0.0 };
            let peak = self.peaks.entry(*limit).or_default();
            *peak = peak.max(counters.peak.read()? - init);
        }
        Ok(reached)
    }

    /// Has the next samples measure everything afresh.
    pub(super) fn restart(&mut self) {
        self.meters().for_each(Meter::restart);
    }

    /// Whether a measurement is under way, which the next sample will go on with.
    pub(super) fn is_busy(&mut self) -> bool {
        self.meters().any(|meter| meter.is_busy())
    }

    /// Whether the room is known to be within its limits.
    pub(super) fn is_settled(&mut self) -> bool {
        self.meters().all(|meter| meter.is_settled())
    }

    pub(super) fn peaks(self) -> BTreeMap<Limit, f64> {
        let mut peaks = self.peaks;
        peaks.extend(self.memory.map(|memory| (Limit::Memory, memory.meter.peak as f64)));
        peaks.extend(self.disk.map(|disk| (Limit::Disk, disk.peak as f64)));
        peaks.extend(self.processors.map(|processors| (Limit::Cpus, processors.peak())));
        peaks
    }

    fn meters(&mut self) -> impl Iterator<Item = &mut Meter> {
        self.memory.iter_mut().map(|memory| &mut memory.meter).chain(&mut self.disk)
    }

    fn note(&mut self, limit: Limit, used: f64) {
        let peak = self.peaks.entry(limit).or_default();
        *peak = peak.max(used);
    }
}

impl Memory {
    /// The bytes that the room may still take, or `None` if it is over.
    fn left(&mut self, census: &Census, processes: &[Process]) -> io::Result<Option<u64>> {
        let (bound, (last, last_bound)) = (Pages::at_most(processes), self.counted);
        let could_be_over = self.meter.used(bound) > self.limit;
        // Below the limit only the peak is at stake, so an exact count waits for a sign that it has risen.
        if !could_be_over && bound.total() <= last_bound + last_bound / 8 {
            let pages =
                Pages { private: bound.private.min(last.private), shared: bound.shared.min(last.shared) };
            return Ok((!self.meter.turn(census, pages)?).then(|| self.meter.left(bound)));
        }
        let was_suspect = self.meter.wants_pause();
        let mut pages = Pages::exactly(census, processes, &BTreeSet::new());
        if self.meter.used(pages) > self.limit {
            pages = Pages::exactly(census, processes, &census.borrowers()?);
        }
        self.counted = (pages, bound.total());
        // This needs no survey, which the room could draw out.
        if was_suspect && pages.total() > self.limit {
            self.meter.peak = self.meter.peak.max(pages.total());
            return Ok(None);
        }
        Ok((!self.meter.turn(census, pages)?).then(|| self.meter.left(pages)))
    }
}
