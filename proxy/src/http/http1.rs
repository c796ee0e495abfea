//! The HTTP/1 server that a room talks to.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};

use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::body::Reply;
use super::{MAX_BUFFER, MAX_HEAD, answer, exchange, target};
use crate::client::Client;
use crate::connection::Connection;
use crate::entry::Entry;
use crate::error::describe;
use crate::refusal::{Cause, Refusal};
use crate::relay::Relay;
use crate::room::Destination;
use crate::sniff::{Protocol, classify};
use crate::{Kind, lock};

/// How much of a request's start is kept, in case the parser rejects it.
const TAPE: usize = 4096;

/// Serves requests until the connection ends, or until CONNECT makes it a tunnel to somewhere.
pub(crate) async fn serve(connection: &Connection, client: Client) -> Option<(Destination, Client)> {
    let progress = Arc::new(Mutex::new(Progress::default()));
    let service = service_fn(|request| start(connection, &progress, request));
    let taped = Taped { client, progress: progress.clone(), tape: Vec::new(), answered: false };
    let mut server = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(connection.room.client_timeout)
        .max_buf_size(MAX_BUFFER)
        .max_header_size(MAX_HEAD)
        // Scripts often close their sending side and then wait for the answer. Under TLS, that is leaving.
        .half_close(!connection.tls)
        .serve_connection(TokioIo::new(taped), service);
    let outcome = std::future::poll_fn(|cx| server.poll_without_shutdown(cx)).await;

    let parts = server.into_parts();
    let Taped { mut client, tape, .. } = parts.io.into_inner();
    let Progress { parsed, tunnel, websocket } = std::mem::take(&mut *lock(&progress));
    if let Some((relay, entry)) = websocket.filter(|_| outcome.is_ok()).map(|boxed| *boxed) {
        client.put_back(&parts.read_buf);
        Box::pin(relay.run(client, entry, &connection.gone)).await;
        return None;
    }
    if let (Ok(()), Some(destination)) = (&outcome, tunnel.clone()) {
        client.put_back(&parts.read_buf);
        return Some((destination, client));
    }
    if tunnel.is_some() {
        Connection { destination: tunnel, ..connection.clone() }.log_unused();
    }
    let error = outcome.err();
    let mut unserved: &[u8] = if parsed { &parts.read_buf } else { &tape };
    log_unserved(connection, unserved, error.as_ref());
    while let Some(end) = unserved.windows(4).position(|four| four == b"\r\n\r\n") {
        unserved = &unserved[end + 4..];
        log_unserved(connection, unserved, None);
    }
    if !connection.gone.is_cancelled() {
        client.close("").await;
    }
    None
}

#[derive(Default)]
struct Progress {
    /// Whether the request on the tape reached [`start`].
    parsed: bool,
    tunnel: Option<Destination>,
    websocket: Option<Box<(Relay, Entry)>>,
}

/// Takes the request at once: the future may be dropped before it is ever polled.
fn start<'a>(
    connection: &'a Connection,
    progress: &'a Mutex<Progress>,
    request: Request<Incoming>,
) -> Pin<Box<dyn Future<Output = io::Result<Response<Reply>>> + Send + 'a>> {
    lock(progress).parsed = true;
    if request.method() == Method::CONNECT {
        return Box::pin(std::future::ready(Ok(connect(connection, progress, &request))));
    }
    let exchange = exchange::start(connection, request);
    Box::pin(async move {
        let (response, websocket) = exchange.await?;
        if websocket.is_some() {
            lock(progress).websocket = websocket;
        }
        Ok(response)
    })
}

fn connect(
    connection: &Connection,
    progress: &Mutex<Progress>,
    request: &Request<Incoming>,
) -> Response<Reply> {
    let mut record = connection.record(Kind::Http, connection.scheme());
    match target::tunnel(connection, request, &mut record) {
        // What is then said in the tunnel is judged and logged, as on a captured connection.
        Ok(destination) => {
            lock(progress).tunnel = Some(destination);
            Response::new(Reply::text(String::new()))
        }
        Err(refusal) => answer::halted(Entry::new(connection.room.clone(), record), &refusal.into(), false),
    }
}

/// Logs a request that never reached [`start`]: malformed, cut short, or queued behind the last.
fn log_unserved(connection: &Connection, bytes: &[u8], error: Option<&hyper::Error>) {
    let is_malformed = error.is_some_and(hyper::Error::is_parse);
    let bytes = bytes.trim_ascii_start();
    let is_request = match classify(bytes) {
        Some(protocol) => protocol == Protocol::Http,
        // A request line with no end. Without an error, it is the unread rest of a body.
        None => error.is_some() && bytes.contains(&b' '),
    };
    if !is_malformed && !is_request {
        return;
    }
    let mut record = connection.record(Kind::Http, connection.scheme());
    target::salvage(bytes, &mut record);
    let why = match error {
        Some(error) if is_malformed => describe(error),
        _ => "the connection ended before this request was read".to_owned(),
    };
    connection.room.journal.refuse(record, &Refusal::new(Cause::BadRequest, why));
}

/// Keeps the first bytes that follow each answer, since hyper discards a head that it rejects.
struct Taped {
    client: Client,
    progress: Arc<Mutex<Progress>>,
    tape: Vec<u8>,
    answered: bool,
}

impl AsyncRead for Taped {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context, buf: &mut ReadBuf) -> Poll<io::Result<()>> {
        let before = buf.filled().len();
        ready!(Pin::new(&mut self.client).poll_read(cx, buf))?;
        let new = &buf.filled()[before..];
        if !new.is_empty() && std::mem::take(&mut self.answered) {
            self.tape.clear();
            lock(&self.progress).parsed = false;
        }
        let room = TAPE - self.tape.len();
        self.tape.extend_from_slice(&new[..new.len().min(room)]);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Taped {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context, buf: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(buf)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        bufs: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        self.answered = true;
        Pin::new(&mut self.client).poll_write_vectored(cx, bufs)
    }

    fn is_write_vectored(&self) -> bool {
        self.client.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.client).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.client).poll_shutdown(cx)
    }
}
