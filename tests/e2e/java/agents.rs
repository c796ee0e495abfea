//! The suite's agents, its judges and the report, on a task whose verdicts need no build.

use serde_json::{Value, json};

use super::{desk, pom};
use crate::kit::{Desk, Model, Protocol, Ran, Turn, assert_has, assert_lacks, read};

const RUBRIC: &str = include_str!("../../../suites/java/templates/rubric.json");
const WEIGHTS: &str = include_str!("../../../suites/java/templates/test_weights.json");
/// It fails both the reward and r3 on sight.
const SPOIL: &str = "echo 'package org.junit; class Spoilt {}' > src/test/java/ATest.java";

fn write_task(desk: &Desk, name: &str) {
    let requirements = json!({
        "version": 2, "source_jdk": 8, "target_jdk": 17, "modules": [""], "required": { "ATest#a": 1 },
        "set_aside": [], "guarded": {}, "trusted": [], "plant_beside": [],
        "gates": {
            "allowed_hooks": [], "plants_probe": true, "classes_agree": true, "classes": {}, "coverage_apart": false,
            "needs_latest": false, "versions": { "junit:junit": "5.1" },
        },
    });
    desk.task(&format!("../project/tasks/{name}"))
        .file("task.toml", "metadata.examroom_suite = 'java-migration'")
        .file("rubric.json", RUBRIC)
        .file("tests/test_weights.json", WEIGHTS)
        .file("tests/migration.json", &requirements.to_string())
        .file("environment/workspace/pom.xml", &pom(""))
        .file("environment/workspace/src/test/java/ATest.java", "class ATest {}");
}

fn eval(desk: &Desk, model: &Model, flags: &[&str]) -> Ran {
    let usual = ["eval", "--model-provider", "openai-chat", "--model-base-url", &model.url(Protocol::Chat)];
    desk.examroom(&[&usual[..], flags].concat())
}

#[test]
fn the_four_agents_differ_and_are_resumed_and_reported_apart() {
    let desk = desk();
    ["acme__a", "acme__b"].iter().for_each(|name| write_task(&desk, name));
    let model = Model::answering(|asked| match asked.results().len() {
        0 => Turn::call("shell", json!({ "command": format!("cat pom.xml; {SPOIL}") }))
            .and_call("search_dependency_version", json!({ "dependency_coordinate": "junit:junit" })),
        _ => Turn::text("Done."),
    });
    let mut prompts = Vec::new();
    for agent in ["baseline", "pe", "rag", "hybrid"] {
        let familiar =
            ["--agent-type", agent, "--model-id", "m", "--tasks-dir", "tasks", "--limit", "1", "--airgap"];
        eval(&desk, &model, &[&familiar[..], &["--max-parallel", "1", "--resume"]].concat())
            .ok()
            .prints("1 failed");
        let last = model.requests().pop().unwrap();
        let (system, results) = (last.body["messages"][0]["content"].to_string(), last.results());
        assert_has(&system, "at most 80 replies");
        assert_has(&last.text(), "Make the answer right");
        assert_eq!(system.contains("raise every dependency"), ["pe", "rag"].contains(&agent), "{agent}");
        assert_eq!(results[1] == "junit:junit:5.1", agent == "rag", "{agent}: {results:?}");
        let was_raised = results[0].contains("target>17<") && results[0].contains("<version>5.1<");
        assert_eq!(was_raised, agent == "hybrid", "{agent}");
        assert!(!prompts.contains(&system));
        prompts.push(system);
    }
    let again = |id, turns| {
        eval(
            &desk,
            &model,
            &["--agent", "pe", "--model-id", id, "--limit", "1", "--resume", "--max-messages", turns],
        )
    };
    again("m", "80").ok();
    assert_eq!(model.requests().len(), 8);
    again("other", "1").ok();
    assert_eq!(desk.latest().result()["native"]["stop"], "max_turns");

    desk.examroom(&["eval", "tasks", "--agent", "nop"]).ok();
    desk.examroom(&["report", "bundles"])
        .ok()
        .prints("PASS@1")
        .prints("MINIMAL")
        .prints("MAXIMAL")
        .prints("hybrid");
    desk.examroom(&["report", "--format", "json", "--output", "report.json"]).ok();
    let report: Value = serde_json::from_str(&read(desk.path("project/report.json"))).unwrap();
    let agents = report["agents"].as_array().unwrap();
    let nop = agents.iter().find(|it| it["agent"] == "nop").unwrap();
    assert_eq!((agents.len(), &nop["means"]["minimal"]), (6, &json!({ "value": 0.0, "tasks": 2 })));

    eval(&desk, &model, &["--agent", "rag", "--model-id", "m", &desk.task("plain").dir])
        .exits(2)
        .complains("the agent `rag`");
    desk.examroom(&["eval", "--repos", "acme/c", "--agent", "nop"])
        .exits(2)
        .complains("no task for `acme/c`");
}

#[test]
fn a_council_marks_the_rubric_and_cannot_change_the_reward() {
    let desk = desk();
    write_task(&desk, "a");
    let model = Model::answering(|asked| match &*asked.model() {
        "harsh" => Turn::text("R9: yes\nR10: yes\nR11: yes\nR12: no"),
        "down" => Turn::error(401, "invalid_api_key", "No."),
        _ => Turn::text("R9: no\nR10: no\nR11: no\nR12: yes"),
    });
    let judged = |members: &str| {
        let url = model.url(Protocol::Chat);
        let judges =
            ["--judge-council", members, "--judge-provider", "openai-chat", "--judge-base-url", &url];
        let script = format!("{SPOIL}; echo model=$EXAMROOM_MODEL_URL.");
        desk.examroom(
            &[&["eval", "tasks", "--agent", "command", "--agent-command", &script][..], &judges].concat(),
        )
        .ok();
        let trial = desk.latest();
        trial.assert_outcome("failed: tampered");
        assert_has(&trial.text("agent/terminal.log"), "model=.");
        trial.result()["verifier_result"]["rewards"].clone()
    };
    let kind = judged("harsh,kind,kinder");
    assert_eq!([&kind["reward"], &kind["rubric"]], [0.0, 1.0]);
    desk.latest().assert_logged(json!({ "kind": "model", "room": "judge", "decision": "allow" }));
    assert_eq!(desk.latest().json("verifier/rubric_score.json")["criteria"][0]["votes"]["harsh"], true);
    assert_has(&model.requests()[0].text(), "class Spoilt");
    assert_lacks(&model.requests()[0].text(), "The project builds");

    let harsh = judged("harsh");
    assert!(harsh["rubric"] == 0.0 && harsh["weighted_score"].as_f64() < kind["weighted_score"].as_f64());
    assert_eq!(judged("down"), json!({ "reward": 0.0, "minimal": 0.0, "maximal": 0.0 }));
    desk.examroom(&["eval", "tasks", "--agent", "nop", "--judge"]).exits(2).complains("the judge: ");
}
