//! What is special to each kind of registry, and what a registry withholds.

use examroom_policies::{
    Ceiling, Decision, Host, OwnPackage, Policy, Reason, RegistryKind, RegistryUrl, Request, UrlPath,
};

use crate::{check, decide, flags, outcome, policy};

fn rule(kind: &str, more: &str) -> String {
    format!("[[network.registry]]\nkind = '{kind}'\nurl = 'https://r.test/x'\n{more}\n")
}

fn owning(kind: RegistryKind, more: &str, name: &str, version: Option<&str>) -> Policy {
    let mut policy = policy(&rule(kind.as_str(), more));
    policy.network.withhold(&[OwnPackage { kind, name: name.into(), version: version.map(Into::into) }]);
    policy
}

/// Judges a file that the first registry listed.
fn listed<'a>(policy: &'a Policy, host: &str) -> Decision<'a> {
    let (host, path) = (Host::parse(host).unwrap(), UrlPath::parse("/a-1.tar.gz").unwrap());
    let request = Request { host: &host, port: 443, tls: true, method: "GET", path: &path };
    policy.network.decide_listed(&policy.network.registries[0], &request)
}

#[test]
fn each_protocol_names_its_packages_and_has_no_other_paths() {
    for (kind, path, expected) in [
        ("pypi", "Zope.Interface/", "zope-interface"),
        ("npm", "@s%2fa", "@s/a"),
        ("npm", "@s/a/-/a-1.0.0-rc.1.tgz", "@s/a 1.0.0-rc.1"),
        ("npm", "a/1.0.0", "a 1.0.0"),
        ("cargo", "3/a/a_b", "a_b"),
        ("go", "x.test/%21ab/@v/v1.0.0-%21r%21c.zip", "x.test/Ab v1.0.0-RC"),
        ("go", "sumdb/s.test/lookup/x.test/a@v1.0.0", "x.test/a v1.0.0"),
        ("apt", "pool/main/g/gcc/g%2b%2b_12.2-3%7ebpo_amd64.deb", "g++ 12.2-3~bpo"),
        ("apt", "pool/main/a/a/a_1.0.orig.tar.gz", "a 1.0"),
        ("conda", "linux-64/a-b-1%212.0-h_0.tar.bz2", "a-b 1!2.0"),
    ] {
        let policy = policy(&rule(kind, ""));
        let package =
            policy.network.registries[0].package(&UrlPath::parse(&format!("/x/{path}")).unwrap()).unwrap();
        assert_eq!(
            [Some(package.name), package.version].into_iter().flatten().collect::<Vec<_>>().join(" "),
            expected
        );
        check(&policy, &[(&format!("HEAD https://r.test/x/{path}"), "allow")]);
        check(&policy, &[(&format!("PUT https://r.test/x/{path}"), "registry_read_only")]);
    }
    for (kind, paths) in [
        ("pypi", " a/json a%2fb/ a//"),
        ("npm", "-/v1/search -/all _all_docs a/-/b-1.0.0.tgz a/-/a-1.0.0.tgz;x"),
        ("cargo", "api/v1/crates 1/ab info/refs"),
        (
            "go",
            "x.test/a cached-only/x.test/a/@v/v1.0.0.zip x.test/a/@v/main.zip sumdb/s.test/tile/8/data/001",
        ),
        ("apt", "pool/main/ ls-lR.gz"),
        ("conda", "channeldata.json linux-64/ linux-64/shards/ab.msgpack.zst"),
    ] {
        for path in paths.split(' ') {
            check(&policy(&rule(kind, "")), &[(&format!("GET https://r.test/x/{path}"), "path_not_allowed")]);
        }
    }
}

#[test]
fn a_name_is_denied_as_its_registry_spells_it() {
    for (kind, name, denied, other) in [
        ("pypi", "Acme_Widgets", "acme..WIDGETS/", "acmewidgets/"),
        ("npm", "@acme/*", "@ACME%2Fa/-/a-1.0.0.tgz", "acme"),
        ("cargo", "a-bc", "a_/bc/a_bc", "a-/bc/a-bcd"),
        ("go", "x.test/Ab", "x.test/a!b/@latest", "x.test/ab/c/@latest"),
        ("apt", "liba*", "pool/l/liba2_1_all.deb", "pool/l/libb_1_all.deb"),
        ("conda", "a>1.9", "noarch/A-1.10-0.conda", "noarch/a-1.9.0-0.conda"),
        ("maven", "g:a>1.0", "g/a/1.0.1/a-1.0.1.jar", "g/a/maven-metadata.xml"),
    ] {
        let (denied, other) =
            (format!("GET https://r.test/x/{denied}"), format!("GET https://r.test/x/{other}"));
        check(&policy(&rule(kind, "")), &[(&denied, "allow")]);
        let guarded = policy(&rule(kind, &format!("deny_packages = ['{name}']")));
        check(&guarded, &[(&denied, "package_denied"), (&other, "allow")]);
    }
}

