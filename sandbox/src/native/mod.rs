//! The native back end: a room made of namespaces, with no daemon and no need for root.
//!
//! Three processes take part. examroom starts itself again as the room's *monitor*, which makes the
//! namespaces and stays outside the room's PID namespace, where nothing in the room can reach it. The
//! monitor forks the room's *init*, PID 1, which builds the root, seals itself and then starts commands.
//! When init dies the kernel kills the rest, and the monitor kills init as soon as examroom is gone.

mod channel;
mod inside;
mod message;
mod plan;
mod relay;

use std::ffi::OsStr;
use std::io;
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};

use self::channel::Channel;
pub(crate) use self::inside::monitor_main;
use self::message::{Ended, FromInit, Socket};
use self::plan::Plan;
use self::relay::{Relay, Stop};
use crate::identity::Identity;
use crate::{Command, Ending, Error, Limit, Output, Protections, Room, RoomSpec, Site, Stopped, sys};

/// The one port that a room's own servers cannot use. It lies above the ephemeral range.
pub const CAPTURE_PORT: u16 = 61999;
/// The room's own address. Like loopback, it is not captured.
const ROOM_ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);
/// The name server in the room's `resolv.conf`. Any other address would be answered as well.
const NAME_SERVER: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 2);
const HOSTNAME: &str = "examroom";

/// The sockets, made inside the room's network namespace, at which all of its traffic arrives.
#[derive(Debug, Default)]
pub struct Capture {
    /// Every TCP connection to an address other than the room's own.
    pub tcp: Vec<TcpListener>,
    /// Every UDP datagram to port 53.
    pub dns: Vec<UdpSocket>,
    /// Raw sockets that see a copy of all other outgoing UDP, which the kernel refuses.
    pub udp_taps: Vec<OwnedFd>,
}

/// A running native room.
#[derive(Debug)]
pub struct NativeRoom {
    monitor: Child,
    lifeline: Channel,
    init: Channel,
    identity: Identity,
    protections: Protections,
    output_left: u64,
    ended: Option<Ended>,
}

impl NativeRoom {
    /// Starts a room, and returns once every protection has been applied and read back.
    pub fn start(spec: &RoomSpec, site: &Site) -> Result<(Self, Capture), Error> {
        let plan = Plan::new(spec, site)?;
        let (init, their_init) = UnixStream::pair().map_err(Error::Lost)?;
        let (lifeline, their_lifeline) = UnixStream::pair().map_err(Error::Lost)?;
        let monitor = std::process::Command::new("/proc/self/exe")
            .arg0(OsStr::from_bytes(sys::ROOM_ARGV0.to_bytes()))
            .env_clear()
            .current_dir("/")
            .stdin(OwnedFd::from(their_init))
            .stdout(OwnedFd::from(their_lifeline))
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .map_err(Error::file("start", "/proc/self/exe".as_ref()))?;
        let mut room = Self {
            monitor,
            lifeline: Channel::new(lifeline),
            init: Channel::new(init),
            identity: site.identity(),
            protections: Protections::new(),
            output_left: spec.limits.output.unwrap_or(u64::MAX),
            ended: None,
        };
        room.init.send(&plan, &[]).map_err(Error::Lost)?;
        match room.init.receive().map_err(Error::Lost)? {
            Some((FromInit::Ready { protections, sockets }, descriptors)) => {
                room.protections = protections;
                Ok((room, Capture::sort(&sockets, descriptors)))
            }
            Some((FromInit::Failed(fault), _)) => Err(fault.into()),
            _ => Err(Error::Lost(io::Error::other("it ended before it was ready"))),
        }
    }

    /// Has the monitor kill the room, if it has not already, and waits until the last process is gone.
    fn end(&mut self) -> Result<&mut Ended, Error> {
        let ended = match self.ended.take() {
            Some(ended) => ended,
            None => {
                self.lifeline.hang_up();
                let report = self.lifeline.receive();
                self.monitor.wait().map_err(Error::Lost)?;
                let missing = || Error::Lost(io::Error::other("its monitor was killed"));
                report.map_err(Error::Lost)?.ok_or_else(missing)?.0
            }
        };
        Ok(self.ended.insert(ended))
    }

    /// The ending of a command whose room died under it.
    fn death(&mut self) -> Result<Ending, Error> {
        // Whatever kills init is the room's own doing, so it must not look like a fault of ours.
        let killed = Ending::Signalled { signal: libc::SIGKILL };
        Ok(self.end()?.limit.map_or(killed, |limit| Ending::Limit { limit }))
    }
}

impl Room for NativeRoom {
    fn run(&mut self, command: &Command, output: &mut dyn Output) -> Result<Ending, Error> {
        let (mut relay, their_ends) = Relay::new(command.input, self.identity).map_err(Error::Lost)?;
        if self.ended.is_some() || self.init.send(command, &their_ends).is_err() {
            return self.death();
        }
        drop(their_ends);
        let ending = match relay.pump(&self.init, output, &mut self.output_left)? {
            Stop::Reply => match self.init.receive() {
                Ok(Some((FromInit::Finished(ending), _))) => ending,
                _ => self.death()?,
            },
            Stop::Interrupted => self.end().map(|_| Ending::Interrupted)?,
            Stop::OutputLimit => Ending::Limit { limit: Limit::Output },
        };
        if relay.drain(output, &mut self.output_left)? {
            return Ok(ending);
        }
        let limit = *self.end()?.limit.get_or_insert(Limit::Output);
        Ok(Ending::Limit { limit })
    }

    fn stop(mut self: Box<Self>) -> Result<Stopped, Error> {
        let limit_reached = self.end()?.limit;
        Ok(Stopped {
            backend: "native".into(),
            protections: std::mem::take(&mut self.protections),
            limit_reached,
        })
    }
}

impl Drop for NativeRoom {
    fn drop(&mut self) {
        // A monitor that is still waiting for its plan ends when this channel does.
        self.init.hang_up();
        let _ = self.end();
    }
}

impl Capture {
    fn sort(kinds: &[Socket], descriptors: Vec<OwnedFd>) -> Self {
        let mut capture = Self::default();
        for (kind, descriptor) in kinds.iter().zip(descriptors) {
            match kind {
                Socket::Tcp => capture.tcp.push(descriptor.into()),
                Socket::Dns => capture.dns.push(descriptor.into()),
                Socket::UdpTap => capture.udp_taps.push(descriptor),
            }
        }
        capture
    }
}
