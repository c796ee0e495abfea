//! Caps, budgets, the lock and Ctrl-C.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::json;

use super::{Lab, REQUEST_USD, solve};
use crate::kit::{Desk, Invoke, wait_for};

/// A lab whose models answer only while the flag is set.
pub(super) fn held(desk: Desk, tasks: &[&str]) -> (Lab, Arc<AtomicBool>) {
    let (is_open, conversations) = (Arc::<AtomicBool>::default(), AtomicUsize::new(0));
    let seen = Arc::clone(&is_open);
    let lab = Lab::with(desk, tasks, move |asked| {
        wait_for("the test to let the model answer", || seen.load(Ordering::SeqCst));
        solve(asked, &conversations)
    });
    (lab, is_open)
}

#[test]
fn stages_add_up_to_a_report_with_intervals_pairs_and_denominators() {
    let lab = Lab::new(&["one", "two", "three"]);
    let keys = "samples = 2\ntreatments = ['alone', 'skilled.toml']\nstages = [{ id = 'pilot', tasks = ['two'], samples = 1 }]";
    lab.freeze(keys, &["good", "weak"]);
    lab.campaign(&["run", "--stage-id", "pilot"]).ok().prints("4 cells: 3 passed, 1 failed");
    assert_eq!(lab.json(&["report"])["arms"][0]["unscored"], json!({ "untouched": 5 }));
    lab.campaign(&["run"]).ok().prints("24 cells: 18 passed, 6 failed. $1.44 is charged");
    lab.campaign(&["run"]).ok();
    assert_eq!(lab.generations(), 24);

    let report = lab.json(&["report"]);
    let (good, weak, pair) = (&report["arms"][0], &report["arms"][2], &report["pairs"][1]);
    assert_eq!(json!([good["pass_at_k"]["2"]["value"], good["pass_at_k"]["1"]["tasks"]]), json!([1.0, 3]));
    assert_eq!(format!("{:.4}", good["pass_at_k"]["1"]["interval"][0].as_f64().unwrap()), "0.4385");
    assert_eq!(
        json!([weak["passed"], weak["failures"], weak["integrity"]]),
        json!([0, { "low_reward": 6 }, { "clean": 6 }])
    );
    assert_eq!(weak["sums"]["input_tokens"], json!({ "total": 1200.0, "cells": 6 }));
    for time in ["queue", "setup", "generation", "grading"] {
        assert_eq!(weak["sums"][format!("{time}_seconds")]["cells"], 6);
    }
    assert_eq!(
        json!([pair["model"], pair["difference"]["value"], pair["better"], pair["worse"]]),
        json!(["weak", 1.0, 3, 0])
    );
    assert_eq!(format!("{:.3}", pair["difference"]["interval"][0].as_f64().unwrap()), "-0.123");
    assert!(report["cells_per_hour"].as_f64().unwrap() > 0.0);
    lab.campaign(&["report"])
        .ok()
        .prints("PASS@1")
        .prints("1.000 (0.44 to 1.00; 3 tasks)")
        .prints("values of LAB_KEY");
    lab.desk.examroom(&["audit", "verify", "campaign.out"]).ok();
}

#[test]
fn no_cap_is_passed_and_each_is_reached() {
    for (caps, models, most) in [
        ("agents = 3", ["good", "weak"], 3),
        ("model = 1", ["good", "weak"], 2),
        ("provider = 1", ["good", "weak"], 1),
        ("account = 1", ["good, account = 'a'", "weak, account = 'b'"], 2),
        ("account = 1", ["good", "weak"], 1),
    ] {
        let (counts, conversations) = (Arc::new(Mutex::new((0, 0))), AtomicUsize::new(0));
        let seen = Arc::clone(&counts);
        let lab = Lab::with(Desk::new(), &["one"], move |asked| {
            if asked.results().is_empty() {
                let mut counts = seen.lock().unwrap();
                *counts = (counts.0 + 1, counts.1.max(counts.0 + 1));
            } else {
                wait_for("the cap to be reached", || seen.lock().unwrap().1 >= most);
                seen.lock().unwrap().0 -= 1;
            }
            solve(asked, &conversations)
        });
        lab.freeze(&format!("samples = 3\nconcurrency = {{ {caps}, grader = 1 }}"), &models);
        lab.campaign(&["run"]).ok();
        assert_eq!(*counts.lock().unwrap(), (0, most), "{caps}");
        let span = |result: serde_json::Value| {
            ["started_at", "finished_at"]
                .map(|end| result["verifier"][end].as_str().unwrap().parse::<jiff::Timestamp>().unwrap())
        };
        let spans = BTreeMap::from_iter(lab.records().iter().map(|record| span(record.result()).into()));
        assert!(
            spans.values().zip(spans.keys().skip(1)).all(|(end, next): (&jiff::Timestamp, _)| end <= next),
            "{spans:?}"
        );
    }
}

