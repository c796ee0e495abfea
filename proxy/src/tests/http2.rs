//! HTTP/2 on either side, or both.

use hyper::{HeaderMap, Request};

use super::kit::{Rig, allow, ask, get};
use super::origin::{Origin, Wire, header, read_body, replying, say, serving};
use super::streams::{Mirror, Streams, next_piece, wait, whole};
use crate::Kind;

#[test]
fn a20_streams_flow_both_ways_and_end_in_trailers() {
    for (tls, scheme) in [(true, "https"), (false, "http")] {
        let origin = Mirror::start(tls.then_some("a.test"));
        let rig = Rig::new(origin.rule("a.test"));
        let client = if tls { Streams::https(&rig, "a.test") } else { Streams::http(&rig, "a.test") };
        let request = Request::post(format!("{scheme}://a.test/Chat")).header("te", "trailers");
        let (response, mut upload) = client.open(request.body(()).unwrap(), false);
        let mut body = wait(response).unwrap().into_body();
        for piece in ["one", "two"] {
            upload.send_data(piece.into(), false).unwrap();
            assert_eq!(wait(next_piece(&mut body)).unwrap(), piece);
        }
        let sent = [("x-sum", "6"), ("x-http-method-override", "DELETE")];
        let sent = sent.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        upload.send_trailers(HeaderMap::from_iter(sent)).unwrap();
        assert_eq!(wait(next_piece(&mut body)), None);
        let trailers = wait(body.trailers()).unwrap().unwrap();
        assert_eq!(Vec::from_iter(trailers.keys().map(|name| name.as_str())), ["grpc-status", "x-sum"]);

        let seen = &origin.requests()[0];
        assert_eq!(
            (seen.uri.to_string(), &seen.headers["te"]),
            (format!("{scheme}://a.test/Chat"), &"trailers".parse().unwrap())
        );
        let outcome = rig.stop();
        let record = outcome.of(Kind::Http)[0];
        assert_eq!(
            (&*record.reason, record.protocol.as_deref(), record.bytes),
            ("allowed", Some("h2"), Some(6))
        );
    }
}

#[test]
fn trailers_follow_a_body_of_known_length() {
    let origin = Mirror::start(Some("a.test"));
    let rig = Rig::new(origin.rule("a.test"));
    let (client, sent) = (Streams::https(&rig, "a.test"), vec![7; 3_000_000]);
    let request = Request::put("https://a.test/").header("content-length", sent.len());
    let reply = client.ask(request.body(()).unwrap(), &sent).unwrap();
    assert!(reply.body == sent && reply.trailers.is_some());
    assert_eq!(rig.stop().of(Kind::Http)[0].bytes_up, Some(3_000_000));
}

#[test]
fn a20_b7_each_stream_is_judged_on_its_own() {
    let origin = Mirror::start(Some("a.site.test"));
    let rig = Rig::new(origin.rule("*.site.test") + "paths = ['/open/**']");
    let client = Streams::https(&rig, "a.site.test");
    let urls = [
        "https://a.site.test/shut",
        "https://b.site.test/open",
        "http://a.site.test/open",
        "https://a.site.test/open",
    ];
    assert_eq!(urls.map(|url| client.get(url).status), [403, 403, 403, 200]);
    let fronted = Request::get(urls[3]).header("host", "b.site.test");
    assert_eq!(client.ask(fronted.body(()).unwrap(), b"").unwrap().status, 403);
    assert_eq!(client.ask(Request::connect("b.site.test:443").body(()).unwrap(), b"").unwrap().status, 403);
    let call = Request::post(urls[0]).header("content-type", "application/grpc");
    let refused = client.ask(call.body(()).unwrap(), b"").unwrap().headers;
    assert!(
        refused["grpc-status"] == "7"
            && refused["grpc-message"].to_str().unwrap().contains("path_not_allowed")
    );

    assert_eq!(origin.requests().len(), 1);
    let reasons =
        ["path_not_allowed", "host_mismatch", "host_mismatch", "allowed", "host_mismatch", "not_http"];
    assert_eq!(rig.stop().reasons(Kind::Http)[..6], reasons);
}

#[test]
fn a_burst_of_streams_shares_one_origin_connection() {
    let origin = Mirror::start(Some("a.test"));
    let rig = Rig::new(origin.rule("a.test"));
    let client = Streams::https(&rig, "a.test");
    let open = |n| client.open(Request::post(format!("https://a.test/{n}")).body(()).unwrap(), false);
    let streams: Vec<_> = (0..30).map(open).collect();
    for (n, (response, mut upload)) in streams.into_iter().enumerate().rev() {
        upload.send_data(n.to_string().into(), true).unwrap();
        assert_eq!(wait(whole(response)).unwrap().body, n.to_string().as_bytes());
    }
    assert_eq!(origin.connections(), 1);
}

