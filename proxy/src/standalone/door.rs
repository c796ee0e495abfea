//! Reads a connection's first request, and hands the connection to the client whose token that has.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::Uri;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::net::{TcpListener, UnixListener};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::{Listener, Shared, hash, metrics};
use crate::client::{Client, Socket, Stream};
use crate::connection::Connection;
use crate::http::MAX_HEAD;
use crate::refusal::{Cause, Refusal};
use crate::room::Room;
use crate::{Kind, Record, descriptors, lock};

/// Connections of one listener that have yet to say whose they are. Others wait in the kernel's queue.
const MAX_WAITING: usize = 256;
const HEAD_TIME: Duration = Duration::from_secs(10);
const MAX_HEADERS: usize = 100;
/// The pause after a socket error, such as the process running out of descriptors.
const ERROR_PAUSE: Duration = Duration::from_millis(20);

#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Proxy,
    Metrics,
}

/// What the door reads of a request. The client's own proxy parses it again, and judges it.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Head {
    method: String,
    target: String,
    token: Option<Vec<u8>>,
}

pub(super) fn open(
    listener: Listener,
    purpose: Purpose,
    door: &Arc<Room>,
    shared: &Arc<Shared>,
) -> io::Result<()> {
    let (room, shared) = (door.clone(), shared.clone());
    match listener {
        Listener::Tcp(listener) => {
            listener.set_nonblocking(true)?;
            door.spawn_until_stopping(serve(TcpListener::from_std(listener)?, purpose, room, shared));
        }
        Listener::Unix(listener) => {
            listener.set_nonblocking(true)?;
            door.spawn_until_stopping(serve(UnixListener::from_std(listener)?, purpose, room, shared));
        }
    }
    Ok(())
}

trait Accept: Send + Sync + 'static {
    type Stream: Stream + AsFd + 'static;

    fn next(&self) -> impl Future<Output = io::Result<Self::Stream>> + Send;
}

impl Accept for TcpListener {
    type Stream = tokio::net::TcpStream;

    async fn next(&self) -> io::Result<Self::Stream> {
        let (stream, _) = self.accept().await?;
        // This only costs speed if it fails.
        let _ = stream.set_nodelay(true);
        Ok(stream)
    }
}

impl Accept for UnixListener {
    type Stream = tokio::net::UnixStream;

    async fn next(&self) -> io::Result<Self::Stream> {
        Ok(self.accept().await?.0)
    }
}

async fn serve(listener: impl Accept, purpose: Purpose, door: Arc<Room>, shared: Arc<Shared>) {
    let waiting = Arc::new(Semaphore::new(MAX_WAITING));
    while let Ok(place) = waiting.clone().acquire_owned().await {
        let Ok(stream) = listener.next().await else {
            tokio::time::sleep(ERROR_PAUSE).await;
            continue;
        };
        descriptors::make_room_after(&stream.as_fd());
        let (room, shared) = (door.clone(), shared.clone());
        door.spawn_until_stopping(async move {
            greet(stream, purpose, &room, &shared).await;
            drop(place);
        });
    }
}

async fn greet(mut stream: impl Stream + AsFd + 'static, purpose: Purpose, door: &Room, shared: &Shared) {
    let mut seen = Vec::new();
    let head = timeout(HEAD_TIME, read_head(&mut stream, &mut seen)).await.ok().flatten();
    let (stream, answer) = match (purpose, head) {
        // A health check connects and leaves.
        _ if seen.is_empty() => return,
        (Purpose::Metrics, Some(head))
            if head.method == "GET" && head.target.split('?').next() == Some("/metrics") =>
        {
            (stream, answer("200 OK", "version=0.0.4; ", "", &metrics::render(shared)))
        }
        (Purpose::Metrics, _) => (stream, answer("404 Not Found", "", "", "There is only GET /metrics.\n")),
        (Purpose::Proxy, Some(head)) => match admit(stream, &head, &seen, door, shared) {
            Ok(()) => return,
            Err(refused) => refused,
        },
        (Purpose::Proxy, None) => {
            let why = "expected an HTTP/1 proxy request, with a head of at most 64 KiB, within 10 s";
            (stream, refuse(door, &Head::default(), &Refusal::new(Cause::BadRequest, why)))
        }
    };
    Client::new(stream).close(&answer).await;
}

