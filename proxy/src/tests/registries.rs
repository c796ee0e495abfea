//! What a registry's replies can make the proxy do.

use std::io::Write;
use std::net::IpAddr;

use examroom_policies::RegistryUrl;
use flate2::Compression;
use flate2::write::GzEncoder;

use super::kit::{Answer, Rig, SECRET, Setup};
use super::origin::{Origin, Wire, header, say, send};
use crate::{Kind, Store};

const FILE: &str = "/a-1.0.tar.gz";

/// Answers the paths that start as listed, each with a status line, headers and a body. `PORT` is its own.
fn site(pages: &'static [(&str, &str, &str)]) -> Origin {
    Origin::plain(move |head: &str, wire: &mut Wire| {
        let path = head.split(' ').nth(1).unwrap();
        let port = header(head, "host").unwrap().rsplit(':').next().unwrap();
        let page = pages.iter().find(|(start, ..)| path.starts_with(start));
        let (_, status, body) = page.unwrap_or(&("", "404 None", ""));
        let (status, body) = (status.replace("PORT", port), body.replace("PORT", port));
        let length = if status.contains("content-length") {
            String::new()
        } else {
            format!("content-length: {}\r\n", body.len())
        };
        say(wire, &format!("HTTP/1.1 {status}\r\n{length}\r\n{body}"))
    })
}

fn rule(kind: &str, origin: &Origin, more: &str) -> String {
    format!(
        "[[network.registry]]\nkind = '{kind}'\nurl = 'http://repo.test:{}/r'\n{more}\n",
        origin.address.port()
    )
}

/// The registry's host is looked up twice, and then the other host has the address `other`.
fn rig(rules: String, other: &str) -> Rig {
    let answers = ["127.0.0.1", "127.0.0.1", other].map(|address| vec![address.parse::<IpAddr>().unwrap()]);
    Setup { rules, answers: answers.into(), ..Setup::default() }.start()
}

fn get(rig: &Rig, host: &str, origin: &Origin, path: &str) -> Answer {
    let host = format!("{host}:{}", origin.address.port());
    rig.explicit(&format!("GET http://{host}{path} HTTP/1.1\r\nHost: {host}\r\nAuthorization: room\r\n\r\n"))
}

#[test]
fn another_host_serves_only_listed_urls_with_no_credential_and_at_no_other_private_address() {
    let origin = site(&[
        ("/r/a/", "200 OK", "<a href='http://files.test:PORT/a-1.0.tar.gz?sig=1'>"),
        (FILE, "200 OK", "file"),
    ]);
    let inject = format!(
        "[[network.allow]]\nhost = 'repo.test'\nports = [{}]\ninject = {{ header = 'Authorization', from_env = 'KEY', plain_http = true }}",
        origin.address.port()
    );
    let room = rig(rule("pypi", &origin, &inject), "127.0.0.1");
    assert_eq!(get(&room, "files.test", &origin, &format!("{FILE}?sig=1")).body.unwrap(), "file");
    for (host, path) in
        [("files.test", FILE), ("files.test", "/a-1.0.tar.gz?sig=2"), ("other.test", "/a-1.0.tar.gz?sig=1")]
    {
        assert_eq!(get(&room, host, &origin, path).status, 403, "{host}{path}");
    }
    assert_eq!(room.stop().reasons(Kind::Http), ["allowed", "no_rule", "no_rule", "no_rule"]);
    let heads = origin.heads();
    assert_eq!(Vec::from_iter(heads.iter().map(|head| header(head, "authorization"))), [Some(SECRET), None]);

    let room = rig(rule("pypi", &origin, ""), "127.0.0.2");
    get(&room, "files.test", &origin, &format!("{FILE}?sig=1"));
    assert_eq!(room.stop().reasons(Kind::Http), ["private_address"]);
}

#[test]
fn a_redirect_is_followed_under_the_guard_and_the_deny_rules_and_not_for_ever() {
    let origin = site(&[
        ("/r/noarch/a-", "302 Found\r\nlocation: http://cdn.test:PORT/blob?sig=1", ""),
        ("/r/noarch/loop-", "302 Found\r\nlocation: loop-1-0.conda", ""),
        ("/blob?sig=1", "200 OK", "file"),
    ]);
    for (more, address, reason) in [
        ("", "127.0.0.1", "allowed"),
        ("", "127.0.0.2", "private_address"),
        ("[[network.deny]]\nhost = 'cdn.test'", "127.0.0.1", "deny_rule"),
    ] {
        let room = rig(rule("conda", &origin, more), address);
        let answer = get(&room, "repo.test", &origin, "/r/noarch/a-1-0.conda");
        assert_eq!(
            (answer.body.unwrap() == "file", room.stop().reasons(Kind::Http)),
            (reason == "allowed", vec![reason])
        );
    }
    let room = Rig::new(rule("conda", &origin, &format!("upstream = '{}'", origin.address)));
    let body = get(&room, "repo.test", &origin, "/r/noarch/loop-1-0.conda").body.unwrap();
    assert!(body.contains("redirected more than 5 times"), "{body}");
}

