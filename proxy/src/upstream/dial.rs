//! Making a stream to an origin, directly or through the parent proxy.

use std::fmt::Display;
use std::io;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use examroom_policies::{Grant, Host, ParentProxy};
use hyper::header::{HOST, HeaderValue, PROXY_AUTHORIZATION};
use hyper::{Request, StatusCode};
use rustls::AlertDescription::NoApplicationProtocol;
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use super::driver::Driver;
use super::trust::{self, Roots, Trust};
use super::{Route, Wish};
use crate::client::Client;
use crate::descriptors;
use crate::entry::Entry;
use crate::failure::{Fault, Halt};
use crate::http::Upload;
use crate::refusal::Refusal;
use crate::room::Destination;

/// For each of resolving, connecting, the parent's answer and the handshake.
const STEP_TIMEOUT: Duration = Duration::from_secs(20);
/// Behind a parent proxy, outside names often do not resolve at all.
const BRIEF_LOOK_UP: Duration = Duration::from_secs(2);
/// The head start of one address over the next.
const STAGGER: Duration = Duration::from_millis(250);
const MAX_ADDRESSES: usize = 16;
const HTTP1: &[u8] = b"http/1.1";
const HTTP2: &[u8] = b"h2";

/// Where names and trust come from.
pub(crate) struct Network {
    pub(crate) resolve: Resolve,
    pub(crate) trust: Trust,
}

/// Blocking, as the system's resolver is.
pub(crate) type Resolve = Arc<dyn Fn(&str) -> io::Result<Vec<IpAddr>> + Send + Sync>;

impl Network {
    pub(crate) fn system() -> Network {
        static TRUST: OnceLock<Trust> = OnceLock::new();
        Network {
            resolve: Arc::new(|name| Ok((name, 0).to_socket_addrs()?.map(|found| found.ip()).collect())),
            trust: TRUST.get_or_init(Trust::default).clone(),
        }
    }
}

/// The way that a stream took.
#[derive(Clone)]
pub(crate) struct Path {
    /// What passed the address guard: the address that was dialled, or all that the parent may dial.
    pub(super) addresses: Vec<IpAddr>,
    /// Whether the parent resolved the name for itself.
    is_blind: bool,
    /// Whether the parent reads the requests, and wants whole URLs in them.
    pub(crate) is_forwarded: bool,
}

impl Path {
    pub(crate) fn note(&self, entry: &mut Entry) {
        if self.is_blind {
            entry.unseen("address");
        }
    }
}

/// A stream on which to speak HTTP.
pub(super) struct Dialled {
    pub(super) stream: Client,
    pub(super) path: Path,
    pub(super) is_http2: bool,
}

pub(crate) struct Dialler {
    network: Network,
    private_roots: Roots,
    parent: Option<ParentProxy>,
    login: Option<HeaderValue>,
}

impl Dialler {
    pub(crate) fn new(
        mut network: Network,
        private_roots: Roots,
        parent: Option<ParentProxy>,
        login: Option<HeaderValue>,
    ) -> Dialler {
        if !private_roots.is_empty() {
            // Other rooms of this process must not come to trust them.
            network.trust = Trust::default();
        }
        Dialler { network, private_roots, parent, login }
    }

    /// A stream of bytes to the route's `via`.
    pub(crate) async fn tunnel(&self, route: &Route, grant: &Grant<'_>) -> Result<(Client, Path), Halt> {
        self.reach(&route.via, grant, false).await
    }

