//! `examroom policy`.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::kit::{Desk, Origin, Reply, assert_has, assert_lacks, read};

#[test]
fn b5_explain_agrees_with_the_proxy_over_generated_policies() {
    let origin = Origin::http(Reply::always("page"));
    let desk = Desk::new().with_tools(&["curl"]);
    let upstream =
        origin.rule("a.test").lines().find(|line| line.starts_with("upstream")).unwrap().to_owned();
    let mut urls = Vec::new();
    for host in ["a.test", "X.a.test.", "b.test"] {
        for port in [80, 8080] {
            urls.extend(
                ["/", "/open/x", "/open/../shut", "/open/..%2Fx"]
                    .map(|it| format!("http://{host}:{port}{it}")),
            );
        }
    }
    let urls: Vec<_> = urls.iter().map(String::as_str).collect();
    let (mut state, mut reasons) = (1u64, BTreeSet::new());
    let mut pick = |choices: &[&'static str]| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        choices[(state >> 33) as usize % choices.len()]
    };
    for _ in 0..8 {
        let rules = ["allow", "allow", "allow", "deny"].map(|effect| {
            let host = pick(&["a.test", "*.a.test", "x.a.test", "*.test"]);
            let ports = pick(&["", "ports = [8080]", "ports = [80, 8080]"]);
            let methods = pick(&["", "methods = ['GET']"]);
            let paths = pick(&["", "paths = ['/open/**']", "paths = ['/shut']"]);
            let upstream = if effect == "allow" { upstream.clone() } else { String::new() };
            format!("[[network.{effect}]]\nhost = '{host}'\n{ports}\n{methods}\n{paths}\n{upstream}\n")
        });
        let (policy, method) = (desk.policy(&rules.concat()), pick(&["GET", "POST"]));
        let curl = ["run", "--policy", &policy, "--", "curl", "-s", "--path-as-is", "-X", method];
        desk.examroom(&[&curl[..], &urls].concat()).ok();
        let explain = ["policy", "explain", "--json", "--policy", &policy, "-X", method];
        let answers = desk.examroom(&[&explain[..], &urls].concat()).ok().stdout;

        let mut records = desk.latest().audit("http");
        records
            .sort_by_key(|record| format!("{:0<29}", record["time"].as_str().unwrap().trim_end_matches('Z')));
        assert_eq!((records.len(), answers.lines().count()), (urls.len(), urls.len()));
        for (answer, record) in answers.lines().zip(records) {
            let answer: Value = serde_json::from_str(answer).unwrap();
            for key in ["decision", "reason", "rule"] {
                assert_eq!(answer[key], record[key], "{answer}\n{record}\n{}", read(&policy));
            }
            reasons.insert(answer["reason"].to_string());
        }
    }
    assert_eq!(reasons.len(), 7, "{reasons:?}");
}

#[test]
fn explain_says_why_in_words() {
    let desk = Desk::new();
    let explain = |url| desk.examroom(&["policy", "explain", "--allow", "GET *.a.test", url]);
    explain("x.a.test/doc?q").ok().prints("GET https://x.a.test/doc is allowed (--allow GET *.a.test)");
    explain("x.a.test").ok().prints("was not looked up");
    explain("a.test").ok().prints("is refused: no_rule").prints("No rule allows this host");
    assert_lacks(&explain("https://me:hunter2@a.test/").exits(2).complains("password").stderr, "hunter2");
}

#[test]
fn a_learnt_policy_allows_what_was_refused_and_not_what_was_denied() {
    let desk = Desk::new().with_tools(&["curl"]);
    let denial = desk.policy("[[network.deny]]\nhost = 'forge.test'");
    let script = r#"curl https://docs.test/guide; curl -d x http://docs.test:8080/form
        curl https://forge.test/fix; curl 'https://wide.test/**'; curl -g 'https://odd.test/"]'"#;
    desk.room(&["--policy", &denial], script).ok();

    desk.examroom(&["policy", "learn", "--output", "draft.toml"]).ok().complains("drafted 3 rules");
    let draft = read(desk.path("project/draft.toml"));
    assert_eq!(desk.examroom(&["policy", "learn"]).ok().stdout, draft);
    assert_has(&draft, "#   forge.test: refused on purpose (deny_rule)");
    for (method, url, verdict) in [
        ("GET", "https://docs.test/guide", "is allowed"),
        ("POST", "http://docs.test:8080/form", "is allowed"),
        ("GET", "https://odd.test/\"]", "is allowed"),
        ("GET", "https://docs.test/guide/more", "is refused"),
        ("POST", "https://docs.test/guide", "is refused"),
        ("GET", "https://forge.test/fix", "is refused"),
        ("GET", "https://wide.test/x", "is refused"),
    ] {
        desk.examroom(&["policy", "explain", "--policy", "draft.toml", "-X", method, url])
            .ok()
            .prints(verdict);
    }
    desk.examroom(&["policy", "learn", "--output", "draft.toml"]).exits(2).complains("name a new file");
}