/// Hands the stream over, or gives it back with its last words.
fn admit<S: Stream + AsFd + 'static>(
    stream: S,
    head: &Head,
    seen: &[u8],
    door: &Room,
    shared: &Shared,
) -> Result<(), (S, String)> {
    // Held until the task is tracked, so that a reload which stops this client waits for it.
    let seats = lock(&shared.seats);
    let Some(seat) = seats.get(&head.token.as_deref().map(hash)).or(seats.get(&None)) else {
        let refusal = match head.token {
            None => Refusal::new(Cause::NoToken, "give your token as the password in the proxy's URL"),
            Some(_) => Refusal::new(Cause::BadToken, "no client has this token"),
        };
        return Err((stream, refuse(door, head, &refusal)));
    };
    let Ok(slot) = seat.slots.clone().try_acquire_owned() else {
        let why = format!("a client may hold {} connections", seat.room.max_connections);
        return Err((stream, refuse(&seat.room, head, &Refusal::new(Cause::TooManyConnections, why))));
    };
    let connection = Connection::new(&seat.room);
    let mut client = Client::new(Socket::new(stream, connection.gone.clone(), seat.room.origin_timeout));
    client.put_back(seen);
    seat.room.spawn(async move {
        connection.serve(client).await;
        drop(slot);
    });
    Ok(())
}

async fn read_head(stream: &mut (impl AsyncRead + Unpin), seen: &mut Vec<u8>) -> Option<Head> {
    while seen.len() < MAX_HEAD {
        seen.reserve(4096);
        stream.read_buf(seen).await.ok().filter(|length| *length > 0)?;
        if let Some(head) = parse_head(seen).ok()? {
            return Some(head);
        }
    }
    None
}

/// None if more bytes are needed.
pub(crate) fn parse_head(bytes: &[u8]) -> Result<Option<Head>, httparse::Error> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    if request.parse(bytes)?.is_partial() {
        return Ok(None);
    }
    let login = request.headers.iter().find(|header| header.name.eq_ignore_ascii_case("proxy-authorization"));
    Ok(Some(Head {
        method: request.method.unwrap_or_default().into(),
        target: request.path.unwrap_or_default().into(),
        token: login.map(|header| token(header.value).unwrap_or_default()),
    }))
}

/// A bearer token, or the password of a login with any user name.
fn token(value: &[u8]) -> Option<Vec<u8>> {
    let (scheme, rest) = str::from_utf8(value).ok()?.trim().split_once(' ')?;
    if scheme.eq_ignore_ascii_case("bearer") {
        return Some(rest.trim().into());
    }
    let login = BASE64_STANDARD.decode(rest.trim()).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    login.splitn(2, |byte| *byte == b':').nth(1).map(Vec::from)
}

/// Logs where the request was going, and no more of it.
fn refuse(room: &Room, head: &Head, refusal: &Refusal) -> String {
    let uri = Uri::try_from(&head.target).unwrap_or_default();
    let record = Record {
        method: Some(head.method.clone()).filter(|method| !method.is_empty()),
        scheme: Some(uri.scheme_str().unwrap_or("tcp").into()),
        host: uri.host().map(str::to_ascii_lowercase),
        port: uri.port_u16(),
        status: Some(refusal.status.as_u16()),
        ..room.journal.record(Kind::Connect)
    };
    room.journal.refuse(record, refusal);
    let challenge =
        if refusal.status == 407 { "proxy-authenticate: Basic realm=\"examroom\"\r\n" } else { "" };
    answer(&refusal.status.to_string(), "", challenge, &format!("{}\n", refusal.line()))
}

fn answer(status: &str, parameters: &str, headers: &str, body: &str) -> String {
    format!(
        "HTTP/1.1 {status}\r\n{headers}content-type: text/plain; {parameters}charset=utf-8\r\n\
         content-length: {}\r\nconnection: close\r\n\r\n{body}",
        body.len()
    )
}
