//! Seeded properties: the origin receives what the policy judged, and no cut lets a secret through.

use std::cell::Cell;

use examroom_policies::Policy;
use hyper::Request;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::kit::{Rig, SECRET, allow, ask};
use super::origin::{Origin, header, serving};
use super::streams::{Mirror, Streams};
use crate::secret::{Masker, Secrets, Variables, WebSocketFrames};
use crate::{Decision, Kind};

const RULES: &str =
    "methods = ['GET', 'PUT']\npaths = ['/open/**']\n[[network.deny]]\nhost = '*'\npaths = ['/open/shut/**']";
const PIECES: &[&str] = &[
    "/open",
    "/open",
    "/a",
    "/a",
    "/shut",
    "/SHUT",
    "/..",
    "/.",
    "/%2e%2e",
    "/%2E",
    "%2f",
    "/",
    ";x",
    "%61",
    "%25",
    "..",
    "?",
    "?/../shut",
    "%5c",
    "/%73hut",
    "%00",
    "@b.test",
];
const HEADERS: &[(&str, &str)] = &[
    ("x-plain", "1"),
    ("host", "b.test"),
    ("x-http-method-override", "DELETE"),
    ("x-original-url", "/shut"),
    ("x-forwarded-host", "b.test"),
    ("proxy-authorization", "x"),
    ("te", "trailers"),
    ("x-plain", "GET /shut HTTP/1.1"),
];

#[derive(Debug, Clone)]
struct Attempt {
    method: &'static str,
    host: &'static str,
    target: String,
    headers: Vec<(&'static str, &'static str)>,
    body: &'static str,
}

fn check<S: Strategy>(cases: u32, strategy: S, test: impl Fn(S::Value)) {
    let config =
        Config { cases, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(config).run(&strategy, |value| {
        test(value);
        Ok(())
    });
    outcome.unwrap();
}

fn attempts() -> impl Strategy<Value = Attempt> {
    let methods = select(&["GET", "GET", "PUT", "PUT", "get", "DELETE"][..]);
    let hosts = select(&["a.test", "a.test", "A.TEST.", "a.test:443", "a.test:444", "b.test"][..]);
    let bodies = select(&["", "GET /shut HTTP/1.1\r\nHost: a.test\r\n\r\n"][..]);
    (methods, hosts, vec(select(PIECES), 0..4), vec(select(HEADERS), 0..3), bodies).prop_map(
        |(method, host, pieces, headers, body)| Attempt {
            method,
            host,
            target: format!("/open{}", pieces.concat()),
            headers,
            body,
        },
    )
}

/// Sends many attempts, and compares what `received` gives, as `METHOD target`, with the log and the rules.
fn origin_agrees(rig: Rig, send: impl Fn(&Rig, Attempt) -> u16, received: impl Fn() -> Vec<String>) {
    let served = Cell::new(0);
    check(300, attempts(), |attempt| served.set(served.get() + usize::from(send(&rig, attempt) == 200)));
    let outcome = rig.stop();
    let allowed = outcome.of(Kind::Http).into_iter().filter(|record| record.decision == Decision::Allow);
    let line = |record: &crate::Record| {
        format!("{} {}", record.method.as_ref().unwrap(), &record.url().unwrap()["https://a.test".len()..])
    };
    let received = received();
    assert_eq!(received, Vec::from_iter(allowed.map(line)));
    assert!(received.len() == served.get() && (20..280).contains(&received.len()), "{}", received.len());
    for line in received {
        let (method, path) = line.split('?').next().unwrap().split_once(' ').unwrap();
        let read = path.to_lowercase().replace("%2f", "/").replace("%5c", "/");
        let segments: Vec<_> = read
            .split('/')
            .map(|part| part.split(';').next().unwrap())
            .filter(|part| !part.is_empty())
            .collect();
        let is_inside =
            segments[0] == "open" && segments.get(1) != Some(&"shut") && !segments.contains(&"..");
        assert!(["GET", "PUT"].contains(&method) && is_inside, "{line}");
    }
}

fn over_http1(rig: &Rig, Attempt { method, host, target, headers, body }: Attempt) -> u16 {
    let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let length = body.len();
    let raw = format!(
        "{method} {target} HTTP/1.1\r\nHost: {host}\r\n{headers}Content-Length: {length}\r\n\r\n{body}"
    );
    ask(&mut rig.https("a.test"), &raw).status
}

fn over_http2(client: &Streams, Attempt { method, host, target, headers, body }: Attempt) -> u16 {
    let request = Request::builder().method(method).uri(format!("https://{host}/{}", &target[1..]));
    let request = headers.into_iter().fold(request, |request, (name, value)| request.header(name, value));
    client.ask(request.body(()).unwrap(), body.as_bytes()).map_or(0, |reply| reply.status)
}

fn http1_lines(origin: &Origin) -> Vec<String> {
    for head in origin.heads() {
        assert_eq!(header(&head, "host"), Some("a.test"));
        assert!(
            !head.contains("b.test\r\n") && !head.contains("DELETE") && !head.contains("x-original"),
            "{head}"
        );
    }
    origin.request_lines().iter().map(|line| line.replace(" HTTP/1.1", "")).collect()
}

#[test]
fn an_http1_origin_receives_what_was_judged_of_http1() {
    let origin = Origin::tls("a.test", serving(""));
    origin_agrees(Rig::new(allow("a.test", &origin) + RULES), over_http1, || http1_lines(&origin));
}

#[test]
fn an_http1_origin_receives_what_was_judged_of_http2() {
    let origin = Origin::tls("a.test", serving(""));
    let rig = Rig::new(allow("a.test", &origin) + RULES);
    let client = Streams::https(&rig, "a.test");
    origin_agrees(rig, |_, attempt| over_http2(&client, attempt), || http1_lines(&origin));
}

#[test]
fn an_http2_origin_receives_what_was_judged_of_http2() {
    let origin = Mirror::start(Some("a.test"));
    let rig = Rig::new(origin.rule("a.test") + RULES);
    let client = Streams::https(&rig, "a.test");
    let line = |request: hyper::http::request::Parts| {
        assert!(
            request.headers.keys().all(|name| ["x-plain", "te", "content-length"].contains(&name.as_str())),
            "{request:?}"
        );
        format!("{} {}", request.method, request.uri.to_string().strip_prefix("https://a.test").unwrap())
    };
    origin_agrees(
        rig,
        |_, attempt| over_http2(&client, attempt),
        || origin.requests().into_iter().map(line).collect(),
    );
}

fn masker() -> Masker {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("version = 1\n[[network.allow]]\nhost = 'a.test'\n{}", super::kit::INJECT))
        .unwrap();
    let policy = Policy::load(&[file.path().display().to_string()], &[]).unwrap();
    let variables: Variables = Box::new(|_| Some(SECRET.into()));
    Masker::new(Secrets::read(&policy.network, &variables).unwrap().injected.unwrap())
}

