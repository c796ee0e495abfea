//! Things that go wrong around a run, none of which may lose its work.

use rustix::process::Signal;

use crate::kit::{Desk, Invoke, read};
use crate::workspaces::await_word;

#[test]
fn output_that_cannot_be_written_is_reported_after_the_freeze() {
    let desk = Desk::new();
    let full = ["sh", "-c", r#"exec "$@" > /dev/full"#, "sh"];
    let mut command = desk.command_under(&full, &["run", "--", "sh", "-c", "touch work; echo text"]);
    command.run().exits(125).complains("No space left");
    assert_eq!(desk.latest().changed(), ["work"]);
}

#[test]
fn a_reader_that_stalls_does_not_keep_a_run_from_stopping() {
    let desk = Desk::new();
    let stalled = ["sh", "-c", r#"mkfifo ../pipe; exec "$@" 1<> ../pipe"#, "sh"];
    let script = "touch work; head -c 65536 /dev/zero; echo waiting; yes";
    let mut running = desk.command_under(&stalled, &["run", "--", "sh", "-c", script]).start();
    await_word(&desk, &mut running, "waiting");
    running.signal(Signal::TERM);
    running.finish().exits(130);
    assert_eq!(desk.latest().changed(), ["work"]);
}

#[test]
fn work_is_kept_when_the_tree_goes_away() {
    let desk = Desk::new();
    let script = "echo precious > work; echo waiting; sleep 3600";
    let mut running = desk.command(&["run", "--", "sh", "-c", script]).start();
    await_word(&desk, &mut running, "waiting");
    std::fs::rename(desk.path("project"), desk.path("moved")).unwrap();
    running.signal(Signal::TERM);
    running.finish().exits(125).complains("unfrozen-workspace");
    assert_eq!(desk.latest().text("unfrozen-workspace/work"), "precious\n");
}

#[test]
fn work_is_kept_when_the_record_is_on_another_disk() {
    let desk = Desk::new();
    let other_disk = r#"mkdir ../disk; mount -t tmpfs tmpfs ../disk; exec "$@""#;
    let args = ["run", "--out", "../disk/run", "--", "sh", "-c", "echo precious > work; truncate -s 1T big"];
    let said = desk.command_in_namespaces(&["--mount"], other_disk, &args).run().exits(125).stderr;
    let kept = said.split_once("kept in ").unwrap().1.split_once(". Do not").unwrap().0;
    assert_eq!(read(format!("{kept}/work")), "precious\n");
}

#[test]
fn a_hang_up_ends_a_run_unless_it_is_under_nohup() {
    for (wrapper, status) in [("env", 130), ("nohup", 0)] {
        let desk = Desk::new();
        desk.write("signals/keep", "");
        let policy = desk.policy("filesystem.read = ['../signals']");
        let script = "echo waiting; until test -e ../signals/go; do sleep 0.05; done";
        let wrapper = ["env", "--default-signal=HUP", wrapper];
        let mut running =
            desk.command_under(&wrapper, &["run", "--policy", &policy, "--", "sh", "-c", script]).start();
        await_word(&desk, &mut running, "waiting");
        running.signal(Signal::HUP);
        if status == 0 {
            desk.write("signals/go", "");
        }
        running.finish().exits(status);
    }
}
