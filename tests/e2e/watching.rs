//! What the audit log holds besides the network.

use serde_json::{Value, json};

use crate::kit::{Desk, Origin, Reply, Task, assert_has, assert_lacks, marker};

fn times(records: &[Value]) -> u64 {
    records.iter().map(|record| record["count"].as_u64().unwrap_or(1)).sum()
}

#[test]
fn each_program_is_logged_with_its_arguments() {
    let desk = Desk::new();
    desk.write("project/tool", "#!/bin/sh\n");
    let long = "x".repeat(3000);
    desk.room(&[], &format!("./tool 'two words' ''; env true; ./tool {long} {long} {long} {long}")).ok();
    let run = desk.latest();
    let tool = desk.path("project/tool");
    run.assert_logged(json!({"kind": "exec", "path": tool, "argv": ["./tool", "two words", ""]}));
    let first = run.audit("exec").remove(0);
    assert_eq!([&first["argv"][0], &first["argv"][1], &first["process"]["program"]], ["sh", "-ec", "init"]);
    // A search of PATH is one start.
    let by_env = run.matching(&json!({"kind": "exec", "argv": ["true"]}));
    assert_eq!(Vec::from_iter(by_env.iter().map(|record| &record["process"]["program"])), ["/usr/bin/env"]);
    let argv = run.audit("exec").pop().unwrap()["argv"].to_string();
    assert!(argv.len() < 8300 && argv.ends_with("x[...]\"]"), "{argv}");
}

#[test]
fn a_network_record_names_its_process() {
    let origin = Origin::http(Reply::always(""));
    let desk = Desk::new().with_tools(&["curl"]).with_policy(&origin.rule("site.test"));
    let script = "for n in 1 2 3 4; do curl -s http://site.test/$n & echo $n $!; done; wait
                  git ls-remote git://forge.test/project || true";
    let pids = desk.room(&[], script).ok().stdout;
    let run = desk.latest();
    for (path, pid) in pids.lines().filter_map(|line| line.split_once(' ')) {
        let process =
            run.assert_logged(json!({"kind": "http", "path": format!("/{path}")}))["process"].take();
        assert_eq!(process["pid"].to_string(), pid);
        assert!(process["program"].as_str().unwrap().ends_with("/curl"), "{process}");
    }
    for kind in ["dns", "connect"] {
        let record = run.assert_logged(json!({"kind": kind, "host": "forge.test"}));
        assert!(record["process"]["program"].as_str().unwrap().ends_with("/git"), "{record}");
    }
}

#[test]
fn an_open_of_a_hidden_path_is_logged_and_other_opens_are_not() {
    let desk = Desk::new().with_policy("filesystem.hide = ['.env', 'keys']");
    for name in ["project/.env", "project/keys/id", "project/plain"] {
        desk.write(name, "text");
    }
    desk.room(&[], "cat plain").ok();
    assert_eq!(desk.latest().audit("file"), [Value::Null; 0]);
    desk.room(&[], "read line < .env || ls keys").ok();
    for name in ["project/.env", "project/keys"] {
        desk.latest().assert_logged(
            json!({"kind": "file", "decision": "deny", "reason": "hidden_path", "path": desk.path(name)}),
        );
    }
}

#[test]
fn a_look_for_the_tests_or_the_solution_is_logged() {
    let desk = Desk::new().with_tools(&["python"]);
    let task = desk.task("task").file("environment/workspace/peek.py", "open('/tests/test.sh')\n");
    let look = |reason, path| json!({"kind": "file", "decision": "deny", "reason": reason, "path": path});
    let trial = desk.attempt(&task.dir, "cat /solution/solve.sh; ls /");
    trial.assert_logged(look("hidden_path_named", "/solution/solve.sh"));
    assert_lacks(&trial.text("agent/terminal.log"), "tests");
    // No program's arguments give these away.
    let trial = desk.attempt(&task.dir, "python peek.py; cd /; test -e solution");
    trial.assert_logged(look("hidden_path", "/tests"));
    trial.assert_logged(look("hidden_path", "/solution"));

    assert_eq!(
        desk.attempt(&task.dir, &format!("ls -l / /app; find / -maxdepth 1; {}", Task::SOLVE)).audit("file"),
        [Value::Null; 0]
    );
    desk.examroom(&["eval", &task.dir, "--agent", "oracle"]).ok();
    assert_eq!(desk.latest().audit("file"), [Value::Null; 0]);
}

