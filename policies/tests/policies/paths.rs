use examroom_policies::{PathError, UrlPath};
use proptest::prelude::*;

use crate::{check, decide, flags, outcome, policy};

#[test]
fn b10_the_forwarded_path_is_canonical() {
    for (raw, forwarded) in [
        ("/", "/"),
        ("/a/./b/../c", "/a/c"),
        ("/a/%2e%2E/b", "/b"),
        ("/a/b/.%2e", "/a/"),
        ("/../../a", "/a"),
        ("/%61%7e%2D", "/a~-"),
        ("/@scope%2fname", "/@scope%2Fname"),
        ("/a//b;v=1/", "/a//b;v=1/"),
        ("/a%20b/100%25", "/a%20b/100%25"),
        ("/é|\\x", "/%C3%A9%7C%5Cx"),
        ("/a..b/.../.c", "/a..b/.../.c"),
    ] {
        assert_eq!(UrlPath::parse(raw).unwrap().as_str(), forwarded);
    }
}

#[test]
fn b10_paths_that_an_origin_could_read_as_another_place_are_refused() {
    let hidden =
        "..; ..;x=1 .; %2e%2e%3b ..%2fb a%2f.. ..%5cb ..\\b %252e%252e %25252e%25252e ..%252fb ..%20 ..%3f";
    for segment in hidden.split(' ') {
        assert_eq!(UrlPath::parse(&format!("/a/{segment}/c")), Err(PathError::HiddenDotSegment), "{segment}");
    }
    for raw in
        ["", "a", "*", "/%00", "/%2500", "/\0", "/%0d%0a", "/a b", "/a?b", "/a#b", "/%", "/%2", "/%u002e"]
    {
        assert!(UrlPath::parse(raw).is_err(), "{raw:?}");
    }
    assert_eq!(UrlPath::parse("/%c0%ae%c0%ae/"), Err(PathError::Ambiguous));
    assert_eq!(UrlPath::parse(&format!("/%{}41", "25".repeat(40))), Err(PathError::Ambiguous));
    assert!(UrlPath::parse(&"/a".repeat(4096)).is_ok());
    assert_eq!(UrlPath::parse(&"/a".repeat(4097)), Err(PathError::TooLong));
}

#[test]
fn b10_an_allow_rule_matches_only_the_strict_reading() {
    let policy = flags(&["https://a.test/guide"]);
    for path in ["/guide", "/guide/", "/guide/a/b", "/%67uide/a", "/other/../guide/a"] {
        check(&policy, &[(&format!("GET https://a.test{path}"), "allow")]);
    }
    for path in
        ["/guide/../x", "/guide/%2e%2e/x", "/guides", "/guide;x/a", "/guide%2fa", "//guide/a", "/Guide/a"]
    {
        check(&policy, &[(&format!("GET https://a.test{path}"), "path_not_allowed")]);
    }
}

#[test]
fn b10_a_deny_rule_matches_every_reading() {
    let open = flags(&["a.test"]);
    let mut guarded = open.clone();
    guarded
        .merge(policy("[[network.deny]]\nhost = 'a.test'\npaths = ['/x/admin/**', '/@s%2fn', '/café/key']"));
    let paths = "/x/admin /x/admin/ /x;a/admin;b/c /x%2fadmin/c /x%252Fadmin //x///admin/c /x\\admin /X/Admin/c \
                 /x/;/admin /x;a%2fb/admin /x/admin%3fq /@s%2Fn /@s/n /%40s%2fn/ /caf%c3%a9/key /café%2fkey;v";
    for path in paths.split(' ') {
        let line = format!("GET https://a.test{path}");
        check(&open, &[(&line, "allow")]);
        check(&guarded, &[(&line, "deny_rule")]);
    }
    check(
        &guarded,
        &[("GET https://a.test/x/administer", "allow"), ("GET https://a.test/y/x/admin", "allow")],
    );
}

#[test]
fn one_star_stays_in_a_segment_and_two_cross_them() {
    for (glob, path, expected) in [
        ("/a/*", "/a/b", "allow"),
        ("/a/*", "/a/b/c", "path_not_allowed"),
        ("/a/**/*.jar", "/a/x.jar", "allow"),
        ("/a/**/*.jar", "/a/b/c/x.jar", "allow"),
        ("/a/**/*.jar", "/a/b/x.pom", "path_not_allowed"),
        ("/[ab]/*", "/a/c", "path_not_allowed"),
        ("/[ab]/*", "/[ab]/c", "allow"),
        ("/**", "/", "allow"),
    ] {
        check(
            &flags(&[&format!("https://a.test{glob}")]),
            &[(&format!("GET https://a.test{path}"), expected)],
        );
    }
}

/// Where an origin that takes every liberty would end up.
fn careless_origin(path: &str) -> Vec<String> {
    let mut path = path.to_owned();
    for _ in 0..3 {
        path = percent_encoding::percent_decode_str(&path).decode_utf8_lossy().into_owned();
    }
    let mut place = Vec::new();
    for segment in path.split(['/', '\\']) {
        match segment.split(';').next().unwrap() {
            "" | "." => {}
            ".." => drop(place.pop()),
            name => place.push(name.to_owned()),
        }
    }
    place
}

#[test]
fn b10_no_allowed_path_takes_a_careless_origin_out_of_bounds() {
    let mut policy = policy("[[network.deny]]\nhost = 'a.test'\npaths = ['/in/no/**']");
    policy.merge(flags(&["https://a.test/in"]));
    let config = ProptestConfig { failure_persistence: None, ..ProptestConfig::with_cases(4000) };
    proptest!(config, |(raw in r"/in/(/|/|\.|\.\.|%2e|%252e|%2f|%252f|%5c|\\|;|%3b|no|no|in|%25){0,7}")| {
        if let Ok(path) = UrlPath::parse(&raw) {
            prop_assert_eq!(&UrlPath::parse(path.as_str()).unwrap(), &path);
            if outcome(decide(&policy, &format!("GET https://a.test{raw}"))) == "allow" {
                let place = careless_origin(path.as_str());
                prop_assert_eq!(&place[0], "in");
                prop_assert_ne!(place.get(1).map(String::as_str), Some("no"));
            }
        }
    });
}
