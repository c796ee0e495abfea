//! Loopback servers that count their connections and keep the requests that they got.

use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::crypto::ring;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

/// A status and a body.
pub(crate) struct Reply(pub(crate) u16, pub(crate) Vec<u8>);

pub(crate) struct Origin {
    pub(crate) address: SocketAddr,
    state: Arc<State>,
}

/// Gets a request's head and body, and writes the whole reply. An error closes the connection.
type Handler = dyn Fn(&str, Vec<u8>, &mut dyn Write) -> io::Result<()> + Send + Sync;

struct State {
    handle: Box<Handler>,
    connections: AtomicUsize,
    heads: Mutex<Vec<String>>,
    closed: AtomicBool,
}

pub(super) struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Reply {
    /// Answers every path with `text`.
    pub(crate) fn always(text: &str) -> impl Fn(&str) -> Self + Send + Sync + 'static {
        let text = text.to_owned();
        move |_| Self(200, text.clone().into())
    }

    /// Answers with the files of a folder, and a folder's `index.html`.
    pub(crate) fn files(root: String) -> impl Fn(&str) -> Self + Send + Sync + 'static {
        move |path| {
            let file =
                fs::read(format!("{root}{path}")).or_else(|_| fs::read(format!("{root}{path}/index.html")));
            file.map_or(Self(404, Vec::new()), |body| Self(200, body))
        }
    }
}

impl Origin {
    /// A plain HTTP origin. `serve` gets each request's path.
    pub(crate) fn http(serve: impl Fn(&str) -> Reply + Send + Sync + 'static) -> Self {
        Self::start(None, serve)
    }

    pub(super) fn start(
        tls: Option<Arc<ServerConfig>>,
        serve: impl Fn(&str) -> Reply + Send + Sync + 'static,
    ) -> Self {
        Self::handling(tls, move |head, _, out| {
            let Reply(status, body) = serve(head.split([' ', '?']).nth(1).unwrap());
            let kind = if body.starts_with(b"<!DOCTYPE html>") { "text/html" } else { "text/plain" };
            let length = body.len();
            let mut reply = format!(
                "HTTP/1.1 {status} Reply\r\ncontent-type: {kind}\r\ncontent-length: {length}\r\n\r\n"
            )
            .into_bytes();
            if !head.starts_with("HEAD ") {
                reply.extend(body);
            }
            out.write_all(&reply)
        })
    }

    pub(crate) fn handling(
        tls: Option<Arc<ServerConfig>>,
        handle: impl Fn(&str, Vec<u8>, &mut dyn Write) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = Arc::new(State {
            handle: Box::new(handle),
            connections: 0.into(),
            heads: Mutex::default(),
            closed: false.into(),
        });
        let origin = Self { address: listener.local_addr().unwrap(), state: Arc::clone(&state) };
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                if state.closed.load(Ordering::SeqCst) {
                    return;
                }
                state.connections.fetch_add(1, Ordering::SeqCst);
                let _ = stream.set_nodelay(true);
                let (state, tls) = (Arc::clone(&state), tls.clone());
                thread::spawn(move || match tls {
                    Some(tls) => {
                        state.converse(StreamOwned::new(ServerConnection::new(tls).unwrap(), stream))
                    }
                    None => state.converse(stream),
                });
            }
        });
        origin
    }

    /// A policy's rule that allows `host` and leads it here. More keys of the rule may follow.
    pub(crate) fn rule(&self, host: &str) -> String {
        format!("[[network.allow]]\nhost = \"{host}\"\nupstream = \"{}\"\n", self.address)
    }

    /// A policy's rule for a Maven repository at `url`, which is served from here.
    pub(crate) fn registry(&self, url: &str) -> String {
        format!("[[network.registry]]\nkind = \"maven\"\nurl = \"{url}\"\nupstream = \"{}\"\n", self.address)
    }

    pub(crate) fn connections(&self) -> usize {
        self.state.connections.load(Ordering::SeqCst)
    }

    /// Each request's line and headers, as they arrived.
    pub(crate) fn heads(&self) -> Vec<String> {
        self.state.heads.lock().unwrap().clone()
    }

    /// Each request's method and target, as in `GET /a?b`.
    pub(crate) fn requests(&self) -> Vec<String> {
        self.heads().iter().map(|head| head.split(" HTTP/").next().unwrap().to_owned()).collect()
    }
}

impl Drop for Origin {
    fn drop(&mut self) {
        self.state.closed.store(true, Ordering::SeqCst);
        let _ = TcpStream::connect(self.address);
    }
}

impl State {
    fn converse(&self, stream: impl Read + Write) -> io::Result<()> {
        let mut stream = BufReader::new(stream);
        loop {
            let mut head = String::new();
            while !head.ends_with("\r\n\r\n") {
                if stream.read_line(&mut head)? == 0 {
                    return Ok(());
                }
            }
            self.heads.lock().unwrap().push(head.clone());
            let body = read_body(&head, &mut stream)?;
            (self.handle)(&head, body, stream.get_mut())?;
            stream.get_mut().flush()?;
        }
    }
}

fn read_body(head: &str, stream: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut headers = [httparse::EMPTY_HEADER; 100];
    let mut request = httparse::Request::new(&mut headers);
    request.parse(head.as_bytes()).map_err(io::Error::other)?;
    let header = |name| request.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name));
    let mut body = Vec::new();
    if header("transfer-encoding").is_none() {
        let length =
            header("content-length").and_then(|header| str::from_utf8(header.value).ok()?.parse().ok());
        stream.by_ref().take(length.unwrap_or(0)).read_to_end(&mut body)?;
        return Ok(body);
    }
    loop {
        let mut line = String::new();
        stream.read_line(&mut line)?;
        let size = u64::from_str_radix(line.trim(), 16).map_err(io::Error::other)?;
        stream.by_ref().take(size).read_to_end(&mut body)?;
        stream.read_line(&mut line)?;
        if size == 0 {
            return Ok(body);
        }
    }
}

impl Authority {
    pub(super) fn new() -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "Authority of the test's origins");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub(super) fn pem(&self) -> String {
        self.0.pem()
    }

    pub(super) fn server(&self, host: &str) -> Arc<ServerConfig> {
        let key = KeyPair::generate().unwrap();
        let leaf = CertificateParams::new([host.to_owned()]).unwrap().signed_by(&key, &self.0).unwrap();
        let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
        #[expect(deprecated, reason = "the proxy uses the same provider")]
        let builder = ServerConfig::builder_with_provider(ring::default_provider().into());
        let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        Arc::new(builder.with_single_cert(vec![leaf.into()], key).unwrap())
    }
}
