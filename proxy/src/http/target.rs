//! The one parse of a request into what is judged, logged and forwarded.

use std::fmt::Display;

use examroom_policies::{Host, UrlPath, printable};
use hyper::header::{HOST, TRANSFER_ENCODING};
use hyper::{Method, Request, Uri, Version};
use url::Url;

use crate::connection::Connection;
use crate::refusal::{Cause, Refusal};
use crate::room::Destination;
use crate::secret::redact;
use crate::{Kind, Record};

/// A request in its canonical spelling.
#[derive(Clone)]
pub(super) struct Target {
    pub(super) origin: Destination,
    pub(super) tls: bool,
    pub(super) method: Method,
    pub(super) path: UrlPath,
    pub(super) query: Option<String>,
}

impl Target {
    /// A URL that a registry gave. It must be plain HTTP's, with no login.
    pub(super) fn of_url(method: Method, url: &str) -> Option<Target> {
        let url = Url::parse(url).ok().filter(|url| url.username().is_empty() && url.password().is_none())?;
        let tls = ["http", "https"].iter().position(|scheme| *scheme == url.scheme())? == 1;
        let origin =
            Destination { host: Host::parse(url.host_str()?).ok()?, port: url.port_or_known_default()? };
        let (path, query) = (UrlPath::parse(url.path()).ok()?, url.query().map(str::to_owned));
        Some(Target { origin, tls, method, path, query })
    }

    /// What the policy is asked.
    pub(super) fn request(&self) -> examroom_policies::Request<'_> {
        let Target { origin, tls, method, path, .. } = self;
        examroom_policies::Request {
            host: &origin.host,
            port: origin.port,
            tls: *tls,
            method: method.as_str(),
            path,
        }
    }

    pub(super) fn scheme(&self) -> &'static str {
        if self.tls { "https" } else { "http" }
    }

    /// The value of `Host`.
    pub(super) fn authority(&self) -> String {
        if self.origin.port == default_port(self.tls) {
            self.origin.host.to_string()
        } else {
            self.origin.to_string()
        }
    }
}

/// Parses a request, and puts in `record` as much as could be understood.
pub(super) fn parse<B>(
    connection: &Connection,
    request: &Request<B>,
    record: &mut Record,
) -> Result<Target, Refusal> {
    let uri = request.uri();
    record.method = Some(request.method().to_string());
    record.path = Some(printable(uri.path()).into_owned());
    record.query = uri.query().map(|query| printable(query).into_owned());

    if request.method() == Method::CONNECT {
        return Err(Refusal::new(Cause::NotHttp, "only an HTTP/1 proxy client can send CONNECT"));
    }
    let (origin, tls) = origin(connection, uri, record)?;
    if let Some(name) = connection.server_name.as_ref().filter(|name| **name != origin.host) {
        return Err(mismatch("the TLS hello", name, &origin));
    }
    check_host_header(request, &origin)?;
    check_framing(request)?;
    let path = UrlPath::parse(uri.path()).map_err(|error| Refusal::new(Cause::BadPath, error.to_string()))?;
    record.path = Some(path.as_str().to_owned());
    Ok(Target { origin, tls, method: request.method().clone(), path, query: uri.query().map(str::to_owned) })
}

/// Where a CONNECT request wants to go.
pub(super) fn tunnel<B>(
    connection: &Connection,
    request: &Request<B>,
    record: &mut Record,
) -> Result<Destination, Refusal> {
    let wanted = redact::authority(&request.uri().to_string()).into_owned();
    record.kind = Kind::Connect;
    record.scheme = Some("tcp".to_owned());
    record.method = Some(Method::CONNECT.to_string());
    if connection.destination.is_some() {
        return Err(Refusal::new(
            Cause::NotHttp,
            format!("no tunnel to {wanted} is opened through another host"),
        ));
    }
    record.host = Some(printable(&wanted).into_owned());
    match split_authority(&wanted)? {
        (host, Some(port)) => Ok(Destination { host, port }),
        (_, None) => Err(Refusal::new(Cause::BadRequest, "CONNECT needs a host and a port")),
    }
}

