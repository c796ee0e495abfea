//! Judging one request, and answering it from the store or the origin.

use examroom_policies::{Decision, Grant, Policy};
use hyper::body::{Body, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::http::response::Parts;
use hyper::{HeaderMap, Method, Request, Response, StatusCode, Uri, Version};

use super::body::{Reply, Source, Upload};
use super::entry::{Entry, Failure, Fault};
use super::target::Target;
use super::{headers, registry};
use crate::connection::Connection;
use crate::error::describe;
use crate::journal::package_label;
use crate::refusal::{Cause, Refusal};
use crate::room::{Destination, Room};
use crate::upstream::{Link, NoLink, Route};

/// A request that the policy allows. Nothing else can be served.
pub(super) struct Allowed<'a> {
    target: Target,
    grant: Grant<'a>,
    route: Route,
    /// Whether it is for a registry file that never changes.
    immutable: bool,
}

pub(super) fn judge<'a>(
    policy: &'a Policy,
    target: Target,
    entry: &mut Entry,
) -> Result<Allowed<'a>, Refusal> {
    let Target { origin, tls, method, path, .. } = &target;
    let request = examroom_policies::Request {
        host: &origin.host,
        port: origin.port,
        tls: *tls,
        method: method.as_str(),
        path,
    };
    let decision = policy.decide(&request);
    let package = registry::deciding(policy, &decision).and_then(|registry| registry.package(path));
    let immutable = package.as_ref().is_some_and(|package| package.immutable);
    if let Some(package) = package {
        (entry.record.package, entry.record.package_version) = (Some(package.name), package.version);
    }
    let grant = match decision {
        Decision::Allow(grant) => grant,
        Decision::Deny(denial) => return Err(denial.into()),
    };
    entry.record.rule = Some(grant.rule.to_owned());
    let via = grant
        .upstream
        .map_or_else(|| origin.clone(), |to| Destination { host: to.host.clone(), port: to.port });
    let route = Route { origin: origin.clone(), via, tls: *tls };
    Ok(Allowed { target, grant, route, immutable })
}

pub(super) async fn serve(
    connection: &Connection,
    allowed: Allowed<'_>,
    mut entry: Entry,
    request: Request<Incoming>,
) -> Response<Reply> {
    let room = &connection.room;
    // Nothing leaves that could not be logged.
    let fetched = match room.journal.is_sound() {
        true => connection.gone.run_until_cancelled(fetch(room, &allowed, &mut entry, request)).await,
        false => None,
    };
    match fetched.filter(|_| !connection.gone.is_cancelled()) {
        Some(Ok((head, source))) => {
            entry.record.status = Some(head.status.as_u16());
            let source = if allowed.target.method == Method::HEAD { source.without_body() } else { source };
            Response::from_parts(head, Reply::stream(source, entry, connection.gone.clone()))
        }
        Some(Err(NoLink::Refused(refusal))) => entry.refuse(&refusal),
        Some(Err(NoLink::Failed(failure))) => entry.fail(&failure),
        None => entry.fail(&Failure::cut_off(room)),
    }
}

async fn fetch(
    room: &Room,
    allowed: &Allowed<'_>,
    entry: &mut Entry,
    request: Request<Incoming>,
) -> Result<(Parts, Source), NoLink> {
    let Allowed { target, route, .. } = allowed;
    let is_registry = allowed.grant.registry.is_some();
    let is_read = matches!(target.method, Method::GET | Method::HEAD);
    let store = room.store.as_ref().filter(|_| is_registry && is_read);
    if let Some(store) = store.filter(|_| allowed.immutable || room.offline)
        && let Some((head, stored)) = registry::find(store, registry::key(target, route)).await
    {
        entry.record.cached = true;
        return Ok((head, Source::stored(stored)));
    }
    if room.offline {
        return Err(NoLink::Refused(offline(allowed, entry)));
    }

    entry.blames_registry = is_registry;
    let (response, link) = send(room, allowed, outgoing(allowed, request)?).await?;
    let (mut head, body) = response.into_parts();
    if head.status.is_informational() || !headers::is_plainly_framed(&head.headers) {
        let why = format!("{} switched protocols or used a transfer coding, unasked", route.origin);
        return Err(Failure::new(Fault::Origin, why).into());
    }
    if head.status.is_server_error() || head.status == StatusCode::TOO_MANY_REQUESTS {
        entry.count_registry_error();
    }
    let deposit =
        store.and_then(|store| registry::deposit(store, registry::key(target, route), &target.method, &head));
    headers::clean_response(&mut head.headers);
    if is_registry {
        head.headers.remove(header::SET_COOKIE);
    }
    head.version = Version::HTTP_11;
    Ok((head, Source::origin(body, link, deposit)))
}

