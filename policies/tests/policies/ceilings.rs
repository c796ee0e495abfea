use std::os::unix::fs::symlink;
use std::time::Duration;
use std::{env, fs};

use examroom_policies::{Ceiling, Decision, Error, Grant, Host, Limits, Policy, Reason, RegistryUrl};

use crate::{check, decide, outcome, policy};

const FILE: &str = "/etc/site/system.toml";

fn ceiling(body: &str) -> Ceiling {
    Ceiling::parse(FILE, &format!("version = 1\n{body}")).unwrap_or_else(|e| panic!("{e}"))
}

fn under(system: &str, user: &str) -> Result<Policy, Error> {
    let mut policy = policy(user);
    for registry in policy.network.registries.iter_mut().filter(|registry| registry.url.is_none()) {
        registry.url = Some(RegistryUrl::parse("https://mirror.test/m2").unwrap());
    }
    ceiling(system).apply(&mut policy).map(|()| policy)
}

fn grant<'a>(policy: &'a Policy, line: &str) -> Grant<'a> {
    match decide(policy, line) {
        Decision::Allow(grant) => grant,
        Decision::Deny(denial) => panic!("{line}: {denial:?}"),
    }
}

fn address(policy: &Policy, line: &str, address: &str) -> Result<(), Reason> {
    grant(policy, line).check_address(address.parse().unwrap()).map_err(|denial| denial.reason)
}

const WIDE: &str = "toolchains = ['jdk-8', 'jdk-17']
filesystem = { read = ['/r'], write = ['/w'], sockets = ['/s'], devices = ['/dev/dri'] }
ports = { host = [5432, 3000], publish = [3000] }
environment.pass = ['LANG']
network.allow = [{ host = '*.a.test' }]";

#[test]
fn each_grant_must_be_covered() {
    for (covered, beyond, named) in [
        ("filesystem.read = ['/r/x', '/w']", "filesystem.read = ['/rx']", "reading /rx"),
        ("filesystem.read = ['/r/x/..']", "filesystem.read = ['/r/../x']", "which leads to /x"),
        ("filesystem.write = ['/w/x']", "filesystem.write = ['/r']", "writing /r"),
        ("filesystem.sockets = ['/s']", "filesystem.sockets = ['/w/s']", "the socket /w/s"),
        (
            "filesystem.devices = ['/dev/dri/card0']",
            "filesystem.devices = ['/dev/kvm']",
            "the device /dev/kvm",
        ),
        ("ports.host = ['5432:1']", "ports.host = ['1:5432']", "the host's port 1"),
        ("ports.publish = ['3000:1']", "ports.publish = [5432]", "publishing on port 5432"),
        ("environment.pass = ['LANG']", "environment.pass = ['KEY']", "the variable KEY"),
        ("toolchains = ['jdk-8']", "toolchains = ['jdk']", "the toolchain jdk"),
    ] {
        under(WIDE, covered).unwrap();
        let error = under(WIDE, beyond).unwrap_err().to_string();
        assert!(error.contains(named) && error.contains(FILE), "{error}");
    }
    under("extends = ['java']", "toolchains = ['jdk-8']").unwrap();
}

#[test]
fn the_ceiling_grants_nothing() {
    let capped = under(WIDE, "").unwrap();
    let empty = Policy::default();
    assert_eq!((&capped.filesystem, &capped.ports), (&empty.filesystem, &empty.ports));
    assert_eq!((&capped.environment, &capped.toolchains), (&empty.environment, &empty.toolchains));
    check(&capped, &[("GET https://x.a.test/", "no_rule")]);
}

