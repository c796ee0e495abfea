//! Relays granted TCP ports between the room's loopback and the host's.

use std::collections::HashMap;
use std::io::{self, PipeReader, PipeWriter};
use std::net::{Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};

use examroom_policies::PortMap;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;

use super::channel::Channel;
use super::message::{Fault, NewSocket};
use super::watch::Events;
use crate::{Error, Event};

/// Each takes two threads. Further ones are closed at once.
const MAX_CONNECTIONS: usize = 256;

/// A listener, and the port on the other side that it leads to.
pub(super) type Crossing = (TcpListener, u16);

/// Dropping it closes its listeners and every connection.
pub(super) struct Forwarder {
    stop: Option<PipeWriter>,
    thread: Option<JoinHandle<()>>,
}

struct Links {
    dialler: Mutex<Channel>,
    /// Both ends of each connection, to close them by. `None` once the room has ended.
    open: Mutex<Option<HashMap<u64, Vec<Arc<TcpStream>>>>>,
}

/// Takes the host's side of the published ports.
pub(super) fn publish(ports: &[PortMap]) -> Result<Vec<Crossing>, Error> {
    let listen = |map: &PortMap| {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, map.host)).map_err(|cause| {
            Fault::new(format_args!("publish port {}", map.host), cause)
                .fix("Choose a free port of the host, as in `8080:3000`.")
        })?;
        Ok((listener, map.room))
    };
    ports.iter().map(listen).collect()
}

impl Forwarder {
    pub(super) fn start(
        to_host: Vec<Crossing>,
        to_room: Vec<Crossing>,
        dialler: Channel,
        events: Events,
    ) -> io::Result<Self> {
        let tagged = |crossings: Vec<Crossing>, inbound| {
            crossings.into_iter().map(move |(listener, port)| (listener, port, inbound))
        };
        let crossings: Vec<_> = tagged(to_host, false).chain(tagged(to_room, true)).collect();
        crossings.iter().try_for_each(|(listener, ..)| listener.set_nonblocking(true))?;
        let links = Arc::new(Links { dialler: Mutex::new(dialler), open: Mutex::new(Some(HashMap::new())) });
        let (stopped, stop) = io::pipe()?;
        let thread = thread::Builder::new().name("examroom-ports".into()).spawn(move || {
            accept(&crossings, &stopped, &links, &events);
            let open = links.open.lock().unwrap_or_else(PoisonError::into_inner).take();
            open.into_iter()
                .flat_map(HashMap::into_values)
                .flatten()
                .for_each(|end| drop(end.shutdown(Shutdown::Both)));
        })?;
        Ok(Self { stop: Some(stop), thread: Some(thread) })
    }
}

impl Drop for Forwarder {
    fn drop(&mut self) {
        self.stop = None;
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

fn accept(crossings: &[(TcpListener, u16, bool)], stopped: &PipeReader, links: &Arc<Links>, events: &Events) {
    for id in 0u64.. {
        let mut polled: Vec<_> =
            crossings.iter().map(|(listener, ..)| PollFd::new(listener, PollFlags::IN)).collect();
        polled.push(PollFd::new(stopped, PollFlags::IN));
        if retry_on_intr(|| poll(&mut polled, None)).is_err()
            || polled.pop().is_some_and(|stop| !stop.revents().is_empty())
        {
            return;
        }
        let mut ready = crossings.iter().zip(&polled).filter(|(_, fd)| !fd.revents().is_empty()).cycle();
        let Some((&(ref listener, port, inbound), _)) = ready.nth(id as usize % crossings.len()) else {
            continue;
        };
        let Ok((client, _)) = listener.accept() else { continue };
        events.send(Event::Port { inbound, port });
        let (client, links) = (Arc::new(client), Arc::clone(links));
        if links.track(id, &client) {
            let _ = thread::Builder::new().spawn(move || {
                links.relay(id, &client, port, inbound);
                links
                    .open
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .as_mut()
                    .map(|open| open.remove(&id));
            });
        }
    }
}

impl Links {
    fn track(&self, id: u64, end: &Arc<TcpStream>) -> bool {
        let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        let open = open.as_mut().filter(|open| open.len() < MAX_CONNECTIONS || open.contains_key(&id));
        open.map(|open| open.entry(id).or_default().push(Arc::clone(end))).is_some()
    }

    fn relay(&self, id: u64, client: &TcpStream, port: u16, inbound: bool) {
        let addresses: [SocketAddr; 2] =
            [(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()];
        let dial = |address| if inbound { self.dial_room(address) } else { TcpStream::connect(address) };
        let Some(server) = addresses.into_iter().find_map(|address| dial(address).ok()).map(Arc::new) else {
            return;
        };
        if self.track(id, &server) {
            thread::scope(|scope| {
                if thread::Builder::new().spawn_scoped(scope, || copy(client, &server)).is_ok() {
                    copy(&server, client);
                }
            });
        }
    }

    /// A socket belongs to the network namespace that it was made in, so the monitor makes it.
    fn dial_room(&self, address: SocketAddr) -> io::Result<TcpStream> {
        let dialler = self.dialler.lock().unwrap_or_else(PoisonError::into_inner);
        dialler.send(&NewSocket { ipv6: address.is_ipv6() }, &[])?;
        let socket = dialler
            .receive::<()>()?
            .and_then(|((), mut attached)| attached.pop())
            .ok_or(io::ErrorKind::NotConnected)?;
        drop(dialler);
        rustix::net::connect(&socket, &address)?;
        Ok(socket.into())
    }
}

fn copy(mut from: &TcpStream, mut to: &TcpStream) {
    let _ = to.set_nodelay(true);
    let how = if io::copy(&mut from, &mut to).is_ok() { Shutdown::Write } else { Shutdown::Both };
    let _ = to.shutdown(how);
}
