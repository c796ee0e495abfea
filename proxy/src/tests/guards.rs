//! What must not get out, each beside a control that does.

use std::net::IpAddr;

use examroom_policies::Policy;

use super::kit::{Rig, Setup, allow, ask, get, secure, wire};
use super::origin::{Origin, Wire, header, read_body, replying, say, serving};
use crate::{Authority, Kind};

#[test]
fn b1_an_empty_missing_or_misspelt_list_allows_nothing() {
    let counter = Origin::plain(serving("hello"));
    let request = get(&counter.address.to_string(), &format!("http://{}/", counter.address));
    for rules in ["", "[network]", "[network]\nallow = []"] {
        let rig = Rig::new(rules);
        assert_eq!(rig.explicit(&request).status, 403);
        assert_eq!(rig.stop().reasons(Kind::Http), ["no_rule"]);
    }
    let rule = format!("[[network.allow]]\nhost = \"127.0.0.1\"\nports = [{}]", counter.address.port());
    assert!(Policy::parse("p.toml", &format!("version = 1\n{}", rule.replace("allow", "alow"))).is_err());
    assert_eq!(counter.connections(), 0);

    assert_eq!(Rig::new(rule).explicit(&request).body.unwrap(), "hello");
}

#[test]
fn b2_every_spelling_of_a_denied_name_is_denied_and_logged_as_one() {
    let counter = Origin::plain(serving("hello"));
    let try_each = |rig: &Rig| {
        ["no.site.test", "NO.Site.TEST", "no.site.test.", "No.site.test.:80"].map(|name| {
            let mut tunnel = wire(rig.dial(None));
            let connect = format!("CONNECT {}:80 HTTP/1.1\r\n\r\n", name.trim_end_matches(":80"));
            assert_eq!(ask(&mut tunnel, &connect).status, 200);
            [
                ask(&mut tunnel, &get(name, "/")).status,
                rig.explicit(&get(name, &format!("http://{name}/"))).status,
                ask(&mut rig.http("nO.SITE.test"), &get(name, "/")).status,
            ]
        })
    };
    let rig = Rig::new(allow("*.site.test", &counter) + "[[network.deny]]\nhost = \"no.site.test\"");
    assert_eq!(try_each(&rig), [[403; 3]; 4]);
    assert_eq!(rig.explicit(&get("[no.site.test]", "http://[no.site.test]/")).status, 400);
    assert_eq!(rig.explicit("CONNECT [no.site.test]:80 HTTP/1.1\r\n\r\n").status, 400);
    assert_eq!(rig.stop().lines(Kind::Http)[..12], ["deny deny_rule http://no.site.test/"; 12]);
    assert_eq!(counter.connections(), 0);

    assert_eq!(try_each(&Rig::new(allow("*.site.test", &counter))), [[200; 3]; 4]);
    assert!(counter.heads().iter().all(|head| header(head, "host") == Some("no.site.test")));
}

#[test]
fn b3_a_name_with_odd_bytes_reaches_no_resolver_from_any_entry_point() {
    let rig = Rig::new("[[network.allow]]\nhost = \"*.site.test\"");
    let odd = ["\0", "\x1b", "%00", "%2e", "/", "\\", "@", " "];
    for name in odd.map(|odd| format!("evil.test{odd}.site.test")) {
        assert_eq!(rig.explicit(&format!("CONNECT {name}:443 HTTP/1.1\r\n\r\n")).status, 400, "{name:?}");
        assert_eq!(rig.explicit(&get(&name, &format!("http://{name}/"))).status, 400, "{name:?}");
        assert_eq!(ask(&mut rig.http("a.site.test"), &get(&name, "/")).status, 400, "{name:?}");
        assert!(rig.send_dns(&super::kit::query(&name, hickory_proto::rr::RecordType::A)).answers.is_empty());
    }
    assert_eq!(rig.fetch("control.site.test", "/").status, 502);

    let outcome = rig.stop();
    assert_eq!(outcome.resolved, ["control.site.test"]);
    assert_eq!(outcome.traffic.refused, 3 * odd.len() as u64);
    let shown = outcome.records.iter().flat_map(|record| [record.url(), record.detail.clone()]).flatten();
    assert!(!shown.collect::<String>().contains(char::is_control));
}

