//! Holds a room's files, on disk or in memory, to a limit.
//!
//! The host's total is cheap to read and says when the room could be over. A survey of the room is not, and
//! runs in slices, so that a room cannot stall its other limits by making one long.

use std::fs::File;
use std::io;
use std::time::{Duration, Instant};

use rustix::fs::{MemfdFlags, fstat, fstatvfs, memfd_create, stat};

use super::census::{Census, size_of_key};
use super::holdings::{Holdings, Wanted};
use super::memory::Pages;
use super::unseen::{ENTRY_BYTES, Tally, Unseen};
use super::walk::Walk;

const SLICE: Duration = Duration::from_millis(10);
/// Without cause, a survey follows the last after this long, or after this many times its cost.
const ROUTINE: (Duration, u32) = (Duration::from_millis(500), 50);
/// If the host's total grows by this much during a survey, and by more than the room has left, the room waits.
const OUTRUN_BYTES: u64 = 1 << 30;
/// A pause can catch an honest room with a descriptor in transit. So an estimate must hold this many times,
/// with the room running for this long in between.
const STRIKES: u8 = 4;
const REPRIEVE: Duration = Duration::from_millis(100);
/// The kernel's memory for a System V message or semaphore, and for a queue, set or segment.
const IPC_BYTES: (u64, u64) = (64, 1024);

pub(super) enum Medium {
    /// The folders that the room writes, all on one file system.
    Disk(Vec<File>),
    Memory,
}

pub(super) struct Meter {
    medium: Medium,
    limit: u64,
    /// What the room had before its first command, which costs nothing.
    baseline: Option<u64>,
    /// At the last survey: the bytes in files, the kernel's for holding them, and the host's total.
    files: u64,
    in_kernel: u64,
    total: u64,
    unseen: Unseen,
    /// How much of `files` is the charge for unseen ones.
    estimated: u64,
    survey: Option<Survey>,
    /// When the next survey may start, and when it must.
    rested: Instant,
    due: Instant,
    /// Whether the room seems to be over. A survey of the room at rest then decides.
    is_suspect: bool,
    /// How many such surveys in a row have found it over.
    strikes: u8,
    is_outrun: bool,
    pub(super) peak: u64,
}

struct Survey {
    walk: Walk,
    /// Started after the walk, so that a file that loses its name meanwhile is found.
    holdings: Option<(Holdings, u64)>,
    tally: Tally,
    cost: Duration,
}

impl Meter {
    pub(super) fn new(medium: Medium, limit: u64) -> Self {
        let now = Instant::now();
        Self {
            baseline: matches!(medium, Medium::Memory).then_some(0),
            medium,
            limit,
            files: 0,
            in_kernel: 0,
            total: 0,
            unseen: Unseen::default(),
            estimated: 0,
            survey: None,
            rested: now,
            due: now,
            is_suspect: false,
            strikes: 0,
            is_outrun: false,
            peak: 0,
        }
    }

    /// Has a new survey start at the next turn.
    pub(super) fn restart(&mut self) {
        let now = Instant::now();
        (self.survey, self.rested, self.due) = (None, now, now);
    }

    pub(super) fn is_busy(&self) -> bool {
        self.survey.is_some() || self.is_suspect
    }

    pub(super) fn is_settled(&self) -> bool {
        !self.is_busy() && self.strikes == 0
    }

    pub(super) fn wants_pause(&self) -> bool {
        self.is_suspect || self.is_outrun
    }

    /// The room's use, given the memory of its processes. Shared pages lie in the files.
    pub(super) fn used(&self, pages: Pages) -> u64 {
        self.with_files(self.files, pages)
    }

    pub(super) fn left(&self, pages: Pages) -> u64 {
        self.limit.saturating_sub(self.used(pages))
    }

    /// Works for at most one slice. Returns whether the room is over its limit.
    pub(super) fn turn(&mut self, census: &Census, pages: Pages) -> io::Result<bool> {
        let growth = self.medium.total(census)?.saturating_sub(self.total);
        let (now, left) = (Instant::now(), self.left(pages));
        let is_due = self.strikes == 0 && (now >= self.due || (growth > left && now >= self.rested));
        let is_fresh = (self.is_busy() || is_due) && self.advance(census)?;
        self.is_outrun = self.survey.is_some() && self.baseline.is_some() && growth > left.max(OUTRUN_BYTES);

        let used = self.used(pages);
        let measured = self.with_files(self.files.saturating_sub(self.estimated), pages);
        if used <= self.limit {
            (self.is_suspect, self.strikes, self.peak) = (false, 0, self.peak.max(measured));
        } else if self.is_suspect && is_fresh {
            (self.is_suspect, self.strikes, self.due) = (false, self.strikes + 1, Instant::now() + REPRIEVE);
            if measured > self.limit || self.strikes >= STRIKES {
                self.peak = used;
                return Ok(true);
            }
        } else if !self.is_suspect && (self.strikes == 0 || now >= self.due) {
            self.is_suspect = true;
            self.restart();
        }
        Ok(false)
    }

