//! A room's cgroups: made, limited and removed by examroom, joined by init and read by the monitor.

mod counter;
mod places;
mod systemd;

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use rustix::rand::{GetRandomFlags, getrandom};

pub(super) use self::counter::{Counter, Counters};
pub(crate) use self::places::mounts;
pub(super) use self::places::{Place, Version, place};

const PREFIX: &str = "examroom-room-";
/// The kernel's default period for a processor quota.
const PERIOD_MICROS: f64 = 100_000.0;
/// The kernel takes no larger values, and no machine has as many.
const MOST_PROCESSES: u64 = 1 << 22;
const MOST_CPUS: f64 = 65536.0;

/// One cgroup in each hierarchy that a room needs. Dropping it removes them.
///
/// Each is locked while its room lives, so a sweep recognises those of a killed examroom.
#[derive(Debug, Default)]
pub(super) struct Cgroups(Vec<(Place, File)>);

impl Cgroups {
    /// The room's cgroup for a controller, or `None` if this host offers none.
    pub(super) fn with(&mut self, controller: &str) -> io::Result<Option<Place>> {
        let Ok(parent) = place(controller) else { return Ok(None) };
        if let Some(made) = self.all().find(|made| made.folder.parent() == Some(&parent.folder)) {
            return Ok(Some(made.clone()));
        }
        let (folder, lock) = create(&parent.folder).map_err(about(&parent.folder))?;
        let made = Place { version: parent.version, folder };
        self.0.push((made.clone(), lock));
        Ok(Some(made))
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Place> {
        self.0.iter().map(|(place, _)| place)
    }
}

impl Drop for Cgroups {
    fn drop(&mut self) {
        // A failure leaves it for the next sweep.
        self.all().for_each(|place| drop(fs::remove_dir(&place.folder)));
    }
}

/// Removes the cgroups that a killed examroom left behind.
pub(crate) fn sweep_cgroups() {
    places::earlier_places().iter().for_each(|parent| sweep(parent));
}

impl Place {
    /// Swap would be memory beyond the limit, so the room gets none.
    pub(super) fn limit_memory(&self, bytes: u64) -> io::Result<()> {
        let bytes = bytes.min(i64::MAX.unsigned_abs());
        match self.version {
            Version::V2 => {
                self.set("memory.max", bytes)?;
                self.set("memory.oom.group", 1)?;
                self.set_if_present("memory.swap.max", 0)
            }
            Version::V1 => {
                self.set("memory.limit_in_bytes", bytes)?;
                self.set("memory.swappiness", 0)?;
                // A parent that has the kernel wait instead of kill passes that on.
                self.set("memory.oom_control", 0)?;
                self.set_if_present("memory.memsw.limit_in_bytes", bytes)
            }
        }
    }

    pub(super) fn limit_processes(&self, count: u64) -> io::Result<()> {
        self.set("pids.max", count.min(MOST_PROCESSES))
    }

    pub(super) fn limit_cpus(&self, cpus: f64) -> io::Result<()> {
        let quota = (cpus.min(MOST_CPUS) * PERIOD_MICROS).round();
        match self.version {
            Version::V2 => self.set("cpu.max", format_args!("{quota} {PERIOD_MICROS}")),
            Version::V1 => {
                self.set("cpu.cfs_period_us", PERIOD_MICROS)?;
                match self.set("cpu.cfs_quota_us", quota) {
                    // It refuses a quota above an ancestor's, which then holds for the room.
                    Err(error) if error.kind() == io::ErrorKind::InvalidInput => Ok(()),
                    other => other,
                }
            }
        }
    }

    /// What it allows of a controller's resource: bytes, processes or processors. `None` if there is no limit.
    pub(super) fn limit(&self, controller: &str) -> Option<f64> {
        let number = |file: &str, index| {
            fs::read_to_string(self.folder.join(file))
                .ok()?
                .split_whitespace()
                .nth(index)?
                .parse::<f64>()
                .ok()
        };
        let limit = match (controller, self.version) {
            ("memory", Version::V1) => number("memory.limit_in_bytes", 0)?,
            ("cpu", Version::V1) => number("cpu.cfs_quota_us", 0)? / number("cpu.cfs_period_us", 0)?,
            ("cpu", Version::V2) => number("cpu.max", 0)? / number("cpu.max", 1)?,
            _ => number(&format!("{controller}.max"), 0)?,
        };
        (limit > 0.0).then_some(limit)
    }

    /// The file to which a process with one thread writes `0` to join. The kernel checks the rights of
    /// whoever opened it. Moving a thread, where that is allowed, takes no machine-wide lock.
    pub(super) fn entrance(&self) -> io::Result<File> {
        let path = self.folder.join(if self.version == Version::V1 { "tasks" } else { "cgroup.procs" });
        File::options().write(true).open(&path).map_err(about(&path))
    }

    fn set(&self, file: &str, value: impl ToString) -> io::Result<()> {
        let path = self.folder.join(file);
        fs::write(&path, value.to_string()).map_err(about(&path))
    }

    /// For the files that a kernel without swap accounting lacks.
    fn set_if_present(&self, file: &str, value: u64) -> io::Result<()> {
        if self.folder.join(file).exists() { self.set(file, value) } else { Ok(()) }
    }
}

fn create(parent: &Path) -> io::Result<(PathBuf, File)> {
    sweep(parent);
    loop {
        let mut random = [0; 8];
        getrandom(&mut random, GetRandomFlags::empty())?;
        let folder = parent.join(format!("{PREFIX}{:016x}", u64::from_ne_bytes(random)));
        DirBuilder::new().mode(0o700).create(&folder)?;
        // Another run's sweep may take it before it is locked.
        match File::open(&folder).and_then(|lock| lock.lock().map(|()| lock)) {
            Ok(lock) if folder.exists() => return Ok((folder, lock)),
            Err(error) if folder.exists() => return Err(error),
            _ => {}
        }
    }
}

/// The kernel refuses to remove a cgroup that still has a process.
fn sweep(parent: &Path) {
    let entries = fs::read_dir(parent).into_iter().flatten().flatten();
    for entry in entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(PREFIX)) {
        if let Ok(lock) = File::open(entry.path())
            && lock.try_lock().is_ok()
        {
            let _ = fs::remove_dir(entry.path());
        }
    }
}

fn about(path: &Path) -> impl FnOnce(io::Error) -> io::Error {
    move |cause| io::Error::new(cause.kind(), format!("{}: {cause}", path.display()))
}