    pub(super) async fn http(&self, route: &Route, grant: &Grant<'_>, wish: Wish) -> Result<Dialled, Halt> {
        if !route.tls {
            // Most proxies give tunnels only to port 443.
            let may_forward = wish == Wish::Http1 && route.via == route.origin;
            let (stream, path) = self.reach(&route.via, grant, may_forward).await?;
            return Ok(Dialled { stream, path, is_http2: wish == Wish::Http2 });
        }
        let host = &route.origin.host;
        let mut offer: &[&[u8]] = if wish == Wish::Http2 { &[HTTP2, HTTP1] } else { &[HTTP1] };
        loop {
            let (stream, path) = self.reach(&route.via, grant, false).await?;
            let secured = timeout(STEP_TIMEOUT, Box::pin(self.secure(stream, host, offer))).await;
            if wish == Wish::Http1
                && offer == [HTTP1]
                && matches!(&secured, Ok(Err(error)) if has_no_protocol(error))
            {
                offer = &[HTTP2];
                continue;
            }
            let (stream, is_http2) = settle(secured, Fault::Tls, format_args!("set up TLS with {host}"))?;
            return Ok(Dialled { stream, path, is_http2 });
        }
    }

    async fn reach(
        &self,
        to: &Destination,
        grant: &Grant<'_>,
        may_forward: bool,
    ) -> Result<(Client, Path), Halt> {
        if let Some(parent) = self.parent.as_ref().filter(|parent| parent.carries(&to.host)) {
            return Box::pin(self.reach_through(parent, to, grant, may_forward)).await;
        }
        let found = timeout(STEP_TIMEOUT, self.resolve(&to.host)).await;
        let found = settle(found, Fault::Dns, format_args!("resolve {}", to.host))?;
        let connected = timeout(STEP_TIMEOUT, first_to_answer(checked(found, grant)?, to.port)).await;
        let (stream, address) = settle(connected, Fault::Connect, format_args!("connect to {to}"))?;
        Ok((Client::new(stream), Path { addresses: vec![address], is_blind: false, is_forwarded: false }))
    }

    /// The parent gets the name, since it has rules of its own. So the guard can judge only the
    /// addresses that the name has here, and the parent might dial any of them.
    async fn reach_through(
        &self,
        parent: &ParentProxy,
        to: &Destination,
        grant: &Grant<'_>,
        is_forwarded: bool,
    ) -> Result<(Client, Path), Halt> {
        let addresses = self.look_up_briefly(&to.host).await;
        addresses.iter().try_for_each(|address| grant.check_address(*address)).map_err(Refusal::from)?;

        let connecting = async {
            let found = self.resolve(&parent.address.host).await?;
            let mut stream = Client::new(first_to_answer(found, parent.address.port).await?.0);
            if parent.tls {
                stream = self.secure(stream, &parent.address.host, &[HTTP1]).await?.0;
            }
            if is_forwarded { Ok(stream) } else { self.ask_for_tunnel(stream, to).await }
        };
        let stream = timeout(STEP_TIMEOUT, connecting).await;
        let stream =
            settle(stream, Fault::Parent, format_args!("reach {to} through the proxy {}", parent.address))?;
        Ok((stream, Path { addresses, is_blind: matches!(to.host, Host::Name(_)), is_forwarded }))
    }

    /// Only the status of a refusal is passed on: its text may quote the password.
    async fn ask_for_tunnel(&self, stream: Client, to: &Destination) -> io::Result<Client> {
        let mut request = Request::connect(to.to_string()).header(HOST, to.to_string());
        if let Some(login) = &self.login {
            request = request.header(PROXY_AUTHORIZATION, login);
        }
        let request = request.body(Upload::default()).map_err(io::Error::other)?;
        let (mut sender, mut driver) = Driver::start(stream).await.map_err(io::Error::other)?;
        let reply = driver.run(sender.send_request(request)).await.map_err(io::Error::other)?;
        match reply.status() {
            status if status.is_success() => driver.into_stream().await,
            StatusCode::PROXY_AUTHENTICATION_REQUIRED => {
                Err(io::Error::other("it answered 407; check `user` and `password_env`"))
            }
            status => Err(io::Error::other(format!("it answered {status}"))),
        }
    }

    /// The addresses that a host has here, if they can be had at once.
    pub(crate) async fn look_up_briefly(&self, host: &Host) -> Vec<IpAddr> {
        timeout(BRIEF_LOOK_UP, self.resolve(host)).await.ok().and_then(Result::ok).unwrap_or_default()
    }

