//! An HTTP/2 client and origin, for tests that are otherwise blocking.

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, LazyLock, Mutex};

use bytes::Bytes;
use h2::RecvStream;
use h2::client::SendRequest;
use hyper::http::request::Parts;
use hyper::{HeaderMap, Request, Response};
use tokio::runtime::Runtime;
use tokio_rustls::{TlsAcceptor, TlsConnector};

use super::kit::{PATIENCE, Rig, trust};
use super::origin::{PUBLIC_CA, speaking};
use crate::client::Client;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

pub(super) fn wait<T>(future: impl Future<Output = T>) -> T {
    RUNTIME.block_on(async { tokio::time::timeout(PATIENCE, future).await.unwrap() })
}

/// Speaks only HTTP/2. It sends back each request's headers, each piece of its body, and its trailers.
/// A request for `/reset/N` is reset with that code.
pub(super) struct Mirror {
    pub(super) address: SocketAddr,
    /// The requests of each connection.
    seen: Arc<Mutex<Vec<Vec<Parts>>>>,
}

impl Mirror {
    pub(super) fn start(tls_name: Option<&str>) -> Mirror {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let mirror = Mirror { address: listener.local_addr().unwrap(), seen: Arc::default() };
        let tls = tls_name.map(|name| TlsAcceptor::from(speaking(&PUBLIC_CA, name, "h2")));
        let seen = mirror.seen.clone();
        RUNTIME.spawn(async move {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            while let Ok((stream, _)) = listener.accept().await {
                stream.set_nodelay(true).unwrap();
                tokio::spawn(converse(stream, tls.clone(), seen.clone()));
            }
        });
        mirror
    }

    pub(super) fn rule(&self, host: &str) -> String {
        format!("[[network.allow]]\nhost = \"{host}\"\nupstream = \"{}\"\n", self.address)
    }

    pub(super) fn connections(&self) -> usize {
        self.seen.lock().unwrap().len()
    }

    pub(super) fn requests(&self) -> Vec<Parts> {
        self.seen.lock().unwrap().concat()
    }
}

async fn converse(
    stream: tokio::net::TcpStream,
    tls: Option<TlsAcceptor>,
    seen: Arc<Mutex<Vec<Vec<Parts>>>>,
) -> Option<()> {
    let stream = match tls {
        Some(tls) => Client::new(tls.accept(stream).await.ok()?),
        None => Client::new(stream),
    };
    let mut connection = h2::server::handshake(stream).await.ok()?;
    let index = {
        let mut seen = seen.lock().unwrap();
        seen.push(Vec::new());
        seen.len() - 1
    };
    loop {
        let (request, mut respond) = connection.accept().await?.ok()?;
        let (head, mut body) = request.into_parts();
        let mut response = Response::new(());
        *response.headers_mut() = head.headers.clone();
        response.headers_mut().remove("te");
        let mut trailers = HeaderMap::new();
        trailers.extend(
            head.headers
                .get("authorization")
                .map(|value| (hyper::header::HeaderName::from_static("x-late"), value.clone())),
        );
        trailers.insert("grpc-status", 0.into());
        let reset = head.uri.path().strip_prefix("/reset/").map(|code| code.parse::<u32>().unwrap());
        seen.lock().unwrap()[index].push(head);
        if let Some(code) = reset {
            respond.send_reset(code.into());
            continue;
        }
        tokio::spawn(async move {
            let mut reply = respond.send_response(response, false).ok()?;
            while let Some(piece) = next_piece(&mut body).await {
                reply.send_data(piece, false).ok()?;
            }
            trailers.extend(body.trailers().await.ok()?.unwrap_or_default());
            reply.send_trailers(trailers).ok()
        });
    }
}

pub(super) async fn next_piece(body: &mut RecvStream) -> Option<Bytes> {
    let piece = body.data().await?.ok()?;
    body.flow_control().release_capacity(piece.len()).ok()?;
    Some(piece)
}

/// One connection from a room.
#[derive(Clone)]
pub(super) struct Streams(SendRequest<Bytes>);

pub(super) struct Whole {
    pub(super) status: u16,
    pub(super) headers: HeaderMap,
    pub(super) body: Vec<u8>,
    pub(super) trailers: Option<HeaderMap>,
}

impl Streams {
    pub(super) fn https(rig: &Rig, name: &str) -> Streams {
        let connector = TlsConnector::from(trust(&rig.authority));
        let (stream, name) = (rig.captured(name, 443), name.to_owned().try_into().unwrap());
        wait(async {
            let stream = connector.with_alpn(vec![b"h2".into()]).connect(name, adopt(stream)).await.unwrap();
            assert_eq!(stream.get_ref().1.alpn_protocol(), Some(&b"h2"[..]));
            Streams::over(Client::new(stream)).await
        })
    }

    pub(super) fn http(rig: &Rig, name: &str) -> Streams {
        let stream = rig.captured(name, 80);
        wait(async { Streams::over(Client::new(adopt(stream))).await })
    }

    async fn over(stream: Client) -> Streams {
        let (sender, connection) = h2::client::handshake(stream).await.unwrap();
        tokio::spawn(connection);
        Streams(sender)
    }

    pub(super) fn open(
        &self,
        request: Request<()>,
        is_whole: bool,
    ) -> (h2::client::ResponseFuture, h2::SendStream<Bytes>) {
        wait(self.0.clone().ready()).unwrap().send_request(request, is_whole).unwrap()
    }

    /// None if the stream is reset.
    pub(super) fn ask(&self, request: Request<()>, body: &[u8]) -> Option<Whole> {
        let (response, mut upload) = self.open(request, body.is_empty());
        if !body.is_empty() {
            // A refusal may have come first.
            let _ = upload.send_data(Bytes::copy_from_slice(body), true);
        }
        wait(whole(response))
    }

    pub(super) fn get(&self, url: &str) -> Whole {
        self.ask(Request::get(url).body(()).unwrap(), b"").unwrap()
    }
}

pub(super) async fn whole(response: h2::client::ResponseFuture) -> Option<Whole> {
    let (head, mut stream) = response.await.ok()?.into_parts();
    let mut body = Vec::new();
    while let Some(piece) = next_piece(&mut stream).await {
        body.extend(piece);
    }
    Some(Whole {
        status: head.status.as_u16(),
        headers: head.headers,
        body,
        trailers: stream.trailers().await.ok()?,
    })
}

fn adopt(stream: TcpStream) -> tokio::net::TcpStream {
    stream.set_nonblocking(true).unwrap();
    stream.set_nodelay(true).unwrap();
    tokio::net::TcpStream::from_std(stream).unwrap()
}
