//! The proxy alone, for clients that are told to use it.
//!
//! Each client has a proxy of its own, as a room has. `door` finds out whose a connection is, and hands it over.

mod door;
mod metrics;

use std::collections::HashMap;
use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::sync::{Arc, Mutex};

use examroom_policies::Policy;
use sha2::{Digest, Sha256};
use tokio::sync::Semaphore;

#[cfg(any(test, fuzzing))]
pub(crate) use self::door::parse_head;
use self::metrics::Meter;
use crate::{Error, Listeners, Proxy, ProxyConfig, lock};

/// The `room` of an attempt that no client's token came with.
const UNKNOWN: &str = "unknown";

/// A socket that is bound and listening.
#[derive(Debug)]
pub enum Listener {
    /// On TCP.
    Tcp(TcpListener),
    /// On a Unix socket.
    Unix(UnixListener),
}

/// One user of a [`Standalone`] proxy.
pub struct Tenant {
    /// The `room` of its records, and its label in the metrics.
    pub name: String,
    /// What it must present. With none, it is whoever connects.
    pub token: Option<String>,
    /// What it may reach.
    pub policy: Arc<Policy>,
}

/// A proxy for several clients. Dropping it stops it. Its methods block: do not call them from async code.
pub struct Standalone {
    /// Runs the listeners, logs strangers, and allows nothing. It is first, so that it stops first.
    door: Proxy,
    proxies: Vec<Proxy>,
    template: ProxyConfig,
    shared: Arc<Shared>,
}

/// What the listeners' tasks see.
#[derive(Default)]
struct Shared {
    /// By the hash of the token, so that the time of a look-up tells nothing of one.
    seats: Mutex<HashMap<Option<[u8; 32]>, Seat>>,
    strangers: Arc<Meter>,
    reloads: Mutex<metrics::Reloads>,
}

#[derive(Clone)]
struct Seat {
    name: String,
    room: Arc<crate::room::Room>,
    slots: Arc<Semaphore>,
    meter: Arc<Meter>,
}

impl Standalone {
    /// Serves `tenants` on `listeners`, and Prometheus on `metrics`. Of `template`, all but the policy and the
    /// room's name is used. Names and tokens must differ.
    pub fn start(
        template: ProxyConfig,
        tenants: &[Tenant],
        listeners: Vec<Listener>,
        metrics: Option<Listener>,
    ) -> Result<Standalone, Error> {
        let template = ProxyConfig { policy: Arc::default(), room: UNKNOWN.into(), ..template };
        let (door, shared) =
            (Proxy::start(template.clone(), Listeners::default())?, Arc::<Shared>::default());
        shared.strangers.clone().attach(&door.room);
        let mut standalone = Standalone { door, proxies: Vec::new(), template, shared };
        standalone.seat(tenants)?;
        let Standalone { door, shared, .. } = &standalone;
        let _context = door.runtime.enter();
        let purposes = listeners.into_iter().map(|listener| (listener, door::Purpose::Proxy));
        for (listener, purpose) in purposes.chain(metrics.map(|listener| (listener, door::Purpose::Metrics)))
        {
            door::open(listener, purpose, &door.room, shared).map_err(Error::Start)?;
        }
        Ok(standalone)
    }

    /// Replaces the clients, or on an error changes nothing. Returns the names of those that are new or changed.
    ///
    /// A client whose name, token and policy are the same goes on undisturbed. Any other loses its connections,
    /// which were judged by a token or a policy that no longer holds.
    pub fn reload(&mut self, tenants: &[Tenant]) -> Result<Vec<String>, Error> {
        self.seat(tenants)
    }

    /// Counts a reload in the metrics.
    pub fn note_reload(&self, succeeded: bool) {
        lock(&self.shared.reloads).add(succeeded);
    }

    /// False once the audit log has lost a record, from when on nothing is forwarded.
    pub fn is_sound(&self) -> bool {
        self.door.room.journal.is_sound()
    }

    fn seat(&mut self, tenants: &[Tenant]) -> Result<Vec<String>, Error> {
        let before = lock(&self.shared.seats).clone();
        let (mut seats, mut started, mut changed) = (HashMap::new(), Vec::new(), Vec::new());
        for Tenant { name, token, policy } in tenants {
            let key = token.as_deref().map(|token| hash(token.as_bytes()));
            if let Some(same) =
                before.get(&key).filter(|seat| seat.name == *name && seat.room.policy == *policy)
            {
                seats.insert(key, same.clone());
                continue;
            }
            let config = ProxyConfig { policy: policy.clone(), room: name.clone(), ..self.template.clone() };
            let proxy = Proxy::start(config, Listeners::default())?;
            let meter = before.values().find(|seat| seat.name == *name).map(|seat| seat.meter.clone());
            let (room, meter) = (proxy.room.clone(), meter.unwrap_or_default());
            meter.clone().attach(&room);
            let slots = Arc::new(Semaphore::new(room.max_connections));
            seats.insert(key, Seat { name: name.clone(), room, slots, meter });
            started.push(proxy);
            changed.push(name.clone());
        }
        *lock(&self.shared.seats) = seats.clone();
        self.proxies.retain(|proxy| seats.values().any(|seat| Arc::ptr_eq(&seat.room, &proxy.room)));
        self.proxies.extend(started);
        Ok(changed)
    }
}

fn hash(token: &[u8]) -> [u8; 32] {
    Sha256::digest(token).into()
}