#[test]
fn a_link_is_judged_by_where_it_leads() {
    let temp = tempfile::tempdir().unwrap();
    let root = temp.path().canonicalize().unwrap();
    fs::create_dir(root.join("open")).unwrap();
    symlink("..", root.join("open/out")).unwrap();
    symlink("open", root.join("in")).unwrap();
    let read = |below: &str| format!("filesystem.read = ['{}']", root.join(below).display());
    assert!(under(&read("open"), &read("in/x")).is_ok());
    assert!(under(&read("open"), &read("open/out")).is_err());
    assert!(under(&read("open"), &read("open/out/x")).is_err());
}

#[test]
fn home_does_not_move_the_ceilings_tilde() {
    const MOVED: &str = "/moved-home";
    if env::var("HOME").is_ok_and(|home| home == MOVED) {
        let asked = "filesystem.read = ['~/x']";
        assert!(under(&format!("filesystem.read = ['{MOVED}']"), asked).is_ok());
        // With no entry in the user database, the ceiling does not even load.
        let tilde = Ceiling::parse(FILE, "version = 1\nfilesystem.read = ['~/']");
        return assert!(tilde.and_then(|ceiling| ceiling.apply(&mut policy(asked))).is_err());
    }
    let mut again = std::process::Command::new(env::current_exe().unwrap());
    again.args(["--exact", "ceilings::home_does_not_move_the_ceilings_tilde"]).env("HOME", MOVED);
    let output = again.output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("ok. 1 passed"), "{output:?}");
}

#[test]
fn restrictions_add_up_and_the_smaller_limit_holds() {
    let system =
        "filesystem.hide = ['.env']\naudit.opens = true\nlimits = { cpus = 2, processes = 9, time = '1m' }";
    let capped =
        under(system, "filesystem.hide = ['a']\nlimits = { cpus = 4, processes = 5, disk = '1kB' }").unwrap();
    let time = Some(Duration::from_secs(60));
    let limits = Limits { cpus: Some(2.0), processes: Some(5), disk: Some(1000), time, ..Limits::default() };
    assert_eq!(capped.limits, limits);
    assert_eq!(ceiling(system).limits().time, time);
    assert_eq!((capped.filesystem.hide.len(), capped.audit.opens), (2, true));
}

#[test]
fn both_must_allow_a_request_in_the_grading_room_too() {
    let system = "network.allow = [{ host = '*.a.test', methods = ['GET'] }]
network.deny = [{ host = 'x.a.test', paths = ['/no/**'] }]";
    let user = "network.allow = [{ host = '*.a.test' }, { host = 'b.test' }]
network.registry = [{ kind = 'maven', url = 'https://c.test' }]";
    let capped = under(system, user).unwrap();
    check(&capped, &[("GET https://x.a.test/", "allow"), ("GET https://d.test/", "no_rule")]);
    for (line, rule) in
        [("POST https://x.a.test/", ":2"), ("GET https://x.a.test/no", ":3"), ("GET https://b.test/", "")]
    {
        check(&policy(user), &[(line, "allow")]);
        let Decision::Deny(denial) = decide(&capped, line) else { panic!("{line}") };
        assert_eq!((denial.reason, denial.rule), (Reason::SystemPolicy, Some(format!("{FILE}{rule}"))));
    }
    for (host, expected) in [("x.a.test", "allow"), ("b.test", "system_policy")] {
        assert_eq!(outcome(capped.decide_connection(&Host::parse(host).unwrap(), 443)), expected);
    }
    check(&capped.registries_only(), &[("GET https://c.test/x", "system_policy")]);
}

#[test]
fn an_upstream_must_be_the_ceilings_own() {
    let rule = |extra: &str| format!("[[network.allow]]\nhost = 'a.test'\n{extra}\n");
    let (direct, one, two) = (rule(""), rule("upstream = '10.0.0.1:1'"), rule("upstream = '10.0.0.2:1'"));
    let line = "GET https://a.test/x";
    check(&policy(&one), &[(line, "allow")]);
    check(&under(&direct, &one).unwrap(), &[(line, "system_policy")]);
    check(&under(&two, &one).unwrap(), &[(line, "system_policy")]);
    for (system, user) in [(&format!("{one}{two}"), &one), (&one, &direct)] {
        assert_eq!(grant(&under(system, user).unwrap(), line).upstream.unwrap().to_string(), "10.0.0.1:1");
    }
    let mixed = under(&direct, &format!("{direct}{one}paths = ['/x']")).unwrap();
    check(&mixed, &[(line, "system_policy"), ("GET https://a.test/y", "allow")]);
    assert_eq!(outcome(mixed.decide_connection(&Host::parse("a.test").unwrap(), 443)), "allow");
}

