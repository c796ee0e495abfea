//! The native back end: a room made of namespaces, with no daemon and no need for root.
//!
//! Three processes take part. examroom starts itself again as the room's *monitor*, which makes the
//! namespaces and stays outside the room's PID namespace, where nothing in the room can reach it. The
//! monitor forks the room's *init*, PID 1, which builds the root, seals itself and then starts commands.
//! When init dies the kernel kills the rest, and the monitor kills init as soon as examroom is gone.

mod adopt;
pub(crate) mod channel;
mod examine;
mod inside;
mod launch;
mod limits;
pub(crate) mod message;
mod monitors;
mod overlay;
pub(crate) mod plan;
mod ports;
mod relay;
mod syscalls;
mod terminal;
mod watch;

use std::collections::BTreeMap;
use std::io;
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::os::fd::OwnedFd;
use std::process::Child;
use std::sync::Arc;
use std::thread;
use std::time::Instant;

use examroom_policies::Limits;

pub(crate) use self::adopt::{Guest, Network};
use self::channel::Channel;
pub use self::examine::{Check, CheckState, examine};
pub(crate) use self::inside::{
    CANARY, courier_main, gate_main, guest_main, link_in_image, monitor_main, mounter_main,
};
use self::limits::Limiter;
pub use self::limits::{LimitMechanism, limit_mechanisms};
pub(crate) use self::limits::{check_range, mounts, sweep_cgroups};
use self::message::{Fault, FromInit, FromMonitor, Handle, ToInit};
pub use self::monitors::prepare;
pub(crate) use self::overlay::{Mountable, mount_overlay};
use self::ports::Forwarder;
use self::relay::{Relay, Stop};
pub use self::terminal::Screen;
use self::terminal::Terminal;
pub use self::watch::Connections;
use self::watch::Watcher;
use crate::container::Sidecar;
use crate::identity::Identity;
use crate::{
    Command, Ending, Error, Input, Limit, Live, Observer, Output, Protections, Room, RootChanges, Stopped,
    Usage,
};

/// The one port that a room's own servers cannot use. It lies above the ephemeral range.
pub const CAPTURE_PORT: u16 = 61999;
/// The room's own address. Like loopback, it is not captured.
const ROOM_ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);
/// The name server in the room's `resolv.conf`. Any other address would be answered as well.
const NAME_SERVER: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 2);
pub(crate) const HOSTNAME: &str = "examroom";
/// The folder of a container that holds examroom, and the socket in it that leads out.
pub(crate) const ENTRANCE: &str = "/run/examroom/.entrance";
pub(crate) const ENTRANCE_SOCKET: &str = "socket";

/// The sockets, made inside the room's network namespace, at which all of its traffic arrives.
#[derive(Debug, Default)]
pub struct Capture {
    /// Every TCP connection to an address other than the room's own.
    pub tcp: Vec<TcpListener>,
    /// Every UDP datagram to port 53.
    pub dns: Vec<UdpSocket>,
    /// Raw sockets that see a copy of all other outgoing UDP, which the kernel refuses.
    pub udp_taps: Vec<OwnedFd>,
    /// Which process made which connection.
    pub connections: Connections,
}

impl Capture {
    /// Gives back what is none of its sockets.
    pub(crate) fn take(&mut self, handle: Handle, descriptor: OwnedFd) -> Option<(Handle, OwnedFd)> {
        match handle {
            Handle::Tcp => self.tcp.push(descriptor.into()),
            Handle::Dns => self.dns.push(descriptor.into()),
            Handle::UdpTap => self.udp_taps.push(descriptor),
            other => return Some((other, descriptor)),
        }
        None
    }
}

/// A running native room.
pub struct NativeRoom {
    monitor: Option<Child>,
    lifeline: Channel,
    init: Channel,
    identity: Identity,
    protections: Protections,
    limits: Limits,
    limiter: Limiter,
    watcher: Watcher,
    forwarder: Option<Forwarder>,
    merged: Option<Arc<OwnedFd>>,
    changes: Option<RootChanges>,
    started: Instant,
    output_left: u64,
    shares_pids: bool,
    ended: Option<Ended>,
}

struct Ended {
    limit: Option<Limit>,
    usage: BTreeMap<Limit, Usage>,
}

impl NativeRoom {
    /// Has the monitor kill the room, if it has not already, and waits until the last process is gone.
    fn end(&mut self) -> Result<&mut Ended, Error> {
        let ended = match self.ended.take() {
            Some(ended) => ended,
            None => {
                self.lifeline.hang_up();
                let mut last_word = self.last_word();
                if self.shares_pids {
                    crate::pod::empty_namespace();
                    self.monitor = None;
                    // Only the room can have killed its monitor.
                    if last_word.is_err() {
                        (last_word, self.limiter) = (Ok(None), Limiter::default());
                    }
                }
                if let Some(mut monitor) = self.monitor.take() {
                    if last_word.is_ok() {
                        // All that is left of the room is its mounts, which the monitor drops as it exits.
                        let _ = thread::Builder::new().spawn(move || monitor.wait());
                    } else {
                        monitor.wait().map_err(Error::Lost)?;
                    }
                }
                self.forwarder = None;
                self.watcher.finish();
                let (limit, usage) = self.limiter.finish().map_err(Error::Lost)?;
                Ended { limit: last_word.map_err(Error::Lost)?.or(limit), usage }
            }
        };
        Ok(self.ended.insert(ended))
    }