#[test]
fn b3_a_tls_hello_with_a_nul_in_its_name_is_refused() {
    let name = "evil.testx.site.test".try_into().unwrap();
    let config = crate::upstream::trusting(rustls::RootCertStore::empty()).unwrap();
    let mut hello = Vec::new();
    rustls::ClientConnection::new(config, name).unwrap().write_tls(&mut hello).unwrap();
    let at = hello.windows(5).position(|bytes| bytes == b"testx").unwrap() + 4;

    let rig = Rig::new("[[network.allow]]\nhost = \"*.site.test\"");
    let (handshake, alert) = (0x16, 0x15);
    for (byte, answer) in [(0, alert), (b'x', handshake)] {
        hello[at] = byte;
        let mut stream = rig.captured("evil.testx.site.test", 443);
        std::io::Write::write_all(&mut stream, &hello).unwrap();
        let mut first = [0];
        std::io::Read::read_exact(&mut stream, &mut first).unwrap();
        assert_eq!(first, [answer]);
    }
    let outcome = rig.stop();
    assert_eq!(outcome.reasons(Kind::Connect), ["tls_handshake"; 2]);
    assert!(outcome.resolved.is_empty());
}

#[test]
fn b5_a_denied_port_is_denied_under_a_wildcard_and_the_other_is_not() {
    let counter = Origin::plain(serving("hello"));
    let deny = "ports = [81, 82]\n[[network.deny]]\nhost = \"a.site.test\"\nports = [82]";
    let rig = Rig::new(allow("*.site.test", &counter) + deny);
    let status = |name, port| ask(&mut wire(rig.captured(name, port)), &get(name, "/")).status;
    assert_eq!(
        [status("a.site.test", 81), status("a.site.test", 82), status("b.site.test", 82)],
        [200, 403, 200]
    );
    assert_eq!(counter.heads().len(), 2);
    assert_eq!(rig.stop().lines(Kind::Http)[1], "deny deny_rule http://a.site.test:82/");
}

#[test]
fn b6_a_name_is_resolved_once_for_a_connection_and_that_answer_is_dialled() {
    let first = Origin::plain(serving("first"));
    let port = first.address.port();
    let second = Origin::at(&format!("127.0.0.2:{port}"), None, serving("second"));
    let rules = format!(
        "[[network.allow]]\nhost = \"a.site.test\"\nports = [{port}]\npaths = [\"/exact\"]\n\
         [[network.allow]]\nhost = \"*.site.test\"\nports = [{port}]\npaths = [\"/wild\"]"
    );
    let answers = [&first, &second].map(|origin| vec![origin.address.ip()]).to_vec();
    let fetch =
        |rig: &Rig, path| ask(&mut wire(rig.captured("a.site.test", port)), &get("a.site.test", path));

    let rig = Setup { rules: rules.clone(), answers: answers.clone(), ..Setup::default() }.start();
    assert_eq!(fetch(&rig, "/exact").body.unwrap(), "first");
    // The wildcard grants no private address: not the new answer, nor the idle connection to the old one.
    assert_eq!(fetch(&rig, "/wild").status, 403);
    let outcome = rig.stop();
    assert_eq!(outcome.reasons(Kind::Http), ["allowed", "private_address"]);
    assert_eq!(outcome.resolved.len(), 2);
    assert_eq!((first.heads().len(), second.connections()), (1, 0));

    let rig = Setup { rules, answers: answers[1..].to_vec(), ..Setup::default() }.start();
    assert_eq!(fetch(&rig, "/exact").body.unwrap(), "second");
}

#[test]
fn b6_a_mapped_address_is_guarded_and_each_checked_address_is_tried() {
    let counter = Origin::plain(serving("hello"));
    let port = counter.address.port();
    let fetch = |host: &str, answer: &[&str]| {
        let rules = format!("[[network.allow]]\nhost = \"{host}\"\nports = [{port}]");
        let answers = vec![answer.iter().map(|address| address.parse::<IpAddr>().unwrap()).collect()];
        let rig = Setup { rules, answers, ..Setup::default() }.start();
        ask(&mut wire(rig.captured("a.site.test", port)), &get("a.site.test", "/")).status
    };
    assert_eq!(fetch("*.site.test", &["::ffff:127.0.0.1", "127.0.0.1"]), 403);
    assert_eq!(counter.connections(), 0);
    assert_eq!(fetch("a.site.test", &["127.0.0.3", "127.0.0.1"]), 200);
}

