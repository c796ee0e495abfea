//! One connection from a room: where it was going, what it speaks, and its TLS.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use examroom_policies::{Decision, Host, Tunnel};
use rustls::server::Acceptor;
use tokio::net::TcpStream;
use tokio::sync::OwnedSemaphorePermit;
use tokio_rustls::LazyConfigAcceptor;
use tokio_util::sync::CancellationToken;

use crate::client::{Client, Socket};
use crate::refusal::{Cause, Refusal};
use crate::room::{Destination, Room};
use crate::sniff::{Protocol, sniff};
use crate::{Kind, Process, Record, descriptors, dns, http, tunnel};

/// How long first words are awaited on a port that is refused anyway: the client may expect a greeting.
const BRIEF_SNIFF: Duration = Duration::from_millis(200);

/// What is known of a connection before any request on it.
#[derive(Clone)]
pub(crate) struct Connection {
    pub(crate) room: Arc<Room>,
    /// None for an explicit proxy client, which names a destination in each request.
    pub(crate) destination: Option<Destination>,
    pub(crate) process: Option<Process>,
    pub(crate) tls: bool,
    /// The name in the TLS hello.
    pub(crate) server_name: Option<Host>,
    /// Cancelled when the client has left or the proxy is stopping.
    pub(crate) gone: CancellationToken,
}

/// Takes a new connection, which must not block. Without a slot, it is logged and turned away.
pub(crate) fn admit(
    room: &Arc<Room>,
    stream: std::net::TcpStream,
    peer: SocketAddr,
    slot: Option<OwnedSemaphorePermit>,
) {
    let mut connection = Connection::new(room);
    let stream = match TcpStream::from_std(stream) {
        Ok(stream) => stream,
        Err(error) => return connection.log(&Refusal::new(Cause::TooManyConnections, error.to_string())),
    };
    descriptors::make_room_after(&stream);
    if let Some(to) = (room.original_destination)(&stream) {
        connection.destination = Some(room.names.destination(to));
        connection.process =
            room.sender(peer.port(), &|other| (other.ip(), other.port()) == (to.ip(), to.port()));
    }

    let Some(slot) = slot else {
        let why = format!("a room may hold {} connections", room.max_connections);
        let refusal = Refusal::new(Cause::TooManyConnections, why);
        // Waiting for this client would take the slot that there is not.
        let line = format!("{}\r\n", refusal.line());
        connection.log(&refusal);
        let _ = rustix::net::send(&stream, line.as_bytes(), rustix::net::SendFlags::NOSIGNAL);
        return;
    };
    room.spawn(async move {
        let client =
            Client::new(Socket::new(stream, connection.gone.clone(), connection.room.origin_timeout));
        connection.serve(client).await;
        drop(slot);
    });
}

impl Connection {
    /// One whose destination is not known yet.
    pub(crate) fn new(room: &Arc<Room>) -> Connection {
        let gone = room.stopping.child_token();
        Connection {
            room: room.clone(),
            destination: None,
            process: None,
            tls: false,
            server_name: None,
            gone,
        }
    }

    /// The record of an attempt on this connection, so far without a verdict.
    pub(crate) fn record(&self, kind: Kind, scheme: &str) -> Record {
        Record { process: self.process.clone(), ..self.room.record(kind, scheme, self.destination.as_ref()) }
    }

    /// Logs a connection that ended with no request: refused by the policy, or else just unused.
    pub(crate) fn log_unused(&self) {
        let mut record = self.record(Kind::Connect, self.transport());
        match self.decide() {
            Ok(rule) => (record.reason, record.rule) = ("no_request".to_owned(), rule),
            Err(refusal) => refusal.mark(&mut record),
        }
        self.room.journal.write(record);
    }

