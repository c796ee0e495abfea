//! Credentials, tunnels, ranges, quotas and the parent proxy, alone and under a system policy.

use std::fs;

use examroom_policies::{Ceiling, Decision, Error, Grant, Host, Policy, Reason, Tunnel};

use crate::{check, decide, outcome, policy};

const INJECT: &str = "inject = { header = 'Authorization', value = 'Bearer {}', from_env = 'KEY' }";
const PROXY: &str = "[network.proxy]\nurl = 'http://proxy.test:3128'\n";

/// As the operator gives it: in a file.
fn load(body: &str) -> Result<Policy, Error> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("p.toml");
    fs::write(&path, format!("version = 1\n{body}")).unwrap();
    Policy::load(&[path.display().to_string()], &[])
}

fn under(system: &str, user: &str) -> Result<Policy, Error> {
    let mut policy = load(user)?;
    Ceiling::parse("/etc/system.toml", &format!("version = 1\n{system}"))?.apply(&mut policy).map(|()| policy)
}

fn allow(host: &str, rest: &str) -> String {
    format!("[[network.allow]]\nhost = '{host}'\n{rest}\n")
}

fn grant<'a>(policy: &'a Policy, line: &str) -> Grant<'a> {
    match decide(policy, line) {
        Decision::Allow(grant) => grant,
        Decision::Deny(denial) => panic!("{line}: {denial:?}"),
    }
}

fn tunnel(policy: &Policy, host: &str, port: u16) -> Option<&'static str> {
    policy.decide_tunnel(&Host::parse(host).unwrap(), port).map(outcome)
}

fn address(policy: &Policy, line: &str, address: &str) -> Result<(), Reason> {
    grant(policy, line).check_address(address.parse().unwrap()).map_err(|denial| denial.reason)
}

#[test]
fn a_credential_goes_with_its_own_rule_and_never_in_the_clear() {
    let keyed = allow("a.test", &format!("paths = ['/v1/**']\n{INJECT}"));
    let both = load(&(keyed.clone() + &allow("a.test", "upstream = 'other.test:443'"))).unwrap();
    let chosen = grant(&both, "GET https://a.test/v1/x");
    assert_eq!((chosen.inject.unwrap().header.as_str(), chosen.upstream), ("authorization", None));
    assert_eq!(grant(&both, "GET https://a.test/v2").inject, None);
    assert_eq!(grant(&both, "GET http://a.test:443/v1/x").inject, None);
    assert_eq!(Vec::from_iter(both.network.secrets()), ["KEY"]);
    assert_eq!(both.registries_only().network.secrets().count(), 0);

    check(&load(&keyed).unwrap(), &[("GET http://a.test/v1", "port_not_allowed")]);
    for local in [keyed.replace(" }", ", plain_http = true }"), keyed + "upstream = '127.0.0.1:81'"] {
        assert!(grant(&load(&local).unwrap(), "GET http://a.test/v1").inject.is_some());
    }
}

#[test]
fn a_policy_with_no_file_reaches_no_variable_and_no_trust() {
    let login = format!("{PROXY}user = 'u'\npassword_env = 'KEY'");
    for body in [&allow("a.test", INJECT), &login, "network.ca_files = ['/ca.pem']"] {
        let from_task = policy(body);
        assert_eq!(from_task.network, Policy::default().network);
        assert!(from_task.check_supported().unwrap_err().to_string().contains("only for the operator"));
        assert_ne!(load(body).unwrap().network, Policy::default().network);
    }
}

#[test]
fn a_key_that_cannot_work_is_an_error() {
    for (body, problem) in [
        (allow("*.a.test", INJECT), "name it exactly"),
        (allow("a.test", &INJECT.replace("Authorization", "Host")), "sets this header itself"),
        (allow("a.test", &INJECT.replace("{}", "")), "one `{}`"),
        (allow("a.test", "tunnel = 'tls'\npaths = ['/a']"), "sees no request"),
        (allow("a.test", "tunnel = 'tcp'"), "needs `ports`"),
        (allow("*.a.test", "tunnel = 'tcp'\nports = [1]"), "no `*`"),
        (allow("a.test", "tunnel = 'udp'"), "`tls`"),
        (allow("a.test", "addresses = ['10.1.2.3/8']"), "did you mean `10.0.0.0/8`"),
        (allow("0.0.0.0/0", ""), "every address"),
        (allow("a.test", "quota = { rate = '0/s' }"), "such as \"10/s\""),
        (allow("a.test", "quota.bytes_up = 5"), "with its unit"),
        ("[[network.deny]]\nhost = 'a.test'\nquota = { requests = 1 }".into(), "sends nothing"),
        (format!("{PROXY}user = 'u'"), "or neither"),
        (PROXY.replace("//", "//u:hunter2@"), "use `user` and `password_env`"),
    ] {
        let error = load(&body).unwrap_err().to_string();
        assert!(error.contains(problem) && !error.contains("hunter2"), "{body}: {error}");
    }
}

#[test]
fn a_tunnel_yields_to_any_rule_that_must_see_requests() {
    let open = allow("a.test", "tunnel = 'tls'");
    let alone = load(&open).unwrap();
    assert_eq!([443, 80].map(|port| tunnel(&alone, "a.test", port)), [Some("allow"), None]);
    assert_eq!(tunnel(&alone.registries_only(), "a.test", 443), None);
    for (other, expected) in [
        ("[[network.deny]]\nhost = '*'", "deny_rule"),
        ("[[network.deny]]\nhost = '*'\nports = [80]", "allow"),
        ("[[network.deny]]\nhost = 'a.test'\npaths = ['/answers']", "needs_inspection"),
        ("[[network.registry]]\nkind = 'maven'\nurl = 'https://a.test/m2'", "needs_inspection"),
        (&allow("a.test", INJECT), "needs_inspection"),
    ] {
        assert_eq!(tunnel(&load(&(open.clone() + other)).unwrap(), "a.test", 443), Some(expected), "{other}");
    }
}

