//! The refactoring suite, on small projects in each benchmark's format.

mod java;
mod manifests;
mod python;
mod records;

use serde_json::{Value, json};

pub(crate) use self::python::sample;
use crate::kit::{Desk, Model, Protocol, Record, Turn, assert_has};
use crate::setups::shell;

/// A trial's stage, by its name.
#[track_caller]
fn stage(trial: &Record, name: &str) -> Value {
    let report = trial.json("verifier/stages.json");
    let mut all = ["capture", "verify"].into_iter().flat_map(|kind| report[kind].as_array().unwrap());
    all.find(|stage| stage["name"] == name).unwrap_or_else(|| panic!("no {name} in {report}")).clone()
}

/// Asserts the outcome of a script's trial, a part of its detail, and the benchmark's own name for its reason.
#[track_caller]
fn assert_fails(desk: &Desk, task: &str, script: &str, [outcome, reason, detail]: [&str; 3]) -> Record {
    desk.examroom(&["eval", task, "--reward-only", "--agent", "command", "--agent-command", script]).ok();
    let trial = desk.latest();
    assert_has(&trial.assert_outcome(&format!("failed: {outcome}")), detail);
    assert_eq!(trial.json("verifier/stages.json")["reason"], reason);
    trial
}

/// Has a model `solve` the task under a setup, and use what that offers. `symbol` is a file, a line and a name.
#[track_caller]
fn assert_setup_works(desk: &Desk, task: &str, setup: &str, solve: &str, symbol: (&str, u32, &str)) {
    let (path, line, name) = symbol;
    let (turns, told) = match setup {
        "s1" => (vec![shell(&format!("{solve}; echo solved"))], "solved"),
        "s1-lsp" => {
            let question = json!({"operation": "definition", "path": path, "line": line, "symbol": name});
            (vec![Turn::call("lsp", question), shell(solve)], path)
        }
        "s1-eval" => (vec![shell(solve), Turn::call("self_check", json!({}))], "PASS"),
        _ => (
            vec![Turn::call("subagent", json!({"prompt": "Do it."})), shell(solve), Turn::text("did it")],
            "did it",
        ),
    };
    let model = Model::script(turns.into_iter().chain([Turn::text("done")]));
    let url = model.url(Protocol::Chat);
    let agent =
        ["--agent", "native", "--model-provider", "vllm", "--model-id", "m", "--model-base-url", &url];
    desk.examroom(&[&["eval", task, "--setup", setup, "--reward-only"], &agent[..]].concat()).ok();
    let trial = desk.latest();
    trial.assert_outcome("passed");
    assert_eq!(trial.result()["setup"]["used"], setup != "s1");
    assert_has(&model.requests().last().unwrap().results().concat(), told);
}
