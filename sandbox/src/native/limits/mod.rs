//! Limits on a room's memory, processes, processors and disk. See `docs/limits.md`.
//!
//! The work is split as the room's processes are. examroom makes the cgroups ([`Limiter`]), init puts itself
//! under the limits ([`Entry`]), and the monitor measures and ends the room ([`Supervisor`]). The monitor
//! is out of the room's reach, has every capability over it, and runs on when examroom is suspended.

mod cgroup;
mod entry;
mod mechanism;
mod supervisor;

use std::collections::BTreeMap;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use examroom_policies::Limits;
use rustix::process::Pid;
use serde::{Deserialize, Serialize};

use self::cgroup::{Cgroups, Place};
pub(crate) use self::cgroup::{mounts, sweep_cgroups};
pub(super) use self::entry::Entry;
pub use self::mechanism::{LimitMechanism, limit_mechanisms};
pub(super) use self::supervisor::Supervisor;
use super::channel::Channel;
use super::message::{Fault, Step};
use crate::sys::SingleThreaded;
use crate::{Error, Limit, Usage};

/// With less, the kernel may kill init while it builds the room.
const LEAST_MEMORY: u64 = 8 << 20;
/// The kernel's smallest quota.
const LEAST_CPUS: f64 = 0.01;

/// examroom's side of a room's limits. Dropping it releases whatever it set up.
#[derive(Debug, Default)]
pub(super) struct Limiter {
    /// `None` if there is nothing to supervise.
    supervisor: Option<Channel>,
    report: Option<Report>,
    usage: BTreeMap<Limit, Usage>,
    cgroups: Cgroups,
}

/// The limits as the room's monitor and init get them.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Confinement {
    cgroups: Vec<Place>,
    memory: Option<Rule<u64>>,
    processes: Option<Rule<u64>>,
    cpus: Option<Rule<f64>>,
    /// Where the kernel counts the room's time on processors.
    accounting: Option<Place>,
    disk: Option<u64>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Rule<T> {
    most: T,
    /// The cgroup that enforces it.
    cgroup: Option<Place>,
}

/// Asks the supervisor to measure now. The first one starts the supervision.
#[derive(Serialize, Deserialize)]
struct Check;

#[derive(Serialize, Deserialize)]
enum FromSupervisor {
    /// The answer to a [`Check`].
    Within,
    /// Sent once every process in the room is gone.
    Ended(Report),
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Report {
    reached: Option<Limit>,
    peaks: BTreeMap<Limit, f64>,
    /// Why the room could no longer be measured, for which it was ended.
    failure: Option<String>,
}

impl Limiter {
    /// Called before the room starts. The descriptors reach [`Supervisor::open`].
    pub(super) fn prepare(limits: &Limits) -> Result<(Self, Confinement, Vec<OwnedFd>), Error> {
        Self::with(limits, |limiter| {
            limiter.confine(limits).step("make the room's cgroup").map_err(|fault| {
                fault.fix(
                    "Give examroom a cgroup that it may divide. `examroom doctor` says what each limit uses.",
                )
            })
        })
    }

    /// Like [`Limiter::prepare`], with the cgroups that an engine made for `init`. They are checked.
    pub(super) fn in_container(
        limits: &Limits,
        init: Pid,
    ) -> Result<(Self, Confinement, Vec<OwnedFd>), Error> {
        fn rule<T: Copy>(
            init: Pid,
            controller: &str,
            most: Option<T>,
            value: fn(T) -> f64,
        ) -> Result<Option<Rule<T>>, Fault> {
            let Some(most) = most else { return Ok(None) };
            let cgroup = Place::of(init, controller)
                .filter(|cgroup| cgroup.limit(controller).is_some_and(|set| set <= value(most)));
            let fault = || {
                Fault::new(
                    format_args!("limit {controller}"),
                    "the engine did not put the container under that limit",
                )
                .fix("Delegate this cgroup controller to the engine, or use `--backend native`.")
            };
            cgroup.map(|cgroup| Some(Rule { most, cgroup: Some(cgroup) })).ok_or_else(fault)
        }
        Self::with(limits, |_| {
            let cpus = rule(init, "cpu", limits.cpus, |cpus| cpus + LEAST_CPUS)?;
            Ok(Confinement {
                cgroups: Vec::new(),
                memory: rule(init, "memory", limits.memory, |bytes| bytes as f64)?,
                processes: rule(init, "pids", limits.processes.map(u64::from), |count| count as f64 + 1.0)?,
                accounting: cpus.as_ref().and_then(|_| Place::of(init, "cpuacct")),
                cpus,
                disk: limits.disk,
            })
        })
    }

