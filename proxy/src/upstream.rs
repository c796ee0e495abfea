//! Reaching an origin: resolve, check each address, dial one that was checked, verify, reuse.

use std::io;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use examroom_policies::{Grant, Host};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use crate::client::Stream;
use crate::http::{Failure, Fault, MAX_HEAD, Upload};
use crate::refusal::Refusal;
use crate::room::{Destination, Room};
use crate::{crypto_provider, lock};

/// For each of resolving, connecting and the handshake.
const STEP_TIMEOUT: Duration = Duration::from_secs(20);
/// The head start of one address over the next.
const STAGGER: Duration = Duration::from_millis(250);
const MAX_ADDRESSES: usize = 16;
const MAX_IDLE: usize = 64;
/// Below the time after which middleboxes silently forget a connection.
const IDLE_TIME: Duration = Duration::from_secs(30);
/// A connection is ready moments after its reply ends, unless its upload is still running.
const READY_TIMEOUT: Duration = Duration::from_millis(50);

/// Where names and trust come from.
pub(crate) struct Network {
    pub(crate) resolve: Resolve,
    pub(crate) trust: Trust,
}

/// Blocking, as the system's resolver is.
pub(crate) type Resolve = Arc<dyn Fn(&str) -> io::Result<Vec<IpAddr>> + Send + Sync>;
/// Filled from the system's store on first use, which takes tens of milliseconds.
pub(crate) type Trust = Arc<OnceLock<Result<Arc<ClientConfig>, String>>>;

impl Network {
    pub(crate) fn system() -> Network {
        static TRUST: OnceLock<Trust> = OnceLock::new();
        Network {
            resolve: Arc::new(|name| Ok((name, 0).to_socket_addrs()?.map(|found| found.ip()).collect())),
            trust: TRUST.get_or_init(Trust::default).clone(),
        }
    }
}

/// Requests with the same route may share a connection.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Route {
    /// Who must answer.
    pub(crate) origin: Destination,
    /// Who is dialled.
    pub(crate) via: Destination,
    pub(crate) tls: bool,
}

/// An open connection to an origin.
pub(crate) struct Link {
    pub(crate) sender: SendRequest<Upload>,
    route: Route,
    address: IpAddr,
}

/// Why there is no link.
pub(crate) enum NoLink {
    /// The address guard passed none of the addresses.
    Refused(Refusal),
    Failed(Failure),
}

impl From<Failure> for NoLink {
    fn from(failure: Failure) -> NoLink {
        NoLink::Failed(failure)
    }
}

pub(crate) struct Upstreams {
    network: Network,
    /// Oldest first.
    idle: Mutex<Vec<(Instant, Link)>>,
}

impl Upstreams {
    pub(crate) fn new(network: Network) -> Upstreams {
        Upstreams { network, idle: Mutex::default() }
    }

    /// An idle link whose address this grant passes too: another rule may have opened it.
    pub(crate) async fn reuse(&self, route: &Route, grant: &Grant<'_>) -> Option<Link> {
        loop {
            let mut link = {
                let mut idle = lock(&self.idle);
                idle.retain(|(since, link)| since.elapsed() < IDLE_TIME && !link.sender.is_closed());
                let fits = |link: &Link| link.route == *route && grant.check_address(link.address).is_ok();
                let index = idle.iter().rposition(|(_, link)| fits(link))?;
                idle.remove(index).1
            };
            if matches!(timeout(READY_TIMEOUT, link.sender.ready()).await, Ok(Ok(()))) {
                return Some(link);
            }
        }
    }

    pub(crate) fn release(&self, link: Link) {
        let mut idle = lock(&self.idle);
        if idle.len() >= MAX_IDLE {
            idle.remove(0);
        }
        idle.push((Instant::now(), link));
    }

