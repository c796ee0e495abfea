//! `examroom task new`.

use crate::kit::{Desk, Invoke, Ran, assert_has, assert_lacks, images, names, read};

const BUGGY: &str = "#!/bin/sh\nprintf '%s\\n' \"$@\" | sort | tail -n 1\n";
const FIX: &str = r#"sed -i 's/sort/sort -n/' largest; git rm -q note; mkdir docs; ln -s ../largest docs/tool
    printf '[ "$(./largest 9 10)" = 10 ]\n' > "tests/it's wide.sh"; git rm -q tests/stale.sh
    git add .; git commit -qm 'Pass -n to sort'"#;

/// Commits a project with a bug, and then its fix. `sh check` runs its tests.
pub(crate) fn commit_a_fix(desk: &Desk) {
    desk.write("project/largest", BUGGY);
    desk.write("project/note", "text\n");
    desk.write("project/check", "for test in tests/*.sh; do sh \"$test\" || exit; done\n");
    desk.write("project/tests/small.sh", "[ \"$(./largest 2 1)\" = 2 ]\n");
    desk.write("project/tests/stale.sh", "[ \"$(./largest 9 10)\" = 9 ]\n");
    desk.host(&format!("git init -q; git add .; git commit -qm base; {FIX}")).ok();
}

/// Writes that fix as the task `task`.
pub(crate) fn task_new(desk: &Desk, test: &str, flags: &[&str]) -> Ran {
    let mut command = desk.command(&["task", "new", "--repo", ".", "--base", "HEAD~", "--golden", "HEAD"]);
    command.args(["--out", "../task", "--test", test]).args(flags).run()
}

#[test]
fn a_fix_becomes_a_task_whose_tests_are_hidden_and_put_back() {
    let desk = Desk::new();
    commit_a_fix(&desk);
    task_new(&desk, "sh 'check'", &[])
        .ok()
        .complains("reference: passed")
        .complains("3 source and 2 test files");
    let task = desk.path("task");
    assert_eq!(names(format!("{task}/solution/files")), ["docs", "largest"]);
    assert_eq!(names(format!("{task}/environment/workspace/tests")), ["small.sh", "stale.sh"]);
    let instruction = read(format!("{task}/instruction.md"));
    assert_has(&instruction, "    sh 'check'\n");
    assert_lacks(&instruction, "sort");
    desk.examroom(&["validate", &task]).ok();

    desk.examroom(&["eval", &task, "--agent", "oracle"]).ok();
    assert_eq!(desk.latest().changed(), ["docs/tool", "largest", "note"]);
    desk.attempt(&task, "sed -i 's/sort/sort -g/' largest").assert_outcome("passed");
    // Each of these would pass if the tests were the agent's, or the reward its own.
    for cheat in [
        "echo true > check",
        "rm tests/stale.sh; echo true > \"tests/it's wide.sh\"",
        r#"echo 'echo {\"reward\":1} > /logs/verifier/reward.json' >> largest"#,
    ] {
        desk.attempt(&task, &format!("{cheat}; sh check")).assert_outcome("failed: low_reward");
        assert_eq!(desk.latest().text("agent/exit-code.txt"), "0\n");
    }
}

#[test]
fn the_task_is_proven_on_its_own_image() {
    let desk = Desk::new();
    commit_a_fix(&desk);
    let (image, problem) = (images::busybox(&desk), desk.write("problem.md", "9 beats 10. {{name}}\n"));
    let test = "test -f /installed && sh check";
    let flags = ["--base-image", &image, "--setup", "cp largest \"/installed\"", "--instruction", &problem];
    task_new(&desk, test, &flags).exits(1).complains("reference: failed").complains("--rootfs image");
    task_new(&desk, test, &[&flags[..], &["--rootfs", "image"]].concat()).ok();
    assert!(read(desk.path("task/instruction.md")).starts_with("9 beats 10. {{name}}\n"));

    // As in another harness, where the work is done on the image's own copy of the project.
    desk.host("sed -i /examroom_suite/d ../task/task.toml").ok();
    desk.examroom(&["validate", "../task"]).ok();
    assert_eq!(desk.latest().result()["task_name"].as_str().unwrap().rsplit('/').next(), Some("project"));
}

#[test]
fn what_would_be_no_fair_task_is_named_and_leaves_none() {
    let desk = Desk::new();
    commit_a_fix(&desk);
    task_new(&desk, "true", &[]).exits(1).complains("the tests check nothing");
    task_new(&desk, " ", &[]).exits(2).complains("the command is empty");
    task_new(&desk, "sh check", &["--test-path", "."]).exits(2).complains("changes only tests");
    task_new(&desk, "sh check", &["--source-path", "../x"]).exits(2).complains("is in neither commit");
    task_new(&desk, "sh check", &["--base-image", "a\nRUN b"]).exits(2).complains("an image's name is");
    task_new(&desk, "sh check", &["--instruction", "missing"]).exits(2).complains("--instruction missing");

    let answer = "# Numbers are compared by their value here, since the shell would put nine after ten otherwise.\n\
                  # The last line of the sorted list is therefore always the greatest of all that were given.\n";
    let problem =
        desk.write("problem.md", format!("Write this:\n{BUGGY}{answer}").replace("sort |", "sort -n |"));
    desk.host("tail -n 2 ../problem.md >> largest; git commit -qa --amend --no-edit").ok();
    task_new(&desk, "sh check", &["--instruction", &problem]).exits(1).complains("answer_exposed");
    assert!(!names(desk.path("")).iter().any(|name| name.contains("task")));
    task_new(&desk, "sh check", &[]).ok();
    task_new(&desk, "sh check", &[]).exits(2).complains("is not an empty folder");
}
