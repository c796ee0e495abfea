//! Judging one request, and answering it with what its kind of rule fetches.

use std::io;
use std::sync::Arc;

use examroom_policies::{Decision, Grant};
use hyper::body::{Body, Incoming};
use hyper::http::response::Parts;
use hyper::{Method, Request, Response, Version};

use super::body::{Content, Recipient, Reply};
use super::target::{self, Target};
use super::{answer, forward, headers, registry, sieve};
use crate::Kind;
use crate::connection::Connection;
use crate::entry::Entry;
use crate::failure::Halt;
use crate::quota::Account;
use crate::refusal::Refusal;
use crate::relay::Relay;
use crate::room::Room;
use crate::secret::Mask;
use crate::upstream::{Route, Wish};

/// A request that the policy and the quotas allow. Nothing else can be served.
pub(super) struct Allowed<'a> {
    pub(super) target: Target,
    pub(super) grant: Grant<'a>,
    pub(super) route: Route,
    pub(super) wish: Wish,
    pub(super) account: Arc<Account>,
    /// What to take out of the reply, if the host is given a credential under any rule.
    pub(super) mask: Option<&'a Arc<Mask>>,
    /// Whether it is for a registry file that never changes.
    pub(super) immutable: bool,
}

impl Allowed<'_> {
    pub(super) fn is_websocket(&self) -> bool {
        self.wish == Wish::Upgrade
    }

    /// What is fetched on this request's account, under a grant of its own.
    pub(super) fn towards<'a>(
        &self,
        room: &'a Room,
        target: Target,
        grant: Grant<'a>,
        immutable: bool,
    ) -> Allowed<'a> {
        let (route, mask) = (Route::new(&target.origin, &grant, target.tls), mask_for(room, &target));
        Allowed { target, grant, route, wish: Wish::Http1, account: self.account.clone(), mask, immutable }
    }
}

/// A response, and the WebSocket that follows it if it is a 101.
pub(super) type Served = (Response<Reply>, Option<Box<(Relay, Entry)>>);

pub(super) enum Fetched {
    Content(Content),
    WebSocket(Relay),
}

/// Judges the request and opens its entry at once: the future may be dropped before it is ever polled.
pub(super) fn start(
    connection: &Connection,
    request: Request<Incoming>,
) -> impl Future<Output = io::Result<Served>> + use<'_> {
    let room = &connection.room;
    let mut entry = Entry::new(room.clone(), connection.record(Kind::Http, connection.scheme()));
    let target = target::parse(connection, &request, &mut entry.record);
    let allowed = target.and_then(|target| judge(room, target, &request, &mut entry));
    let is_grpc = headers::is_grpc(request.headers());
    let next = match allowed {
        Ok(allowed) => Ok((allowed, entry)),
        Err(refusal) => Err(answer::halted(entry, &refusal.into(), is_grpc)),
    };
    async move {
        let served = match next {
            Ok((allowed, entry)) => serve(connection, allowed, entry, request, is_grpc).await,
            Err(response) => {
                if request.version() == Version::HTTP_2 {
                    connection
                        .gone
                        .run_until_cancelled(super::upload::discard_if_short(request.into_body()))
                        .await;
                }
                (response, None)
            }
        };
        room.journal.is_sound().then_some(served).ok_or_else(|| io::Error::other("the proxy has ended"))
    }
}

fn judge<'a>(
    room: &'a Room,
    target: Target,
    request: &Request<Incoming>,
    entry: &mut Entry,
) -> Result<Allowed<'a>, Refusal> {
    let Target { origin, tls, method, path, query } = &target;
    let decision = registry::decide(room, &target, request.headers(), &mut entry.record);
    let (wish, protocol) = match request.version() {
        Version::HTTP_2 => (Wish::Http2, Some("h2")),
        Version::HTTP_11
            if method == Method::GET
                && headers::is_websocket(request.headers())
                && request.body().is_end_stream() =>
        {
            (Wish::Upgrade, Some("websocket"))
        }
        _ => (Wish::Http1, None),
    };
    entry.record.protocol = protocol.map(str::to_owned);
    let grant = match decision {
        Decision::Allow(grant) => grant,
        // On this status, a model's clients fall back to plain requests.
        Decision::Deny(denial)
            if denial.reason == examroom_policies::Reason::ModelRoute && wish == Wish::Upgrade =>
        {
            return Err(Refusal { status: hyper::StatusCode::UPGRADE_REQUIRED, ..denial.into() });
        }
        Decision::Deny(denial) => return Err(denial.into()),
    };
    let line = method.as_str().len() + path.as_str().len() + query.as_ref().map_or(0, String::len);
    let head = line as u64 + headers::size(request.headers());
    Ok(Allowed {
        account: entry.admit(&grant, head, request.body().size_hint().lower())?,
        route: Route::new(origin, &grant, *tls),
        // A registry's request is the proxy's own, and owes nothing to the client's.
        wish: if grant.registry.is_some() { Wish::Http1 } else { wish },
        mask: mask_for(room, &target),
        target,
        grant,
        immutable: false,
    })
}

fn mask_for<'a>(room: &'a Room, target: &Target) -> Option<&'a Arc<Mask>> {
    room.secrets.injected.as_ref().filter(|_| room.policy.network.injects_at(&target.origin.host))
}

async fn serve(
    connection: &Connection,
    allowed: Allowed<'_>,
    mut entry: Entry,
    request: Request<Incoming>,
    is_grpc: bool,
) -> Served {
    let (room, gone, is_http2) = (&connection.room, &connection.gone, request.version() == Version::HTTP_2);
    // Nothing leaves that could not be logged.
    let fetched = match room.journal.is_sound() {
        true => gone.run_until_cancelled(fetch(room, &allowed, &mut entry, request)).await,
        false => None,
    };
    let (head, fetched) = match fetched.filter(|_| !gone.is_cancelled()) {
        Some(Ok(fetched)) => fetched,
        Some(Err(halt)) => return (answer::halted(entry, &halt, is_grpc), None),
        None => return (answer::halted(entry, &Halt::cut_off(room), is_grpc), None),
    };
    entry.record.status = Some(head.status.as_u16());
    let (body, websocket) = match fetched {
        Fetched::WebSocket(relay) => (Reply::text(String::new()), Some(Box::new((relay, entry)))),
        Fetched::Content(content) => {
            if let Err(refusal) = allowed.account.expect(content.left().unwrap_or(0)) {
                return (answer::halted(entry, &refusal.into(), is_grpc), None);
            }
            let to = Recipient { account: allowed.account, gone: gone.clone(), is_http2, is_grpc };
            (Reply::stream(content, entry, to), None)
        }
    };
    (Response::from_parts(head, body), websocket)
}

async fn fetch(
    room: &Room,
    allowed: &Allowed<'_>,
    entry: &mut Entry,
    mut request: Request<Incoming>,
) -> Result<(Parts, Fetched), Halt> {
    if let Some(rule) = allowed.grant.model {
        return Box::pin(super::model::fetch(room, allowed, rule, entry, request)).await;
    }
    if let Some(guard) = &room.guard {
        sieve::prepare(guard, allowed, entry, request.headers_mut())?;
    }
    let fetched = match allowed.grant.registry {
        Some(rule) => registry::fetch(room, allowed, rule, entry, request).await,
        None => forward::fetch(room, allowed, entry, request).await,
    };
    match &room.guard {
        // Boxed, so that a request with no scan pays nothing for its state.
        Some(guard) => Box::pin(sieve::sift(room, guard, allowed, entry, fetched?)).await,
        None => fetched,
    }
}