#[test]
fn an_index_that_is_too_large_or_does_not_parse_or_has_no_dates_is_refused() {
    let origin = site(&[
        ("/r/fine", "200 OK", r#"{"name": "fine", "versions": {"1.0.0": {}}}"#),
        ("/r/broken", "200 OK", r#"{"name": "broken", "versions": {"#),
        // None of it is ever sent, so a proxy that waited for it would hang.
        ("/r/huge", "200 OK\r\ncontent-length: 134217729", ""),
        ("/r/busy", "503 Busy", "later"),
    ]);
    let upstream = format!("upstream = '{}'\n", origin.address);
    let room = Rig::new(rule("npm", &origin, &upstream));
    let statuses = ["fine", "broken", "huge", "busy"]
        .map(|name| get(&room, "repo.test", &origin, &format!("/r/{name}")).status);
    let outcome = room.stop();
    assert_eq!((statuses, outcome.traffic.registry_server_errors), ([200, 403, 403, 503], 1));
    assert_eq!(outcome.reasons(Kind::Http), ["allowed", "bad_index", "bad_index", "allowed"]);

    let room = Rig::new(rule("npm", &origin, &(upstream + "as_of = 2020-01-01")));
    assert!(get(&room, "repo.test", &origin, "/r/fine").head.contains("date_unknown"));
}

#[test]
fn a_date_that_cannot_be_fetched_fails_the_list_instead_of_shortening_it() {
    let origin = site(&[
        ("/r/x.test/a/@v/list", "200 OK", "v1.0.0\nv1.1.0\n"),
        ("/r/x.test/a/@v/v1.0.0.info", "200 OK", r#"{"Version": "v1.0.0", "Time": "2019-01-01T00:00:00Z"}"#),
        ("/r/x.test/a/@v/v1.1.0.info", "503 Busy", ""),
    ]);
    let room = Rig::new(rule("go", &origin, &format!("upstream = '{}'\nas_of = 2020-01-01", origin.address)));
    assert_eq!(get(&room, "repo.test", &origin, "/r/x.test/a/@v/list").status, 503);
}

#[test]
fn gos_checksum_database_is_read_directly_if_the_module_proxy_lacks_it() {
    let origin = site(&[("/lookup/", "200 OK", "hashes")]);
    let database = RegistryUrl::parse(&format!("http://sums.test:{}", origin.address.port())).unwrap();
    let rules = rule("go", &origin, &format!("upstream = '{}'", origin.address));
    let rules = rules
        + &format!(
            "[[network.allow]]\nhost = 'sums.test'\nports = [{}]\nupstream = '{}'",
            origin.address.port(),
            origin.address
        );
    let room = Setup { rules, checksums: Some(("sums.test".into(), database)), ..Setup::default() }.start();
    let ask = |path: &str| get(&room, "repo.test", &origin, &format!("/r/sumdb/{path}"));
    assert_eq!((ask("sums.test/supported").status, ask("other.test/supported").status), (200, 404));
    assert_eq!(ask("sums.test/lookup/x.test/a@v1.0.0").body.unwrap(), "hashes");
}

#[test]
fn a_packed_index_is_kept_as_it_came_and_held_to_its_limit_unpacked() {
    let origin = Origin::plain(|head: &str, wire: &mut Wire| {
        assert_eq!(header(head, "accept-encoding"), Some("gzip"));
        let pack = |text: &[u8]| {
            let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
            packer.write_all(text).and_then(|()| packer.finish()).unwrap()
        };
        let padding = pack(&vec![b' '; 1 << 20]).repeat(if head.contains("bomb") { 4096 } else { 1 });
        let body = [pack(b"<a href=a-1.0.tar.gz>"), padding].concat();
        say(
            wire,
            &format!("HTTP/1.1 200 OK\r\ncontent-encoding: gzip\r\ncontent-length: {}\r\n\r\n", body.len()),
        ) && send(wire, &body)
    });
    let store = tempfile::tempdir().unwrap();
    for offline in [false, true] {
        let rules = rule("pypi", &origin, &format!("upstream = '{}'", origin.address));
        let room =
            Setup { rules, store: Store::open(store.path()).ok(), offline, ..Setup::default() }.start();
        assert!(get(&room, "repo.test", &origin, "/r/a/").body.unwrap().contains(">a-1.0.tar.gz</a>"));
        assert!(get(&room, "repo.test", &origin, "/r/bomb/").head.contains("more than 67108864 bytes"));
    }
    assert_eq!(origin.heads().len(), 2);
}

fn allow(host: &str, origin: &Origin) -> String {
    let (port, address) = (origin.address.port(), origin.address);
    format!("[[network.allow]]\nhost = '{host}'\nports = [{port}]\nupstream = '{address}'\n")
}

#[test]
fn a_denied_release_is_refused_on_an_allowed_host_before_its_index_is_read() {
    let origin = site(&[
        ("/private/a/", "200 OK", "<a href='http://files.test:PORT/a-1.0.tar.gz'>"),
        (FILE, "200 OK", "file"),
    ]);
    let upstream = format!("upstream = '{}'\n", origin.address);
    let private = rule("pypi", &origin, &upstream).replace("/r'", "/private'");
    for (denied, more, reason) in
        [("a>1.0", "", "allowed"), ("a>0.9", "", "package_denied"), ("a", &private, "allowed")]
    {
        let public = rule("pypi", &origin, &format!("{upstream}deny_packages = ['{denied}']"));
        let room = Rig::new(public + more + &allow("files.test", &origin));
        let is_served = get(&room, "files.test", &origin, FILE).body.unwrap() == "file";
        assert_eq!((is_served, room.stop().reasons(Kind::Http)), (reason == "allowed", vec![reason]));
    }
}

#[test]
fn a_host_with_no_rule_is_logged_as_refused_when_the_index_cannot_be_read() {
    let origin = site(&[("/r/a/", "403 Forbidden", ""), ("/r/b/", "503 Busy", "")]);
    let room = Rig::new(rule("pypi", &origin, &format!("upstream = '{}'", origin.address)));
    let statuses = [FILE, "/b-1.0.tar.gz"].map(|path| get(&room, "other.test", &origin, path).status);
    let outcome = room.stop();
    assert_eq!((statuses, outcome.traffic.registry_server_errors), ([403, 503], 1));
    assert_eq!((outcome.reasons(Kind::Http), outcome.traffic.allowed), (vec!["no_rule"; 2], 0));
}

#[test]
fn the_rooms_own_login_passes_under_an_allow_rule_unless_something_is_withheld() {
    for (more, is_allowed, sent) in [
        ("", false, None),
        ("", true, Some("room")),
        ("deny_packages = ['b']", true, Some("room")),
        ("deny_packages = ['a>1.0.0']", true, None),
        ("as_of = 2020-01-01", true, None),
    ] {
        let origin = site(&[("/r/a", "200 OK", r#"{"name": "a", "versions": {"1.0.0": {}}}"#)]);
        let rules = rule("npm", &origin, &format!("upstream = '{}'\n{more}", origin.address));
        let room = Rig::new(if is_allowed { rules + &allow("repo.test", &origin) } else { rules });
        get(&room, "repo.test", &origin, "/r/a");
        assert_eq!(
            Vec::from_iter(origin.heads().iter().map(|head| header(head, "authorization"))),
            [sent],
            "{more}"
        );
    }
}

#[test]
fn a_slip_among_mavens_versions_is_left_out_of_a_dated_list() {
    let origin = site(&[
        (
            "/r/g/a/maven-metadata.xml",
            "200 OK",
            "<metadata><versioning><versions><version>1</version><version>${revision}</version></versions>\
             </versioning></metadata>",
        ),
        ("/r/g/a/1/a-1.pom", "200 OK\r\nlast-modified: Tue, 01 Jan 2019 00:00:00 GMT", "<project/>"),
    ]);
    let room =
        Rig::new(rule("maven", &origin, &format!("upstream = '{}'\nas_of = 2020-01-01", origin.address)));
    let list = get(&room, "repo.test", &origin, "/r/g/a/maven-metadata.xml").body.unwrap();
    assert!(list.contains("<release>1</release>") && !list.contains("revision"), "{list}");
}
