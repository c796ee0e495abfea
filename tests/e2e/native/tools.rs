//! What the tools do in the room.

use serde_json::{Value, json};

use super::{Trial, counted, done, shell, solve};
use crate::kit::{Model, Protocol, Turn, assert_has, assert_lacks, marker, processes_with, read};

fn edit(arguments: Value) -> Turn {
    Turn::call("edit", arguments)
}

/// Solves the task after these turns, and asserts a part of the result of each.
#[track_caller]
fn assert_results(protocol: Protocol, steps: Vec<(Turn, &str)>) -> Trial {
    let (turns, expected): (Vec<_>, Vec<_>) = steps.into_iter().unzip();
    let trial = Trial::new(protocol, Model::script(turns.into_iter().chain([solve(), done()])));
    trial.ends(&[], "passed", "finished");
    let results = trial.results();
    assert_eq!(results.len(), expected.len() + 1);
    results.iter().zip(expected).for_each(|(result, part)| assert_has(result, part));
    trial
}

#[test]
fn files_are_made_changed_and_read() {
    let path = "-new folder/it's $(here).txt";
    let lines = |start, lines| Turn::call("read", json!({"path": path, "start": start, "lines": lines}));
    let trial = assert_results(
        Protocol::Chat,
        vec![
            (edit(json!({"path": path, "new": "a\nb\nb\nc\n"})), "[written]"),
            (edit(json!({"path": path, "old": "b", "new": "x"})), "error: `old` occurs 2 times"),
            (edit(json!({"path": path, "old": "q", "new": "x"})), "error: `old` is not in the file"),
            (edit(json!({"path": path, "old_text": "a", "new": "x"})), "unknown field `old_text`"),
            (edit(json!({"path": path, "old": "b", "new": "é", "all": true})), "[replaced 2]"),
            (lines(1, 3), "1\ta\n2\té\n3\té\n[the file goes on at line 4]"),
            (lines(9, 1), "[the file has no line 9]"),
            (shell(r"printf '\377a\r\nb\r\n' > old; chmod 755 old"), "status 0"),
            (edit(json!({"path": "old", "old": "a\nb", "new": "c\nd"})), "[replaced 1]"),
            (shell("test -x old && od -An -tx1 old"), "ff 63 0d 0a 64 0d 0a"),
            (edit(json!({"path": "large", "new": "z".repeat(300_000)})), "[written]"),
            (shell("wc -c large"), "300000"),
            (edit(json!({"path": "/dev/zero", "old": "a", "new": "b"})), "over 16 MiB"),
        ],
    );
    assert_has(&trial.desk.latest().patch(), "+a\n+é\n+é\n+c\n");
}

#[test]
fn the_room_lasts_from_call_to_call_and_a_slow_command_is_killed() {
    let word = marker();
    let slow = json!({"command": "echo begun; sleep 900 & echo $! > /tmp/child; wait", "timeout_seconds": 2});
    assert_results(
        Protocol::Chat,
        vec![
            (
                shell(&format!("sh -c 'sleep 900; : {word}' > /dev/null 2>&1 & echo $! > /tmp/kept")),
                "status 0",
            ),
            (Turn::call("shell", slow), "begun\n[the command was killed after 2 s]"),
            (
                shell("while kill -0 $(cat /tmp/child); do sleep 0.1; done; kill -0 $(cat /tmp/kept)"),
                "status 0",
            ),
            (shell("cat; echo no >&2; exit 3"), "no\n[the command exited with status 3]"),
        ],
    );
    assert!(processes_with(&word).is_empty());
}

#[test]
fn invalid_calls_go_back_to_the_model() {
    for protocol in Protocol::ALL {
        let trial = assert_results(
            protocol,
            vec![
                (Turn::default().and_raw_call("shell", "{\"command\": \"touch ran"), "not a JSON object"),
                (Turn::call("shell", json!(["touch ran"])), "not a JSON object"),
                (Turn::call("shell", json!({"cmd": "touch ran"})), "missing field `command`"),
                (Turn::call("shell", json!({"command": 5})), "expected a string"),
                (Turn::call("subagent", json!({"prompt": "x"})), "no such tool; there are shell, read, edit"),
                (shell(&"#".repeat(200_000)), "over 128 KiB"),
            ],
        );
        let record = trial.desk.latest();
        assert_eq!(
            (record.changed(), counted(&record, "tool_errors")),
            (vec!["answer.txt".into()], json!(6))
        );
    }
}

#[test]
fn long_output_is_cut_and_its_copy_can_be_read_but_not_changed() {
    let copy = "/run/examroom/outputs/0001.txt";
    let trial = assert_results(
        Protocol::Chat,
        vec![
            (shell("seq 100000"), &format!("bytes are left out; the full output is in {copy}]")),
            (Turn::call("read", json!({"path": copy, "start": 50_000, "lines": 1})), "50000\t50000\n"),
            (edit(json!({"path": copy, "new": ""})), "error: "),
            (shell("head -c 20000000 /dev/zero | tr '\\0' x; echo end"), "xend\n[the command exited"),
        ],
    );
    let cut = &trial.results()[0];
    assert!(cut.len() < 17_000 && cut.starts_with("1\n2\n") && cut.contains("\n100000\n"));
    let record = trial.desk.latest();
    assert_eq!(record.text("agent/outputs/0001.txt").lines().count(), 100_001);
    assert_has(&record.text("agent/outputs/0002.txt"), "bytes were not kept]");
}

#[test]
fn the_tools_see_only_the_room() {
    let (outside, secret) = (crate::kit::Desk::new(), marker());
    let path = outside.write("shown/file", &secret);
    let turns = || {
        let (by_link, write) = (json!({"path": "link"}), json!({"path": "link", "new": "changed"}));
        [
            shell(&format!("ln -s {path} link")),
            Turn::call("read", by_link),
            edit(write),
            shell("rm link"),
            done(),
        ]
    };
    let hidden = Trial::scripted(turns());
    hidden.ends(&[], "failed: empty_patch", "finished");
    assert_lacks(&hidden.results().concat(), &secret);
    assert_eq!(read(&path), secret);

    let granted = Trial::scripted(turns());
    let policy = granted.desk.policy(&format!("filesystem.read = [{:?}]", outside.path("shown")));
    granted.ends(&["--policy", &policy], "failed: empty_patch", "finished");
    assert_has(&granted.results()[1], &secret);
}
