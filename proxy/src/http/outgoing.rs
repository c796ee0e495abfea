//! The origin's request: built from what was judged, and sent.

use hyper::body::{Body, Incoming};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::{Request, Response, Uri, Version};

use super::exchange::Allowed;
use super::{Upload, headers, screen};
use crate::error::describe;
use crate::failure::{Fault, Halt};
use crate::refusal::{Cause, Refusal};
use crate::room::Room;
use crate::upstream::Link;

/// Of the room's request, only the headers and the body are used.
pub(super) fn build(
    room: &Room,
    allowed: &Allowed,
    request: Request<Incoming>,
) -> Result<Request<Upload>, Halt> {
    let (head, body) = request.into_parts();
    let mut headers = headers::for_origin(&head.headers, Some(host(allowed)?));
    // The framing is that of the bytes that hyper will really hand over.
    let had_length = head.headers.contains_key(header::CONTENT_LENGTH);
    if let Some(length) = body.size_hint().exact().filter(|length| had_length || *length > 0) {
        headers.insert(header::CONTENT_LENGTH, length.into());
    }
    assemble(room, allowed, headers, Upload::new(body, &allowed.account).in_version(head.version))
}

/// A request of the proxy's own, with no body.
pub(super) fn own(room: &Room, allowed: &Allowed, mut headers: HeaderMap) -> Result<Request<Upload>, Halt> {
    headers.insert(header::HOST, host(allowed)?);
    assemble(room, allowed, headers, Upload::default())
}

fn host(allowed: &Allowed) -> Result<HeaderValue, Halt> {
    HeaderValue::try_from(allowed.target.authority()).map_err(|_| unfit(Cause::BadHost))
}

fn assemble(
    room: &Room,
    allowed: &Allowed,
    mut headers: HeaderMap,
    body: Upload,
) -> Result<Request<Upload>, Halt> {
    let Allowed { target, grant, .. } = allowed;
    let mut path = target.path.as_str().to_owned();
    path.extend(target.query.iter().flat_map(|query| ["?", query]));
    if allowed.is_websocket() {
        headers::mark_websocket(&mut headers);
    }
    if allowed.mask.is_some() {
        screen::prepare(&mut headers);
    }
    if let Some(inject) = grant.inject {
        let (name, value) = room.secrets.header(inject).ok_or_else(|| unfit(Cause::BadRequest))?;
        headers.insert(name, value);
    }
    let mut request = Request::new(body);
    *request.method_mut() = target.method.clone();
    *request.uri_mut() =
        Uri::try_from(&path).ok().filter(|uri| *uri == *path).ok_or_else(|| unfit(Cause::BadPath))?;
    *request.headers_mut() = headers;
    Ok(request)
}

/// Sends on an open link if there is one. The origin may just have closed it, so a request that was
/// not sent, or is safe to repeat, gets a second try on a new link.
pub(super) async fn send(
    room: &Room,
    allowed: &Allowed<'_>,
    mut request: Request<Upload>,
) -> Result<(Response<Incoming>, Link), Halt> {
    let Allowed { route, grant, wish, .. } = allowed;
    if let Some(mut link) = room.upstreams.reuse(route, grant, *wish).await {
        match attempt(room, allowed, &mut link, request).await {
            Ok(response) => return Ok((response, link)),
            Err((halt, again)) => request = *again.ok_or(halt)?,
        }
    }
    let mut link = Box::pin(room.upstreams.open(room, route, grant, *wish)).await.inspect_err(|halt| {
        if let (Halt::Failed(failure), Some(_)) = (halt, grant.registry) {
            room.journal.registry_unreachable(&failure.why);
        }
    })?;
    let response = attempt(room, allowed, &mut link, request).await.map_err(|(halt, _)| halt)?;
    Ok((response, link))
}

