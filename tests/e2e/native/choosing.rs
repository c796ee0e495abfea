//! From flags and policy to a model, and where its key goes.

use super::{Trial, done, shell, solve};
use crate::kit::{Desk, Invoke, Model, Protocol, Turn, assert_has, assert_lacks, marker, names};

const URL: &str = "https://llm.example.test/v1";

/// A desk whose policy has the model's rule, with a key.
fn ruled(turns: impl IntoIterator<Item = Turn>) -> (Desk, Model, String) {
    let desk = Desk::new().with_authority();
    let model = desk.https_model("llm.example.test", Turn::in_order(turns));
    let desk =
        desk.with_policy(&(model.rule(Protocol::Chat, URL) + "key_env = 'LLM_KEY'\nmodels = ['model-x']"));
    let task = desk.task("task").dir;
    (desk, model, task)
}

#[test]
fn the_policys_rule_is_used_and_its_key_and_model_stay_out_of_the_room() {
    let ask = format!(
        r#"curl -s -o /dev/null -w 'got %{{http_code}}' {URL}/chat/completions -d '{{"model":"model-x","messages":[]}}'"#
    );
    let look = "env; cat /proc/*/environ";
    let (desk, model, task) = ruled([shell(&ask), shell(look), solve(), done(), done()]);
    let (desk, key) = (desk.with_tools(&["curl"]), marker());
    desk.command(&["eval", &task, "--agent", "native"]).env("LLM_KEY", &key).run().ok();
    desk.latest().assert_outcome("passed");
    let requests = model.requests();
    assert_eq!((requests.len(), requests[0].model()), (4, "model-x".into()));
    assert_eq!(requests[0].header("authorization"), Some(&*format!("Bearer {key}")));
    assert_lacks(&requests[3].results()[0], "got 200");
    assert_has(&requests[3].results()[1], "EXAMROOM_INSTRUCTION");
    assert_lacks(&requests[3].text(), &key);
    desk.host(&format!("grep -r {key} bundles")).exits(1);

    desk.command(&["eval", &task, "--agent", "command", "--agent-command", &ask])
        .env("LLM_KEY", &key)
        .run()
        .ok();
    assert_has(&desk.latest().text("agent/terminal.log"), "got 200");
}

#[test]
fn a_missing_key_or_an_excluded_model_is_refused_before_any_room() {
    let (desk, model, task) = ruled([]);
    let eval = |flags: &[&str]| desk.command(&[&["eval", &task, "--agent", "native"], flags].concat());
    eval(&[]).run().exits(2).complains("LLM_KEY");
    for flags in [
        &["--model-id", "other"][..],
        &["--model-id", "other", "--model-provider", "openai", "--model-base-url", URL],
    ] {
        eval(flags)
            .env("LLM_KEY", marker())
            .run()
            .exits(2)
            .complains("excludes the model `other`; it allows model-x");
    }
    assert!(model.requests().is_empty() && names(desk.path("project")).is_empty());
}

#[test]
fn flags_that_name_another_server_need_no_key_for_the_policys() {
    let ((desk, ruled, task), local) = (ruled([]), Model::script([solve(), done()]));
    let url = local.url(Protocol::Chat);
    desk.examroom(&["eval", &task, "--agent", "native", "--model-base-url", &url, "--model-id", "other"])
        .ok();
    desk.latest().assert_outcome("passed");
    assert!(ruled.requests().is_empty() && local.requests()[0].header("authorization").is_none());
}

#[test]
fn bad_flags_name_their_fix() {
    let trial = Trial::scripted([]);
    for (flags, words) in [
        (&["--reasoning-effort", "hard"][..], "none, minimal, low"),
        (&["--reasoning-effort", "2000"], "give low, medium or high"),
        (&["--max-turns", "0"], "--max-turns"),
        (&["--max-cost-usd", "NaN"], "above zero"),
        (&["--prices", "absent.toml"], "cannot read the prices"),
        (&["--model-key-env", "UNSET_KEY"], "UNSET_KEY"),
        (&["--model-id", "model-x:online"], "can search the web"),
    ] {
        trial.command(flags).run().exits(2).complains(words);
    }
    let url = trial.model.url(Protocol::Chat);
    for (flags, words) in [
        (&["native", "--model-id", "m"][..], "pass --model-provider or --model-base-url"),
        (&["native", "--model-base-url", &url], "pass --model-id"),
        (&["native", "--model-provider", "acme"], "choose from openai, anthropic"),
        (&["native", "--model-base-url", "nowhere"], "must start with `https://`"),
        (&["oracle", "--model-id", "m"], "uses no model"),
    ] {
        trial
            .desk
            .examroom(&[&["eval", &trial.task.dir, "--agent"], flags].concat())
            .exits(2)
            .complains(words);
    }
    assert!(trial.model.requests().is_empty());
}

#[test]
fn a_models_id_cannot_move_the_record() {
    let trial = Trial::scripted([done()]);
    let record = trial.ends(&["--model-id", "../.."], "failed: empty_patch", "finished");
    assert!(record.path.ends_with("bundles/task/trajectories/_._../native/run_1"), "{:?}", record.path);
}
