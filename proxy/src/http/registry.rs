//! What is special about a request under a registry rule: little goes up, and what comes down is kept.

use examroom_policies::{Decision, Policy, Registry};
use hyper::body::Incoming;
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::http::response::Parts;
use hyper::{Method, Request, Response, StatusCode};

use super::body::Content;
use super::exchange::{Allowed, Fetched};
use super::source::Source;
use super::target::Target;
use super::{forward, outgoing};
use crate::Store;
use crate::entry::Entry;
use crate::failure::Halt;
use crate::journal::package_label;
use crate::refusal::{Cause, Refusal};
use crate::room::Room;
use crate::store::{Deposit, Key, Stored};
use crate::upstream::Route;

/// The only headers of the room's that a registry sees.
const FORWARDED: [HeaderName; 4] =
    [header::RANGE, header::IF_RANGE, header::IF_MODIFIED_SINCE, header::IF_NONE_MATCH];
const MAX_FORWARDED_VALUE: usize = 128;
const USER_AGENT: &str = concat!("examroom/", env!("CARGO_PKG_VERSION"));

/// Kept with a file. Given a checksum here, Maven skips the `.sha1` file, so the store may lack it.
const KEPT: &[&str] = &[
    "content-type",
    "etag",
    "last-modified",
    "x-checksum-md5",
    "x-checksum-sha1",
    "x-checksum-sha256",
    "x-goog-meta-checksum-md5",
    "x-goog-meta-checksum-sha1",
];

/// The registry whose rule made the decision, for or against.
pub(super) fn deciding<'a>(policy: &'a Policy, decision: &Decision<'a>) -> Option<&'a Registry> {
    match decision {
        Decision::Allow(grant) => grant.registry,
        Decision::Deny(denial) => {
            policy.network.registries.iter().find(|registry| denial.rule.as_ref() == Some(&registry.rule))
        }
    }
}

/// Serves a request under a registry rule, from the store or the origin.
pub(super) async fn fetch(
    room: &Room,
    allowed: &Allowed<'_>,
    entry: &mut Entry,
    request: Request<Incoming>,
) -> Result<(Parts, Fetched), Halt> {
    let Allowed { target, route, .. } = allowed;
    let store = room.store.as_ref();
    if let Some(store) = store.filter(|_| allowed.immutable || room.offline)
        && let Some((head, stored)) = find(store, key(target, route)).await
    {
        entry.record.cached = true;
        let content = Content {
            tap: None,
            source: Source::stored(stored),
            screen: None,
            has_body: target.method == Method::GET,
        };
        return Ok((head, Fetched::Content(content)));
    }
    if room.offline {
        return Err(miss(allowed, entry).into());
    }

    entry.blames_registry = true;
    let sent = outgoing::send(room, allowed, outgoing::build(room, allowed, request)?).await?;
    if sent.0.status().is_server_error() || sent.0.status() == StatusCode::TOO_MANY_REQUESTS {
        entry.count_registry_error();
    }
    let keep = |head: &Parts| deposit(store?, key(target, route), &target.method, head);
    let (mut head, fetched) = forward::receive(room, allowed, entry, sent, keep).await?;
    head.headers.remove(header::SET_COOKIE);
    Ok((head, fetched))
}

fn miss(allowed: &Allowed, entry: &Entry) -> Refusal {
    let what = package_label(&entry.record).unwrap_or_else(|| allowed.target.path.as_str().to_owned());
    let why = format!("{what} is not in the package store; run once without --offline");
    Refusal { rule: Some(allowed.grant.rule.to_owned()), ..Refusal::new(Cause::OfflineMiss, why) }
}

pub(super) fn request_headers(from_room: &HeaderMap, host: HeaderValue) -> HeaderMap {
    let mut headers = HeaderMap::new();
    headers.insert(header::HOST, host);
    headers.insert(header::USER_AGENT, HeaderValue::from_static(USER_AGENT));
    headers.insert(header::ACCEPT, HeaderValue::from_static("*/*"));
    headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    for name in FORWARDED {
        if let Some(value) = from_room.get(&name).filter(|value| value.len() <= MAX_FORWARDED_VALUE) {
            headers.insert(name, value.clone());
        }
    }
    headers
}

fn key(target: &Target, route: &Route) -> Key {
    Key {
        url: format!("{}://{}{}", target.scheme(), target.origin, target.path.as_str()),
        upstream: route.via.to_string(),
    }
}

/// The stored file and the head to serve it with. A range is ignored, as HTTP allows.
async fn find(store: &Store, key: Key) -> Option<(Parts, Stored)> {
    let store = store.clone();
    let stored = tokio::task::spawn_blocking(move || store.find(&key)).await.ok()??;
    let (mut head, ()) = Response::new(()).into_parts();
    for (name, value) in stored.headers.iter().filter(|(name, _)| KEPT.contains(&name.as_str())) {
        head.headers.insert(HeaderName::try_from(name).ok()?, HeaderValue::try_from(value).ok()?);
    }
    head.headers.insert(header::CONTENT_LENGTH, stored.bytes.into());
    Some((head, stored))
}

/// Starts to keep a reply, if it is the whole file as it is and the store has room.
fn deposit(store: &Store, key: Key, method: &Method, head: &Parts) -> Option<Deposit> {
    let headers = &head.headers;
    let is_identity = headers.get_all(header::CONTENT_ENCODING).iter().all(|coding| coding == "identity");
    // A body that ends with its connection cannot be told from one that broke off.
    let has_end =
        headers.contains_key(header::CONTENT_LENGTH) || headers.contains_key(header::TRANSFER_ENCODING);
    let is_whole = head.status == StatusCode::OK && !headers.contains_key(header::CONTENT_RANGE);
    if method != Method::GET || !is_whole || !is_identity || !has_end {
        return None;
    }
    let kept = |name: &&str| Some(((*name).to_owned(), headers.get(*name)?.to_str().ok()?.to_owned()));
    store.deposit(key, KEPT.iter().filter_map(kept).collect()).ok()
}