/// Waits for the head of the reply. On failure, gives the request back if it may be sent again.
async fn attempt(
    room: &Room,
    allowed: &Allowed<'_>,
    link: &mut Link,
    mut request: Request<Upload>,
) -> Result<Response<Incoming>, (Halt, Option<Box<Request<Upload>>>)> {
    address(room, allowed, link, &mut request).ok_or_else(|| (unfit(Cause::BadPath), None))?;
    let (account, copy) = (&allowed.account, copy(&request));
    let failure = {
        let mut reply = std::pin::pin!(link.send(room, request));
        loop {
            // A long upload is not a silent origin.
            let sent = account.sent();
            match tokio::time::timeout(room.origin_timeout, &mut reply).await {
                Ok(Ok(response)) => return Ok(response),
                Ok(Err(mut error)) => {
                    if let Some(halt) = account.halt() {
                        return Err((halt.clone(), None));
                    }
                    let (unsent, error) = (error.take_message(), error.into_error());
                    let (fault, was_reset) = classify(&error);
                    let is_safe = |copy: &Request<Upload>| {
                        fault == Fault::Declined || !was_reset && copy.method().is_idempotent()
                    };
                    break (
                        Halt::failed(fault, describe(&error)),
                        unsent.or(copy.filter(is_safe)).map(Box::new),
                    );
                }
                Err(_) if account.sent() > sent => {}
                Err(_) => break (Halt::failed(Fault::Timeout, "the origin did not answer in time"), None),
            }
        }
    };
    room.upstreams.retire(link);
    Err(failure)
}

/// Spells the target and the framing as this link wants them, whatever an earlier link wanted.
fn address(room: &Room, allowed: &Allowed, link: &Link, request: &mut Request<Upload>) -> Option<()> {
    let (is_http2, is_forwarded) = (link.is_shared(), link.path().is_forwarded);
    let was_absolute = request.uri().scheme().is_some();
    if is_http2 || is_forwarded || was_absolute {
        let authority = allowed.target.authority();
        let mut uri = Uri::builder().path_and_query(request.uri().path_and_query()?.clone());
        if is_http2 || is_forwarded {
            uri = uri.scheme(allowed.target.scheme()).authority(authority.as_str());
        }
        *request.uri_mut() = uri.build().ok()?;
        *request.version_mut() = if is_http2 { Version::HTTP_2 } else { Version::HTTP_11 };
        let headers = request.headers_mut();
        headers.remove(header::PROXY_AUTHORIZATION);
        match is_http2 {
            true => headers.remove(header::HOST),
            false => headers.insert(header::HOST, HeaderValue::try_from(authority).ok()?),
        };
        if let Some(login) = room.secrets.login.as_ref().filter(|_| is_forwarded) {
            headers.insert(header::PROXY_AUTHORIZATION, login.header.clone());
        }
    }
    if !is_http2 && request.body().size_hint().exact().is_none() {
        request.headers_mut().insert(header::TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
    }
    Some(())
}

/// What went wrong, and whether the origin said so itself. See RFC 9113, section 8.7.
fn classify(error: &hyper::Error) -> (Fault, bool) {
    let cause = std::error::Error::source(error).and_then(|cause| cause.downcast_ref::<h2::Error>());
    let Some(reset) = cause.filter(|cause| cause.is_remote()) else { return (Fault::Origin, false) };
    let declining = if reset.is_go_away() { h2::Reason::NO_ERROR } else { h2::Reason::REFUSED_STREAM };
    (if reset.reason() == Some(declining) { Fault::Declined } else { Fault::Origin }, reset.is_reset())
}

/// None if its body is streamed.
fn copy(request: &Request<Upload>) -> Option<Request<Upload>> {
    let mut copy = Request::new(request.body().copy()?);
    *copy.method_mut() = request.method().clone();
    *copy.uri_mut() = request.uri().clone();
    *copy.headers_mut() = request.headers().clone();
    Some(copy)
}

fn unfit(cause: Cause) -> Halt {
    Refusal::new(cause, "the request cannot be forwarded as it was judged").into()
}
