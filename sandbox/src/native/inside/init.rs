//! The room's PID 1, up to the point where the room is sealed.

use std::env;
use std::os::fd::OwnedFd;

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use rustix::fs::{Mode, OFlags};
use rustix::io::FdFlags;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit, umask};

use super::monitor::{NAMESPACES, own_namespaces};
use super::proc::Proc;
use super::sources::Sources;
use super::{Checks, jobs, landlock, network, privileges, root, seccomp};
use crate::native::channel::Channel;
use crate::native::message::{Fault, FromInit, Handle, Step};
use crate::native::plan::{Piece, Plan};
use crate::sys;

/// What init inherits from the monitor.
pub(super) struct Start {
    pub(super) plan: Plan,
    pub(super) sources: Sources,
    /// Where the monitor hands over the room's network.
    pub(super) network: Channel,
    /// The ids of the host's namespaces.
    pub(super) outer: Vec<u64>,
}

pub(super) fn init_main(Start { plan, sources, network, outer }: Start, channel: &Channel) -> ! {
    let mut checks = Checks::default();
    let sealed = seal(&plan, sources, network, &outer, channel, &mut checks);
    serve(&plan, sealed, checks, channel)
}

/// Reports how the sealing went, and starts commands until examroom is done.
pub(super) fn serve(
    plan: &Plan,
    sealed: Result<Vec<(Handle, OwnedFd)>, Fault>,
    checks: Checks,
    channel: &Channel,
) -> ! {
    let served = match sealed {
        Ok(handles) => {
            let (handles, descriptors): (_, Vec<_>) = handles.into_iter().unzip();
            let sent = channel.send(&FromInit::Ready { protections: checks.0, handles }, &descriptors);
            drop(descriptors);
            sent.and_then(|()| jobs::serve(channel, &plan.env))
        }
        Err(fault) => channel.send(&FromInit::Failed(fault), &[]),
    };
    sys::exit(served.is_err().into())
}

/// Each step needs a right that a later one takes away, and seccomp goes last so that its filter need
/// allow no set-up call.
fn seal(
    plan: &Plan,
    sources: Sources,
    network: Channel,
    outer: &[u64],
    channel: &Channel,
    checks: &mut Checks,
) -> Result<Vec<(Handle, OwnedFd)>, Fault> {
    rustix::process::setsid().step("leave the operator's session")?;
    set_defaults()?;
    let proc = Proc::new(plan, checks)?;
    privileges::forbid_user_namespaces(&proc, checks)?;
    let root = root::enter(plan, sources, &proc, checks)?;
    let mut handles = network::join(network, &proc, checks)?;
    handles.extend(root.remembering.map(|root| (Handle::Root, root)));
    check_namespaces(plan, outer, &proc, checks)?;
    enter_workdir(plan, &proc, &mut handles, checks)?;
    privileges::drop_all(Some(plan.identity), &proc, checks)?;
    drop(proc);
    landlock::restrict(plan, Some(root.canary), checks)?;
    seccomp::install(plan, channel, checks)?;
    Ok(handles)
}

pub(super) fn enter_workdir(
    plan: &Plan,
    proc: &Proc,
    handles: &mut Vec<(Handle, OwnedFd)>,
    checks: &mut Checks,
) -> Result<(), Fault> {
    env::set_current_dir(&plan.workdir).step(format_args!("enter {}", plan.workdir.display()))?;
    if plan.has(|piece| matches!(piece, Piece::Overlay(_))) {
        let merged = rustix::fs::open(".", OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
        handles.push((Handle::Merged, merged.step("open the workspace")?));
    }
    handles.extend(watch_hidden(plan, checks));
    check_inheritance(plan, proc, checks)
}

pub(super) fn set_defaults() -> Result<(), Fault> {
    umask(Mode::from_raw_mode(0o022));
    // A limit of one byte, unlike zero, also keeps the kernel from piping a dump to a helper on the host.
    let bytes = Some(getrlimit(Resource::Core).maximum.unwrap_or(1).min(1));
    setrlimit(Resource::Core, Rlimit { current: bytes, maximum: bytes }).step("switch off core dumps")
}

/// Has the kernel report opens of the covers. They hide their paths whether or not this works.
fn watch_hidden(plan: &Plan, checks: &mut Checks) -> Option<(Handle, OwnedFd)> {
    let covers: Vec<_> = plan.masked().filter(|path| path.exists()).collect();
    if covers.is_empty() || plan.watch_opens {
        return None;
    }
    let watching = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).and_then(|inotify| {
        let watch = |path: &&std::path::Path| {
            Ok((inotify::add_watch(&inotify, *path, WatchFlags::OPEN)?, path.to_path_buf()))
        };
        Ok((Handle::Hidden(covers.iter().map(watch).collect::<Result<_, rustix::io::Errno>>()?), inotify))
    });
    let complaint = |cause| {
        format!("opens of hidden paths are not logged: inotify: {cause}; raise fs.inotify.max_user_instances")
    };
    watching.map_err(|cause| checks.note_absent("hidden_path_watch", complaint(cause))).ok()
}

fn check_namespaces(plan: &Plan, outer: &[u64], proc: &Proc, checks: &mut Checks) -> Result<(), Fault> {
    let inner = NAMESPACES.iter().map(|(.., file)| proc.namespace(file)).collect::<Result<Vec<_>, _>>()?;
    let is_new = inner.iter().zip(outer).map(|(inner, outer)| inner != outer);
    let new = Vec::from_iter(
        NAMESPACES.iter().zip(is_new).filter(|(_, is_new)| *is_new).map(|((_, name, _), _)| *name),
    );
    let wanted = Vec::from_iter(own_namespaces(plan).map(|(_, name, _)| name));
    checks.confirm("namespaces", new == wanted, format!("new: {}", wanted.join(", ")))
}

fn check_inheritance(plan: &Plan, proc: &Proc, checks: &mut Checks) -> Result<(), Fault> {
    let names = plan.env.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
    checks.confirm(
        "environment",
        env::vars_os().next().is_none(),
        format!("nothing inherited; set: {names}"),
    )?;

    let survives_exec =
        |fd: &i32| sys::descriptor_flags(*fd).is_some_and(|flags| !flags.contains(FdFlags::CLOEXEC));
    let clean = proc.descriptors()?.into_iter().filter(survives_exec).all(|fd| fd <= 2);
    checks.confirm("descriptors", clean, "a command inherits only its three standard streams")
}
