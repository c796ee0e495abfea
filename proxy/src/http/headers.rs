//! Which headers cross the proxy.

use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};

/// Marks the proxy's own refusals.
pub(super) const REFUSED: HeaderName = HeaderName::from_static("x-examroom-refused");
/// Marks the proxy's own 502 and 504.
pub(super) const FAILED: HeaderName = HeaderName::from_static("x-examroom-failed");

/// Whether the body has no transfer coding but a single `chunked`.
pub(super) fn is_plainly_framed(headers: &HeaderMap) -> bool {
    let mut codings = headers.get_all(header::TRANSFER_ENCODING).iter();
    codings.next().is_none_or(|coding| coding.as_bytes().eq_ignore_ascii_case(b"chunked"))
        && codings.next().is_none()
}

pub(super) fn is_grpc(headers: &HeaderMap) -> bool {
    let kind = headers.get(header::CONTENT_TYPE).map(HeaderValue::as_bytes);
    matches!(kind.and_then(|kind| kind.strip_prefix(b"application/grpc")), Some([] | [b'+' | b';', ..]))
}

/// Whether a request asks for a WebSocket, or a reply agrees to one.
pub(super) fn is_websocket(headers: &HeaderMap) -> bool {
    lists(headers, header::UPGRADE, "websocket") && lists(headers, header::CONNECTION, "upgrade")
}

pub(super) fn mark_websocket(headers: &mut HeaderMap) {
    headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
    headers.insert(header::UPGRADE, HeaderValue::from_static("websocket"));
}

/// The bytes of the names and values.
pub(super) fn size(headers: &HeaderMap) -> u64 {
    headers.iter().map(|(name, value)| (name.as_str().len() + value.len()) as u64).sum()
}

/// What an origin may see, after `host` if that is given. The caller adds the framing.
pub(super) fn for_origin(from_room: &HeaderMap, host: Option<HeaderValue>) -> HeaderMap {
    let mut headers = HeaderMap::with_capacity(from_room.len() + 2);
    let takes_trailers = host.is_some() && lists(from_room, header::TE, "trailers");
    headers.extend(host.map(|host| (header::HOST, host)));
    let listed = listed_as_hop_by_hop(from_room);
    for (name, value) in from_room {
        // hyper answers `Expect` itself, when the body is first read.
        let is_ours = matches!(name.as_str(), "content-length" | "expect" | "host" | "trailer");
        if !is_ours && !is_hop_by_hop(name) && !is_override(name) && !listed.contains(name) {
            headers.append(name, value.clone());
        }
    }
    // HTTP/2 may split cookies over several headers, and HTTP/1 may not.
    if headers.get_all(header::COOKIE).iter().nth(1).is_some() {
        let cookies: Vec<_> = headers.get_all(header::COOKIE).iter().map(HeaderValue::as_bytes).collect();
        if let Ok(joined) = HeaderValue::from_bytes(&cookies.join(&b"; "[..])) {
            headers.insert(header::COOKIE, joined);
        }
    }
    if takes_trailers {
        headers.insert(header::TE, HeaderValue::from_static("trailers"));
    }
    headers
}

/// Leaves what a room may see.
pub(super) fn clean_response(headers: &mut HeaderMap) {
    let mut unwanted = listed_as_hop_by_hop(headers);
    // These say how to read the body. Without them, it would pass its screening unread.
    unwanted.retain(|name| name != header::CONTENT_TYPE && !name.as_str().ends_with("-encoding"));
    for name in headers.keys() {
        // `Alt-Svc` would send the client to QUIC or another port, where it can only be refused.
        if is_hop_by_hop(name) || [header::ALT_SVC, REFUSED, FAILED].contains(name) {
            unwanted.push(name.clone());
        }
    }
    if unwanted.contains(&header::TRANSFER_ENCODING) {
        unwanted.push(header::CONTENT_LENGTH);
    }
    for name in unwanted {
        headers.remove(name);
    }
}

/// These describe one connection, and each side of the proxy has its own.
fn is_hop_by_hop(name: &HeaderName) -> bool {
    matches!(
        name.as_str(),
        "connection"
            | "http2-settings"
            | "keep-alive"
            | "proxy-authenticate"
            | "proxy-authorization"
            | "proxy-connection"
            | "te"
            | "transfer-encoding"
            | "upgrade"
    )
}

/// Some servers let these replace the host, method or path that was judged. CGI and its kin read an
/// underscore as a hyphen.
fn is_override(name: &HeaderName) -> bool {
    let name = name.as_str();
    let respelt = name.contains('_').then(|| name.replace('_', "-"));
    matches!(
        respelt.as_deref().unwrap_or(name),
        "forwarded"
            | "x-forwarded-host"
            | "x-forwarded-server"
            | "x-host"
            | "x-original-method"
            | "x-original-uri"
            | "x-http-host-override"
            | "x-http-method"
            | "x-http-method-override"
            | "x-method-override"
            | "x-original-url"
            | "x-rewrite-url"
    )
}

fn listed_as_hop_by_hop(headers: &HeaderMap) -> Vec<HeaderName> {
    let names = items(headers, header::CONNECTION).filter(|name| !name.eq_ignore_ascii_case(b"keep-alive"));
    names.filter_map(|name| HeaderName::from_bytes(name).ok()).collect()
}

fn lists(headers: &HeaderMap, name: HeaderName, wanted: &str) -> bool {
    items(headers, name).any(|item| item.eq_ignore_ascii_case(wanted.as_bytes()))
}

pub(super) fn items(headers: &HeaderMap, name: HeaderName) -> impl DoubleEndedIterator<Item = &[u8]> {
    let values = headers.get_all(name).into_iter();
    values.flat_map(|value| value.as_bytes().split(|byte| *byte == b',')).map(<[u8]>::trim_ascii)
}