    fn with(
        limits: &Limits,
        confine: impl FnOnce(&mut Self) -> Result<Confinement, Fault>,
    ) -> Result<(Self, Confinement, Vec<OwnedFd>), Error> {
        let mut limiter = Self::default();
        if (limits.memory, limits.processes, limits.cpus, limits.disk) == (None, None, None, None) {
            return Ok((limiter, Confinement::default(), Vec::new()));
        }
        check_range(limits)?;
        let confinement = confine(&mut limiter)?;
        for (limit, most) in [
            (Limit::Memory, limits.memory.map(|bytes| bytes as f64)),
            (Limit::Processes, limits.processes.map(f64::from)),
            (Limit::Cpus, limits.cpus),
            (Limit::Disk, limits.disk.map(|bytes| bytes as f64)),
        ] {
            let mechanism = || mechanism::name(limit, confinement.cgroup(limit)).into();
            limiter
                .usage
                .extend(most.map(|most| (limit, Usage { limit: most, mechanism: mechanism(), peak: None })));
        }
        let (ours, theirs) = UnixStream::pair().map_err(Error::Lost)?;
        limiter.supervisor = Some(Channel::new(ours));
        Ok((limiter, confinement, vec![theirs.into()]))
    }

    /// Has the room measured now, and returns whether it still lives. This keeps a command that passes a
    /// limit and ends between two samples from going unnoticed. The first call must precede any command.
    pub(super) fn check(&mut self) -> bool {
        let Some(supervisor) = &self.supervisor else { return true };
        // A supervisor that has ended has left its report to be read.
        let _ = supervisor.send(&Check, &[]);
        self.is_within()
    }

    /// Called once when every process is gone. Returns the limit that ended the room, and the use of each.
    pub(super) fn finish(&mut self) -> io::Result<(Option<Limit>, BTreeMap<Limit, Usage>)> {
        while self.is_within() {}
        self.cgroups = Cgroups::default();
        let Report { reached, peaks, failure } = self.report.take().unwrap_or_default();
        if let Some(cause) = failure {
            return Err(io::Error::other(format!("it was ended because it could not be measured: {cause}")));
        }
        self.usage.iter_mut().for_each(|(limit, usage)| usage.peak = peaks.get(limit).copied());
        Ok((reached, std::mem::take(&mut self.usage)))
    }

    /// Takes the supervisor's next word.
    fn is_within(&mut self) -> bool {
        match self.supervisor.as_ref().map(Channel::receive) {
            Some(Ok(Some((FromSupervisor::Within, _)))) => return true,
            Some(Ok(Some((FromSupervisor::Ended(report), _)))) => self.report = Some(report),
            _ => {}
        }
        false
    }

    fn confine(&mut self, limits: &Limits) -> io::Result<Confinement> {
        let memory = self.rule("memory", limits.memory, Place::limit_memory)?;
        // Init is not the policy's to pay for.
        let processes = self.rule("pids", limits.processes.map(u64::from), |cgroup, count| {
            cgroup.limit_processes(count + 1)
        })?;
        let cpus = self.rule("cpu", limits.cpus, Place::limit_cpus)?;
        let accounting = match cpus.as_ref().and_then(|rule| rule.cgroup.as_ref()) {
            Some(cgroup) if cgroup.version == cgroup::Version::V1 => self.cgroups.with("cpuacct")?,
            other => other.cloned(),
        };
        let cgroups = self.cgroups.all().cloned().collect();
        Ok(Confinement { cgroups, memory, processes, cpus, accounting, disk: limits.disk })
    }

    fn rule<T: Copy>(
        &mut self,
        controller: &str,
        most: Option<T>,
        set: impl Fn(&Place, T) -> io::Result<()>,
    ) -> io::Result<Option<Rule<T>>> {
        let Some(most) = most else { return Ok(None) };
        let cgroup = self.cgroups.with(controller)?;
        cgroup.iter().try_for_each(|cgroup| set(cgroup, most))?;
        Ok(Some(Rule { most, cgroup }))
    }
}

impl Confinement {
    /// For an init that is in its cgroups already.
    pub(super) fn enter(&self, alone: SingleThreaded) -> Result<(), Fault> {
        Entry::open(self)?.pass(alone, self)
    }

    fn cgroup(&self, limit: Limit) -> Option<&Place> {
        match limit {
            Limit::Memory => self.memory.as_ref()?.cgroup.as_ref(),
            Limit::Processes => self.processes.as_ref()?.cgroup.as_ref(),
            Limit::Cpus => self.cpus.as_ref()?.cgroup.as_ref(),
            _ => None,
        }
    }
}

impl<T: Copy> Rule<T> {
    /// The limit, if one is set and no cgroup enforces it.
    fn without_cgroup(rule: &Option<Self>) -> Option<T> {
        rule.as_ref().filter(|rule| rule.cgroup.is_none()).map(|rule| rule.most)
    }
}

pub(crate) fn check_range(limits: &Limits) -> Result<(), Fault> {
    let too_small = |name: &str, least: &str| {
        let fix = format!("Set `{name}` under [limits] to {least} or more.");
        Err(Fault::new(format_args!("limit {name}"), "no room can run with so little").fix(fix))
    };
    if limits.memory.is_some_and(|bytes| bytes < LEAST_MEMORY) {
        return too_small("memory", "\"8MiB\"");
    }
    if limits.cpus.is_some_and(|cpus| cpus < LEAST_CPUS || cpus.is_nan()) {
        return too_small("cpus", "0.01");
    }
    Ok(())
}
