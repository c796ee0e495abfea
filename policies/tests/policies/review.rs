//! Explaining, drafting and warning.

use examroom_policies::{Attempt, Draft, Policy};
use proptest::prelude::*;

use crate::{check, flags, policy};

/// Each line is `REASON HOST [PORT METHOD PATH]`.
fn draft(lines: &[impl AsRef<str>]) -> (String, Policy) {
    let mut draft = Draft::default();
    for line in lines {
        let words: Vec<_> = line.as_ref().splitn(5, ' ').collect();
        let request = words.get(4).map(|path| (words[2].parse().unwrap(), words[3], *path));
        draft.add(&Attempt { reason: words[0], host: words[1], request, count: 1 });
    }
    let text = draft.to_toml();
    let parsed = Policy::parse("draft", &text).unwrap_or_else(|error| panic!("{error}\n{text}"));
    assert_eq!(parsed.describe().len(), draft.rules(), "{text}");
    (text, parsed)
}

#[test]
fn a_draft_allows_what_was_refused_and_nothing_beside_it() {
    let (text, learnt) = draft(&[
        "no_rule a.test",
        "no_rule a.test 443 GET /docs/one",
        "path_not_allowed a.test 443 GET /docs/two",
        "method_not_allowed a.test 443 POST /report",
        "port_not_allowed b.test 8080 GET /",
        "no_rule git.test",
    ]);
    check(
        &learnt,
        &[
            ("GET https://a.test/docs/one", "allow"),
            ("GET https://a.test/docs/two", "allow"),
            ("POST https://a.test/report", "allow"),
            ("GET http://b.test:8080/", "allow"),
            ("GET https://a.test/docs/three", "path_not_allowed"),
            ("POST https://a.test/docs/one", "method_not_allowed"),
            ("GET http://a.test/docs/one", "port_not_allowed"),
            ("GET http://b.test:8080/x", "path_not_allowed"),
            ("GET https://git.test/", "no_rule"),
        ],
    );
    assert!(
        text.contains("Careful: POST")
            && text.ends_with("Left out:\n#   git.test: no HTTP request was seen\n")
    );
}

#[test]
fn many_paths_become_their_folder_and_say_so() {
    let (text, learnt) =
        draft(&Vec::from_iter((0..50).map(|n| format!("no_rule a.test 443 GET /m2/org/{n}/f"))));
    check(
        &learnt,
        &[("GET https://a.test/m2/org/x", "allow"), ("GET https://a.test/m2/x", "path_not_allowed")],
    );
    assert!(text.contains("whole folder"));
}

#[test]
fn what_was_refused_on_purpose_or_is_not_public_is_never_proposed() {
    let wanted = "no_rule a.test 443 GET /";
    assert_eq!(draft(&[wanted]).1.describe().len(), 1);
    for reason in ["deny_rule", "package_denied", "private_address", "metadata_address", "system_policy"] {
        let barred = format!("{reason} A.test. 443 GET /other");
        for lines in [[wanted, &barred], [&barred, wanted]] {
            let (text, learnt) = draft(&lines);
            assert!(learnt == Policy::default() && text.contains(reason), "{text}");
        }
    }
    let hosts =
        ["10.0.0.1", "169.254.169.254", "0x7f.1", "[::1]", "[64:ff9b::a00:1]", "localhost", "db.internal"];
    let lines = hosts.map(|host| format!("no_rule {host} 80 GET /"));
    let reasons = ["registry_read_only", "host_mismatch", "bad_path", "offline", "quota", "later_reason"];
    let others = reasons.map(|reason| format!("{reason} a.test 443 PUT /"));
    assert_eq!(draft(&[&lines[..], &others].concat()).1, Policy::default());
}

#[test]
fn a_hostile_request_cannot_widen_or_break_the_draft() {
    let paths = ["/**", "/a/*", "/\"]\n[[network.allow]]", "/a/../b", "/cut[...]", "/\x1b[2J", "x", "/a\\"];
    let mut lines = Vec::from(paths.map(|path| format!("no_rule a.test 443 GET {path}")));
    lines.extend(["*.test", "*", "a.test\"\n", "8.0.0.0/8"].map(|host| format!("no_rule {host} 443 GET /")));
    lines.extend(["get", "GET\"", "GET,PUT", ""].map(|method| format!("no_rule a.test 443 {method} /")));
    lines.push("no_rule a.test 0 GET /".into());
    let (text, learnt) = draft(&lines);
    assert_eq!(learnt, Policy::default(), "{text}");
    assert!(text.chars().all(|c| c == '\n' || (c.is_ascii() && !c.is_control())), "{text}");
}

