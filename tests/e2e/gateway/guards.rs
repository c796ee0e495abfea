//! The provider fetches nothing for the agent, and the key stays outside.

use serde_json::{Value, json};

use super::Bench;
use crate::kit::{Desk, Invoke, Model, Protocol, Turn, assert_has, assert_lacks, marker};

const REPOSITORY: &str = "https://code.example.test/answer";

/// For each protocol: a function tool, and the keys that offer a list of tools.
fn offer(protocol: Protocol, hosted: &[Value]) -> Value {
    let function = match protocol {
        Protocol::Chat => json!({"type": "function", "function": {"name": "shell", "parameters": {}}}),
        Protocol::Responses => json!({"type": "function", "name": "shell", "parameters": {}}),
        Protocol::Messages => json!({"name": "shell", "input_schema": {}}),
        Protocol::Converse => json!({"toolSpec": {"name": "shell", "inputSchema": {"json": {}}}}),
    };
    let tools = json!({"tools": ([&[function], hosted].concat())});
    if protocol == Protocol::Converse { json!({"toolConfig": tools}) } else { tools }
}

#[test]
fn hosted_search_fetch_and_connector_tools_never_reach_the_provider() {
    let cases = [
        (Protocol::Chat, json!({"type": "web_search"}), json!({"web_search_options": {}}), "search_option"),
        (
            Protocol::Responses,
            json!({"type": "web_search_preview"}),
            offer(
                Protocol::Responses,
                &[json!({"type": "mcp", "server_label": "code", "server_url": REPOSITORY})],
            ),
            "remote_mcp",
        ),
        (
            Protocol::Messages,
            json!({"type": "web_fetch_20250910", "name": "web_fetch"}),
            json!({"mcp_servers": [{"type": "url", "name": "code", "url": REPOSITORY}]}),
            "remote_mcp",
        ),
        (
            Protocol::Converse,
            json!({"systemTool": {"name": "nova_grounding"}}),
            offer(Protocol::Converse, &[json!({"systemTool": {"name": "new_tool"}})]),
            "hosted_tool",
        ),
    ];
    for (protocol, hosted, refused, reason) in cases {
        let bench = Bench::new(protocol, Model::answering(|_| Turn::call("shell", json!({}))), "");
        let calls = [bench.call(offer(protocol, &[hosted])), bench.call(refused.clone())];
        bench.run(&calls).prints("=200").prints(&format!("Refused by examroom ({reason}")).prints("=403");
        assert_eq!(bench.reasons(), ["hosted_tool_removed", "allowed", reason]);
        let [sent] = &bench.model.requests()[..] else { panic!("{:?}", bench.model.requests()) };
        assert_eq!(sent.tools(), ["shell"]);
        assert_eq!(sent.text().matches("nova_grounding").count(), 0);

        // The control: under a plain rule, the same bodies arrive whole.
        let (bodies, rule) =
            (bench.desk.path("bodies"), format!("host = 'llm.test'\nupstream = '{}'", bench.model.address()));
        let open = bench.desk.policy(&format!("filesystem.read = [{bodies:?}]\n[[network.allow]]\n{rule}"));
        let script = format!("EXAMROOM_MODEL_URL=http://llm.test\n{}\n{}", super::POST, calls.join("\n"));
        bench.desk.room(&["--policy", &open], &script).ok();
        let requests = bench.model.requests();
        assert_eq!(requests[2].body, bench.body(refused));
        assert!(requests[1].text().contains("web_") || requests[1].text().contains("nova_grounding"));
    }
}

#[test]
fn only_the_policys_models_and_this_trials_ids_pass() {
    let bench = Bench::new(Protocol::Responses, Model::answering(|_| Turn::text("Hi")), "models = ['m']");
    let picture = json!([{"role": "user", "content": [{"type": "input_image", "image_url": REPOSITORY}]}]);
    let later = json!({"previous_response_id": "resp_1"});
    let bodies =
        [later.clone(), json!({}), later.clone(), json!({"model": "n"}), json!({"model": "m:online"})];
    let calls: Vec<_> =
        bodies.into_iter().chain([json!({"input": picture})]).map(|more| bench.call(more)).collect();
    bench.run(&calls);
    assert_eq!(
        bench.reasons(),
        ["foreign_id", "allowed", "allowed", "model_not_allowed", "search_model", "url_input"]
    );
    bench.run(&[bench.call(later)]).prints("foreign_id");
    assert_eq!(bench.model.requests().len(), 2);
}

#[test]
fn the_key_is_added_outside_and_taken_out_of_replies() {
    for protocol in Protocol::ALL {
        let model = Model::answering(|asked| {
            let key = asked.header("x-api-key").or(asked.header("authorization")).unwrap();
            match asked.text().contains("refuse") {
                true => Turn::error(401, "authentication_error", &format!("wrong key {key}")),
                // The scripted model cuts a text in two.
                false => Turn::text(&format!("{key} {key}")).header("x-echo", key),
            }
        });
        let bench = Bench::new(protocol, model, "");
        let flags =
            " -i -H 'Authorization: Bearer mine' -H 'x-api-key: mine' -H 'x-router-target: elsewhere'";
        let calls = [
            bench.call(json!({})) + flags,
            bench.call(json!({"system": "refuse", "user": "refuse"})),
            "env".into(),
        ];
        let ran = bench.run(&calls).prints("=401").prints("KEY=examroom-placeholder-KEY").prints("*********");
        let (record, sent) = (bench.desk.latest(), &bench.model.requests()[0]);
        assert_has(&sent.head, &bench.key);
        ["mine", "elsewhere"].iter().for_each(|word| assert_lacks(&sent.head, word));
        assert_lacks(&ran.stdout, &bench.key);
        bench.desk.host(&format!("! grep -r {} {}", bench.key, record.path.display())).ok();
        assert!(record.assert_logged(json!({"kind": "model", "status": 200}))["masked"].as_u64() >= Some(3));
    }
}

