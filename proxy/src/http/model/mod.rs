//! Requests under a model rule.
//!
//! The room's request is read here, and a [`Caller`]'s is built in `caller`. Both then take the same way,
//! through `errand`.

mod caller;
mod check;
mod errand;

use std::future::poll_fn;
use std::io::Read;
use std::pin::Pin;

use examroom_models::{MAX_REQUEST, Objection, Request, Why};
use examroom_policies::{ModelRoute, ModelRule};
use hyper::body::{Body, Incoming};
use hyper::header::{CONTENT_ENCODING, HeaderMap};
use hyper::http::response::Parts;

pub use caller::{Call, CallError, Caller};

use self::errand::Errand;
use super::Upload;
use super::exchange::{Allowed, Fetched};
use crate::Kind;
use crate::entry::Entry;
use crate::failure::Halt;
use crate::gateway::Purpose;
use crate::refusal::Refusal;
use crate::room::Room;

/// The room's headers that pass. Others could choose an account, or send a provider's router elsewhere.
#[rustfmt::skip]
const HEADERS: [&str; 18] = [
    "accept", "user-agent", "anthropic-version", "anthropic-beta", "anthropic-dangerous-direct-browser-access",
    "openai-beta", "originator", "version", "session_id", "session-id", "conversation_id", "x-app",
    "x-client-request-id", "x-title", "http-referer", "thread-id", "x-session-id", "x-session-affinity",
];
const PREFIXES: [&str; 2] = ["x-stainless-", "x-openai-internal-"];
const PARAMETERS: [&str; 6] = ["beta", "api-version", "client_version", "limit", "after_id", "before_id"];
/// A longer body is parsed aside, so that other rooms' traffic goes on.
const LONG_BODY: usize = 1 << 20;

pub(super) async fn fetch(
    room: &Room,
    allowed: &Allowed<'_>,
    rule: &ModelRule,
    entry: &mut Entry,
    request: hyper::Request<Incoming>,
) -> Result<(Parts, Fetched), Halt> {
    entry.record.kind = Kind::Model;
    let route = rule.route(allowed.target.method.as_str(), allowed.target.path.as_str());
    let closed =
        || Refusal::of_model(rule, "model_closed", "in this run the model is called from outside the room");
    let route = route.filter(|_| !room.gateway.config.is_closed_to_room).ok_or_else(closed)?;
    let (head, body) = request.into_parts();
    let errand = Errand {
        rule,
        grant: &allowed.grant,
        account: &allowed.account,
        purpose: Purpose::Room,
        headers: passing_headers(&head.headers),
        query: allowed
            .target
            .query
            .as_deref()
            .filter(|_| !matches!(route, ModelRoute::Converse { .. }))
            .and_then(passing_query),
    };
    if let ModelRoute::List(_) = route {
        return errand.list(entry, &route).await;
    }
    caller::learn_prices(&entry.room, rule).await;
    let _place = room.gateway.places.acquire().await;
    let bytes = read(Upload::new(body, &allowed.account), rule).await?;
    let parse = || Request::parse(rule.protocol, route, &unpack(&head.headers, &bytes)?);
    let is_slow = bytes.len() > LONG_BODY || head.headers.contains_key(CONTENT_ENCODING);
    let parsed = if is_slow { tokio::task::block_in_place(parse) } else { parse() };
    drop(bytes);
    errand.ask(entry, parsed.map_err(|objection| refusal(rule, objection))?).await
}

fn passing_headers(from_room: &HeaderMap) -> HeaderMap {
    let passes =
        |name: &str| HEADERS.contains(&name) || PREFIXES.iter().any(|prefix| name.starts_with(prefix));
    let passing = from_room.iter().filter(|(name, _)| passes(name.as_str()));
    passing.map(|(name, value)| (name.clone(), value.clone())).collect()
}

fn passing_query(query: &str) -> Option<String> {
    let is_plain =
        |value: &str| value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte));
    let passes = |pair: &&str| {
        pair.split_once('=').is_some_and(|(name, value)| PARAMETERS.contains(&name) && is_plain(value))
    };
    Some(query.split('&').filter(passes).collect::<Vec<_>>().join("&")).filter(|query| !query.is_empty())
}

async fn read(mut body: Upload, rule: &ModelRule) -> Result<Vec<u8>, Halt> {
    let mut bytes = Vec::new();
    loop {
        if (bytes.len() as u64).saturating_add(body.size_hint().lower()) > MAX_REQUEST as u64 {
            return Err(refusal(rule, too_long()).into());
        }
        bytes.reserve(body.size_hint().lower() as usize);
        let Some(frame) = poll_fn(|cx| Pin::new(&mut body).poll_frame(cx)).await else { return Ok(bytes) };
        bytes.extend_from_slice(&frame?.into_data().unwrap_or_default());
    }
}

fn unpack<'a>(headers: &HeaderMap, bytes: &'a [u8]) -> Result<std::borrow::Cow<'a, [u8]>, Objection> {
    let corrupt = |error| Why::BadRequest.about(format!("the body cannot be unpacked: {error}"));
    let decoder: Box<dyn Read> = match headers.get(CONTENT_ENCODING).map(|coding| coding.as_bytes()) {
        None | Some(b"identity") => return Ok(bytes.into()),
        Some(b"gzip") => Box::new(flate2::read::GzDecoder::new(bytes)),
        Some(b"zstd") => Box::new(zstd::Decoder::with_buffer(bytes).map_err(corrupt)?),
        Some(_) => return Err(Why::BadRequest.about("the body may be packed only with gzip or zstd")),
    };
    let mut plain = Vec::new();
    let length = decoder.take(MAX_REQUEST as u64 + 1).read_to_end(&mut plain).map_err(corrupt)?;
    if length > MAX_REQUEST { Err(too_long()) } else { Ok(plain.into()) }
}

fn too_long() -> Objection {
    Why::BadRequest.about(format!("a request to a model has at most {} MiB", MAX_REQUEST >> 20))
}

fn refusal(rule: &ModelRule, objection: Objection) -> Refusal {
    let refusal = Refusal::of_model(rule, objection.why.as_str(), &objection);
    match objection.why {
        Why::BadRequest => Refusal { status: hyper::StatusCode::BAD_REQUEST, ..refusal },
        _ => refusal,
    }
}
