//! What all the connections of one room share.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use examroom_policies::{Host, Policy};
use tokio::net::TcpStream;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::dns::Names;
use crate::journal::Journal;
use crate::upstream::{Network, Upstreams};
use crate::{Authority, Kind, Process, Processes, ProxyConfig, Record, Store};

pub(crate) struct Room {
    pub(crate) policy: Arc<Policy>,
    pub(crate) authority: Arc<Authority>,
    pub(crate) store: Option<Store>,
    pub(crate) offline: bool,
    pub(crate) journal: Journal,
    pub(crate) names: Names,
    pub(crate) upstreams: Upstreams,
    pub(crate) original_destination: OriginalDestination,
    pub(crate) origin_timeout: Duration,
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
    ) -> Room {
        let ended = CancellationToken::new();
        Room {
            policy: config.policy,
            authority: config.authority,
            store: config.store,
            offline: config.offline,
            journal: Journal::new(config.audit, config.room, ended.clone()),
            names: Names::default(),
            upstreams: Upstreams::new(surroundings.network),
            original_destination: surroundings.original_destination,
            origin_timeout: surroundings.origin_timeout,
            stopping: ended.child_token(),
            ended,
            tasks: TaskTracker::new(),
            processes,
        }
    }

    pub(crate) fn sender(&self, source_port: u16, goes_to: &dyn Fn(SocketAddr) -> bool) -> Option<Process> {
        self.processes.as_ref()?.sender(source_port, goes_to)
    }

    /// Runs a task that cannot outlive the proxy.
    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let task = self.ended.clone().run_until_cancelled_owned(task);
        self.tasks.spawn(task);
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

/// The host and port that a client asked for.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Destination {
    pub(crate) host: Host,
    pub(crate) port: u16,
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
    /// How long an origin may make no progress.
    pub(crate) origin_timeout: Duration,
}

/// The address that a captured connection asked for; none for an explicit proxy client.
pub(crate) type OriginalDestination = Box<dyn Fn(&TcpStream) -> Option<SocketAddr> + Send + Sync>;

impl Surroundings {
    pub(crate) fn system() -> Surroundings {
        Surroundings {
            network: Network::system(),
            original_destination: Box::new(original_destination),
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