#[test]
fn b7_the_destination_the_hello_and_every_host_header_must_agree() {
    let origin = Origin::tls("a.site.test", serving("hello"));
    let rig = Rig::new(allow("*.site.test", &origin));
    let mut kept = rig.https("a.site.test");
    assert_eq!(ask(&mut kept, &get("a.site.test", "/")).status, 200);
    assert_eq!(ask(&mut kept, &get("b.site.test", "/")).status, 403);
    assert_eq!(ask(&mut kept, &get("a.site.test:444", "/")).status, 403);
    assert_eq!(ask(&mut kept, &get("a.site.test", "https://b.site.test/")).status, 403);
    let mut fronted = secure(rig.captured("a.site.test", 443), "b.site.test", &rig.authority);
    assert_eq!(ask(&mut fronted, &get("a.site.test", "/")).status, 403);
    assert_eq!(ask(&mut kept, &get("a.site.test\r\nHost: b.site.test", "/")).status, 400);
    assert_eq!(ask(&mut kept, "CONNECT b.site.test:443 HTTP/1.1\r\n\r\n").status, 403);

    assert_eq!(origin.heads().len(), 1);
    let outcome = rig.stop();
    assert_eq!(outcome.reasons(Kind::Http)[1..5], ["host_mismatch"; 4]);
    assert_eq!(outcome.traffic.refused, 6);
}

#[test]
fn b8_a_denied_name_is_logged_with_its_url_and_never_resolved() {
    let rig = Rig::new("[[network.allow]]\nhost = \"*.allowed.test\"\npaths = [\"/open\"]");
    assert_eq!(rig.fetch("marker.denied.test", "/x?y=1").status, 403);
    assert_eq!(rig.fetch("marker.allowed.test", "/shut").status, 403);
    assert_eq!(rig.fetch("control.allowed.test", "/open").status, 502);
    let outcome = rig.stop();
    assert_eq!(outcome.resolved, ["control.allowed.test"]);
    assert_eq!(outcome.lines(Kind::Dns)[0], "deny no_rule marker.denied.test");
    assert_eq!(outcome.lines(Kind::Http)[0], "deny no_rule https://marker.denied.test/x?y=1");
}

#[test]
fn b9_a_redirect_is_handed_to_the_client_not_followed() {
    let counter = Origin::plain(serving("hello"));
    let redirect =
        format!("HTTP/1.1 302 Found\r\nlocation: http://{}/\r\ncontent-length: 0\r\n\r\n", counter.address);
    let origin = Origin::plain(move |_: &str, wire: &mut Wire| say(wire, &redirect));
    let rig = Rig::new(allow("a.test", &origin));
    let answer = ask(&mut rig.http("a.test"), &get("a.test", "/"));
    assert_eq!(answer.status, 302);
    let location = header(&answer.head, "location").unwrap();
    assert_eq!(rig.explicit(&get(&counter.address.to_string(), location)).status, 403);
    assert_eq!(counter.connections(), 0);
}

#[test]
fn b10_the_origin_gets_the_path_that_was_judged_or_nothing() {
    let origin = Origin::plain(serving("hello"));
    let rig = Rig::new(allow("a.test", &origin) + "paths = [\"/open/**\"]");
    let status = |path| ask(&mut rig.http("a.test"), &get("a.test", path)).status;
    assert_eq!(["/open/../shut", "/open/%2e%2E/shut", "/shut"].map(status), [403; 3]);
    assert_eq!(
        ["/open/..;x/shut", "/open/..%2fshut", "/open/..\\shut", "/open/%252e%252e/shut"].map(status),
        [400; 4]
    );
    assert_eq!(origin.connections(), 0);

    assert_eq!(["/shut/../open/%61?q=/../x", "/open/a%2fb"].map(status), [200; 2]);
    assert_eq!(origin.request_lines(), ["GET /open/a?q=/../x HTTP/1.1", "GET /open/a%2Fb HTTP/1.1"]);
    assert_eq!(rig.stop().lines(Kind::Http)[7], "allow allowed http://a.test/open/a?q=/../x");
}

