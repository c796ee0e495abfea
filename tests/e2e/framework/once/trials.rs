//! The suite's own tasks in trials: agents, treatments, scores and the release check.

use serde_json::{Value, json};

use crate::framework::{assert_gates, desk, own_task};
use crate::kit::{Model, Protocol, Turn, assert_has, read};
use crate::setups::shell;
use crate::treatments::with_helper;

#[test]
fn a_model_goes_on_from_sanka_verifies_its_port_and_is_scored() {
    let desk = desk();
    let task = own_task(&desk, "drf-fastapi-001");
    desk.examroom(&["framework", "treatments", "--out", "../treatments"]).ok();
    let packed = desk.host(&format!("tar -czC {task}/solution/overlay . | base64 -w 0")).ok().stdout;
    let write = shell(&format!(
        "sanka --version; cat /run/examroom/preparation/output.log; echo {packed} | base64 -d | tar -xz"
    ));
    let model = Model::script([write, Turn::call("verify", json!({})), Turn::text("done")]);
    let url = model.url(Protocol::Chat);
    let agent =
        ["--agent", "native", "--model-provider", "vllm", "--model-id", "m", "--model-base-url", &url];
    desk.examroom(&[&["eval", &task, "--treatment", "../treatments/with-sanka.toml"], &agent[..]].concat())
        .ok();

    let (trial, asked) = (desk.latest(), model.requests());
    trial.assert_outcome("passed");
    assert_has(&asked[0].text(), "# Sanka CLI");
    let results = asked[2].results();
    // Its extensions come from a host that this room may not reach.
    ["0.3.13", "SANKA_MARKETPLACE_GIT_FAILED"].iter().for_each(|part| assert_has(&results[0], part));
    assert_has(&results[1], "PASSED: ");
    assert!(trial.json("verifier/framework.json")["seed"].is_u64());

    let patch = trial.path.join("agent/patch.diff").display().to_string();
    desk.examroom(&["framework", "candidate", "--task", &task, "--patch", &patch, "--out", "../made"]).ok();
    desk.host(&format!(
        "diff -r ../made/overlay {task}/solution/overlay && grep -x 'kind: overlay' ../made/candidate.yaml"
    ))
    .ok();

    desk.examroom(&["eval", &task, "--agent", "nop"]).ok();
    desk.examroom(&["framework", "score"])
        .ok()
        .prints("with-sanka  drf-fastapi  1/1 100.0% (20.7 to 100.0)  6/6 100.0%");
    let scores: Value =
        serde_json::from_str(&desk.examroom(&["framework", "score", "--json"]).ok().stdout).unwrap();
    let idle = &scores["standings"][1];
    assert_eq!((&idle["agent"], &idle["route_weighted"]["passed"]), (&json!("nop"), &json!(0)));
}

#[test]
fn passing_31_of_32_scenarios_fails() {
    let desk = desk();
    let task = own_task(&desk, "drf-fastapi-006");
    desk.host(&format!("sed -i 's/^draws = .*/draws = 0/' {task}/tests/framework.toml")).ok();
    let patch = format!("{task}/controls/fault-ascent-at-the-limit-refused.patch");
    assert_gates(&desk, &task, "--patch", &[(patch, "behavior_parity database_parity", "1 of 32 scenarios")]);
}

#[test]
fn the_release_check_notices_a_changed_verdict() {
    let desk = desk();
    let check = |script: &str, more: &[&str]| {
        let treatment = with_helper(&desk, script, "prepare = ['mend']");
        let given = ["--treatment", &treatment, "--verdicts", "saved.json", "--only", "drf-flask-005"];
        desk.examroom(&[&["framework", "release-check"], &given[..], more].concat())
    };
    check("true", &[]).exits(2).complains("make it with --save");
    check("true", &["--save"]).ok().prints("0 of 1 tasks pass");
    let saved = read(desk.path("project/saved.json"));
    check("true", &[]).ok().prints("ok       drf-flask-005: failed, with nothing to grade");
    check("echo 'app = 1' > target_app.py; false", &[])
        .exits(1)
        .prints("CHANGED")
        .prints("target_boot (`mend` failed)");
    assert_eq!(read(desk.path("project/saved.json")), saved);
}
