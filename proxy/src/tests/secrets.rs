//! A credential reaches its host, and comes back to no room and no record.

use std::io::{Read, Write};

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE, Engine};
use flate2::Compression;
use flate2::write::{GzEncoder, ZlibEncoder};
use hyper::Request;

use super::kit::{INJECT, Rig, SECRET, allow, ask, get};
use super::origin::{Origin, Wire, header, read_chunk, read_head, say, send, serving};
use super::streams::{Mirror, Streams, next_piece, wait};
use crate::secret::{Secrets, redact};
use crate::{Decision, Kind, Record};

const CHUNKED: &str = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n";

fn stars() -> String {
    "*".repeat(SECRET.len())
}

fn chunks(bytes: &[u8], size: usize) -> Vec<u8> {
    let chunk = |piece: &[u8]| [format!("{:x}\r\n", piece.len()).as_bytes(), piece, b"\r\n"].concat();
    bytes.chunks(size).chain([&[][..]]).flat_map(chunk).collect()
}

/// The reply to a request under an `inject` rule, when the origin answers with `raw`.
fn screened(raw: Vec<u8>) -> (super::kit::Answer, Record) {
    let origin = Origin::plain(move |_: &str, wire: &mut Wire| send(wire, &raw));
    let rig = Rig::new(allow("a.test", &origin) + INJECT);
    let answer = ask(&mut rig.http("a.test"), &get("a.test", "/"));
    (answer, rig.stop().of(Kind::Http)[0].clone())
}

#[test]
fn b9_the_credential_goes_to_its_host_and_path_and_follows_no_redirect() {
    let other = Origin::tls("b.test", serving("hello"));
    let origin = Origin::tls("a.test", |_: &str, wire: &mut Wire| {
        say(wire, "HTTP/1.1 302 Found\r\nlocation: https://b.test/v1\r\ncontent-length: 0\r\n\r\n")
    });
    let keyed = allow("a.test", &origin) + INJECT + "paths = ['/v1/**']\n";
    let rig = Rig::new(keyed + &allow("a.test", &origin) + &allow("b.test", &other));
    for (host, path) in [("a.test", "/v1/x"), ("a.test", "/v1/../v2"), ("b.test", "/v1")] {
        let headers = format!("{host}\r\nAuthorization: one\r\nAuthorization: two");
        assert!(ask(&mut rig.https(host), &get(&headers, path)).status < 400);
    }
    let heads = [origin.heads(), other.heads()].concat();
    assert_eq!(header(&heads[0], "authorization").unwrap(), format!("Bearer {SECRET}"));
    assert_eq!(Vec::from_iter(heads.iter().map(|head| head.contains("two"))), [false, true, true]);
    assert!(!heads[1..].concat().contains(SECRET));
    let outcome = rig.stop();
    let injected = outcome.of(Kind::Http).into_iter().map(|record| record.injected.as_deref());
    assert_eq!(Vec::from_iter(injected), [Some("KEY"), None, None]);
}

#[test]
fn an_echo_is_covered_in_the_phrase_the_headers_and_the_body_on_any_path_of_the_host() {
    let reply = format!(
        "HTTP/1.1 401 {SECRET}\r\nlocation: /?k={SECRET}\r\nx-{}: 1\r\ncontent-length: {}\r\n\r\n<{SECRET}",
        hex::encode(SECRET),
        SECRET.len() + 1
    );
    let script = move |_: &str, wire: &mut Wire| say(wire, &reply);
    let origin = Origin::plain(script);
    let rules = allow("a.test", &origin) + INJECT + "paths = ['/v1']\n" + &allow("*.test", &origin);
    let rig = Rig::new(rules);
    for path in ["/v1", "/last-request"] {
        let answer = ask(&mut rig.http("a.test"), &get("a.test", path));
        assert!(!answer.head.contains(SECRET) && !answer.head.contains("\nx-"), "{}", answer.head);
        assert_eq!(header(&answer.head, "location").unwrap(), format!("/?k={}", stars()));
        assert_eq!(answer.body.unwrap(), format!("<{}", stars()));
    }
    let control = ask(&mut rig.http("b.test"), &get("b.test", &format!("/{SECRET}?q={SECRET}")));
    assert_eq!(control.head.matches(SECRET).count(), 2);

    let outcome = rig.stop();
    assert_eq!(outcome.of(Kind::Http)[0].masked, Some(3));
    assert!(!serde_json::to_string(&outcome.records).unwrap().contains(SECRET));
}

