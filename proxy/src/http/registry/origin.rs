//! The proxy's own request to a registry.

use hyper::StatusCode;
use hyper::body::Incoming;
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::http::response::Parts;
use url::Url;

use super::listed;
use crate::entry::Entry;
use crate::failure::{Fault, Halt};
use crate::http::body::Content;
use crate::http::exchange::{Allowed, Fetched};
use crate::http::target::Target;
use crate::http::{forward, outgoing};
use crate::room::Room;
use crate::store::Deposit;

/// The only headers of the room's that a registry sees.
const FORWARDED: [HeaderName; 4] =
    [header::RANGE, header::IF_RANGE, header::IF_MODIFIED_SINCE, header::IF_NONE_MATCH];
const MAX_FORWARDED_VALUE: usize = 128;
const USER_AGENT: &str = concat!("examroom/", env!("CARGO_PKG_VERSION"));
const MAX_REDIRECTS: usize = 5;

/// How a URL is asked for.
pub(super) struct Ask {
    headers: HeaderMap,
    follows_redirects: bool,
}

impl Ask {
    /// For a document that the proxy reads.
    pub(super) fn for_proxy(accept: &'static str) -> Ask {
        let mut headers = HeaderMap::new();
        headers.insert(header::USER_AGENT, HeaderValue::from_static(USER_AGENT));
        headers.insert(header::ACCEPT, HeaderValue::from_static(accept));
        headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        Ask { headers, follows_redirects: true }
    }

    /// For a document that no room ever gets as it is, so that it may travel and be kept packed.
    pub(super) fn packed(mut self) -> Ask {
        self.headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
        self
    }

    /// Whether a reply in this content coding is what was asked for.
    pub(super) fn takes(&self, coding: &HeaderValue) -> bool {
        coding == "identity" || self.headers.get(header::ACCEPT_ENCODING) == Some(coding)
    }

    /// For a file that the room gets as it is.
    pub(super) fn for_room(from_room: &HeaderMap, follows_redirects: bool) -> Ask {
        let mut headers = Ask::for_proxy("*/*").headers;
        for name in FORWARDED {
            if let Some(value) = from_room.get(&name).filter(|value| value.len() <= MAX_FORWARDED_VALUE) {
                headers.insert(name, value.clone());
            }
        }
        Ask { headers, follows_redirects }
    }
}

/// Gets the origin's reply. `keep` is asked only if `may_keep` holds for each host on the way.
pub(super) async fn download(
    room: &Room,
    allowed: &Allowed<'_>,
    entry: &mut Entry,
    ask: &Ask,
    may_keep: impl Fn(&Allowed) -> bool,
    keep: impl FnOnce(&Parts) -> Option<Deposit>,
) -> Result<(Parts, Content), Halt> {
    entry.blames_registry = true;
    let (mut redirected, mut is_kept) = (None, true);
    for _ in 0..=MAX_REDIRECTS {
        let hop = redirected.as_ref().unwrap_or(allowed);
        is_kept &= may_keep(hop);
        let sent = outgoing::send(room, hop, outgoing::own(room, hop, ask.headers.clone())?).await?;
        let next = redirect(&hop.target, &sent.0).filter(|_| ask.follows_redirects);
        if let (Some(target), Some(registry)) = (next, allowed.grant.registry) {
            redirected = Some(Box::pin(listed::reach(room, allowed, registry, target?, false)).await?);
            continue;
        }
        if sent.0.status().is_server_error() || sent.0.status() == StatusCode::TOO_MANY_REQUESTS {
            entry.count_registry_error();
        }
        let keep = |head: &Parts| is_kept.then(|| keep(head)).flatten();
        let (mut head, fetched) = forward::receive(room, hop, entry, sent, keep).await?;
        head.headers.remove(header::SET_COOKIE);
        return match fetched {
            Fetched::Content(content) => Ok((head, content)),
            Fetched::WebSocket(_) => Err(Halt::failed(Fault::Origin, "the registry switched protocols")),
        };
    }
    Err(Halt::failed(Fault::Origin, format!("the registry redirected more than {MAX_REDIRECTS} times")))
}

/// Where a reply leads, if it is a redirect.
fn redirect(from: &Target, reply: &hyper::Response<Incoming>) -> Option<Result<Target, Halt>> {
    let location = reply.headers().get(header::LOCATION).filter(|_| reply.status().is_redirection())?;
    let target = || {
        let base = Url::parse(&format!("{}://{}{}", from.scheme(), from.origin, from.path)).ok()?;
        Target::of_url(from.method.clone(), base.join(location.to_str().ok()?).ok()?.as_str())
    };
    let unfit =
        || Halt::failed(Fault::Origin, "the registry redirected to a URL that is malformed or drops TLS");
    Some(target().filter(|to| to.tls || !from.tls).ok_or_else(unfit))
}
