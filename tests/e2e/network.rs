//! The proxy as the only exit. Every name here is synthetic, and every origin is the test's own.

use examroom_sandbox::native::CAPTURE_PORT;
use serde_json::json;

use crate::kit::{Desk, Origin, Reply, assert_has, assert_lacks};

fn desk() -> Desk {
    let desk = Desk::new().with_tools(&["curl", "python"]).with_authority();
    desk.write("project/send.py", include_str!("fixtures/send.py"));
    desk
}

/// Sends a request, written with Python's escapes, and returns the status line.
fn send(desk: &Desk, host: &str, port: u16, request: &str) -> String {
    desk.examroom(&["run", "--", "python", "send.py", host, &port.to_string(), request]).ok().stdout
}

#[test]
fn a_refused_https_request_is_logged_with_its_url_and_told_the_rule() {
    let desk = desk();
    let origin = desk.https("api.test", Reply::always("page"));
    let rules = "methods = ['GET']\n[[network.deny]]\nhost = 'api.test'\npaths = ['/answers/**']";
    let policy = desk.policy(&(origin.rule("api.test") + rules));
    let script =
        "curl https://api.test/guide https://api.test/answers/1?q=x; curl -d data https://api.test/guide";
    desk.room(&["--policy", &policy], script).ok().prints("page").prints("deny_rule").prints(".toml:");

    assert_eq!(origin.requests(), ["GET /guide"]);
    desk.latest().assert_logged(json!({
        "kind": "http", "decision": "deny", "reason": "deny_rule", "scheme": "https", "host": "api.test",
        "port": 443, "method": "GET", "path": "/answers/1", "query": "q=x", "status": 403,
    }));
    desk.latest().assert_logged(json!({"kind": "http", "reason": "method_not_allowed", "method": "POST"}));
}

#[test]
fn other_tcp_and_udp_are_logged_with_name_and_port() {
    let desk = desk();
    assert_has(&send(&desk, "forge.test", 2222, r"SSH-2.0-client\r\n"), "Refused by examroom");
    desk.latest().assert_logged(
        json!({"kind": "connect", "decision": "deny", "scheme": "tcp", "host": "forge.test", "port": 2222}),
    );
    let script = "from socket import *; socket(type=SOCK_DGRAM).sendto(b'data', ('clock.test', 4123))";
    desk.examroom(&["run", "--", "python", "-c", script]);
    desk.latest().assert_logged(
        json!({"kind": "connect", "decision": "deny", "scheme": "udp", "host": "clock.test", "port": 4123}),
    );
}

#[test]
fn the_rooms_own_servers_keep_their_ports() {
    let desk = desk();
    desk.write("project/page", "served inside");
    for port in [80, 8080] {
        let script = format!(
            "python -m http.server {port} --bind 127.0.0.1 & until curl -sf http://localhost:{port}/page; do kill -0 $!; done
             curl -s http://other.test:{port}/page"
        );
        desk.room(&[], &script).ok().prints("served insideRefused by examroom");
        let requests = desk.latest().audit("http");
        assert_eq!(Vec::from_iter(requests.iter().map(|record| &record["host"])), ["other.test"]);
    }
}

#[test]
fn the_hosts_loopback_is_not_the_rooms() {
    let (desk, counter) = (desk(), Origin::http(Reply::always("host")));
    let script = format!("curl -sS http://{}/", counter.address);
    let connection_failed = 7;
    desk.room(&[], &script).exits(connection_failed);
    assert_eq!(counter.connections(), 0);
    desk.host(&script).ok().prints("host");
}

#[test]
fn the_allow_flag_grants_what_it_names_and_no_more() {
    let (desk, origin) = (desk(), Origin::http(Reply::always("page")));
    let url = format!("http://{}", origin.address);
    let script = format!("curl -x 127.0.0.1:{CAPTURE_PORT} {url}/docs/a {url}/private");
    desk.room(&["--allow", &format!("GET {url}/docs")], &script).ok().prints("path_not_allowed");
    assert_eq!(origin.requests(), ["GET /docs/a"]);
}

#[test]
fn an_origin_is_verified_for_the_rules_host() {
    let desk = desk();
    let origin = desk.https("right.test", Reply::always("page"));
    let policy = desk.policy(&(origin.rule("right.test") + &origin.rule("wrong.test")));
    desk.room(&["--policy", &policy], "curl https://right.test/a https://wrong.test/b").ok();
    assert_eq!(origin.requests(), ["GET /a"]);
    desk.latest().assert_logged(json!({"kind": "http", "host": "wrong.test", "reason": "upstream_tls"}));

    let stranger = Desk::new().with_tools(&["curl"]).with_authority();
    stranger.room(&["--policy", &policy], "curl https://right.test/c").ok().prints("upstream_tls");
    assert_eq!(origin.requests(), ["GET /a"]);
}

#[test]
fn b1_an_empty_missing_or_misspelt_list_allows_nothing() {
    let (desk, counter) = (desk(), Origin::http(Reply::always("reached")));
    let script = format!("curl -x 127.0.0.1:{CAPTURE_PORT} http://{}/ http://counter.test/", counter.address);
    let rule = counter.rule("counter.test");
    desk.room(&[], &script).ok().prints("no_rule");
    desk.room(&["--policy", "offline"], &script).ok().prints("no_rule");
    for policy in ["", "[network]", "network.allow = []"] {
        assert_lacks(&desk.room(&["--policy", &desk.policy(policy)], &script).stdout, "reached");
    }
    for policy in
        [rule.replace("allow", "alow"), rule.replace("counter.test", ""), rule.clone() + "ports = []"]
    {
        desk.room(&["--policy", &desk.policy(&policy)], &script).exits(125);
    }
    assert_eq!(counter.connections(), 0);
    desk.room(&["--policy", &desk.policy(&rule)], &script).ok().prints("reached");
}

