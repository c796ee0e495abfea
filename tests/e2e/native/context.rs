//! A full context.

use super::{Trial, counted, done, shell, solve};
use crate::kit::{Model, Protocol, Turn, Usage, assert_has, assert_lacks};

const CAP: [&str; 2] = ["--max-context-tokens", "5000"];

fn filling() -> Turn {
    shell("echo right > answer.txt; echo seen-$((6 * 7))").usage(Usage { input: 6000, ..Usage::DEFAULT })
}

fn overflow(protocol: Protocol) -> Turn {
    match protocol {
        Protocol::Chat | Protocol::Responses => Turn::error(400, "context_length_exceeded", "too long"),
        Protocol::Messages => {
            Turn::error(400, "invalid_request_error", "prompt is too long: 9 tokens > 8 maximum")
        }
        Protocol::Converse => {
            Turn::error(400, "ValidationException", "Input is too long for requested model.")
        }
    }
}

#[test]
fn at_the_cap_the_model_goes_on_from_its_notes() {
    let trial = Trial::scripted([filling(), Turn::text("my notes"), done()]);
    let record = trial.ends(&CAP, "passed", "finished");
    let [_, summing, after] = &trial.model.requests()[..] else { panic!("expected three requests") };
    assert!(summing.tools().is_empty());
    assert_has(&summing.text(), "seen-42");
    assert_has(&after.text(), "Make the answer right.");
    assert_has(&after.text(), "my notes");
    assert_lacks(&after.text(), "seen-42");
    assert_eq!([counted(&record, "compactions"), counted(&record, "turns")], [1, 2]);
}

#[test]
fn a_providers_overflow_is_compacted_too_with_less_each_time() {
    for protocol in Protocol::ALL {
        let long = shell("seq 3000").usage(Usage { input: 3000, ..Usage::DEFAULT });
        let turns = [long, overflow(protocol), overflow(protocol), Turn::text("my notes"), solve(), done()];
        let trial = Trial::new(protocol, Model::script(turns));
        assert_eq!(counted(&trial.ends(&[], "passed", "finished"), "compactions"), 1);
        let sizes = Vec::from_iter(trial.model.requests().iter().map(|asked| asked.bytes.len()));
        assert!(sizes[1] > sizes[2] && sizes[2] > sizes[3], "{sizes:?}");
    }
}

#[test]
fn replies_that_are_cut_off_ever_sooner_mean_a_full_context() {
    let cut = |output| done().out_of_tokens().usage(Usage { output, ..Usage::DEFAULT });
    let trial = Trial::scripted([solve(), cut(50), cut(25), Turn::text("my notes"), done()]);
    assert_eq!(counted(&trial.ends(&[], "passed", "finished"), "compactions"), 1);
}

#[test]
fn by_setting_or_when_nothing_helps_a_full_context_ends_the_work() {
    let trial = Trial::scripted([filling()]);
    trial.ends(&[&CAP[..], &["--on-full-context", "stop"]].concat(), "passed", "context_full");
    assert_eq!(trial.model.requests().len(), 1);

    Trial::scripted([filling(), Turn::text("my notes"), overflow(Protocol::Chat)]).ends(
        &CAP,
        "passed",
        "context_full",
    );
}

#[test]
fn with_no_usage_the_context_is_estimated() {
    let long = || shell("echo right > answer.txt; seq 2000").no_usage();
    let trial = Trial::scripted([long(), long(), long()]);
    let record = trial.ends(&[&CAP[..], &["--on-full-context", "stop"]].concat(), "passed", "context_full");
    assert_eq!(counted(&record, "turns"), 2);
}

#[test]
fn a_task_that_never_fitted_is_not_the_agents_failure() {
    Trial::scripted([overflow(Protocol::Chat)]).ends(&[], "error: provider", "error");
    Trial::scripted([]).ends(&["--max-context-tokens", "10"], "error: bad_input", "error");
}
