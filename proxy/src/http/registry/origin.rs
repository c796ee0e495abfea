//! The proxy's own request to a registry.

use hyper::StatusCode;
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::http::response::Parts;

use crate::entry::Entry;
use crate::failure::{Fault, Halt};
use crate::http::body::Content;
use crate::http::exchange::{Allowed, Fetched};
use crate::http::{forward, outgoing};
use crate::room::Room;
use crate::store::Deposit;

/// The only headers of the room's that a registry sees.
const FORWARDED: [HeaderName; 4] =
    [header::RANGE, header::IF_RANGE, header::IF_MODIFIED_SINCE, header::IF_NONE_MATCH];
const MAX_FORWARDED_VALUE: usize = 128;
const USER_AGENT: &str = concat!("examroom/", env!("CARGO_PKG_VERSION"));

/// How a URL is asked for.
pub(super) struct Ask {
    headers: HeaderMap,
}

impl Ask {
    /// For a file that the room gets as it is.
    pub(super) fn for_room(from_room: &HeaderMap) -> Ask {
        let mut headers = HeaderMap::new();
        headers.insert(header::USER_AGENT, HeaderValue::from_static(USER_AGENT));
        headers.insert(header::ACCEPT, HeaderValue::from_static("*/*"));
        headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        for name in FORWARDED {
            if let Some(value) = from_room.get(&name).filter(|value| value.len() <= MAX_FORWARDED_VALUE) {
                headers.insert(name, value.clone());
            }
        }
        Ask { headers }
    }
}

/// Gets the origin's reply. `keep` is asked only about one that can hold no secret.
pub(super) async fn download(
    room: &Room,
    allowed: &Allowed<'_>,
    entry: &mut Entry,
    ask: &Ask,
    keep: impl FnOnce(&Parts) -> Option<Deposit>,
) -> Result<(Parts, Content), Halt> {
    entry.blames_registry = true;
    let sent = outgoing::send(room, allowed, outgoing::own(room, allowed, ask.headers.clone())?).await?;
    if sent.0.status().is_server_error() || sent.0.status() == StatusCode::TOO_MANY_REQUESTS {
        entry.count_registry_error();
    }
    let (mut head, fetched) = forward::receive(room, allowed, entry, sent, keep).await?;
    head.headers.remove(header::SET_COOKIE);
    match fetched {
        Fetched::Content(content) => Ok((head, content)),
        Fetched::WebSocket(_) => Err(Halt::failed(Fault::Origin, "the registry switched protocols")),
    }
}
