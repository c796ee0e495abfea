//! `examroom run` as a command in a pipeline.

use std::fs::File;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::kit::{Desk, Invoke, Record, assert_has, names, read};

#[test]
fn the_status_is_the_commands_own() {
    let desk = Desk::new();
    for code in [0, 1, 42] {
        desk.room(&[], &format!("exit {code}")).exits(code);
        assert_eq!(desk.latest().result()["ending"], json!({"kind": "exited", "code": code}));
        assert_eq!(desk.latest().text("agent/exit-code.txt"), format!("{code}\n"));
    }
    desk.room(&[], "kill -TERM $$").exits(128 + 15);
    assert_eq!(desk.latest().result()["ending"], json!({"kind": "signalled", "signal": 15}));
}

#[test]
fn a_time_out_is_124_and_keeps_the_work() {
    let desk = Desk::new();
    desk.room(&["--policy", &desk.policy("limits.time = '1h'")], "true").ok();
    desk.room(&["--policy", &desk.policy("limits.time = '3s'")], "echo begun > note; exec sleep 3600")
        .exits(124)
        .complains("time limit");
    assert_eq!(desk.latest().changed(), ["note"]);
    desk.latest().assert_logged(json!({"kind": "limit", "reason": "time"}));
}

#[test]
fn a_refusal_is_125_and_starts_nothing() {
    let desk = Desk::new();
    desk.write("taken/precious", "mine");
    for (flags, complaint) in [
        (["--no-such-flag", "x"], "--no-such-flag"),
        (["--workspace", "missing"], "is not a folder"),
        (["--workspace", "/"], "system's folders"),
        (["--out", "."], "the workspace itself"),
        (["--out", "../taken"], "never overwrites"),
        (["--allow", "two words here"], "--allow"),
    ] {
        assert_eq!(desk.room(&flags, "echo ran").exits(125).complains(complaint).stdout, "");
    }
    assert_eq!(names(desk.path("taken")), ["precious"]);
}

#[test]
fn a_program_that_cannot_start_is_126_or_127() {
    let desk = Desk::new();
    desk.write("project/script", "#!/bin/sh\n");
    desk.write("project/text", "echo hello\n");
    desk.examroom(&["run", "--", "./script"]).ok();
    desk.examroom(&["run", "--", "./text"]).exits(126).complains("./text could not be started");
    desk.examroom(&["run", "--", "no-such-program"]).exits(127).complains("no-such-program");
}

#[test]
fn standard_output_is_the_commands_alone() {
    let desk = Desk::new();
    let script = r"printf 'out\033[1m'; echo err >&2; touch new";
    let ran = desk.room(&[], script).ok().complains("err\n").complains("1 file changed");
    assert_eq!(ran.stdout, "out\x1b[1m");
    assert_eq!(desk.room(&["--quiet"], script).ok().stderr, "err\n");
    for printed in ["out\x1b[1m", "err\n"] {
        assert_has(&desk.latest().text("agent/terminal.log"), printed);
    }
}

#[test]
fn standard_input_is_passed_on_whole() {
    let desk = Desk::new();
    let lines: String = (0..200_000).map(|number| format!("{number}\n")).collect();
    let input = desk.write("input", &lines);
    let ran = desk.command(&["run", "--", "cat"]).stdin(File::open(&input).unwrap()).run().ok();
    assert!(ran.stdout == lines, "got {} of {} bytes", ran.stdout.len(), lines.len());
    desk.command(&["run", "--", "true"]).stdin(File::open(&input).unwrap()).run().ok();
}

#[test]
fn a_reader_that_leaves_ends_the_command() {
    let desk = Desk::new();
    let ran = desk.command_under(&["sh", "-c", r#""$@" | head -n 1"#, "sh"], &["run", "--", "yes"]).run();
    assert_eq!(ran.ok().stdout, "y\n");
    desk.latest().assert_outcome("completed");
}

#[test]
fn the_workspace_keeps_its_path_and_the_users_tree_is_untouched() {
    let desk = Desk::new();
    let files = ["edited", "deleted"].map(|name| desk.write(&format!("other/{name}"), "before"));
    let script = "pwd; echo after > edited; chmod +x edited; rm deleted; touch added";
    let ran = desk.room(&["--workspace", "../other", "--out", "../out"], script).ok();

    assert_eq!(ran.stdout.trim(), desk.path("other"));
    assert_eq!(Record::at(desk.path("out")).changed(), ["added", "deleted", "edited"]);
    assert_eq!(names(desk.path("other")), ["deleted", "edited"]);
    for file in files {
        assert_eq!(read(&file), "before");
        assert_eq!(std::fs::metadata(file).unwrap().permissions().mode() & 0o777, 0o644);
    }
    assert_eq!(names(desk.path("home/.cache/examroom/rooms")), [""; 0]);
}

#[test]
fn the_xdg_variables_choose_the_state_and_cache_folders() {
    let desk = Desk::new();
    let folders = [("XDG_STATE_HOME", desk.path("state")), ("XDG_CACHE_HOME", desk.path("cache"))];
    desk.command(&["run", "--", "touch", "new"]).envs(folders.clone()).run().ok();
    desk.command(&["diff"]).envs(folders).run().ok().prints("b/new");
    assert!(names(desk.path("cache/examroom")).contains(&"rooms".into()));
    desk.examroom(&["diff"]).exits(2).complains("no earlier run");
}
