//! An adapter in `eval` and in `run`.

use serde_json::json;

use super::{HOST, KEY_VARIABLE, Keyed, add_tiny, desk, holders};
use crate::kit::{
    Desk, Invoke, Model, Protocol, Task, Terminal, Turn, assert_has, marker, names, read, tool,
};
use crate::treatments::with_helper;

/// A desk with `tiny`, and a model that always replies with `script`.
fn scripted(script: &str, rule: &str) -> (Desk, Model, Keyed) {
    let (desk, script) = (desk(), script.to_owned());
    let model = desk.https_model(HOST, move |_| Turn::text(&script));
    let keyed = Keyed::new(&desk, &model, Protocol::Chat, rule);
    add_tiny(&desk, "", "");
    (desk, model, keyed)
}

#[test]
fn a_users_manifest_solves_a_task_under_a_terminal_and_never_has_the_key() {
    let script =
        format!("test -t 1 && test -t 2 && {}; env; cat /proc/*/environ > /logs/agent/seen", Task::SOLVE);
    let (desk, model, keyed) = scripted(&script, "");
    keyed.command(&desk, &["eval", &desk.task("one").dir, "--agent", "tiny"]).run().ok();

    let record = desk.latest();
    record.assert_outcome("passed");
    assert!(record.path.ends_with("bundles/one/trajectories/model-x/tiny/run_1"), "{:?}", record.path);
    let result = record.result();
    assert_eq!(result["config"]["agent"]["kwargs"]["manifest_sha256"].as_str().map(str::len), Some(64));
    assert_eq!(result["usage"]["input_tokens"], 100);
    let [asked] = &model.requests()[..] else { panic!("{:?}", model.requests()) };
    assert_has(&asked.text(), "Make the answer right.");
    assert_eq!(asked.header("authorization"), Some(&*format!("Bearer {}", keyed.key)));
    assert_has(&record.text("agent/logs/seen"), "MODEL=model-x");
    assert_eq!(holders(&desk, &keyed.key, &desk.path("")), [""; 0]);
    desk.examroom(&["replay", "--speed", "100"]).ok().prints("tiny is ready");
}

