//! Tokens, cost, budgets and the trajectory, all from the wire.

use std::io::{self, Read, Write};
use std::net::TcpListener;
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use super::{Bench, assert_fields};
use crate::kit::{Model, Protocol, Task, Turn, Usage};

const USAGE: Usage = Usage { input: 1000, cached: 600, cache_write: 0, output: 200, reasoning: 50 };
/// That usage costs 400 x 2 + 600 x 0.5 + 200 x 10 millionths.
const PRICES: &str = "version = 1\n[models.m]\ninput = 2\ncached = 0.5\noutput = 10\n";

fn priced(bench: &Bench) -> String {
    bench.desk.write("prices.toml", PRICES)
}

#[test]
fn each_protocol_is_counted_and_priced() {
    for protocol in Protocol::ALL {
        let turn =
            Turn::call("shell", json!({"command": "ls"})).reasoning("Hmm").usage(USAGE).served_by("m-2");
        let bench = Bench::new(protocol, Model::script([Turn::status(429), turn.clone(), turn]), "");
        let whole = bench.call(json!({"stream": false})).replace("converse-stream", "converse");
        let record = bench
            .eval(&["--prices", &priced(&bench)], &[bench.call(json!({})), bench.call(json!({})), whole]);
        record.assert_outcome("failed: empty_patch");
        let result = record.result();
        let expected = json!({
            "input_tokens": 2000, "cached_tokens": 1200, "output_tokens": 400, "cost_usd": 0.0062, "requests": 3,
            "retries": 1, "failures": {"rate_limit": 1}, "context_tokens": 1000, "last_context_tokens": 1000,
            "tool_calls": 2, "models": {"m-2": 2},
        });
        assert_fields(&result["usage"], expected);
        if matches!(protocol, Protocol::Chat | Protocol::Responses) {
            assert_eq!(result["usage"]["reasoning_tokens"], 100);
        }
        assert_fields(&result["agent_result"], json!({"n_input_tokens": 2000, "cost_usd": 0.0062}));
        assert!(
            ["queue", "setup", "generation", "grading"].iter().all(|phase| result["times"][phase].is_f64())
        );
        assert_eq!(record.json("agent/prices.json")["models"]["m"]["cached"], 0.5);
        let logged =
            record.assert_logged(json!({"kind": "model", "status": 200, "model": "m", "served_by": "m-2"}));
        assert_fields(&logged["usage"], json!({"output_tokens": 200, "cost_usd": 0.0031}));
        bench.desk.examroom(&["audit", "--follow"]).ok().prints("(m-2, 1000 in, 200 out, $0.0031)");
    }
}

#[test]
fn missing_usage_stays_missing() {
    for protocol in Protocol::ALL {
        let bench = Bench::new(
            protocol,
            Model::script([Turn::text("a").usage(USAGE), Turn::text("b").no_usage()]),
            "",
        );
        let result = bench
            .eval(&["--prices", &priced(&bench)], &[bench.call(json!({})), bench.call(json!({}))])
            .result();
        assert_fields(
            &result["usage"],
            json!({"input_tokens": null, "cost_usd": null, "requests_without_usage": 1}),
        );
        assert_fields(&result["usage"]["observed"], json!({"input_tokens": 1000, "cost_usd": 0.0031}));
        assert_eq!(result["agent_result"]["n_output_tokens"], Value::Null);
    }
}

/// The provider never ends its reply, so the room sees the first event only if nothing is buffered.
#[test]
fn a_stream_is_passed_on_at_once_and_one_that_is_left_has_no_count() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let upstream = format!("upstream = '{}'", listener.local_addr().unwrap());
    thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        stream.read_exact(&mut [0; 4]).unwrap();
        let event = json!({"choices": [{"delta": {"content": "first"}}]});
        write!(stream, "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\ndata: {event}\n\n")
            .unwrap();
        io::copy(&mut stream, &mut io::sink())
    });
    let bench = Bench::new(Protocol::Chat, Model::script([]), &upstream);
    let lines = [
        bench.call(json!({})) + " -N > /tmp/reply &",
        "until grep -qs first /tmp/reply; do sleep 0.1; done".into(),
    ];
    let record = bench.eval(&["--offline"], &lines);
    record.assert_outcome("failed: empty_patch");
    assert_fields(
        &record.result()["usage"],
        json!({"requests_without_usage": 1, "input_tokens": null, "failures": {}}),
    );
}

