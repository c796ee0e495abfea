use std::fs;

use super::{INDEX, URL, with_no_link, with_repository};
use crate::kit::{Desk, Task};

#[test]
fn a_regrade_sees_the_registry_as_the_trial_did_and_keeps_the_earlier_verdict() {
    let (desk, _origin) = with_repository();
    let publish = |newest: &str| desk.write(&format!("site/m2{INDEX}"), newest);
    let task = desk
        .task("task")
        .tests(&format!("curl -s {URL}{INDEX} | grep -q 1.0 || rm answer.txt; {}", Task::JUDGE));
    publish("1.0");
    desk.attempt(&task.dir, Task::SOLVE).assert_outcome("passed");
    publish("2.0");
    desk.attempt(&task.dir, Task::SOLVE).assert_outcome("failed: low_reward");

    desk.examroom(&["regrade", "bundles", "--require-same", "--out", "../again"]).ok().prints("2 the same");
    with_no_link(&desk, &["regrade", "../again", "--require-same", "--offline"]).ok().prints("2 the same");
    desk.examroom(&["regrade", "bundles", "--require-same", "--store", "../empty"])
        .exits(1)
        .prints("1 changed");
    desk.examroom(&["audit", "verify", "bundles", "../again"]).ok();
}

#[test]
fn a_changed_task_is_used_only_if_it_is_named() {
    let desk = Desk::new();
    let task = desk.task("task");
    let first = desk.attempt(&task.dir, Task::SOLVE);
    let task = task.tests("echo 0.5 > /logs/verifier/reward.txt");
    desk.examroom(&["regrade", "bundles"]).exits(2).complains("has moved or changed; name it with --task");
    desk.examroom(&["regrade", "bundles", "--task", &desk.task("other").dir])
        .exits(2)
        .complains("no --task is called");

    desk.examroom(&["regrade", "bundles", "--task", &task.dir]).ok().complains("another version of the task");
    let (earlier, later) = (first.result(), desk.latest().result());
    assert_eq!([&earlier["reward"], &later["regrades"]["reward"], &later["reward"]], [1.0, 1.0, 0.5]);
    assert_eq!(later["regrades"]["id"], earlier["id"]);
}

#[test]
fn only_a_trials_own_patch_is_regraded() {
    let desk = Desk::new();
    desk.room(&[], "touch file").ok();
    desk.examroom(&["regrade", "latest"]).exits(2).complains("it is no trial of a task");

    desk.attempt(&desk.task("task").dir, "echo other > answer.txt");
    let patch = desk.path("project/bundles/task/trajectories/none/command/run_1/agent/patch.diff");
    fs::write(&patch, desk.latest().patch().replace("other", "right")).unwrap();
    desk.examroom(&["regrade", "bundles"]).exits(2).complains("is not the patch that was frozen");
}

#[test]
fn trials_with_nothing_to_grade_are_named_and_do_not_hold_up_the_rest() {
    let desk = Desk::new();
    let task = desk.task("task");
    desk.attempt(&task.dir, "truncate -s 1T huge").assert_outcome("failed: bad_patch");
    desk.write("project/bundles/task/trajectories/none/command/run_2/audit.jsonl", "");
    desk.examroom(&["regrade", "bundles"]).exits(2).complains("no finished trial with a patch");

    desk.attempt(&task.dir, Task::SOLVE).assert_outcome("passed");
    desk.examroom(&["regrade", "bundles", "--require-same"])
        .ok()
        .prints("1 the same, 0 changed, 0 errors, 2 left out")
        .complains("run_1: no patch was frozen")
        .complains("run_2: it did not finish");
}