#[test]
fn what_cannot_work_is_refused_before_any_room() {
    let (desk, model, keyed) = scripted(Task::SOLVE, r#"models = ["model-x", "model-y"]"#);
    let task = desk.task("one").dir;
    for (start, status) in [(&["eval", &task, "--agent", "tiny"][..], 2), (&["run", "--agent", "tiny"], 125)]
    {
        let with = |more: &[&str]| keyed.command(&desk, &[start, more].concat());
        with(&[]).env_remove(KEY_VARIABLE).run().exits(status).complains(KEY_VARIABLE);
        with(&["--model-id", "model-z"]).run().exits(status).complains("excludes the model `model-z`");
        with(&["--model-provider", "anthropic"]).run().exits(status).complains("cannot talk to anthropic");
        with(&["--reasoning-effort", "high"]).run().exits(status).complains("takes no --reasoning-effort");
        with(&["--billing-mode", "subscription"]).run().exits(status).complains("tiny has no subscription");
    }
    // Nothing is installed either.
    desk.examroom(&["run", "--agent", "claude-code"]).exits(125).complains("ANTHROPIC_API_KEY");
    desk.examroom(&["run", "--model-id", "model-x", "--", "true"]).exits(125).complains("--agent");
    assert_eq!(names(desk.path("home/.cache/examroom/toolchains")), [""; 0]);
    assert_eq!(names(desk.path("home/.local/state/examroom/runs")), [""; 0]);
    assert_eq!((names(desk.path("project")).len(), model.requests().len()), (0, 0));

    keyed.command(&desk, &["eval", &task, "--agent", "tiny", "--model-id", "model-y"]).run().ok();
    desk.latest().assert_outcome("passed");
}

#[test]
fn what_an_agent_prints_or_returns_decides_no_status() {
    let words = "echo 'API Error: 401 authentication_error. 429 rate limit. Please run /login'; exit 1";
    for (script, outcome) in
        [(words.to_owned(), "failed: empty_patch"), (format!("{}; {words}", Task::SOLVE), "passed")]
    {
        let (desk, _model, keyed) = scripted(&script, "");
        keyed.command(&desk, &["eval", &desk.task("one").dir, "--agent", "tiny"]).run().ok();
        desk.latest().assert_outcome(outcome);
        assert_has(&desk.latest().text("agent/terminal.log"), "API Error: 401");
    }
}

#[test]
fn a_program_that_never_reaches_the_model_is_an_error_and_no_zero() {
    let (desk, _model, keyed) = scripted(Task::SOLVE, "");
    add_tiny(&desk, "", "[when.api]\ncommand = [\"no-such-agent\"]");
    keyed.command(&desk, &["eval", &desk.task("one").dir, "--agent", "tiny"]).run().exits(1);
    assert_has(&desk.latest().assert_outcome("error: toolchain"), "before it asked the model anything");

    // What a helper changed is not the program's work.
    let treatment = with_helper(&desk, "echo half > answer.txt", "prepare = ['mend']");
    let args = ["eval", &desk.task("one").dir, "--agent", "tiny", "--treatment", &treatment];
    keyed.command(&desk, &args).run().exits(1);
    desk.latest().assert_outcome("error: toolchain");
}

#[test]
fn a_program_whose_every_request_is_refused_is_an_error_though_the_provider_works() {
    let desk = desk();
    let model = desk.https_model(HOST, |asked| match asked.text().contains("Make the answer right") {
        true => Turn::error(400, "invalid_request_error", "not from this program"),
        false => Turn::text("OK"),
    });
    add_tiny(&desk, "", "");
    let keyed = Keyed::new(&desk, &model, Protocol::Chat, "");
    keyed.command(&desk, &["eval", &desk.task("one").dir, "--agent", "tiny"]).run().exits(1);
    assert_has(&desk.latest().assert_outcome("error: provider"), "none of its requests was answered");
}

#[test]
fn a_trial_has_one_model_and_a_user_has_all_of_the_policys() {
    let (desk, model, keyed) =
        scripted("echo again | MODEL=model-y $HOME/agent", r#"models = ["model-x", "model-y"]"#);
    let asked_for_y = || model.requests().iter().filter(|asked| asked.model() == "model-y").count();
    keyed.command(&desk, &["eval", &desk.task("one").dir, "--agent", "tiny"]).run().ok();
    desk.latest().assert_logged(json!({"kind": "model", "reason": "model_not_allowed"}));
    assert_eq!(asked_for_y(), 0);

    keyed.command(&desk, &["run", "--agent", "tiny", "--max-turns", "2"]).run().ok();
    assert_eq!(asked_for_y(), 1);
}

#[test]
fn a_manifest_chooses_arguments_by_setup_and_sub_agents_are_seen_on_the_wire() {
    let desk = desk();
    let model = desk.https_model(HOST, |_| {
        Turn::text(Task::SOLVE).and_call("delegate", json!({})).and_call("other", json!({}))
    });
    let (keyed, task) = (Keyed::new(&desk, &model, Protocol::Chat, ""), desk.task("one").dir);
    let layers = "[when.no-subagents]\nargs = [\"--alone\"]\n[when.s3]\nargs = [\"--team\"]";
    add_tiny(&desk, "setups = [\"s1\", \"s3\"]\nsubagent_tools = [\"delegate\"]", layers);
    let eval = |setup| keyed.command(&desk, &["eval", &task, "--agent", "tiny", "--setup", setup]).run();

    eval("s1-lsp").exits(2).complains("does not support the setup s1-lsp; it declares s1, s3");
    eval("s1").ok();
    assert_has(&desk.latest().text("agent/terminal.log"), "tiny is ready: --alone\r");
    eval("s3").ok();
    assert_has(&desk.latest().text("agent/terminal.log"), "tiny is ready: --team\r");
    assert_eq!(desk.latest().result()["setup"]["uses"], 1);
}

#[test]
fn a_user_works_with_an_agent_in_their_own_repository_with_only_a_key() {
    let desk = desk();
    let model = Model::script([Turn::text("test -t 0 && echo new > file.txt")]);
    add_tiny(&desk, "provider = \"openai\"", "[when.interactive]\nargs = [\"{{workspace}}\"]");
    desk.write("project/file.txt", "old\n");
    let curl = desk.policy(&format!(
        "environment.set.PATH = \"{}/bin:/usr/bin:/bin\"\nfilesystem.read = [{0:?}]",
        tool("curl").display()
    ));

    let (mut terminal, url) = (Terminal::open(&desk), model.url(Protocol::Chat));
    let flags = format!("--policy {curl} --model-base-url {url} --model-id model-x");
    terminal.press(&format!("OPENAI_API_KEY=the-real-key $E run --agent tiny {flags} -- --more\n"));
    terminal.expect(&format!("tiny is ready: {} --more", desk.path("project")));
    assert_has(&terminal.enter("change the file"), "1 file changed");

    assert_has(&model.requests()[0].text(), "change the file");
    assert_eq!(model.requests()[0].header("authorization"), Some("Bearer the-real-key"));
    assert_eq!(desk.latest().result()["agent_info"]["name"], "tiny");
    assert_eq!(read(desk.path("project/file.txt")), "old\n");
    desk.examroom(&["apply"]).ok();
    assert_eq!(read(desk.path("project/file.txt")), "new\n");
}

#[test]
fn the_key_of_a_rule_that_is_passed_over_is_not_passed_to_the_room() {
    let (desk, model) = (desk(), Model::answering(|_| Turn::text(&format!("env; {}", Task::SOLVE))));
    add_tiny(&desk, "", "");
    let rule = |url: &str, key| {
        format!("[[network.model]]\nprotocol = 'openai-chat'\nurl = '{url}'\nkey_env = '{key}'\n")
    };
    let policy = desk.policy(&format!(
        "environment.pass = ['REPLACED', 'DROPPED', 'PLAIN']\n{}{}",
        rule(&model.url(Protocol::Chat), "REPLACED"),
        rule("https://other.example.test/v1", "DROPPED")
    ));
    let (task, values) =
        (desk.task("one").dir, ["REPLACED", "DROPPED", "PLAIN", "NEW"].map(|it| (it, marker())));
    let args = ["eval", &task, "--agent", "tiny", "--policy", &policy, "--model-key-env", "NEW"];
    desk.command(&args).envs(values.clone()).run().ok();
    let printed = desk.latest().text("agent/terminal.log");
    assert_eq!(values.map(|(_, value)| printed.contains(&value)), [false, false, true, false]);
}

#[test]
fn the_lower_of_the_two_limits_on_requests_holds() {
    for flags in [&["--max-requests", "2"][..], &["--max-requests", "2", "--max-turns", "3"]] {
        let (desk, model, keyed) =
            scripted("mktemp ~/XXX; test $(ls ~ | wc -l) -gt 5 || echo again | ~/agent", "");
        keyed
            .command(&desk, &[&["eval", &desk.task("one").dir, "--agent", "tiny"], flags].concat())
            .run()
            .ok();
        assert_eq!(model.requests().len(), 2);
    }
}