/// Puts in `record` what a request line says, however malformed, as plain text.
pub(super) fn salvage(bytes: &[u8], record: &mut Record) {
    let line = String::from_utf8_lossy(bytes.split(|byte| *byte == b'\n').next().unwrap_or_default());
    let Some((method, rest)) = line.trim_end().split_once(' ') else { return };
    let wanted = rest.rsplit_once(" HTTP/").map_or(rest, |(wanted, _)| wanted);
    let text = |text: &str| Some(printable(text).into_owned());
    record.method = text(method);
    record.path = text(wanted);
    if record.host.is_none()
        && let Some((scheme @ ("http" | "https"), rest)) = wanted.split_once("://")
    {
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        (record.scheme, record.host, record.path) = (text(scheme), text(authority), text(path));
    }
}

pub(crate) fn mismatch(place: &str, named: impl Display, destination: &Destination) -> Refusal {
    Refusal::new(
        Cause::HostMismatch,
        format!("{place} names {named}, but the connection is to {destination}"),
    )
}

/// The connection's destination, or for an explicit proxy client the URL's.
fn origin(connection: &Connection, uri: &Uri, record: &mut Record) -> Result<(Destination, bool), Refusal> {
    let Some(authority) = uri.authority() else {
        let needs_url =
            || Refusal::new(Cause::BadRequest, "a proxy client must send a whole URL, or CONNECT");
        return Ok((connection.destination.clone().ok_or_else(needs_url)?, connection.tls));
    };
    record.host.get_or_insert_with(|| printable(authority.as_str()).into_owned());
    let tls = match uri.scheme_str() {
        Some("http") => false,
        Some("https") => true,
        _ => return Err(Refusal::new(Cause::NotHttp, format!("{uri} is not an http or https URL"))),
    };
    let (host, port) = split_authority(authority.as_str())?;
    // As with `Host`, a client may leave out the port that it has connected to.
    let port = port.or(connection.destination.as_ref().map(|to| to.port));
    let named = Destination { host, port: port.unwrap_or(default_port(tls)) };
    match &connection.destination {
        Some(to) if *to != named || tls != connection.tls => {
            return Err(mismatch("the request line", uri, to));
        }
        Some(_) => {}
        None => {
            record.scheme = uri.scheme_str().map(str::to_owned);
            (record.host, record.port) = (Some(named.host.to_string()), Some(named.port));
        }
    }
    Ok((named, tls))
}

fn check_host_header<B>(request: &Request<B>, origin: &Destination) -> Result<(), Refusal> {
    let mut values = request.headers().get_all(HOST).iter();
    let value = match (values.next(), values.next()) {
        (Some(value), None) => String::from_utf8_lossy(value.as_bytes()),
        (None, _) if request.version() != Version::HTTP_11 => return Ok(()),
        _ => return Err(Refusal::new(Cause::BadRequest, "a request needs exactly one Host header")),
    };
    if matches!(&origin.host, Host::Name(name) if name.as_str() == value) {
        return Ok(());
    }
    let (host, port) = split_authority(&value)?;
    if host != origin.host || port.is_some_and(|port| port != origin.port) {
        return Err(mismatch("the Host header", value, origin));
    }
    Ok(())
}

/// hyper undoes only the last transfer coding; any other would reach the origin undeclared.
fn check_framing<B>(request: &Request<B>) -> Result<(), Refusal> {
    if super::headers::is_plainly_framed(request.headers()) {
        return Ok(());
    }
    Err(Refusal::new(Cause::BadRequest, format!("{TRANSFER_ENCODING} may only be chunked")))
}

fn split_authority(text: &str) -> Result<(Host, Option<u16>), Refusal> {
    let invalid =
        || Refusal::new(Cause::BadHost, format!("{} is not a valid host and port", redact::authority(text)));
    let (host, port) = match text.rsplit_once(':') {
        Some((host, port)) if !text.ends_with(']') => {
            let digits = port.bytes().all(|byte| byte.is_ascii_digit());
            (host, Some(port.parse().ok().filter(|port| digits && *port != 0).ok_or_else(invalid)?))
        }
        _ => (text, None),
    };
    // An IPv6 address without brackets could be split in more than one place.
    if host.contains(':') && !host.starts_with('[') {
        return Err(invalid());
    }
    Ok((Host::parse(host).map_err(|_| invalid())?, port))
}

fn default_port(tls: bool) -> u16 {
    if tls { 443 } else { 80 }
}
