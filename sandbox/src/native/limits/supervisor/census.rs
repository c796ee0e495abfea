//! The room's processes, as `/proc` shows them to the monitor.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;

use rustix::fs::{Dir, Mode, OFlags, fstat, openat};
use rustix::process::{Pid, Signal, pidfd_send_signal};

use crate::sys;

/// The unit of times in `/proc`, on every architecture that rooms run on.
const TICKS_PER_SECOND: f64 = 100.0;

/// A `/proc`.
pub(super) struct Proc(OwnedFd);

pub(super) struct Census {
    pub(super) host: Proc,
    /// The room's own, which lists nothing else. A room may have none.
    room: Option<Proc>,
    init: u32,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Process {
    /// Its id in the `/proc` that it was read from.
    pub(super) id: u32,
    parent: u32,
    /// Its id in the room.
    pub(super) inner_id: u32,
    /// The folder of a thread that still has memory, if one does. The first thread can exit before the rest.
    pub(super) folder: Option<String>,
    pub(super) threads: u64,
    pub(super) is_stopped: bool,
    /// Bytes of anonymous memory, resident or swapped, some of which a fork may share.
    pub(super) anonymous: u64,
    /// Bytes of shared memory that it has touched.
    pub(super) shared: u64,
    pub(super) page_tables: u64,
}

impl Census {
    /// Init's change of root is the monitor's too, so `/proc` is now the room's.
    pub(super) fn new(host: Proc, init: Pid) -> Self {
        let device = |proc: &Proc| fstat(&proc.0).map(|stat| stat.st_dev);
        let room =
            Proc::open().ok().filter(|room| device(room) != device(&host) && room.process(1).is_some());
        Self { host, room, init: init.as_raw_pid().unsigned_abs() }
    }

    pub(super) fn proc(&self) -> &Proc {
        self.room.as_ref().unwrap_or(&self.host)
    }

    /// Every process, init included, oldest first.
    pub(super) fn all(&self) -> io::Result<Vec<Process>> {
        self.room.as_ref().map_or_else(|| self.on_host(), Proc::processes)
    }

    /// The inner ids of the processes that run in their parent's memory, as after `vfork`.
    pub(super) fn borrowers(&self) -> io::Result<BTreeSet<u32>> {
        // The kernel compares first threads, and two that have exited would be equal in having no memory.
        let borrows = |child: &Process| {
            child.folder == Some(child.id.to_string()) && sys::shares_memory(child.id, child.parent)
        };
        Ok(self.on_host()?.into_iter().filter(borrows).map(|child| child.inner_id).collect())
    }

    /// Init and its descendants, out of all of the host's processes.
    fn on_host(&self) -> io::Result<Vec<Process>> {
        let (mut found, mut children) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for process in self.host.processes()? {
            if process.id == self.init {
                // In a pod it is not the first of its namespace.
                found.push(Process { inner_id: 1, ..process });
            } else {
                children.entry(process.parent).or_default().push(process);
            }
        }
        let mut next = 0;
        while let Some(parent) = found.get(next) {
            found.extend(children.remove(&parent.id).unwrap_or_default());
            next += 1;
        }
        Ok(found)
    }
}

impl Process {
    pub(super) fn is_init(&self) -> bool {
        self.inner_id == 1
    }
}

impl Proc {
    pub(super) fn open() -> io::Result<Self> {
        Ok(Self(File::open("/proc")?.into()))
    }

    pub(super) fn file(&self, path: &str) -> io::Result<File> {
        Ok(openat(&self.0, path, OFlags::CLOEXEC, Mode::empty())?.into())
    }

    pub(super) fn read(&self, path: &str) -> io::Result<String> {
        let mut bytes = Vec::with_capacity(2048);
        self.file(path)?.read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    pub(super) fn list(&self, path: &str) -> io::Result<Dir> {
        Ok(Dir::new(self.file(path)?)?)
    }

    /// It fails only for a process that has ended.
    pub(super) fn signal(&self, id: u32, signal: Signal) {
        let _ = self.file(&id.to_string()).map(|folder| pidfd_send_signal(folder, signal));
    }

    /// Seconds that a process, and the children that it has waited for, have run.
    pub(super) fn processor_time(&self, id: u32) -> f64 {
        let stat = self.read(&format!("{id}/stat")).unwrap_or_default();
        let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
        fields.skip(11).take(4).filter_map(|ticks| ticks.parse::<f64>().ok()).sum::<f64>() / TICKS_PER_SECOND
    }

    /// The newest are read first, so one that keeps forking and exiting has no time to move on.
    fn processes(&self) -> io::Result<Vec<Process>> {
        let mut all: Vec<_> = self.ids(".")?.into_iter().rev().filter_map(|id| self.process(id)).collect();
        all.reverse();
        Ok(all)
    }

    fn ids(&self, folder: &str) -> io::Result<Vec<u32>> {
        let id = |entry: rustix::fs::DirEntry| entry.file_name().to_str().ok()?.parse().ok();
        self.list(folder)?.filter_map(|entry| entry.map(id).map_err(io::Error::from).transpose()).collect()
    }

    fn process(&self, id: u32) -> Option<Process> {
        let first = self.thread(id.to_string())?;
        if first.folder.is_some() || first.threads < 2 {
            return Some(first);
        }
        let others = self.ids(&format!("{id}/task")).unwrap_or_default().into_iter().rev();
        let mut others = others.filter_map(|thread| self.thread(format!("{id}/task/{thread}")));
        others.find(|thread| thread.folder.is_some()).or(Some(first))
    }

    fn thread(&self, folder: String) -> Option<Process> {
        let status = self.read(&format!("{folder}/status")).ok()?;
        let (mut process, mut has_memory) = (Process::default(), false);
        for (key, value) in status.lines().filter_map(|line| line.split_once(':')) {
            let id = || value.rsplit('\t').next()?.parse().ok();
            match key {
                "State" => process.is_stopped = value.trim_start().starts_with(['T', 't']),
                "Tgid" => process.id = id()?,
                "PPid" => process.parent = id()?,
                "NStgid" => process.inner_id = id()?,
                "RssAnon" | "VmSwap" => process.anonymous += kibibytes(value),
                "RssShmem" => process.shared = kibibytes(value),
                "VmPTE" => (process.page_tables, has_memory) = (kibibytes(value), true),
                "Threads" => {
                    process.threads = id()?.into();
                    break;
                }
                _ => {}
            }
        }
        Some(Process { folder: has_memory.then_some(folder), ..process })
    }
}

/// The bytes in the line `KEY: 12 kB` of `text`.
pub(super) fn size_of_key(text: &str, key: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':')).map(kibibytes)
}

fn kibibytes(value: &str) -> u64 {
    value.trim_end_matches("kB").trim().parse::<u64>().unwrap_or(0) << 10
}