#[test]
fn a_range_opens_private_addresses_but_not_metadata() {
    let ranges = allow("*.corp.test", "addresses = ['10.1.0.0/16', '169.254.0.0/16']");
    let deny = "[[network.deny]]\nhost = '10.1.9.0/24'";
    let policy = policy(&(ranges + &allow("*.test", "") + &allow("192.168.4.0/24", "") + deny));
    for (ip, expected) in [
        ("10.1.255.255", Ok(())),
        ("::ffff:10.1.0.1", Ok(())),
        ("10.2.0.0", Err(Reason::PrivateAddress)),
        ("10.1.9.1", Err(Reason::DenyRule)),
        ("169.254.169.254", Err(Reason::MetadataAddress)),
    ] {
        assert_eq!(address(&policy, "GET https://a.corp.test/", ip), expected, "{ip}");
    }
    assert_eq!(address(&policy, "GET https://b.test/", "10.1.0.1"), Err(Reason::PrivateAddress));
    assert_eq!(address(&policy, "GET http://192.168.4.7/", "192.168.4.7"), Ok(()));
    check(&policy, &[("GET http://192.168.5.0/", "no_rule"), ("GET http://10.1.9.1/", "deny_rule")]);
}

#[test]
fn every_matching_quota_counts() {
    let rules = allow("a.test", "paths = ['/a']\nquota = { requests = 1 }") + &allow("a.test", "");
    let mut merged = policy(&(rules + "[network.quota]\nrequests = 5\nrate = '60/m'"));
    merged.merge(policy("network.quota.requests = 9"));
    let requests = |line| Vec::from_iter(grant(&merged, line).quotas.iter().map(|quota| quota.requests));
    assert_eq!(requests("GET http://a.test/a"), [Some(1), Some(9)]);
    assert_eq!(requests("GET http://a.test/b"), [Some(9)]);
    assert_eq!(grant(&merged, "GET http://a.test/b").quotas[0].rate.unwrap().to_string(), "60/m");
}

#[test]
fn the_ceiling_caps_credentials() {
    let (asked, plain) = (allow("a.test", INJECT), allow("a.test", ""));
    for system in [plain.clone(), allow("b.test", INJECT), asked.replace("KEY", "OTHER")] {
        assert!(under(&system, &asked).unwrap_err().to_string().contains("injecting the variable KEY"));
    }
    let narrow = under(&(plain.clone() + &asked + "paths = ['/v1']"), &asked).unwrap();
    check(&narrow, &[("GET https://a.test/v1", "allow"), ("GET https://a.test/v2", "system_policy")]);
    let passed = under(&format!("environment.pass = ['KEY']\n{plain}"), &asked).unwrap();
    check(&passed, &[("GET https://a.test/v2", "allow")]);
    assert_eq!(grant(&under(&asked, &plain).unwrap(), "GET https://a.test/").inject, None);
}

#[test]
fn the_ceiling_caps_tunnels_ranges_and_quotas() {
    let [tls, tcp] = ["tls", "tcp"].map(|kind| allow("a.test", &format!("ports = [443]\ntunnel = '{kind}'")));
    assert_eq!(tunnel(&under(&allow("a.test", ""), &tls).unwrap(), "a.test", 443), Some("system_policy"));
    assert_eq!(tunnel(&under(&tls, &tcp).unwrap(), "a.test", 443), Some("system_policy"));
    let capped = under(&tcp, &tls).unwrap();
    let decision = capped.decide_tunnel(&Host::parse("a.test").unwrap(), 443);
    assert!(matches!(decision, Some(Decision::Allow(Grant { tunnel: Some(Tunnel::Tls), .. }))));

    let system = allow("*.test", "addresses = ['10.1.0.0/16']") + "[network.quota]\nrequests = 3";
    let capped = under(&system, &allow("*.test", "addresses = ['10.0.0.0/8']")).unwrap();
    let reached = ["10.1.0.1", "10.2.0.1"].map(|ip| address(&capped, "GET http://a.test/", ip));
    assert_eq!(reached, [Ok(()), Err(Reason::SystemPolicy)]);
    assert_eq!(grant(&capped, "GET http://a.test/").quotas[0].rule, "/etc/system.toml:5");
}

#[test]
fn the_ceiling_imposes_its_proxy_and_limits_trust() {
    assert!(under("", PROXY).unwrap_err().to_string().contains("the proxy proxy.test:3128"));
    assert!(
        under("", "network.ca_files = ['/ca.pem']").unwrap_err().to_string().contains("trusting /ca.pem")
    );
    let system = format!("network.ca_files = ['/ca.pem']\n{PROXY}bypass = ['*.corp.test']");
    for user in [String::new(), format!("{PROXY}bypass = ['*']\nuser = 'u'\npassword_env = 'P'")] {
        let network = under(&system, &user).unwrap().network;
        let proxy = network.proxy.unwrap();
        let carried = ["a.test", "a.corp.test", "::1"].map(|host| proxy.carries(&Host::parse(host).unwrap()));
        assert_eq!(carried, [true, false, false]);
        assert_eq!((proxy.login.is_none(), network.ca_files.len()), (user.is_empty(), 1));
    }
}
