//! What Harbor itself makes of our tasks, records and exported jobs.

mod export;

use serde_json::Value;

use crate::kit::{Desk, Invoke, tool};

/// Has Harbor's own code read `paths`, in a network with only loopback. See the script for the kinds.
#[track_caller]
pub(crate) fn harbor_reads(desk: &Desk, kind: &str, paths: &[&str]) -> Value {
    let mut command = desk.program("unshare");
    command.args((!rustix::process::geteuid().is_root()).then_some("--map-root-user"));
    command.arg("--net").arg(tool("harbor").join("bin/python"));
    command.env("HARBOR_TELEMETRY", "0").env("LITELLM_LOCAL_MODEL_COST_MAP", "True");
    command.args(["-c", include_str!("../fixtures/ask-harbor.py"), kind]).args(paths);
    serde_json::from_str(&command.run().ok().stdout).unwrap()
}

#[test]
fn the_tasks_that_we_write_are_harbors() {
    let desk = Desk::new();
    desk.examroom(&["demo", "--out", "../demo"]).ok();
    crate::fixes::commit_a_fix(&desk);
    crate::fixes::task_new(&desk, "sh check", &[]).ok();
    let names = harbor_reads(&desk, "tasks", &["../demo/task", "../task"]);
    assert_eq!(names[0], "examroom/median");
    assert!(names[1].as_str().unwrap().ends_with("/project"), "{names}");
}