#[test]
fn check_lists_grants_and_warns() {
    let desk = Desk::new();
    let narrow = desk.policy("limits.time = '90s'\nnetwork.allow = [{ host = 'a.test', methods = ['GET'] }]");
    let ran = desk.examroom(&["policy", "check", "--strict", &narrow]).ok();
    ran.prints("GET a.test on port 80, 443").prints("time 1m 30s").prints("The policy is valid.");

    let wide = ["policy", "check", &narrow, "--allow", "*.co.uk"];
    desk.examroom(&wide).ok().prints("wide wildcard").prints("accepts uploads").prints("2 warnings");
    desk.examroom(&[&wide[..], &["--strict", "--json"]].concat())
        .exits(1)
        .prints(r#""kind":"wide_wildcard""#);
    desk.examroom(&["policy", "check", &desk.policy("[limit]")]).exits(2).complains("did you mean `limits`");
    desk.examroom(&["policy", "check", "java"]).ok().prints("maven at the configured one");
}

#[test]
fn a_schema_validator_and_the_parser_take_the_same_files() {
    let desk = Desk::new();
    let schema = desk.examroom(&["policy", "schema"]).ok().stdout;
    assert_eq!(schema, include_str!("../../policies/policy.schema.json"));
    let good = [
        "",
        "extends = ['java']\ntoolchains = ['jdk-8', 'go']\naudit.opens = true",
        "filesystem = { read = ['/opt'], write = ['out'], hide = ['.env'], devices = ['/dev/dri'] }",
        "environment = { pass = ['LANG'], set = { CI = '1' } }\nports = { host = [5432], publish = ['80:81'] }",
        "limits = { memory = '1.5 GB', processes = 9, cpus = 0.5, disk = '1TiB', output = '9b', time = '1h30m' }",
        "network.allow = [{ host = 'a.test', ports = [1], methods = ['GET'], paths = ['/**'], upstream = 'b.test:1' }]",
        "network.allow = [{ host = 'a.test', inject = { header = 'X-Key', value = 'k {}', from_env = 'K' } }]",
        "network.allow = [{ host = '*.a.test', tunnel = 'tls', addresses = ['10.0.0.0/8'], quota.rate = '9/s' }]",
        "network = { deny = [{ host = '*' }], quota.bytes_up = '1kB', proxy.url = 'http://p.test:3128' }",
        "network.registry = [{ kind = 'maven', url = 'https://r.test/m2', deny_packages = ['a:b'] }]",
    ];
    let bad = [
        "netwrk = {}",
        "toolchains = ['java']",
        "filesystem.hide = ['*.pem']",
        "environment.set.CI = 1",
        "ports.host = [65536]",
        "limits.memory = '4G'",
        "limits.cpus = 0",
        "limits.time = '30'",
        "network.allow = [{ ports = [80] }]",
        "network.allow = [{ host = 'a.test', methods = [] }]",
        "network.allow = [{ host = 'a.test', paths = ['guide'] }]",
        "network.deny = [{ host = 'a.test', upstream = 'b.test:1' }]",
        "network.quota.rate = '9/d'",
        "network.proxy = { url = 'http://p.test', user = 'me' }",
        "network.registry = [{ kind = 'gem' }]",
    ];
    for (texts, status, verdict) in [(&good[..], 0, "True"), (&bad[..], 2, "False")] {
        let mut files: Vec<_> = texts.iter().map(|text| desk.policy(text)).collect();
        files.iter().for_each(|file| drop(desk.examroom(&["policy", "check", file]).exits(status)));
        files.insert(0, desk.write("schema.json", &schema));
        let files: Vec<_> = files.iter().map(String::as_str).collect();
        let verdicts = desk.python(include_str!("fixtures/validate-policies.py"), &files).ok().stdout;
        assert_eq!(Vec::from_iter(verdicts.lines()), vec![verdict; texts.len()]);
    }
}
