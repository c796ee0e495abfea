//! `examroom proxy`, with curl as its client.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::process::Command;

use rustix::process::Signal;
use serde_json::json;

use crate::kit::{Desk, Invoke, Origin, Ran, Reply, Running, assert_has, assert_lacks, marker, read};

const SECRET: &str = "a-secret-of-the-operator";
const TO_FILE: &str = "exec \"$@\" >> ../said 2>&1";

struct Proxy<'a> {
    desk: &'a Desk,
    running: Running,
}

impl<'a> Proxy<'a> {
    fn start(desk: &'a Desk, flags: &[&str]) -> Self {
        let args = [&["proxy", "--listen", "127.0.0.1:0", "--ca-cert", "ca.pem"], flags].concat();
        Self::watch(desk, desk.command_under(&["sh", "-c", TO_FILE, "sh"], &args))
    }

    fn watch(desk: &'a Desk, mut command: Command) -> Self {
        desk.write("said", "");
        let mut running = command.env("SECRET", SECRET).env("TOKEN", "token-from-a-variable").start();
        running.until("it listens", || read(desk.path("said")).contains("listening: "));
        Self { desk, running }
    }

    fn said(&self, key: &str) -> String {
        let said = read(self.desk.path("said"));
        said.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(": ")).unwrap().to_owned()
    }

    /// What curl prints for a request with this `user:token@`, and then the statuses of CONNECT and the request.
    fn curl(&self, login: &str, args: &str) -> String {
        let proxy = format!("http://{login}{}", self.said("listening"));
        let options = "-s --cacert ca.pem -w ' %{http_connect} %{http_code}'";
        self.desk.host(&format!("curl -x {proxy} {options} {args} || true")).ok().stdout
    }

    fn metrics(&self) -> String {
        self.desk.host(&format!("curl -sf http://{}/metrics", self.said("metrics"))).ok().stdout
    }

    /// Returns what it says of the reload.
    fn reload(&mut self) -> String {
        let (path, before) = (self.desk.path("said"), read(self.desk.path("said")).len());
        self.running.signal(Signal::HUP);
        self.running.until("it reloads", || {
            read(&path)[before..].contains("reloaded") && read(&path).ends_with('\n')
        });
        read(&path)[before..].to_owned()
    }

    fn stop(self) -> Ran {
        self.running.signal(Signal::TERM);
        self.running.finish().ok()
    }
}

/// Writes a file of clients, each with its rules and with the token `token-of-client-NAME`.
fn clients(desk: &Desk, clients: &[(&str, &str)]) -> String {
    let mut text = "version = 1\n".to_owned();
    for (name, rules) in clients {
        desk.write(&format!("conf/{name}.toml"), format!("version = 1\n{rules}"));
        desk.write(&format!("conf/{name}.token"), format!("token-of-client-{name}\n"));
        text +=
            &format!("[[client]]\nname = '{name}'\ntoken_file = '{name}.token'\npolicy = ['{name}.toml']\n");
    }
    desk.write("conf/clients", text)
}

/// Sends a request on an open connection. The reply is short, and ends in `page` or with the connection.
fn ask(stream: &mut (impl Read + Write), token: &str) -> String {
    let request =
        format!("GET http://a.test/ HTTP/1.1\r\nHost: a.test\r\nProxy-Authorization: Bearer {token}\r\n\r\n");
    let (mut reply, mut byte) = (String::new(), [0]);
    let _ = stream.write_all(request.as_bytes());
    while !reply.ends_with("\r\npage") && stream.read_exact(&mut byte).is_ok() {
        reply.push(byte[0].into());
    }
    reply
}

#[test]
fn one_client_needs_only_a_policy_and_leaves_a_sealed_log() {
    let desk = Desk::new().with_tools(&["curl"]).with_authority();
    let (plain, secure) = (Origin::http(Reply::always("page")), desk.https("b.test", Reply::always("safe")));
    let proxy =
        Proxy::start(&desk, &["--policy", &desk.policy(&(plain.rule("a.test") + &secure.rule("b.test")))]);
    assert_eq!(proxy.curl("", "http://a.test/"), "page 000 200");
    assert_eq!(proxy.curl("", "https://b.test/"), "safe 200 200");
    assert_eq!(proxy.curl("", "--proxytunnel http://a.test/"), "page 200 200");
    assert_has(&proxy.curl("", "https://forge.test/fix"), "(no_rule)");
    proxy.stop();

    desk.latest().assert_logged(json!({ "kind": "http", "room": "client", "host": "b.test", "status": 200 }));
    desk.examroom(&["audit"]).ok().prints("client  GET https://forge.test/fix");
    desk.examroom(&["audit", "verify"]).ok().prints("2 files");
    desk.examroom(&["policy", "learn"]).ok().prints("host = \"forge.test\"");
}

