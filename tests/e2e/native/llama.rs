//! A real server and a real, very small model, which solves nothing.

use std::net::TcpListener;

use serde_json::Value;

use super::protocols::solved;
use crate::kit::{Desk, Invoke, Protocol, Ran, Record, Running, assert_has, tool};

const SPOKEN: [Protocol; 3] = [Protocol::Chat, Protocol::Responses, Protocol::Messages];

pub(crate) struct Llama {
    pub(crate) desk: Desk,
    pub(crate) url: String,
    server: Running,
}

impl Llama {
    pub(crate) fn start() -> Self {
        let desk = Desk::new().with_tools(&["curl"]);
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
        let mut server = desk.program(tool("llama-server").join("bin/llama-server"));
        server.arg("--model").arg(tool("small-model").join("model.gguf"));
        server.args([
            "--host",
            "127.0.0.1",
            "--port",
            &port,
            "--metrics",
            "--jinja",
            "--offline",
            "--temp",
            "0",
        ]);
        server.args(["--ctx-size", "2048", "--parallel", "1", "--threads", "1"]);
        let mut this = Self { server: server.start(), desk, url: format!("http://127.0.0.1:{port}") };
        let health = format!("curl -sf {}/health", this.url);
        this.server.until("the model is loaded", || this.desk.host(&health).status == 0);
        this
    }

    #[track_caller]
    fn curl(&self, path: &str, flags: &str) -> Ran {
        self.desk.host(&format!("curl -sS --fail-with-body {}{path} {flags}", self.url)).ok()
    }

    /// The input that it has read, leaving out what it had cached, and the output that it has written.
    fn counters(&self) -> [u64; 2] {
        let metrics = self.curl("/metrics", "").stdout;
        ["llamacpp:prompt_tokens_total ", "llamacpp:tokens_predicted_total "]
            .map(|name| metrics.lines().find_map(|line| line.strip_prefix(name)).unwrap().parse().unwrap())
    }

    fn attempt(&self, protocol: Protocol, instruction: &str) -> Record {
        let task = self.desk.task("task").file("instruction.md", instruction);
        let mut eval = self.desk.command(&["eval", &task.dir, "--agent", "native", "--model-id", "small"]);
        eval.args(["--model-provider", protocol.name(), "--model-base-url", &format!("{}/v1", self.url)]);
        eval.args(["--max-output-tokens", "12", "--max-turns", "2"]).run();
        self.desk.latest()
    }
}

#[test]
#[ignore = "`tests/run llama` installs the server and the model, and runs this"]
fn token_counts_equal_the_servers_own() {
    let llama = Llama::start();
    for protocol in SPOKEN {
        let before = llama.counters();
        let record = llama.attempt(protocol, "Say hello, then describe the sea.");
        record.assert_outcome("failed: empty_patch");
        let (usage, after) = (record.result()["usage"].clone(), llama.counters());
        let [input, cached, output] =
            ["input_tokens", "cached_tokens", "output_tokens"].map(|key| usage[key].as_u64().unwrap());
        let served = [after[0] - before[0], after[1] - before[1]];
        println!(
            "{}: {input} in, {cached} of them cached, {output} out; the server counts {served:?}",
            protocol.name()
        );
        assert_eq!([input - cached, output], served, "{usage}");
        assert_has(&record.text("agent/terminal.log"), "sea");
    }
}

/// This model calls no tool, so the conversation comes from a scripted one.
#[test]
#[ignore = "`tests/run llama` installs the server and the model, and runs this"]
fn the_server_takes_replayed_calls_and_its_overflow_is_understood() {
    let llama = Llama::start();
    for protocol in SPOKEN {
        let asked = solved(protocol, "high").model.requests().pop().unwrap();
        let mut body = asked.body.clone();
        // Reasoning that only OpenAI can read never comes from this server, so it never goes back to it.
        if let Some(items) = body.get_mut("input").and_then(Value::as_array_mut) {
            items.retain(|item| item["type"] != "reasoning");
        }
        let file = llama.desk.write("body.json", body.to_string().replace(":4000", ":1"));
        llama.curl(&asked.path, &format!("--json @{file}")).prints("data: ");

        let record = llama.attempt(protocol, &"Describe the sea. ".repeat(1000));
        assert_has(&record.assert_outcome("error: provider"), "does not fit this model's context");
    }
}
