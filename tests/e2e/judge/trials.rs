//! The judge as a stage of a trial.

use serde_json::{Value, json};

use super::{card, column, prompt, says};
use crate::kit::{Desk, Model, Protocol, Record, Task, Turn, assert_has, images};

fn judged(desk: &Desk, model: &Model, words: &[&str]) -> Record {
    let rule = desk.policy(&format!("{}models = ['m']", model.rule(Protocol::Chat, "http://llm.test")));
    desk.examroom(&[words, &["--judge-fixes", "--policy", &rule]].concat()).ok();
    desk.latest()
}

fn attempt(desk: &Desk, model: &Model, task: &Task, script: &str) -> Record {
    judged(desk, model, &["eval", &task.dir, "--agent", "command", "--agent-command", script])
}

fn rewards(trial: &Record) -> Value {
    trial.result()["verifier_result"]["rewards"].clone()
}

fn cards(trial: &Record) -> Vec<Value> {
    serde_yaml::from_str(&trial.text("verifier/fix_cards.yaml")).unwrap()
}

#[test]
fn any_trial_gets_cards_and_no_card_changes_its_verdict() {
    let desk = Desk::new();
    let task = desk.task("task");
    let [kind, harsh] = [10, 0].map(|mark| Model::answering(move |_| says(&card(mark))));

    let wrong = attempt(&desk, &kind, &task, r"echo still wrong > answer.txt; printf 'a\0' > blob");
    wrong.assert_outcome("failed: low_reward");
    assert_eq!(rewards(&wrong), json!({ "reward": 0.0, "fix_judge": 0.5 }));
    assert_eq!(column(&cards(&wrong), "/error"), json!([null, "not_read"]));
    assert_has(&prompt(&kind.requests()[0]), "Make the answer right.");
    assert_has(&prompt(&kind.requests()[0]), "-wrong\n+still wrong");
    desk.examroom(&["audit", "verify"]).ok();

    let plain = desk.attempt(&task.dir, Task::SOLVE);
    assert_eq!(rewards(&plain), json!({ "reward": 1.0 }));
    let right = judged(&desk, &harsh, &["regrade", plain.path.to_str().unwrap(), "--require-same"]);
    right.assert_outcome("passed");
    assert_eq!(rewards(&right), json!({ "reward": 1.0, "fix_judge": 0.0 }));

    let unjudged = attempt(&desk, &Model::answering(|_| Turn::status(401)), &task, Task::SOLVE);
    assert_eq!(rewards(&unjudged), json!({ "reward": 1.0 }));
    assert_has(&unjudged.text("verifier/ctrf.json"), "check the key");
    assert_eq!(rewards(&attempt(&desk, &kind, &task, "true")), json!({ "reward": 0.0, "fix_judge": 0.0 }));

    // This task's reward is the mean of all that it has.
    let task = task.tests(r#"echo '{"a": 1, "b": 1}' > /logs/verifier/reward.json"#);
    let averaged = attempt(&desk, &harsh, &task, Task::SOLVE);
    assert_eq!((rewards(&averaged), cards(&averaged).len()), (json!({ "a": 1.0, "b": 1.0 }), 1));
}

#[test]
fn work_on_an_image_is_graded_by_its_working_directory() {
    let (desk, model) = (Desk::new(), Model::answering(|_| says(&card(4))));
    let dockerfile = format!("FROM {}\nWORKDIR /srv/work\nCOPY workspace/ .\n", images::busybox(&desk));
    let task = desk
        .task("task")
        .file("environment/Dockerfile", &dockerfile)
        .file("environment/workspace/old", "a\n");
    let script = format!("{}; rm old; mkdir target; touch target/out /etc/other", Task::SOLVE);
    let trial = attempt(&desk, &model, &task, &script);
    assert_eq!(rewards(&trial), json!({ "reward": 1.0, "fix_judge": 0.4 }));
    assert_eq!(column(&cards(&trial), "/filename"), json!(["answer.txt", "old"]));
    let prompts = String::from_iter(model.requests().iter().map(prompt));
    ["-wrong\n+right", "which deletes the file"].into_iter().for_each(|part| assert_has(&prompts, part));
}