#[test]
fn an_address_must_pass_the_ceilings_rule_too() {
    let (exact, line) = ("network.allow = [{ host = 'x.a.test' }]", "GET https://x.a.test/");
    assert_eq!(address(&under(exact, exact).unwrap(), line, "10.0.0.1"), Ok(()));
    assert_eq!(address(&under(WIDE, exact).unwrap(), line, "10.0.0.1"), Err(Reason::SystemPolicy));
    assert_eq!(address(&under(WIDE, exact).unwrap(), line, "8.8.8.8"), Ok(()));
}

#[test]
fn a_registry_with_no_url_permits_only_its_like_and_only_at_a_public_address() {
    let open = "[[network.registry]]\nkind = 'maven'\n";
    let named = format!("{open}url = 'https://mirror.test/m2'\n");
    let (line, denied) = ("GET https://mirror.test/m2/x", "GET https://mirror.test/m2/g/a/1/a-1.jar");
    check(&under(open, open).unwrap(), &[(line, "allow"), (denied, "allow")]);
    check(&under(open, &named).unwrap(), &[(line, "system_policy")]);
    assert_eq!(address(&under(open, open).unwrap(), line, "10.0.0.1"), Err(Reason::SystemPolicy));
    assert_eq!(address(&under(&format!("{named}{open}"), open).unwrap(), line, "10.0.0.1"), Ok(()));
    let denying = format!("{named}{open}deny_packages = ['g:a']");
    for user in [open, &named] {
        check(&under(&denying, user).unwrap(), &[(line, "allow"), (denied, "system_policy")]);
    }
}

#[test]
fn the_system_table_says_what_may_be_given_up() {
    assert!(ceiling("").allows_in_place() && !ceiling("").allows_without("landlock"));
    let strict = ceiling("[system]\nin_place = false\nwithout = ['landlock']");
    assert!(
        !strict.allows_in_place() && strict.allows_without("landlock") && !strict.allows_without("seccomp")
    );
    for body in ["[system]\ninplace = false", "[leak]\nanswer = []"] {
        assert!(Ceiling::parse(FILE, &format!("version = 1\n{body}")).is_err(), "{body}");
    }
}

#[test]
fn a_user_cannot_weaken_the_administrators_guard_on_the_answer() {
    let apply = |ceiling: &str, asked: &str| {
        let mut asked = Policy::parse("p.toml", &format!("version = 1\n[leak]\n{asked}")).unwrap();
        let ceiling = Ceiling::parse(FILE, &format!("version = 1\n[leak]\n{ceiling}")).unwrap();
        ceiling.apply(&mut asked).map(|()| asked.leak)
    };
    let (mark, ignore, answers) =
        ("uninspectable = 'mark'", "ignore = ['a.py']", "answers = ['/srv/answers']");
    assert!(apply("", mark).unwrap().passes_unread());
    assert!(!apply(mark, "").unwrap().passes_unread());
    assert!(apply("uninspectable = 'refuse'", "").unwrap().refuses_all_unread());
    assert!(apply("uninspectable = 'refuse'", mark).is_err());
    assert_eq!(apply(answers, "").unwrap().answers, [std::path::Path::new("/srv/answers")]);
    assert!(apply("", ignore).is_ok() && apply(&format!("{answers}\n{ignore}"), ignore).is_ok());
    assert!(apply(answers, ignore).is_err());
}
