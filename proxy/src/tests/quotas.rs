//! Each quota refuses what exceeds it, and nothing before.

use super::kit::{Rig, Setup, allow, ask, get, last_words};
use super::origin::{Origin, Wire, header, read_body, read_head, say, serving};
use super::streams::{Mirror, Streams, wait};
use crate::Kind;

fn statuses<const N: usize>(rig: &Rig, hosts: [&str; N]) -> [u16; N] {
    hosts.map(|host| ask(&mut rig.http(host), &get(host, "/")).status)
}

#[test]
fn requests_count_for_their_rule_and_for_the_room() {
    let origin = Origin::plain(serving("hello"));
    let rules = allow("a.test", &origin) + "quota.requests = 2\n" + &allow("b.test", &origin);
    let rig = Rig::new(rules + "[network.quota]\nrequests = 3");
    let hosts = ["a.test", "no.test", "a.test", "a.test", "a.test", "b.test", "b.test"];
    assert_eq!(statuses(&rig, hosts), [200, 403, 200, 403, 403, 200, 403]);
    assert_eq!(origin.heads().len(), 3);
    let outcome = rig.stop();
    let limits =
        outcome.of(Kind::Limit).into_iter().map(|record| (&*record.reason, record.rule.as_deref().unwrap()));
    assert_eq!(Vec::from_iter(limits), [("quota_requests", "p.toml:2"), ("quota_requests", "p.toml:9")]);
    assert_eq!(outcome.traffic.refused, 4);
}

#[test]
fn a_rate_allows_a_burst_and_says_when_to_come_back() {
    let origin = Origin::plain(serving("hello"));
    let rig = Rig::new(
        allow("a.test", &origin) + "quota.rate = '2/h'\n" + &allow("b.test", &origin) + "quota.rate = '1/s'",
    );
    assert_eq!(statuses(&rig, ["a.test"; 2]), [200; 2]);
    let answer = ask(&mut rig.http("a.test"), &get("a.test", "/"));
    let wait: u32 = header(&answer.head, "retry-after").unwrap().parse().unwrap();
    assert!(answer.status == 429 && (1500..=1800).contains(&wait), "{answer:?}");
    for _ in 0..2 {
        assert_eq!(statuses(&rig, ["b.test"]), [200]);
        std::thread::sleep(std::time::Duration::from_millis(1001));
    }
}

#[test]
fn bytes_up_count_the_url_the_headers_and_the_body() {
    let origin =
        Origin::plain(|head: &str, wire: &mut Wire| read_body(head, wire).is_some() && serving("")("", wire));
    let rig = Rig::new(allow("a.test", &origin) + "quota.bytes_up = '1kB'");
    let (large, put) = ("x".repeat(1000), "PUT / HTTP/1.1\r\nHost: a.test\r\n");
    for raw in [
        get("a.test", &format!("/?{large}")),
        get(&format!("a.test\r\nX: {large}"), "/"),
        format!("{put}Content-Length: 1000\r\n\r\n{large}"),
    ] {
        assert_eq!(ask(&mut rig.http("a.test"), &raw).status, 403);
    }
    assert_eq!(origin.connections(), 0);
    let chunked = format!("{put}Transfer-Encoding: chunked\r\n\r\n258\r\n{}\r\n0\r\n\r\n", &large[..600]);
    assert_eq!([(); 2].map(|()| ask(&mut rig.http("a.test"), &chunked).status), [200, 403]);
    let outcome = rig.stop();
    assert_eq!(outcome.reasons(Kind::Http)[2..], ["quota_bytes_up", "allowed", "quota_bytes_up"]);
    assert_eq!(outcome.of(Kind::Http)[3].bytes_up, Some(600));
}

#[test]
fn bytes_down_refuse_a_known_length_and_cut_an_unknown_one() {
    let known = Origin::plain(serving(&"x".repeat(400)));
    let endless = Origin::plain(|_: &str, wire: &mut Wire| {
        say(wire, "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n");
        (0..1000).all(|_| say(wire, "a\r\nzzzzzzzzzz\r\n"))
    });
    let rig = Rig::new(
        allow("a.test", &known) + &allow("b.test", &endless) + "[network.quota]\nbytes_down = '1kB'",
    );
    assert_eq!(statuses(&rig, ["a.test"; 3]), [200, 200, 403]);
    let mut client = rig.http("b.test");
    say(&mut client, &get("b.test", "/"));
    let received = last_words(client);
    assert!(received.matches('z').count() <= 200 && !received.ends_with("0\r\n\r\n"), "{received}");
    let outcome = rig.stop();
    assert_eq!(outcome.reasons(Kind::Http)[2..], ["quota_bytes_down"; 2]);
    assert!(outcome.of(Kind::Http)[3].bytes.unwrap() <= 200);
}

#[test]
fn connections_count_what_is_open_at_one_time() {
    let origin = Origin::plain(serving("hello"));
    let rig = Rig::new(allow("a.test", &origin) + "quota.connections = 1");
    let mut slow = rig.http("a.test");
    say(&mut slow, "PUT / HTTP/1.1\r\nHost: a.test\r\nContent-Length: 2\r\nExpect: 100-continue\r\n\r\n");
    read_head(&mut slow).unwrap();
    assert_eq!(statuses(&rig, ["a.test"]), [429]);
    assert_eq!(ask(&mut slow, "ab").status, 200);
    assert_eq!(statuses(&rig, ["a.test"; 3]), [200; 3]);
}

#[test]
fn streams_cannot_multiply_the_rooms_limit() {
    let origin = Mirror::start(None);
    let rig = Setup { rules: origin.rule("a.test"), max_connections: Some(2), ..Setup::default() }.start();
    let client = Streams::http(&rig, "a.test");
    let open = [(); 3].map(|()| {
        let (response, upload) = client.open(hyper::Request::post("http://a.test/").body(()).unwrap(), false);
        (wait(response).unwrap(), upload)
    });
    assert_eq!(open.each_ref().map(|(response, _)| response.status().as_u16()), [200, 200, 403]);
    rig.await_reason("too_many_connections");
}
