//! examroom's side of starting a room.

use std::ffi::OsStr;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::sync::Arc;
use std::time::Instant;

use super::channel::Channel;
use super::limits::Limiter;
use super::message::{FromInit, Handle};
use super::plan::Plan;
use super::ports::{self, Forwarder};
use super::watch::Watcher;
use super::{Capture, NativeRoom};
use crate::{Error, Protections, RoomSpec, Site, sys};

impl NativeRoom {
    /// Starts a room, and returns once every protection has been applied and read back.
    pub fn start(spec: &RoomSpec, site: &Site) -> Result<(Self, Capture), Error> {
        let published = ports::publish(&spec.ports.publish)?;
        let (limiter, confinement, mut attachments) = Limiter::prepare(&spec.limits)?;
        let (monitor, init, lifeline) =
            start_monitor().map_err(Error::file("start", "/proc/self/exe".as_ref()))?;
        let mut room = Self {
            monitor,
            lifeline,
            init,
            identity: site.identity(),
            protections: Protections::new(),
            limits: spec.limits.clone(),
            limiter,
            watcher: Watcher::default(),
            forwarder: None,
            merged: None,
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

        let (handles, descriptors) = room.await_ready()?;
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

    fn await_ready(&mut self) -> Result<(Vec<Handle>, Vec<OwnedFd>), Error> {
        loop {
            match self.init.receive().map_err(Error::Lost)? {
                Some((FromInit::Listening, mut attached)) => {
                    let listener = attached.pop().ok_or_else(|| lost("it sent no listener"))?;
                    self.watcher.watch_calls(listener).map_err(Error::Lost)?;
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

/// Returns the monitor, the channel to the init that it will start, and its lifeline.
fn start_monitor() -> io::Result<(Child, Channel, Channel)> {
    let ((init, their_init), (lifeline, their_lifeline)) = (UnixStream::pair()?, UnixStream::pair()?);
    let monitor = std::process::Command::new("/proc/self/exe")
        .arg0(OsStr::from_bytes(sys::ROOM_ARGV0.to_bytes()))
        .env_clear()
        .current_dir("/")
        .stdin(OwnedFd::from(their_init))
        .stdout(OwnedFd::from(their_lifeline))
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()?;
    Ok((monitor, Channel::new(init), Channel::new(lifeline)))
}

fn lost(why: &str) -> Error {
    Error::Lost(io::Error::other(why.to_owned()))
}
