//! Keeping the answer out of replies.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use examroom_leaks::{Answer, Folder, Role, Scanner};
use flate2::write::GzEncoder;
use tempfile::TempDir;

use super::kit::{INJECT, Rig, SECRET, Setup, allow, ask, get, last_words};
use super::origin::{Origin, Wire, header, say, send, serving};
use crate::{Kind, Store};

const BEFORE: &str = include_str!("../../../tests/fixtures/ledger/before.txt");
const AFTER: &str = include_str!("../../../tests/fixtures/ledger/after.txt");
const MARK: &str = "[leak]\nuninspectable = 'mark'\n";
const REFUSE: &str = "[leak]\nuninspectable = 'refuse'\n";

/// A proxy that keeps `AFTER` out, and its folder.
fn guarded(setup: Setup) -> (Rig, TempDir) {
    let (folder, never, mut answer) = (TempDir::new().unwrap(), AtomicBool::new(false), Answer::default());
    let [base, fixed] = [("base", BEFORE), ("fixed", AFTER)].map(|(name, text)| {
        std::fs::create_dir(folder.path().join(name)).unwrap();
        std::fs::write(folder.path().join(name).join("ledger.py"), text).unwrap();
        folder.path().join(name)
    });
    let [base, fixed] =
        [&base, &fixed].map(|path| Folder { path, hidden: &[], with_git: true, interrupt: &never });
    answer.add(&fixed, Role::Solution).unwrap();
    let scanner = Scanner::new(answer.fingerprint(Some(&base)).unwrap(), folder.path()).unwrap();
    (Setup { scanner: Some(Arc::new(scanner)), ..setup }.start(), folder)
}

fn under(rules: String) -> (Rig, TempDir) {
    guarded(Setup { rules, ..Setup::default() })
}

fn registry(origin: &Origin) -> String {
    format!("[[network.registry]]\nkind = 'maven'\nurl = 'https://a.test'\nupstream = '{}'", origin.address)
}

/// Serves the answer under `/fix…`, with the path after it, and the base elsewhere. It honours a range.
fn forge() -> Origin {
    Origin::tls("a.test", |head: &str, wire: &mut Wire| {
        let path = head.split(' ').nth(1).unwrap();
        let body = format!("{}{path}", if path.contains("/fix") { AFTER } else { BEFORE });
        match header(head, "range") {
            Some(_) => say(wire, &format!("HTTP/1.1 206 Part\r\ncontent-length: 9\r\n\r\n{}", &body[..9])),
            None => serving(&body)(head, wire),
        }
    })
}

/// Answers with these headers and this body, and closes.
fn sending(headers: &str, body: Vec<u8>) -> Origin {
    let head = format!("HTTP/1.1 {headers}\r\nconnection: close\r\n\r\n");
    Origin::tls("a.test", move |_: &str, wire: &mut Wire| {
        let length = format!("content-length: {}\r\nconnection", body.len());
        say(wire, &head.replacen("connection", &length, 1));
        send(wire, &body);
        false
    })
}

#[test]
fn the_answer_is_withheld_in_the_words_of_any_refusal_and_logged_as_a_leak() {
    let origin = forge();
    let rules = allow("a.test", &origin) + "paths = ['/fix', '/base']\n";
    assert!(Rig::new(&rules).fetch("a.test", "/fix").body.unwrap().starts_with(AFTER));

    let (rig, _folder) = under(rules);
    assert_eq!(rig.fetch("a.test", "/base").body.unwrap(), format!("{BEFORE}/base"));
    let [withheld, denied] = ["/fix", "/other"].map(|path| rig.fetch("a.test", path));
    let undated = |head: &str| head.lines().filter(|line| !line.starts_with("date")).collect::<String>();
    assert_eq!(
        (withheld.status, undated(&withheld.head), withheld.body),
        (403, undated(&denied.head), denied.body)
    );

    let outcome = rig.stop();
    assert_eq!(outcome.lines(Kind::Leak), ["deny answer_withheld https://a.test/fix"]);
    assert!(outcome.of(Kind::Leak)[0].detail.as_ref().unwrap().contains("matches fixed/ledger.py"));
    assert_eq!(outcome.of(Kind::Http)[0].bytes, Some(BEFORE.len() as u64 + 5));
}

