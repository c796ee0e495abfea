//! A spent budget freezes the work, which is then graded.

use std::time::Duration;

use rustix::process::Signal;

use super::{Trial, counted, done, shell, solve};
use crate::kit::{Invoke, Model, Protocol, Turn, Usage, assert_has, wait_for};

#[test]
fn turns_tokens_and_cost_end_the_work() {
    let usage = Usage { input: 100_000, ..Usage::DEFAULT };
    for (flag, value, stop) in [
        ("--max-turns", "2", "max_turns"),
        ("--max-total-tokens", "150000", "budget"),
        ("--max-cost-usd", "0.15", "budget"),
    ] {
        let trial = Trial::new(Protocol::Messages, Model::answering(move |_| solve().usage(usage)));
        let prices = trial.desk.write("prices.toml", PRICES);
        trial.ends(&[flag, value, "--prices", &prices, "--max-output-tokens", "100"], "passed", stop);
        assert!((1..=2).contains(&trial.model.requests().len()), "{flag}");
    }
}

const PRICES: &str = "version = 1\n[models.model-x]\ninput = 1.0\noutput = 1.0\n";

#[test]
fn the_clock_ends_a_slow_command_and_a_slow_reply() {
    for slow in [shell("sleep 900"), done().after(Duration::from_secs(12))] {
        let trial = Trial::scripted([solve(), slow]);
        let record = trial.ends(&["--wall-clock-seconds", "4"], "passed", "wall_clock");
        assert_eq!(record.text("agent/exit-code.txt"), "124\n");
    }
}

#[test]
fn a_limit_of_the_room_ends_the_work() {
    let trial = Trial::scripted([solve(), shell("yes")]);
    let policy = trial.desk.policy("limits.output = '1MiB'");
    let record = trial.ends(&["--policy", &policy], "passed", "room_limit");
    assert_eq!(record.result()["ending"]["limit"], "output");
}

#[test]
fn a_reply_that_is_cut_off_runs_nothing() {
    let cut = || shell("touch ran").out_of_tokens();
    let trial = Trial::scripted([cut(), cut(), solve(), cut(), cut(), cut()]);
    let record = trial.ends(&[], "passed", "output_cap");
    assert_eq!((record.changed(), counted(&record, "turns")), (vec!["answer.txt".into()], 6.into()));
    assert_has(&trial.model.requests()[1].text(), "reached the limit on its length");
}

#[test]
fn an_interrupt_ends_the_wait_for_a_retry() {
    let trial = Trial::scripted([Turn::status(429).header("retry-after", "500")]);
    let running = trial.command(&[]).start();
    wait_for("the request", || !trial.model.requests().is_empty());
    running.signal(Signal::INT);
    running.finish().exits(130);
    assert!(!trial.desk.latest().has("result.json"));
}

#[test]
fn resuming_counts_only_trials_with_the_same_settings() {
    let trial = Trial::new(Protocol::Chat, Model::answering(|_| done()));
    for (flag, requests) in [("--max-turns", 1), ("--max-turns", 1), ("--max-requests", 2)] {
        trial.command(&["--resume", flag, "5"]).run().ok();
        assert_eq!(trial.model.requests().len(), requests);
    }
}
