//! The room's PID 1: seals the room, then starts commands and reaps orphans.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::{env, fs, io};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::Mode;
use rustix::io::{FdFlags, retry_on_intr};
use rustix::process::{Pid, Resource, Rlimit, WaitOptions, WaitStatus, getrlimit, setrlimit, umask, wait};

use super::sources::Sources;
use super::{Checks, landlock, network, privileges, root, seccomp};
use crate::native::channel::Channel;
use crate::native::message::{Fault, FromInit, Step};
use crate::native::plan::Plan;
use crate::{Command, Ending, sys};

/// What init inherits from the monitor.
pub(super) struct Start {
    pub(super) plan: Plan,
    pub(super) sources: Sources,
    pub(super) checks: Checks,
}

pub(super) fn init_main(start: Box<Start>, channel: &Channel) -> ! {
    let Start { plan, sources, checks } = *start;
    let served = match seal(&plan, sources, checks) {
        Ok((ready, sockets)) => channel.send(&ready, &sockets).and_then(|()| {
            drop(sockets);
            serve(channel, &plan.env)
        }),
        Err(fault) => channel.send(&FromInit::Failed(fault), &[]),
    };
    sys::exit(served.is_err().into())
}

/// Each step needs a right that a later one takes away, and seccomp goes last so that its filter need
/// allow no set-up call.
fn seal(plan: &Plan, sources: Sources, mut checks: Checks) -> Result<(FromInit, Vec<OwnedFd>), Fault> {
    rustix::process::setsid().step("leave the operator's session")?;
    umask(Mode::from_raw_mode(0o022));
    forbid_core_dumps()?;
    let (sockets, descriptors) = network::capture(&mut checks)?.into_iter().unzip();
    privileges::forbid_user_namespaces(&mut checks)?;
    root::enter(plan, sources, &mut checks)?;
    env::set_current_dir(&plan.workdir).step(format_args!("enter {}", plan.workdir.display()))?;
    privileges::drop_all(plan.identity, &mut checks)?;
    landlock::restrict(plan, &mut checks)?;
    seccomp::install(&mut checks)?;
    check_inheritance(plan, &mut checks)?;
    Ok((FromInit::Ready { protections: checks.0, sockets }, descriptors))
}

/// A limit of one byte, unlike zero, also keeps the kernel from piping a dump to a helper on the host.
fn forbid_core_dumps() -> Result<(), Fault> {
    let bytes = Some(getrlimit(Resource::Core).maximum.unwrap_or(1).min(1));
    setrlimit(Resource::Core, Rlimit { current: bytes, maximum: bytes }).step("switch off core dumps")
}

fn check_inheritance(plan: &Plan, checks: &mut Checks) -> Result<(), Fault> {
    let names = plan.env.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
    checks.confirm(
        "environment",
        env::vars_os().next().is_none(),
        format!("nothing inherited; set: {names}"),
    )?;

    let listed = fs::read_dir("/proc/self/fd").step("list descriptors")?;
    let open: Vec<i32> =
        listed.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    let survives_exec =
        |fd: &i32| sys::descriptor_flags(*fd).is_some_and(|flags| !flags.contains(FdFlags::CLOEXEC));
    let clean = open.iter().filter(|fd| survives_exec(fd)).all(|fd| *fd <= 2);
    checks.confirm("descriptors", clean, "a command inherits only its three pipes")
}

/// Returns when examroom closes the channel.
fn serve(channel: &Channel, env: &BTreeMap<String, String>) -> io::Result<()> {
    let children = sys::child_signals()?;
    let mut running = None;
    loop {
        let mut polled = [PollFd::new(channel, PollFlags::IN), PollFd::new(&children, PollFlags::IN)];
        retry_on_intr(|| poll(&mut polled, None))?;
        if !polled[0].revents().is_empty() {
            let Some((command, descriptors)) = channel.receive()? else { return Ok(()) };
            match spawn(&command, env, descriptors) {
                Ok(pid) => running = pid,
                Err(error) => {
                    let missing = error.kind() == io::ErrorKind::NotFound;
                    channel.send(
                        &FromInit::Finished(Ending::NotStarted { missing, cause: error.to_string() }),
                        &[],
                    )?;
                }
            }
        }
        let _ = rustix::io::read(&children, &mut [0; 128]);
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
            if let Some(ending) = ending(status).filter(|_| running == Some(pid)) {
                running = None;
                channel.send(&FromInit::Finished(ending), &[])?;
            }
        }
    }
}

fn spawn(
    command: &Command,
    env: &BTreeMap<String, String>,
    descriptors: Vec<OwnedFd>,
) -> io::Result<Option<Pid>> {
    let (Some((program, arguments)), Ok([stdin, stdout, stderr])) =
        (command.argv.split_first(), <[OwnedFd; 3]>::try_from(descriptors))
    else {
        return Err(io::Error::other("no program or no pipes were given"));
    };
    let mut process = std::process::Command::new(program);
    process.args(arguments).envs(env).envs(&command.env).stdin(stdin).stdout(stdout).stderr(stderr);
    sys::detach(&mut process);
    Ok(Pid::from_raw(process.spawn()?.id() as i32))
}

/// `None` for a child that asked init to trace it and has only stopped.
fn ending(status: WaitStatus) -> Option<Ending> {
    let exited = status.exit_status().map(|code| Ending::Exited { code });
    exited.or(status.terminating_signal().map(|signal| Ending::Signalled { signal }))
}