    fn last_word(&self) -> io::Result<Option<Limit>> {
        match self.lifeline.receive()? {
            Some((FromMonitor::Ended(limit), _)) => Ok(limit),
            None => Err(io::Error::other("its monitor was killed")),
        }
    }

    /// The ending of a command whose room died under it.
    fn death(&mut self) -> Result<Ending, Error> {
        // Whatever kills init is the room's own doing, so it must not look like a fault of ours.
        let killed = Ending::Signalled { signal: libc::SIGKILL };
        Ok(self.end()?.limit.map_or(killed, |limit| Ending::Limit { limit }))
    }

    /// Starts the command. `None` if the room is dead.
    fn start_command(&mut self, command: &Command) -> Result<Option<Relay>, Error> {
        if self.ended.is_some() {
            return Ok(None);
        }
        let (relay, their_ends) = if matches!(command.input, Input::Terminal | Input::Unattended) {
            let reply = self.init.send(&ToInit::OpenTerminal, &[]).and_then(|()| self.init.receive());
            let Ok(Some((FromInit::Terminal, ends))) = reply else { return Ok(None) };
            match command.input {
                Input::Unattended => Relay::unattended(command, self.identity, ends),
                _ => Terminal::join(ends)
                    .and_then(|(terminal, theirs)| Ok((Relay::on_terminal(terminal)?, theirs))),
            }
        } else {
            Relay::on_pipes(command, self.identity)
        }
        .map_err(Error::Lost)?;
        self.watcher.expect(command);
        Ok(self.init.send(&ToInit::Run(command.clone()), &their_ends).ok().map(|()| relay))
    }

    fn await_ending(&mut self, relay: &mut Relay, output: &mut dyn Output) -> Result<Ending, Error> {
        loop {
            match relay.pump(&self.init, output, &mut self.output_left)? {
                Stop::Interrupted => return self.end().map(|_| Ending::Interrupted),
                Stop::OutputLimit => return Ok(Ending::Limit { limit: Limit::Output }),
                Stop::Limit(limit) => {
                    return Ok(Ending::Limit { limit: *self.end()?.limit.get_or_insert(limit) });
                }
                Stop::Reply => match self.init.receive() {
                    Ok(Some((FromInit::Finished(ending), _))) if self.limiter.check() => return Ok(ending),
                    Ok(Some((FromInit::Suspended, _))) => {
                        relay.drain(output, &mut self.output_left)?;
                        relay.suspend().map_err(Error::Lost)?;
                        // If the room has died meanwhile, the next turn finds out.
                        let _ = self.init.send(&ToInit::Resume, &[]);
                    }
                    _ => return self.death(),
                },
            }
        }
    }
}

impl Room for NativeRoom {
    fn run(&mut self, command: &Command, output: &mut dyn Output) -> Result<Ending, Error> {
        let Some(mut relay) = self.start_command(command)? else { return self.death() };
        let ending = self.await_ending(&mut relay, output)?;
        if relay.drain(output, &mut self.output_left)? {
            return Ok(ending);
        }
        let limit = *self.end()?.limit.get_or_insert(Limit::Output);
        Ok(Ending::Limit { limit })
    }

    fn observe(&self, observer: Observer) {
        self.watcher.events().connect(observer);
    }

    fn add_sidecar(&mut self, _: &Sidecar) -> Result<(), Error> {
        Err(Fault::new("start a sidecar", "a native room has none")
            .fix("Pass `--backend docker` or `--backend podman`.")
            .into())
    }

    fn live(&self) -> Live {
        Live(self.merged.clone())
    }

    fn stop(mut self: Box<Self>) -> Result<Stopped, Error> {
        let ended = self.end()?;
        let (limit_reached, mut limits) = (ended.limit, std::mem::take(&mut ended.usage));
        let usage =
            |limit, mechanism: &str, peak| Usage { limit, mechanism: mechanism.into(), peak: Some(peak) };
        let elapsed = self.started.elapsed().as_secs_f64();
        limits.extend(
            self.limits.time.map(|time| (Limit::Time, usage(time.as_secs_f64(), "monitor", elapsed))),
        );
        let printed = |limit: u64| usage(limit as f64, "relay", (limit - self.output_left) as f64);
        limits.extend(self.limits.output.map(|limit| (Limit::Output, printed(limit))));
        let (protections, merged) = (std::mem::take(&mut self.protections), self.merged.take());
        Ok(Stopped {
            backend: "native".into(),
            protections,
            limit_reached,
            limits,
            merged,
            changes: self.changes.take(),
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
