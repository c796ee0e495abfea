//! What passes unread: raw TCP, untouched TLS, and WebSockets.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener};

use super::kit::{Rig, Setup, allow, ask, get, last_words, secure, wire};
use super::origin::{Origin, PUBLIC_CA, Wire, header, read_text, say, serving};
use crate::Kind;

const UPGRADE: &str =
    "a.test\r\nConnection: keep-alive, Upgrade\r\nUpgrade: WebSocket\r\nSec-WebSocket-Key: k";

/// A rule for a server that greets, and answers once the client has closed its side.
fn greeter() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut heard = Vec::new();
            let _ = stream.write_all(b"hi").and_then(|()| stream.read_to_end(&mut heard));
            let _ = stream.write_all(&heard);
        }
    });
    format!("[[network.allow]]\nhost = 'db.test'\nports = [5432]\ntunnel = 'tcp'\nupstream = '{address}'\n")
}

#[test]
fn raw_tcp_reaches_its_named_port_and_the_record_says_what_was_unseen() {
    let (rig, sent) = (Rig::new(greeter()), "0123456789".repeat(50_000));
    for explicit in [false, true] {
        let stream = if explicit { rig.dial(None) } else { rig.captured("db.test", 5432) };
        let mut client = wire(stream.try_clone().unwrap());
        assert!(!explicit || ask(&mut client, "CONNECT db.test:5432 HTTP/1.1\r\n\r\n").status == 200);
        assert_eq!(read_text(&mut client, 2).unwrap(), "hi");
        say(&mut client, &sent);
        stream.shutdown(Shutdown::Write).unwrap();
        assert!(last_words(client) == sent);
    }
    assert!(last_words(rig.captured("db.test", 5433)).contains("port_not_allowed"));

    let outcome = rig.stop();
    let record = outcome.of(Kind::Connect).into_iter().find(|record| record.bytes.is_some()).unwrap();
    assert_eq!(
        (record.bytes_up, record.bytes, record.unseen.join(",")),
        (Some(500_000), Some(500_002), "content".into())
    );
    assert_eq!(
        outcome
            .lines(Kind::Connect)
            .iter()
            .filter(|line| *line == "allow allowed tcp://db.test:5432")
            .count(),
        2
    );
}

#[test]
fn a_tunnel_to_the_port_of_dns_takes_the_place_of_the_resolver() {
    let rig = Rig::new(greeter().replace("ports = [5432]", "ports = [53]"));
    assert_eq!(read_text(&mut wire(rig.captured("db.test", 53)), 2).unwrap(), "hi");
}

#[test]
fn a_tunnel_obeys_quotas_denials_the_address_guard_and_offline() {
    let told = |setup: Setup| last_words(setup.start().captured("db.test", 5432));
    let with = |rules: String| Setup { rules, ..Setup::default() };
    assert!(told(Setup { offline: true, ..with(greeter()) }).contains("(offline"));
    assert!(told(with(greeter() + "[[network.deny]]\nhost = '*.test'")).contains("deny_rule"));
    assert!(told(with(greeter() + "[[network.deny]]\nhost = '127.0.0.0/8'")).contains("deny_rule"));

    let rig = Rig::new(greeter() + "quota = { bytes_up = '4B', requests = 1 }");
    let mut client = wire(rig.captured("db.test", 5432));
    assert!(read_text(&mut client, 2).is_some() && say(&mut client, "12345"));
    assert_eq!(last_words(client), "");
    assert!(last_words(rig.captured("db.test", 5432)).contains("quota_requests"));
    let mut reasons = rig.stop().reasons(Kind::Connect).into_iter().map(String::from).collect::<Vec<_>>();
    reasons.sort();
    assert_eq!(reasons, ["quota_bytes_up", "quota_requests"]);
}

