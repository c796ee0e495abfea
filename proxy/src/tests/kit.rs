//! A proxy on loopback, with a stand-in for the kernel's redirect and for the outside resolver.

use std::collections::VecDeque;
use std::io::{self, BufReader};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use examroom_policies::{Policy, RegistryUrl};
use hickory_proto::op::{Message, Query};
use hickory_proto::rr::{Name, RData, RecordType};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use tempfile::TempDir;

use super::origin::{Origin, PUBLIC_CA, Wire, read_body, read_head, say};
use crate::room::Surroundings;
use crate::upstream::{Network, trusting};
use crate::{
    AuditLog, Authority, Kind, Listeners, Proxy, ProxyConfig, Record, Store, Traffic, read_audit,
    verify_audit,
};

/// Turns a hang into a failure.
pub(super) const PATIENCE: Duration = Duration::from_secs(20);

/// The value of the operator's one variable, `KEY`.
pub(super) const SECRET: &str = "s3cr3t/Of+the_operator-0123456789";

#[derive(Default)]
pub(super) struct Setup {
    pub(super) rules: String,
    pub(super) store: Option<Store>,
    pub(super) offline: bool,
    /// Go's checksum database, which is not a policy's to name.
    pub(super) checksums: Option<(String, RegistryUrl)>,
    pub(super) scanner: Option<Arc<examroom_leaks::Scanner>>,
    pub(super) audit: Option<AuditLog>,
    pub(super) origin_timeout: Option<Duration>,
    pub(super) client_timeout: Option<Duration>,
    pub(super) max_connections: Option<usize>,
    /// The outside resolver's answers, in turn. After the last, no name exists.
    pub(super) answers: Vec<Vec<IpAddr>>,
}

pub(super) struct Rig {
    proxy: Proxy,
    pub(super) authority: Arc<Authority>,
    pub(super) tcp: SocketAddr,
    pub(super) dns: SocketAddr,
    pub(super) tap: SocketAddr,
    pub(super) folder: TempDir,
    audit: AuditLog,
    redirects: Arc<Mutex<VecDeque<Option<SocketAddr>>>>,
    resolved: Arc<Mutex<Vec<String>>>,
}

pub(super) struct Outcome {
    pub(super) records: Vec<Record>,
    pub(super) traffic: Traffic,
    /// What the outside resolver was asked.
    pub(super) resolved: Vec<String>,
}

#[derive(Debug)]
pub(super) struct Answer {
    pub(super) status: u16,
    pub(super) head: String,
    pub(super) body: Option<String>,
}

impl Setup {
    pub(super) fn start(self) -> Rig {
        let folder = TempDir::new().unwrap();
        let audit =
            self.audit.unwrap_or_else(|| AuditLog::create(folder.path().join("audit.jsonl")).unwrap());
        let authority = Arc::new(Authority::generate().unwrap());
        let policy = folder.path().join("p.toml");
        std::fs::write(&policy, format!("version = 1\n{}", self.rules)).unwrap();
        let mut policy = Policy::load(&[policy.display().to_string()], &[]).unwrap();
        policy.network.registries.iter_mut().for_each(|rule| rule.checksums.clone_from(&self.checksums));
        let config = ProxyConfig {
            gateway: Default::default(),
            policy: Arc::new(policy),
            authority: authority.clone(),
            audit: audit.clone(),
            room: "agent".into(),
            store: self.store,
            offline: self.offline,
            scanner: self.scanner,
        };

        let redirects = Arc::new(Mutex::new(VecDeque::new()));
        let resolved = Arc::new(Mutex::new(Vec::new()));
        let (queue, asked, answers) =
            (redirects.clone(), resolved.clone(), Mutex::new(self.answers.into_iter()));
        let system = Surroundings::system().original_destination;
        let surroundings = Surroundings {
            network: Network {
                resolve: Arc::new(move |name| {
                    asked.lock().unwrap().push(name.to_owned());
                    answers.lock().unwrap().next().ok_or_else(|| io::Error::other("no such name"))
                }),
                trust: Arc::new(OnceLock::from(Ok(trust(&PUBLIC_CA)))),
            },
            original_destination: Box::new(move |stream| {
                queue.lock().unwrap().pop_front().flatten().or_else(|| system(stream))
            }),
            variables: Box::new(|name| (name == "KEY").then(|| SECRET.to_owned())),
            max_connections: self.max_connections.unwrap_or(256),
            client_timeout: self.client_timeout.unwrap_or(PATIENCE),
            origin_timeout: self.origin_timeout.unwrap_or(PATIENCE),
        };

        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let [resolver, copies] = [(); 2].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap());
        let [tcp, dns, tap] =
            [listener.local_addr(), resolver.local_addr(), copies.local_addr()].map(Result::unwrap);
        let listeners = Listeners {
            tcp: vec![listener],
            dns: vec![resolver],
            udp_taps: vec![copies.into()],
            processes: None,
        };
        let proxy = Proxy::start_in(config, listeners, surroundings).unwrap();
        Rig { proxy, authority, tcp, dns, tap, folder, audit, redirects, resolved }
    }
}

impl Rig {
    pub(super) fn new(rules: impl Into<String>) -> Rig {
        Setup { rules: rules.into(), ..Setup::default() }.start()
    }

