use examroom_policies::Host;
use proptest::prelude::*;

use crate::{check, decide, flags, outcome, policy};

#[test]
fn every_spelling_gives_the_canonical_one() {
    for (spelling, canonical) in [
        ("Example.TEST.", "example.test"),
        ("bücher.test", "xn--bcher-kva.test"),
        ("ｅxample。test。", "example.test"),
        ("_dmarc.a-b.test", "_dmarc.a-b.test"),
        ("0x7f.1", "127.0.0.1"),
        ("2130706433", "127.0.0.1"),
        ("0177.0.0.1.", "127.0.0.1"),
        ("[::FFFF:7f00:1]", "127.0.0.1"),
        ("0:0:0:0:0:0:0:1", "[::1]"),
        ("[2001:DB8::0:1]", "[2001:db8::1]"),
    ] {
        assert_eq!(Host::parse(spelling).unwrap().to_string(), canonical);
    }
}

#[test]
fn b2_a_denied_name_is_denied_in_every_spelling() {
    let open = flags(&["*.example.test"]);
    let mut guarded = open.clone();
    guarded.merge(policy("[[network.deny]]\nhost = 'Secret.example.test.'"));
    for host in ["secret.example.test", "SECRET.Example.test", "secret.example.test.", "ｓecret.example.test"]
    {
        let line = format!("GET https://{host}/");
        check(&open, &[(&line, "allow")]);
        check(&guarded, &[(&line, "deny_rule")]);
        assert_eq!(outcome(guarded.decide_connection(&Host::parse(host).unwrap(), 443)), "deny_rule");
    }
    for host in ["[secret.example.test]", "[127.0.0.1]", "secret.example.test..", "[[::1]]", "[::1"] {
        assert!(Host::parse(host).is_err(), "{host}");
    }
}

#[test]
fn b3_names_that_a_resolver_could_read_differently_are_refused() {
    let inserts =
        ["\0", "\t", "\n", "\x1b", "\x7f", "\u{85}", "%00", "%2e", "％", "/", "／", "\\", "@", " ", ":", "#"];
    for insert in inserts {
        assert!(Host::parse(&format!("a{insert}b.example.test")).is_err(), "{insert:?}");
    }
    for host in ["", ".", ".a.test", "a..test", "*.test", "1.2.3.4.5", "256.0.0.1", "a.1", "fe80::1%eth0"] {
        assert!(Host::parse(host).is_err(), "{host:?}");
    }
}

#[test]
fn lengths_stop_at_the_limits_of_dns() {
    let name = |last| format!("{0}.{0}.{0}.{1}", "a".repeat(63), "b".repeat(last));
    assert!(Host::parse(&name(61)).is_ok());
    assert!(Host::parse(&name(62)).is_err());
    assert!(Host::parse(&"a".repeat(64)).is_err());
}

#[test]
fn a_wildcard_covers_any_depth_but_not_the_suffix() {
    check(
        &flags(&["*.example.test"]),
        &[
            ("GET https://a.b.example.test/", "allow"),
            ("GET https://example.test/", "no_rule"),
            ("GET https://badexample.test/", "no_rule"),
            ("GET https://a.example.test.other.test/", "no_rule"),
        ],
    );
}

#[test]
fn a_mapped_address_built_by_hand_meets_the_ipv4_rule() {
    let policy = flags(&["192.0.2.1"]);
    let mapped = Host::Ip("::ffff:192.0.2.1".parse().unwrap());
    assert_eq!(outcome(policy.decide_connection(&mapped, 443)), "allow");
    assert_eq!(outcome(decide(&policy, "GET https://192.0.2.2/")), "no_rule");
}

proptest! {
    #[test]
    fn parsing_is_stable_and_gives_plain_ascii(text in "[a-cxA-C0-2.:\\[\\]%ü。ｅ\u{ad}\0-]{0,10}|\\PC{0,8}") {
        if let Ok(host) = Host::parse(&text) {
            let shown = host.to_string();
            prop_assert!(shown.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9') || "-_.:[]".contains(c)));
            prop_assert_eq!(Host::parse(&shown), Ok(host));
        }
    }
}
