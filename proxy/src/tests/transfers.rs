//! Bodies, reuse, and origins that misbehave.

use std::io::{BufRead, Read};
use std::net::Shutdown;
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use sha2::{Digest, Sha256};

use super::kit::{Rig, Setup, allow, ask, get, wire};
use super::origin::{
    Origin, Wire, header, read_body, read_chunk, read_head, read_text, replying, say, serving,
};
use crate::Kind;

const CHUNKED: &str = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n";

/// Sends `start`, then nothing until the proxy hangs up.
fn stalling(start: &'static str) -> Origin {
    Origin::plain(move |_: &str, wire: &mut Wire| {
        say(wire, start);
        let _ = wire.fill_buf();
        false
    })
}

#[test]
fn a_download_is_logged_with_its_size_and_hash_on_one_origin_connection() {
    let content = "0123456789".repeat(300_000);
    let origin = Origin::tls("a.test", serving(&content));
    let rig = Rig::new(allow("a.test", &origin));
    for _ in 0..3 {
        assert!(rig.fetch("a.test", "/big").body.unwrap() == content);
    }
    let head = ask(&mut rig.https("a.test"), "HEAD /big HTTP/1.1\r\nHost: a.test\r\n\r\n").head;
    assert_eq!(header(&head, "content-length"), Some("3000000"));
    assert_eq!(origin.connections(), 1);

    let outcome = rig.stop();
    let record = outcome.of(Kind::Http)[0];
    assert_eq!((record.status, record.bytes, record.room.as_str()), (Some(200), Some(3_000_000), "agent"));
    assert_eq!(record.sha256, Some(hex::encode(Sha256::digest(&content))));
    assert_eq!(outcome.reasons(Kind::Http), ["allowed"; 4]);
    assert_eq!((outcome.traffic.allowed, outcome.traffic.refused), (4, 0));
}

#[test]
fn a19_each_side_sees_a_chunk_before_the_next_is_sent() {
    let origin = Origin::tls("a.test", |_: &str, wire: &mut Wire| {
        say(wire, CHUNKED);
        while let Some(chunk) = read_chunk(wire) {
            say(wire, &format!("{:x}\r\n{}\r\n", chunk.len(), chunk.to_uppercase()));
        }
        false
    });
    let rig = Rig::new(allow("a.test", &origin));
    let mut client = rig.https("a.test");
    say(&mut client, "POST / HTTP/1.1\r\nHost: a.test\r\nTransfer-Encoding: chunked\r\n\r\n3\r\none\r\n");
    read_head(&mut client).unwrap();
    assert_eq!(read_chunk(&mut client).unwrap(), "ONE");
    say(&mut client, "3\r\ntwo\r\n");
    assert_eq!(read_chunk(&mut client).unwrap(), "TWO");
    say(&mut client, "0\r\n\r\n");
    assert_eq!(read_chunk(&mut client).unwrap(), "");
    assert_eq!(rig.stop().of(Kind::Http)[0].bytes, Some(6));
}

#[test]
fn an_upload_ends_with_its_reply_so_that_the_record_has_all_of_it() {
    let (heard, hearing) = mpsc::channel();
    let origin = Origin::plain(move |_: &str, wire: &mut Wire| {
        read_chunk(wire);
        say(wire, "HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n");
        heard.send(read_chunk(wire)).is_err()
    });
    let rig = Rig::new(allow("a.test", &origin));
    let mut client = rig.http("a.test");
    let start = "POST / HTTP/1.1\r\nHost: a.test\r\nTransfer-Encoding: chunked\r\n\r\n3\r\none\r\n";
    assert_eq!(ask(&mut client, start).status, 200);
    say(&mut client, "3\r\ntwo\r\n");
    assert_eq!(hearing.recv().unwrap(), None);
    assert_eq!(rig.stop().of(Kind::Http)[0].bytes_up, Some(3));
}

#[test]
fn expect_continue_a_half_closed_client_and_http_10_all_work() {
    let origin = Origin::plain(serving("hello"));
    let rig = Rig::new(allow("a.test", &origin));
    let mut client = rig.http("a.test");
    let post = "POST / HTTP/1.1\r\nHost: a.test\r\nContent-Length: 2\r\nExpect: 100-continue\r\n\r\n";
    assert_eq!(ask(&mut client, post).status, 100);
    assert_eq!(ask(&mut client, "ab").body.unwrap(), "hello");

    let stream = rig.captured("a.test", 80);
    let mut client = wire(stream.try_clone().unwrap());
    say(&mut client, "GET / HTTP/1.0\r\n\r\n");
    stream.shutdown(Shutdown::Write).unwrap();
    let mut answer = String::new();
    client.read_to_string(&mut answer).unwrap();
    assert!(answer.ends_with("\r\n\r\nhello"), "{answer}");
    assert_eq!(rig.stop().reasons(Kind::Http), ["allowed"; 2]);
}