    async fn resolve(&self, host: &Host) -> io::Result<Vec<IpAddr>> {
        if let Host::Ip(address) = host {
            return Ok(vec![*address]);
        }
        let (resolve, name) = (self.network.resolve.clone(), host.to_string());
        spawn_blocking(move || resolve(&name)).await?
    }

    /// Also tells whether the origin chose HTTP/2.
    async fn secure(&self, stream: Client, host: &Host, offer: &[&[u8]]) -> io::Result<(Client, bool)> {
        let config = match self.network.trust.get() {
            Some(config) => config.clone(),
            None => {
                let (trust, private) = (self.network.trust.clone(), self.private_roots.clone());
                spawn_blocking(move || trust.get_or_init(|| trust::load(private)).clone()).await?
            }
        };
        let name = match host {
            Host::Ip(address) => ServerName::from(*address),
            Host::Name(_) => ServerName::try_from(host.to_string()).map_err(io::Error::other)?,
        };
        let connector = TlsConnector::from(config.map_err(io::Error::other)?);
        let offer = offer.iter().map(|protocol| protocol.to_vec()).collect();
        let stream = connector.with_alpn(offer).connect(name, stream.reading_ahead()).await?;
        let is_http2 = stream.get_ref().1.alpn_protocol() == Some(HTTP2);
        Ok((Client::new(stream), is_http2))
    }
}

fn has_no_protocol(error: &io::Error) -> bool {
    let cause = error.get_ref().and_then(|cause| cause.downcast_ref());
    matches!(cause, Some(rustls::Error::AlertReceived(NoApplicationProtocol)))
}

/// The addresses that the guard passes, with the families in turn so that a dead one costs little.
fn checked(found: Vec<IpAddr>, grant: &Grant) -> Result<Vec<IpAddr>, Refusal> {
    let mut refusal = None;
    let mut passed = Vec::new();
    let mut ranks = [0, 0];
    for address in found {
        match grant.check_address(address) {
            Ok(()) => {
                let rank = &mut ranks[usize::from(address.is_ipv6())];
                *rank += 1;
                passed.push((*rank, address));
            }
            Err(denial) => drop(refusal.get_or_insert(denial)),
        }
    }
    if let (true, Some(denial)) = (passed.is_empty(), refusal) {
        return Err(denial.into());
    }
    passed.sort_by_key(|(rank, _)| *rank);
    Ok(passed.into_iter().map(|(_, address)| address).take(MAX_ADDRESSES).collect())
}

async fn first_to_answer(addresses: Vec<IpAddr>, port: u16) -> io::Result<(TcpStream, IpAddr)> {
    let connect = |address| async move {
        let stream = TcpStream::connect(SocketAddr::new(address, port)).await?;
        descriptors::make_room_after(&stream);
        stream.set_nodelay(true)?;
        Ok((stream, address))
    };
    if let [address] = addresses[..] {
        return connect(address).await;
    }
    let mut waiting = addresses.into_iter();
    let mut attempts = JoinSet::new();
    let mut last_error = io::Error::other("the name has no address");
    loop {
        if let Some(address) = waiting.next() {
            attempts.spawn(connect(address));
        }
        match timeout(STAGGER, attempts.join_next()).await {
            Ok(None) => return Err(last_error),
            Ok(Some(attempt)) => match attempt? {
                Ok(connected) => return Ok(connected),
                Err(error) => last_error = error,
            },
            Err(_still_waiting) => {}
        }
    }
}

/// Names the step that failed or ran out of time.
fn settle<T, E>(outcome: Result<io::Result<T>, E>, fault: Fault, what: impl Display) -> Result<T, Halt> {
    match outcome {
        Ok(done) => done.map_err(|error| Halt::failed(fault, format!("cannot {what}: {error}"))),
        Err(_) => Err(Halt::failed(Fault::Timeout, format!("cannot {what}: timed out"))),
    }
}
