//! A parent proxy, private authorities, granted ranges, and both address families.

use std::io::{self, BufRead, Read};
use std::net::{IpAddr, SocketAddr, TcpStream};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::kit::{Rig, SECRET, Setup, allow, ask, get, wire};
use super::origin::{Origin, PUBLIC_CA, Wire, header, say, send, serving};
use crate::upstream::private_roots;
use crate::{Authority, Kind};

fn login() -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("me:{SECRET}")))
}

/// Wants the login. It joins each tunnel to `origin` for one exchange, and quotes other requests in a 404.
fn parent(origin: SocketAddr) -> impl super::origin::Script {
    move |head: &str, wire: &mut Wire| {
        let page = |status| format!("HTTP/1.1 {status} No\r\ncontent-length: {}\r\n\r\n{head}", head.len());
        if header(head, "proxy-authorization") != Some(&login()) {
            return say(wire, &page(407));
        }
        if !head.starts_with("CONNECT") {
            return say(wire, &page(404));
        }
        say(wire, "HTTP/1.1 200 Connection established\r\n\r\n");
        let (mut origin, mut reply) = (TcpStream::connect(origin).unwrap(), [0; 4096]);
        let asked = wire.fill_buf().unwrap();
        io::Write::write_all(&mut origin, asked).unwrap();
        let length = origin.read(&mut reply).unwrap();
        send(wire, &reply[..length]);
        false
    }
}

fn through(url: &str, user: &str) -> String {
    format!(
        "[network.proxy]\nurl = '{url}'\nuser = '{user}'\npassword_env = 'KEY'\nbypass = ['*.corp.test']\n"
    )
}

#[test]
fn a17_only_what_is_allowed_reaches_the_parent_and_its_password_stays_outside() {
    let origin = Origin::plain(serving("hello"));
    let parent = Origin::plain(parent(origin.address));
    let rules = "[[network.allow]]\nhost = '*.test'\n[[network.allow]]\nhost = 'db.test'\nports = [1]\ntunnel = 'tcp'\n";
    let rig = Rig::new(through(&format!("http://{}", parent.address), "me") + rules);
    assert_eq!(rig.fetch("denied.example", "/").status, 403);
    assert_eq!(parent.connections(), 0);

    let quoted =
        ask(&mut rig.http("a.test"), &get("a.test\r\nProxy-Authorization: mine", "/p?q")).body.unwrap();
    assert!(
        quoted.starts_with("GET http://a.test/p?q HTTP/1.1") && quoted.contains("Basic ****"),
        "{quoted}"
    );
    assert_eq!(ask(&mut wire(rig.captured("db.test", 1)), &get("db.test", "/")).body.unwrap(), "hello");
    assert_eq!(parent.request_lines()[1], "CONNECT db.test:1 HTTP/1.1");
    assert_eq!(header(&origin.heads()[0], "proxy-authorization"), None);

    let outcome = rig.stop();
    assert_eq!(outcome.of(Kind::Http)[1].unseen, ["address"]);
    assert_eq!(outcome.of(Kind::Connect)[0].unseen, ["content", "address"]);
}

#[test]
fn a_parent_can_speak_tls_and_its_refusal_is_named_but_not_quoted() {
    let parent =
        Origin::at("127.0.0.1:0", Some((&PUBLIC_CA, "127.0.0.1")), parent(([127, 0, 0, 1], 0).into()));
    let rules =
        through(&format!("https://{}", parent.address), "stranger") + "[[network.allow]]\nhost = 'a.test'";
    let rig = Rig::new(rules);
    for answer in [rig.fetch("a.test", "/"), ask(&mut rig.http("a.test"), &get("a.test", "/"))] {
        let body = answer.body.unwrap();
        assert!(answer.status == 502 && body.contains("`password_env`") && !body.contains("Basic"), "{body}");
    }
    assert_eq!(rig.stop().reasons(Kind::Http), ["upstream_proxy"; 2]);
}

#[test]
fn the_guard_judges_local_answers_before_the_parent_and_a_bypass_goes_directly() {
    let origin = Origin::plain(serving("hello"));
    let (parent, port) = (Origin::plain(parent(origin.address)), origin.address.port());
    let rules = format!(
        "{}[[network.allow]]\nhost = '*.test'\nports = [{port}]\n\
         [[network.allow]]\nhost = '*.corp.test'\nports = [{port}]\naddresses = ['127.0.0.0/31']",
        through(&format!("http://{}", parent.address), "me")
    );
    let answers =
        ["127.0.0.1", "127.0.0.2", "127.0.0.1"].map(|address| vec![address.parse().unwrap()]).to_vec();
    let rig = Setup { rules, answers, ..Setup::default() }.start();
    let status = |name| ask(&mut wire(rig.captured(name, port)), &get(name, "/")).status;
    assert_eq!(["a.test", "a.corp.test", "b.corp.test"].map(status), [403, 403, 200]);
    assert_eq!((parent.connections(), origin.connections()), (0, 1));
}

#[test]
fn a_private_authority_is_trusted_only_when_the_policy_names_it() {
    let (company, folder) = (Authority::generate().unwrap(), tempfile::tempdir().unwrap());
    let origin = Origin::at("127.0.0.1:0", Some((&company, "a.test")), serving("hello"));
    let file = folder.path().join("ca.pem");
    std::fs::write(&file, company.certificate_pem()).unwrap();
    let named = Rig::new(format!("network.ca_files = [{file:?}]\n{}", allow("a.test", &origin)));
    assert_eq!(named.fetch("a.test", "/").status, 200);
    assert_eq!(Rig::new(allow("a.test", &origin)).fetch("a.test", "/").status, 502);

    std::fs::write(&file, "not a certificate").unwrap();
    for bad in [file, folder.path().to_owned(), folder.path().join("missing")] {
        assert!(private_roots(&[bad]).unwrap_err().to_string().starts_with("cannot trust"));
    }
}

#[test]
fn a21_an_origin_on_either_family_is_reached_behind_a_name_with_both() {
    let both: [IpAddr; 2] = ["::1", "127.0.0.1"].map(|address| address.parse().unwrap());
    for address in ["127.0.0.1:0", "[::1]:0"] {
        let origin = Origin::at(address, None, serving("hello"));
        let port = origin.address.port();
        for answer in [vec![both[0], both[1]], vec![both[1], both[0]]] {
            let rules = format!("[[network.allow]]\nhost = 'a.test'\nports = [{port}]");
            let rig = Setup { rules, answers: vec![answer], ..Setup::default() }.start();
            assert_eq!(
                ask(&mut wire(rig.captured("a.test", port)), &get("a.test", "/")).body.unwrap(),
                "hello"
            );
        }
    }
}
