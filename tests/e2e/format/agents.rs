//! What each kind of agent gets of a task's MCP servers, skills and history.

use serde_json::json;

use super::steps::stepped;
use super::{eval, task};
use crate::kit::{Desk, Model, Protocol, Task, Turn, assert_has};

const OFFERS: &str = "[environment]\nskills_dir = '/app/skills'
    [[environment.mcp_servers]]\nname = 'files'\ntransport = 'stdio'\ncommand = 'serve'\nargs = ['a \"b\"']
    [[environment.mcp_servers]]\nname = 'web'\ntransport = 'streamable-http'\nurl = 'http://localhost:1/mcp'";
const MCP: &str = "[mcp]\nseparator = '; '\nstdio = '{{name}} {{argv}}'\nhttp = '{{name}} {{url}}'";

fn offering(desk: &Desk, toml: &str) -> Task {
    task(desk, toml)
        .file("environment/workspace/skills/greet/SKILL.md", "Say hello.")
        .file("trajectory.json", r#"{"steps": [{"message": "as we said"}]}"#)
}

/// A model that has nothing to say, and its policy.
fn model(desk: &Desk) -> (Model, String) {
    let model = desk.https_model("llm.example.test", |_| Turn::text("done"));
    let policy = desk.policy(&model.rule(Protocol::Chat, "https://llm.example.test/v1"));
    (model, policy)
}

#[test]
fn a_command_is_told_by_variables() {
    let desk = Desk::new();
    let task = offering(&desk, OFFERS);
    let trial = desk.attempt(
        &task.dir,
        "cp $EXAMROOM_MCP_CONFIG /logs/agent; cat $EXAMROOM_SKILLS/*/* $EXAMROOM_HISTORY",
    );
    let servers = json!({
        "files": {"type": "stdio", "command": "serve", "args": ["a \"b\""]},
        "web": {"type": "http", "url": "http://localhost:1/mcp"},
    });
    assert_eq!(trial.json("agent/logs/mcp.json"), json!({"mcpServers": servers}));
    assert_has(&trial.text("agent/terminal.log"), r#"Say hello.{"steps""#);

    let task = task.file("trajectory.json", "[]");
    eval(&desk, &task, "true", &[]).exits(2).complains("no ATIF trajectory");
    desk.examroom(&["eval", &task.dir, "--agent", "oracle"]).ok().prints("1 passed");
}

#[test]
fn an_adapter_runs_on_an_image_with_the_tasks_servers_and_skills() {
    let desk = Desk::new().with_authority();
    let ((_model, policy), task) = (model(&desk), offering(&desk, OFFERS));
    let run = |mcp: &str| {
        let manifest = format!(
            "version = 1\nname = 'tiny'\nprotocols = ['openai-chat']\nmodel = 'model-x'\nskills = '.tiny/skills'
             [start]\ncommand = ['{{{{home}}}}/agent']\nfiles.servers = '{{{{mcp_servers}}}}'
             files.agent = '''#!/bin/sh\ncat - ~/servers ~/.tiny/skills/greet/SKILL.md; {}'''
             [when.unattended]\nstdin = '{{{{instruction}}}}'\n{mcp}",
            Task::SOLVE
        );
        desk.examroom(&[
            "eval",
            &task.dir,
            "--policy",
            &policy,
            "--agent",
            &desk.write("tiny.toml", manifest),
        ])
    };
    run("").exits(2).complains("cannot use the MCP server \"files\"");
    run(MCP).ok();
    let trial = desk.latest();
    trial.assert_outcome("passed");
    assert_eq!(trial.result()["workspace_mode"], "image");
    for part in [
        "/run/examroom/trajectory.json",
        r#"files ["serve", "a \"b\""]; web http://localhost:1/mcp"#,
        "Say hello.",
    ] {
        assert_has(&trial.text("agent/terminal.log"), part);
    }
}

#[test]
fn the_native_agent_keeps_its_model_with_no_network_and_has_one_budget_for_all_steps() {
    let desk = Desk::new().with_authority();
    let (model, policy) = model(&desk);
    let run = |task: &Task| {
        let agent = ["--agent", "native", "--model-id", "model-x", "--max-requests", "2"];
        desk.examroom(&[&["eval", &task.dir, "--policy", &policy], &agent[..]].concat())
    };
    run(&offering(&desk, OFFERS)).exits(2).complains("no MCP client");

    let toml = "environment = { network_mode = 'no-network', skills_dir = '/app/skills' }
                steps = [{ name = 'one' }, { name = 'two' }, { name = 'three' }]";
    run(&stepped(&desk, toml)).ok();
    assert_has(&model.requests()[0].text(), "/app/skills");
    let result = desk.latest().result();
    assert_eq!(
        (&result["usage"]["requests"], &result["agent_result"]["n_input_tokens"]),
        (&json!(2), &json!(200))
    );
    assert_eq!(result["step_results"][2]["usage"]["budget_spent"], "requests");
}
