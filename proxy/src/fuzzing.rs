//! The checks of the fuzz target `wire`. Tests build them too, so that they keep up with the code.
//!
//! The room is offline and its resolver knows no name, so nothing is dialled.

#![allow(clippy::unwrap_used)]

use std::io::Cursor;
use std::net::Ipv6Addr;
use std::sync::{Arc, LazyLock};

use examroom_policies::{Host, Policy};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::client::Client;
use crate::connection::Connection;
use crate::room::{Destination, Room, Surroundings};
use crate::secret::{GrpcFrames, Masker, WebSocketFrames};
use crate::{AuditLog, Authority, Decision, ProxyConfig, Record, dns, standalone, udp};

const SECRET: &str = "s3cret";
const POLICY: &str = r#"
version = 1
network.allow = [
    { host = "open.test", paths = ["/open/**"], inject = { header = "X-Key", from_env = "KEY" } },
    { host = "a.test", tunnel = "tls" },
]
"#;

struct Rig {
    room: Arc<Room>,
    runtime: Runtime,
}

static RIG: LazyLock<Rig> = LazyLock::new(|| {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("policy.toml");
    std::fs::write(&file, POLICY).unwrap();
    let config = ProxyConfig {
        gateway: Default::default(),
        policy: Arc::new(Policy::load(&[file.to_str().unwrap().into()], &[]).unwrap()),
        authority: Arc::new(Authority::generate().unwrap()),
        audit: AuditLog::create(folder.path().join("audit.jsonl")).unwrap(),
        room: "agent".into(),
        store: None,
        offline: true,
        scanner: None,
    };
    let mut surroundings =
        Surroundings { variables: Box::new(|_| Some(SECRET.into())), ..Surroundings::system() };
    surroundings.network.resolve = Arc::new(|_| unreachable!("an offline room looked a name up"));
    let room = Arc::new(Room::new(config, surroundings, None).unwrap());
    room.journal.observe(Box::new(check_record));
    // The folder goes now, and the open log with the process.
    Rig { room, runtime: tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap() }
});

/// Gives `bytes` to each parser that a room or an origin can reach.
pub fn wire(bytes: &[u8]) {
    let Rig { room, runtime, .. } = &*RIG;
    if let Some(reply) = dns::answer(room, bytes, None) {
        assert!(reply.len() <= 512 && reply[..2] == bytes[..2]);
    }
    udp::log(room, bytes, None);
    udp::log(room, bytes, Some(Ipv6Addr::LOCALHOST));
    let _ = standalone::parse_head(bytes);

    // As a proxy client, and as if captured on the way to a web server, a tunnel and a resolver.
    for to in [None, Some(("open.test", 443)), Some(("a.test", 443)), Some(("a.test", dns::PORT))] {
        let mut connection = Connection::new(room);
        connection.destination =
            to.map(|(host, port)| Destination { host: Host::parse(host).unwrap(), port });
        let client = Client::new(tokio::io::join(Cursor::new(bytes.to_vec()), tokio::io::sink()));
        runtime.block_on(async {
            connection.serve(client).await;
            tokio::task::yield_now().await;
        });
    }
    check_replies(room, bytes);
}

/// Only what a rule covers gets as far as being refused for `offline`, and no secret is logged.
fn check_record(record: &Record) {
    let (host, path) = (record.host.as_deref(), record.path.as_deref());
    if record.reason == "offline" && record.method.is_some() && host != Some("a.test") {
        assert!(
            host == Some("open.test") && format!("{}/", path.unwrap()).starts_with("/open/"),
            "{record:?}"
        );
    }
    assert!(record.decision == Decision::Deny || record.bytes.is_none(), "{record:?}");
    let texts = [&record.host, &record.path, &record.query, &record.detail];
    assert!(texts.into_iter().flatten().all(|text| !text.contains(SECRET)), "{record:?}");
}

/// However a reply is cut into pieces, the same bytes are covered.
fn check_replies(room: &Room, bytes: &[u8]) {
    let masker = || Masker::new(room.secrets.injected.clone().unwrap());
    let pieces = || bytes.chunks(usize::from(bytes.last().copied().unwrap_or(0) % 8) + 1);
    let (mut whole, mut cut) = (masker(), masker());
    let mut covered: Vec<u8> = pieces().flat_map(|piece| cut.push(piece, false)).collect();
    covered.extend(cut.push(&[], true));
    assert_eq!(covered, whole.push(bytes, true));
    assert!(!covered.windows(SECRET.len()).any(|window| window == SECRET.as_bytes()));

    let mut messages = GrpcFrames::default();
    let ends = pieces().fold(true, |_, piece| messages.advance(piece));
    assert_eq!(ends, GrpcFrames::default().advance(bytes));
    let mut frames = WebSocketFrames::new(masker());
    let is_readable = pieces().all(|piece| frames.push(piece).is_some());
    assert_eq!(is_readable, WebSocketFrames::new(masker()).push(bytes).is_some());
}

#[test]
fn every_prefix_of_the_seeds_passes() {
    let seeds = Vec::from_iter(
        std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../fuzz/seeds/wire")).unwrap(),
    );
    assert!(!seeds.is_empty());
    for seed in seeds {
        let bytes = std::fs::read(seed.unwrap().path()).unwrap();
        (0..=bytes.len()).for_each(|length| wire(&bytes[..length]));
    }
}
