//! Which process made a connection.

use std::collections::VecDeque;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use super::caller::Caller;
use crate::Process;
use crate::native::ROOM_ADDRESS;

const REMEMBERED: usize = 512;
/// How many sockets are asked for their port when several processes have connected to one place.
const MAX_ASKED: usize = 32;

/// The recent calls of `connect` in a room.
#[derive(Clone, Debug, Default)]
pub struct Connections(Arc<Mutex<VecDeque<Attempt>>>);

#[derive(Debug)]
struct Attempt {
    process: Process,
    host_pid: i32,
    descriptor: i32,
    to: SocketAddr,
}

impl Connections {
    /// The process behind traffic from `source_port` to a place that `goes_to` accepts.
    pub fn process(&self, source_port: u16, goes_to: &dyn Fn(SocketAddr) -> bool) -> Option<Process> {
        let attempts = self.lock();
        let candidates = || attempts.iter().rev().filter(|attempt| goes_to(attempt.to));
        let latest = candidates().next()?;
        if candidates().all(|attempt| attempt.process == latest.process) {
            return Some(latest.process.clone());
        }
        // A socket gets its port only after the call is seen. One that is closed by now was most likely the latest.
        let ports: Vec<_> = candidates()
            .take(MAX_ASKED)
            .map(|attempt| (attempt, std::cell::LazyCell::new(|| attempt.port())))
            .collect();
        let with_port = |port| {
            ports.iter().find(|(_, found)| **found == port).map(|(attempt, _)| attempt.process.clone())
        };
        with_port(Some(source_port)).or_else(|| with_port(None))
    }

    /// Notes a call, whose arguments are the socket, the address and its length.
    pub(super) fn note(&self, caller: &Caller, arguments: &[u64; 6]) {
        let is_captured =
            |to: &SocketAddr| !to.ip().is_loopback() && !to.ip().is_unspecified() && to.ip() != ROOM_ADDRESS;
        let Some(to) = parse_address(&caller.bytes(arguments[1], 24)).filter(is_captured) else { return };
        let Some((process, host_pid)) = caller.process() else { return };
        let mut attempts = self.lock();
        if attempts.len() >= REMEMBERED {
            attempts.pop_front();
        }
        attempts.push_back(Attempt { process, host_pid, descriptor: arguments[0] as i32, to });
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<Attempt>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Attempt {
    fn port(&self) -> Option<u16> {
        let process = pidfd_open(Pid::from_raw(self.host_pid)?, PidfdFlags::empty()).ok()?;
        let socket = pidfd_getfd(process, self.descriptor, PidfdGetfdFlags::empty()).ok()?;
        let peer = SocketAddr::try_from(rustix::net::getpeername(&socket).ok()??).ok()?;
        let local = SocketAddr::try_from(rustix::net::getsockname(&socket).ok()?).ok()?;
        // The descriptor may have been closed and used again.
        (peer.port() == self.to.port()).then_some(local.port())
    }
}

/// A `sockaddr_in` or `sockaddr_in6`.
fn parse_address(bytes: &[u8]) -> Option<SocketAddr> {
    let [f0, f1, p0, p1] = *bytes.first_chunk()?;
    let address = match i32::from(u16::from_ne_bytes([f0, f1])) {
        libc::AF_INET => IpAddr::from(*bytes.get(4..)?.first_chunk::<4>()?),
        libc::AF_INET6 => IpAddr::from(*bytes.get(8..)?.first_chunk::<16>()?).to_canonical(),
        _ => return None,
    };
    Some(SocketAddr::new(address, u16::from_be_bytes([p0, p1])))
}
