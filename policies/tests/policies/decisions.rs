use examroom_policies::{Decision, Denial, Host, Policy, Reason};
use proptest::prelude::*;

use crate::{check, decide, flags, outcome, policy};

#[test]
fn b1_an_empty_missing_or_misspelt_list_opens_nothing() {
    let line = "GET https://a.test/";
    check(&policy("[[network.allow]]\nhost = 'a.test'"), &[(line, "allow")]);
    for closed in
        [Policy::default(), policy(""), policy("network.allow = []"), policy("extends = ['offline']")]
    {
        check(&closed, &[(line, "no_rule")]);
        assert_eq!(outcome(closed.decide_connection(&Host::parse("a.test").unwrap(), 443)), "no_rule");
    }
    for body in [
        "[[network.alow]]\nhost = 'a.test'",
        "[[network.allow]]",
        "[[network.allow]]\nhost = ''",
        "[[network.allow]]\nhost = '*'",
        "[[network.allow]]\nhost = 'a.test'\npath = ['/a']",
        "[[network.allow]]\nhost = 'a.test'\nports = []",
        "[[network.allow]]\nhost = 'a.test'\nmethods = []",
        "[[network.deny]]\nhost = 'a.test'\npaths = []",
    ] {
        assert!(Policy::parse("p", &format!("version = 1\n{body}")).is_err(), "{body}");
    }
}

#[test]
fn b5_a_denied_port_is_denied_under_a_wildcard_and_no_other_is() {
    let mut both = policy("[[network.allow]]\nhost = '*.a.test'\nports = [443, 8443]");
    check(&both, &[("GET https://x.a.test:8443/", "allow")]);
    both.merge(policy("[[network.deny]]\nhost = 'x.a.test'\nports = [8443]"));
    check(
        &both,
        &[
            ("GET https://x.a.test:8443/", "deny_rule"),
            ("GET https://x.a.test/", "allow"),
            ("GET https://y.a.test:8443/", "allow"),
        ],
    );
}

#[test]
fn a_deny_rule_covers_every_port_and_any_case_of_a_method() {
    let mut policy = policy("[[network.deny]]\nhost = '*'\nmethods = ['post']");
    policy.merge(flags(&["a.test:9000"]));
    check(
        &policy,
        &[
            ("GET http://a.test:9000/", "allow"),
            ("POST http://a.test:9000/", "deny_rule"),
            ("pOsT http://a.test:9000/", "deny_rule"),
        ],
    );
}

#[test]
fn a_near_miss_names_the_nearest_rule() {
    let policy = policy(
        "[[network.allow]]\nhost = 'a.test'\nmethods = ['GET']\npaths = ['/x/**']\n\
         [[network.allow]]\nhost = 'a.test'\nports = [8080]",
    );
    for (line, reason, rule) in [
        ("PUT https://a.test/x/1", Reason::MethodNotAllowed, Some("policy.toml:2")),
        ("GET https://a.test/y", Reason::PathNotAllowed, Some("policy.toml:2")),
        ("GET https://a.test:22/x/1", Reason::PortNotAllowed, Some("policy.toml:6")),
        ("GET https://b.test/x/1", Reason::NoRule, None),
    ] {
        assert_eq!(decide(&policy, line), Decision::Deny(Denial { reason, rule: rule.map(String::from) }));
        assert_eq!(toml::Value::try_from(reason).unwrap().as_str(), Some(reason.as_str()));
    }
}

#[test]
fn the_most_specific_grant_is_used() {
    let mut policy = policy("[[network.allow]]\nhost = 'a.test'\nupstream = '127.0.0.1:8443'");
    policy.merge(flags(&["a.test", "b.test", "*.test"]));
    for (host, rule, upstream) in [
        ("a.test", "policy.toml:2", Some("127.0.0.1:8443")),
        ("b.test", "--allow b.test", None),
        ("c.test", "--allow *.test", None),
    ] {
        let Decision::Allow(grant) = decide(&policy, &format!("GET https://{host}/")) else {
            panic!("{host}")
        };
        assert_eq!((grant.rule, grant.upstream.map(ToString::to_string).as_deref()), (rule, upstream));
    }
}

#[test]
fn allow_flags_take_hosts_ports_urls_and_methods() {
    check(
        &flags(&[
            "a.test",
            "b.test:8080",
            "[::1]:81",
            "get, HEAD https://*.c.test:8443/v1/",
            "http://d.test",
        ]),
        &[
            ("PUT http://a.test/", "allow"),
            ("GET http://a.test:8080/", "port_not_allowed"),
            ("GET https://b.test:8080/", "allow"),
            ("GET https://b.test/", "port_not_allowed"),
            ("GET http://[::1]:81/", "allow"),
            ("HEAD https://x.c.test:8443/v1/a", "allow"),
            ("POST https://x.c.test:8443/v1/a", "method_not_allowed"),
            ("GET http://x.c.test:8443/v1/a", "port_not_allowed"),
            ("GET https://x.c.test:8443/v2", "path_not_allowed"),
            ("GET http://d.test/any/thing", "allow"),
        ],
    );
}

#[test]
fn bad_allow_flags_say_what_is_wrong() {
    for (value, problem) in [
        ("", "empty"),
        ("*", "every host"),
        ("https://*/a", "every host"),
        ("a.*.test", "first label"),
        ("a.test:0", "1 to 65535"),
        ("a.test:65536", "1 to 65535"),
        ("a.test/path", "must be a URL"),
        ("a.test b.test", "not an HTTP method"),
        ("a.test,b.test", "cannot contain ','"),
        ("ftp://a.test", "https://"),
        ("https://u:p@a.test", "password"),
        ("https://a.test/a?b", "query"),
        ("https://a.test/a**", "whole segment"),
        ("a\x1b.test", "`a\\u{1b}.test`"),
    ] {
        let error = Policy::load(&[], &[value.into()]).unwrap_err().to_string();
        assert!(error.contains(problem), "{value}: {error}");
    }
}

fn rule() -> impl Strategy<Value = String> {
    r"\[\[network\.(allow|allow|deny)\]\]\nhost = '(a|b|\*)\.test'\n(ports = \[(80|443|81)\]\n)?(methods = \['(GET|PUT)'\]\n)?(paths = \['/(x|y|\*\*)'\]\n)?"
}

proptest! {
    #[test]
    fn b5_deny_wins_in_any_order_and_connections_agree_with_requests(
        rules in prop::collection::vec(rule(), 0..6),
        (method, host, port, path) in ("GET|PUT", "[ab]\\.test", prop::sample::select(vec![80, 81, 443]), "/[xy]"),
    ) {
        let line = format!("{method} https://{host}:{port}{path}");
        let allows = |body: &str| outcome(decide(&policy(body), &line)) == "allow";
        let everything = "[[network.allow]]\nhost = '*.test'\nports = [80, 81, 443]\n";
        let granted = rules.iter().any(|rule| allows(rule));
        let denied = rules.iter().any(|rule| !allows(&format!("{everything}{rule}")));

        let mut reversed = Policy::default();
        rules.iter().rev().for_each(|rule| reversed.merge(policy(rule)));
        for whole in [policy(&rules.concat()), reversed] {
            prop_assert_eq!(outcome(decide(&whole, &line)) == "allow", granted && !denied);
            let connection = outcome(whole.decide_connection(&Host::parse(&host).unwrap(), port));
            prop_assert!(connection == "allow" || !granted || denied);
        }
    }
}