#[test]
fn own_releases_are_kept_up_to_the_base_in_each_registrys_order() {
    use RegistryKind::{Apt, Conda, Go, Maven, Npm, Pypi};
    for (kind, base, earlier, later) in [
        (Maven, "1.9", "1.9.0 1.9.Final 1.9-rc1 1.8-sp1", "1.10 1.9.1 1.9-sp1 LATEST r10"),
        (Maven, "1.1-SNAPSHOT", "1.0 1.0.9 1.0-SNAPSHOT", "1.1 1.1.0-M1 1.1-SNAPSHOT 2"),
        (Maven, "2.0-beta-3-SNAPSHOT", "2.0-beta-2", "2.0-beta-3"),
        (Pypi, "1.0", "1.0.0 1.0rc1 0.9", "1.0.post1 1!0.1 1.0+local x"),
        (Npm, "1.0.0-rc.2", "1.0.0-RC.1 1.0.0-rc.2+b", "1.0.0-rc.10 1.0.0 v0.1.0"),
        (
            Go,
            "v1.2.0",
            "v1.1.0 v1.2.0",
            "v1.10.0 main v0.0.0-20240101000000-0123456789ab v0.0.0-20240101000000-0123456",
        ),
        (Apt, "1.2", "1.2-5 1.2+dfsg-1 1.2~rc1-1", "1.2+git2024-1 1.10-1"),
        (Conda, "1.2", "1.2.0 1.2rc1", "1.2.post1 1.10 1!0.1"),
    ] {
        let network = owning(kind, "", "g:a", Some(base)).network;
        let filter = network.filter(&network.registries[0]);
        earlier
            .split(' ')
            .for_each(|version| assert_eq!(filter.check_name("g:a", version), Ok(()), "{version}"));
        later.split(' ').for_each(|version| assert!(filter.check_name("g:a", version).is_err(), "{version}"));
        later.split(' ').for_each(|version| assert_eq!(filter.check_name("g:b", version), Ok(())));
    }
}

#[test]
fn an_own_release_is_refused_by_its_name_on_any_host_and_the_operator_can_move_the_bound() {
    let (old, new) = ("GET https://f.test/a-1.0.tar.gz", "GET https://f.test/A-2.0-py3-none-any.whl");
    for (more, version, expected) in [
        ("", Some("1.0"), ["allow", "own_package"]),
        ("", None, ["own_package", "own_package"]),
        ("deny_packages = ['a>2.0']", None, ["allow", "allow"]),
    ] {
        let mut policy = owning(RegistryKind::Pypi, more, "a", version);
        policy.merge(flags(&["f.test"]));
        check(&policy, &[(old, expected[0]), (new, expected[1])]);
    }
}

#[test]
fn as_of_is_the_end_of_its_day_and_the_earliest_one_holds_for_a_preset_too() {
    let mut policy = policy(&format!(
        "extends = ['node']\n{}{}",
        rule("npm", "as_of = '2024-03-01'"),
        rule("npm", "as_of = 2024-06-01T10:00:00+02:00")
    ));
    policy.network.registries[0].url = RegistryUrl::parse("https://public.test").ok();
    for registry in &policy.network.registries {
        let judge = |date: &str| {
            policy.network.filter(registry).check_date(date.parse().ok()).map_err(|it| it.reason)
        };
        assert_eq!(judge("2024-03-01T23:59:59Z"), Ok(()));
        assert_eq!(judge("2024-03-02T00:00:00Z"), Err(Reason::AfterAsOf));
        assert_eq!(judge(""), Err(Reason::DateUnknown));
    }
}

