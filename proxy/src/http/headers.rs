//! Which headers cross the proxy.

use hyper::header::{self, HeaderMap, HeaderName};

/// Marks the proxy's own refusals.
pub(super) const REFUSED: HeaderName = HeaderName::from_static("x-examroom-refused");
/// Marks the proxy's own 502 and 504.
pub(super) const FAILED: HeaderName = HeaderName::from_static("x-examroom-failed");

/// These describe one connection, and each side of the proxy has its own.
const HOP_BY_HOP: &[&str] = &[
    "connection",
    "http2-settings",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// Some servers let these replace the host, method or path that was judged.
const OVERRIDES: &[&str] = &[
    "forwarded",
    "x-forwarded-host",
    "x-forwarded-server",
    "x-host",
    "x-http-host-override",
    "x-http-method",
    "x-http-method-override",
    "x-method-override",
    "x-original-url",
    "x-rewrite-url",
];

/// Whether the body has no transfer coding but a single `chunked`.
pub(super) fn is_plainly_framed(headers: &HeaderMap) -> bool {
    let mut codings = headers.get_all(header::TRANSFER_ENCODING).iter();
    codings.next().is_none_or(|coding| coding.as_bytes().eq_ignore_ascii_case(b"chunked"))
        && codings.next().is_none()
}

/// Leaves what an origin may see. The caller adds the host and the framing.
pub(super) fn clean_request(headers: &mut HeaderMap) {
    remove_hop_by_hop(headers);
    // hyper answers `Expect` itself, when the body is first read.
    for name in OVERRIDES.iter().chain(&["content-length", "expect", "host"]) {
        headers.remove(*name);
    }
}

/// Leaves what a room may see.
pub(super) fn clean_response(headers: &mut HeaderMap) {
    if headers.contains_key(header::TRANSFER_ENCODING) {
        headers.remove(header::CONTENT_LENGTH);
    }
    remove_hop_by_hop(headers);
    // `Alt-Svc` would send the client to QUIC or another port, where it can only be refused.
    for name in [header::ALT_SVC, REFUSED, FAILED] {
        headers.remove(name);
    }
}

fn remove_hop_by_hop(headers: &mut HeaderMap) {
    let listed: Vec<HeaderName> = headers
        .get_all(header::CONNECTION)
        .iter()
        .flat_map(|value| value.as_bytes().split(|byte| *byte == b','))
        .filter_map(|name| HeaderName::from_bytes(name.trim_ascii()).ok())
        .collect();
    for name in listed.iter().map(HeaderName::as_str).chain(HOP_BY_HOP.iter().copied()) {
        headers.remove(name);
    }
}
