//! A company's network, made for the test: a proxy with a password, a private authority, private addresses.

use serde_json::json;

use crate::kit::{Desk, Invoke, Ran, Server, assert_has, assert_lacks, marker, read};
use crate::secrets::assert_kept_out;

/// In it, every name is 127.0.0.1. The servers end with the namespace's first process.
const ISLAND: &str = r#"
    mount --bind ../resolv.conf /etc/resolv.conf
    mount --bind ../nsswitch.conf /etc/nsswitch.conf
    exec python ../island.py ../queries sh -ec '
        . ../servers.sh
        until test -s ../port; do kill -0 $site; sleep 0.05; done
        "$@"' sh "$@"
"#;

/// Runs a script in a room, beside the servers that `servers` starts. `$site` is the HTTPS one.
fn on_island(desk: &Desk, servers: &str, policy: &str, script: &str, password: &str) -> Ran {
    desk.write("resolv.conf", "nameserver 127.0.0.1\n");
    desk.write("nsswitch.conf", "passwd: files\ngroup: files\nhosts: dns\n");
    desk.write("island.py", include_str!("fixtures/island.py"));
    desk.write("port", "");
    desk.write("servers.sh", servers);
    let args = ["run", "--policy", &desk.policy(policy), "--", "sh", "-ec", script];
    let kinds = ["--mount", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"];
    desk.command_in_namespaces(&kinds, ISLAND, &args).env("PROXY_PASSWORD", password).run().ok()
}

fn site_at(address: &str) -> String {
    format!("node ../site.mjs {address} 443 & site=$!\n")
}

#[test]
fn a17_allowed_traffic_goes_through_a_proxy_whose_password_stays_outside() {
    let (desk, password) = (Server::desk(&["curl"]), marker());
    desk.write(
        "proxy.conf",
        format!("Listen 127.0.0.1\nPort 3128\nConnectPort 443\nBasicAuth me {password}\nLogLevel Connect\n"),
    );
    let servers = site_at("127.0.0.1")
        + "tinyproxy -d -c ../proxy.conf > ../proxy.log & proxy=$!
           until curl -so /dev/null http://127.0.0.1:3128; do kill -0 $proxy; sleep 0.05; done";
    let policy = "environment.pass = ['PROXY_PASSWORD']
        network.proxy = { url = 'http://127.0.0.1:3128', user = 'me', password_env = 'PROXY_PASSWORD' }
        network.allow = [{ host = 'a.test' }, { host = 'b.test', tunnel = 'tls' }]";
    let script = "env; curl -sS https://a.test/ http://a.test/plain https://b.test/ https://denied.test/";

    let ran = on_island(&desk, &servers, policy, script, &password).prints("reached").prints("no_rule");
    assert_eq!(ran.stdout.matches("origin spoke").count(), 2, "{}", ran.stdout);
    let log = read(desk.path("proxy.log"));
    for line in ["CONNECT a.test:443", "GET http://a.test/plain", "CONNECT b.test:443"] {
        assert_has(&log, line);
    }
    assert_lacks(&(log + &read(desk.path("queries"))), "denied");
    assert_kept_out(&desk, &ran, &password);
    desk.latest()
        .assert_logged(json!({"kind": "http", "host": "a.test", "status": 200, "unseen": ["address"]}));

    let ran =
        on_island(&desk, &servers, policy, "curl -sS https://a.test/", "wrong").prints("upstream_proxy");
    assert_lacks(&ran.stdout, "origin spoke");
}

#[test]
fn a_wildcard_reaches_a_private_address_only_in_a_granted_range() {
    let desk = Server::desk(&["curl"]);
    for (range, expected) in [("10.0.0.0/8", "private_address"), ("127.0.0.0/24", "origin spoke")] {
        let policy = format!("[[network.allow]]\nhost = '*.test'\naddresses = ['{range}']");
        on_island(&desk, &site_at("127.0.0.1"), &policy, "curl -sS https://a.test/", "").prints(expected);
    }
}

#[test]
fn a21_an_origin_is_reached_over_ipv6_and_on_a_host_without_it() {
    let desk = Server::desk(&["curl"]);
    let both = desk.write("hosts", "::1 a.test\n127.0.0.1 a.test\n");
    let names = format!("mount --bind {both} /etc/hosts; echo 'hosts: files' > ../nsswitch.conf\n");
    let off = "echo 1 > /proc/sys/net/ipv6/conf/all/disable_ipv6\n";
    for servers in [site_at("::1"), site_at("127.0.0.1"), off.to_owned() + &site_at("127.0.0.1")] {
        let policy = "[[network.allow]]\nhost = 'a.test'";
        on_island(&desk, &(names.clone() + &servers), policy, "curl -sS https://a.test/", "")
            .prints("origin spoke");
    }

    // The room's own IPv6 connections are captured as well.
    let policy = "[[network.allow]]\nhost = '2001:db8::1'\nupstream = '127.0.0.1:80'";
    on_island(&desk, &site_at("::1"), policy, "curl -sS 'http://[2001:db8::1]/'", "").prints("reached");
}
