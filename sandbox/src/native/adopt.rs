//! examroom's side of a room whose namespaces an engine has made.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::path::PathBuf;

use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::channel::Channel;
use super::launch::Sealed;
use super::limits::Limiter;
use super::message::{Fault, FromInit, Handle};
use super::monitors::Monitor;
use super::plan::{Piece, Plan};
use super::{Capture, NativeRoom, overlay, ports};
use crate::{Error, Protections, RoomSpec};

/// A container's first process, which waits for its plan.
pub(crate) struct Guest {
    pub(crate) channel: Channel,
    pub(crate) pid: Pid,
    /// A folder outside its root, for the check of Landlock.
    pub(crate) canary: OwnedFd,
    /// What root must mount in it first.
    pub(crate) grafts: BTreeMap<PathBuf, Piece>,
}

/// What a gate has made.
pub(crate) struct Network {
    pub(crate) protections: Protections,
    pub(crate) sockets: Vec<(Handle, OwnedFd)>,
    pub(crate) dialler: Channel,
}

impl NativeRoom {
    /// Has the guest seal itself, and puts a monitor over it. Also returns the paths of the seeds, and its root.
    pub(crate) fn adopt(
        spec: &RoomSpec,
        mut plan: Plan,
        guest: Guest,
        network: Network,
    ) -> Result<(Self, Capture, Vec<PathBuf>, Option<OwnedFd>), Error> {
        let published = ports::publish(&spec.ports.publish)?;
        let process =
            pidfd_open(guest.pid, PidfdFlags::empty()).map_err(|cause| Error::Lost(cause.into()))?;
        let (limiter, confinement, mut attachments) = Limiter::in_container(&spec.limits, guest.pid)?;
        plan.adopt(guest.pid, confinement);
        if !guest.grafts.is_empty() {
            overlay::graft(guest.grafts, &plan, guest.pid)?;
        }
        let Monitor { process: monitor, init, lifeline } =
            Monitor::take().map_err(Error::file("start", "/proc/self/exe".as_ref()))?;
        let mut room = Self::new(monitor, lifeline, guest.channel, plan.identity, spec, limiter);
        // Declared after the room, and so closed before it waits for a monitor that has no plan yet.
        let planning = init;
        room.init.send(&plan, &[guest.canary]).map_err(Error::Lost)?;
        let Sealed { mut handles, sown } = room.await_seal(spec, &plan, || ())?;
        check_user(guest.pid, plan.identity.host_uid)?;

        let root = handles.iter().find(|(handle, _)| matches!(handle, Handle::Root)).map(|(_, root)| root);
        let copy =
            || root.filter(|_| plan.image.is_some()).map(OwnedFd::try_clone).transpose().map_err(Error::Lost);
        if spec.limits.disk.is_some() {
            attachments.splice(..0, copy()?);
        }
        attachments.push(process);
        let root = copy()?;
        let users = Vec::from_iter(
            handles.extract_if(.., |(handle, _)| matches!(handle, Handle::Users)).map(|(_, it)| it),
        );
        let sent = planning.send(&plan, &attachments).and_then(|()| planning.send(&(), &users));
        drop(attachments);
        match planning.receive().map_err(Error::Lost)? {
            Some((FromInit::Ready { protections, .. }, _)) => room.protections.extend(protections),
            Some((FromInit::Failed(fault), _)) => return Err(fault.into()),
            _ => return Err(Error::Lost(sent.err().unwrap_or(std::io::ErrorKind::UnexpectedEof.into()))),
        }
        room.protections.extend(network.protections);
        handles.extend(network.sockets);
        let capture = room.take_up(spec, &plan, handles, published, network.dialler)?;
        Ok((room, capture, sown, root))
    }
}

/// Only the host can tell whom the engine's ids stand for.
fn check_user(init: Pid, expected: u32) -> Result<(), Fault> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", init.as_raw_pid())).unwrap_or_default();
    let found = status.lines().find_map(|line| line.strip_prefix("Uid:")?.split_whitespace().next());
    match found.unwrap_or("unknown") {
        uid if uid == expected.to_string() => Ok(()),
        uid => Err(Fault::new(
            "read back the room's user",
            format_args!("it is {uid} on the host, not {expected}"),
        )
        .fix("Use an engine that root or you have started, with its usual mapping of users.")),
    }
}
