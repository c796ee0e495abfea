//! What the API says of runs that are finished, damaged or going on.

use std::fs;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::{View, column, gates};
use crate::kit::{Desk, Invoke, Model, Protocol, Running, Task, Turn, assert_has, assert_lacks, read};
use crate::setups::shell;

#[test]
fn damaged_and_half_written_runs_stand_beside_the_others() {
    let desk = Desk::new();
    let [good, _, cut, killed] =
        [("good", Task::SOLVE), ("idle", "true"), ("cut", "true"), ("killed", "true")]
            .map(|(name, script)| desk.attempt(&desk.task(name).dir, script));
    fs::write(cut.path.join("result.json"), &cut.text("result.json")[..200]).unwrap();
    fs::write(cut.path.join("audit.jsonl"), cut.text("audit.jsonl") + "{\"half").unwrap();
    fs::remove_file(killed.path.join("result.json")).unwrap();

    let view = View::start(&desk, &[]);
    let list = view.get("/runs");
    assert_eq!(list["statuses"], json!({"passed": 1, "failed": 1, "damaged": 1, "unfinished": 1}));
    assert_eq!(column(&view.get("/runs?status=unfinished")["runs"], "task"), json!(["killed"]));
    assert_eq!(column(&view.get("/runs?q=EMPTY+command")["runs"], "task"), json!(["idle"]));
    assert_eq!(view.get("/runs?offset=3&limit=2")["runs"], json!([list["runs"][3]]));
    let grid = view.get("/grid");
    assert_eq!(column(&grid["tasks"], "task"), json!(["cut", "good", "idle", "killed"]));
    assert_eq!(grid["tasks"][1]["cells"][0]["passed"], 1);

    let damaged = view.run("status=damaged");
    assert_has(view.get(&damaged)["damage"].as_str().unwrap(), "result.json is damaged");
    assert_has(&view.get(&format!("{damaged}/audit")).to_string(), "not a record");
    let passed = view.run("status=passed");
    assert_eq!(view.get(&format!("{passed}/seal"))["status"], "intact");
    assert_eq!(view.get(&format!("{passed}/diff"))["text"], good.patch());
    assert_eq!(
        column(&view.get(&format!("{passed}/checks"))["logs"], "path"),
        json!(["verifier/test-stdout.txt"])
    );
    assert_has(&view.call("/report?format=html", &[]).1, "Left out: 1 damaged, and 1 unfinished");
    assert_eq!(view.get(&format!("{passed}/cost"))["usage"], Value::Null);
    fs::remove_dir_all(&good.path).unwrap();
    view.until("/runs", |list| list["total"] == 3);
}

#[test]
fn a_live_trial_shows_its_steps_tokens_diff_and_refusals_and_is_sealed_all_the_same() {
    let desk = Desk::new();
    let ((policy, gate), task) = (gates(&desk), desk.task("task"));
    let fetch = "curl -s http://forge.example.test/answer";
    let model =
        Model::script([shell(Task::SOLVE), shell(&format!("{gate}{fetch}; gate end")), Turn::text("Done.")]);
    let prices = desk.write("prices.toml", "version = 1\nmodels.dear = { input = 1000000, output = 0 }\n");
    let mut eval =
        desk.command(&["eval", &task.dir, "--agent", "native", "--model-id", "model-x", "--policy", &policy]);
    let eval = eval
        .args(["--model-provider", "openai-chat", "--model-base-url", &model.url(Protocol::Chat)])
        .start();
    let view = View::start(&desk, &["--prices", &prices, "--tasks", &task.dir]);
    let run = view.run("status=running");

    view.until(&format!("{run}/diff"), |diff| {
        diff["text"].as_str().is_some_and(|text| text.contains("+right"))
    });
    let tree = view.get(&format!("{run}/tree?source=workspace"));
    assert_eq!(tree["entries"], json!([{"path": "answer.txt", "kind": "file", "change": "modified"}]));
    let cost =
        view.until(&format!("{run}/cost?input=0&output=2000000"), |cost| cost["usage"]["tool_calls"] == 2);
    let [read, written] = ["input_tokens", "output_tokens"].map(|key| cost["usage"][key].as_f64().unwrap());
    assert_eq!(column(&cost["projections"], "cost_usd"), json!([written * 2.0, read]));
    assert_eq!(cost["usage"]["cost_usd"], Value::Null);
    assert_has(&view.get(&format!("{run}/prompt")).to_string(), "Make the answer right.");
    assert_eq!(
        column(&view.get(&format!("{run}/checks"))["checks"], "status"),
        json!(["pending", "pending"])
    );
    assert_eq!(view.get(&format!("{run}/seal"))["status"], "pending");

    let refusals = view.until(&format!("{run}/audit?show=refused&q=/answer"), |page| page["total"] == 1);
    let refusal = &refusals["attempts"][0];
    assert_eq!(refusal["what"], "GET http://forge.example.test/answer");
    let step = view.get(&format!("{run}/steps?limit=1&offset={}", refusal["step"].as_u64().unwrap() - 1));
    assert_has(step["steps"][0]["calls"][0]["arguments"]["command"].as_str().unwrap(), fetch);

    desk.write("gates/end", "");
    eval.finish().ok();
    assert_eq!(view.get(&format!("{run}/seal"))["status"], "intact");
    assert!(!desk.latest().has(".live"));
    assert_eq!(view.get(&format!("{run}/diff"))["is_frozen"], true);
    assert_lacks(&view.get(&format!("{run}/checks")).to_string(), "pending");
}

