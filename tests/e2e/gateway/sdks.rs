//! The vendors' own SDKs, in a room, hold a conversation through the gateway.

use serde_json::{Value, json};

use super::assert_fields;
use crate::kit::{Desk, Invoke, Model, Protocol, Record, Turn, assert_has, assert_lacks, marker, tool};

const CLIENT: &str = include_str!("../fixtures/talk_to_model.py");
const BEDROCK_MODEL: &str = "arn:aws:bedrock:us-east-1:1:inference-profile/us.m-v1:0";

/// A streamed call that asks for a tool, and then a whole one with the tool's result.
fn converse(
    protocol: Protocol,
    model_id: &str,
    key: &str,
    variables: &[(&str, &str)],
) -> (Desk, Model, Record) {
    let libraries = tool("python-libraries");
    let desk = Desk::new().with_tools(&["python"]).with_authority();
    let model = desk.https_model("llm.test", |asked| {
        let key = asked.header("x-amz-security-token").unwrap_or("none");
        match asked.results().is_empty() {
            true => Turn::call("shell", json!({"command": "ls"}))
                .and_text(&format!("{key} {key}"))
                .reasoning("Hmm"),
            false => Turn::text("Done"),
        }
    });
    let url = if matches!(protocol, Protocol::Chat | Protocol::Responses) {
        "https://llm.test/v1"
    } else {
        "https://llm.test"
    };
    let rule = model.rule(protocol, url);
    let policy = desk.policy(&format!(
        "filesystem.read = [{libraries:?}]\nenvironment.set.PYTHONPATH = {libraries:?}\n{rule}{key}"
    ));
    let mut run = desk.command(&[
        "run",
        "--policy",
        &policy,
        "--",
        "python",
        "-B",
        "-c",
        CLIENT,
        protocol.name(),
        model_id,
    ]);
    let ran = run.envs(variables.iter().copied()).run().ok().prints("Done").prints("refused 403");
    variables.iter().for_each(|(_, value)| assert_lacks(&ran.stdout, value));

    let record = desk.latest();
    assert_fields(
        &record.result()["usage"],
        json!({"requests": 2, "input_tokens": 200, "output_tokens": 40, "tool_calls": 1}),
    );
    assert!(record.audit("model").iter().all(|logged| logged["reason"] != "option_removed"));
    let trajectory = record.json("agent/trajectory.json");
    let steps = trajectory["steps"].as_array().unwrap();
    let sources: Vec<_> = steps.iter().map(|step| step["source"].as_str().unwrap()).collect();
    assert_eq!(sources, ["system", "user", "agent", "agent"]);
    assert_eq!(steps[2]["tool_calls"][0]["arguments"], json!({"command": "ls"}));
    assert_eq!(
        steps[2]["observation"]["results"],
        json!([{"source_call_id": "call_1_0", "content": "ran ls"}])
    );
    assert_eq!((&steps[2]["reasoning_content"], &steps[3]["message"]), (&json!("Hmm"), &json!("Done")));
    (desk, model, record)
}

#[test]
fn the_openai_and_anthropic_sdks_work() {
    for (protocol, variable, header) in [
        (Protocol::Chat, "OPENAI_API_KEY", "authorization: Bearer"),
        (Protocol::Responses, "OPENAI_API_KEY", "authorization: Bearer"),
        (Protocol::Messages, "ANTHROPIC_API_KEY", "x-api-key:"),
    ] {
        let key = marker();
        let (_desk, model, _) =
            converse(protocol, "m", &format!("key_env = '{variable}'"), &[(variable, &key)]);
        assert_has(&model.requests()[1].head, &format!("{header} {key}"));
    }
}

#[test]
fn boto3_works_with_an_api_key() {
    let (variable, key) = ("AWS_BEARER_TOKEN_BEDROCK", marker());
    let (_desk, model, _) =
        converse(Protocol::Converse, "m", &format!("key_env = '{variable}'"), &[(variable, &key)]);
    assert_eq!(model.requests()[0].header("authorization"), Some(&*format!("Bearer {key}")));
}

/// The session's token is echoed in the stream, so boto3 also checks the mended checksums.
#[test]
fn requests_to_bedrock_are_signed_as_botocore_signs_them() {
    let [id, secret, token] = [(); 3].map(|()| marker());
    let variables =
        [("AWS_ACCESS_KEY_ID", &*id), ("AWS_SECRET_ACCESS_KEY", &secret), ("AWS_SESSION_TOKEN", &token)];
    let (desk, model, record) =
        converse(Protocol::Converse, BEDROCK_MODEL, "aws_region = 'us-east-1'", &variables);
    record.assert_logged(json!({"kind": "model", "model": BEDROCK_MODEL, "masked": 2}));
    for asked in model.requests() {
        let request = json!({"path": asked.path, "body": asked.text(), "time": asked.header("x-amz-date"), "keys": [id, secret, token]});
        let signed = desk.python(CLIENT, &["sign", &request.to_string()]).ok().stdout;
        assert_eq!(Value::from(asked.header("authorization")), signed.trim());
    }
}
