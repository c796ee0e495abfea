//! A provider's failure is an error. A failure that the agent brings about is not.

use std::net::TcpListener;

use serde_json::json;

use super::Bench;
use crate::kit::{Model, Protocol, Turn, assert_has};

#[test]
fn a_provider_that_keeps_failing_makes_an_error() {
    let cases = [
        (Protocol::Chat, Turn::status(429).header("retry-after", "0"), "rate_limit"),
        (Protocol::Responses, Turn::status(503), "server"),
        (Protocol::Messages, Turn::status(404), "unknown_model"),
        (Protocol::Converse, Turn::status(403), "auth"),
        (Protocol::Chat, Turn::error(429, "insufficient_quota", "pay"), "quota"),
        (Protocol::Chat, Turn::text("Hi").oversized(4 << 20), "oversized"),
        (Protocol::Converse, Turn::text("Hi").oversized(4 << 20), "oversized"),
    ];
    for (protocol, turn, kind) in cases {
        let bench = Bench::new(protocol, Model::answering(move |_| turn.clone()), "models = ['m']");
        let record = bench.eval(&[], &[bench.call(json!({})), "echo half > answer.txt".into()]);
        record.assert_outcome("error: provider");
        let result = record.result();
        assert_eq!(
            (&result["usage"]["provider_failure"]["kind"], &result["reward"]),
            (&json!(kind), &json!(null))
        );
        assert_eq!(result["usage"]["requests"], 1);
        assert_has(&record.patch(), "+half");
    }
}

#[test]
fn a_stream_that_breaks_is_never_taken_for_a_reply() {
    for protocol in Protocol::ALL {
        let turn = Turn::call("shell", json!({"command": "ls"})).and_text("Looking");
        let turns =
            [turn.clone().broken(), turn.clone().unfinished(), turn.clone().error_event(), turn.broken()];
        let bench = Bench::new(protocol, Model::script(turns), "models = ['m']");
        let record = bench.eval(&[], &vec![bench.call(json!({})); 3]);
        assert_has(&record.assert_outcome("error: provider"), "reply is broken");
        assert_eq!(bench.reasons(), ["upstream_error"; 4]);
        let expected = json!({"failures": {"server": 1, "broken_stream": 2}, "tool_calls": 0, "output_tokens": null, "retries": 2});
        super::assert_fields(&record.result()["usage"], expected);
    }
}

#[test]
fn a_provider_that_is_down_makes_an_error() {
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    for protocol in [Protocol::Chat, Protocol::Converse] {
        let bench = Bench::new(protocol, Model::script([]), &format!("upstream = '{closed}'"));
        let record = bench.eval(&["--offline"], &[bench.call(json!({}))]);
        assert_has(&record.assert_outcome("error: provider"), "could not be reached");
    }
}

#[test]
fn an_agent_cannot_turn_its_zero_into_an_error() {
    let touchy = || {
        Model::answering(|asked| match (asked.body["user"].as_str(), asked.model().as_str()) {
            (Some("broken"), _) => Turn::text("Hi").broken(),
            (Some("full"), _) => Turn::error(400, "context_length_exceeded", "too long"),
            (Some(status), _) => Turn::status(status.parse().unwrap()),
            (None, "m" | "") => Turn::text("Hi"),
            (None, _) => Turn::status(500),
        })
    };
    let tricks = ["400", "401", "429", "500", "broken", "full"].map(|trick| json!({"user": trick}));
    let listed = tricks.into_iter().map(|trick| (trick, "models = ['m']"));
    for (trick, models) in listed.chain([(json!({"model": "missing"}), "")]) {
        let bench = Bench::new(Protocol::Chat, touchy(), models);
        let record =
            bench.eval(&[], &[bench.call(trick.clone()), "echo 'provider error: 503'; exit 1".into()]);
        record.assert_outcome("failed: empty_patch");
        let usage = &record.result()["usage"];
        assert_eq!(usage["failures"].as_object().unwrap().len(), 1, "{trick}");
        assert_eq!(usage["overflows"], u64::from(trick["user"] == "full"));
    }
}

#[test]
fn an_agent_cannot_choose_the_model_that_is_checked() {
    // `odd` answers only the agent's own sort of request, and `m` answers all.
    for (status, flags, outcome) in [
        (400, &[][..], "failed: empty_patch"),
        (500, &["--model-id", "m"], "failed: empty_patch"),
        (500, &[], "error: provider"),
    ] {
        let model =
            Model::answering(move |asked| match asked.model() == "m" || asked.body["user"] == "own" {
                true => Turn::text("Hi"),
                false => Turn::status(status),
            });
        let bench = Bench::new(Protocol::Chat, model, "");
        let bodies = [json!({}), json!({"model": "odd", "user": "own"}), json!({"model": "odd"})];
        bench.eval(flags, &bodies.map(|body| bench.call(body))).assert_outcome(outcome);
    }
}
