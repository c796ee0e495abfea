//! The answers that the proxy makes itself.

use hyper::ext::ReasonPhrase;
use hyper::header::{CONTENT_TYPE, HeaderValue, RETRY_AFTER};
use hyper::{HeaderMap, Response, StatusCode};

use super::body::Reply;
use super::headers::{FAILED, REFUSED};
use crate::audit::clip;
use crate::entry::Entry;
use crate::failure::{Fault, Halt};

/// The most bytes of an explanation in a status line or a header.
const MAX_PHRASE: usize = 600;

/// Marks an answer in whose place the stream is to be refused, so that the client knows it may send it again.
#[derive(Clone)]
pub(super) struct Declined;

/// Says why in several places, since clients differ in what they show: Maven, only the phrase.
pub(super) fn halted(mut entry: Entry, halt: &Halt, is_grpc: bool) -> Response<Reply> {
    let (status, header, retry_after) = match halt {
        Halt::Refused(refusal) => (refusal.status, REFUSED, refusal.retry_after),
        Halt::Failed(_) if halt.is(Fault::Timeout) => (StatusCode::GATEWAY_TIMEOUT, FAILED, None),
        Halt::Failed(_) => (StatusCode::BAD_GATEWAY, FAILED, None),
    };
    let mut line = halt.line();
    // A failure may quote the origin, as HTTP/2's last words do.
    entry.room.secrets.injected.iter().for_each(|mask| mask.cover_text(&mut line));
    let mut response = Response::new(Reply::text(if is_grpc { String::new() } else { format!("{line}\n") }));
    *response.status_mut() = status;
    let headers = response.headers_mut();
    let kind = if is_grpc { "application/grpc" } else { "text/plain; charset=utf-8" };
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(kind));
    headers.extend(retry_after.map(|seconds| (RETRY_AFTER, seconds.into())));
    if is_grpc {
        headers.extend(grpc_ending(status, &line));
    }
    let phrase = phrase(&line);
    if let (Ok(value), Ok(phrase)) = (HeaderValue::from_str(&phrase), ReasonPhrase::try_from(phrase)) {
        headers.insert(header, value);
        response.extensions_mut().insert(phrase);
    }
    entry.note(halt);
    if halt.is(Fault::Declined) && entry.record.protocol.as_deref() == Some("h2") {
        response.extensions_mut().insert(Declined);
    } else if !entry.room.stopping.is_cancelled() {
        entry.record.status = Some(status.as_u16());
    }
    entry.complete();
    response
}

/// The fields that end a gRPC call.
pub(super) fn grpc_ending(status: StatusCode, line: &str) -> HeaderMap {
    let mut fields = HeaderMap::new();
    fields.insert("grpc-status", grpc_status(status).into());
    if let Ok(message) = HeaderValue::try_from(phrase(line).replace('%', "%25")) {
        fields.insert("grpc-message", message);
    }
    fields
}

fn phrase(line: &str) -> String {
    let mut phrase: String = line.chars().map(|c| if matches!(c, ' '..='~') { c } else { '?' }).collect();
    clip(&mut phrase, MAX_PHRASE);
    phrase
}

/// gRPC's own mapping: permission denied, internal, unavailable.
fn grpc_status(status: StatusCode) -> u16 {
    match status {
        StatusCode::FORBIDDEN => 7,
        StatusCode::BAD_REQUEST => 13,
        _ => 14,
    }
}
