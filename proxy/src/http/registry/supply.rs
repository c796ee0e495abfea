//! The one way to a registry's bytes, from the store or the origin. They are raw: filters come after.

use hyper::header::{self, HeaderName, HeaderValue};
use hyper::http::response::Parts;
use hyper::{Method, Response, StatusCode};

use super::origin::{self, Ask};
use crate::Store;
use crate::entry::Entry;
use crate::failure::Halt;
use crate::http::body::Content;
use crate::http::exchange::Allowed;
use crate::http::source::Source;
use crate::http::target::Target;
use crate::journal::package_label;
use crate::refusal::{Cause, Refusal};
use crate::room::Room;
use crate::store::{Deposit, Key, Stored};
use crate::upstream::Route;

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

/// Gets a file, an index, or what the proxy looks up for itself.
pub(super) async fn obtain(
    room: &Room,
    allowed: &Allowed<'_>,
    entry: &mut Entry,
    ask: &Ask,
) -> Result<(Parts, Content), Halt> {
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
        return Ok((head, content));
    }
    if room.offline {
        return Err(miss(allowed, entry).into());
    }
    let keep = |head: &Parts| deposit(store?, key(target, route), &target.method, head);
    origin::download(room, allowed, entry, ask, keep).await
}

fn miss(allowed: &Allowed, entry: &Entry) -> Refusal {
    let what = package_label(&entry.record).unwrap_or_else(|| allowed.target.path.as_str().to_owned());
    let why = format!("{what} is not in the package store; run once without --offline");
    Refusal { rule: Some(allowed.grant.rule.to_owned()), ..Refusal::new(Cause::OfflineMiss, why) }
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
