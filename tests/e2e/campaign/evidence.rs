//! What is retried, what is kept, and what is counted.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use super::{Lab, solve};
use crate::kit::{Desk, Invoke, Task, Turn, read};
use crate::setups::shell;

const ONCE: &str = "good, options = ['--max-retries=0']";

/// A lab whose provider fails as many requests as the counter says.
fn failing(tasks: &[&str]) -> (Lab, Arc<AtomicUsize>) {
    let (failures, conversations) = (Arc::new(AtomicUsize::new(0)), AtomicUsize::new(0));
    let left = Arc::clone(&failures);
    let lab = Lab::with(Desk::new(), tasks, move |asked| {
        match left.fetch_update(Ordering::SeqCst, Ordering::SeqCst, |left| left.checked_sub(1)) {
            Ok(_) => Turn::status(503),
            Err(_) => solve(asked, &conversations),
        }
    });
    (lab, failures)
}

fn statuses(lab: &Lab) -> String {
    Vec::from_iter(lab.records().iter().map(|record| record.result()["status"].as_str().unwrap().to_owned()))
        .join(" ")
}

#[test]
fn only_a_fault_is_retried_and_its_attempt_is_kept() {
    let (lab, failures) = failing(&["one"]);
    lab.freeze("retries = 1\nbudget.cell_usd = 0.5", &[ONCE, "weak"]);
    lab.campaign(&["run", "--cell", "one:weak"]).ok();
    failures.store(2, Ordering::SeqCst);
    lab.campaign(&["run"]).exits(1).prints("1 failed, 1 error").complains("it will be tried again");
    lab.campaign(&["run"]).exits(1);
    assert_eq!(lab.json(&["report"])["arms"][0]["unscored"], json!({ "error": 1 }));
    lab.campaign(&["run", "--retry-errors"]).ok().prints("$0.12 is charged");
    assert_eq!((statuses(&lab).as_str(), lab.generations()), ("error error passed failed", 4));
}

#[test]
fn an_attempt_whose_room_is_lost_is_charged_its_worst_case() {
    let lab = Lab::with(Desk::new(), &["one"], |_| shell("sleep 600"));
    lab.freeze("retries = 0\nbudget.cell_usd = 0.5", &["good"]);
    let mut running = lab.command(&["run"]).start();
    running.until("the agent asks", || lab.generations() == 1);
    let monitor = running.descendants()[0].parse().unwrap();
    rustix::process::kill_process(
        rustix::process::Pid::from_raw(monitor).unwrap(),
        rustix::process::Signal::KILL,
    )
    .unwrap();
    running.finish().exits(1).prints("1 error. $0.60 is charged");
}

#[test]
fn a_model_that_keeps_meeting_faults_is_asked_no_more() {
    let (lab, failures) = failing(&["one"]);
    lab.freeze("samples = 20\nconcurrency.agents = 1", &[ONCE]);
    failures.store(1000, Ordering::SeqCst);
    lab.campaign(&["run"]).exits(1).complains("5 faults in a row").prints("15 untouched, 5 retry");
}

#[test]
fn saved_work_is_graded_again_and_never_generated_again() {
    let lab = Lab::new(&[]);
    let gate = lab.desk.path("gate");
    let tests = format!(
        "[ ! -e {gate}/broken ] || exit 1\n{}\n[ ! -e {gate}/strict ] || echo 0 > /logs/verifier/reward.txt",
        Task::JUDGE
    );
    lab.desk.task("one").tests(&tests);
    lab.desk.write("gate/broken", "");
    lab.freeze(
        &format!("policy = ['{}']", lab.desk.policy(&format!("filesystem.read = ['{gate}']"))),
        &["good"],
    );
    lab.campaign(&["run"]).exits(1).prints("1 error");
    lab.desk.host("rm ../gate/broken").ok();
    lab.desk.examroom(&["campaign", "run", "--retry-errors"]).ok().prints("1 passed");
    lab.desk.write("gate/strict", "");
    lab.desk.examroom(&["campaign", "run", "--regrade"]).ok().prints("1 failed");
    assert_eq!((statuses(&lab).as_str(), lab.generations()), ("error passed failed", 1));
    assert_eq!(lab.records()[2].result()["regrades"]["status"], "passed");
    lab.desk.write("gate/broken", "");
    lab.campaign(&["run", "--regrade"]).exits(1).prints("1 error");
    lab.campaign(&["report"]).ok().prints("A regrade changed the verdict of 1 cell");
    assert_eq!(lab.json(&["report"])["arms"][0]["sums"]["requests"], json!({ "total": 2.0, "cells": 1 }));
}