#[test]
fn a_read_is_repeated_when_an_idle_connection_turns_out_dead_and_a_write_is_not() {
    // Answers once on each connection, and hangs up on the next request.
    let origin = Origin::plain(|head: &str, wire: &mut Wire| {
        serving("hello")(head, wire);
        read_head(wire);
        false
    });
    let rig = Rig::new(allow("a.test", &origin));
    let mut client = rig.http("a.test");
    assert_eq!([(); 2].map(|()| ask(&mut client, &get("a.test", "/")).status), [200; 2]);
    assert_eq!(ask(&mut client, "POST / HTTP/1.1\r\nHost: a.test\r\n\r\n").status, 502);
    assert_eq!(origin.connections(), 2);
}

#[test]
fn a_reply_that_breaks_off_breaks_off_for_the_client_too() {
    let (cut, wait) = mpsc::channel::<()>();
    let wait = Mutex::new(wait);
    let origin = Origin::plain(move |_: &str, wire: &mut Wire| {
        say(wire, &format!("{CHUNKED}3\r\none\r\n"));
        let _ = wait.lock().unwrap().recv();
        false
    });
    let rig = Rig::new(allow("a.test", &origin));
    let mut client = rig.http("a.test");
    say(&mut client, &get("a.test", "/"));
    let head = read_head(&mut client).unwrap();
    assert_eq!(read_chunk(&mut client).unwrap(), "one");
    drop(cut);
    assert_eq!(read_body(&head, &mut client), None);
    let outcome = rig.stop();
    assert_eq!(
        (outcome.reasons(Kind::Http), outcome.of(Kind::Http)[0].bytes),
        (vec!["upstream_error"], Some(3))
    );
}

#[test]
fn each_failure_of_an_origin_is_named() {
    let silent = stalling("");
    let stalled = stalling("HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\none");
    let garbage = Origin::plain(replying("nonsense\r\n\r\n"));
    let rules = allow("silent.test", &silent)
        + &allow("stalled.test", &stalled)
        + &allow("garbage.test", &garbage)
        + &allow("closed.test", &garbage).replace("127.0.0.1", "127.0.0.3")
        + "[[network.allow]]\nhost = \"unknown.test\"";
    let rig = Setup { rules, origin_timeout: Some(Duration::from_secs(1)), ..Setup::default() }.start();
    let names = ["silent.test", "stalled.test", "garbage.test", "closed.test", "unknown.test"];
    let answers = names.map(|name| ask(&mut rig.http(name), &get(name, "/")));
    assert_eq!(answers.each_ref().map(|answer| answer.status), [504, 200, 502, 502, 502]);
    assert_eq!(answers[1].body, None);
    assert!(answers[4].head.contains("cannot resolve unknown.test: no such name"));
    let reasons =
        ["upstream_timeout", "upstream_timeout", "upstream_error", "upstream_connect", "upstream_dns"];
    let outcome = rig.stop();
    assert_eq!(outcome.reasons(Kind::Http), reasons);
    assert_eq!((outcome.traffic.registry_unreachable, outcome.traffic.registry_server_errors), (None, 0));
}

#[test]
fn a_download_that_the_client_abandons_is_logged() {
    let origin = Origin::plain(|_: &str, wire: &mut Wire| {
        say(wire, "HTTP/1.1 200 OK\r\ncontent-length: 1073741824\r\n\r\n");
        (0..1024).all(|_| say(wire, &"x".repeat(1 << 20)))
    });
    let rig = Rig::new(allow("a.test", &origin));
    let mut client = rig.http("a.test");
    say(&mut client, &get("a.test", "/"));
    read_head(&mut client).unwrap();
    drop(client);
    rig.await_reason("aborted");
    assert!(rig.stop().of(Kind::Http)[0].bytes.unwrap() < 1 << 30);
}

#[test]
fn a_transfer_in_flight_is_logged_and_ended_by_stop() {
    let origin = stalling("HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\none");
    let rig = Rig::new(allow("a.test", &origin));
    let mut client = rig.http("a.test");
    say(&mut client, &get("a.test", "/"));
    read_head(&mut client).unwrap();
    assert_eq!(read_text(&mut client, 3).unwrap(), "one");
    let outcome = rig.stop();
    assert_eq!((outcome.reasons(Kind::Http), outcome.of(Kind::Http)[0].bytes), (vec!["stopped"], Some(3)));
    assert_eq!(client.read(&mut [0]).unwrap(), 0);
}