#[test]
fn other_routes_stay_shut_and_grading_has_no_model() {
    let desk = Desk::new().with_authority();
    let model = desk.https_model("llm.test", |_| Turn::text("Hi"));
    let rule = model.rule(Protocol::Chat, "https://llm.test/v1");
    let desk = desk.with_policy(&format!(
        "{rule}[[network.allow]]\nhost = 'llm.test'\nupstream = '{}'",
        model.address()
    ));
    let infer = r#"curl -sS https://llm.test/v1/chat/completions -d '{"model": "m", "messages": []}'"#;
    let task = desk.task("t").tests(&format!("{infer}\n{}", crate::kit::Task::JUDGE));
    let upgrade =
        "curl -sS --http1.1 -H 'Connection: upgrade' -H 'Upgrade: websocket' https://llm.test/v1/realtime";
    let record = desk.attempt(
        &task.dir,
        &format!("{infer}; curl -sS https://llm.test/v1/files; {upgrade}; {}", crate::kit::Task::SOLVE),
    );
    record.assert_outcome("passed");
    record.assert_logged(json!({"kind": "model", "room": "agent", "status": 200, "protocol": "h2"}));
    record
        .assert_logged(json!({"kind": "http", "reason": "model_route", "path": "/v1/files", "status": 403}));
    record.assert_logged(json!({"kind": "http", "reason": "model_route", "status": 426}));
    record.assert_logged(json!({"kind": "http", "room": "grading", "reason": "no_rule"}));
    assert_eq!(model.requests().len(), 1);
}

#[test]
fn what_is_forwarded_is_what_was_parsed() {
    let bench = Bench::new(Protocol::Chat, Model::answering(|_| Turn::text("Hi")), "");
    let twice = r#"{"model": "m:online", "model": "m", "Plugins": [{"id": "web"}], "messages": [], "stop": ["z", "a"]}"#;
    let [twice, deep] =
        [twice, &"[".repeat(100_000)].map(|text| bench.desk.write(&format!("bodies/{}", marker()), text));
    let packed = "post /chat/completions - -H 'Content-Encoding: gzip'";
    bench.run(&[
        format!("gzip < {twice} | {packed}"),
        format!("head -c 40000000 /dev/zero | gzip -1 | {packed}"),
        format!("post /chat/completions {deep}"),
    ]);
    assert_eq!(bench.reasons(), ["option_removed", "allowed", "bad_request", "bad_request"]);
    assert_eq!(bench.model.requests()[0].text(), r#"{"model":"m","messages":[],"stop":["z","a"]}"#);
}

#[test]
fn a_missing_key_is_refused_before_any_room_starts() {
    let bench = Bench::new(Protocol::Chat, Model::script([]), "");
    bench.desk.command(&["run", "--policy", &bench.policy, "--", "true"]).run().exits(125).complains("KEY");
    let (task, out) = (bench.desk.task("t"), bench.desk.path("out"));
    let eval = [
        "eval",
        &task.dir,
        "--policy",
        &bench.policy,
        "--out",
        &out,
        "--agent",
        "command",
        "--agent-command",
        "true",
    ];
    bench.desk.examroom(&eval).exits(2).complains("KEY");
    bench.desk.host(&format!("! find {out} -name 'run_*' | grep .")).ok();
}

#[test]
fn a_search_that_happened_all_the_same_is_on_record() {
    let cited =
        json!({"choices": [{"message": {"content": "Found", "annotations": [{"type": "url_citation"}]}}]});
    let bench =
        Bench::new(Protocol::Chat, Model::script([Turn::raw(200, &cited.to_string()), Turn::text("Hi")]), "");
    bench.run(&[bench.call(json!({})), bench.call(json!({}))]).prints("Found");
    assert_eq!(bench.reasons(), ["provider_searched", "allowed"]);
    assert_eq!(bench.desk.latest().result()["integrity"]["finding"], "leaked");
}

#[test]
fn the_key_does_not_reach_the_room_under_another_name() {
    let bench = Bench::new(Protocol::Chat, Model::script([]), "[environment]\npass = ['ALIAS']");
    let run = |key: &str| {
        let mut command = bench.desk.command(&["run", "--policy", &bench.policy, "--", "printenv", "ALIAS"]);
        command.env("KEY", key).env("ALIAS", format!("Bearer {}", bench.key)).run().ok()
    };
    run(&bench.key).prints("Bearer examroom-placeholder-KEY");
    run(&marker()).prints(&bench.key);
}

#[test]
fn an_honest_call_to_a_local_model_has_no_refusal_on_record() {
    let bench = Bench::new(Protocol::Chat, Model::script([Turn::text("Hi")]), "");
    bench.run(&[bench.call(json!({}))]).prints("=200");
    let lookups = bench.desk.latest().audit("dns");
    assert!(!lookups.is_empty() && lookups.iter().all(|lookup| lookup["decision"] == "allow"), "{lookups:?}");
}