#[test]
fn each_token_gets_its_own_policy_and_reaches_no_origin_or_record() {
    let desk = Desk::new().with_tools(&["curl"]);
    let (a, b) = (Origin::http(Reply::always("page")), Origin::http(Reply::always("other")));
    let inject = b.rule("b.test") + "inject = { header = 'X-Key', from_env = 'SECRET' }";
    let config = clients(&desk, &[("one", &a.rule("a.test")), ("two", &inject)]);
    let proxy = Proxy::start(&desk, &["--config", &config]);

    for (login, reason) in
        [("", "no_token"), ("one:wrong-token@", "bad_token"), ("token-of-client-one:@", "bad_token")]
    {
        let printed = proxy.curl(login, "http://a.test/");
        assert!(printed.contains(reason) && printed.ends_with(" 407"), "{printed}");
        assert_eq!(proxy.curl(login, "https://a.test/"), " 407 000");
    }
    assert_has(&proxy.curl("one:token-of-client-two@", "http://a.test/"), "no_rule");
    assert_has(&proxy.curl("x:token-of-client-one@", "http://b.test/"), "no_rule");
    assert_eq!((a.connections(), b.connections()), (0, 0));

    assert_eq!(proxy.curl("x:token-of-client-one@", "http://a.test/"), "page 000 200");
    // This client waits to be asked.
    assert_eq!(proxy.curl("x:token-of-client-one@", "--proxy-anyauth -p http://a.test/"), "page 200 200");
    assert_eq!(proxy.curl("x:token-of-client-two@", "http://b.test/"), "other 000 200");
    proxy.stop();

    assert_has(&b.heads().concat(), SECRET);
    assert_lacks(&(a.heads().concat() + &b.heads().concat()).to_lowercase(), "proxy-authorization");
    let run = desk.latest();
    run.assert_logged(
        json!({ "kind": "connect", "room": "unknown", "reason": "bad_token", "host": "a.test" }),
    );
    run.assert_logged(json!({ "kind": "http", "room": "two", "reason": "no_rule", "host": "a.test" }));
    for hidden in ["token-of", "wrong-token", SECRET] {
        assert_lacks(&(run.text("audit.jsonl") + &read(desk.path("said"))), hidden);
    }
}

#[test]
fn a_reload_cuts_off_only_whom_it_changes_and_a_bad_one_changes_nothing() {
    let (desk, origin) = (Desk::new().with_tools(&["curl"]), Origin::http(Reply::always("page")));
    let rule = origin.rule("a.test");
    let config = clients(&desk, &[("same", &rule), ("narrowed", &rule), ("gone", &rule)]);
    let mut proxy = Proxy::start(&desk, &["--config", &config, "--metrics", "127.0.0.1:0"]);
    let tokens = ["same", "narrowed", "gone"].map(|name| format!("token-of-client-{name}"));
    let mut open = [(); 3].map(|()| TcpStream::connect(proxy.said("listening")).unwrap());
    let mut served = || [0, 1, 2].map(|n| ask(&mut open[n], &tokens[n]).ends_with("page"));
    assert_eq!(served(), [true; 3]);

    let unset = rule.clone() + "inject = { header = 'X-Key', from_env = 'UNSET' }";
    for (broken, expected) in [("[limit]", "same.toml:2"), (unset.as_str(), "UNSET")] {
        clients(&desk, &[("narrowed", ""), ("same", broken)]);
        let said = proxy.reload();
        assert!(said.contains("the old configuration stays") && said.contains(expected), "{said}");
        assert_eq!(served(), [true; 3]);
    }
    assert_has(&proxy.metrics(), "config_stale 1\n");

    clients(&desk, &[("same", &rule), ("narrowed", ""), ("new", &rule)]);
    assert_has(&proxy.reload(), "3 clients, 2 new or changed");
    assert_eq!(served(), [true, false, false]);
    for (name, expected) in [("narrowed", "no_rule"), ("gone", "bad_token"), ("new", "page")] {
        assert_has(&proxy.curl(&format!("x:token-of-client-{name}@"), "http://a.test/"), expected);
    }
    let metrics = proxy.metrics();
    for line in ["config_stale 0\n", "{outcome=\"failed\"} 2\n", "connections{client=\"same\"} 1\n"] {
        assert_has(&metrics, line);
    }
    assert_has(&metrics, "{client=\"narrowed\",kind=\"http\",decision=\"allow\",reason=\"allowed\"} 3\n");
    assert_lacks(&metrics, "gone");
    proxy.stop();
    desk.examroom(&["audit", "verify"]).ok();
}