    fn with_files(&self, files: u64, pages: Pages) -> u64 {
        files.max(pages.shared).saturating_add(pages.private + self.in_kernel)
    }

    /// Returns whether the survey is finished.
    fn advance(&mut self, census: &Census) -> io::Result<bool> {
        let started = Instant::now();
        let mut survey = self.survey.take().map_or_else(|| Survey::new(&self.medium), Ok)?;
        // A room that adds files as fast as they are counted must not keep a survey from ending.
        let enough = self.baseline.map_or(u64::MAX, |free| free.saturating_add(self.limit.saturating_mul(2)));
        while survey.tally.bytes <= enough && survey.step(&self.medium, census)? {
            if started.elapsed() >= SLICE {
                survey.cost += started.elapsed();
                self.survey = Some(survey);
                return Ok(false);
            }
        }
        let Survey { mut tally, holdings, cost, .. } = survey;
        self.total = holdings.map_or_else(|| self.medium.total(census), |(_, total)| Ok(total))?;
        if matches!(self.medium, Medium::Memory) {
            add_named_memory(census, &mut tally)?;
            self.in_kernel = tally.in_kernel;
        }
        self.estimated = self.unseen.charge(&tally, self.total);
        let bytes = tally.bytes.saturating_add(self.estimated);
        self.files = bytes.saturating_sub(*self.baseline.get_or_insert(bytes));
        let (now, cost) = (Instant::now(), cost + started.elapsed());
        (self.rested, self.due) = (now + cost * 2, now + ROUTINE.0.max(cost * ROUTINE.1));
        Ok(true)
    }
}

impl Survey {
    fn new(medium: &Medium) -> io::Result<Self> {
        let walk = Walk::new(if let Medium::Disk(folders) = medium { folders } else { &[] })?;
        Ok(Self { walk, holdings: None, tally: Tally::default(), cost: Duration::ZERO })
    }

    /// Returns false if there was nothing left to do.
    fn step(&mut self, medium: &Medium, census: &Census) -> io::Result<bool> {
        if let Some((holdings, _)) = &mut self.holdings {
            return Ok(holdings.step(census.proc(), &mut self.tally));
        }
        if !self.walk.step(&mut self.tally) {
            let total = medium.total(census)?;
            self.holdings = Some((Holdings::new(medium.wanted()?, census.all()?), total));
        }
        Ok(true)
    }
}

impl Medium {
    /// The bytes that everyone on the host has in use.
    fn total(&self, census: &Census) -> io::Result<u64> {
        match self {
            Self::Disk(folders) => folders.first().map_or(Ok(0), |folder| {
                in_use(folder).map(|(bytes, inodes)| bytes.saturating_add(inodes.saturating_mul(ENTRY_BYTES)))
            }),
            Self::Memory => size_of_key(&census.host.read("meminfo")?, "Shmem")
                .ok_or_else(|| io::Error::other("/proc/meminfo lacks Shmem")),
        }
    }

    /// The kernel keeps `memfd`s and shared mappings on one file system of its own.
    fn wanted(&self) -> io::Result<Wanted> {
        let kernel = fstat(memfd_create("examroom", MemfdFlags::CLOEXEC)?)?.st_dev;
        Ok(match self {
            Self::Disk(_) => Wanted::Except([kernel, stat("/dev/shm")?.st_dev]),
            Self::Memory => Wanted::Only(kernel),
        })
    }
}

/// `/dev/shm` and System V objects, which outlive the processes that made them.
fn add_named_memory(census: &Census, tally: &mut Tally) -> io::Result<()> {
    let (mut bytes, inodes) = in_use(&File::open("/dev/shm")?)?;
    tally.in_kernel += inodes * IPC_BYTES.1;
    for table in ["shm", "msg", "sem"] {
        // These show the reader's IPC namespace, and are missing from a kernel that has none.
        let text = census.host.read(&format!("sysvipc/{table}")).unwrap_or_default();
        let mut rows = text.lines().map(str::split_whitespace);
        let Some(columns) = rows.next() else { continue };
        for row in rows {
            tally.in_kernel += IPC_BYTES.1;
            for (column, value) in columns.clone().zip(row) {
                let value = value.parse::<u64>().unwrap_or(0);
                match column {
                    // A segment's inode has its id for a number.
                    "shmid" => drop(tally.measured.insert(value)),
                    "rss" | "swap" => bytes += value,
                    "cbytes" => tally.in_kernel += value,
                    "qnum" | "nsems" => tally.in_kernel += value * IPC_BYTES.0,
                    _ => {}
                }
            }
        }
    }
    tally.bytes += bytes;
    tally.explained += bytes;
    Ok(())
}

/// A file system's bytes and inodes.
fn in_use(folder: &File) -> io::Result<(u64, u64)> {
    let fs = fstatvfs(folder)?;
    Ok((
        fs.f_blocks.saturating_sub(fs.f_bfree).saturating_mul(fs.f_frsize),
        fs.f_files.saturating_sub(fs.f_ffree),
    ))
}
