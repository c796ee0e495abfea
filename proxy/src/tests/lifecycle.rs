//! Attempts that are not requests, limits, and stopping.

use std::io::Write;
use std::net::{TcpStream, UdpSocket};

use hickory_proto::rr::RecordType;

use super::kit::{Rig, Setup, allow, ask, get, last_words, query, secure, wire};
use super::origin::{Origin, Wire, read_head, say, serving};
use crate::sniff::{Protocol, classify};
use crate::{AuditLog, Authority, Error, Kind};

#[test]
fn other_protocols_are_logged_by_name_and_port_and_told_why() {
    let origin = Origin::plain(serving("hello"));
    let rig = Rig::new(allow("a.test", &origin));
    assert!(last_words(rig.captured("db.test", 3306)).starts_with("Refused by examroom (no_rule)"));
    for (port, reason) in [(22, "port_not_allowed"), (443, "not_http")] {
        let mut stream = rig.captured("a.test", port);
        stream.write_all(b"SSH-2.0-client\r\n").unwrap();
        let line = last_words(stream);
        assert!(line.contains(reason) && line.lines().count() == 1, "{line}");
    }
    let mut inside_tls = rig.https("a.test");
    say(&mut inside_tls, "EHLO a.test\r\n");
    assert!(last_words(inside_tls).contains("not_http"));
    drop(rig.captured("a.test", 80));

    let expected = [
        "deny no_rule tcp://db.test:3306",
        "deny port_not_allowed tcp://a.test:22",
        "deny not_http tcp://a.test:443",
        "deny not_http tls://a.test:443",
        "allow no_request tcp://a.test:80",
    ];
    assert_eq!(rig.stop().lines(Kind::Connect), expected);
    assert_eq!(origin.connections(), 0);
}

#[test]
fn a_request_to_a_bare_address_is_known_by_url() {
    let rig = Rig::new("");
    for (address, name) in [("127.0.0.9:443", "127.0.0.9"), ("[::1]:443", "::1")] {
        let mut client = secure(rig.dial(address.parse().ok()), name, &rig.authority);
        assert_eq!(ask(&mut client, &get(address, "/x")).status, 403);
    }
    assert_eq!(
        rig.stop().lines(Kind::Http),
        ["deny no_rule https://127.0.0.9/x", "deny no_rule https://[::1]/x"]
    );
}

#[test]
fn a_client_that_distrusts_the_authority_is_logged() {
    let rig = Rig::new("[[network.allow]]\nhost = \"a.test\"");
    let mut client = secure(rig.captured("a.test", 443), "a.test", &Authority::generate().unwrap());
    assert!(!say(&mut client, &get("a.test", "/")));
    assert_eq!(rig.stop().lines(Kind::Connect), ["deny tls_handshake tls://a.test:443"]);
}

#[test]
fn requests_that_the_parser_rejects_are_logged_with_their_url() {
    let rig = Rig::new("");
    let mut client = rig.https("a.test");
    assert_eq!(ask(&mut client, &get("a.test", "/first")).status, 403);
    assert_eq!(ask(&mut client, &get("a.test\r\nContent-Length: x", "/second")).status, 400);
    let huge = format!("a.test\r\nX: {}", "x".repeat(70_000));
    assert_eq!(ask(&mut rig.http("a.test"), &get(&huge, "/huge")).status, 431);
    say(&mut rig.http("a.test"), "GET /unfinished HTTP/1.1\r\nHo");
    say(&mut rig.http("b.test"), &format!("GET /{}", "x".repeat(9000)));

    let mut lines = rig.stop().lines(Kind::Http);
    lines.sort();
    assert_eq!(
        lines[..2],
        ["deny bad_request http://a.test/huge", "deny bad_request http://a.test/unfinished"]
    );
    assert!(lines[2].ends_with("xx[...]") && lines[2].len() < 2100);
    assert_eq!(lines[3..], ["deny bad_request https://a.test/second", "deny no_rule https://a.test/first"]);
}

