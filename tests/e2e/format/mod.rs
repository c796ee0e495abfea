//! Harbor's task format, on BusyBox images.

mod agents;
mod artifacts;
mod in_place;
mod network;
mod rooms;
mod steps;

use crate::kit::{Desk, Ran, Task, images};

/// The usual small task on an image, in `/app`.
fn task(desk: &Desk, toml: &str) -> Task {
    let dockerfile = format!("FROM {}\nWORKDIR /app\nCOPY workspace/ .\n", images::busybox(desk));
    desk.task("boxed").file("environment/Dockerfile", &dockerfile).file("task.toml", toml)
}

fn rewarding(condition: &str) -> String {
    format!("if {condition}; then echo 1; else echo 0; fi > /logs/verifier/reward.txt")
}

fn eval(desk: &Desk, task: &Task, script: &str, flags: &[&str]) -> Ran {
    desk.examroom(&[&["eval", &task.dir, "--agent", "command", "--agent-command", script], flags].concat())
}

/// The latest trial's seal holds, and grading it again gives the same verdict.
#[track_caller]
fn assert_reproducible(desk: &Desk, flags: &[&str]) {
    let folder = desk.latest().path.display().to_string();
    desk.examroom(&["audit", "verify", &folder]).ok();
    desk.examroom(&[&["regrade", &folder, "--require-same"], flags].concat()).ok();
}
