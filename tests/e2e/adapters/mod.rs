//! Agents that a manifest describes.

mod installing;
mod manifests;
mod subscriptions;
mod trials;
mod vendor_logins;
mod vendors;

use std::process::Command;

use crate::kit::{Desk, Invoke, Model, Protocol, marker, wait_for};

const HOST: &str = "llm.example.test";
const KEY_VARIABLE: &str = "MODEL_KEY";

/// The smallest agent. It sends a line of its input to the model, and runs the reply.
const AGENT: &str = r#"#!/bin/sh
echo "tiny is ready: $*"
read -r task
reply=$(curl -s "$URL/chat/completions" -H "authorization: Bearer $KEY" -H 'content-type: application/json' \
    -d "{\"model\": \"$MODEL\", \"messages\": [{\"role\": \"user\", \"content\": \"$task\"}]}")
sh -c "$(echo "$reply" | sed -n 's/.*"content":"\([^"]*\)".*/\1/p')"
"#;

/// A manifest for [`AGENT`] at `program`. `top` has more keys, and `tables` more tables.
fn manifest(program: &str, top: &str, tables: &str) -> String {
    format!(
        r#"version = 1
name = "tiny"
protocols = ["openai-chat"]
model = "model-x"
{top}
[start]
command = [{program:?}]
env = {{ URL = "{{{{url}}}}", KEY = "{{{{key}}}}", MODEL = "{{{{model}}}}" }}
files.agent = '''
{AGENT}'''
[when.unattended]
stdin = "{{{{instruction}}}}"
{tables}
"#
    )
}

/// Saves a manifest for [`AGENT`] under the user's own name `tiny`.
fn add_tiny(desk: &Desk, top: &str, tables: &str) -> String {
    desk.write("home/.config/examroom/agents/tiny.toml", manifest("{{home}}/agent", top, tables))
}

/// A desk whose rooms have curl, and which trusts the tests' own hosts.
fn desk() -> Desk {
    Desk::new().with_authority().with_tools(&["curl"])
}

/// A model's policy, and the key that it takes.
struct Keyed {
    policy: String,
    key: String,
}

impl Keyed {
    /// `more` has further keys of the rule.
    fn new(desk: &Desk, model: &Model, protocol: Protocol, more: &str) -> Self {
        let rule = model.rule(protocol, &format!("https://{HOST}/v1"));
        Self { policy: desk.policy(&format!("{rule}key_env = \"{KEY_VARIABLE}\"\n{more}")), key: marker() }
    }

    fn command(&self, desk: &Desk, args: &[&str]) -> Command {
        let mut command = desk.command(&[&args[..1], &["--policy", &self.policy], &args[1..]].concat());
        command.env(KEY_VARIABLE, &self.key);
        command
    }
}

/// The files under `folder` that hold `secret`.
fn holders(desk: &Desk, secret: &str, folder: &str) -> Vec<String> {
    let mut found = Vec::new();
    // It fails while a large room's files are still being removed.
    wait_for("a whole search", || {
        let ran = desk.program("grep").args(["-rlF", "-D", "skip", "--", secret, folder]).run();
        found = ran.stdout.lines().map(str::to_owned).collect();
        ran.status <= 1
    });
    found
}