#[test]
fn watching_leaves_a_locked_folder_as_it_is() {
    let desk = Desk::new();
    let (policy, gate) = gates(&desk);
    let script =
        format!("{gate}mkdir d; chmod 0 d; stat -c %z d; gate end; stat -c %z d; chmod 700 d; stat -c %z d");
    let (eval, view) = watch(&desk, &policy, &script);
    let terminal = format!("{}/terminal", view.run("status=running"));
    view.until(&terminal, |screen| screen["bytes"] != 0);
    // Long enough for several looks. A slow machine can only make this test weaker.
    std::thread::sleep(std::time::Duration::from_millis(1500));
    desk.write("gates/end", "");
    eval.finish().ok();
    let times = desk.latest().text("agent/terminal.log");
    let [locked, watched, changed] = Vec::from_iter(times.lines())[..] else { panic!("{times}") };
    assert!(locked == watched && watched != changed, "{times}");
}

#[test]
fn a_stream_resumes_with_nothing_lost_or_repeated() {
    let desk = Desk::new();
    let (policy, gate) = gates(&desk);
    let script = format!("{gate}printf 'one\\377'; gate end; /bin/echo two; head -c 600000 /dev/zero");
    let (eval, view) = watch(&desk, &policy, &script);
    let path = format!("/api{}/events?token={}", view.run("status=running"), view.token());
    let mut first = view.curl(&path).start();
    first.until_it_prints("event: state");
    first.until_it_prints("event: terminal");
    let mut seen = events(&first.printed());
    drop(first);

    desk.write("gates/end", "");
    let last = format!("Last-Event-ID: {}", seen.last().unwrap().1);
    seen.extend(events(&view.raw(&path, &["-H", &last]).1));
    eval.finish().ok();
    let of = |kind: &'static str| seen.iter().filter(move |it| it.0 == kind).map(|it| &it.2);
    let bytes = Vec::from_iter(
        of("terminal").flat_map(|it| STANDARD.decode(it["base64"].as_str().unwrap()).unwrap()),
    );
    let record = desk.latest();
    assert!(bytes.len() > 600_000 && bytes == fs::read(record.path.join("agent/terminal.log")).unwrap());
    let numbers = of("audit").map(|it| it["record"]["seq"].as_u64().unwrap());
    assert!(numbers.eq(1..=record.text("audit.jsonl").lines().count() as u64));
    assert_eq!(of("end").next().unwrap()["status"], "failed");
    assert_eq!(view.raw(&path, &["-H", "Last-Event-ID: x"]).0, 422);

    let revision = view.until("/runs", |list| list["statuses"]["failed"] == 1)["revision"].clone();
    desk.attempt(&desk.task("later").dir, "true");
    view.run("task=later");
    let mut all = view
        .curl(&format!("/api/events?token={}", view.token()))
        .args(["-H", &format!("Last-Event-ID: {revision}")])
        .start();
    all.until_it_prints("event: launches");
    assert_eq!(column(&events(&all.printed())[0].2["changed"], "task"), json!(["later"]));
}

#[test]
fn a_terminal_is_played_as_text_and_a_bomb_is_cut_short() {
    let desk = Desk::new();
    let task = desk.task("task");
    let record = desk.attempt(&task.dir, r"printf 'slow\rfast\n\033]0;title\007\033[31mred\033[0m\n'");
    let view = View::start(&desk, &[]);
    let path = format!("{}/terminal", view.run(""));
    assert_eq!(view.get(&path)["rows"], json!([[["fast", ""]], [["red", "ansi1"]]]));
    assert_eq!(view.get(&format!("{path}?end=4"))["rows"], json!([[["slow", ""]]]));
    assert_eq!(view.get(&path)["is_whole"], true);
    fs::write(record.path.join("agent/terminal.log"), "x\x1b[65535b".repeat(20_000)).unwrap();
    assert_eq!(view.get(&path)["is_whole"], false);
}

#[test]
fn each_step_of_a_task_is_a_part() {
    let desk = Desk::new();
    let task = desk.task("task").file("task.toml", "[[steps]]\nname = 'one'\n[[steps]]\nname = 'two'\n");
    let task = task.file("steps/one/instruction.md", "First.").file("steps/two/instruction.md", "Second.");
    let record = desk.attempt(&task.dir, "cat $EXAMROOM_INSTRUCTION");
    let view = View::start(&desk, &[]);
    let run = view.run("");
    assert_eq!(view.get(&run)["parts"], json!(["one", "two"]));
    assert_has(&read(Path::new(&record.path).join("steps/two/agent/terminal.log")), "Second.");
    assert_has(&view.get(&format!("{run}/terminal?part=two")).to_string(), "Second.");
    assert_has(&view.get(&format!("{run}/prompt?part=one")).to_string(), "First.");
}

/// Starts a trial of `script`, and a dashboard.
fn watch<'a>(desk: &'a Desk, policy: &str, script: &str) -> (Running, View<'a>) {
    let task = desk.task("task").dir;
    let mut eval = desk.command(&["eval", &task, "--agent", "command", "--agent-command", script]);
    (eval.args(["--policy", policy]).start(), View::start(desk, &["--tasks", &task]))
}

/// The name, id and data of each whole event.
fn events(stream: &str) -> Vec<(String, String, Value)> {
    let event = |block: &str| {
        let field = |name: &str| block.lines().find_map(|line| line.strip_prefix(name)).map(String::from);
        Some((field("event: ")?, field("id: ")?, serde_json::from_str(&field("data: ")?).unwrap()))
    };
    stream.split_inclusive("\n\n").filter(|block| block.ends_with("\n\n")).filter_map(event).collect()
}
