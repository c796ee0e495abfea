//! A real server and a real, very small model. It solves nothing; its counts are what is checked.

use std::net::TcpListener;

use crate::kit::{Desk, Invoke, Protocol, tool};

#[test]
#[ignore = "`tests/run llama` installs the server and the model, and runs this"]
fn token_counts_equal_those_of_llama_cpp() {
    let desk = Desk::new().with_tools(&["curl"]);
    let task = desk.task("task").file("instruction.md", "Say hello, then describe the sea.\n");
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    let mut server = desk.program(tool("llama-server").join("bin/llama-server"));
    server.arg("--model").arg(tool("small-model").join("model.gguf"));
    server.args(["--host", "127.0.0.1", "--port", &port, "--metrics", "--jinja", "--offline", "--temp", "0"]);
    let mut server = server.args(["--ctx-size", "2048", "--parallel", "1", "--threads", "1"]).start();
    let get = |path: &str| desk.host(&format!("curl -sf http://127.0.0.1:{port}/{path}"));
    server.until("the model is loaded", || get("health").status == 0);
    // Its counters leave out the input that it had cached.
    let counters = || {
        let metrics = get("metrics").ok().stdout;
        ["llamacpp:prompt_tokens_total ", "llamacpp:tokens_predicted_total "].map(|name| {
            metrics.lines().find_map(|line| line.strip_prefix(name)).unwrap().parse::<u64>().unwrap()
        })
    };

    for protocol in [Protocol::Chat, Protocol::Responses, Protocol::Messages] {
        let (url, before) = (format!("http://127.0.0.1:{port}/v1"), counters());
        let mut eval = desk.command(&["eval", &task.dir, "--agent", "native", "--model-id", "small"]);
        eval.args(["--model-provider", protocol.name(), "--model-base-url", &url]);
        eval.args(["--max-output-tokens", "12", "--max-turns", "2"]).run().ok();
        let (record, after) = (desk.latest(), counters());
        record.assert_outcome("failed: empty_patch");
        let usage = record.result()["usage"].clone();
        let [input, cached, output] =
            ["input_tokens", "cached_tokens", "output_tokens"].map(|key| usage[key].as_u64().unwrap());
        let served = [after[0] - before[0], after[1] - before[1]];
        println!("{}: {input} in, {cached} of them cached, {output} out; served {served:?}", protocol.name());
        assert!(output > 0 && input > cached, "{usage}");
        assert_eq!([input - cached, output], served, "{usage}");
        let said = record.text("agent/terminal.log");
        println!("{said}");
        assert!(said.split_whitespace().count() > 1, "the model said nothing");
    }
}