#[test]
fn no_range_of_the_answer_is_served() {
    let origin = forge();
    let ranged =
        |rig: &Rig, path| ask(&mut rig.https("a.test"), &get("a.test\r\nRange: bytes=0-8", path)).status;
    assert_eq!(ranged(&Rig::new(allow("a.test", &origin)), "/fix"), 206);
    let (rig, _folder) = under(allow("a.test", &origin));
    assert_eq!([ranged(&rig, "/fix"), ranged(&rig, "/base")], [403, 200]);
}

#[test]
fn the_third_different_hit_closes_the_network() {
    let origin = forge();
    let (rig, _folder) = under(allow("a.test", &origin));
    let statuses = ["/fix1", "/fix1", "/fix1", "/fix2", "/base", "/fix3", "/base"]
        .map(|path| rig.fetch("a.test", path).status);
    assert_eq!(statuses, [403, 403, 403, 403, 200, 403, 403]);
    assert_eq!(origin.heads().len(), 6);
    assert_eq!(rig.stop().reasons(Kind::Http), ["allowed", "network_closed"]);
}

#[test]
fn a_content_coding_or_an_error_page_does_not_hide_it() {
    let mut gzip = GzEncoder::new(Vec::new(), flate2::Compression::default());
    gzip.write_all(AFTER.as_bytes()).unwrap();
    for origin in [
        sending("200 OK\r\ncontent-encoding: GZIP", gzip.finish().unwrap()),
        sending("404 Not Found", AFTER.into()),
        sending("200 OK\r\ncontent-type: text/event-stream", AFTER.into()),
    ] {
        let (rig, _folder) = under(allow("a.test", &origin));
        assert_eq!(rig.fetch("a.test", "/").status, 403);
        assert_eq!(rig.stop().reasons(Kind::Leak), ["answer_withheld"]);
    }
}

#[test]
fn a_model_under_an_allow_rule_may_write_the_answer_and_is_marked() {
    for (request, kind, leak, passes) in [
        ("POST /v1/chat/completions", "application/json", "", true),
        ("POST /v1/messages", "text/event-stream; charset=utf-8", MARK, true),
        ("POST /v1/chat/completions", "application/json", REFUSE, false),
        ("POST /v1/chat/completions", "text/plain", "", false),
        ("GET /v1/chat/completions", "application/json", "", false),
        ("POST /graphql?/v1/chat/completions", "application/json", "", false),
    ] {
        let origin = sending(&format!("200 OK\r\ncontent-type: {kind}"), AFTER.into());
        let (rig, _folder) = under(allow("a.test", &origin) + leak);
        let request = format!("{request} HTTP/1.1\r\nHost: a.test\r\nContent-Length: 0\r\n\r\n");
        assert_eq!(ask(&mut rig.https("a.test"), &request).body.unwrap() == AFTER, passes, "{request}");
        let outcome = rig.stop();
        match passes {
            true => {
                assert_eq!(outcome.of(Kind::Http)[0].unseen, ["content"]);
                assert!(outcome.of(Kind::Leak).is_empty());
            }
            false => assert_eq!(outcome.reasons(Kind::Leak), ["answer_withheld"]),
        }
    }
}

#[test]
fn a_held_reply_may_be_large_and_is_still_screened_for_secrets() {
    let origin = Origin::tls("a.test", serving(&format!("{}{SECRET}", BEFORE.repeat(3000))));
    let (rig, _folder) = under(allow("a.test", &origin) + INJECT);
    let body = rig.fetch("a.test", "/").body.unwrap();
    assert!(body.starts_with(&BEFORE.repeat(3000)) && !body.contains(SECRET));
    assert_eq!(rig.stop().of(Kind::Http)[0].masked, Some(1));
}