#[test]
fn a_cell_starts_only_if_its_worst_case_fits_the_budget() {
    let lab = Lab::new(&["one"]);
    lab.freeze("samples = 9\nbudget = { cell_usd = 0.5, campaign_usd = 0.8 }", &["good"]);
    assert_eq!(lab.json(&["plan"])["worst_case_usd"], 5.4);
    lab.campaign(&["run"])
        .exits(1)
        .prints("5 untouched, 4 passed")
        .complains("5 cells do not fit the budget: $0.24 of $0.80");
    lab.freeze("samples = 9\nbudget = { cell_usd = 0.5, campaign_usd = 5 }", &["good"]);
    lab.campaign(&["run"]).ok();
    assert_eq!(lab.generations(), 9);

    let endless = Lab::with(Desk::new(), &["one"], |_| crate::setups::shell("echo more >> answer.txt"));
    endless.freeze("budget.cell_usd = 0.5", &["good"]);
    endless.campaign(&["run"]).ok().prints("1 failed");
    assert!(endless.model.requests().len() as f64 * REQUEST_USD <= 0.5);
    assert_eq!(endless.records()[0].result()["usage"]["budget_spent"], "cost");
}

#[test]
fn one_coordinator_runs_and_ctrl_c_drains_it_and_a_second_stops_it() {
    let (lab, is_open) = held(Desk::new(), &["one"]);
    lab.freeze("samples = 5\nconcurrency.agents = 2\nbudget.cell_usd = 0.5", &["good"]);
    let mut first = lab.command(&["run"]).start();
    first.until("two agents are at work", || lab.generations() == 2);
    lab.campaign(&["run"]).exits(2).complains("another coordinator, process");
    first.press_ctrl_c();
    first.until_it_complains("press Ctrl-C again");
    is_open.store(true, Ordering::SeqCst);
    first.finish().exits(130).prints("3 untouched, 2 passed");

    is_open.store(false, Ordering::SeqCst);
    let mut second = lab.command(&["run"]).start();
    second.until("two more are at work", || lab.generations() == 4);
    second.press_ctrl_c();
    second.until_it_complains("press Ctrl-C again");
    second.press_ctrl_c();
    second.finish().exits(130).prints("1 untouched, 2 retry, 2 passed");
    is_open.store(true, Ordering::SeqCst);
    lab.campaign(&["plan"]).ok().prints("$1.32 is charged: $0.12 measured, and 2 attempts at the worst case");
    lab.campaign(&["run"]).ok().prints("5 passed");
}

#[test]
fn a_full_disk_stops_the_campaign_and_harms_no_record() {
    let lab = Lab::new(&["one"]);
    lab.freeze("samples = 3", &["good"]);
    let script = r#"mkdir campaign.out; mount -t tmpfs -o size=80M none campaign.out; "$@" --cell one:good:s1:alone:1
        fallocate -l 70M campaign.out/filler; "$@" || echo "status $?"; rm campaign.out/filler; "$@""#;
    let mut command = lab.desk.command_in_namespaces(&["--mount"], script, &["campaign", "run"]);
    let ran = command.env("LAB_KEY", &lab.key).run().ok();
    ran.complains("is full").prints("2 untouched, 1 passed").prints("status 1").prints("3 cells: 3 passed");
    assert_eq!(lab.generations(), 3);
}