#[test]
fn a_listed_file_has_no_credential_and_no_private_address() {
    let open = policy(&rule("pypi", "upstream = '127.0.0.1:1'"));
    check(&open, &[("GET https://f.test/a-1.tar.gz", "no_rule")]);
    let Decision::Allow(grant) = listed(&open, "f.test") else { panic!() };
    assert_eq!((grant.upstream, grant.inject), (None, None));
    assert_eq!(grant.check_address("93.184.216.34".parse().unwrap()), Ok(()));
    for (host, reason) in [("10.0.0.1", Reason::PrivateAddress), ("169.254.169.254", Reason::MetadataAddress)]
    {
        let Decision::Allow(grant) = listed(&open, host) else { panic!() };
        assert_eq!(grant.check_address(host.parse().unwrap()).unwrap_err().reason, reason);
    }
    assert_eq!(
        outcome(listed(&policy(&(rule("pypi", "") + "[[network.deny]]\nhost = 'f.test'")), "f.test")),
        "deny_rule"
    );
}

#[test]
fn a_ceiling_permits_the_files_of_a_registry_that_it_permits_and_adds_its_date() {
    for (system, expected, is_dated) in [
        (rule("pypi", "as_of = 2020-01-01"), "allow", true),
        (rule("pypi", "") + "[[network.deny]]\nhost = 'f.test'", "system_policy", false),
        ("[[network.allow]]\nhost = 'r.test'".into(), "system_policy", false),
    ] {
        let mut capped = policy(&rule("pypi", ""));
        Ceiling::parse("system", &format!("version = 1\n{system}")).unwrap().apply(&mut capped).unwrap();
        check(&capped, &[("GET https://r.test/x/a/", "allow")]);
        assert_eq!(outcome(listed(&capped, "f.test")), expected);
        assert_eq!(capped.network.filter(&capped.network.registries[0]).is_dated(), is_dated);
    }
}

#[test]
fn an_allow_rule_for_a_registrys_host_keeps_its_upstream_and_its_other_paths() {
    let both =
        policy(&(rule("npm", "") + "[[network.allow]]\nhost = 'r.test'\nupstream = 'mirror.test:443'"));
    let Decision::Allow(grant) = decide(&both, "GET https://r.test/x/a") else { panic!() };
    assert_eq!(
        (grant.registry.is_some(), grant.upstream.unwrap().to_string()),
        (true, "mirror.test:443".into())
    );
    check(&both, &[("GET https://r.test/x/-/v1/search", "allow"), ("PUT https://r.test/x/a", "allow")]);
}

#[test]
fn an_own_release_is_refused_on_an_allowed_host_with_no_registry_rule() {
    use RegistryKind::{Go, Maven, Npm, Pypi};
    for (kind, name, version, path, expected) in [
        (Maven, "g:a", "1.0", "m2/g/a/1.1/a-1.1.jar", "own_package"),
        (Maven, "g:a", "1.0", "m2/g/a/1.1/A-1.1.jar", "own_package"),
        (Maven, "g:a", "1.1-SNAPSHOT", "m2/g/a/1.1-SNAPSHOT/a-1.1-20240101.101010-9.jar", "unlisted"),
        (Maven, "g:a", "1.0", "m2/g/a/1.0/a-1.0.jar", "allow"),
        (Pypi, "a", "1.0", "a-1.1-py3.9.egg", "own_package"),
        (Npm, "core", "1.0.0", "core/-/core-7.0.0.tgz", "own_package"),
        (Npm, "core", "1.0.0", "@other/core/-/core-7.0.0.tgz", "allow"),
        (Go, "x.test/app", "v1.0.0", "go/x.test/app/@v/v1.1.0.zip", "own_package"),
        (Go, "app", "v1.0.0", "go/x.test/app/@v/v1.1.0.zip", "allow"),
    ] {
        let (mut policy, line) = (flags(&["f.test"]), format!("GET https://f.test/{path}"));
        check(&policy, &[(&line, "allow")]);
        policy.network.withhold(&[OwnPackage { kind, name: name.into(), version: Some(version.into()) }]);
        check(&policy, &[(&line, expected)]);
    }
}

#[test]
fn a_registry_cannot_redirect_to_an_own_release() {
    for (version, expected) in [("1", "allow"), ("0.9", "own_package")] {
        assert_eq!(outcome(listed(&owning(RegistryKind::Pypi, "", "a", Some(version)), "f.test")), expected);
    }
}

#[test]
fn a_registry_under_anothers_url_keeps_its_date() {
    let both = policy(&(rule("maven", "as_of = 2020-01-01") + &rule("maven", "").replace("/x", "")));
    for (path, is_dated) in [("x/g/a/1/a-1.jar", true), ("y/g/a/1/a-1.jar", false)] {
        let Decision::Allow(grant) = decide(&both, &format!("GET https://r.test/{path}")) else { panic!() };
        assert_eq!(both.network.filter(grant.registry.unwrap()).is_dated(), is_dated);
    }
}
