//! Starting and stopping one room's proxy.

use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use examroom_leaks::Scanner;
use examroom_policies::Policy;
use rustix::net::SocketFlags;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::runtime::{Handle, Runtime};
use tokio::sync::Semaphore;

use crate::room::{Room, Surroundings};
use crate::{
    AuditLog, Authority, Decision, Error, Kind, Process, Record, Store, Traffic, connection, dns, lock, udp,
};

/// How long `stop` reads queued attempts. Only a room that is still alive can use this up.
const DRAIN_TIME: Duration = Duration::from_secs(5);
/// The pause after a socket error, such as the process running out of descriptors.
const ERROR_PAUSE: Duration = Duration::from_millis(20);
/// Enough for any DNS query that is not sent over TCP, and for the headers of any other datagram.
const DATAGRAM: usize = 4096;

/// Sockets made inside a room.
#[derive(Debug, Default)]
pub struct Listeners {
    /// Where its TCP connections are redirected to.
    pub tcp: Vec<TcpListener>,
    /// Where its UDP to port 53 is redirected to.
    pub dns: Vec<UdpSocket>,
    /// Raw UDP sockets that see a copy of each datagram that the kernel refuses.
    pub udp_taps: Vec<OwnedFd>,
    /// Who is behind the traffic, if the room can tell.
    pub processes: Option<Box<dyn Processes>>,
}

/// Names the processes of a room. It serves the log, and no decision.
pub trait Processes: std::fmt::Debug + Send + Sync {
    /// The process that sends from `source_port` to an address that `goes_to` accepts.
    fn sender(&self, source_port: u16, goes_to: &dyn Fn(SocketAddr) -> bool) -> Option<Process>;
}

/// What one room's proxy works with.
#[derive(Debug, Clone)]
pub struct ProxyConfig {
    /// What the room may reach.
    pub policy: Arc<Policy>,
    /// Signs the certificates that the room sees.
    pub authority: Arc<Authority>,
    /// Takes a record of each attempt.
    pub audit: AuditLog,
    /// The room's name in those records.
    pub room: String,
    /// Where registry files are kept.
    pub store: Option<Store>,
    /// Serve from the store alone, and open no connection.
    pub offline: bool,
    /// How calls to models are paid for and limited.
    pub gateway: crate::GatewayConfig,
    /// Knows the answer that the room must not download.
    pub scanner: Option<Arc<Scanner>>,
}

/// A running proxy. Dropping it stops it. Its methods block: do not call them from async code.
pub struct Proxy {
    pub(crate) runtime: Handle,
    pub(crate) room: Arc<Room>,
}

impl Proxy {
    /// Starts the threads that all proxies share, for a caller who has time to spare.
    pub fn prepare() {
        // A failure comes again at the start.
        let _ = runtime();
    }

    /// Starts to serve `listeners`. It reads the variables and the `ca_files` that the policy names.
    pub fn start(config: ProxyConfig, listeners: Listeners) -> Result<Proxy, Error> {
        Proxy::start_in(config, listeners, Surroundings::system())
    }

    /// Takes records of what the room does besides its traffic. Their floods are folded in the same way.
    pub fn journal(&self) -> impl Fn(Record) + Send + Sync + use<> {
        let room = self.room.clone();
        move |record| room.journal.write(record)
    }

    /// Logs what is still queued on the sockets, ends every connection and writes every record.
    pub fn stop(self) -> Traffic {
        self.end()
    }

    pub(crate) fn start_in(
        config: ProxyConfig,
        mut listeners: Listeners,
        surroundings: Surroundings,
    ) -> Result<Proxy, Error> {
        let runtime = runtime().map_err(Error::Start)?;
        let proxy =
            Proxy { runtime, room: Arc::new(Room::new(config, surroundings, listeners.processes.take())?) };
        proxy.listen(listeners).map_err(Error::Start)?;
        Ok(proxy)
    }

    fn listen(&self, listeners: Listeners) -> io::Result<()> {
        let _context = self.runtime.enter();
        let slots = Arc::new(Semaphore::new(self.room.max_connections));
        for listener in listeners.tcp {
            // Its connections inherit this. It only costs speed if it fails.
            let _ = rustix::net::sockopt::set_tcp_nodelay(&listener, true);
            self.room.spawn(accept(self.room.clone(), Inbox::new(listener)?, slots.clone()));
        }
        for socket in listeners.dns {
            self.room.spawn(resolve(self.room.clone(), Inbox::new(socket)?));
        }
        for tap in listeners.udp_taps {
            self.room.spawn(watch(self.room.clone(), Inbox::new(tap)?));
        }
        Ok(())
    }