#[test]
fn b2_every_spelling_of_a_denied_name_is_denied() {
    let origin = Origin::http(Reply::always(""));
    let desk = desk().with_policy(&(origin.rule("*.wild.test") + "[[network.deny]]\nhost = 'bad.wild.test'"));
    let forms = |name: &str| {
        let inner = format!(r"GET / HTTP/1.1\r\nHost: {name}\r\n\r\n");
        [
            (name.to_owned(), 80, inner.clone()),
            ("127.0.0.1".into(), CAPTURE_PORT, inner.replace("GET /", &format!("GET http://{name}/"))),
            (
                "127.0.0.1".into(),
                CAPTURE_PORT,
                format!(r"CONNECT {name}:80 HTTP/1.1\r\nHost: {name}\r\n\r\n{inner}"),
            ),
        ]
    };
    for name in ["bad.wild.test", "BAD.Wild.TEST", "bad.wild.test."] {
        for (host, port, request) in forms(name) {
            assert_has(&send(&desk, &host, port, &request), " 403 ");
            let refusals = ["http", "connect"].map(|kind| desk.latest().audit(kind)).concat();
            assert!(refusals.iter().any(|record| record["reason"] == "deny_rule"), "{refusals:?}");
            assert!(refusals.iter().all(|record| record["host"] == "bad.wild.test"), "{refusals:?}");
        }
    }
    for (host, port, request) in &forms("[bad.wild.test]")[1..] {
        assert_has(&send(&desk, host, *port, request), " 400 ");
    }
    assert_eq!(origin.connections(), 0);

    for (host, port, request) in forms("GOOD.wild.test.") {
        assert_has(&send(&desk, &host, port, &request), " 200 ");
    }
    assert_eq!(origin.heads().concat().to_lowercase().matches("host: good.wild.test\r\n").count(), 3);
}

#[test]
fn b5_a_denied_port_is_denied_under_a_wildcard_and_its_neighbour_is_not() {
    let origin = Origin::http(Reply::always("page"));
    let allow = origin.rule("*.wild.test") + "ports = [8001, 8002]\n";
    let deny = "[[network.deny]]\nhost = 'a.wild.test'\nports = [8002]\n";
    let script = "curl http://a.wild.test:8001/a1 http://a.wild.test:8002/a2 http://b.wild.test:8002/b2";
    let desk = desk();
    for policy in [format!("{allow}{deny}"), format!("{deny}{allow}")] {
        desk.room(&["--policy", &desk.policy(&policy)], script).ok();
        desk.latest()
            .assert_logged(json!({"kind": "http", "reason": "deny_rule", "port": 8002, "path": "/a2"}));
    }
    assert_eq!(origin.requests(), ["GET /a1", "GET /b2"].repeat(2));
    desk.room(&["--policy", &desk.policy(&allow)], script).ok();
    assert!(origin.requests().contains(&"GET /a2".into()));
}

#[test]
fn b10_the_origin_gets_the_path_that_was_judged_or_nothing() {
    let origin = Origin::http(Reply::always(""));
    let desk = desk().with_policy(&(origin.rule("api.test") + "paths = ['/open/**']"));
    let get =
        |path: &str| send(&desk, "api.test", 80, &format!(r"GET {path} HTTP/1.1\r\nHost: api.test\r\n\r\n"));
    for path in [
        "/open/../secret",
        "/open/%2e%2e/secret",
        "/open/.%2E/secret",
        "/open/%252e%252e/secret",
        "/open/..;x/secret",
        "/open/..%2Fsecret",
        r"/open/..\\secret",
        "/secret;/open/x",
        "/opened",
    ] {
        assert_has(&get(path), "Refused by examroom");
    }
    assert_eq!(origin.connections(), 0);

    for (sent, judged) in [("/secret/../open/./%61", "/open/a"), ("/open/a%2fb", "/open/a%2Fb")] {
        assert_has(&get(sent), " 200 ");
        assert_eq!(origin.requests().last(), Some(&format!("GET {judged}")));
        desk.latest().assert_logged(json!({"kind": "http", "decision": "allow", "path": judged}));
    }
}

#[test]
fn b10_two_lengths_are_refused_and_an_upgrade_is_not_passed_on() {
    let origin = Origin::http(Reply::always(""));
    let desk = desk().with_policy(&origin.rule("api.test"));
    let post = |headers: &str| {
        send(&desk, "api.test", 80, &format!(r"POST / HTTP/1.1\r\nHost: api.test\r\n{headers}\r\n\r\nbody"))
    };
    assert_has(&post(r"Content-Length: 4\r\nContent-Length: 0"), " 400 ");
    assert_eq!(origin.connections(), 0);

    let upgrade =
        r"Content-Length: 4\r\nConnection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AA";
    assert_has(&post(upgrade), " 200 ");
    assert_eq!(origin.requests(), ["POST /"]);
    for word in ["upgrade", "h2c", "http2-settings"] {
        assert_lacks(&origin.heads()[0].to_lowercase(), word);
    }
}

#[test]
fn a_refused_upload_over_http2_is_told_why() {
    let script = "head -c 500000 /dev/zero > body; curl -sS --http2 --data-binary @body https://denied.test/";
    desk().room(&[], script).ok().prints("no_rule");
}