#[test]
fn a_rerun_is_never_pass_at_1() {
    let conversations = AtomicUsize::new(0);
    let lab = Lab::with(Desk::new(), &["one"], move |asked| match asked.results().is_empty() {
        true => shell(["touch guess", Task::SOLVE][conversations.fetch_add(1, Ordering::SeqCst)]),
        false => Turn::text("done"),
    });
    lab.freeze("", &["good"]);
    lab.campaign(&["run"]).ok();
    lab.campaign(&["run", "--rerun"]).exits(2).complains("--cell");
    lab.campaign(&["run", "--rerun", "--cell", "one"]).ok();
    assert_eq!(lab.json(&["report"])["arms"][0]["pass_at_k"]["1"]["value"], 0.0);
    let latest = lab.json(&["report", "--latest"]);
    let arm = &latest["arms"][0];
    assert_eq!(
        json!([latest["view"], arm["pass_at_k"], arm["latest_pass_rate"]["value"]]),
        json!(["latest_results", {}, 1.0])
    );
    assert!(!lab.campaign(&["report", "--latest"]).ok().prints("LATEST RESULTS").stdout.contains("PASS@1"));
}

#[test]
fn a_record_that_is_edited_unsealed_damaged_or_holds_a_key_is_not_counted() {
    let lab = Lab::new(&["a", "b", "c", "d"]);
    lab.desk.task("e").file("instruction.md", &format!("The key is {}.", lab.key));
    lab.freeze("", &["weak"]);
    lab.campaign(&["run"]).ok();
    lab.desk.examroom(&["campaign", "report"]).ok().prints("5/5").prints("none was looked for");
    let results = lab.find("result.json");
    let edit = format!(
        "sed -i 's/\"failed\"/\"passed\"/' {}; rm $(dirname {})/seal.json; echo >{}",
        results[0], results[1], results[2]
    );
    lab.desk.host(&edit).ok();
    lab.campaign(&["run"]).exits(1).prints("1 damaged");
    let report = lab.campaign(&["report"]).exits(1).prints("1/5");
    for cause in
        ["result.json was edited", "seal.json is missing", "cannot be read", "holds the value of LAB_KEY"]
    {
        crate::kit::assert_has(&report.stderr, cause);
    }
    assert_eq!((read(&results[2]).as_str(), lab.generations()), ("\n", 5));
}

#[test]
fn no_agent_sees_another_cells_record() {
    let desk = Desk::new();
    let (project, policy) =
        (desk.path("project"), desk.policy(&format!("filesystem.read = ['{}']", desk.path("project"))));
    let look = format!(
        "grep -rl right {project}/campaign.out > seen; cat {project}/skill.md >> seen; {}",
        Task::SOLVE
    );
    let lab =
        Lab::with(
            desk,
            &["one"],
            move |asked| if asked.results().is_empty() { shell(&look) } else { Turn::text("done") },
        );
    lab.freeze(&format!("samples = 2\nconcurrency.agents = 1\npolicy = ['{policy}']"), &["good"]);
    lab.campaign(&["run"]).ok();
    lab.desk.host("grep -rl right campaign.out").ok();
    let patch = lab.records()[1].patch();
    assert!(patch.contains(super::SKILL) && !patch.contains("campaign.out"), "{patch}");
}
