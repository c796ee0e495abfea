//! What one of the native agent's tool calls costs, as its model sees it: the time from the end of a reply to the
//! end of the next request. That holds the decoding, the records, the command in the room and the new request.
//! What is added is that, less the time that the same program takes on the host.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::thread;
use std::time::Instant;

use serde_json::{Value, json};

use crate::desk::{Desk, quartiles, run};

const CALLS: usize = 100;

pub(crate) fn measure(desk: &Desk) {
    desk.write_task();
    println!(
        "\n| A tool call ({CALLS} in one conversation) | Median ms | Quartiles | Added ms |\n|---|---|---|---|"
    );
    let shell = json!({"command": "true"});
    let read = json!({"path": "answer.txt"});
    let edit = json!({"path": "answer.txt", "new": "right\n"});
    let bash = &["/bin/bash", "-c", "true"][..];
    for (tool, arguments, bare, kilobytes) in [
        ("shell", &shell, bash, 1),
        ("read", &read, &["sed", "-n", "1,251p", "README"], 1),
        ("edit", &edit, &["/bin/sh", "-c", "exec cat > written"], 1),
        ("shell", &shell, bash, 400),
    ] {
        desk.write("task/instruction.md", &"Look around, please\n".repeat(50 * kilobytes));
        let time = |_| {
            let start = Instant::now();
            run(desk.program(bare));
            start.elapsed().as_secs_f64() * 1000.0
        };
        let [_, alone, _] = quartiles((0..CALLS).map(time).collect());
        let [low, median, high] = quartiles(gaps(desk, tool, arguments));
        println!(
            "| `{tool}`, after a {kilobytes} kB prompt | {median:.2} | {low:.2} to {high:.2} | {:.2} |",
            median - alone
        );
    }
}

fn gaps(desk: &Desk, tool: &str, arguments: &Value) -> Vec<f64> {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    let function = json!({"name": tool, "arguments": arguments.to_string()});
    let model = thread::spawn(move || serve(&listener, &function));
    let mut eval = desk.examroom(&["eval", "../task", "--agent", "native", "--out", "../bundles"]);
    eval.args(["--model-base-url", &url, "--model-id", tool, "--max-turns", &(CALLS + 1).to_string()]);
    run(eval);
    let result = desk.path("state/examroom/latest/result.json");
    let result: Value = serde_json::from_slice(&std::fs::read(result).unwrap()).unwrap();
    assert_eq!([&result["native"]["tool_calls"][tool], &result["native"]["tool_errors"]], [CALLS + 1, 0]);
    model.join().unwrap()
}

/// A model that always makes the same call.
fn serve(listener: &TcpListener, function: &Value) -> Vec<f64> {
    let (mut gaps, mut replied) = (Vec::new(), None::<Instant>);
    while gaps.len() < CALLS {
        let mut stream = BufReader::new(listener.accept().unwrap().0);
        stream.get_ref().set_nodelay(true).unwrap();
        while gaps.len() < CALLS && take_request(&mut stream) {
            gaps.extend(replied.map(|replied| replied.elapsed().as_secs_f64() * 1000.0));
            let call = json!({"index": 0, "id": format!("call_{}", gaps.len()), "type": "function", "function": function});
            let choice = json!({"index": 0, "delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"});
            let body = format!("data: {}\n\ndata: [DONE]\n\n", json!({"choices": [choice]}));
            let head = format!(
                "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-length: {}",
                body.len()
            );
            replied = Some(Instant::now());
            stream.get_mut().write_all(format!("{head}\r\n\r\n{body}").as_bytes()).unwrap();
        }
    }
    gaps
}

/// False once the connection is closed.
fn take_request(stream: &mut impl BufRead) -> bool {
    let mut length = None;
    for line in stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()) {
        length =
            length.or(line.to_lowercase().strip_prefix("content-length: ").and_then(|it| it.parse().ok()));
    }
    length.is_some_and(|length| stream.read_exact(&mut vec![0; length]).is_ok())
}
