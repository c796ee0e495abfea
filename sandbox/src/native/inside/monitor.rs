//! The monitor: makes the namespaces, starts init, and kills it when time is up or examroom is gone.

use std::fs;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags, open};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{AddressFamily, SocketType, socket};
use rustix::process::{
    DumpableBehavior, Pid, PidfdFlags, Signal, WaitOptions, pidfd_open, pidfd_send_signal,
    set_dumpable_behavior, waitpid,
};
use rustix::stdio;
use rustix::thread::{LinkNameSpaceType, UnshareFlags, move_into_link_name_space};

use super::proc::Proc;
use super::sources::{Sources, detach_mounts};
use super::{Checks, advice, init, network, privileges};
use crate::Limit;
use crate::identity::Identity;
use crate::native::channel::Channel;
use crate::native::limits::{Entry, Supervisor};
use crate::native::message::{Fault, FromInit, FromMonitor, NewSocket, Step};
use crate::native::plan::Plan;
use crate::sys::{self, SingleThreaded};

/// Each namespace's flag, its name in records, and its name under `/proc/self/ns`.
pub(super) const NAMESPACES: [(UnshareFlags, &str, &str); 7] = [
    (UnshareFlags::NEWUSER, "user", "user"),
    (UnshareFlags::NEWNS, "mount", "mnt"),
    (UnshareFlags::NEWPID, "pid", "pid"),
    (UnshareFlags::NEWNET, "network", "net"),
    (UnshareFlags::NEWIPC, "ipc", "ipc"),
    (UnshareFlags::NEWUTS, "uts", "uts"),
    (UnshareFlags::NEWCGROUP, "cgroup", "cgroup"),
];

/// Those that the monitor makes.
pub(super) fn own_namespaces(
    plan: &Plan,
) -> impl Iterator<Item = (UnshareFlags, &'static str, &'static str)> {
    NAMESPACES.into_iter().filter(|(flag, ..)| !plan.shares_pids || *flag != UnshareFlags::NEWPID)
}

/// The monitor's whole life. Standard input is the channel to init, and standard output the lifeline.
pub(crate) fn monitor_main(alone: SingleThreaded) -> ! {
    sys::reset_signals();
    let closed = sys::close_inherited(alone);
    let Ok((channel, lifeline)) = take_channels() else { sys::exit(1) };
    let launched = closed.step("close inherited descriptors").and_then(|()| launch(alone, &channel));
    let limit = match launched {
        Ok(Role::Init(start)) => {
            drop(lifeline);
            init::init_main(*start, &channel)
        }
        Ok(Role::Monitor { init, adopted, time, dialler, supervisor, shares_pids }) => {
            drop(channel);
            supervise(init, adopted, &lifeline, dialler, supervisor, time, shares_pids)
        }
        Err(fault) => {
            let _ = channel.send(&FromInit::Failed(fault), &[]);
            None
        }
    };
    let _ = lifeline.send(&FromMonitor::Ended(limit), &[]);
    sys::exit(0)
}

enum Role {
    Monitor {
        init: Pid,
        /// A handle on an init that is an engine's child.
        adopted: Option<OwnedFd>,
        time: Option<Duration>,
        dialler: Option<Channel>,
        supervisor: Option<Box<Supervisor>>,
        shares_pids: bool,
    },
    Init(Box<init::Start>),
}

fn take_channels() -> io::Result<(Channel, Channel)> {
    let take = |fd: BorrowedFd| fd.try_clone_to_owned().map(|fd| Channel::new(fd.into()));
    let channels = (take(stdio::stdin())?, take(stdio::stdout())?);
    // Standard error is /dev/null.
    stdio::dup2_stdin(stdio::stderr())?;
    stdio::dup2_stdout(stdio::stderr())?;
    Ok(channels)
}