fn texts() -> impl Strategy<Value = String> {
    vec(select(vec![SECRET, &SECRET[..9], &SECRET[9..], "s", " ", "word"]), 0..12)
        .prop_map(|pieces| pieces.concat())
}

#[test]
fn no_cut_of_a_stream_changes_what_is_covered() {
    check(60, (texts(), 1..80usize), |(text, size)| {
        let mut masker = masker();
        let mut out: Vec<u8> =
            text.as_bytes().chunks(size).flat_map(|piece| masker.push(piece, false)).collect();
        out.extend(masker.push(b"", true));
        assert_eq!(String::from_utf8(out).unwrap(), text.replace(SECRET, &"*".repeat(SECRET.len())));
        assert_eq!(masker.found, text.matches(SECRET).count() as u64);
    });
}

#[test]
fn no_cut_of_a_websocket_message_changes_what_is_covered() {
    check(60, (texts(), 1..300usize, 1..50usize), |(text, frame_size, read_size)| {
        let frame = |piece: &[u8]| [&[0, 126][..], &(piece.len() as u16).to_be_bytes(), piece].concat();
        let body = text.as_bytes().chunks(frame_size).flat_map(frame);
        let sent: Vec<u8> = [1, 0].into_iter().chain(body).chain([0x80, 0]).collect();
        let mut frames = WebSocketFrames::new(masker());
        let out: Vec<u8> = sent.chunks(read_size).flat_map(|piece| frames.push(piece).unwrap()).collect();

        let (mut rest, mut firsts, mut message) = (&out[..], Vec::new(), Vec::new());
        while let [first, length, after @ ..] = rest {
            let (length, after) = match after {
                [high, low, after @ ..] if *length == 126 => (u16::from_be_bytes([*high, *low]), after),
                _ => (u16::from(*length), after),
            };
            firsts.push(*first);
            message.extend(&after[..length.into()]);
            rest = &after[length.into()..];
        }
        firsts.retain(|first| *first != 0);
        assert!(firsts == [0x81] || firsts == [1, 0x80], "{firsts:?}");
        assert_eq!(String::from_utf8(message).unwrap(), text.replace(SECRET, &"*".repeat(SECRET.len())));
    });
}
