//! Reaching an origin: resolve, check each address, dial one that was checked, verify, reuse.
//!
//! `dial` makes a stream, with the roots of `trust`. `link` speaks HTTP on it, and this module keeps
//! links for the next request.

mod dial;
mod driver;
mod link;
mod trust;

use std::sync::Mutex;
use std::time::{Duration, Instant};

use examroom_policies::Grant;
use tokio_util::sync::{CancellationToken, DropGuard};

pub(crate) use dial::{Dialler, Network};
pub(crate) use link::Link;
#[cfg(test)]
pub(crate) use trust::trusting;
pub(crate) use trust::{origin_roots, private_roots};

use crate::failure::Halt;
use crate::lock;
use crate::room::{Destination, Room};

const MAX_IDLE: usize = 64;
/// Below the time after which middleboxes silently forget a connection.
const IDLE_TIME: Duration = Duration::from_secs(30);

/// Requests with the same route may share a connection.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Route {
    /// Who must answer.
    pub(crate) origin: Destination,
    /// Who is dialled.
    pub(crate) via: Destination,
    pub(crate) tls: bool,
}

impl Route {
    pub(crate) fn new(origin: &Destination, grant: &Grant, tls: bool) -> Route {
        let via = grant.upstream.map_or_else(|| origin.clone(), Destination::from);
        Route { origin: origin.clone(), via, tls }
    }
}

/// What to speak to the origin. It follows the client, which may depend on what its version can do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wish {
    /// HTTP/1.1, unless the origin has only HTTP/2.
    Http1,
    /// HTTP/2, unless the origin's TLS does not offer it.
    Http2,
    /// HTTP/1.1 on a connection of its own.
    Upgrade,
}

pub(crate) struct Upstreams {
    pub(crate) dialler: Dialler,
    /// HTTP/1 links that are free and HTTP/2 links that have room, with their last use. Oldest first.
    kept: Mutex<Vec<(Instant, Link)>>,
    /// Routes on which a link is being opened that others may be able to share.
    opening: Mutex<Vec<(Route, CancellationToken)>>,
}

impl Upstreams {
    pub(crate) fn new(dialler: Dialler) -> Upstreams {
        Upstreams { dialler, kept: Mutex::default(), opening: Mutex::default() }
    }

    /// A link that is open already, and whose address this grant passes too: another rule may have opened it.
    pub(crate) async fn reuse(&self, route: &Route, grant: &Grant<'_>, wish: Wish) -> Option<Link> {
        loop {
            let mut link = {
                let (mut kept, now) = (lock(&self.kept), Instant::now());
                kept.retain(|(used, link)| !link.is_closed() && (now < *used + IDLE_TIME || link.is_busy()));
                let index = kept.iter().rposition(|(_, link)| link.fits(route, grant, wish))?;
                let (_, link) = kept.remove(index);
                kept.extend(link.share().map(|shared| (now, shared)));
                link
            };
            if link.is_ready().await {
                return Some(link);
            }
        }
    }

    /// Takes back a link whose request went well.
    pub(crate) fn release(&self, link: Link) {
        if !link.is_shared() {
            self.keep(link);
        }
    }

    /// Gives no further request to a link that has failed one.
    pub(crate) fn retire(&self, link: &Link) {
        lock(&self.kept).retain(|(_, other)| !other.is_same(link));
    }

    /// Opens a link. It takes a grant because nothing is resolved for a request without one.
    pub(crate) async fn open(
        &self,
        room: &Room,
        route: &Route,
        grant: &Grant<'_>,
        wish: Wish,
    ) -> Result<Link, Halt> {
        // A burst of streams should not open a connection each.
        let _first = match (wish == Wish::Http2).then(|| self.take_turn(route)) {
            Some(Err(opened)) => {
                opened.cancelled().await;
                if let Some(link) = self.reuse(route, grant, wish).await {
                    return Ok(link);
                }
                None
            }
            first => first,
        };
        let link = Link::open(room, route, wish, self.dialler.http(route, grant, wish).await?).await?;
        link.share().into_iter().for_each(|shared| self.keep(shared));
        Ok(link)
    }

    /// A guard that makes others wait, or what to wait for.
    fn take_turn(&self, route: &Route) -> Result<DropGuard, CancellationToken> {
        let mut opening = lock(&self.opening);
        opening.retain(|(_, opened)| !opened.is_cancelled());
        if let Some((_, opened)) = opening.iter().find(|(other, _)| other == route) {
            return Err(opened.clone());
        }
        let opened = CancellationToken::new();
        opening.push((route.clone(), opened.clone()));
        Ok(opened.drop_guard())
    }

    fn keep(&self, link: Link) {
        let mut kept = lock(&self.kept);
        if kept.len() >= MAX_IDLE {
            kept.remove(0);
        }
        kept.push((Instant::now(), link));
    }

    /// Closes the links that are kept.
    pub(crate) fn clear(&self) {
        drop(std::mem::take(&mut *lock(&self.kept)));
    }
}
