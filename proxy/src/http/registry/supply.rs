//! The one way to a registry's bytes, from the store or the origin. They are raw: filters come after.

use std::sync::atomic::Ordering::Relaxed;

use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::http::response::Parts;
use hyper::{Method, Response, StatusCode};

use super::origin::{self, Ask};
use super::provenance::{Keys, objection};
use crate::Store;
use crate::entry::Entry;
use crate::failure::Halt;
use crate::http::body::Content;
use crate::http::exchange::Allowed;
use crate::http::source::Source;
use crate::journal::package_label;
use crate::refusal::{Cause, Refusal};
use crate::room::Room;
use crate::store::{Access, Deposit, Key, Stored};

/// Kept with a file. Given a checksum here, Maven skips the `.sha1` file, so the store may lack it.
const KEPT: &[&str] = &[
    "content-encoding",
    "content-type",
    "etag",
    "last-modified",
    "x-checksum-md5",
    "x-checksum-sha1",
    "x-checksum-sha256",
    "x-goog-meta-checksum-md5",
    "x-goog-meta-checksum-sha1",
];

/// The replies without a file that one room may add to the store.
const MAX_STATUSES: u64 = 10_000;

/// Gets a file, an index, or what the proxy looks up for itself.
pub(super) async fn obtain(
    room: &Room,
    allowed: &Allowed<'_>,
    entry: &mut Entry,
    ask: &Ask,
) -> Result<(Parts, Content), Halt> {
    let (keys, method) = (Keys::of(room, allowed), &allowed.target.method);
    if let Some((head, stored)) = find(room, &keys, allowed.immutable).await {
        entry.record.cached = true;
        let (source, has_body) = (Source::stored(stored), method == Method::GET);
        return Ok((head, Content { tap: None, source, screen: None, has_body }));
    }
    if room.offline {
        return Err(miss(allowed, entry).into());
    }
    let (store, key) = (room.store.as_ref(), keys.own());
    let may_keep = |hop: &Allowed| match (store, objection(room, allowed, hop)) {
        (Some(store), Some(why)) => {
            store.pass_over(key, why);
            false
        }
        _ => true,
    };
    let keep = |head: &Parts| keep(room, store?, key.clone(), method, ask, head);
    origin::download(room, allowed, entry, ask, may_keep, keep).await
}

/// The same whether the file is withheld or was never fetched.
fn miss(allowed: &Allowed, entry: &Entry) -> Refusal {
    let what = package_label(&entry.record).unwrap_or_else(|| allowed.target.path.as_str().to_owned());
    let why = format!("{what} is not in the package store; add it with `examroom store prefetch`");
    Refusal { rule: Some(allowed.grant.rule.to_owned()), ..Refusal::new(Cause::OfflineMiss, why) }
}

/// The stored reply, if it may stand for the origin's. A range is ignored, as HTTP allows.
async fn find(room: &Room, keys: &Keys, is_immutable: bool) -> Option<(Parts, Stored)> {
    let store = room.store.as_ref()?;
    let takes_any = room.offline || store.replays();
    if !takes_any && !is_immutable {
        return None;
    }
    let (store, keys) = (store.clone(), keys.clone());
    let stored = tokio::task::spawn_blocking(move || keys.find_in(&store)).await.ok()??;
    let (mut head, ()) = Response::new(()).into_parts();
    // What was missing then may have been published since.
    let is_usable = |status: &StatusCode| *status == StatusCode::OK || (takes_any && is_final(*status));
    head.status = StatusCode::from_u16(stored.status).ok().filter(is_usable)?;
    for (name, value) in stored.headers.iter().filter(|(name, _)| kept(head.status).contains(&name.as_str()))
    {
        head.headers.insert(HeaderName::try_from(name).ok()?, HeaderValue::try_from(value).ok()?);
    }
    head.headers.insert(header::CONTENT_LENGTH, stored.bytes.into());
    Some((head, stored))
}

/// Keeps a reply's status, or starts to keep its file.
fn keep(room: &Room, store: &Store, key: Key, method: &Method, ask: &Ask, head: &Parts) -> Option<Deposit> {
    let value = |name: &&str| Some(((*name).to_owned(), head.headers.get(*name)?.to_str().ok()?.to_owned()));
    let headers = kept(head.status).iter().filter_map(value).collect();
    if is_final(head.status) {
        // An agent could write anything into the store as the name of a missing file.
        if store.access() != Access::Agent && room.statuses_kept.fetch_add(1, Relaxed) < MAX_STATUSES {
            let _ = store.put_status(key, head.status.as_u16(), headers);
        }
        return None;
    }
    if method != Method::GET || head.status != StatusCode::OK {
        return None;
    }
    if !is_whole_file(&head.headers, ask) {
        store.pass_over(&key, "the registry sent it encoded, or with no length");
        return None;
    }
    store.deposit(key, headers).ok()
}

/// Whether it says that the file is missing or elsewhere. Clients go on after these, and stop at a refusal.
fn is_final(status: StatusCode) -> bool {
    matches!(status.as_u16(), 301..=303 | 307 | 308 | 404 | 410)
}

fn kept(status: StatusCode) -> &'static [&'static str] {
    if status == StatusCode::OK { KEPT } else { &["location"] }
}

fn is_whole_file(headers: &HeaderMap, ask: &Ask) -> bool {
    let is_as_asked = headers.get_all(header::CONTENT_ENCODING).iter().all(|coding| ask.takes(coding));
    // A body that ends with its connection cannot be told from one that broke off.
    let has_end =
        headers.contains_key(header::CONTENT_LENGTH) || headers.contains_key(header::TRANSFER_ENCODING);
    is_as_asked && has_end && !headers.contains_key(header::CONTENT_RANGE)
}
