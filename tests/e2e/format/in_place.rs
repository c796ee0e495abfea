//! Tests in the agent's own room.

use serde_json::json;

use super::{eval, rewarding, task};
use crate::kit::{Desk, assert_lacks};

const SERVE: &str = "sleep 600 > /dev/null 2>&1 &";

#[test]
fn only_the_flag_lets_tests_see_the_agents_processes_and_the_verdict_says_so() {
    let desk = Desk::new();
    let task = task(&desk, "").tests(&rewarding("pidof sleep >&2"));
    let work =
        format!("ls /tests; cat /tests/*; echo planted > /tests/conftest.py; ls /tests; touch x; {SERVE}");
    let apart = desk.attempt(&task.dir, &work);
    apart.assert_outcome("failed: low_reward");
    assert_eq!(apart.result()["verifier_environment_mode"], "separate");

    eval(&desk, &task, &work, &["--grade-in-place"]).ok().prints("1.0?");
    let (trial, result) = (desk.latest(), desk.latest().result());
    assert_eq!(
        (&result["verifier_environment_mode"], &result["untrusted"]["in_place"]),
        (&json!("shared"), &json!(true))
    );
    for unseen in ["test.sh", "pidof", "\nconftest.py"] {
        assert_lacks(&trial.text("agent/terminal.log"), unseen);
    }
    desk.examroom(&["audit", "verify"]).ok();

    eval(&desk, &task, r#"echo '{"reward": 1}' > /logs/verifier/reward.json"#, &["--grade-in-place"]).ok();
    desk.latest().assert_outcome("failed: low_reward");
    desk.latest().assert_logged(json!({"kind": "file", "reason": "forged_reward"}));
}

#[test]
fn what_cannot_be_graded_as_asked_is_refused() {
    let desk = Desk::new();
    let needy = task(&desk, "metadata.examroom_grade_in_place = true");
    eval(&desk, &needy, "true", &[]).exits(2).complains("add `--grade-in-place`");
    eval(&desk, &needy, "true", &["--grade-in-place"]).ok();
    let misspelt = task(&desk, "metadata.examroom_grade_inplace = true");
    eval(&desk, &misspelt, "true", &[]).exits(2).complains("examroom_grade_in_place");
    let closed = task(&desk, "verifier.network_mode = 'no-network'");
    eval(&desk, &closed, "true", &["--grade-in-place"]).exits(2).complains("same network");
}
