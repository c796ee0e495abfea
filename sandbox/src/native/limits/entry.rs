//! What init does to put itself, and so all that it starts, under the room's limits.

use std::collections::BTreeMap;
use std::error::Error;
use std::fs::File;
use std::io::{self, Write};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::rand::{GetRandomFlags, getrandom};
use rustix::thread::{CpuSet, UnshareFlags, sched_getaffinity, sched_setaffinity};
use seccompiler::SeccompCmpOp::{Eq, MaskedEq};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

use super::{Confinement, Rule};
use crate::native::message::{Fault, Step};
use crate::sys::{self, SingleThreaded};

/// The monitor and init count towards `RLIMIT_NPROC`.
const OWN_PROCESSES: u64 = 2;
/// `FS_IOC_RESVSP`, `FS_IOC_RESVSP64` and `FS_IOC_ZERO_RANGE`: older ways to call `fallocate`.
const RESERVING_REQUESTS: [i32; 3] = [0x4030_5828, 0x4030_582a, 0x4030_5839];

/// A call, and a test of one of its arguments. With no test, every use of the call matches.
type Pattern = (libc::c_long, Option<(u8, SeccompCmpOp, i32)>);

/// The way into the room's cgroups, opened with the operator's rights.
pub(in super::super) struct Entry(Vec<File>);

impl Entry {
    pub(in super::super) fn open(confinement: &Confinement) -> Result<Self, Fault> {
        let entrances: io::Result<_> = confinement.cgroups.iter().map(|cgroup| cgroup.entrance()).collect();
        entrances.map(Self).step("open the room's cgroup")
    }

    /// Runs first thing in init, which has every capability of the room's user namespace.
    pub(in super::super) fn pass(
        self,
        alone: SingleThreaded,
        confinement: &Confinement,
    ) -> Result<(), Fault> {
        if !self.0.is_empty() {
            self.0.iter().try_for_each(|mut file| file.write_all(b"0")).step("join the room's cgroup")?;
            sys::unshare(alone, UnshareFlags::NEWCGROUP).step("hide the name of the room's cgroup")?;
        }
        if let Some(count) = Rule::without_cgroup(&confinement.processes) {
            limit_processes(count + OWN_PROCESSES + process_margin(count)).step("limit processes")?;
        }
        if let Some(cpus) = Rule::without_cgroup(&confinement.cpus) {
            pin(cpus.ceil() as usize).step("limit cpus")?;
        }
        close_loopholes(confinement).map_err(|cause| {
            let fix = "Without cgroups, limits need seccomp, as a disk limit always does. Allow it, or remove them.";
            Fault::new("keep the room within sight of its supervisor", cause).fix(fix)
        })
    }
}

/// How far `RLIMIT_NPROC` stands above a limit. Nothing tells the supervisor of a fork that was refused, and
/// shells that are refused give up, so an excess must have the room to last until the next sample.
pub(super) fn process_margin(limit: u64) -> u64 {
    (limit / 2).max(128)
}

/// The kernel keeps this count for each user namespace, so other rooms and the operator are not in it.
fn limit_processes(count: u64) -> io::Result<()> {
    let count = Some(count.min(getrlimit(Resource::Nproc).maximum.unwrap_or(u64::MAX)));
    Ok(setrlimit(Resource::Nproc, Rlimit { current: count, maximum: count })?)
}

/// Takes neighbouring processors from a random start, which spreads a host's rooms over all of them.
fn pin(count: usize) -> io::Result<()> {
    let (allowed, mut chosen, mut random) = (sched_getaffinity(None)?, CpuSet::new(), [0; 2]);
    getrandom(&mut random, GetRandomFlags::empty())?;
    let mut processors: Vec<_> = (0..CpuSet::MAX_CPU).filter(|cpu| allowed.is_set(*cpu)).collect();
    let start = usize::from(u16::from_ne_bytes(random)) % processors.len().max(1);
    processors.rotate_left(start);
    processors.into_iter().take(count).for_each(|cpu| chosen.set(cpu));
    Ok(sched_setaffinity(None, &chosen)?)
}

/// Each call gets the answer that programs already cope with, from older kernels or other file systems.
fn close_loopholes(confinement: &Confinement) -> Result<(), Box<dyn Error>> {
    let (mut ignored, mut invalid, mut unsupported): (Vec<Pattern>, Vec<Pattern>, Vec<Pattern>) =
        Default::default();
    if Rule::without_cgroup(&confinement.cpus).is_some() {
        ignored.push((libc::SYS_sched_setaffinity, None));
    }
    if Rule::without_cgroup(&confinement.memory).is_some() || confinement.disk.is_some() {
        // It would close the process's list of open files to the supervisor.
        ignored.push((libc::SYS_prctl, Some((0, Eq, libc::PR_SET_DUMPABLE))));
        // Both give a thread open files that its process does not list.
        let (sharing, unshare) = (libc::CLONE_THREAD | libc::CLONE_FILES, libc::CLOSE_RANGE_UNSHARE);
        invalid.push((libc::SYS_clone, Some((0, MaskedEq(sharing as u64), libc::CLONE_THREAD))));
        invalid.push((libc::SYS_close_range, Some((2, MaskedEq(unshare.into()), unshare as i32))));
    }
    if confinement.disk.is_some() {
        // These take a whole disk at once, faster than any sample. The C library then writes instead.
        unsupported.push((libc::SYS_fallocate, Some((1, MaskedEq(libc::FALLOC_FL_PUNCH_HOLE as u64), 0))));
        unsupported.extend(RESERVING_REQUESTS.map(|request| (libc::SYS_ioctl, Some((1, Eq, request)))));
    }
    answer(ignored, 0)?;
    answer(invalid, libc::EINVAL)?;
    answer(unsupported, libc::EOPNOTSUPP)
}

/// Has matching calls do nothing and fail with `errno`, or succeed if that is 0.
fn answer(patterns: Vec<Pattern>, errno: i32) -> Result<(), Box<dyn Error>> {
    if patterns.is_empty() {
        return Ok(());
    }
    let mut rules = BTreeMap::<_, Vec<_>>::new();
    for (call, test) in patterns {
        let rules = rules.entry(call).or_default();
        if let Some((argument, operator, value)) = test {
            let value = u64::from(value as u32);
            let condition = SeccompCondition::new(argument, SeccompCmpArgLen::Dword, operator, value)?;
            rules.push(SeccompRule::new(vec![condition])?);
        }
    }
    let (action, architecture) = (SeccompAction::Errno(errno as u32), std::env::consts::ARCH.try_into()?);
    let program: BpfProgram =
        SeccompFilter::new(rules, SeccompAction::Allow, action, architecture)?.try_into()?;
    Ok(seccompiler::apply_filter(&program)?)
}
