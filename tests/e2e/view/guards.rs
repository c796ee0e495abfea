//! What the dashboard refuses.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;

use super::{View, column};
use crate::kit::{Desk, Task, assert_has, assert_lacks, marker, read};

#[test]
fn a_call_needs_the_token_the_right_host_and_no_other_origin() {
    let desk = Desk::new();
    desk.attempt(&desk.task("task").dir, Task::SOLVE);
    let view = View::start(&desk, &[]);
    let (run, address) = (view.run(""), view.url.split_once("/#").unwrap().0);
    assert!(address.starts_with("http://127.0.0.1:"), "{address}");
    for path in
        ["/runs", "/settings", "/launches", "/export", &run, &format!("{run}/events"), &format!("{run}/diff")]
    {
        assert_eq!(view.call(path, &[]).0, 200, "{path}");
        assert_eq!(view.raw(&format!("/api{path}?token={}", view.token()), &[]).0, 200, "{path}");
        assert_eq!(view.raw(&format!("/api{path}"), &[]).0, 401, "{path}");
        assert_eq!(view.raw(&format!("/api{path}?token={:.47}", view.token()), &[]).0, 401, "{path}");
    }
    assert_eq!(view.raw(&format!("/api{run}/regrade"), &["-X", "POST"]).0, 401);
    for (header, status) in [
        ("Host: localhost:1", 200),
        ("Host: rebound.example.test", 403),
        ("Host: localhost.example.test:80", 403),
        (&format!("Origin: {address}"), 200),
        ("Origin: http://127.0.0.1:1", 403),
        ("Origin: null", 403),
    ] {
        assert_eq!(view.call("/runs", &["-H", header]).0, status, "{header}");
    }
    let (status, page) = view.raw("/", &["--include"]);
    assert_eq!(status, 200);
    assert_has(&page, "content-security-policy: default-src 'none'; script-src 'self';");
    assert_lacks(&page, view.token());
    desk.examroom(&["view", "bundles", "--port", address.rsplit(':').next().unwrap()])
        .exits(2)
        .complains("choose another --port");
    desk.examroom(&["view", "absent"]).exits(2).complains("absent is not a folder");
}

#[test]
fn the_file_viewer_follows_no_link_and_stays_in_the_run() {
    let (desk, secret) = (Desk::new(), marker());
    let outside = desk.write("outside/secret", &secret);
    let record = desk.attempt(&desk.task("task").dir, &format!("{}; ln -s {outside} made", Task::SOLVE));
    symlink(&outside, record.path.join("artifacts/link")).unwrap();
    symlink(desk.path("outside"), record.path.join("steps")).unwrap();
    fs::copy(&outside, record.path.join("artifacts/copy")).unwrap();
    fs::remove_file(record.path.join("agent/terminal.log")).unwrap();
    symlink(&outside, record.path.join("agent/terminal.log")).unwrap();
    assert_eq!(record.text("artifacts/link") + &record.text("steps/secret"), secret.repeat(2));

    let view = View::start(&desk, &[]);
    let run = view.run("");
    assert_eq!(view.get(&format!("{run}/file?path=artifacts/copy"))["text"], secret);
    assert_eq!(view.get(&format!("{run}/file?source=workspace&path=answer.txt"))["text"], "right\n");
    let climb = "../".repeat(12) + &outside[1..];
    for path in [
        "artifacts/link",
        "steps/secret",
        &outside,
        &climb,
        "made&source=workspace",
        &format!("{climb}&source=workspace"),
    ] {
        let (status, body) = view.call(&format!("{run}/file?path={path}"), &[]);
        assert_eq!(status, 422, "{path}: {body}");
        assert_lacks(&body, &secret);
    }
    for path in ["terminal", "steps?part=../..", "diff?part=secret"] {
        assert_eq!(view.call(&format!("{run}/{path}"), &[]).0, 422, "{path}");
    }
    assert_eq!(view.get(&format!("{run}/seal"))["status"], "changed");
}

#[test]
fn a_result_cannot_name_another_task_to_be_shown() {
    let desk = Desk::new();
    let other = desk.task("other").file("environment/workspace/private", "");
    let own = desk.task("own");
    let record = desk.attempt(&own.dir, Task::SOLVE);
    let listing = || {
        let view = View::start(&desk, &[]);
        view.call(&format!("{}/tree?source=workspace", view.run("")), &[])
    };
    assert_has(&listing().1, "answer.txt");
    let result = record.path.join("result.json");
    fs::write(&result, read(&result).replace(&own.dir, &other.dir)).unwrap();
    assert_eq!(listing().0, 404);
}

#[test]
fn an_order_names_only_what_was_offered_and_no_key_is_shown() {
    let (desk, key) = (Desk::new(), marker());
    let (offered, other) = (desk.task("offered").dir, desk.task("other").dir);
    let mut command = desk.command(&["view", "bundles", "--no-open", "--tasks", &offered]);
    command.env("OPENAI_API_KEY", &key);
    let view = View::of(&desk, command);
    let settings = view.get("/settings");
    assert_eq!(column(&settings["providers"], "has_key").as_array().unwrap()[..2], [true, false]);
    assert_lacks(&settings.to_string(), &key);
    for (order, why) in [
        (json!({"tasks": [other], "agent": "nop"}), "is not among the tasks"),
        (json!({"tasks": [], "agent": "nop"}), "from 1 to 10000 trials"),
        (json!({"tasks": [offered], "agent": "nop", "attempts": u64::MAX}), "from 1 to 10000 trials"),
        (json!({"tasks": [offered], "agent": "./own.toml"}), "there is no agent"),
        (json!({"tasks": [offered], "agent": "command"}), "needs a `command`"),
        (json!({"tasks": [offered], "agent": "native", "provider": "openai-chat"}), "no such provider"),
        (json!({"tasks": [offered], "agent": "nop", "policy": "x"}), "unknown field `policy`"),
    ] {
        let (status, body) = view.post("/launches", &order);
        assert_eq!(status, 422, "{body}");
        assert_has(&body, why);
    }
    assert_eq!(view.post("/launches", &json!({"tasks": [offered], "agent": "nop"})).0, 201);
    view.run("status=failed");
}
