//! Tasks in several steps.

use serde_json::{Value, json};

use super::{assert_reproducible, eval, task};
use crate::kit::{Desk, Task, assert_has, assert_lacks, names};

/// Each step's agent is told a word, and must add it to `words`. The shared test asks for all so far.
pub(super) fn stepped(desk: &Desk, toml: &str) -> Task {
    let test = r#"if [ "$(echo $(cat words))" = "$(cat /tests/expected)" ]; then echo 1; else echo 0; fi > /logs/verifier/reward.txt"#;
    let mut task = task(desk, toml).tests(test).without("instruction.md");
    for (name, expected) in [("one", "one"), ("two", "one two"), ("three", "one two three")] {
        task = task
            .file(&format!("steps/{name}/instruction.md"), name)
            .file(&format!("steps/{name}/tests/expected"), expected)
            .file(&format!("steps/{name}/solution/solve.sh"), &format!("#!/bin/sh\necho {name} >> words\n"));
    }
    task
}

fn steps(more: [&str; 3]) -> String {
    let [one, two, three] = more;
    format!(
        "[[steps]]\nname = 'one'\n{one}\n[[steps]]\nname = 'two'\n{two}\n[[steps]]\nname = 'three'\n{three}\n"
    )
}

fn rewards(desk: &Desk) -> Value {
    let result = desk.latest().result();
    let steps = result["step_results"].as_array().unwrap().iter();
    json!([Vec::from_iter(steps.map(|step| &step["verifier_result"]["rewards"]["reward"])), result["reward"]])
}

const ADD: &str = "echo $(cat $EXAMROOM_INSTRUCTION) >> words";

#[test]
fn each_step_goes_on_from_the_frozen_work_and_sees_no_tests() {
    let desk = Desk::new();
    let task =
        stepped(&desk, &steps(["", "healthcheck.command = 'test -e ready'", "artifacts = ['/app/words']"]))
            .file("steps/two/workdir/given", "")
            .file("steps/two/workdir/setup.sh", "mv given ready; rm setup.sh");
    desk.examroom(&["validate", &task.dir]).ok();
    for flags in [&["--rootfs", "host"][..], &["--grade-in-place"], &[]] {
        eval(&desk, &task, &format!("ls . /tests /run/examroom/step; {ADD}"), flags).ok();
        let trial = desk.latest();
        trial.assert_outcome("passed");
        assert_eq!(rewards(&desk), json!([[1.0, 1.0, 1.0], 1.0]));
        assert_eq!(names(trial.path.join("steps/two")), ["agent", "artifacts", "verifier"]);
        assert_eq!(trial.text("steps/three/artifacts/app/words"), "one\ntwo\nthree\n");
        let seen = trial.text("steps/two/agent/terminal.log");
        assert_has(&seen, "ready");
        for unseen in ["expected", "given", "setup.sh"] {
            assert_lacks(&seen, unseen);
        }
        assert_reproducible(&desk, flags);
    }
    let step = desk.latest().path.join("steps/two/agent/changes.tar").display().to_string();
    desk.examroom(&["grade", "--task", &task.dir, "--patch", &step]).exits(2).complains("regrade");
}

#[test]
fn the_strategy_and_each_least_reward_decide_the_trials() {
    let desk = Desk::new();
    let late = format!(
        "if grep -q two $EXAMROOM_INSTRUCTION; then echo one > words; fi; grep -q one $EXAMROOM_INSTRUCTION || {ADD}"
    );
    for (top, first, expected, outcome) in [
        ("", "", json!([[0.0, 1.0, 1.0], 2.0 / 3.0]), "failed: low_reward"),
        ("multi_step_reward_strategy = 'final'\n", "", json!([[0.0, 1.0, 1.0], 1.0]), "passed"),
        ("", "min_reward = 0.5", json!([[0.0], 0.0]), "failed: low_reward"),
        ("", "min_reward = { reward = 0, style = 0 }", json!([[0.0], 0.0]), "failed: low_reward"),
    ] {
        let task = stepped(&desk, &(top.to_owned() + &steps([first, "", ""])));
        desk.attempt(&task.dir, &late).assert_outcome(outcome);
        assert_eq!(rewards(&desk), expected);
    }
}

#[test]
fn work_that_breaks_a_later_step_fails_it_and_causes_no_error() {
    let desk = Desk::new();
    let task = stepped(&desk, &steps(["", "healthcheck = { command = 'test ! -e trap', retries = 1 }", ""]));
    desk.attempt(&task.dir, &format!("{ADD}; touch trap")).assert_outcome("failed: not_ready");
    assert_eq!(rewards(&desk), json!([[1.0, 0.0], 0.5]));
    assert_reproducible(&desk, &[]);

    // A verifier of its own never meets the work that no room can start with.
    let task = stepped(&desk, &format!("verifier.environment_mode = 'separate'\n{}", steps(["", "", ""])));
    desk.attempt(&task.dir, "cd /; rm -r /app; touch /app").assert_outcome("failed: not_ready");

    // The base gives this step no reward either, so the reference decides, with its earlier steps.
    let picky = "#!/bin/sh\ngrep -q one words && grep -q two words && echo 1 > /logs/verifier/reward.txt";
    let task = stepped(&desk, &steps(["", "", ""])).file("steps/two/tests/test.sh", picky);
    desk.attempt(&task.dir, "echo one > words");
    assert_eq!(desk.latest().result()["step_results"][1]["reason"], "no_reward");
}