    fn end(&self) -> Traffic {
        let room = self.room.clone();
        room.stopping.cancel();
        if !room.tasks.close() {
            return Traffic::default();
        }
        let (done, finished) = mpsc::channel::<()>();
        self.runtime.spawn(async move {
            if tokio::time::timeout(DRAIN_TIME, room.tasks.wait()).await.is_err() {
                room.ended.cancel();
                room.tasks.wait().await;
                let record = room.journal.record(Kind::Limit);
                let record = Record { decision: Decision::Deny, reason: "drain_time".into(), ..record };
                room.journal.write(record.with_detail("attempts were still queued when the proxy ended"));
            }
            drop(done);
        });
        // Nothing is sent: the wait ends when the task does.
        let _ = finished.recv();
        self.room.upstreams.clear();
        self.room.journal.close()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.end();
    }
}

impl std::fmt::Debug for Proxy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Proxy").finish_non_exhaustive()
    }
}

/// The one runtime of this process, started on first use.
fn runtime() -> io::Result<Handle> {
    static RUNTIME: Mutex<Option<Runtime>> = Mutex::new(None);
    let mut slot = lock(&RUNTIME);
    if let Some(runtime) = &*slot {
        return Ok(runtime.handle().clone());
    }
    // Each worker adds to the start-up time, and the rooms need the cores more.
    let workers = std::thread::available_parallelism().map_or(2, |cores| cores.get().min(8));
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(workers)
        .thread_name("examroom-proxy")
        .enable_all()
        .build()?;
    Ok(slot.insert(runtime).handle().clone())
}

async fn accept(room: Arc<Room>, listener: Inbox<TcpListener>, slots: Arc<Semaphore>) {
    while let Some((stream, peer)) = listener.next(&room, accept_nonblocking).await {
        // While draining, slots free up at once, and waiting for one keeps the attempt's URL.
        let slot = if room.stopping.is_cancelled() {
            slots.clone().acquire_owned().await.ok()
        } else {
            slots.clone().try_acquire_owned().ok()
        };
        connection::admit(&room, stream, peer, slot);
    }
}

fn accept_nonblocking(listener: &TcpListener) -> io::Result<(TcpStream, SocketAddr)> {
    let (socket, peer) =
        rustix::net::acceptfrom_with(listener, SocketFlags::NONBLOCK | SocketFlags::CLOEXEC)?;
    Ok((socket.into(), peer.ok_or(io::ErrorKind::NotConnected)?.try_into()?))
}

async fn resolve(room: Arc<Room>, socket: Inbox<UdpSocket>) {
    let mut query = vec![0; DATAGRAM];
    while let Some((length, peer)) = socket.next(&room, |socket| socket.recv_from(&mut query)).await {
        let process = room.sender(peer.port(), &|to| to.port() == dns::PORT);
        if let Some(reply) = dns::answer(&room, &query[..length], process) {
            room.names.note_client(peer);
            // A resolver whose reply is lost asks again.
            let _ = socket.0.get_ref().send_to(&reply, peer);
        }
    }
}

async fn watch(room: Arc<Room>, tap: Inbox<OwnedFd>) {
    let mut packet = vec![0; DATAGRAM];
    while let Some((length, ipv6_destination)) = tap.next(&room, |tap| udp::receive(tap, &mut packet)).await {
        udp::log(&room, &packet[..length], ipv6_destination);
    }
}

/// A socket on which a room's attempts queue up.
struct Inbox<S: AsRawFd>(AsyncFd<S>);

impl<S: AsRawFd + AsFd> Inbox<S> {
    #[expect(
        deprecated,
        reason = "unsound only for a type that does not own its descriptor; these sockets do"
    )]
    fn new(socket: S) -> io::Result<Inbox<S>> {
        rustix::io::ioctl_fionbio(&socket, true)?;
        AsyncFd::with_interest(socket, Interest::READABLE).map(Inbox)
    }

    /// The next item; none once the proxy is stopping and the queue is empty.
    async fn next<T>(&self, room: &Room, mut take: impl FnMut(&S) -> io::Result<T>) -> Option<T> {
        loop {
            // A flood keeps the socket ready for ever, and must not keep the worker.
            tokio::task::consume_budget().await;
            let waiting = self.0.async_io(Interest::READABLE, &mut take);
            let taken = match room.stopping.run_until_cancelled(waiting).await {
                Some(taken) => taken,
                // The runtime may not have heard of the last arrivals yet, so ask the kernel.
                None => take(self.0.get_ref()),
            };
            match taken {
                Ok(item) => return Some(item),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return None,
                Err(_) => tokio::time::sleep(ERROR_PAUSE).await,
            }
        }
    }
}
