//! A solved task over each protocol, and what goes on the wire for it.

use serde_json::{Value, json};

use super::{Trial, counted, done, shell};
use crate::kit::{Model, Protocol, Turn, assert_has};

const MODEL: &str = "acme/anthropic.model:1";

/// With reasoning, two calls in one reply, a failed call and a reply that is cut off.
pub(super) fn solved(protocol: Protocol, effort: &str) -> Trial {
    let fix = json!({"path": "answer.txt", "old": "wrong", "new": "right"});
    let turns = [
        shell("ls")
            .and_text("I will look.")
            .reasoning("First look.")
            .and_call("read", json!({"path": "answer.txt"})),
        Turn::call("edit", fix).and_call("read", json!({"path": "absent"})),
        Turn::text("And so").out_of_tokens(),
        done(),
    ];
    let trial = Trial::new(protocol, Model::script(turns));
    let flags = ["--model-id", MODEL, "--reasoning-effort", effort, "--max-output-tokens", "4000"];
    trial.ends(&flags, "passed", "finished");
    trial
}

#[test]
fn a_task_is_solved_over_each_protocol() {
    for (protocol, effort, replayed, cache) in [
        (Protocol::Chat, "/reasoning_effort", "First look.", None),
        (Protocol::Responses, "/reasoning/effort", Turn::SIGNATURE, Some("prompt_cache_key")),
        (Protocol::Messages, "/output_config/effort", Turn::SIGNATURE, Some("cache_control")),
        (
            Protocol::Converse,
            "/additionalModelRequestFields/output_config/effort",
            Turn::SIGNATURE,
            Some("cachePoint"),
        ),
    ] {
        let trial = solved(protocol, "high");
        let (record, requests) = (trial.desk.latest(), trial.model.requests());
        assert_eq!(requests.len(), 4, "there is no call before the first real one");
        for asked in &requests {
            assert!(asked.streamed());
            assert_eq!(asked.tools(), ["shell", "read", "edit"]);
            assert_eq!(asked.body.pointer(effort), Some(&json!("high")));
            assert_has(&asked.text(), "Make the answer right.");
            assert_has(&asked.text(), ":4000");
            cache.inspect(|mark| assert_has(&asked.text(), mark));
        }
        assert_has(&requests[3].text(), replayed);
        let results = trial.results();
        assert_eq!(
            results[..3],
            ["answer.txt\n[the command exited with status 0]", "1\twrong\n", "[replaced 1]"]
        );

        assert!(record.path.ends_with("task/trajectories/acme_anthropic.model_1/native/run_1"));
        assert_eq!(counted(&record, "tool_calls"), json!({"shell": 1, "read": 2, "edit": 1}));
        assert_eq!(record.result()["agent_result"]["n_input_tokens"], 400);
        assert_eq!(record.audit("model").len(), 4);
        assert_has(&record.text("agent/trajectory.json"), "I will look.");
        assert_has(
            &record.text("agent/terminal.log"),
            "I will look.\n> shell {\"command\":\"ls\"}\nanswer.txt\n",
        );
        trial.desk.examroom(&["audit", "verify"]).ok();
    }
}

#[test]
fn requests_have_the_types_that_the_vendors_sdks_declare() {
    for protocol in Protocol::ALL {
        let trial = solved(protocol, "high");
        let mut requests = trial.model.requests();
        if matches!(protocol, Protocol::Messages | Protocol::Converse) {
            requests.extend(solved(protocol, "2048").model.requests());
        }
        let mut bodies = Vec::from_iter(requests.into_iter().map(|asked| asked.body));
        // Other servers add this to OpenAI's protocol. It is sent only to one that sent it.
        let messages =
            bodies.iter_mut().filter_map(|body| body.get_mut("messages")?.as_array_mut()).flatten();
        messages.for_each(|message| drop(message.as_object_mut().unwrap().remove("reasoning_content")));
        let mut control = bodies[1].clone();
        control[if protocol == Protocol::Responses { "input" } else { "messages" }][0]["misspelt"] = json!(1);
        bodies.push(control);

        let file = trial.desk.write("bodies.json", json!(bodies).to_string());
        let checked =
            trial.desk.python(include_str!("../fixtures/check-requests.py"), &[protocol.name(), &file]).ok();
        let mut faults: Vec<Value> = serde_json::from_str(&checked.stdout).unwrap();
        assert_ne!(faults.pop().unwrap(), json!([]), "{protocol:?}: the control passed");
        assert_eq!(faults, vec![json!([]); bodies.len() - 1], "{protocol:?}");
    }
}