fn launch(alone: SingleThreaded, channel: &Channel) -> Result<Role, Fault> {
    let received = channel.receive::<Plan>().step("read the plan")?;
    let (plan, mut attached) = received.ok_or("examroom hung up").step("read the plan")?;
    if let Some(init) = plan.in_engine().init.and_then(Pid::from_raw) {
        return adopt(init, &plan, attached, channel);
    }
    let dialler = attached.pop().map(|socket| Channel::new(socket.into()));
    let (supervisor, entry) =
        (Supervisor::open(&plan, attached)?.map(Box::new), Entry::open(&plan.confinement)?);
    let outer = namespace_ids()?;

    // Root's rooms run as a user who cannot walk the paths, so root opens them first. Anyone else may
    // clone mounts only inside a namespace of their own.
    let mut sources = None;
    if plan.identity.switched {
        sources = Some(Sources::open(alone, &plan)?);
        privileges::leave_root(plan.identity)?;
    }
    let flags = own_namespaces(&plan).fold(UnshareFlags::empty(), |all, (flag, ..)| all | flag);
    // The monitor makes the network while init builds the root, since each takes a while.
    sys::unshare(alone, flags - UnshareFlags::NEWNET).map_err(|cause| {
        Fault::new("create namespaces", &cause).fix(advice::namespaces(cause.raw_os_error()))
    })?;
    settle_in(plan.identity).map_err(|fault| fault.fix(advice::namespaces(None)))?;
    let sources = sources.map_or_else(|| Sources::open(alone, &plan), Ok)?;

    let (to_init, network) = UnixStream::pair().step("start the room's init")?;
    let own =
        open("/proc/self/ns", OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).step("find the namespaces")?;
    if let Some(init) = sys::fork(alone).step("start the room's init")? {
        drop((network, sources));
        network::make(alone, &plan, &own, &Channel::new(to_init));
        return Ok(Role::Monitor {
            init,
            adopted: None,
            time: plan.time,
            dialler,
            supervisor,
            shares_pids: plan.shares_pids,
        });
    }
    // Should the monitor die before this, init ends when examroom closes the channel.
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL)).step("tie init to the monitor")?;
    rustix::thread::set_name(c"examroom-init").step("name init")?;
    if plan.shares_pids {
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))
            .step("have init adopt orphans")?;
    }
    drop((supervisor, to_init, own));
    entry.pass(alone, &plan.confinement)?;
    Ok(Role::Init(Box::new(init::Start { plan, sources, network: Channel::new(network), outer })))
}

/// Takes over a container's init. Its handle is the last of `attached`, and its user namespace may follow the plan.
fn adopt(init: Pid, plan: &Plan, mut attached: Vec<OwnedFd>, channel: &Channel) -> Result<Role, Fault> {
    let (adopted, supervisor) = (attached.pop(), Supervisor::open(plan, attached)?.map(Box::new));
    let (mut checks, next) = (Checks::default(), channel.receive::<()>().step("read the plan")?);
    if let Some(users) = next.and_then(|((), mut attached)| attached.pop()) {
        move_into_link_name_space(users.as_fd(), Some(LinkNameSpaceType::User))
            .step("join the room's users")?;
        privileges::forbid_user_namespaces(&Proc::given()?, &mut checks)?;
    }
    channel
        .send(&FromInit::Ready { protections: checks.0, handles: Vec::new() }, &[])
        .step("report to examroom")?;
    Ok(Role::Monitor { init, adopted, time: plan.time, dialler: None, supervisor, shares_pids: false })
}

pub(in super::super) fn namespace_ids() -> Result<Vec<u64>, Fault> {
    let id = |file| fs::metadata(format!("/proc/self/ns/{file}")).map(|meta| meta.ino());
    NAMESPACES
        .iter()
        .map(|(_, name, file)| id(file).step(format_args!("find the {name} namespace")))
        .collect()
}

fn settle_in(identity: Identity) -> Result<(), Fault> {
    // Changing user made /proc/self root's, and the maps are written through it.
    set_dumpable_behavior(DumpableBehavior::Dumpable).step("map the room's user")?;
    map_user(identity)?;
    // From here on, no process of the room's user can trace init or open its descriptors.
    set_dumpable_behavior(DumpableBehavior::NotDumpable).step("protect init from tracing")?;
    // The first use of the new capabilities, which is where AppArmor refuses.
    rustix::system::sethostname(crate::native::HOSTNAME.as_bytes()).step("use the new namespaces")?;
    detach_mounts().step("detach from the host's mounts")
}