fn offline(allowed: &Allowed, entry: &Entry) -> Refusal {
    let refusal = if allowed.grant.registry.is_some() {
        let what = package_label(&entry.record).unwrap_or_else(|| allowed.target.path.as_str().to_owned());
        Refusal::new(
            Cause::OfflineMiss,
            format!("{what} is not in the package store; run once without --offline"),
        )
    } else {
        Refusal::new(Cause::Offline, "an offline run reaches only the package store")
    };
    Refusal { rule: Some(allowed.grant.rule.to_owned()), ..refusal }
}

/// Builds the origin's request from what was judged. Of the original, only headers and body are used.
fn outgoing(allowed: &Allowed, request: Request<Incoming>) -> Result<Request<Upload>, NoLink> {
    let target = &allowed.target;
    let (mut head, body) = request.into_parts();
    let mut path = target.path.as_str().to_owned();
    let (rest, body) = if allowed.grant.registry.is_some() {
        (registry::request_headers(&head.headers), Upload::default())
    } else {
        path.extend(target.query.iter().map(|query| format!("?{query}")));
        let had_length = head.headers.contains_key(header::CONTENT_LENGTH);
        headers::clean_request(&mut head.headers);
        // The framing is that of the bytes that hyper will really hand over.
        match body.size_hint().exact() {
            Some(0) if !had_length => None,
            Some(length) => head.headers.insert(header::CONTENT_LENGTH, length.into()),
            None => head.headers.insert(header::TRANSFER_ENCODING, HeaderValue::from_static("chunked")),
        };
        (head.headers, Upload::new(body))
    };
    let unfit = |cause| NoLink::Refused(Refusal::new(cause, "the URL cannot be forwarded as it was judged"));
    let mut request = Request::new(body);
    *request.method_mut() = target.method.clone();
    *request.uri_mut() =
        Uri::try_from(&path).ok().filter(|uri| *uri == *path).ok_or_else(|| unfit(Cause::BadPath))?;
    let host = HeaderValue::try_from(target.authority()).map_err(|_| unfit(Cause::BadHost))?;
    *request.headers_mut() = HeaderMap::from_iter([(header::HOST, host)]);
    request.headers_mut().extend(rest);
    Ok(request)
}

/// Sends on an idle link if there is one. The origin may just have closed it, so a request that was
/// not sent, or is safe to repeat, gets a second try on a new link.
async fn send(
    room: &Room,
    allowed: &Allowed<'_>,
    mut request: Request<Upload>,
) -> Result<(Response<Incoming>, Link), NoLink> {
    let Allowed { route, grant, .. } = allowed;
    if let Some(mut link) = room.upstreams.reuse(route, grant).await {
        let repeatable = request.method().is_idempotent() && request.body().is_end_stream();
        let copy = repeatable.then(|| copy_head(&request));
        match attempt(room, &mut link, request).await {
            Ok(response) => return Ok((response, link)),
            Err((failure, unsent)) => {
                request = unsent.or(copy.filter(|_| failure.fault == Fault::Origin)).ok_or(failure)?;
            }
        }
    }
    let mut link = room.upstreams.open(room, route, grant).await.inspect_err(|error| {
        if let (NoLink::Failed(failure), Some(_)) = (error, grant.registry) {
            room.journal.registry_unreachable(&failure.why);
        }
    })?;
    let response = attempt(room, &mut link, request).await.map_err(|(failure, _)| failure)?;
    Ok((response, link))
}

/// Waits for the head of the reply. On failure, gives the request back if none of it was sent.
async fn attempt(
    room: &Room,
    link: &mut Link,
    request: Request<Upload>,
) -> Result<Response<Incoming>, (Failure, Option<Request<Upload>>)> {
    let upload = request.body().progress();
    let mut reply = std::pin::pin!(link.sender.try_send_request(request));
    loop {
        match tokio::time::timeout(room.origin_timeout, &mut reply).await {
            Ok(Ok(response)) => return Ok(response),
            Ok(Err(mut error)) => {
                let unsent = error.take_message();
                let error = error.into_error();
                let fault = if error.is_user() { Fault::Aborted } else { Fault::Origin };
                return Err((Failure::new(fault, describe(&error)), unsent));
            }
            Err(_) if upload.advanced() => {}
            Err(_) => return Err((Failure::new(Fault::Timeout, "the origin did not answer in time"), None)),
        }
    }
}

fn copy_head(request: &Request<Upload>) -> Request<Upload> {
    let mut copy = Request::new(Upload::default());
    *copy.method_mut() = request.method().clone();
    *copy.uri_mut() = request.uri().clone();
    *copy.headers_mut() = request.headers().clone();
    copy
}
