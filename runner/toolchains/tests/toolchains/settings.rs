use crate::Machine;

const BUILT_IN: &str = "https://built-in.test/m2";

fn repositories(url: &str) -> String {
    format!("<repositories><repository><id>central</id><url>{url}</url></repository></repositories>")
}

fn mirror(id: &str, of: &str, url: &str) -> String {
    format!("<mirrors><mirror><id>{id}</id><mirrorOf>{of}</mirrorOf><url>{url}</url></mirror></mirrors>")
}

fn profile(activation: &str, url: &str) -> String {
    format!("<profiles><profile><id>p</id>{activation}{}</profile></profiles>", repositories(url))
}

const BY_DEFAULT: &str = "<activation><activeByDefault>true</activeByDefault></activation>";
const BLOCKER: &str = "<mirrors><mirror><id>no-http</id><mirrorOf>external:http:*</mirrorOf>\
                       <url>http://0.0.0.0/</url><blocked>true</blocked></mirror></mirrors>";

fn central(user: &str, global: &str) -> Result<String, String> {
    let mut machine = Machine::new();
    machine.set("MIRROR", "from-env.test");
    machine.maven("opt/m", "3.9.9");
    let pom = format!("<project>{}</project>", repositories(BUILT_IN));
    machine.jar("opt/m/lib/maven-model-builder-3.9.9.jar", "org/apache/maven/model/pom-4.0.0.xml", &pom);
    for (file, body) in [("home/.m2/settings.xml", user), ("opt/m/conf/settings.xml", global)] {
        machine.write(
            file,
            &format!("\u{feff}<?xml version='1.0'?><settings xmlns='urn:any'>{body}</settings>"),
        );
    }
    machine.search.maven_repository(&machine.find("maven").unwrap()).map_err(|error| error.to_string())
}

#[test]
fn mirror_of_is_read_as_maven_reads_it() {
    for of in ["*", "central", "external:*", "other,central", "*,!other", "central,!central"] {
        assert_eq!(central(&mirror("m", of, "https://m.test"), BLOCKER).unwrap(), "https://m.test", "{of}");
    }
    for of in ["other", "*,!central", "!central,*", "external:http:*", "central-2", ""] {
        assert_eq!(central(&mirror("m", of, "https://m.test"), BLOCKER).unwrap(), BUILT_IN, "{of}");
    }
}

#[test]
fn an_exact_mirror_wins_and_then_the_users() {
    let user = mirror("u", "*", "https://user.test");
    assert_eq!(central(&user, &mirror("g", "*", "https://global.test")).unwrap(), "https://user.test");
    assert_eq!(
        central(&user, &mirror("g", "central", "https://global.test")).unwrap(),
        "https://global.test"
    );
    assert_eq!(central(&user, &mirror("u", "central", "https://global.test")).unwrap(), "https://user.test");
}

#[test]
fn only_an_active_profile_counts_and_a_mirror_still_covers_it() {
    let listed = "<activeProfiles><activeProfile> p </activeProfile></activeProfiles>";
    assert_eq!(central(&profile("", "https://p.test"), "").unwrap(), BUILT_IN);
    assert_eq!(central(listed, &profile("", "https://p.test")).unwrap(), "https://p.test");
    let external = mirror("m", "external:*", "https://m.test");
    assert_eq!(central(&profile(BY_DEFAULT, "https://p.test"), &external).unwrap(), "https://m.test");
    assert_eq!(central(&profile(BY_DEFAULT, "http://localhost:1"), &external).unwrap(), "http://localhost:1");
}

#[test]
fn variables_comments_and_spaces_are_resolved() {
    let url = "\n  <!-- ours --> https://${env.MIRROR}/m2\n";
    assert_eq!(central(&mirror("m", "*", url), "").unwrap(), "https://from-env.test/m2");
}

#[test]
fn settings_that_give_no_usable_url_name_the_policy_key() {
    assert_eq!(central(&profile(BY_DEFAULT, "http://p.test"), "").unwrap(), "http://p.test");
    for (user, problem) in [
        (profile(BY_DEFAULT, "http://p.test"), "\"no-http\" blocks"),
        (mirror("m", "*", "https://${env.UNSET}/m2"), "\"env.UNSET\", which is not set"),
        (mirror("m", "*", "file:///m2"), "no https or http URL"),
        (mirror("m", "*", "https://me:hunter2@m.test"), "a password"),
        ("<mirrors>".into(), "settings.xml is not XML"),
    ] {
        let error = central(&user, BLOCKER).unwrap_err();
        assert!(
            error.contains(problem) && error.contains("set `url`") && !error.contains("hunter2"),
            "{error}"
        );
    }
    let bare = Machine::new();
    bare.maven("opt/m", "3.9.9");
    let error = bare.search.maven_repository(&bare.find("maven").unwrap()).unwrap_err().to_string();
    assert!(error.contains("no built-in POM") && error.contains("set `url`"), "{error}");
}