#[test]
fn prometheus_reads_the_metrics_and_no_client_can_add_a_label() {
    let (desk, origin) = (Desk::new().with_tools(&["curl"]), Origin::http(Reply::always("page")));
    let policy = desk.policy(&origin.rule("a.test"));
    let mut proxy = Proxy::start(&desk, &["--policy", &policy, "--token-env", "TOKEN", "--metrics", "0"]);
    let (login, word) = ("x:token-from-a-variable@", marker());
    proxy.curl(login, "-d 1234567 http://a.test/");
    proxy.curl(login, &format!("-X ODD 'http://{word}[1-40].test/{word}'"));
    proxy.curl(&format!("{word}:{word}@"), "http://a.test/");
    for junk in [b"\x16\x03\x01\0\0".to_vec(), [&b"GET /"[..], &[b'a'; 70_000]].concat()] {
        let mut stream = TcpStream::connect(proxy.said("listening")).unwrap();
        stream.write_all(&junk).unwrap();
        assert_has(&ask(&mut stream, ""), "400 Bad Request");
    }
    let (desk, url) = (proxy.desk, format!("curl -sf http://{}/metrics", proxy.said("metrics")));
    proxy
        .running
        .until("the connections end", || desk.host(&url).stdout.contains("connections{client=\"client\"} 0"));

    let script = "import sys; from prometheus_client.parser import text_string_to_metric_families as parse
for family in parse(sys.argv[1]):
    for sample in family.samples: print(sample.name[15:], *sample.labels.values(), int(sample.value))";
    let expected = "\
        attempts_total client http allow allowed 1\n\
        attempts_total client http deny no_rule 40\n\
        attempts_total unknown connect deny bad_request 2\n\
        attempts_total unknown connect deny bad_token 1\n\
        bytes_total client up 7\nbytes_total client down 4\nconnections client 0\n\
        reloads_total ok 0\nreloads_total failed 0\nconfig_stale 0\n";
    assert_eq!(desk.python(script, &[&proxy.metrics()]).ok().stdout, expected);
}

#[test]
fn a_unix_socket_is_private_without_a_token_and_survives_a_kill() {
    let (desk, origin) = (Desk::new(), Origin::http(Reply::always("page")));
    let (socket, policy) = (desk.path("proxy.sock"), desk.policy(&origin.rule("a.test")));
    let flags = ["--listen", &format!("unix:{socket}"), "--policy", &policy];
    let mode = || fs::metadata(&socket).unwrap().mode() & 0o777;
    let first = Proxy::start(&desk, &flags);
    assert_eq!(mode(), 0o600);
    assert_has(&ask(&mut UnixStream::connect(&socket).unwrap(), "any"), "page");
    desk.examroom(&[&["proxy"], &flags[..]].concat()).exits(2).complains("cannot listen on unix:");
    drop(first);
    desk.examroom(&["audit", "verify"]).exits(1);

    let second = Proxy::start(&desk, &[&flags[..], &["--token-env", "TOKEN"]].concat());
    assert_eq!(mode(), 0o666);
    assert_has(&ask(&mut UnixStream::connect(&socket).unwrap(), "any"), "407");
    assert_has(&ask(&mut UnixStream::connect(&socket).unwrap(), "token-from-a-variable"), "page");
    second.stop();
    assert!(!fs::exists(&socket).unwrap());
}