#[test]
fn a_flood_gives_a_draft_that_loads_and_cannot_push_a_denial_out() {
    let (host, path) = (format!("{0}.{0}.{0}", "h".repeat(63)), "p".repeat(1490));
    let mut lines = vec!["no_rule 0.a.test 443 GET /".to_owned()];
    lines.extend((0..6000).map(|n| format!("no_rule x{n}.{host}.test 443 POST /{path}/x")));
    lines.push("deny_rule 0.a.test 443 GET /".into());
    let (text, learnt) = draft(&lines);
    check(&learnt, &[("GET https://0.a.test/", "no_rule")]);
    assert!(learnt.describe().len() == 100 && text.contains("more than a draft can hold"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_drafted_path_matches_itself_alone(path in "/[a/.%2Ff*'$;=!\\[{]{0,8}", other in "/[a/.f'$;=!]{0,4}") {
        let (_, learnt) = draft(&[format!("no_rule a.test 443 GET {path}")]);
        let explain = |path: &str| learnt.explain("GET", &format!("a.test{path}")).unwrap();
        prop_assert_eq!(explain(&path).decision == "allow", learnt != Policy::default());
        prop_assert!(explain(&other).decision == "deny" || explain(&other).url == explain(&path).url);
    }
}

#[test]
fn explain_applies_tunnels_and_the_address_guard() {
    let rules = policy(
        r#"network.allow = [
            { host = "pinned.test", tunnel = "tls" },
            { host = "169.254.0.0/16" },
            { host = "10.1.0.0/16" },
            { host = "*.a.test", methods = ["GET"] },
        ]"#,
    );
    for (url, reason) in [
        ("pinned.test/a/..%2Fb", "allowed"),
        ("http://pinned.test:443/", "port_not_allowed"),
        ("http://169.254.169.254/", "metadata_address"),
        ("http://10.1.0.1/", "allowed"),
        ("HTTPS://X.A.test./?q#f", "allowed"),
        ("x.a.test/a/..%2Fb", "bad_path"),
    ] {
        assert_eq!(rules.explain("GET", url).unwrap().reason, reason, "{url}");
    }
    assert_eq!(rules.explain("GET", "X.A.test.:443/a/../%62?q").unwrap().url, "https://x.a.test/b");
    assert!(rules.explain("GET", "ftp://a.test/").is_err());
}

#[test]
fn warnings_name_what_is_wide_and_nothing_else() {
    let kinds = |policy: Policy| Vec::from_iter(policy.warnings().iter().map(|warning| warning.kind));
    for name in ["*.com", "*.co.uk", "*.github.io", "*.amazonaws.com", "*.test"] {
        assert_eq!(kinds(flags(&[&format!("GET {name}")])), ["wide_wildcard"], "{name}");
    }
    assert_eq!(kinds(flags(&["GET *.example.com", "GET,HEAD *.example.co.uk", "GET github.io"])), [""; 0]);
    assert_eq!(
        kinds(flags(&["a.test", "GET,PUT b.test", "GET 169.254.169.254"])),
        ["uploads", "uploads", "metadata"]
    );
    for (rules, expected) in [
        (r#"network.allow = [{ host = "a.test", tunnel = "tls" }]"#, &["uploads"][..]),
        (r#"network.allow = [{ host = "10.0.0.0/8", methods = ["GET"] }]"#, &["wide_range"]),
        (r#"network.allow = [{ host = "10.1.0.0/16", methods = ["GET"] }]"#, &[]),
        (r#"network = { allow = [{ host = "*.a.test" }], deny = [{ host = "*.test" }] }"#, &["shadowed"]),
        (
            r#"network = { allow = [{ host = "a.test" }], deny = [{ host = "*", ports = [80] }] }"#,
            &["uploads"],
        ),
        (
            r#"network = { allow = [{ host = "a.test" }], deny = [{ host = "*", methods = ["POST", "PUT", "PATCH"] }] }"#,
            &[],
        ),
        (r#"environment.pass = ["LANG", "KEYBOARD", "API_KEY"]"#, &["secret_passed"]),
    ] {
        assert_eq!(kinds(policy(rules)), expected, "{rules}");
    }
}
