//! PID 1 of a container, up to the point where the room is sealed. The engine has made its namespaces and root.

use std::fs::{self, File};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;

use rustix::process::{DumpableBehavior, getpid, getuid, set_dumpable_behavior};
use rustix::thread::UnshareFlags;

use super::monitor::{NAMESPACES, map_user};
use super::proc::Proc;
use super::{Checks, advice, init, landlock, privileges, root, seccomp};
use crate::Waiver;
use crate::identity::Identity;
use crate::native::channel::Channel;
use crate::native::message::{Fault, FromInit, Handle, Step};
use crate::native::plan::Plan;
use crate::native::{ENTRANCE, ENTRANCE_SOCKET};
use crate::sys::{self, SingleThreaded};

const FROM_THE_ENGINE: [&str; 5] = ["mount", "pid", "network", "ipc", "uts"];

/// The guest's whole life.
pub(crate) fn guest_main(alone: SingleThreaded) -> ! {
    let (channel, plan, mut attached) = call_examroom(alone);
    let mut checks = Checks::default();
    let sealed = seal(alone, &plan, attached.pop(), &channel, &mut checks);
    init::serve(&plan, sealed, checks, &channel)
}

/// What it prints on failure is in the engine's log.
pub(super) fn call_examroom(alone: SingleThreaded) -> (Channel, Plan, Vec<OwnedFd>) {
    let called = sys::close_inherited(alone).and_then(|()| {
        let channel = Channel::new(UnixStream::connect(Path::new(ENTRANCE).join(ENTRANCE_SOCKET))?);
        Ok(channel.receive()?.map(|(plan, attached)| (channel, plan, attached)))
    });
    called
        .inspect_err(|cause| eprintln!("cannot reach examroom: {cause}"))
        .ok()
        .flatten()
        .unwrap_or_else(|| sys::exit(1))
}

/// In the order of a native room's. `canary` is a folder outside the root.
pub(super) fn seal(
    alone: SingleThreaded,
    plan: &Plan,
    canary: Option<OwnedFd>,
    channel: &Channel,
    checks: &mut Checks,
) -> Result<Vec<(Handle, OwnedFd)>, Fault> {
    sys::reset_signals();
    sys::clear_environment(alone);
    // The runtime has usually done so.
    let _ = rustix::process::setsid();
    rustix::thread::set_name(c"examroom-init").step("name init")?;
    init::set_defaults()?;
    checks.waives(plan, Waiver::Proc);
    let proc = Proc::given()?;
    check_namespaces(plan, &proc, checks)?;
    let identity = become_user(alone, plan, checks)?;
    plan.confinement.enter(alone)?;
    if let Some(image) = &plan.image {
        channel
            .send(&FromInit::Sown(root::given::furnish(plan, &image.seeds)?), &[])
            .step("name the seeds")?;
    }
    root::confirm(plan, true, checks)?;
    let mut handles = vec![(Handle::Root, File::open("/").step("open the root")?.into())];
    if identity.is_some() {
        handles
            .push((Handle::Users, File::open("/proc/self/ns/user").step("open the user namespace")?.into()));
    }
    init::enter_workdir(plan, &proc, &mut handles, checks)?;
    privileges::drop_all(identity, &proc, checks)?;
    drop(proc);
    landlock::restrict(plan, canary, checks)?;
    seccomp::install(plan, channel, checks)?;
    Ok(handles)
}

fn check_namespaces(plan: &Plan, proc: &Proc, checks: &mut Checks) -> Result<(), Fault> {
    let (given, mut all_new) = (plan.in_engine(), getpid().is_init());
    for ((_, name, file), outer) in NAMESPACES.iter().zip(&given.outer).filter(|_| !given.has_own_kernel) {
        all_new &= !FROM_THE_ENGINE.contains(name) || proc.namespace(file)? != *outer;
    }
    checks.confirm("namespaces", all_new, format!("new: {}", FROM_THE_ENGINE.join(", ")))
}

/// Leaves root if the engine started it so, and enters a user namespace, in which it has the room's ids. Returns
/// that namespace's map, unless it had to do without.
fn become_user(alone: SingleThreaded, plan: &Plan, checks: &mut Checks) -> Result<Option<Identity>, Fault> {
    let owner = plan.in_engine().owner();
    let identity = Identity { host_uid: owner.uid, host_gid: owner.gid, ..plan.identity };
    if getuid().as_raw() != owner.uid {
        root::given::take_over(plan, owner).step("give the image to the room's user")?;
        privileges::leave_root(identity)?;
    }
    set_dumpable_behavior(DumpableBehavior::Dumpable).step("map the room's user")?;
    let mapped = match sys::unshare(alone, UnshareFlags::NEWUSER) {
        Ok(()) => map_user(identity).map(|()| Some(identity))?,
        Err(cause) if plan.image.is_some() || owner.uid == 0 => {
            return Err(
                Fault::new("create a user namespace", &cause).fix(advice::namespaces(cause.raw_os_error()))
            );
        }
        Err(cause) => {
            let is_closed =
                fs::read("/proc/sys/kernel/yama/ptrace_scope").is_ok_and(|scope| !scope.starts_with(b"0"));
            if is_closed && !plan.identity.switched && !plan.waived.contains(&Waiver::Watcher) {
                let fault = Fault::new("let the watcher read the room's processes", &cause);
                return Err(fault.fix(advice::namespaces(cause.raw_os_error())).unless(Waiver::Watcher));
            }
            checks.confirm(
                "unprivileged_user",
                getuid().as_raw() != 0,
                format!("uid {}, with no user namespace", owner.uid),
            )?;
            None
        }
    };
    set_dumpable_behavior(DumpableBehavior::NotDumpable).step("protect init from tracing")?;
    // The container's /proc/sys is read-only, so this is left to the monitor.
    checks.note_absent(privileges::NO_NESTING, "in this container, only seccomp refuses them".into());
    Ok(mapped)
}
