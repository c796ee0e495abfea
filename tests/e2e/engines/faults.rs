use std::fs;
use std::process::Command;

use rustix::process::Signal;

use super::{ENGINES, boxed, leftovers, oracle};
use crate::kit::{Desk, Invoke, assert_has, marker, processes_with, read, wait_for};

#[test]
#[ignore = "needs tests/engines"]
fn the_next_run_removes_the_containers_of_a_killed_one_and_spares_a_live_one() {
    for engine in ENGINES {
        let (desk, word) = (Desk::new(), marker());
        let start = |word: &str| {
            let script = format!("echo up >&2; sleep 600; echo {word}");
            let mut running = desk.command(&["run", "--backend", engine, "--", "sh", "-c", &script]).start();
            running.until_it_complains("up");
            running
        };
        let live = start("");
        let (mut spared, killed) = (leftovers(&desk, engine), start(&word));
        assert_eq!(leftovers(&desk, engine).len(), 4);
        killed.signal(Signal::KILL);
        killed.finish();
        wait_for("the room to end", || processes_with(&word).is_empty());

        // Another test's run may be removing them just now.
        desk.room(&["--backend", engine], "true").ok();
        wait_for("the containers to go", || leftovers(&desk, engine).len() == 2);
        spared.retain(|name| leftovers(&desk, engine).contains(name));
        assert_eq!(spared.len(), 2);
        live.press_ctrl_c();
        live.finish().exits(130);
    }
}

#[test]
#[ignore = "needs tests/engines"]
fn an_engine_that_dies_in_a_trial_is_an_error_and_no_zero() {
    let (desk, word) = (Desk::new(), marker());
    let (address, stop) = (desk.path("address"), desk.path("stop"));
    let script = r#"echo "$DOCKER_HOST" > "$0.new"; mv "$0.new" "$0"; until [ -e "$1" ]; do sleep 0.1; done"#;
    let mut own = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/engines"));
    let mut engines = own.args(["sh", "-c", script, &address, &stop]).start();
    engines.until("an engine", || fs::exists(&address).unwrap());

    let task = desk.task("long").solution(&format!("sh -c 'sleep 600; : {word}'"));
    let mut eval = desk.command(&["eval", &task.dir, "--agent", "oracle", "--backend", "docker"]);
    let mut running = eval.env("DOCKER_HOST", read(&address).trim()).start();
    running.until("the agent", || !processes_with(&word).is_empty());
    desk.write("stop", "");
    engines.finish().ok();
    running.finish().exits(1);
    assert_has(&desk.latest().assert_outcome("error: sandbox"), "docker: ");
}

#[test]
#[ignore = "needs tests/engines"]
fn what_an_engine_cannot_give_is_refused() {
    let desk = Desk::new();
    let refused = |flags: &[&str], why| desk.room(flags, "true").exits(125).complains(why);
    refused(&["--backend", "docker", "--runtime", "kata"], "no runtime `kata`, only ");
    refused(&["--backend", "podman", "--runtime", "runsc"], "one runtime for all");
    refused(&["--backend", "docker", "--workspace-mode", "overlay"], "cannot have an overlay");
    desk.room(&["--backend", "docker", "--runtime", "runc"], "true").ok();

    // Work with which no container may start is the agent's failure.
    for work in ["ln -s /tmp /etc/ld.so.preload", "rm -f /etc/passwd; mkfifo /etc/passwd"] {
        oracle(&desk, &boxed(&desk, "").solution(work), &["--backend", "docker"]).ok();
        desk.latest().assert_outcome("failed: bad_patch");
    }
    assert_eq!(leftovers(&desk, "docker"), [""; 0]);
}