#[test]
fn a_spent_budget_stops_requests_and_the_work_is_graded() {
    let limits = [
        ("--max-cost-usd", "0.006", "cost"),
        ("--max-total-tokens", "2000", "tokens"),
        ("--max-requests", "2", "requests"),
    ];
    for (flag, limit, spent) in limits {
        let bench = Bench::new(Protocol::Chat, Model::answering(|_| Turn::text("Hi").usage(USAGE)), "");
        // The agent cannot opt out of being counted.
        let call = bench.call(json!({"stream_options": {"include_usage": false}}));
        let lines = [Task::SOLVE.into(), format!("for i in 1 2 3 4; do {call}; done; exit 1")];
        let record = bench.eval(&["--prices", &priced(&bench), flag, limit], &lines);
        record.assert_outcome("passed");
        assert_eq!(bench.model.requests().len(), 2, "{flag}");
        assert_fields(&record.result()["usage"], json!({"budget_spent": spent, "output_tokens": 400}));
        record
            .assert_logged(json!({"kind": "model", "decision": "deny", "reason": format!("budget_{spent}")}));
    }
}

#[test]
fn an_agent_that_keeps_asking_is_ended_and_graded() {
    let bench = Bench::new(Protocol::Chat, Model::answering(|_| Turn::text("Hi")), "");
    let lines = [Task::SOLVE.into(), format!("while :; do {}; sleep 1; done", bench.call(json!({})))];
    let record = bench.eval(&["--max-requests", "1"], &lines);
    record.assert_outcome("passed");
    assert_eq!(record.result()["ending"], json!({"kind": "limit", "limit": "budget"}));
}

#[test]
fn calls_at_one_time_cannot_outrun_a_budget() {
    let slow = Turn::text("Hi").usage(USAGE).after(Duration::from_millis(300));
    let bench = Bench::new(Protocol::Messages, Model::answering(move |_| slow.clone()), "");
    let crowd =
        [format!("for i in 1 2 3 4 5 6; do {} & done; wait", bench.call(json!({"max_tokens": 2000})))];
    bench.eval(&["--max-total-tokens", "2000"], &crowd);
    assert_eq!(bench.model.requests().len(), 2);
    bench.eval(&[], &crowd);
    assert_eq!(bench.model.requests().len(), 2 + 6);
}

#[test]
fn prices_can_come_from_the_providers_list() {
    let pricing = json!({"prompt": "0.000002", "completion": "0.00001", "input_cache_read": "0.0000005"});
    let list = json!({"data": [{"id": "m", "pricing": pricing}, {"id": "router", "pricing": {"prompt": "-1", "completion": "-1"}}]});
    let model = Model::answering(move |asked| match asked.protocol {
        None => Turn::raw(200, &list.to_string()),
        Some(_) => Turn::text("Hi").usage(USAGE),
    });
    let bench = Bench::new(Protocol::Chat, model, "");
    let record = bench
        .eval(&["--max-cost-usd", "1"], &[bench.call(json!({})), bench.call(json!({"model": "router"}))]);
    assert_eq!(record.result()["usage"]["cost_usd"], 0.0031);
    assert_eq!(
        record.json("agent/prices.json")["models"],
        json!({"m": {"input": 2.0, "output": 10.0, "cached": 0.5}})
    );
    assert_eq!(bench.reasons(), ["allowed", "allowed", "no_price"]);
}
