//! Rooms on a kernel of their own.

use serde_json::json;

use super::{boxed, leftovers, oracle};
use crate::kit::{Desk, Origin, Reply, assert_lacks, read};

const GVISOR: [&str; 6] = ["--backend", "docker", "--runtime", "runsc", "--without", "landlock,watcher"];

#[test]
#[ignore = "needs tests/engines"]
fn gvisor_has_the_same_proxy_and_freeze() {
    let origin = Origin::http(Reply::always("hello"));
    let desk = Desk::new().with_policy(&origin.rule("a.test"));
    let script = "uname -r; curl -fsS a.test > got; ! curl -fsS b.test; grep CapEff /proc/self/status";
    let ran = desk.room(&GVISOR, script).ok().prints("CapEff:\t0000000000000000");
    assert_lacks(&ran.stdout, read("/proc/sys/kernel/osrelease").trim());
    let run = desk.latest();
    assert_eq!(run.changed(), ["got"]);
    run.assert_logged(json!({ "kind": "http", "host": "a.test", "decision": "allow" }));
    run.assert_logged(json!({ "kind": "http", "host": "b.test", "decision": "deny" }));

    desk.room(&GVISOR[..4], "true").exits(125).complains("--without landlock,watcher");
    let limited =
        |limit: &str, script| desk.room(&[&GVISOR[..], &["--policy", &desk.policy(limit)]].concat(), script);
    limited("limits.processes = 9", "true").exits(125).complains("limit processes");
    limited("limits.time = \"1s\"", "sleep 600").exits(124);
    assert_eq!(limited("limits.output = \"1KiB\"", "yes").exits(137).stdout.len(), 1024);
    assert_eq!(leftovers(&desk, "docker"), [""; 0]);
}

#[test]
#[ignore = "needs tests/engines"]
fn gvisor_runs_a_task_that_changes_its_image() {
    let desk = Desk::new();
    let task = boxed(&desk, "")
        .file("task.toml", "environment.storage_mb = 100")
        .solution("echo right > answer.txt; ln answer.txt /same; rm /bin/vi");
    oracle(&desk, &task, &GVISOR).ok();
    desk.latest().assert_outcome("passed");
    assert_eq!(desk.examroom(&["diff"]).ok().stdout, "M /app/answer.txt\nD /bin/vi\nA /same\n");
}
