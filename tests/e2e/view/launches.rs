//! Starting, skipping, stopping, restarting and regrading.

use serde_json::{Value, json};

use super::{View, column, gates};
use crate::kit::{Desk, Task, assert_has, marker, processes_with};

#[test]
fn a_job_is_skipped_alone_and_a_launch_is_stopped_and_restarted() {
    let desk = Desk::new();
    let ((policy, gate), tasks) = (gates(&desk), ["a", "b", "c"].map(|name| desk.task(name).dir));
    let view = View::start(&desk, &["--tasks", &desk.path("tasks"), "--policy", &policy]);
    let order =
        json!({"tasks": tasks, "agent": "command", "command": format!("{gate}gate end; {}", Task::SOLVE)});
    let id = serde_json::from_str::<Value>(&view.post("/launches", &order).1).unwrap()["id"]
        .as_str()
        .unwrap()
        .to_owned();
    let reach =
        |states: Value| view.until("/launches", |all| column(&all["launches"][0]["jobs"], "state") == states);
    let act = |path: String| assert_eq!(view.post(&path, &Value::Null).0, 200, "{path}");

    let job = view.get(&view.run("task=a&status=running"))["job"].clone();
    act(format!("/jobs/{}/skip", job.as_str().unwrap()));
    reach(json!(["skipped", "running", "queued"]));
    view.run("task=a&status=unfinished");
    act(format!("/launches/{id}/stop"));
    reach(json!(["skipped", "skipped", "skipped"]));

    desk.write("gates/end", "");
    act(format!("/launches/{id}/restart"));
    reach(json!(["done", "done", "done"]));
    act(format!("{}/regrade", view.run("task=c&status=passed")));
    assert_eq!(view.get(&view.run("agent=regrade&status=passed"))["result"]["regrades"]["status"], "passed");
    let cell = &view.get("/grid?task=c")["tasks"][0]["cells"];
    assert_eq!((column(cell, "runs"), column(cell, "passed")), (json!([1]), json!([1])));
    assert_eq!(view.post("/launches/none/stop", &Value::Null).0, 404);

    view.post(
        "/launches",
        &json!({"tasks": [tasks[0]], "agent": "native", "provider": "openai", "model": "model-x"}),
    );
    assert_has(
        reach(json!(["error"]))["launches"][0]["jobs"][0]["message"].as_str().unwrap(),
        "OPENAI_API_KEY",
    );
}

#[test]
fn ctrl_c_stops_the_trials_that_it_started() {
    let (desk, word) = (Desk::new(), marker());
    let task = desk.task("task").dir;
    let view = View::start(&desk, &["--tasks", &task]);
    view.post(
        "/launches",
        &json!({"tasks": [task], "agent": "command", "command": format!("echo {word}; sleep 900; true")}),
    );
    view.until(&format!("{}/terminal", view.run("status=running")), |screen| screen["bytes"] != 0);
    assert!(!processes_with(&word).is_empty());
    view.server.press_ctrl_c();
    view.server.finish().ok();
    assert_eq!(processes_with(&word), [""; 0]);
}
