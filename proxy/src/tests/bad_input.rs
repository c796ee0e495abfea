//! Malformed, oversized and slow peers get a bounded, logged refusal, and other traffic goes on.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use hyper::Request;

use super::kit::{Rig, Setup, allow, ask, get, last_words};
use super::origin::{Origin, Wire, say, serving};
use super::streams::{Mirror, Streams};
use crate::Kind;

const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";

/// Sends `bytes`, and waits for the proxy to hang up.
fn try_out(mut stream: TcpStream, bytes: &[u8]) {
    // It may do so before all is sent.
    let _ = stream.write_all(bytes);
    last_words(stream);
}

fn frame(kind: u8, flags: u8, stream: u8, payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u32).to_be_bytes()[1..], &[kind, flags, 0, 0, 0, stream], payload].concat()
}

#[test]
fn a_malformed_or_oversized_hello_is_refused_with_or_without_a_tunnel() {
    let origin = Origin::tls("a.test", serving("hello"));
    let rig = Rig::new(allow("a.test", &origin) + &allow("tunnel.test", &origin) + "tunnel = 'tls'");
    let record =
        |payload: &[u8]| [&[0x16, 3, 1][..], &(payload.len() as u16).to_be_bytes(), payload].concat();
    let hellos = [
        record(b"\x01\0\0\x04junk"),
        record(b"\x01\xff\xff\xff"),
        [b"\x16\x03\x01\xff\xff".to_vec(), vec![0; 70_000]].concat(),
        [record(b"\x01\0\xff\xff"), record(&[0]).repeat(20_000)].concat(),
    ];
    for host in ["a.test", "tunnel.test"] {
        hellos.iter().for_each(|hello| try_out(rig.captured(host, 443), hello));
    }
    assert_eq!(origin.connections(), 0);
    assert_eq!(rig.fetch("a.test", "/").status, 200);
    assert_eq!(rig.stop().reasons(Kind::Connect), ["tls_handshake"; 8]);
}

#[test]
fn a_slow_client_is_cut_off_at_each_stage() {
    let rules =
        "[[network.allow]]\nhost = 'a.test'\n[[network.allow]]\nhost = 'tunnel.test'\ntunnel = 'tls'".into();
    let rig = Setup { rules, client_timeout: Some(Duration::from_millis(500)), ..Setup::default() }.start();
    let unfinished = [PREFACE, &frame(1, 0, 1, b"\x82")].concat();
    let starts: [(&str, &[u8]); 5] = [
        ("a.test", b""),
        ("a.test", b"\x16\x03\x01\x02"),
        ("tunnel.test", b"\x16\x03\x01\x02"),
        ("a.test", b"GET /slow HTTP/1.1\r\nHost: a"),
        ("a.test", &unfinished),
    ];
    let streams = starts.map(|(host, start)| {
        let mut stream = rig.captured(host, 443);
        stream.write_all(start).unwrap();
        stream
    });
    for mut stream in streams {
        std::io::copy(&mut stream, &mut std::io::sink()).unwrap();
    }
    let outcome = rig.stop();
    assert_eq!((outcome.traffic.refused, outcome.traffic.allowed), (5, 0), "{:#?}", outcome.records);
}

#[test]
fn a_client_that_stops_reading_is_cut_off() {
    let origin = Origin::plain(|_: &str, wire: &mut Wire| {
        say(wire, "HTTP/1.1 200 OK\r\ncontent-length: 1073741824\r\n\r\n");
        (0..1024).all(|_| say(wire, &"x".repeat(1 << 20)))
    });
    let rules = allow("a.test", &origin);
    let rig = Setup { rules, origin_timeout: Some(Duration::from_secs(2)), ..Setup::default() }.start();
    let mut client = rig.http("a.test");
    say(&mut client, &get("a.test", "/"));
    rig.await_reason("aborted");
}

#[test]
fn bad_http2_is_logged_and_the_next_stream_is_served() {
    let origin = Mirror::start(None);
    let rig = Rig::new(origin.rule("a.test"));
    // A header block that is no HPACK, a frame over the size limit, and a head that never ends.
    try_out(rig.captured("a.test", 80), &[PREFACE, &frame(1, 5, 1, b"\xff\xff\xff\xff\xff\xff")].concat());
    try_out(rig.captured("a.test", 80), &[PREFACE, &frame(0, 0, 1, &[0; 70_000])].concat());
    let endless = [PREFACE, &frame(1, 0, 1, b"\x82"), &frame(9, 0, 1, b"").repeat(2000)].concat();
    try_out(rig.captured("a.test", 80), &endless);

    let client = Streams::http(&rig, "a.test");
    let huge = Request::get("http://a.test/").header("x", "x".repeat(70_000));
    assert!(client.ask(huge.body(()).unwrap(), b"").is_none_or(|reply| reply.status == 431));
    assert_eq!(Streams::http(&rig, "a.test").get("http://a.test/").status, 200);
    assert_eq!(origin.requests().len(), 1);
    let mut reasons = rig.stop().reasons(Kind::Http).join(" ");
    reasons = reasons.replace("allowed", "");
    assert_eq!(Vec::from_iter(reasons.split_whitespace()), ["bad_request"; 4]);
}

#[test]
fn an_http2_body_that_belies_its_length_does_not_arrive_whole() {
    let origin = Origin::tls("a.test", |head: &str, wire: &mut Wire| {
        super::origin::read_body(head, wire).is_some() && serving("whole")("", wire)
    });
    let rig = Rig::new(allow("a.test", &origin));
    let client = Streams::https(&rig, "a.test");
    let post = |length: usize, body: &str| {
        let request = Request::post("https://a.test/").header("content-length", length);
        client.ask(request.body(()).unwrap(), body.as_bytes()).map(|reply| reply.status)
    };
    assert_ne!(post(1, "xGET /smuggled HTTP/1.1\r\n\r\n"), Some(200));
    assert_ne!(post(9, "x"), Some(200));
    assert_eq!(post(1, "x"), Some(200));
    assert!(!origin.heads().concat().contains("smuggled"));
}

#[test]
fn an_origin_that_resets_or_sends_a_bad_head_gets_a_502() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let resetting =
        format!("[[network.allow]]\nhost = 'reset.test'\nupstream = '{}'\n", listener.local_addr().unwrap());
    // Closing with unread input sends a reset.
    std::thread::spawn(move || {
        listener.incoming().flatten().take(2).for_each(|stream| drop(stream.peek(&mut [0])))
    });
    let origin = Origin::plain(|head: &str, wire: &mut Wire| match head.split(' ').nth(1).unwrap() {
        "/huge" => say(wire, &format!("HTTP/1.1 200 OK\r\nx: {}\r\n\r\n", "x".repeat(200_000))),
        "/lengths" => say(wire, "HTTP/1.1 200 OK\r\ncontent-length: 1\r\ncontent-length: 2\r\n\r\nab"),
        _ => serving("hello")(head, wire),
    });
    let rig = Rig::new(resetting + &allow("a.test", &origin));
    assert_eq!(rig.fetch("reset.test", "/").status, 502);
    let asked = [("reset.test", "/"), ("a.test", "/huge"), ("a.test", "/lengths"), ("a.test", "/")];
    assert_eq!(
        asked.map(|(host, path)| ask(&mut rig.http(host), &get(host, path)).status),
        [502, 502, 502, 200]
    );
    let reasons = ["upstream_tls", "upstream_error", "upstream_error", "upstream_error", "allowed"];
    assert_eq!(rig.stop().reasons(Kind::Http), reasons);
}
