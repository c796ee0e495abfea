//! A campaign that is killed again and again.

use std::collections::BTreeSet;
use std::process::Command;
use std::thread;
use std::time::Duration;

use rustix::process::Signal;

use super::{Lab, REQUEST_USD};
use crate::kit::{Invoke, marker};

#[test]
fn killed_now_and_then_it_does_each_cell_once_within_its_budget() {
    let lab = Lab::new(&["one", "two"]);
    survive(&lab, 15, &|| lab.command(&["run"]), &|| thread::sleep(up_to(Duration::from_millis(1200))));
}

#[test]
#[ignore = "tests/run campaign"]
fn killed_a_hundred_times_it_does_each_cell_once_within_its_budget() {
    let lab = Lab::new(&["one", "two"]);
    survive(&lab, 100, &|| lab.command(&["run"]), &|| thread::sleep(up_to(Duration::from_millis(1200))));
}

pub(super) fn up_to(longest: Duration) -> Duration {
    longest * u32::from_str_radix(&marker()[1..5], 16).unwrap() / 0xffff
}

/// Kills each run once `meanwhile` returns. The matrix and the budget grow whenever a run ends first, so that both
/// are always near their end.
pub(super) fn survive(lab: &Lab, kills: usize, run: &dyn Fn() -> Command, meanwhile: &dyn Fn()) {
    let (mut samples, mut budget, mut killed, mut saved) = (1, 3.0, 0, BTreeSet::new());
    loop {
        let keys = format!("samples = {samples}\nbudget = {{ cell_usd = 0.5, campaign_usd = {budget} }}");
        lab.freeze(&format!("{keys}\ntreatments = ['alone', 'skilled.toml']"), &["good", "weak"]);
        let running = run().start();
        if killed < kills {
            meanwhile();
            running.signal(Signal::KILL);
        }
        let ran = running.finish();
        let (plan, now) = (lab.json(&["plan"]), lab.saved());
        let (billed, charged) =
            (lab.model.requests().len() as f64 * REQUEST_USD, plan["charged_usd"].as_f64().unwrap());
        assert!(billed <= charged + 1e-6 && charged <= budget, "{billed} {charged} {budget}");
        assert!(saved.is_subset(&now), "saved work was lost: {saved:?}");
        saved = now;
        match ran.status {
            -9 => killed += 1,
            0 if killed == kills => break,
            0 => samples += 1,
            _ => drop(ran.exits(1).complains("do not fit the budget")),
        }
        budget += if budget - charged < 1.2 { 3.0 } else { 0.0 };
    }
    let (cells, report) = (samples * 8, lab.json(&["report"]));
    let folders = BTreeSet::from_iter(saved.iter().map(|(cell, _)| cell));
    assert_eq!([saved.len(), folders.len(), lab.records().len()], [cells; 3]);
    let passed = Vec::from_iter(
        report["arms"].as_array().unwrap().iter().map(|arm| arm["passed"].as_u64().unwrap() as usize),
    );
    assert_eq!(passed, [cells / 4, cells / 4, 0, cells / 4]);
    // Each conversation beyond the cells' own is an attempt that was cut off before its work was saved.
    let (begun, cut_off) = (lab.generations(), report["unmeasured_attempts"].as_u64().unwrap() as usize);
    assert!(
        (cells..=cells + cut_off).contains(&begun),
        "{begun} conversations, {cells} cells, {cut_off} cut off"
    );
    let ended = lab.model.requests().len() - begun;
    println!(
        "{kills} kills: {cells} cells, {cut_off} attempts cut off, {begun} conversations, {ended} with a last request"
    );
}