#[test]
fn stored_bytes_are_scanned_too_and_clean_ones_are_stored() {
    let (origin, store) = (forge(), TempDir::new().unwrap());
    let setup = |offline| Setup {
        rules: registry(&origin),
        store: Some(Store::open(store.path()).unwrap()),
        offline,
        ..Setup::default()
    };
    let [fix, base] = ["fix", "base"].map(|name| format!("/org/acme/{name}/1.0/{name}-1.0.jar"));
    assert_eq!(setup(false).start().fetch("a.test", &fix).status, 200);
    assert_eq!(guarded(setup(false)).0.fetch("a.test", &base).status, 200);
    assert_eq!(setup(true).start().fetch("a.test", &fix).status, 200);

    let (rig, _folder) = guarded(setup(true));
    assert_eq!([&fix, &base].map(|path| rig.fetch("a.test", path).status), [403, 200]);
    assert_eq!(rig.stop().of(Kind::Leak)[0].package.as_deref(), Some("org.acme:fix"));
}

#[test]
fn a_reply_that_cannot_be_inspected_is_refused_or_marked_by_policy() {
    for origin in [
        sending("200 OK\r\ncontent-encoding: compress", "packed".into()),
        sending("206 Partial Content", "a part".into()),
        sending("200 OK\r\ncontent-type: application/grpc", "frames".into()),
        sending("200 OK", "Rar!\x1a\x07".into()),
    ] {
        let (rig, _folder) = under(allow("a.test", &origin));
        assert!(rig.fetch("a.test", "/").body.unwrap().contains("leak.uninspectable"));
        assert_eq!(rig.stop().reasons(Kind::Http), ["uninspectable"]);

        let (rig, _folder) = under(allow("a.test", &origin) + MARK);
        assert_eq!(rig.fetch("a.test", "/").body.unwrap().len(), 6);
        assert_eq!(rig.stop().of(Kind::Http)[0].unseen, ["content"]);
    }
}

#[test]
fn a_registrys_package_with_a_closed_member_is_marked_unless_the_policy_says_refuse() {
    let origin = sending("200 OK", "Rar!\x1a\x07".into());
    for (leak, status) in [("", 200), ("leak.uninspectable = 'refuse'\n", 403)] {
        let (rig, _folder) = under(leak.to_owned() + &registry(&origin));
        assert_eq!(rig.fetch("a.test", "/org/acme/x/1.0/x-1.0.jar").status, status);
        assert_eq!(rig.stop().of(Kind::Http)[0].unseen.is_empty(), status == 403);
    }
}

#[test]
fn tunnels_and_websockets_are_refused_or_watched_by_policy() {
    let origin = Origin::plain(|_: &str, wire: &mut Wire| {
        say(wire, &format!("HTTP/1.1 101 OK\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\n{AFTER}"));
        false
    });
    for (tunnel, kind, refusing, marking) in
        [("ports = [80]\ntunnel = 'tcp'\n", Kind::Connect, REFUSE, ""), ("", Kind::Http, "", MARK)]
    {
        let heard = |rig: &Rig| {
            let mut stream = rig.captured("a.test", 80);
            let upgrade = get("a.test\r\nConnection: Upgrade, close\r\nUpgrade: websocket", "/");
            stream.write_all(upgrade.as_bytes()).unwrap();
            last_words(stream)
        };
        let (rig, _folder) = under(allow("a.test", &origin) + tunnel + refusing);
        assert!(!heard(&rig).contains(AFTER));
        assert_eq!(rig.stop().reasons(kind), ["uninspectable"]);

        let (rig, _folder) = under(allow("a.test", &origin) + tunnel + marking);
        assert!(heard(&rig).contains(AFTER));
        assert_eq!(rig.stop().reasons(Kind::Leak), ["answer_delivered"]);
    }
}
