//! examroom's side of starting a room.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::Instant;

use super::channel::Channel;
use super::limits::Limiter;
use super::message::{FromInit, Handle};
use super::monitors::{self, Monitor};
use super::plan::Plan;
use super::ports::{self, Forwarder};
use super::watch::Watcher;
use super::{Capture, NativeRoom};
use crate::{Error, Protections, RoomSpec, RootChanges, Site};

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
        let mut room = Self {
            monitor: Some(process),
            lifeline,
            init,
            identity: site.identity(),
            protections: Protections::new(),
            limits: spec.limits.clone(),
            limiter,
            watcher: Watcher::default(),
            forwarder: None,
            merged: None,
            changes: None,
            started: Instant::now(),
            output_left: spec.limits.output.unwrap_or(u64::MAX),
            ended: None,
        };
        // The monitor is being loaded meanwhile.
        let plan = Plan::new(spec, site, confinement)?;
        let (dialler, their_dialler) = UnixStream::pair().map_err(Error::Lost)?;
        attachments.push(their_dialler.into());
        room.init.send(&plan, &attachments).map_err(Error::Lost)?;
        drop(attachments);
        room.watcher.configure(spec, &plan);
        let listening = room.watcher.watch_calls().map_err(Error::Lost)?;
        meanwhile();

        let (handles, descriptors) = room.await_ready(listening)?;
        if let Some(upper) = plan.image.as_ref().map(|image| &image.stack.upper) {
            room.changes = Some(RootChanges::begin(upper).map_err(Error::file("read", upper))?);
        }
        let mut capture = Capture { connections: room.watcher.connections(), ..Capture::default() };
        let mut host_ports = Vec::new();
        for (handle, descriptor) in handles.into_iter().zip(descriptors) {
            match handle {
                Handle::Tcp => capture.tcp.push(descriptor.into()),
                Handle::Dns => capture.dns.push(descriptor.into()),
                Handle::UdpTap => capture.udp_taps.push(descriptor),
                Handle::HostPort(port) => host_ports.push((descriptor.into(), port)),
                Handle::Merged => room.merged = Some(Arc::new(descriptor)),
                Handle::Root => room.watcher.watch_absent(descriptor, plan.absent.clone()),
                Handle::Hidden(watches) => {
                    room.watcher.watch_hidden(descriptor, watches).map_err(Error::Lost)?
                }
            }
        }
        if let (Some(layers), Some(merged), false) = (&spec.layers, &room.merged, room.identity.switched) {
            room.watcher.help_renames(layers, &spec.workdir, merged);
        }
        if !host_ports.is_empty() || !published.is_empty() {
            let forwarder =
                Forwarder::start(host_ports, published, Channel::new(dialler), room.watcher.events());
            room.forwarder = Some(forwarder.map_err(Error::Lost)?);
        }
        Ok((room, capture))
    }

    fn await_ready(&mut self, listening: Sender<OwnedFd>) -> Result<(Vec<Handle>, Vec<OwnedFd>), Error> {
        loop {
            match self.init.receive().map_err(Error::Lost)? {
                Some((FromInit::Listening, mut attached)) => {
                    let listener = attached.pop().ok_or_else(|| lost("it sent no listener"))?;
                    listening.send(listener).map_err(|_| lost("its watcher ended"))?;
                }
                Some((FromInit::Ready { protections, handles }, descriptors)) => {
                    if handles.len() != descriptors.len() {
                        return Err(lost("this process has run out of descriptors; raise `ulimit -n`"));
                    }
                    // If the room has ended already, its first command finds out.
                    self.limiter.check();
                    self.protections = protections;
                    return Ok((handles, descriptors));
                }
                Some((FromInit::Failed(fault), _)) => return Err(fault.into()),
                _ => return Err(lost("it ended before it was ready")),
            }
        }
    }
}

fn lost(why: &str) -> Error {
    Error::Lost(io::Error::other(why.to_owned()))
}