    /// Opens a link. It takes a grant because nothing is resolved for a request without one.
    pub(crate) async fn open(&self, room: &Room, route: &Route, grant: &Grant<'_>) -> Result<Link, NoLink> {
        let addresses = checked(self.resolve(&route.via.host).await?, grant)?;
        let dialling = first_to_answer(addresses, route.via.port);
        let (stream, address) = step(Fault::Connect, format!("connect to {}", route.via), dialling).await?;
        let stream: Box<dyn Stream> = if route.tls {
            let host = &route.origin.host;
            Box::new(step(Fault::Tls, format!("set up TLS with {host}"), self.secure(stream, host)).await?)
        } else {
            Box::new(stream)
        };
        let (sender, driver) = http1::Builder::new()
            .max_header_size(MAX_HEAD)
            .handshake(TokioIo::new(stream))
            .await
            .map_err(|error| Failure::new(Fault::Connect, error.to_string()))?;
        let stopping = room.stopping.clone();
        // The driver's errors also reach the request or the body that they concern.
        room.spawn(async move { drop(stopping.run_until_cancelled(driver).await) });
        Ok(Link { sender, route: route.clone(), address })
    }

    async fn resolve(&self, host: &Host) -> Result<Vec<IpAddr>, Failure> {
        if let Host::Ip(address) = host {
            return Ok(vec![*address]);
        }
        let (resolve, name) = (self.network.resolve.clone(), host.to_string());
        let resolving = async { spawn_blocking(move || resolve(&name)).await? };
        step(Fault::Dns, format!("resolve {host}"), resolving).await
    }

    async fn secure(&self, stream: TcpStream, host: &Host) -> io::Result<impl Stream + use<>> {
        let trust = self.network.trust.clone();
        let config = match trust.get() {
            Some(config) => config.clone(),
            None => spawn_blocking(move || trust.get_or_init(system_trust).clone()).await?,
        };
        let name = match host {
            Host::Ip(address) => ServerName::from(*address),
            Host::Name(_) => ServerName::try_from(host.to_string()).map_err(io::Error::other)?,
        };
        TlsConnector::from(config.map_err(io::Error::other)?).connect(name, stream).await
    }
}

pub(crate) fn trusting(roots: RootCertStore) -> Result<Arc<ClientConfig>, String> {
    let mut config = ClientConfig::builder_with_provider(crypto_provider())
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?
        .with_root_certificates(roots)
        .with_no_client_auth();
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(Arc::new(config))
}

fn system_trust() -> Result<Arc<ClientConfig>, String> {
    let found = rustls_native_certs::load_native_certs();
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(found.certs);
    if roots.is_empty() {
        let cause = found.errors.first().map(|error| format!(" ({error})")).unwrap_or_default();
        return Err(format!("no root certificates{cause}; install ca-certificates or set SSL_CERT_FILE"));
    }
    trusting(roots)
}

/// The addresses that the guard passes, with the families in turn so that a dead one costs little.
fn checked(found: Vec<IpAddr>, grant: &Grant) -> Result<Vec<IpAddr>, NoLink> {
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
        return Err(NoLink::Refused(denial.into()));
    }
    passed.sort_by_key(|(rank, _)| *rank);
    Ok(passed.into_iter().map(|(_, address)| address).take(MAX_ADDRESSES).collect())
}

async fn first_to_answer(addresses: Vec<IpAddr>, port: u16) -> io::Result<(TcpStream, IpAddr)> {
    let mut waiting = addresses.into_iter();
    let mut attempts = JoinSet::new();
    let mut last_error = io::Error::other("the name has no address");
    loop {
        if let Some(address) = waiting.next() {
            attempts.spawn(async move {
                let stream = TcpStream::connect(SocketAddr::new(address, port)).await?;
                stream.set_nodelay(true)?;
                Ok((stream, address))
            });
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

async fn step<T>(
    fault: Fault,
    what: String,
    work: impl Future<Output = io::Result<T>>,
) -> Result<T, Failure> {
    match timeout(STEP_TIMEOUT, work).await {
        Ok(done) => done.map_err(|error| Failure::new(fault, format!("cannot {what}: {error}"))),
        Err(_) => Err(Failure::new(Fault::Timeout, format!("cannot {what}: timed out"))),
    }
}
