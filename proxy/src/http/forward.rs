//! Passing a request to its origin, and making the reply fit for a room.

use std::sync::Arc;

use hyper::body::{Body, Incoming};
use hyper::http::response::Parts;
use hyper::{Method, Request, Response, StatusCode, Version};

use super::body::Content;
use super::exchange::{Allowed, Fetched};
use super::screen::Screen;
use super::source::Source;
use super::{headers, outgoing};
use crate::entry::Entry;
use crate::failure::{Fault, Halt};
use crate::refusal::Refusal;
use crate::relay::Relay;
use crate::room::Room;
use crate::secret::{Mask, WebSocketFrames};
use crate::store::Deposit;
use crate::upstream::Link;

/// Serves a request under an `allow` rule.
pub(super) async fn fetch(
    room: &Room,
    allowed: &Allowed<'_>,
    entry: &mut Entry,
    request: Request<Incoming>,
) -> Result<(Parts, Fetched), Halt> {
    if room.offline {
        return Err(Refusal::offline(allowed.grant.rule).into());
    }
    entry.record.injected = allowed.grant.inject.map(|inject| inject.from_env.clone());
    let sent = outgoing::send(room, allowed, outgoing::build(room, allowed, request)?).await?;
    receive(room, allowed, entry, sent, |_| None).await
}

/// Checks, cleans and screens an origin's reply. `keep` is asked only about one that can hold no secret.
pub(super) async fn receive(
    room: &Room,
    allowed: &Allowed<'_>,
    entry: &mut Entry,
    (response, link): (Response<Incoming>, Link),
    keep: impl FnOnce(&Parts) -> Option<Deposit>,
) -> Result<(Parts, Fetched), Halt> {
    link.path().note(entry);
    let (mut head, body) = response.into_parts();
    let is_websocket = check_head(allowed, &link, &head)?;
    let mask = allowed.mask.or_else(|| login_mask(room, allowed, &link, &head));
    let deposit = mask.is_none().then(|| keep(&head)).flatten();
    headers::clean_response(&mut head.headers);
    head.version = Version::HTTP_11;
    let has_body = allowed.target.method != Method::HEAD && !matches!(head.status.as_u16(), 101 | 204 | 304);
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
    Ok((
        head,
        Fetched::Content(Content {
            tap: None,
            source: Source::origin(body, link, deposit),
            screen,
            has_body,
        }),
    ))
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