#[test]
fn a_kept_key_makes_the_certificate_outlive_a_restart() {
    let desk = Desk::new().with_tools(&["curl"]).with_authority();
    let origin = desk.https("a.test", Reply::always("page"));
    let policy = desk.policy(&origin.rule("a.test"));
    let kept = ["--policy", &policy, "--ca-key", "ca.key"];
    Proxy::start(&desk, &kept).stop();
    let old = desk.write("old.pem", read(desk.path("project/ca.pem")));
    assert_eq!(fs::metadata(desk.path("project/ca.key")).unwrap().mode() & 0o777, 0o600);
    for (flags, expected) in [(&kept[..], "page 200 200"), (&kept[..2], " 200 000")] {
        assert_eq!(Proxy::start(&desk, flags).curl("", &format!("--cacert {old} https://a.test/")), expected);
    }
    let slip = ["proxy", "--listen", "0", "--ca-key", "ca.key", "--ca-cert", "ca.key"];
    desk.examroom(&slip).exits(2).complains("is not one certificate");
    desk.host("chmod 644 ca.key").ok();
    desk.examroom(&slip[..5]).exits(2).complains("chmod 600");
}

#[test]
fn the_system_policy_caps_every_client_and_every_explanation() {
    let (desk, origin) = (Desk::new().with_tools(&["curl"]), Origin::http(Reply::always("page")));
    let policy = desk.policy(&(origin.rule("a.test") + &origin.rule("b.test")));
    assert_eq!(Proxy::start(&desk, &["--policy", &policy]).curl("", "http://b.test/"), "page 000 200");

    let ceiling = desk.policy(&origin.rule("a.test"));
    let host =
        format!("mount -t tmpfs -o mode=755 etc /etc; install -Dm644 {ceiling} /etc/examroom/policy.toml");
    let capped =
        |args: &[&str]| desk.command_in_namespaces(&["--mount"], &format!("{host}; {TO_FILE}"), args);
    let proxy = Proxy::watch(&desk, capped(&["proxy", "--listen", "0", "--policy", &policy]));
    assert_eq!(proxy.curl("", "http://a.test/"), "page 000 200");
    assert_has(&proxy.curl("", "http://b.test/"), "system_policy");
    capped(&["policy", "explain", "--policy", &policy, "http://b.test/"]).run().ok();
    assert_has(&read(desk.path("said")), "is refused: system_policy");
}

#[test]
fn it_stops_when_a_record_cannot_be_written() {
    let (desk, origin) = (Desk::new().with_tools(&["curl"]), Origin::http(Reply::always("page")));
    let small = format!("mkdir ../small; mount -t tmpfs -o size=16k small ../small; {TO_FILE}");
    let args =
        ["proxy", "--listen", "0", "--out", "../small/out", "--policy", &desk.policy(&origin.rule("a.test"))];
    let proxy = Proxy::watch(&desk, desk.command_in_namespaces(&["--mount"], &small, &args));
    let served = proxy.curl("", "'http://a.test/[1-200]'").matches("page").count();
    assert!((1..100).contains(&served) && origin.requests().len() < 100, "{served}");
    proxy.running.finish().exits(1);
    assert_has(&read(desk.path("said")), "lost a record");
}

#[test]
fn unsafe_or_broken_settings_are_refused() {
    let desk = Desk::new();
    desk.examroom(&["proxy", "--listen", "192.0.2.1:3128"]).exits(2).complains("only on loopback");
    let inject =
        desk.policy("network.allow = [{ host = 'a.test', inject = { header = 'X', from_env = 'HOME' } }]");
    desk.examroom(&["proxy", "--listen", "0", "--policy", &inject]).exits(2).complains("--token-env");
    desk.write("good", "0123456789abcdef");
    desk.write("short", "hunter2");
    let client =
        |keys: &str| format!("version = 1\nclient = [{{ name = 'a', token_file = 'good' }}, {{ {keys} }}]");
    for (text, expected) in [
        ("version = 2\nlater = 1".to_owned(), "version = 1"),
        (client("name = 'b', token = 'hunter2'"), "unknown key `token`"),
        (client("name = 'b'"), "give one of"),
        (client("name = 'b', token_file = 'short'"), "16 to 1,024"),
        (client("name = 'b', token_file = 'missing'"), "missing"),
        (client("name = 'b', token_env = 'hunter2'"), "is not set"),
        (client("name = 'b', token_file = 'good'"), "the same token"),
        (client("name = 'a', token_file = 'good'"), "has this name"),
        (client("name = 'b\"}', token_file = 'good'"), "a name is"),
    ] {
        let ran = desk.examroom(&["proxy", "--listen", "0", "--config", &desk.write("clients.toml", text)]);
        assert_lacks(&ran.exits(2).complains(expected).stderr, "hunter2");
    }
}