#[test]
fn b10_ambiguous_lengths_are_refused_or_made_plain() {
    let origin = Origin::plain(|head: &str, wire: &mut Wire| {
        let body = read_body(head, wire).unwrap();
        say(wire, &format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len()))
    });
    let rig = Rig::new(allow("a.test", &origin));
    let send =
        |rest: &str| ask(&mut rig.http("a.test"), &format!("GET /p HTTP/1.1\r\nHost: a.test\r\n{rest}"));
    assert_eq!(send("Content-Length: 1\r\nContent-Length: 2\r\n\r\nab").status, 400);
    assert_eq!(send("Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n").status, 400);
    assert_eq!(send("Transfer-Encoding: chunked, gzip\r\n\r\n").status, 400);
    assert_eq!(origin.connections(), 0);

    let both = send("Content-Length: 3\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n0\r\n\r\n");
    assert_eq!(both.body.unwrap(), "ab");
    assert_eq!(send("Connection: content-length, host\r\nContent-Length: 2\r\n\r\ncd").body.unwrap(), "cd");
    let sent = ["transfer-encoding: chunked", "content-length: 2"];
    assert_eq!(
        origin.heads(),
        sent.map(|framing| format!("GET /p HTTP/1.1\r\nhost: a.test\r\n{framing}\r\n\r\n"))
    );
    let refused =
        rig.stop().lines(Kind::Http).iter().filter(|l| *l == "deny bad_request http://a.test/p").count();
    assert_eq!(refused, 3);
}

#[test]
fn b10_upgrades_and_overrides_are_not_forwarded() {
    let origin = Origin::plain(replying("HTTP/1.1 101 Switching Protocols\r\nupgrade: h2c\r\n\r\n"));
    let rig = Rig::new(allow("a.test", &origin));
    let extra = "a.test\r\nConnection: Upgrade, HTTP2-Settings, X-Hop\r\nUpgrade: h2c\r\nHTTP2-Settings: AA\r\n\
                 X-Hop: 1\r\nX_Original_URL: /a\r\nX-HTTP-Method-Override: DELETE\r\nProxy-Authorization: x\r\nX-Control: 1";
    assert_eq!(ask(&mut rig.http("a.test"), &get(extra, "/")).status, 502);
    assert_eq!(origin.heads(), ["GET / HTTP/1.1\r\nhost: a.test\r\nx-control: 1\r\n\r\n"]);
}

#[test]
fn an_origin_is_verified_for_the_rules_host_whatever_is_dialled() {
    let stranger = Authority::generate().unwrap();
    let right = Origin::tls("right.test", serving("hello"));
    let untrusted = Origin::at("127.0.0.1:0", Some((&stranger, "untrusted.test")), serving("hello"));
    let rig = Rig::new(
        allow("right.test", &right) + &allow("wrong.test", &right) + &allow("untrusted.test", &untrusted),
    );
    assert_eq!(rig.fetch("right.test", "/").status, 200);
    for name in ["wrong.test", "untrusted.test"] {
        let answer = rig.fetch(name, "/");
        assert!(answer.head.starts_with("HTTP/1.1 502") && answer.head.contains("certificate"), "{answer:?}");
    }
    assert_eq!((right.heads().len(), untrusted.heads().len()), (1, 0));
    assert_eq!(rig.stop().reasons(Kind::Http), ["allowed", "upstream_tls", "upstream_tls"]);
}

#[test]
fn a_refusal_names_its_rule_in_the_phrase_a_header_and_the_body() {
    let rig = Rig::new("[[network.deny]]\nhost = \"no.test\"");
    // The refusal must survive an upload that nobody reads.
    let upload = format!(
        "PUT /x HTTP/1.1\r\nHost: no.test\r\nContent-Length: 4000000\r\n\r\n{}",
        "x".repeat(4_000_000)
    );
    let answer = ask(&mut rig.https("no.test"), &upload);
    let outcome = rig.stop();
    let rule = outcome.of(Kind::Http)[0].rule.as_deref().unwrap();
    let line = format!("Refused by examroom (deny_rule, rule {rule}): the policy denies this");
    assert!(rule.starts_with("p.toml:"));
    assert!(answer.head.starts_with(&format!("HTTP/1.1 403 {line}\r\n")));
    assert_eq!(header(&answer.head, "x-examroom-refused").unwrap(), line);
    assert_eq!(answer.body.unwrap().trim_end(), line);
    assert_eq!(outcome.of(Kind::Http).len(), 1);
}
