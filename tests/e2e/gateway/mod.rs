//! The model gateway, between a command in a room and a scripted model.

mod accounting;
mod blame;
mod guards;
mod sdks;

use serde_json::{Value, json};

use crate::kit::{Desk, Invoke, Model, Protocol, Ran, Record, marker};

/// Defines `post PATH FILE [FLAG]…`, which prints the reply and then its status.
const POST: &str = r#"post() { p=$1 f=$2; shift 2; curl -sS -w '\n=%{http_code}\n' "$@" --data-binary "@$f" "$EXAMROOM_MODEL_URL$p" || echo cut; }"#;

/// A scripted model on loopback, and a policy with its rule.
struct Bench {
    desk: Desk,
    model: Model,
    protocol: Protocol,
    key: String,
    policy: String,
}

impl Bench {
    /// `more` follows the rule's keys.
    fn new(protocol: Protocol, model: Model, more: &str) -> Self {
        let (desk, name, url) = (Desk::new(), protocol.name(), model.url(protocol));
        let bodies = desk.write("bodies/README", "").replace("/README", "");
        let policy = desk.policy(&format!(
            "filesystem.read = [{bodies:?}]\n[[network.model]]\nprotocol = {name:?}\nurl = {url:?}\nkey_env = 'KEY'\n{more}"
        ));
        Self { desk, model, protocol, key: marker(), policy }
    }

    /// A request that asks for a stream from the model `m`, with these keys added.
    fn body(&self, more: Value) -> Value {
        let said = |content: Value| json!([{"role": "user", "content": content}]);
        let mut body = match self.protocol {
            Protocol::Converse => json!({"messages": said(json!([{"text": "Hello"}]))}),
            Protocol::Responses => json!({"model": "m", "stream": true, "input": said(json!("Hello"))}),
            _ => json!({"model": "m", "stream": true, "messages": said(json!("Hello"))}),
        };
        body.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        body
    }

    /// A line of a script that sends that request.
    fn call(&self, more: Value) -> String {
        let path = match self.protocol {
            Protocol::Chat => "/chat/completions",
            Protocol::Responses => "/responses",
            Protocol::Messages => "/v1/messages",
            Protocol::Converse => "/model/m/converse-stream",
        };
        format!(
            "post {path} {}",
            self.desk.write(&format!("bodies/{}", marker()), self.body(more).to_string())
        )
    }

    fn examroom(&self, command: &str, args: &[&str]) -> Ran {
        self.desk.command(&[&[command, "--policy", &self.policy], args].concat()).env("KEY", &self.key).run()
    }

    fn run(&self, lines: &[String]) -> Ran {
        self.examroom("run", &["--", "sh", "-c", &format!("{POST}\n{}", lines.join("\n"))]).ok()
    }

    /// One trial of a command that leaves the task unsolved, unless a line solves it.
    fn eval(&self, flags: &[&str], lines: &[String]) -> Record {
        let (task, script) = (self.desk.task("t"), format!("{POST}\n{}", lines.join("\n")));
        self.examroom(
            "eval",
            &[&[&task.dir, "--agent", "command", "--agent-command", &script], flags].concat(),
        );
        self.desk.latest()
    }

    /// The reason of each `model` record of the latest run.
    fn reasons(&self) -> Vec<String> {
        let records = self.desk.latest().audit("model");
        records.iter().map(|record| record["reason"].as_str().unwrap().to_owned()).collect()
    }
}

/// Asserts the keys of `expected`, and no others.
#[track_caller]
fn assert_fields(found: &Value, expected: Value) {
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(found.get(key), Some(value), "{key} in {found:#}");
    }
}
