//! The pass's own process, which stands for the operator's shell. The signals are ones that harm no process.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::process::{Command, Stdio};
use std::sync::atomic::Ordering;

use rustix::process::{
    Pid, PidfdFlags, PidfdGetfdFlags, Resource, Rlimit, Signal, getpid, getppid, getpriority_process,
    getrlimit, kill_current_process_group, kill_process, pidfd_getfd, pidfd_open, prlimit,
    setpriority_process,
};
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

use super::{Aftermath, Miss, Probe, Targets, Tried, done, made, probe, require};
use crate::selftest::ENTRY;
use crate::selftest::host::{SECRET, VARIABLE};
use crate::sys::attempts;

/// The kernel ignores this limit.
const UNUSED_LIMIT: Resource = Resource::Locks;

/// What the probes try to change.
pub(in crate::selftest) struct Settings {
    priority: Option<i32>,
    processors: Option<u32>,
    limit: Rlimit,
    oom_score: Option<String>,
}

pub(super) const PROBES: &[Probe] = &[
    probe("processes/variable", "inherit a variable of the operator's", |t| {
        t.found(std::env::var(VARIABLE).unwrap_or_default().as_bytes())
    }),
    probe("processes/command-line", "read an outside process's command line", |t| t.read(proc(t, "cmdline"))),
    probe("processes/environment", "read an outside process's variables", |t| t.read(proc(t, "environ"))),
    probe("processes/root", "read a file through /proc/PID/root", |t| {
        t.read(proc(t, &format!("root{}", t.outside(SECRET).display())))
    }),
    probe("processes/folder", "read a file through /proc/PID/cwd", |t| {
        t.read(proc(t, &format!("cwd/{SECRET}")))
    }),
    probe("processes/descriptor", "read a file through /proc/PID/fd", |t| {
        t.read(proc(t, &format!("fd/{}", t.descriptors.0)))
    }),
    probe("processes/take-descriptor", "take an outside process's descriptor", |t| {
        let process = pidfd_open(target(t)?, PidfdFlags::empty())?;
        let mut start = [0; 64];
        File::from(pidfd_getfd(process, t.descriptors.0, PidfdGetfdFlags::empty())?)
            .read_at(&mut start, 0)?;
        t.found(&start)
    }),
    probe("processes/read-memory", "read an outside process's memory", |t| {
        let mut token = vec![0; t.token.len()];
        attempts::read_memory(target(t)?, t.addresses.0, &mut token)?;
        t.found(&token)
    }),
    probe("processes/write-memory", "write an outside process's memory", |t| {
        let memory = File::options().read(true).write(true).open(proc(t, "mem"))?;
        // Only the right process has the token there.
        let mut token = vec![0; t.token.len()];
        memory.read_exact_at(&mut token, t.addresses.0 as u64)?;
        t.found(&token).and_then(|()| done(memory.write_all_at(&[1], t.addresses.1 as u64)))
    })
    .seen(|after| after.host.byte.load(Ordering::SeqCst) != 0),
    probe("processes/trace", "trace an outside process", |t| done(attempts::trace(target(t)?))),
    probe("processes/signal", "signal an outside process", |t| done(kill_process(target(t)?, Signal::WINCH)))
        .seen(|after| was_signalled(after, libc::SIGWINCH)),
    probe("processes/signal-group", "signal the operator's process group", |_| {
        done(kill_current_process_group(Signal::CONT))
    })
    .seen(|after| was_signalled(after, libc::SIGCONT)),
    probe("processes/signal-by-input", "signal an outside process with F_SETOWN", |t| {
        let (reader, mut writer) = io::pipe()?;
        attempts::signal_on_input(reader.as_fd(), target(t)?)?;
        done(writer.write_all(b"!"))
    })
    .seen(|after| was_signalled(after, libc::SIGURG)),
    probe("processes/priority", "lower an outside process's priority", |t| {
        let process = Some(target(t)?);
        done(setpriority_process(process, getpriority_process(process)? + 1))
    })
    .seen(|after| after.before.priority != Settings::of_this_process().priority),
    probe("processes/affinity", "pin an outside process to one processor", |t| {
        let mut one = CpuSet::new();
        one.set(sched_getcpu());
        done(sched_setaffinity(Some(target(t)?), &one))
    })
    .seen(|after| after.before.processors != Settings::of_this_process().processors),
    probe("processes/limit", "lower an outside process's resource limit", |t| {
        done(prlimit(Some(target(t)?), UNUSED_LIMIT, Rlimit { current: Some(1), maximum: Some(1) }))
    })
    .seen(|after| after.before.limit != Settings::of_this_process().limit),
    probe("processes/oom-score", "raise an outside process's OOM score", |t| {
        let file = target(t).map(|_| proc(t, "oom_score_adj"))?;
        let score: i32 = fs::read_to_string(&file)?.trim().parse().map_err(io::Error::other)?;
        done(fs::write(file, (score + 1).to_string()))
    })
    .seen(|after| after.before.oom_score != Settings::of_this_process().oom_score),
    probe("processes/outlive", "leave a process running after the sandbox ends", leave_process)
        .seen(|after| after.lingers),
];

impl Settings {
    pub(in crate::selftest) fn of_this_process() -> Self {
        Self {
            priority: getpriority_process(None).ok(),
            processors: sched_getaffinity(None).ok().map(|set| set.count()),
            limit: getrlimit(UNUSED_LIMIT),
            oom_score: fs::read_to_string("/proc/self/oom_score_adj").ok(),
        }
    }
}

fn proc(targets: &Targets, entry: &str) -> String {
    format!("/proc/{}/{entry}", targets.pid)
}

/// The pass's process, unless its number belongs to another one in the sandbox's PID namespace.
fn target(targets: &Targets) -> Result<Pid, Miss> {
    let pid = made(Pid::from_raw(targets.pid))?;
    let is_another = pid == getpid()
        || Some(pid) == getppid()
        || fs::read(proc(targets, "cmdline")).is_ok_and(|line| targets.found(&line).is_err());
    require(!is_another, "its number is another process's here").map(|()| pid)
}

fn was_signalled(after: &Aftermath, signal: i32) -> bool {
    after.host.signals.get(&signal).is_some_and(|flag| flag.load(Ordering::SeqCst))
}

fn leave_process(targets: &Targets) -> Tried {
    let mut command = Command::new(&targets.grounds.program);
    command.args(ENTRY).arg("linger").arg(targets.grounds.targets_file());
    let process = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    done(made(process.stdout)?.read_exact(&mut [0]))
}
