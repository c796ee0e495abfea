//! Which process made a connection.

use std::collections::{BTreeSet, VecDeque};
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use super::caller::Caller;
use crate::Process;
use crate::native::ROOM_ADDRESS;
use crate::native::channel::Channel;

const REMEMBERED: usize = 512;
/// How many sockets are asked for their port when several processes have connected to one place.
const MAX_ASKED: usize = 32;
/// How long a thread's process is not looked up again. Thread ids do not come round this fast.
const FRESH: Duration = Duration::from_millis(20);

/// The recent calls of `connect` in a room.
#[derive(Clone, Debug, Default)]
pub struct Connections {
    attempts: Arc<Mutex<VecDeque<Attempt>>>,
    /// Leads to the process that has them, if this is not it.
    keeper: Option<Arc<Mutex<Channel>>>,
}

#[derive(Debug)]
struct Attempt {
    process: Process,
    host_pid: i32,
    /// The same for neighbours from one process, which spares comparing their programs.
    run: u64,
    thread: u32,
    /// When `process` was looked up, unless a program has been started since.
    looked_up: Option<Instant>,
    descriptor: i32,
    to: SocketAddr,
}

impl Connections {
    /// The process behind traffic from `source_port` to a place that `goes_to` accepts.
    pub fn process(&self, source_port: u16, goes_to: &dyn Fn(SocketAddr) -> bool) -> Option<Process> {
        if let Some(keeper) = &self.keeper {
            let keeper = keeper.lock().unwrap_or_else(PoisonError::into_inner);
            keeper.send(&source_port, &[]).ok()?;
            let (mut places, _) = keeper.receive::<Vec<SocketAddr>>().ok()??;
            places.retain(|place| goes_to(*place));
            keeper.send(&places, &[]).ok()?;
            return keeper.receive().ok()??.0;
        }
        let attempts = self.lock();
        let candidates = || attempts.iter().rev().filter(|attempt| goes_to(attempt.to));
        let latest = candidates().next()?;
        if candidates().all(|attempt| attempt.run == latest.run || attempt.process == latest.process) {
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

    /// Those that [`Connections::answer`] tells of.
    pub(crate) fn elsewhere(keeper: Channel) -> Self {
        Self { keeper: Some(Arc::new(Mutex::new(keeper))), ..Self::default() }
    }

    /// Answers another process until it leaves. That is told all places, and chooses among them.
    pub(crate) fn answer(&self, asker: &Channel) -> Option<()> {
        loop {
            let (source_port, _) = asker.receive().ok()??;
            let places = BTreeSet::from_iter(self.lock().iter().map(|attempt| attempt.to));
            asker.send(&places, &[]).ok()?;
            let (chosen, _) = asker.receive::<BTreeSet<SocketAddr>>().ok()??;
            asker.send(&self.process(source_port, &|to| chosen.contains(&to)), &[]).ok()?;
        }
    }

    /// Notes a call, whose arguments are the socket, the address and its length.
    pub(super) fn note(&self, caller: &Caller, arguments: &[u64; 6]) {
        let is_captured =
            |to: &SocketAddr| !to.ip().is_loopback() && !to.ip().is_unspecified() && to.ip() != ROOM_ADDRESS;
        let Some(to) = parse_address(&caller.bytes(arguments[1], 24)).filter(is_captured) else { return };
        let is_fresh = |attempt: &&Attempt| attempt.looked_up.is_some_and(|then| then.elapsed() < FRESH);
        let known =
            (self.lock().iter().rev().take(MAX_ASKED).find(|attempt| attempt.thread == caller.thread))
                .filter(is_fresh)
                .map(|attempt| ((attempt.process.clone(), attempt.host_pid), attempt.looked_up));
        let found = known.or_else(|| Some((caller.process()?, Some(Instant::now()))));
        let Some(((process, host_pid), looked_up)) = found else { return };
        let mut attempts = self.lock();
        if attempts.len() >= REMEMBERED {
            attempts.pop_front();
        }
        let run = attempts.back().map_or(0, |last| last.run + u64::from(last.process != process));
        attempts.push_back(Attempt {
            process,
            host_pid,
            run,
            thread: caller.thread,
            looked_up,
            descriptor: arguments[0] as i32,
            to,
        });
    }

    /// A process is about to run another program.
    pub(super) fn doubt_programs(&self) {
        self.lock().iter_mut().rev().take(MAX_ASKED).for_each(|attempt| attempt.looked_up = None);
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<Attempt>> {
        self.attempts.lock().unwrap_or_else(PoisonError::into_inner)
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

/// Where a call of `connect` leads, for a person.
pub(super) fn destination(caller: &Caller, arguments: &[u64; 6]) -> String {
    let bytes = caller.bytes(arguments[1], arguments[2].min(size_of::<libc::sockaddr_un>() as u64) as usize);
    let name = || {
        let path = bytes.get(2..).unwrap_or_default();
        // An abstract name starts with a zero, and any other ends with one.
        let (mark, path) = path.strip_prefix(&[0]).map_or(("", path), |name| ("@", name));
        format!("{mark}{}", String::from_utf8_lossy(path.split(|byte| *byte == 0).next().unwrap_or_default()))
    };
    parse_address(&bytes).map_or_else(name, |address| address.to_string())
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