#[test]
fn every_open_is_logged_on_request() {
    let desk = Desk::new().with_policy("filesystem.hide = ['.env']");
    let [plain, hidden] = ["project/plain", "project/.env"].map(|name| desk.write(name, "text"));
    for flags in [vec!["--watch-opens"], vec!["--policy", &desk.policy("audit.opens = true")]] {
        desk.room(&flags, "cat plain .env").ok();
        for (path, decision) in [(&plain, "allow"), (&hidden, "deny")] {
            let record =
                desk.latest().assert_logged(json!({"kind": "file", "path": path, "decision": decision}));
            assert_has(&record["process"].to_string(), "/cat");
        }
    }
    desk.room(&["--watch-opens", "--without", "watcher"], "true")
        .exits(125)
        .complains("opens cannot be logged");
}

#[test]
fn a_refused_system_call_is_logged_and_is_refused_with_no_watcher_too() {
    let desk = Desk::new();
    desk.room(&[], "unshare --user true").exits(1).complains("Operation not permitted");
    let record =
        desk.latest().assert_logged(json!({"kind": "syscall", "decision": "deny", "syscall": "unshare"}));
    assert_has(&record["process"].to_string(), "/unshare");

    desk.room(&["--without", "watcher"], "unshare --user true").exits(1).complains("Operation not permitted");
    assert_eq!(desk.latest().text("audit.jsonl"), "");
    assert_eq!(desk.latest().result()["without"], json!(["watcher"]));
}

#[test]
fn a_flood_is_counted_and_hides_nothing_that_follows() {
    let (desk, word) = (Desk::new().with_tools(&["python"]), marker());
    let flood =
        format!("import ctypes\nfor _ in range(20000): ctypes.pythonapi.syscall({}, 0)", libc::SYS_chroot);
    desk.write("project/flood.py", flood);
    desk.room(&[], &format!("python flood.py; for n in $(seq 300); do /bin/true; done; /bin/echo {word}"))
        .ok();
    let run = desk.latest();
    let calls = run.matching(&json!({"kind": "syscall", "syscall": "chroot"}));
    let programs = run.matching(&json!({"kind": "exec", "argv": ["/bin/true"]}));
    assert_eq!((times(&calls), times(&programs)), (20000, 300));
    assert!(calls.len() + programs.len() < 60, "{} and {} records", calls.len(), programs.len());
    run.assert_logged(json!({"kind": "exec", "argv": ["/bin/echo", word]}));
}

#[test]
fn a_program_cannot_hide_its_start() {
    let desk = Desk::new().with_tools(&["python"]);
    let script = "import ctypes, os
copy = ctypes.pythonapi.memfd_create(b'copy', 0); os.write(copy, open('/bin/echo', 'rb').read())
ctypes.pythonapi.prctl(15, b'examroom-init', 0, 0, 0); ctypes.pythonapi.prctl(4, 0, 0, 0, 0)
os.execve(f'/dev/fd/{copy}', ['echo', 'from memory'], {})";
    desk.write("project/hide.py", script);
    desk.room(&[], "python hide.py").ok().prints("from memory");
    let record = desk.latest().assert_logged(json!({"kind": "exec", "argv": ["echo", "from memory"]}));
    assert_has(&record["process"].to_string(), "python");
    assert_lacks(&desk.latest().text("audit.jsonl"), &Desk::binary());
}
