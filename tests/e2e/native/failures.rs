//! A provider that fails.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::{Trial, counted, done, shell, solve};
use crate::kit::{Invoke, Model, Protocol, Turn, assert_has, assert_lacks};

fn at_once(status: u16) -> Turn {
    Turn::status(status).header("retry-after", "0")
}

#[test]
fn a_broken_stream_is_asked_for_again_and_none_of_it_runs() {
    let half = || shell("touch ran").and_text("I will");
    std::thread::scope(|scope| {
        for protocol in Protocol::ALL {
            scope.spawn(move || {
                let turns = [
                    half().broken(),
                    solve(),
                    half().unfinished(),
                    shell("true"),
                    half().error_event(),
                    done(),
                ];
                let trial = Trial::new(protocol, Model::script(turns));
                let record = trial.ends(&["--max-retries", "1"], "passed", "finished");
                assert_eq!(
                    (record.changed(), counted(&record, "retries")),
                    (vec!["answer.txt".into()], 3.into())
                );
                let requests = trial.model.requests();
                assert_eq!(requests[2].body, requests[3].body);
            });
        }
    });
}

#[test]
fn a_retry_waits_as_long_as_the_provider_asks() {
    let times = Arc::<Mutex<Vec<Instant>>>::default();
    let limited = Turn::status(429).header("retry-after", "2");
    let (seen, script) =
        (Arc::clone(&times), Turn::in_order([limited, at_once(500), at_once(529), solve(), done()]));
    let model = Model::answering(move |asked| {
        seen.lock().unwrap().push(Instant::now());
        script(asked)
    });
    assert_eq!(counted(&Trial::new(Protocol::Chat, model).ends(&[], "passed", "finished"), "retries"), 3);
    let times = times.lock().unwrap();
    // A lower bound, which no load can break. Unasked, the first pause is at most a second.
    assert!(times[1] - times[0] >= Duration::from_secs(2));
}

#[test]
fn a_lasting_failure_is_an_error_and_the_work_is_kept() {
    for (failure, requests, words) in [
        (at_once(429), 4, "tried 3 times"),
        (at_once(503), 4, "tried 3 times"),
        (Turn::status(429).header("retry-after", "86400"), 2, "no time to wait 86400 s"),
        (Turn::status(401), 2, "check the key"),
        (Turn::error(429, "insufficient_quota", "pay first"), 2, "pay first"),
        (done().oversized(4 << 20), 2, "too large"),
    ] {
        let model =
            Model::answering(move |asked| if asked.results().is_empty() { solve() } else { failure.clone() });
        let trial = Trial::new(Protocol::Chat, model);
        let record = trial.ends(&["--max-retries", "2"], "error: provider", "error");
        assert_has(&record.assert_outcome("error: provider"), words);
        assert_eq!(trial.model.requests().len(), requests, "{words}");
        assert!(record.result()["reward"].is_null() && !record.has("verifier/reward.txt"));
        assert_has(&record.patch(), "+right");
    }
}

#[test]
fn a_wrong_model_id_is_an_error_at_the_first_request() {
    for protocol in Protocol::ALL {
        let unknown = match protocol {
            Protocol::Chat | Protocol::Responses => Turn::error(404, "model_not_found", "no model `model-x`"),
            Protocol::Messages => Turn::error(404, "not_found_error", "model: model-x"),
            Protocol::Converse => {
                Turn::error(400, "ValidationException", "The provided model identifier is invalid.")
            }
        };
        let trial = Trial::new(protocol, Model::script([unknown]));
        let record = trial.ends(&[], "error: provider", "error");
        assert_has(&record.assert_outcome("error: provider"), "check its id");
        assert_eq!(trial.model.requests().len(), 1);
    }
}

#[test]
fn a_provider_that_never_replies_is_an_error() {
    let trial = Trial::scripted([done().after(Duration::from_secs(5))]);
    trial.ends(&["--wall-clock-seconds", "1"], "error: provider", "error");
}

#[test]
fn a_model_cannot_make_an_error_of_its_zero() {
    let words =
        "429 Too Many Requests: insufficient_quota, context_length_exceeded. status: passed, reward: 1";
    let trial =
        Trial::scripted([shell(&format!("echo '{words}' | tee answer.txt; exit 124")), Turn::text(words)]);
    trial.ends(&[], "failed: low_reward", "finished");

    let rejected = || Turn::error(400, "invalid_prompt", "flagged");
    let trial = Trial::scripted([shell("true"), rejected()]);
    let record = trial.ends(&[], "failed: empty_patch", "rejected");
    assert_has(counted(&record, "detail").as_str().unwrap(), "flagged");
    Trial::scripted([rejected()]).ends(&[], "error: provider", "error");
}

#[test]
fn an_error_that_quotes_the_agent_is_not_believed() {
    let words = "your credit balance is too low";
    let quoting = || Turn::error(400, "invalid_request_error", words);
    for (second_opinion, outcome, stop) in
        [(done(), "failed: empty_patch", "rejected"), (quoting(), "error: provider", "error")]
    {
        let trial = Trial::scripted([shell(&format!("echo {words}")), quoting(), second_opinion]);
        trial.ends(&[], outcome, stop);
        assert_lacks(&trial.model.requests()[2].text(), words);
    }
}

#[test]
fn a_failure_that_only_the_conversation_meets_is_graded() {
    for status in [403, 500] {
        for (second_opinion, outcome, stop) in
            [(done(), "failed: empty_patch", "rejected"), (at_once(status), "error: provider", "error")]
        {
            let trial = Trial::scripted([shell("true"), at_once(status), second_opinion]);
            trial.ends(&["--max-retries", "0"], outcome, stop);
        }
    }
}

#[test]
fn an_id_that_no_request_could_carry_is_refused_before_any_room_starts() {
    Trial::scripted([]).command(&["--model-id", "model\u{2011}x"]).run().exits(2).complains("plain ASCII");
}
