//! What examroom itself looks up and dials. It runs in a network of the test's own, with a mock resolver.

use std::fs;

use examroom_sandbox::native::CAPTURE_PORT;
use serde_json::json;

use crate::kit::{Desk, Invoke, Ran, assert_has, assert_lacks, marker, read};

const ISLAND: &str = r#"
    mount --bind ../resolv.conf /etc/resolv.conf
    mount --bind ../nsswitch.conf /etc/nsswitch.conf
    exec python ../island.py ../seen "$@"
"#;

/// Runs a script in a room, and returns it with what the resolver and the web server saw.
fn on_island(desk: &Desk, allow: &str, script: &str) -> (Ran, String) {
    desk.write("resolv.conf", "nameserver 127.0.0.1\n");
    desk.write("nsswitch.conf", "passwd: files\ngroup: files\nhosts: dns\n");
    desk.write("island.py", include_str!("fixtures/island.py"));
    desk.write("project/send.py", include_str!("fixtures/send.py"));
    fs::write(desk.path("seen"), "").unwrap();
    let args = ["run", "--allow", allow, "--", "sh", "-ec", script];
    let ran = desk.command_in_namespaces(&["--mount", "--net"], ISLAND, &args).run().ok();
    (ran, read(desk.path("seen")))
}

fn desk() -> Desk {
    Desk::new().with_tools(&["curl", "python"])
}

#[test]
fn b3_a_malformed_name_is_rejected_before_any_look_up() {
    let desk = desk();
    let requests = |name: &str| {
        format!(
            r"
            python send.py 127.0.0.1 {CAPTURE_PORT} 'GET http://{name}/ HTTP/1.1\r\nHost: {name}\r\n\r\n'
            python send.py 127.0.0.1 {CAPTURE_PORT} 'CONNECT {name}:80 HTTP/1.1\r\n\r\nGET / HTTP/1.1\r\nHost: {name}\r\n\r\n'
            python send.py good.wild.test 80 'GET / HTTP/1.1\r\nHost: {name}\r\n\r\n'
            "
        )
    };
    let malformed = [r"\x00", r"\x01", r"\x7f", "%00", "%2f", "/", r"\\", " "];
    let script: String =
        malformed.iter().map(|part| requests(&format!("evil.test{part}.wild.test"))).collect();
    let (ran, seen) = on_island(&desk, "*.wild.test", &script);
    assert_eq!(ran.stdout.matches("HTTP/1.1 40").count(), 3 * malformed.len(), "{}", ran.stdout);
    assert_eq!(seen, "");

    // A label that holds NUL, sent to the room's resolver.
    let script = r#"python -c "
from socket import *
resolver = socket(type=SOCK_DGRAM)
header, question = b'\0\1\1\0\0\1' + bytes(6), b'\6evil\0x\4wild\4test\0\0\1\0\1'
resolver.sendto(header + question, ('resolver.test', 53))
resolver.recv(512)""#;
    assert_eq!(on_island(&desk, "*.wild.test", script).1, "");
    desk.latest().assert_logged(json!({"kind": "dns", "decision": "deny", "reason": "bad_host"}));

    assert_has(&on_island(&desk, "*.wild.test", &requests("good.wild.test")).1, "query good.wild.test");
}

#[test]
fn b6_a_wildcard_does_not_reach_a_private_address_in_any_form() {
    let desk = desk();
    for name in ["plain.wild.test", "mapped.wild.test"] {
        let script = format!("curl http://{name}/");
        let (ran, seen) = on_island(&desk, "*.wild.test", &script);
        ran.prints("private_address");
        assert_has(&seen, &format!("query {name}"));
        assert_lacks(&seen, "connection");
        on_island(&desk, name, &script).0.prints("reached");
    }
}

#[test]
fn b6_the_address_that_was_checked_is_the_one_dialled() {
    let desk = desk();
    let dialled = |script| {
        let seen = on_island(&desk, "moving.test", script).1;
        Vec::from_iter(seen.lines().filter_map(|line| line.strip_prefix("connection ")).map(str::to_owned))
    };
    assert_eq!(dialled("curl http://moving.test/"), ["127.0.0.1"]);
    // A second look-up does give the other address.
    assert_eq!(dialled("curl http://moving.test/; curl http://moving.test/"), ["127.0.0.1", "127.0.0.2"]);
}

#[test]
fn b8_a_denied_name_is_logged_and_never_looked_up() {
    let (desk, name) = (desk(), format!("{}.denied.test", marker()));
    let script = format!("getent hosts {name}; curl http://{name}/ https://{name}/");
    assert_eq!(on_island(&desk, "other.test", &script).1, "");
    for kind in ["dns", "http"] {
        desk.latest().assert_logged(json!({"kind": kind, "decision": "deny", "host": name}));
    }
    let explain = ["policy", "explain", &name, "--allow", &name];
    for args in [
        &["audit"][..],
        &["policy", "learn"],
        &explain[..3],
        &explain,
        &["policy", "check", "--allow", &name],
    ] {
        desk.command_in_namespaces(&["--mount", "--net"], ISLAND, args).run().ok().prints(&name);
    }
    assert_eq!(read(desk.path("seen")), "");

    // Even an allowed name leaves only with a request.
    assert_eq!(on_island(&desk, &name, &format!("getent hosts {name}")).1, "");
    assert_has(&on_island(&desk, &name, &format!("curl http://{name}/")).1, &format!("query {name}"));
}