    /// Connects to the listener, which is told that the client asked for `original`.
    pub(super) fn dial(&self, original: Option<SocketAddr>) -> TcpStream {
        self.redirects.lock().unwrap().push_back(original);
        let stream = TcpStream::connect(self.tcp).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream
    }

    /// One request as an explicit proxy client.
    pub(super) fn explicit(&self, raw: &str) -> Answer {
        ask(&mut wire(self.dial(None)), raw)
    }

    /// As a client in a room: look the name up, and connect to the answer.
    pub(super) fn captured(&self, name: &str, port: u16) -> TcpStream {
        self.dial(Some((self.address_of(name), port).into()))
    }

    pub(super) fn http(&self, name: &str) -> Wire {
        wire(self.captured(name, 80))
    }

    pub(super) fn https(&self, name: &str) -> Wire {
        secure(self.captured(name, 443), name, &self.authority)
    }

    pub(super) fn fetch(&self, name: &str, path: &str) -> Answer {
        ask(&mut self.https(name), &get(name, path))
    }

    pub(super) fn address_of(&self, name: &str) -> Ipv4Addr {
        match self.send_dns(&query(name, RecordType::A)).answers[0].data {
            RData::A(address) => address.0,
            ref other => panic!("{other:?}"),
        }
    }

    pub(super) fn send_dns(&self, bytes: &[u8]) -> Message {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.send_to(bytes, self.dns).unwrap();
        let mut reply = [0; 1024];
        let length = socket.recv(&mut reply).unwrap();
        Message::from_vec(&reply[..length]).unwrap()
    }

    /// Waits until the running proxy has logged a record with this reason.
    pub(super) fn await_reason(&self, reason: &str) {
        let deadline = std::time::Instant::now() + PATIENCE;
        let path = self.folder.path().join("audit.jsonl");
        while !read_audit(&path).unwrap().flatten().any(|record| record.reason == reason) {
            assert!(std::time::Instant::now() < deadline, "no record of {reason}");
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    /// Stops the proxy and checks the chain.
    pub(super) fn stop(self) -> Outcome {
        let traffic = self.proxy.stop();
        let path = self.folder.path().join("audit.jsonl");
        verify_audit(&path, &self.audit.finish().unwrap()).unwrap();
        let records: Vec<Record> = read_audit(&path).unwrap().map(Result::unwrap).collect();
        assert!(records.iter().all(|record| record.reason != "drain_time"));
        Outcome { records, traffic, resolved: self.resolved.lock().unwrap().clone() }
    }
}

impl Outcome {
    pub(super) fn of(&self, kind: Kind) -> Vec<&Record> {
        self.records.iter().filter(|record| record.kind == kind).collect()
    }

    /// `decision reason url` for each record of a kind.
    pub(super) fn lines(&self, kind: Kind) -> Vec<String> {
        let line =
            |r: &&Record| format!("{} {} {}", r.decision.as_str(), r.reason, r.url().unwrap_or_default());
        self.of(kind).iter().map(line).collect()
    }

    pub(super) fn reasons(&self, kind: Kind) -> Vec<&str> {
        self.of(kind).iter().map(|record| record.reason.as_str()).collect()
    }
}

pub(super) fn allow(host: &str, origin: &Origin) -> String {
    format!("[[network.allow]]\nhost = \"{host}\"\nupstream = \"{}\"\n", origin.address)
}

pub(super) const INJECT: &str =
    "inject = { header = 'Authorization', value = 'Bearer {}', from_env = 'KEY' }\n";

pub(super) fn last_words(mut stream: impl io::Read) -> String {
    let mut bytes = Vec::new();
    // A reset ends it as well.
    let _ = stream.read_to_end(&mut bytes);
    String::from_utf8_lossy(&bytes).into_owned()
}

pub(super) fn get(host: &str, path: &str) -> String {
    format!("GET {path} HTTP/1.1\r\nHost: {host}\r\n\r\n")
}

pub(super) fn query(name: &str, kind: RecordType) -> Vec<u8> {
    let mut message = Message::query();
    message.add_query(Query::query(Name::from_labels(name.split('.').map(str::as_bytes)).unwrap(), kind));
    message.to_vec().unwrap()
}

pub(super) fn wire(stream: TcpStream) -> Wire {
    BufReader::new(Box::new(stream))
}

pub(super) fn secure(stream: TcpStream, name: &str, trusted: &Authority) -> Wire {
    let tls = ClientConnection::new(trust(trusted), ServerName::try_from(name.to_owned()).unwrap()).unwrap();
    BufReader::new(Box::new(StreamOwned::new(tls, stream)))
}

pub(super) fn ask(wire: &mut Wire, raw: &str) -> Answer {
    say(wire, raw);
    let head = read_head(wire).unwrap_or_else(|| panic!("no answer to {:?}", &raw[..raw.len().min(200)]));
    let body = if raw.starts_with("HEAD ") { None } else { read_body(&head, wire) };
    Answer { status: head[9..12].parse().unwrap(), head, body }
}

pub(super) fn trust(authority: &Authority) -> Arc<ClientConfig> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(authority.certificate_pem().as_bytes()).unwrap()).unwrap();
    trusting(roots).unwrap()
}
