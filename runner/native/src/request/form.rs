//! What a lone question may add to a request: a temperature, and a schema for its answer.

use examroom_policies::Protocol;
use examroom_suite::Question;
use serde_json::{Value, json};

const NAME: &str = "answer";

pub(crate) fn add_form(body: &mut Value, protocol: Protocol, question: &Question) {
    match (question.manner.temperature, protocol) {
        (None, _) => {}
        (Some(value), Protocol::BedrockConverse) => body["inferenceConfig"]["temperature"] = value.into(),
        (Some(value), _) => body["temperature"] = value.into(),
    }
    let Some(schema) = question.schema else { return };
    match protocol {
        Protocol::OpenaiChat => {
            body["response_format"] = json!({ "type": "json_schema", "json_schema": { "name": NAME, "strict": true, "schema": schema } });
        }
        Protocol::OpenaiResponses => {
            body["text"]["format"] =
                json!({ "type": "json_schema", "name": NAME, "strict": true, "schema": schema });
        }
        Protocol::AnthropicMessages => {
            body["output_config"]["format"] = json!({ "type": "json_schema", "schema": unbounded(schema) });
        }
        Protocol::BedrockConverse => {
            let structure =
                json!({ "jsonSchema": { "name": NAME, "schema": unbounded(schema).to_string() } });
            body["outputConfig"]["textFormat"] = json!({ "type": "json_schema", "structure": structure });
        }
    }
}

/// Anthropic and Bedrock refuse a limit on a string's length.
fn unbounded(schema: &Value) -> Value {
    let Value::Object(fields) = schema else { return schema.clone() };
    let kept = fields.iter().filter(|(key, _)| *key != "maxLength");
    Value::Object(kept.map(|(key, value)| (key.clone(), unbounded(value))).collect())
}
