//! `examroom grade` and `examroom validate`.

use std::path::Path;

use serde_json::Value;

use crate::kit::{Desk, Invoke, Ran, Task, read};

fn patch(from: &str, to: &str) -> String {
    format!("--- a/answer.txt\n+++ b/answer.txt\n@@ -1 +1 @@\n-{from}\n+{to}\n")
}

fn grade(desk: &Desk, patch: &str, flags: &[&str]) -> Ran {
    let (task, file) = (desk.task("task").dir, desk.write("work.patch", patch));
    desk.examroom(&[&["grade", "--task", &task, "--patch", &file], flags].concat())
}

#[test]
fn a_failing_patch_is_status_1_only_with_require_pass() {
    let desk = Desk::new();
    grade(&desk, &patch("wrong", "right"), &["--require-pass"]).ok().prints("reward 1.0, passed");
    grade(&desk, &patch("wrong", "other"), &[]).ok().prints("reward 0.0, failed: low_reward");
    grade(&desk, &patch("wrong", "other"), &["--require-pass"]).exits(1);
    grade(&desk, "", &[]).ok().prints("empty_patch");
}

#[test]
fn output_gets_the_result() {
    let desk = Desk::new();
    grade(&desk, &patch("wrong", "right"), &["--output", "verdict.json"]).ok();
    let verdict: Value = serde_json::from_str(&read(desk.path("project/verdict.json"))).unwrap();
    assert_eq!(verdict["reward"], 1.0);
    assert_eq!(verdict, desk.latest().result());
}

#[test]
fn a_candidate_tree_and_a_trials_patch_get_the_trials_verdict() {
    let desk = Desk::new();
    let task = desk.task("task").dir;
    let trial = desk.attempt(&task, Task::SOLVE);
    let frozen = trial.path.join("agent/patch.diff").display().to_string();
    desk.write("project/candidate/answer.txt", "right\n");
    for work in [["--patch", &frozen], ["--candidate", "candidate"]] {
        desk.examroom(&["grade", "--task", &task, work[0], work[1], "--require-pass"]).ok();
        assert_eq!(desk.latest().result()["patch"]["sha256"], trial.result()["patch"]["sha256"]);
    }
    desk.examroom(&["grade", "--task", &task, "--candidate", "missing"]).exits(2).complains("not a folder");
}

#[test]
fn a_broken_patch_is_bad_input() {
    let desk = Desk::new();
    let good = patch("wrong", "right");
    let create = |path: &str| format!("--- /dev/null\n+++ b/{path}\n@@ -0,0 +1 @@\n+text\n");
    for (patch, complaint) in [
        ("Here is my fix.\n".into(), "bad patch"),
        (good.replace("+right\n", ""), "bad patch at line"),
        (patch("stale", "right"), "does not fit"),
        (create("../../../../../../escaped"), "is refused"),
        (create(".git/hooks/pre-commit"), "is refused"),
    ] {
        grade(&desk, &patch, &[]).exits(2).complains(complaint);
    }
    assert!(!Path::new(&desk.path("escaped")).exists());
    grade(&desk, &create("allowed"), &[]).ok();
    let task = desk.task("task").dir;
    desk.examroom(&["grade", "--task", &task, "--patch", "missing.patch"])
        .exits(2)
        .complains("missing.patch");
}

#[test]
fn a_task_is_valid_when_its_reference_passes_and_its_controls_fail() {
    let desk = Desk::new();
    let task = desk.task("task").file("controls/near-miss.patch", &patch("wrong", "rightish"));
    let ran = desk.examroom(&["validate", &task.dir]).ok().prints("task is valid");
    ["base", "reference", "control nop", "control near-miss.patch"]
        .iter()
        .fold(ran, |ran, subject| ran.prints(&format!("ok   task: {subject}:")));
}

#[test]
fn each_flaw_of_a_task_is_named() {
    let desk = Desk::new();
    let flawed = [
        (desk.task("lax").tests("echo 1 > /logs/verifier/reward.txt"), "lax: base"),
        (desk.task("silent").tests("true"), "silent: base"),
        (desk.task("unsolved").solution("touch other"), "unsolved: reference"),
        (desk.task("open").without("solution/solve.sh"), "open: reference"),
        (desk.task("fooled").file("controls/a.patch", &patch("wrong", "right")), "fooled: control a.patch"),
        (desk.task("stale").file("controls/a.patch", &patch("gone", "other")), "stale: control a.patch"),
    ];
    for (task, finding) in flawed {
        desk.examroom(&["validate", &task.dir])
            .exits(1)
            .prints(&format!("BAD  {finding}"))
            .prints("not valid");
    }
    desk.task("valid");
    desk.examroom(&["validate", "../tasks"]).exits(1).prints("valid is valid").prints("lax is not valid");
}

#[test]
fn a_patch_may_come_through_a_pipe() {
    let desk = Desk::new();
    let (task, file) = (desk.task("task").dir, desk.write("work.patch", patch("wrong", "right")));
    let piped = ["sh", "-c", r#"cat "$0" | "$@""#, &file];
    desk.command_under(&piped, &["grade", "--task", &task, "--patch", "/dev/stdin", "--require-pass"])
        .run()
        .ok();
}

#[test]
fn a_task_whose_files_are_read_only_can_be_solved() {
    let desk = Desk::new();
    let task = desk.task("task").dir;
    desk.host(&format!("chmod -R a-w {task}/environment")).ok();
    desk.examroom(&["eval", &task, "--agent", "oracle"]).ok().prints("1 passed");
    desk.host(&format!("chmod -R u+w {task}")).ok();
}
