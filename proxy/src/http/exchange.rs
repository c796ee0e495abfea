//! Judging one request, and answering it from the store or the origin.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use examroom_policies::{Decision, Grant};
use hyper::body::{Body, Incoming};
use hyper::http::response::Parts;
use hyper::{Method, Request, Response, StatusCode, Version, header};

use super::body::{Content, Recipient, Reply};
use super::screen::Screen;
use super::source::Source;
use super::target::{self, Target};
use super::{answer, headers, outgoing, registry};
use crate::Kind;
use crate::connection::Connection;
use crate::entry::Entry;
use crate::failure::{Fault, Halt};
use crate::journal::package_label;
use crate::quota::Account;
use crate::refusal::{Cause, Refusal};
use crate::relay::Relay;
use crate::room::Room;
use crate::secret::{Mask, WebSocketFrames};
use crate::upstream::{Link, Route, Wish};

/// How much of a refused upload is read before the answer, and for how long.
const SHORT_UPLOAD: u64 = 1 << 20;
const UPLOAD_WAIT: Duration = Duration::from_secs(2);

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
    immutable: bool,
}

impl Allowed<'_> {
    pub(super) fn is_websocket(&self) -> bool {
        self.wish == Wish::Upgrade
    }
}

/// A response, and the WebSocket that follows it if it is a 101.
pub(super) type Served = (Response<Reply>, Option<Box<(Relay, Entry)>>);

enum Fetched {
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
                connection.gone.run_until_cancelled(discard_short_upload(request)).await;
                (response, None)
            }
        };
        room.journal.is_sound().then_some(served).ok_or_else(|| io::Error::other("the proxy has ended"))
    }
}

/// An HTTP/2 stream that is answered before its request ends is reset, and curl then drops the answer.
async fn discard_short_upload(request: Request<Incoming>) {
    let is_short = request.body().size_hint().exact().is_some_and(|bytes| bytes <= SHORT_UPLOAD);
    if request.version() == Version::HTTP_2 && is_short {
        let mut body = request.into_body();
        let rest =
            async { while let Some(Ok(_)) = poll_fn(|cx| Pin::new(&mut body).poll_frame(cx)).await {} };
        let _ = tokio::time::timeout(UPLOAD_WAIT, rest).await;
    }
}

fn judge<'a>(
    room: &'a Room,
    target: Target,
    request: &Request<Incoming>,
    entry: &mut Entry,
) -> Result<Allowed<'a>, Refusal> {
    let (policy, Target { origin, tls, method, path, query }) = (&room.policy, &target);
    let decision = policy.decide(&examroom_policies::Request {
        host: &origin.host,
        port: origin.port,
        tls: *tls,
        method: method.as_str(),
        path,
    });
    let package = registry::deciding(policy, &decision).and_then(|registry| registry.package(path));
    let immutable = package.as_ref().is_some_and(|package| package.immutable);
    if let Some(package) = package {
        (entry.record.package, entry.record.package_version) = (Some(package.name), package.version);
    }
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
        Decision::Deny(denial) => return Err(denial.into()),
    };
    let line = method.as_str().len() + path.as_str().len() + query.as_ref().map_or(0, String::len);
    let head = line as u64 + headers::size(request.headers());
    Ok(Allowed {
        account: entry.admit(&grant, head, request.body().size_hint().lower())?,
        route: Route::new(origin, &grant, *tls),
        // A registry's request is the proxy's own, and owes nothing to the client's.
        wish: if grant.registry.is_some() { Wish::Http1 } else { wish },
        mask: room.secrets.injected.as_ref().filter(|_| policy.network.injects_at(&origin.host)),
        target,
        grant,
        immutable,
    })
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
            let to = Recipient { account: allowed.account, gone: gone.clone(), is_http2 };
            (Reply::stream(content, entry, to), None)
        }
    };
    (Response::from_parts(head, body), websocket)
}

