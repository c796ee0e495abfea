//! examroom's side of starting a room.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Child;
use std::sync::Arc;
use std::time::Instant;

use super::channel::Channel;
use super::limits::Limiter;
use super::message::{FromInit, Handle};
use super::monitors::{self, Monitor};
use super::plan::Plan;
use super::ports::{self, Crossing, Forwarder};
use super::watch::Watcher;
use super::{Capture, NativeRoom};
use crate::identity::Identity;
use crate::{Error, Protections, RoomSpec, RootChanges, Site};

/// What init hands over when it is ready.
pub(super) struct Sealed {
    pub(super) handles: Vec<(Handle, OwnedFd)>,
    pub(super) sown: Vec<PathBuf>,
}

impl NativeRoom {
    /// Starts a room, and returns once every protection has been applied and read back.
    pub fn start(spec: &RoomSpec, site: &Site) -> Result<(Self, Capture), Error> {
        Self::start_while(spec, site, || ())
    }

    /// Like [`NativeRoom::start`], and calls `meanwhile` while the room seals itself.
    pub fn start_while(
        spec: &RoomSpec,
        site: &Site,
        meanwhile: impl FnOnce(),
    ) -> Result<(Self, Capture), Error> {
        Self::launch(spec, site, false, meanwhile)
    }

    /// Starts a room in this PID namespace, of which the caller must be the first and only process.
    pub(crate) fn start_as_warden(spec: &RoomSpec, site: &Site) -> Result<(Self, Capture), Error> {
        Self::launch(spec, site, true, || ())
    }

    fn launch(
        spec: &RoomSpec,
        site: &Site,
        shares_pids: bool,
        meanwhile: impl FnOnce(),
    ) -> Result<(Self, Capture), Error> {
        let published = ports::publish(&spec.ports.publish)?;
        // To make a cgroup, examroom may have to leave its own, and a spare monitor would stay behind.
        let may_move =
            spec.limits.memory.is_some() || spec.limits.processes.is_some() || spec.limits.cpus.is_some();
        if may_move {
            monitors::dismiss_spare();
        }
        let (limiter, confinement, mut attachments) = Limiter::prepare(&spec.limits)?;
        let monitor = if may_move { Monitor::start() } else { Monitor::take() };
        let Monitor { process, init, lifeline } =
            monitor.map_err(Error::file("start", "/proc/self/exe".as_ref()))?;
        let mut room = Self::new(process, lifeline, init, site.identity(), spec, limiter);
        // The monitor is being loaded meanwhile.
        let mut plan = Plan::new(spec, site, confinement)?;
        (plan.shares_pids, room.shares_pids) = (shares_pids, shares_pids);
        let (dialler, their_dialler) = UnixStream::pair().map_err(Error::Lost)?;
        attachments.push(their_dialler.into());
        room.init.send(&plan, &attachments).map_err(Error::Lost)?;
        drop(attachments);

        let handles = room.await_seal(spec, &plan, meanwhile)?.handles;
        if let Some(upper) = plan.image.as_ref().map(|image| &image.stack.upper) {
            room.changes = Some(RootChanges::begin(upper).map_err(Error::file("read", upper))?);
        }
        let capture = room.take_up(spec, &plan, handles, published, Channel::new(dialler))?;
        Ok((room, capture))
    }

    pub(super) fn new(
        monitor: Child,
        lifeline: Channel,
        init: Channel,
        identity: Identity,
        spec: &RoomSpec,
        limiter: Limiter,
    ) -> Self {
        Self {
            monitor: Some(monitor),
            lifeline,
            init,
            identity,
            protections: Protections::new(),
            limits: spec.limits.clone(),
            limiter,
            watcher: Watcher::default(),
            forwarder: None,
            merged: None,
            changes: None,
            started: Instant::now(),
            output_left: spec.limits.output.unwrap_or(u64::MAX),
            shares_pids: false,
            ended: None,
        }
    }

    pub(super) fn await_seal(
        &mut self,
        spec: &RoomSpec,
        plan: &Plan,
        meanwhile: impl FnOnce(),
    ) -> Result<Sealed, Error> {
        self.watcher.configure(spec, plan);
        let (listening, mut sown) = (self.watcher.watch_calls().map_err(Error::Lost)?, Vec::new());
        meanwhile();
        loop {
            match self.init.receive().map_err(Error::Lost)? {
                Some((FromInit::Listening, mut attached)) => {
                    let listener = attached.pop().ok_or_else(|| lost("it sent no listener"))?;
                    listening.send(listener).map_err(|_| lost("its watcher ended"))?;
                }
                Some((FromInit::Sown(paths), _)) => sown = paths,
                Some((FromInit::Ready { protections, handles }, descriptors)) => {
                    if handles.len() != descriptors.len() {
                        return Err(lost("this process has run out of descriptors; raise `ulimit -n`"));
                    }
                    self.protections = protections;
                    return Ok(Sealed { handles: handles.into_iter().zip(descriptors).collect(), sown });
                }
                Some((FromInit::Failed(fault), _)) => return Err(fault.into()),
                _ => return Err(lost("it ended before it was ready")),
            }
        }
    }

    /// Starts the supervision, and puts each of a sealed room's descriptors to its use.
    pub(super) fn take_up(
        &mut self,
        spec: &RoomSpec,
        plan: &Plan,
        handles: Vec<(Handle, OwnedFd)>,
        published: Vec<Crossing>,
        dialler: Channel,
    ) -> Result<Capture, Error> {
        // If the room has ended already, its first command finds out.
        self.limiter.check();
        let mut capture = Capture { connections: self.watcher.connections(), ..Capture::default() };
        let mut host_ports = Vec::new();
        for (handle, descriptor) in handles {
            match capture.take(handle, descriptor) {
                Some((Handle::HostPort(port), listener)) => host_ports.push((listener.into(), port)),
                Some((Handle::Merged, merged)) => self.merged = Some(Arc::new(merged)),
                Some((Handle::Root, root)) => self.watcher.watch_absent(root, plan.absent.clone()),
                Some((Handle::Hidden(watches), inotify)) => {
                    self.watcher.watch_hidden(inotify, watches).map_err(Error::Lost)?
                }
                _ => {}
            }
        }
        if let (Some(layers), Some(merged), false) = (&spec.layers, &self.merged, self.identity.switched) {
            self.watcher.help_renames(layers, &spec.workdir, merged);
        }
        if !host_ports.is_empty() || !published.is_empty() {
            let forwarder = Forwarder::start(host_ports, published, dialler, self.watcher.events());
            self.forwarder = Some(forwarder.map_err(Error::Lost)?);
        }
        Ok(capture)
    }
}

fn lost(why: &str) -> Error {
    Error::Lost(io::Error::other(why.to_owned()))
}