#[test]
fn an_http2_client_reaches_an_http1_origin() {
    let origin = Origin::tls("a.test", |head: &str, wire: &mut Wire| {
        let body = read_body(head, wire).unwrap();
        say(
            wire,
            &format!(
                "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n2\r\n{body}\r\n0\r\nx-sum: 2\r\n\r\n"
            ),
        )
    });
    let rig = Rig::new(allow("a.test", &origin));
    let client = Streams::https(&rig, "a.test");
    for _ in 0..2 {
        let request = Request::get("https://a.test/p?q").header("cookie", "a=1").header("cookie", "b=2");
        let reply = client.ask(request.body(()).unwrap(), b"ab").unwrap();
        assert!(reply.body == b"ab" && reply.trailers.unwrap()["x-sum"] == "2");
    }
    let head = "GET /p?q HTTP/1.1\r\nhost: a.test\r\ncookie: a=1; b=2\r\ntransfer-encoding: chunked\r\n\r\n";
    assert_eq!(origin.heads(), [head; 2]);
}

#[test]
fn an_http1_client_reaches_an_origin_that_has_only_http2() {
    let origin = Mirror::start(Some("a.test"));
    let rig = Rig::new(origin.rule("a.test"));
    let mut client = rig.https("a.test");
    for framing in ["Content-Length: 2\r\n\r\nab", "Transfer-Encoding: chunked\r\n\r\n2\r\nab\r\n0\r\n\r\n"] {
        assert_eq!(
            ask(&mut client, &format!("PUT / HTTP/1.1\r\nHost: a.test\r\n{framing}")).body.unwrap(),
            "ab"
        );
    }
    assert_eq!(origin.connections(), 1);
    assert_eq!(rig.stop().reasons(Kind::Http), ["allowed"; 2]);
}

#[test]
fn a_range_is_passed_on_in_both_versions() {
    let origin = Origin::tls("a.test", |head: &str, wire: &mut Wire| match header(head, "range") {
        Some("bytes=1-2") => {
            say(wire, "HTTP/1.1 206 Part\r\ncontent-range: bytes 1-2/5\r\ncontent-length: 2\r\n\r\nel")
        }
        _ => serving("hello")(head, wire),
    });
    let rig = Rig::new(allow("a.test", &origin));
    let answer = ask(&mut rig.https("a.test"), &get("a.test\r\nRange: bytes=1-2", "/"));
    assert_eq!((answer.status, answer.body.unwrap().as_str()), (206, "el"));
    let request = Request::get("https://a.test/").header("range", "bytes=1-2");
    let reply = Streams::https(&rig, "a.test").ask(request.body(()).unwrap(), b"").unwrap();
    assert!(reply.body == b"el" && reply.headers["content-range"] == "bytes 1-2/5");
}

#[test]
fn a_stream_that_the_client_resets_is_logged_and_the_others_go_on() {
    let origin = Mirror::start(Some("a.test"));
    let rig = Rig::new(origin.rule("a.test"));
    let client = Streams::https(&rig, "a.test");
    let (response, mut upload) = client.open(Request::post("https://a.test/left").body(()).unwrap(), false);
    let _body = wait(response).unwrap();
    upload.send_reset(h2::Reason::CANCEL);
    rig.await_reason("aborted");
    assert_eq!(client.get("https://a.test/next").status, 200);
}

#[test]
fn only_a_stream_that_the_origin_did_not_process_may_be_sent_again() {
    let origin = Mirror::start(Some("a.test"));
    let rig = Rig::new(origin.rule("a.test"));
    let client = Streams::https(&rig, "a.test");
    assert_eq!(["", "reset/2"].map(|path| client.get(&format!("https://a.test/{path}")).status), [200, 502]);
    assert_eq!(origin.requests().len(), 2);
    let (response, _upload) = client.open(Request::post("https://a.test/reset/7").body(()).unwrap(), false);
    assert_eq!(wait(response).unwrap_err().reason(), Some(h2::Reason::REFUSED_STREAM));
    assert_eq!(rig.stop().reasons(Kind::Http), ["allowed", "upstream_error", "upstream_declined"]);
}

#[test]
fn an_answer_that_comes_before_a_short_upload_ends_does_not_reset_it() {
    let origin = Origin::tls("a.test", replying("HTTP/1.1 401 No\r\ncontent-length: 0\r\n\r\n"));
    let rig = Rig::new(allow("a.test", &origin));
    let client = Streams::https(&rig, "a.test");
    let request = Request::post("https://a.test/").header("content-length", 600_000);
    let (response, mut upload) = client.open(request.body(()).unwrap(), false);
    assert_eq!(wait(response).unwrap().status(), 401);
    let mut left = 600_000;
    while left > 0 {
        upload.reserve_capacity(left);
        let room = wait(std::future::poll_fn(|cx| upload.poll_capacity(cx))).unwrap().unwrap();
        left -= room;
        upload.send_data(vec![0; room].into(), left == 0).unwrap();
    }
}

#[test]
fn a_grpc_stream_that_a_quota_cuts_is_told_why() {
    let origin = Mirror::start(Some("a.test"));
    let rig = Rig::new(origin.rule("a.test") + "quota = { bytes_down = '1kB' }");
    let call = Request::post("https://a.test/Chat").header("content-type", "application/grpc");
    let reply = Streams::https(&rig, "a.test").ask(call.body(()).unwrap(), &[0; 2000]).unwrap();
    assert!(reply.trailers.unwrap()["grpc-message"].to_str().unwrap().contains("quota_bytes_down"));
}