#[test]
fn an_echo_is_covered_however_it_is_cut_or_compressed() {
    let text = format!("{}{SECRET} and {SECRET}", "x".repeat(70));
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    let mut zlib = ZlibEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(text.as_bytes()).and(zlib.write_all(text.as_bytes())).unwrap();
    let codings = [
        ("identity", text.clone().into()),
        ("GZIP", gzip.finish().unwrap()),
        ("deflate", zlib.finish().unwrap()),
    ];
    for (coding, bytes) in codings {
        let head = format!("content-encoding: {coding}\r\n\r\n");
        let whole =
            [format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n{head}", bytes.len()).as_bytes(), &bytes]
                .concat();
        let cut = |size| [format!("{CHUNKED}{head}").into_bytes(), chunks(&bytes, size)].concat();
        for raw in [whole, cut(1), cut(17)] {
            let (answer, record) = screened(raw);
            assert_eq!(answer.body.unwrap(), text.replace(SECRET, &stars()), "{coding}");
            assert_eq!((&*record.reason, record.masked), ("allowed", Some(2)));
            assert!(header(&answer.head, "content-encoding").is_none_or(|left| left == "identity"));
        }
    }
}

#[test]
fn a_reply_that_expands_greatly_arrives_whole() {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(&vec![b' '; 1_000_000]).and(gzip.write_all(SECRET.as_bytes())).unwrap();
    let raw =
        [format!("{CHUNKED}content-encoding: gzip\r\n\r\n").into(), chunks(&gzip.finish().unwrap(), 1 << 20)];
    assert!(screened(raw.concat()).0.body.unwrap() == " ".repeat(1_000_000) + &stars());
}

#[test]
fn the_usual_encodings_of_a_secret_are_covered() {
    let mut spellings = vec![
        SECRET.replace('/', "%2f").replace('+', "%2b"),
        SECRET.replace('/', "\\/"),
        hex::encode_upper(SECRET),
    ];
    for front in ["", "a", "Bearer: "] {
        spellings
            .extend([BASE64_STANDARD, BASE64_URL_SAFE].map(|base| base.encode(format!("{front}{SECRET}!"))));
    }
    let (answer, _) =
        screened([format!("{CHUNKED}\r\n").into(), chunks(spellings.join(" ").as_bytes(), 9)].concat());
    let body = answer.body.unwrap();
    assert_eq!(body.split(' ').filter(|word| word.contains(&stars())).count(), spellings.len(), "{body}");
}

#[test]
fn no_range_and_no_unknown_coding_can_carry_a_secret_out() {
    let origin = Origin::plain(serving("hello"));
    let rig = Rig::new(allow("a.test", &origin) + INJECT + &allow("b.test", &origin));
    for host in ["a.test", "b.test"] {
        ask(&mut rig.http(host), &get(&format!("{host}\r\nRange: bytes=0-1\r\nAccept-Encoding: br"), "/"));
    }
    let asked = |head| (header(head, "range"), header(head, "accept-encoding").unwrap());
    let heads = origin.heads();
    assert_eq!([asked(&heads[0]), asked(&heads[1])], [(None, "identity"), (Some("bytes=0-1"), "br")]);

    for head in [
        "206 Part",
        "200 OK\r\ncontent-encoding: br",
        "200 OK\r\ncontent-encoding: br\r\nconnection: content-encoding",
        "200 OK\r\ncontent-encoding: gzip, gzip",
        "200 OK\r\ngrpc-encoding: gzip",
        "200 OK\r\nconnect-content-encoding: gzip",
        "200 OK\r\ncontent-type: text/plain; charset=UTF-16",
    ] {
        let (answer, record) = screened(format!("HTTP/1.1 {head}\r\ncontent-length: 2\r\n\r\ns3").into());
        assert_eq!((answer.status, &*record.reason), (502, "unscreenable"), "{head}");
    }
}

#[test]
fn a19_screened_events_are_not_held_and_what_is_held_tells_nothing() {
    let origin = Origin::plain(|_: &str, wire: &mut Wire| {
        say(wire, &format!("{CHUNKED}\r\n"));
        while let Some(chunk) = read_chunk(wire) {
            say(wire, &format!("{:x}\r\n{chunk}\r\n", chunk.len()));
        }
        false
    });
    let rig = Rig::new(allow("a.test", &origin) + INJECT);
    let mut client = rig.http("a.test");
    say(&mut client, "POST / HTTP/1.1\r\nHost: a.test\r\nTransfer-Encoding: chunked\r\n\r\n");
    read_head(&mut client).unwrap();
    let mut exchange = |text: &str| {
        say(&mut client, &format!("{:x}\r\n{text}\r\n", text.len()));
        read_chunk(&mut client).unwrap()
    };
    assert_eq!(exchange("data: s3\n\n"), "data: s3\n\n");
    for guess in [&SECRET[..6], "wrong1"] {
        assert_eq!(exchange(&format!("? {guess}")), "? ");
        assert_eq!(exchange("\n"), format!("{guess}\n"));
    }
}

#[test]
fn grpc_messages_are_covered_and_passed_on_whole_and_so_are_trailers() {
    let origin = Mirror::start(Some("a.test"));
    let rig = Rig::new(origin.rule("a.test") + INJECT);
    let request = Request::post("https://a.test/Call").header("content-type", "application/grpc");
    let (response, mut upload) = Streams::https(&rig, "a.test").open(request.body(()).unwrap(), false);
    let (head, mut body) = wait(response).unwrap().into_parts();
    let message = |text: &str| [&[0, 0, 0, 0, text.len() as u8], text.as_bytes()].concat();
    upload.send_data(message(SECRET).into(), false).unwrap();
    assert_eq!(wait(next_piece(&mut body)).unwrap(), message(&stars()));
    upload.send_data("".into(), true).unwrap();
    while wait(next_piece(&mut body)).is_some() {}
    let covered = format!("Bearer {}", stars());
    assert_eq!(head.headers["authorization"], covered);
    assert_eq!(wait(body.trailers()).unwrap().unwrap()["x-late"], covered);
}

#[test]
fn a_websocket_message_is_covered_across_its_frames() {
    let (front, back) = SECRET.split_at(10);
    let frame = |first: u8, text: &str| [&[first, text.len() as u8], text.as_bytes()].concat();
    let frames = [frame(0x01, front), frame(0x89, SECRET), frame(0x80, back), frame(0x82, "word")].concat();
    let origin = Origin::plain(move |_: &str, wire: &mut Wire| {
        say(wire, "HTTP/1.1 101 OK\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\n");
        send(wire, &frames) && read_head(wire).is_some()
    });
    let rig = Rig::new(allow("a.test", &origin) + INJECT);
    let mut client = rig.http("a.test");
    let upgrade =
        "a.test\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Extensions: permessage-deflate";
    assert_eq!(ask(&mut client, &get(upgrade, "/")).status, 101);
    let expected = [frame(0x89, &stars()), frame(0x81, &stars()), frame(0x82, "word")].concat();
    let mut received = vec![0; expected.len()];
    client.read_exact(&mut received).unwrap();
    assert_eq!(received, expected);
    assert_eq!(header(&origin.heads()[0], "sec-websocket-extensions"), None);
}

#[test]
fn what_looks_like_a_credential_is_forwarded_but_not_logged() {
    let origin = Origin::plain(serving("hello"));
    let rig = Rig::new(allow("a.test", &origin));
    let query =
        "keyword=fix&access_token=hunter2&X-Amz-Signature=hunter2&apiKey=hunter2&x=ghp_hunter2hunter2hunter2";
    assert_eq!(ask(&mut rig.http("a.test"), &get("a.test", &format!("/?{query}"))).status, 200);
    assert!(origin.heads()[0].contains(query));
    for raw in [
        get("a.test", "http://user:hunter2@a.test/"),
        get("a.test", "ftp://user:hunter2@a.test/?password=hunter2"),
        get("a.test\r\nContent-Length: x", "http://user:hunter2@a.test/?token=hunter2"),
        "CONNECT user:hunter2@a.test:443 HTTP/1.1\r\n\r\n".into(),
    ] {
        assert!(rig.explicit(&raw).status >= 400);
    }
    let outcome = rig.stop();
    let logged =
        "keyword=fix&access_token=[redacted]&X-Amz-Signature=[redacted]&apiKey=[redacted]&x=[redacted]";
    assert_eq!(outcome.of(Kind::Http)[0].query.as_deref(), Some(logged));
    let log = serde_json::to_string(&outcome.records).unwrap();
    assert!(outcome.traffic.refused == 4 && !log.contains("hunter2"), "{log}");
}

#[test]
fn credentials_on_a_command_line_are_redacted_and_the_rest_is_kept() {
    for (given, logged) in [
        ("Authorization: Bearer abc", "Authorization: [redacted]"),
        ("curl -H 'X-Api-Key:abc' -H 'Accept: x' u", "curl -H 'X-Api-Key: [redacted]' -H 'Accept: x' u"),
        (
            "git clone https://me:abc@a.test/r@1?sig=abc&v=1 d",
            "git clone https://[redacted]@a.test/r@1?sig=[redacted]&v=1 d",
        ),
        ("echo x-token: abc && cat /tests/a", "echo x-token: [redacted] && cat /tests/a"),
        ("Cookie: a=1; b=2", "Cookie: [redacted]"),
        ("/a?v=1;token=abc;to=/b?key=abc", "/a?v=1;token=[redacted];to=/b?key=[redacted]"),
        ("grep -n 'token: x' key=1 a?b", "grep -n 'token: x' key=1 a?b"),
    ] {
        let mut record = Record::new("agent", Kind::Exec, Decision::Allow, "allowed");
        record.argv = Some(vec![given.into()]);
        redact::record(&mut record, &Secrets::default());
        assert_eq!(record.argv.unwrap(), [logged]);
    }
}
