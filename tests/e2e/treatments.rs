//! Treatments: skills, and a pinned helper.

use serde_json::json;

use crate::kit::{Desk, Model, Task, Turn, assert_has, assert_lacks, names};
use crate::setups::{command, native, shell};

/// Writes a treatment whose helper `mend` runs this script, pinned as the refusal advises.
pub(crate) fn with_helper(desk: &Desk, script: &str, steps: &str) -> String {
    desk.write("tool/bin/mend", format!("#!/bin/sh\n{script}\n"));
    desk.host("chmod +x ../tool/bin/mend").ok();
    let text = format!("version = 1\n[helper]\npath = 'tool'\n{steps}\n");
    let path = desk.write("with-tool.toml", &text);
    let ran = desk
        .examroom(&["eval", ".", "--agent", "nop", "--treatment", &path])
        .exits(2)
        .complains("is not pinned");
    desk.write("with-tool.toml", text + ran.stderr.split('`').nth(1).unwrap())
}

#[test]
fn skills_reach_the_model_and_their_digest_reaches_the_result() {
    let desk = Desk::new();
    let task = desk.task("task");
    desk.write("skill.md", "Look twice.\n");
    let path = desk.write("careful.toml", "version = 1\nskills = ['skill.md']");
    let [alone, skilled] = ["alone", &path].map(|treatment| {
        let model = Model::script([shell(Task::SOLVE), Turn::text("done")]);
        let trial = native(&desk, &task, &["--treatment", treatment, "--resume"], &model);
        trial.assert_outcome("passed");
        (model.requests()[0].text(), trial.result()["treatment"].clone())
    });
    assert_lacks(&alone.0, "Look twice.");
    assert_has(&skilled.0, "Look twice.");
    assert_eq!((&alone.1["name"], &skilled.1["name"]), (&json!("alone"), &json!("careful")));
    let digest = desk.host("sha256sum ../skill.md").ok().stdout[..64].to_owned();
    assert_eq!(skilled.1["skills_sha256"], json!([digest]));
    assert_ne!(alone.1["sha256"], skilled.1["sha256"]);
}

#[test]
fn a_helper_that_finishes_the_job_costs_no_model_call_and_is_graded_as_usual() {
    let desk = Desk::new();
    let task = desk.task("task");
    for (answer, outcome) in [("right", "passed"), ("nearly", "failed: low_reward")] {
        let path = with_helper(
            &desk,
            "echo $1 > answer.txt",
            &format!("prepare = ['mend {answer}']\nfinished_if = 'true'"),
        );
        let model = Model::script([]);
        let trial = native(&desk, &task, &["--treatment", &path], &model);
        trial.assert_outcome(outcome);
        assert_eq!(
            (model.requests().len(), &trial.result()["treatment"]["finished_by_helper"]),
            (0, &json!(true))
        );
    }
}

#[test]
fn the_agent_goes_on_where_a_helper_stops_and_the_grader_never_sees_it() {
    let desk = Desk::new();
    let task = desk.task("task").tests(&format!("command -v mend; ls /run/examroom; {}", Task::JUDGE));
    let path = with_helper(
        &desk,
        "echo $1 | tee answer.txt",
        "prepare = ['mend half', 'false', 'mend never']\nfinished_if = 'true'",
    );
    let script = "cat /run/examroom/preparation/output.log answer.txt; mend right";
    let trial = command(&desk, &task, &["--treatment", &path], script);
    trial.assert_outcome("passed");
    assert_eq!(trial.text("agent/terminal.log"), "half\nhalf\nhalf\nright\n");
    assert_lacks(&trial.text("verifier/test-stdout.txt"), "helper");
    let first_step = trial.assert_logged(json!({"kind": "exec", "argv": ["mend", "half"]}));
    assert!(first_step["time"].as_str() < trial.result()["agent_execution"]["started_at"].as_str());
    let record = &trial.result()["treatment"];
    assert_eq!(
        record["preparation"][1],
        json!({"command": "false", "ending": {"kind": "exited", "code": 1}})
    );
    assert_eq!((&record["preparation"][2], &record["finished_by_helper"]), (&json!(null), &json!(false)));
    assert_has(&crate::kit::read(path), record["helper_sha256"].as_str().unwrap());
}

#[test]
fn a_bad_treatment_is_refused_before_any_trial() {
    let desk = Desk::new();
    let task = desk.task("task");
    let changed = with_helper(&desk, "true", "");
    desk.write("tool/bin/mend", "#!/bin/sh\nfalse\n");
    desk.write("huge.md", "x".repeat(300 << 10));
    for (path, complaint) in [
        (changed, "differs from its pin"),
        (desk.write("own/own.toml", "version = 1\nhelper.path = '.'"), "move it out"),
        (desk.path("absent.toml"), "No such file"),
        (desk.write("later.toml", "version = 2\nnew = 1"), "it has version 2"),
        (desk.write("typo.toml", "version = 1\nskill = []"), "skill"),
        (desk.write("huge.toml", "version = 1\nskills = ['huge.md']"), "at most 256 KiB"),
    ] {
        let eval = ["eval", &task.dir, "--agent", "command", "--agent-command", "true", "--treatment", &path];
        desk.examroom(&eval).exits(2).complains(complaint);
    }
    assert!(names(desk.path("project")).is_empty());
}

#[test]
fn a_helper_that_holds_the_task_is_refused() {
    let desk = Desk::new();
    let (outside, inside) = (desk.task("task").dir, desk.task("../tool/task").dir);
    let path = with_helper(&desk, "true", "");
    let script = "sh /run/examroom/helper/task/solution/solve.sh";
    let eval = |task| {
        desk.examroom(&["eval", task, "--agent", "command", "--agent-command", script, "--treatment", &path])
    };
    eval(&inside).exits(2).complains("which no agent may see");
    // The answer is too short for the scan, which lets a copy of it through.
    eval(&outside).ok().prints("1 passed");
}