    /// Peels off one layer a turn: a CONNECT tunnel, then TLS, then HTTP.
    pub(crate) async fn serve(mut self, mut client: Client) {
        let has_tunnel = |to: &Destination| {
            matches!(self.room.policy.decide_tunnel(&to.host, to.port), Some(Decision::Allow(_)))
        };
        if self.destination.as_ref().is_some_and(|to| to.port == dns::PORT && !has_tunnel(to)) {
            if !dns::serve_stream(&self.room, &mut client, self.process.as_ref()).await {
                self.log_unused();
            }
            return;
        }
        let room = self.room.clone();
        // Each layer's state is boxed, so that a connection pays only for those that it has.
        loop {
            let outermost = self.destination.as_ref().filter(|_| !self.tls);
            let tunnel = outermost.and_then(|to| match room.policy.decide_tunnel(&to.host, to.port)? {
                Decision::Allow(grant) => Some((to, grant)),
                Decision::Deny(_) => None,
            });
            let protocol = match &tunnel {
                // The origin may be the one to speak first.
                Some((_, grant)) if grant.tunnel == Some(Tunnel::Tcp) => None,
                _ => Some(sniff(&mut client, self.patience()).await),
            };
            if let (None | Some(Protocol::Tls), Some((to, grant))) = (protocol, &tunnel) {
                return Box::pin(tunnel::serve(&self, to, grant, client)).await;
            }
            match protocol.unwrap_or(Protocol::Other) {
                Protocol::Closed => return self.log_unused(),
                Protocol::Tls if !self.tls => match Box::pin(self.intercept(client)).await {
                    Ok(inner) => client = inner,
                    Err(refusal) => return self.log(&self.first_objection(refusal)),
                },
                Protocol::Http => match Box::pin(http::serve_http1(&self, client)).await {
                    Some((destination, tunnel)) => (self.destination, client) = (Some(destination), tunnel),
                    None => return,
                },
                Protocol::Http2 => return Box::pin(http::serve_http2(&self, client)).await,
                Protocol::Tls | Protocol::Other => {
                    let why = "the client sent no HTTP request, and no rule gives it a tunnel";
                    let refusal = self.first_objection(Refusal::new(Cause::NotHttp, why));
                    self.log(&refusal);
                    return client.close(&format!("{}\r\n", refusal.line())).await;
                }
            }
        }
    }

    /// Answers the handshake as the name that the client expects, allowed or not: only then does
    /// the client say which URL it wanted, and hear why it cannot have it.
    async fn intercept(&mut self, client: Client) -> Result<Client, Refusal> {
        self.tls = true;
        let patience = self.room.client_timeout;
        let failed = |cause: &dyn std::fmt::Display| {
            Refusal::new(Cause::TlsHandshake, format!("the TLS handshake failed: {cause}"))
        };
        let handshake = async {
            let start = LazyConfigAcceptor::new(Acceptor::default(), client.reading_ahead())
                .await
                .map_err(|e| failed(&e))?;
            if let Some(name) = start.client_hello().server_name() {
                let invalid = |_| Refusal::new(Cause::BadHost, format!("the TLS hello names {name}"));
                self.server_name = Some(Host::parse(name).map_err(invalid)?);
            }
            let Some(destination) = &self.destination else {
                return Err(failed(&"a proxy client must send CONNECT first"));
            };
            let name = self.server_name.as_ref().unwrap_or(&destination.host);
            let config = self.room.authority.server_config(name).map_err(|e| failed(&e))?;
            // Fewer and larger writes wake the client less often.
            let stream =
                start.into_stream_with(config, |tls| tls.set_buffer_limit(Some(http::MAX_BUFFER))).await;
            stream.map(Client::new).map_err(|e| failed(&e))
        };
        tokio::time::timeout(patience, handshake).await.map_err(|_| failed(&"timed out"))?
    }

    /// A cold JVM can take longer than a brief sniff to send its hello, so web ports always wait.
    fn patience(&self) -> Duration {
        let is_web_port = self.destination.as_ref().is_some_and(|to| matches!(to.port, 80 | 443));
        if self.tls || is_web_port || self.decide().is_ok() { self.room.client_timeout } else { BRIEF_SNIFF }
    }

    /// The rule that could allow a request on this connection.
    fn decide(&self) -> Result<Option<String>, Refusal> {
        let Some(to) = &self.destination else { return Ok(None) };
        if let Some(name) = self.server_name.as_ref().filter(|name| **name != to.host) {
            return Err(http::mismatch("the TLS hello", name, to));
        }
        Ok(Some(self.room.rule_for(&to.host, to.port)?))
    }

    /// The policy's refusal if it has one, since mending anything else would not help.
    fn first_objection(&self, refusal: Refusal) -> Refusal {
        let no_tunnel = || {
            let to = self.destination.as_ref()?;
            match self.room.policy.decide_tunnel(&to.host, to.port)? {
                Decision::Allow(_) => None,
                Decision::Deny(denial) => Some(Refusal::from(denial)),
            }
        };
        self.decide().err().or_else(no_tunnel).map(|denial| denial.noting(&refusal.why)).unwrap_or(refusal)
    }

    fn log(&self, refusal: &Refusal) {
        let record = self.record(Kind::Connect, self.transport());
        self.room.journal.refuse(record, refusal);
    }

    pub(crate) fn scheme(&self) -> &'static str {
        if self.tls { "https" } else { "http" }
    }

    fn transport(&self) -> &'static str {
        if self.tls { "tls" } else { "tcp" }
    }
}
