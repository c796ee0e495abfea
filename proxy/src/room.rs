//! What all the connections of one room share.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use examroom_policies::{Decision, Denial, Host, Policy, Reason, Upstream};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::dns::Names;
use crate::gateway::Gateway;
use crate::http::Ledger;
use crate::journal::Journal;
use crate::leak::Guard;
use crate::quota::Quotas;
use crate::secret::{Secrets, Variables};
use crate::upstream::{Dialler, Network, Upstreams, private_roots};
use crate::{Authority, Error, Kind, Process, Processes, ProxyConfig, Record, Store, descriptors};

pub(crate) struct Room {
    pub(crate) policy: Arc<Policy>,
    pub(crate) authority: Arc<Authority>,
    pub(crate) store: Option<Store>,
    /// How many 404s and redirects it has brought for the store.
    pub(crate) statuses_kept: AtomicU64,
    pub(crate) offline: bool,
    pub(crate) gateway: Gateway,
    pub(crate) guard: Option<Guard>,
    pub(crate) journal: Journal,
    pub(crate) ledger: Ledger,
    pub(crate) names: Names,
    pub(crate) upstreams: Upstreams,
    pub(crate) quotas: Quotas,
    pub(crate) secrets: Arc<Secrets>,
    pub(crate) original_destination: OriginalDestination,
    pub(crate) client_timeout: Duration,
    pub(crate) origin_timeout: Duration,
    pub(crate) max_connections: usize,
    /// Places for HTTP/2 streams: more than for requests, so that the excess can be told why it is refused.
    pub(crate) streams: Arc<Semaphore>,
    /// From here on nothing is forwarded and nothing waits; what is already queued is still logged.
    pub(crate) stopping: CancellationToken,
    /// From here on every task is dropped.
    pub(crate) ended: CancellationToken,
    pub(crate) tasks: TaskTracker,
    processes: Option<Box<dyn Processes>>,
}

impl Room {
    pub(crate) fn new(
        config: ProxyConfig,
        surroundings: Surroundings,
        processes: Option<Box<dyn Processes>>,
    ) -> Result<Room, Error> {
        let (ended, network) = (CancellationToken::new(), &config.policy.network);
        let secrets = Arc::new(Secrets::read(network, &surroundings.variables)?);
        let login = secrets.login.as_ref().map(|login| login.header.clone());
        let roots = private_roots(&network.ca_files)?;
        let dialler = Dialler::new(surroundings.network, roots, network.proxy.clone(), login);
        Ok(Room {
            guard: config.scanner.map(|scanner| Guard::new(scanner, &config.policy)),
            policy: config.policy,
            authority: config.authority,
            store: config.store,
            statuses_kept: AtomicU64::new(0),
            offline: config.offline,
            journal: Journal::new(config.audit, config.room, ended.clone(), secrets.clone()),
            gateway: Gateway::new(config.gateway),
            ledger: Ledger::default(),
            names: Names::default(),
            upstreams: Upstreams::new(dialler),
            quotas: Quotas::default(),
            secrets,
            client_timeout: surroundings.client_timeout,
            max_connections: surroundings.max_connections,
            streams: Arc::new(Semaphore::new(2 * surroundings.max_connections)),
            original_destination: surroundings.original_destination,
            origin_timeout: surroundings.origin_timeout,
            stopping: ended.child_token(),
            ended,
            tasks: TaskTracker::new(),
            processes,
        })
    }

    pub(crate) fn sender(&self, source_port: u16, goes_to: &dyn Fn(SocketAddr) -> bool) -> Option<Process> {
        self.processes.as_ref()?.sender(source_port, goes_to)
    }

    /// The rule that could allow a request to this host and port. It serves the log, and no decision.
    pub(crate) fn rule_for(&self, host: &Host, port: u16) -> Result<String, Denial> {
        match self.policy.decide_connection(host, port) {
            Decision::Allow(grant) => Ok(grant.rule.to_owned()),
            Decision::Deny(denial) if denial.reason == Reason::NoRule => {
                self.ledger.rule_for(host).ok_or(denial)
            }
            Decision::Deny(denial) => Err(denial),
        }
    }

    /// Runs a task that cannot outlive the proxy.
    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let task = self.ended.clone().run_until_cancelled_owned(task);
        self.tasks.spawn(task);
    }

    /// Runs a connection to an origin. Its errors also reach the request or the body that they concern.
    pub(crate) fn spawn_until_stopping(&self, task: impl Future<Output: Send> + Send + 'static) {
        hyper::rt::Executor::execute(&self.executor(), task);
    }

    pub(crate) fn executor(&self) -> UntilStopping {
        UntilStopping { stopping: self.stopping.clone(), tasks: self.tasks.clone() }
    }

    /// The record of an attempt on `destination`, so far without a verdict.
    pub(crate) fn record(&self, kind: Kind, scheme: &str, destination: Option<&Destination>) -> Record {
        Record {
            scheme: Some(scheme.to_owned()),
            host: destination.map(|to| to.host.to_string()),
            port: destination.map(|to| to.port),
            ..self.journal.record(kind)
        }
    }
}

/// Runs tasks that are dropped when the proxy starts to stop.
#[derive(Clone)]
pub(crate) struct UntilStopping {
    stopping: CancellationToken,
    tasks: TaskTracker,
}

impl<F: Future<Output: Send> + Send + 'static> hyper::rt::Executor<F> for UntilStopping {
    fn execute(&self, task: F) {
        let task = self.stopping.clone().run_until_cancelled_owned(task);
        self.tasks.spawn(async move { drop(task.await) });
    }
}

/// The host and port that a client asked for.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Destination {
    pub(crate) host: Host,
    pub(crate) port: u16,
}

impl From<&Upstream> for Destination {
    fn from(upstream: &Upstream) -> Destination {
        Destination { host: upstream.host.clone(), port: upstream.port }
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

/// What the proxy takes from the machine. Tests put their own in its place.
pub(crate) struct Surroundings {
    pub(crate) network: Network,
    pub(crate) original_destination: OriginalDestination,
    pub(crate) variables: Variables,
    /// How long a client has for its first words, its handshake, and each request's head.
    pub(crate) client_timeout: Duration,
    /// How long an origin may make no progress, and a client may take nothing of a reply.
    pub(crate) origin_timeout: Duration,
    /// Connections that the room may hold open, and also requests and tunnels.
    pub(crate) max_connections: usize,
}

/// The address that a captured connection asked for; none for an explicit proxy client.
pub(crate) type OriginalDestination = Box<dyn Fn(&TcpStream) -> Option<SocketAddr> + Send + Sync>;

impl Surroundings {
    pub(crate) fn system() -> Surroundings {
        Surroundings {
            network: Network::system(),
            original_destination: Box::new(original_destination),
            variables: Box::new(|name| std::env::var(name).ok()),
            max_connections: descriptors::max_connections(),
            client_timeout: Duration::from_secs(30),
            // A model's reply that is not streamed can take minutes to begin.
            origin_timeout: Duration::from_secs(600),
        }
    }
}

fn original_destination(stream: &TcpStream) -> Option<SocketAddr> {
    let local = stream.local_addr().ok()?;
    let original: SocketAddr = if local.ip().to_canonical().is_ipv4() {
        rustix::net::sockopt::ip_original_dst(stream).ok()?.into()
    } else {
        rustix::net::sockopt::ipv6_original_dst(stream).ok()?.into()
    };
    ((original.ip(), original.port()) != (local.ip().to_canonical(), local.port())).then_some(original)
}