pub(super) fn map_user(identity: Identity) -> Result<(), Fault> {
    for (file, text) in [
        ("setgroups", "deny".to_owned()),
        ("uid_map", format!("{} {} 1", identity.uid, identity.host_uid)),
        ("gid_map", format!("{} {} 1", identity.gid, identity.host_gid)),
    ] {
        let path = format!("/proc/self/{file}");
        // gVisor has no such switch.
        if file != "setgroups" || fs::exists(&path).unwrap_or(true) {
            fs::write(path, text).step(format_args!("write {file}"))?;
        }
    }
    Ok(())
}

fn supervise(
    init: Pid,
    adopted: Option<OwnedFd>,
    lifeline: &Channel,
    dialler: Option<Channel>,
    mut supervisor: Option<Box<Supervisor>>,
    time: Option<Duration>,
    shares_pids: bool,
) -> Option<Limit> {
    let deadline = time.and_then(|time| Instant::now().checked_add(time));
    // If the monitor exits, its own init dies with it.
    let Ok(exited) = adopted.map_or_else(|| pidfd_open(init, PidfdFlags::empty()), Ok) else { sys::exit(1) };
    let limit = watch(init, &exited, lifeline, dialler, supervisor.as_deref_mut(), deadline, shares_pids);
    if shares_pids {
        sys::kill_room_mates();
    }
    let killed = pidfd_send_signal(&exited, Signal::KILL)
        .or_else(|error| if error == Errno::SRCH { Ok(()) } else { Err(error) });
    // The kernel lets init exit only after every other process of its namespace is gone.
    if killed.and_then(|()| retry_on_intr(|| poll(&mut [PollFd::new(&exited, PollFlags::IN)], None))).is_err()
    {
        sys::exit(1);
    }
    let _ = waitpid(Some(init), WaitOptions::NOHANG);
    if let Some(supervisor) = supervisor {
        supervisor.finish();
    }
    limit
}

/// Waits for a reason to end the room, and meanwhile makes sockets for its published ports.
fn watch(
    init: Pid,
    exited: &OwnedFd,
    lifeline: &Channel,
    mut dialler: Option<Channel>,
    mut supervisor: Option<&mut Supervisor>,
    deadline: Option<Instant>,
    shares_pids: bool,
) -> Option<Limit> {
    loop {
        let now = Instant::now();
        if deadline.is_some_and(|at| at <= now) {
            return Some(Limit::Time);
        }
        // An init that is not PID 1 can be stopped, and it keeps the commands' deadlines.
        let nudge = (shares_pids && pidfd_send_signal(exited, Signal::CONT).is_ok())
            .then(|| now + Duration::from_secs(1));
        let wake =
            deadline.into_iter().chain(nudge).chain(supervisor.as_deref().and_then(Supervisor::due)).min();
        let wait = wake.and_then(|at| Timespec::try_from(at.saturating_duration_since(now)).ok());
        // What is absent is stood in for by the lifeline, whose news ends the loop first.
        let optional = [dialler.as_ref().map(AsFd::as_fd), supervisor.as_deref().map(AsFd::as_fd)];
        let [dials, checks] = optional.map(|fd| fd.unwrap_or(lifeline.as_fd()));
        let mut polled = [exited.as_fd(), dials, checks, lifeline.as_fd()]
            .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
        let failed = poll(&mut polled, wait.as_ref()).is_err_and(|error| error != Errno::INTR);
        let [has_exited, dials, checks, hung_up] = polled.map(|fd| !fd.revents().is_empty());
        if failed || has_exited || hung_up {
            return None;
        }
        dialler = dialler.filter(|dialler| !dials || make_socket(dialler));
        if supervisor.as_mut().is_some_and(|supervisor| !supervisor.attend(init, checks)) {
            return None;
        }
    }
}

/// Returns whether more may be asked for.
pub(super) fn make_socket(dialler: &Channel) -> bool {
    let Ok(Some((NewSocket { ipv6 }, _))) = dialler.receive() else { return false };
    let made =
        socket(if ipv6 { AddressFamily::INET6 } else { AddressFamily::INET }, SocketType::STREAM, None);
    dialler.send(&(), &Vec::from_iter(made)).is_ok()
}