#[test]
fn the_sniffer_waits_on_every_prefix_of_a_request_line() {
    let line = b"GET /a HTTP/1.1\r\n";
    assert!((0..line.len()).all(|length| classify(&line[..length]).is_none()));
    assert_eq!(classify(line), Some(Protocol::Http));
    for other in [&b"\0\0"[..], b"PING\r\n", b"EHLO a.test\r\n", b"*1"] {
        assert_eq!(classify(other), Some(Protocol::Other));
    }
}

#[test]
fn stop_loses_nothing_that_a_dead_room_left_queued() {
    for _ in 0..10 {
        let rig = Rig::new("");
        let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
        for n in 0..20 {
            let pipelined = ["a", "b", "c"].map(|path| get("a.test", &format!("http://a.test/{n}{path}")));
            rig.dial(None).write_all(pipelined.concat().as_bytes()).unwrap();
            udp.send_to(&query(&format!("n{n}.test"), RecordType::A), rig.dns).unwrap();
        }
        let outcome = rig.stop();
        assert_eq!(outcome.reasons(Kind::Http), ["no_rule"; 60]);
        assert_eq!(outcome.of(Kind::Dns).len(), 20);
    }
}

#[test]
fn every_request_queued_behind_a_close_is_logged() {
    let rig = Rig::new("");
    let pipelined =
        ["a", "b", "c"].map(|path| get("a.test\r\nConnection: close", &format!("http://a.test/{path}")));
    rig.dial(None).write_all(pipelined.concat().as_bytes()).unwrap();
    assert_eq!(rig.stop().reasons(Kind::Http), ["no_rule", "bad_request", "bad_request"]);
}

#[test]
fn dropping_the_proxy_closes_its_connections_and_writes_their_records() {
    let folder = tempfile::tempdir().unwrap();
    let audit = AuditLog::create(folder.path().join("log")).unwrap();
    let rig = Setup { audit: Some(audit.clone()), ..Setup::default() }.start();
    let idle = rig.dial(None);
    drop(rig);
    assert_eq!(last_words(idle), "");
    assert_eq!(audit.finish().unwrap().records, 1);
}

#[test]
fn a_connection_over_the_limit_is_turned_away_and_logged() {
    let rig = Setup { max_connections: Some(8), ..Setup::default() }.start();
    let request = get("a.test", "http://a.test/");
    let mut held: Vec<_> = (0..8).map(|_| wire(rig.dial(None))).collect();
    assert_eq!(ask(held.last_mut().unwrap(), &request).status, 403);
    assert!(last_words(rig.captured("over.test", 443)).contains("too_many_connections"));
    assert_eq!(rig.stop().lines(Kind::Connect)[0], "deny too_many_connections tcp://over.test:443");
}

#[test]
fn a_record_that_cannot_be_written_stops_the_traffic() {
    let origin = Origin::plain(serving("hello"));
    let file = tempfile::NamedTempFile::new().unwrap();
    let answers = |audit: AuditLog| {
        let rig = Setup { rules: allow("a.test", &origin), audit: Some(audit), ..Setup::default() }.start();
        let answered = |_: &_| {
            let mut client = TcpStream::connect(rig.tcp).map(wire).ok()?;
            say(&mut client, &get("a.test", "http://a.test/"));
            super::origin::read_body(&read_head(&mut client)?, &mut client)
        };
        [(); 3].iter().filter_map(answered).count()
    };
    let broken = AuditLog::unwritable(file.path());
    assert_eq!((answers(broken.clone()), origin.heads().len()), (0, 1));
    assert!(matches!(broken.finish(), Err(Error::RecordLost { .. })));
    // A log that another writer broke lets nothing out at all.
    assert_eq!((answers(broken), origin.heads().len()), (0, 1));

    assert_eq!(answers(AuditLog::resume(file.path()).unwrap()), 3);
}

#[test]
fn a_tls_client_that_leaves_a_quiet_stream_is_noticed() {
    let origin = Origin::tls("a.test", |_: &str, wire: &mut Wire| {
        say(wire, "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n")
    });
    let rig = Rig::new(allow("a.test", &origin));
    let mut client = rig.https("a.test");
    say(&mut client, &get("a.test", "/events"));
    read_head(&mut client).unwrap();
    drop(client);
    rig.await_reason("aborted");
}
