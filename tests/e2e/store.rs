//! Maven registry rules and the package store.

use serde_json::json;

use crate::kit::{Desk, Origin, Reply, Task, assert_has};

const URL: &str = "https://repo.test/maven2";
const JAR: &str = "/test/acme/lib/1.0/lib-1.0.jar";

fn with_registry(more: &str) -> (Desk, Origin) {
    let desk = Desk::new().with_tools(&["curl"]).with_authority();
    let origin = desk.https("repo.test", Reply::always("content"));
    (desk.with_policy(&(origin.registry(URL) + more)), origin)
}

#[test]
fn a_later_room_does_not_download_a_release_again() {
    let (desk, origin) = with_registry("");
    let script = format!("curl -f {URL}{JAR} {URL}/test/acme/lib/maven-metadata.xml");
    let downloads = |file| origin.requests().iter().filter(|request| request.ends_with(file)).count();
    for _ in 0..2 {
        assert_eq!(desk.room(&[], &script).ok().stdout, "content".repeat(2));
    }
    assert_eq!((downloads(JAR), downloads("maven-metadata.xml")), (1, 2));
    desk.latest().assert_logged(json!({"kind": "http", "package": "test.acme:lib", "cached": true}));

    desk.room(&["--store", "../another-store"], &script).ok();
    assert_eq!(downloads(JAR), 2);
}

#[test]
fn offline_serves_the_store_and_opens_no_connection() {
    let (desk, origin) = with_registry("");
    let other = Origin::http(Reply::always("reached"));
    let desk = desk.with_policy(&other.rule("other.test"));
    let script = format!("curl {URL}{JAR} http://other.test/");
    desk.room(&["--offline"], &script).ok().prints("offline_miss").prints("test.acme:lib");
    assert_eq!((origin.connections(), other.connections()), (0, 0));

    desk.room(&[], &script).ok().prints("contentreached");
    desk.room(&["--offline"], &script).ok().prints("contentRefused by examroom (offline");
    assert_eq!((origin.connections(), other.connections()), (1, 1));
}

#[test]
fn a_registry_allows_only_reads_under_its_url() {
    let (desk, origin) = with_registry("");
    desk.room(&[], &format!("curl -X PUT -d data {URL}{JAR}; curl https://repo.test/search"))
        .ok()
        .prints("registry_read_only")
        .prints("path_not_allowed");
    assert_eq!(origin.connections(), 0);
}

#[test]
fn a_denied_package_is_refused_even_when_it_is_stored() {
    let (desk, origin) = with_registry("");
    let script = format!("curl {URL}{JAR}");
    desk.room(&[], &script).ok().prints("content");
    let deny = desk.policy(&(origin.registry(URL) + "deny_packages = ['test.acme:lib']"));
    desk.room(&["--policy", &deny], &script).ok().prints("package_denied");
}

#[test]
fn the_grading_room_has_the_registry_rules_only() {
    let (desk, _origin) = with_registry("");
    let docs = Origin::http(Reply::always("guide"));
    let desk = desk.with_policy(&docs.rule("docs.test"));
    let fetch = format!("curl -s {URL}{JAR} http://docs.test/");
    let task = desk.task("task").tests(&format!("{fetch}; {}", Task::JUDGE));
    let trial = desk.attempt(&task.dir, &format!("{fetch}; {}", Task::SOLVE));

    trial.assert_outcome("passed");
    assert_has(&trial.text("agent/terminal.log"), "contentguide");
    assert_has(&trial.text("verifier/test-stdout.txt"), "contentRefused by examroom");
    assert_eq!(docs.requests(), ["GET /"]);
    trial.assert_logged(json!({"kind": "http", "room": "grading", "host": "docs.test", "decision": "deny"}));
    trial.assert_logged(json!({"kind": "http", "room": "grading", "host": "repo.test", "cached": true}));
}
