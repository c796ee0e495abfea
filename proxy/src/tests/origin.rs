//! A scripted origin that keeps the bytes it was sent.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex};

use examroom_policies::Host;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::Authority;

/// Signs the origins' certificates. The proxy under test trusts it, and rooms do not.
pub(super) static PUBLIC_CA: LazyLock<Authority> = LazyLock::new(|| Authority::generate().unwrap());

pub(super) trait Duplex: Read + Write + Send {}

impl<T: Read + Write + Send> Duplex for T {}

pub(super) type Wire = BufReader<Box<dyn Duplex>>;

/// Answers a request's head, and says whether to keep the connection.
pub(super) trait Script: Fn(&str, &mut Wire) -> bool + Send + Sync + 'static {}

impl<T: Fn(&str, &mut Wire) -> bool + Send + Sync + 'static> Script for T {}

pub(super) struct Origin {
    pub(super) address: SocketAddr,
    seen: Arc<Seen>,
}

#[derive(Default)]
struct Seen {
    connections: AtomicUsize,
    heads: Mutex<Vec<String>>,
    closed: AtomicBool,
}

impl Origin {
    pub(super) fn plain(script: impl Script) -> Origin {
        Origin::at("127.0.0.1:0", None, script)
    }

    pub(super) fn tls(name: &str, script: impl Script) -> Origin {
        Origin::at("127.0.0.1:0", Some((&PUBLIC_CA, name)), script)
    }

    pub(super) fn at(address: &str, tls: Option<(&Authority, &str)>, script: impl Script) -> Origin {
        let listener = TcpListener::bind(address).unwrap();
        let origin = Origin { address: listener.local_addr().unwrap(), seen: Arc::default() };
        let tls = tls.map(|(authority, name)| speaking(authority, name, "http/1.1"));
        let (seen, script) = (origin.seen.clone(), Arc::new(script));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !seen.closed.load(Ordering::SeqCst)) {
                seen.connections.fetch_add(1, Ordering::SeqCst);
                let mut wire: Wire = BufReader::new(match tls.clone() {
                    Some(tls) => Box::new(StreamOwned::new(ServerConnection::new(tls).unwrap(), stream)),
                    None => Box::new(stream),
                });
                let (seen, script) = (seen.clone(), script.clone());
                std::thread::spawn(move || {
                    while let Some(head) = read_head(&mut wire) {
                        seen.heads.lock().unwrap().push(head.clone());
                        if !script(&head, &mut wire) {
                            break;
                        }
                    }
                });
            }
        });
        origin
    }

    pub(super) fn connections(&self) -> usize {
        self.seen.connections.load(Ordering::SeqCst)
    }

    pub(super) fn heads(&self) -> Vec<String> {
        self.seen.heads.lock().unwrap().clone()
    }

    pub(super) fn request_lines(&self) -> Vec<String> {
        self.heads().iter().map(|head| head.lines().next().unwrap().to_owned()).collect()
    }
}

impl Drop for Origin {
    fn drop(&mut self) {
        self.seen.closed.store(true, Ordering::SeqCst);
        let _ = TcpStream::connect(self.address);
    }
}

/// An origin's TLS, with one protocol on offer.
pub(super) fn speaking(authority: &Authority, name: &str, protocol: &str) -> Arc<ServerConfig> {
    let mut config = Arc::unwrap_or_clone(authority.server_config(&Host::parse(name).unwrap()).unwrap());
    config.alpn_protocols = vec![protocol.into()];
    Arc::new(config)
}

/// Answers every request with `body`.
pub(super) fn serving(body: &str) -> impl Script + use<> {
    let body = body.to_owned();
    move |head: &str, wire: &mut Wire| {
        read_body(head, wire);
        let shown = if head.starts_with("HEAD ") { "" } else { &body };
        let length = body.len();
        say(
            wire,
            &format!("HTTP/1.1 200 OK\r\ncontent-length: {length}\r\nx-checksum-sha1: abc\r\n\r\n{shown}"),
        )
    }
}

/// Answers with exactly these bytes, and closes.
pub(super) fn replying(raw: &'static str) -> impl Script {
    move |_: &str, wire: &mut Wire| {
        say(wire, raw);
        false
    }
}

pub(super) fn say(wire: &mut Wire, text: &str) -> bool {
    send(wire, text.as_bytes())
}

pub(super) fn send(wire: &mut Wire, bytes: &[u8]) -> bool {
    wire.get_mut().write_all(bytes).and_then(|()| wire.get_mut().flush()).is_ok()
}

pub(super) fn read_head(wire: &mut Wire) -> Option<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        wire.read_line(&mut head).ok().filter(|length| *length > 0)?;
    }
    Some(head)
}

pub(super) fn header<'a>(head: &'a str, name: &str) -> Option<&'a str> {
    head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
}

/// None if the body is cut short.
pub(super) fn read_body(head: &str, wire: &mut Wire) -> Option<String> {
    if header(head, "transfer-encoding").is_none() {
        return read_text(wire, header(head, "content-length").map_or(0, |length| length.parse().unwrap()));
    }
    let mut body = String::new();
    loop {
        match read_chunk(wire)? {
            chunk if chunk.is_empty() => return Some(body),
            chunk => body.push_str(&chunk),
        }
    }
}

pub(super) fn read_chunk(wire: &mut Wire) -> Option<String> {
    let mut size = String::new();
    wire.read_line(&mut size).ok()?;
    let chunk = read_text(wire, usize::from_str_radix(size.trim(), 16).ok()?)?;
    read_text(wire, 2).map(|_| chunk)
}

pub(super) fn read_text(wire: &mut Wire, length: usize) -> Option<String> {
    let mut bytes = vec![0; length];
    wire.read_exact(&mut bytes).ok()?;
    String::from_utf8(bytes).ok()
}
