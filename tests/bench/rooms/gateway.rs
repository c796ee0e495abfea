//! What the model gateway adds to the time until a reply's first token.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::{Duration, Instant};
use std::{env, thread};

use serde_json::json;

use crate::desk::{Desk, run};

/// With this as its first argument, the benchmark is the client.
pub(crate) const CLIENT: &str = "ask-model";
const ROUNDS: usize = 5;
const REQUESTS: usize = 100;
const TOKEN: &str = "first-token";
/// Between the first token and the rest, so that a gateway that buffered would show it.
const PAUSE: Duration = Duration::from_millis(10);

pub(crate) fn measure(desk: &Desk) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    thread::spawn(move || {
        listener.incoming().flatten().for_each(|stream| drop(thread::spawn(|| serve(stream))))
    });
    let client = desk.path("project/client");
    std::fs::copy(env::current_exe().unwrap(), &client).unwrap();
    let rule =
        format!("version = 1\n[[network.model]]\nprotocol = 'openai-chat'\nurl = '{url}'\nkey_env = 'KEY'");
    let policy = desk.write("policy.toml", &rule);

    println!(
        "\n| First token, ms ({} requests) | Direct | From a room | Added | Added at p99 |",
        ROUNDS * REQUESTS
    );
    println!("|---|---|---|---|---|");
    for kilobytes in ["4", "100", "400"] {
        let mut times = [Vec::new(), Vec::new()];
        for side in (0..2 * ROUNDS).map(|turn| turn % 2) {
            let mut command = match side {
                0 => desk.program(&[&client, CLIENT, kilobytes]),
                _ => desk.examroom(&["run", "--policy", &policy, "--", &client, CLIENT, kilobytes]),
            };
            command.env("EXAMROOM_MODEL_URL", &url).env("KEY", "a-key-to-look-for-in-each-reply");
            times[side].extend(run(command).lines().map(|line| line.parse::<f64>().unwrap()));
        }
        times.iter_mut().for_each(|times| times.sort_by(f64::total_cmp));
        let at = |percent: usize| times.each_ref().map(|times| times[times.len() * percent / 100]);
        let ([direct, gated], [direct_tail, gated_tail]) = (at(50), at(99));
        println!(
            "| {kilobytes} kB request | {direct:.2} | {gated:.2} | {:.2} | {:.2} |",
            gated - direct,
            gated_tail - direct_tail
        );
    }
}

/// Prints the milliseconds of each request on one connection, after one to warm up.
pub(crate) fn ask(kilobytes: usize) {
    let url = env::var("EXAMROOM_MODEL_URL").unwrap();
    let host = url.split('/').nth(2).unwrap();
    let output = "fn main() {\n    println!(\"a line of a file\");\n}\n".repeat(35);
    let turn = |number: usize| {
        let call = json!({"id": format!("call_{number}"), "type": "function", "function": {"name": "shell", "arguments": "{}"}});
        [
            json!({"role": "assistant", "tool_calls": [call]}),
            json!({"role": "tool", "tool_call_id": call["id"], "content": output}),
        ]
    };
    let messages: Vec<_> = (0..kilobytes / 2).flat_map(turn).collect();
    let body = json!({"model": "m", "stream": true, "messages": messages}).to_string();
    let request = format!(
        "POST /v1/chat/completions HTTP/1.1\r\nhost: {host}\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    );

    let mut stream = BufReader::new(TcpStream::connect(host).unwrap());
    stream.get_ref().set_nodelay(true).unwrap();
    for number in 0..=REQUESTS {
        let start = Instant::now();
        stream.get_mut().write_all(request.as_bytes()).unwrap();
        let mut lines = (&mut stream).lines().map(Result::unwrap);
        assert_eq!(lines.next().unwrap(), "HTTP/1.1 200 OK");
        lines.find(|line| line.contains(TOKEN)).unwrap();
        let waited = start.elapsed();
        lines.find(|line| line == "0").and(lines.next()).unwrap();
        if number > 0 {
            println!("{}", waited.as_secs_f64() * 1e3);
        }
    }
}

fn serve(stream: TcpStream) {
    stream.set_nodelay(true).unwrap();
    let chunk = |data: &str| format!("{:x}\r\ndata: {data}\n\n\r\n", data.len() + "data: \n\n".len());
    let delta = json!({"choices": [{"index": 0, "delta": {"content": TOKEN}}]}).to_string();
    let first = format!(
        "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n{}",
        chunk(&delta)
    );
    let (mut stream, mut body) = (BufReader::new(stream), Vec::new());
    loop {
        let head = (&mut stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let Some(length) = head.filter_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).last()
        else {
            return;
        };
        body.resize(length, 0);
        stream.read_exact(&mut body).unwrap();
        stream.get_mut().write_all(first.as_bytes()).unwrap();
        thread::sleep(PAUSE);
        stream.get_mut().write_all((chunk("[DONE]") + "0\r\n\r\n").as_bytes()).unwrap();
    }
}