#[test]
fn b7_untouched_tls_shows_the_origins_own_certificate_if_the_hello_names_the_host() {
    let origin = Origin::tls("a.site.test", serving("hello"));
    let rig = Rig::new(allow("*.site.test", &origin) + "tunnel = 'tls'");
    for name in ["b.site.test", "127.0.0.1"] {
        assert!(!say(&mut secure(rig.captured("a.site.test", 443), name, &PUBLIC_CA), "GET"), "{name}");
    }
    assert_eq!(ask(&mut wire(rig.captured("a.site.test", 443)), &get("a.site.test", "/")).status, 403);
    assert_eq!(origin.connections(), 0);

    let mut pinned = secure(rig.captured("a.site.test", 443), "a.site.test", &PUBLIC_CA);
    assert_eq!(ask(&mut pinned, &get("hidden.site.test", "/")).body.unwrap(), "hello");
    let outcome = rig.stop();
    assert_eq!(outcome.reasons(Kind::Connect), ["host_mismatch", "host_mismatch", "allowed"]);
    assert_eq!(outcome.of(Kind::Connect)[2].unseen, ["content"]);
}

#[test]
fn a_denied_path_turns_a_tunnel_into_interception() {
    let origin = Origin::tls("a.test", serving("hello"));
    let rig = Rig::new(
        allow("a.test", &origin) + "tunnel = 'tls'\n[[network.deny]]\nhost = 'a.test'\npaths = ['/answer']",
    );
    assert_eq!(["/answer", "/other"].map(|path| rig.fetch("a.test", path).status), [403, 200]);
    assert!(!say(&mut secure(rig.captured("a.test", 443), "a.test", &PUBLIC_CA), "GET"));
    assert_eq!(rig.stop().reasons(Kind::Connect), ["needs_inspection"]);
}

#[test]
fn a18_frames_that_share_a_write_with_the_handshake_arrive() {
    let origin = Origin::tls("a.test", |_: &str, wire: &mut Wire| {
        say(
            wire,
            "HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Accept: a\r\n\r\nfirst",
        );
        while let Some(frame) = read_text(wire, 5) {
            say(wire, &frame.to_uppercase());
        }
        false
    });
    let rig = Rig::new(allow("a.test", &origin) + "paths = ['/ws']");
    assert_eq!(ask(&mut rig.https("a.test"), &get(UPGRADE, "/other")).status, 403);
    let mut client = rig.https("a.test");
    let answer = ask(&mut client, &(get(UPGRADE, "/ws") + "early"));
    assert_eq!((answer.status, header(&answer.head, "sec-websocket-accept")), (101, Some("a")));
    assert_eq!(read_text(&mut client, 10).unwrap(), "firstEARLY");
    say(&mut client, "later");
    assert_eq!(read_text(&mut client, 5).unwrap(), "LATER");

    let outcome = rig.stop();
    let record = outcome.of(Kind::Http)[1];
    assert_eq!((record.status, record.bytes, record.bytes_up), (Some(101), Some(15), Some(10)));
    assert_eq!((record.protocol.as_deref(), record.unseen.join(",")), (Some("websocket"), "messages".into()));
}

#[test]
fn an_upgrade_that_the_origin_declines_opens_no_tunnel() {
    let origin = Origin::plain(serving("plain"));
    let rig = Rig::new(allow("a.test", &origin) + "paths = ['/ws']");
    let mut client = rig.http("a.test");
    assert_eq!(ask(&mut client, &get(UPGRADE, "/ws")).body.unwrap(), "plain");
    say(&mut client, &get("a.test\r\nConnection: close", "/shut"));
    assert!(!last_words(client).contains("200 OK"));
    assert_eq!(origin.request_lines(), ["GET /ws HTTP/1.1"]);
}

#[test]
fn a_client_that_resets_ends_its_tunnel_although_the_origin_stays() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let to = listener.local_addr().unwrap();
    let rig = Rig::new(format!(
        "[[network.allow]]\nhost = 'db.test'\nports = [1]\ntunnel = 'tcp'\nupstream = '{to}'"
    ));
    let (client, _origin) = (rig.captured("db.test", 1), listener.accept().unwrap());
    rustix::net::sockopt::set_socket_linger(&client, Some(std::time::Duration::ZERO)).unwrap();
    drop(client);
    rig.await_reason("allowed");
}
