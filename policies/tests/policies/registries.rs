use examroom_policies::{Decision, Host, Policy, RegistryUrl, UrlPath};

use crate::{check, decide, flags, outcome, policy};

fn maven(more: &str) -> Policy {
    policy(&format!("[[network.registry]]\nkind = 'maven'\nurl = 'https://repo.test/m2/'\n{more}"))
}

#[test]
fn a_registry_allows_reads_under_its_url_only() {
    check(
        &maven(""),
        &[
            ("GET https://repo.test/m2/g/a/1/a-1.jar", "allow"),
            ("HEAD https://repo.test/m2/", "allow"),
            ("PUT https://repo.test/m2/g/a/1/a-1.jar", "registry_read_only"),
            ("GET https://repo.test/m2x/a", "path_not_allowed"),
            ("GET https://repo.test/m2/../a", "path_not_allowed"),
            ("GET http://repo.test/m2/a", "port_not_allowed"),
            ("GET http://repo.test:443/m2/a", "port_not_allowed"),
            ("GET https://other.test/m2/a", "no_rule"),
        ],
    );
}

#[test]
fn a_registry_matches_nothing_until_it_has_a_url() {
    let mut policy = Policy::load(&["java".into()], &[]).unwrap();
    check(&policy, &[("GET https://repo.test/a", "no_rule")]);
    policy.network.registries[0].url = Some(RegistryUrl::parse("https://repo.test").unwrap());
    policy.merge(flags(&["repo.test"]));
    let Decision::Allow(grant) = decide(&policy, "GET https://repo.test/a") else { panic!() };
    assert_eq!((grant.rule, grant.registry), ("preset java", policy.network.registries.first()));
}

#[test]
fn urls_are_canonical_and_hold_nothing_but_a_place() {
    let url = RegistryUrl::parse("HTTPS://Repo.test.:443/a/../m2//").unwrap();
    assert_eq!((url.to_string().as_str(), url.prefix(), url.port()), ("https://repo.test/m2", "/m2", 443));
    assert_eq!(RegistryUrl::parse("http://[::1]:8080").unwrap().to_string(), "http://[::1]:8080");
    for bad in
        ["repo.test", "file:///m2", "https://u:p@repo.test", "https://repo.test/?a", "https://repo.test#a"]
    {
        assert!(RegistryUrl::parse(bad).is_err(), "{bad}");
    }
}

#[test]
fn only_the_files_of_a_release_are_immutable() {
    let policy = maven("");
    let package = |path: &str| policy.network.registries[0].package(&UrlPath::parse(path).unwrap());
    for (file, version, immutable) in [
        ("1.0/lib-1.0.jar", Some("1.0"), true),
        ("1.0/lib-1.0-sources.jar.sha1", Some("1.0"), true),
        ("5.RELEASE/lib-5.RELEASE.pom", Some("5.RELEASE"), true),
        ("maven-metadata.xml", None, false),
        ("maven-metadata.xml.sha1", None, false),
        ("2-SNAPSHOT/maven-metadata.xml", Some("2-SNAPSHOT"), false),
        ("2-SNAPSHOT/lib-2-SNAPSHOT.jar", Some("2-SNAPSHOT"), false),
        ("2-SNAPSHOT/lib-2-20240101.101010-1.jar", Some("2-SNAPSHOT"), false),
        ("LATEST/lib-LATEST.jar", Some("LATEST"), false),
    ] {
        let found = package(&format!("/m2/org/acme/lib/{file}")).unwrap();
        assert_eq!(
            (&*found.name, found.version.as_deref(), found.immutable),
            ("org.acme:lib", version, immutable)
        );
    }
    let others = "/m2/g/a/1/ /m2/g/a/1 /m2/g/a/1/index.html /m2/g/a/1/a-10.jar /m2/g/a/1/a-1.jar/ \
                  /m2/g/a/1/a-1.jar;x /m2/a/1/a-1.jar /m2 /x/g/a/1/a-1.jar";
    for path in others.split(' ') {
        assert_eq!(package(path), None, "{path}");
    }
}

#[test]
fn a_denied_package_is_denied_in_every_spelling_whatever_else_allows_it() {
    let mut guarded = maven("deny_packages = ['org.acme:lib', 'com.Secret:*']");
    guarded.merge(flags(&["repo.test"]));
    let denied = "org/acme/lib/2/lib-2.jar org/acme/lib/maven-metadata.xml org/acme/lib/ org/acme/lib/2 \
                  org//acme/lib/2/lib-2.jar org%2facme/lib;x/2/lib-2.jar ORG/acme/Lib/2/Lib-2.jar \
                  com/secret/any/1/any-1.pom com/secret/";
    for path in denied.split(' ') {
        check(&maven(""), &[(&format!("GET https://repo.test/m2/{path}"), "allow")]);
        for scheme in ["https", "http"] {
            check(&guarded, &[(&format!("GET {scheme}://repo.test/m2/{path}"), "package_denied")]);
        }
    }
    for path in
        ["org/acme/lib-api/2/lib-api-2.jar", "org/acme/lib/sub/1/sub-1.jar", "com/secrets/a/1/a-1.jar"]
    {
        check(&guarded, &[(&format!("GET https://repo.test/m2/{path}"), "allow")]);
    }
}

#[test]
fn the_grading_policy_keeps_registries_and_denials_only() {
    let mut agent = maven("[[network.deny]]\nhost = 'repo.test'\npaths = ['/m2/x/**']\n[limits]\ncpus = 2");
    agent.merge(flags(&["a.test"]));
    check(&agent, &[("GET https://a.test/", "allow")]);
    let grading = agent.registries_only();
    check(
        &grading,
        &[
            ("GET https://a.test/", "no_rule"),
            ("GET https://repo.test/m2/y", "allow"),
            ("GET https://repo.test/m2/x/1", "deny_rule"),
        ],
    );
    assert_eq!(outcome(grading.decide_connection(&Host::parse("repo.test").unwrap(), 443)), "allow");
    assert_eq!(grading.limits.cpus, Some(2.0));
}