async fn fetch(
    room: &Room,
    allowed: &Allowed<'_>,
    entry: &mut Entry,
    request: Request<Incoming>,
) -> Result<(Parts, Fetched), Halt> {
    let Allowed { target, route, grant, .. } = allowed;
    let is_registry = grant.registry.is_some();
    let is_read = matches!(target.method, Method::GET | Method::HEAD);
    let store = room.store.as_ref().filter(|_| is_registry && is_read);
    if let Some(store) = store.filter(|_| allowed.immutable || room.offline)
        && let Some((head, stored)) = registry::find(store, registry::key(target, route)).await
    {
        entry.record.cached = true;
        let content =
            Content { source: Source::stored(stored), screen: None, has_body: target.method == Method::GET };
        return Ok((head, Fetched::Content(content)));
    }
    if room.offline {
        return Err(offline(allowed, entry).into());
    }

    entry.blames_registry = is_registry;
    entry.record.injected = grant.inject.map(|inject| inject.from_env.clone());
    let (response, link) = outgoing::send(room, allowed, outgoing::build(room, allowed, request)?).await?;
    link.path().note(entry);
    let (mut head, body) = response.into_parts();
    let is_websocket = check_head(allowed, &link, &head)?;
    if head.status.is_server_error() || head.status == StatusCode::TOO_MANY_REQUESTS {
        entry.count_registry_error();
    }
    let mask = allowed.mask.or_else(|| login_mask(room, allowed, &link, &head));
    let store = store.filter(|_| mask.is_none());
    let deposit =
        store.and_then(|store| registry::deposit(store, registry::key(target, route), &target.method, &head));
    headers::clean_response(&mut head.headers);
    if is_registry {
        head.headers.remove(header::SET_COOKIE);
    }
    head.version = Version::HTTP_11;
    let has_body = target.method != Method::HEAD && !matches!(head.status.as_u16(), 101 | 204 | 304);
    let is_filled = has_body && !body.is_end_stream();
    let screen =
        mask.map(|mask| Screen::new(mask.clone(), &mut head, is_filled).map(Box::new)).transpose()?;
    if is_websocket {
        headers::mark_websocket(&mut head.headers);
        entry.unseen("messages");
        let frames = screen.map(|screen| WebSocketFrames::new(screen.into_masker()));
        let origin = Box::pin(link.into_stream()).await?;
        return Ok((head, Fetched::WebSocket(Relay { origin, account: allowed.account.clone(), frames })));
    }
    Ok((head, Fetched::Content(Content { source: Source::origin(body, link, deposit), screen, has_body })))
}

/// Refuses a reply that cannot be passed on, and tells whether it opens a WebSocket.
fn check_head(allowed: &Allowed, link: &Link, head: &Parts) -> Result<bool, Halt> {
    if head.status == StatusCode::SWITCHING_PROTOCOLS
        && allowed.is_websocket()
        && headers::is_websocket(&head.headers)
    {
        return Ok(true);
    }
    if head.status.is_informational() || !headers::is_plainly_framed(&head.headers) {
        let why = format!("{} switched protocols or used a transfer coding, unasked", allowed.route.origin);
        return Err(Halt::failed(Fault::Origin, why));
    }
    if head.status == StatusCode::PROXY_AUTHENTICATION_REQUIRED && link.path().is_forwarded {
        return Err(Halt::failed(Fault::Parent, "the proxy answered 407; check `user` and `password_env`"));
    }
    Ok(false)
}

/// A parent proxy that reads the request may quote it, login and all, in an error page or a trace.
fn login_mask<'a>(room: &'a Room, allowed: &Allowed, link: &Link, head: &Parts) -> Option<&'a Arc<Mask>> {
    let is_trace = allowed.target.method.as_str().eq_ignore_ascii_case("TRACE");
    let may_quote = link.path().is_forwarded && (head.status.as_u16() >= 400 || is_trace);
    room.secrets.login.as_ref().filter(|_| may_quote).map(|login| &login.mask)
}

fn offline(allowed: &Allowed, entry: &Entry) -> Refusal {
    if allowed.grant.registry.is_none() {
        return Refusal::offline(allowed.grant.rule);
    }
    let what = package_label(&entry.record).unwrap_or_else(|| allowed.target.path.as_str().to_owned());
    let why = format!("{what} is not in the package store; run once without --offline");
    Refusal { rule: Some(allowed.grant.rule.to_owned()), ..Refusal::new(Cause::OfflineMiss, why) }
}
