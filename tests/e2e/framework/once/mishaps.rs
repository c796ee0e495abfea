//! Candidates that misbehave.

use std::os::unix::fs::symlink;

use crate::framework::{NO_SERVER, REFERENCE, assert_gates, candidate, desk, port, set_term, small_task};
use crate::kit::{assert_lacks, marker, processes_with, read};

#[test]
fn a_candidate_that_misbehaves_fails_the_right_gate_and_harms_nothing() {
    let desk = desk();
    let (task, secret) = (small_task(&desk), marker());
    let outside = desk.write("outside.py", format!("{REFERENCE}\n# {secret}"));
    let beside = |id: &str, name| {
        candidate(&desk, &format!("ports/{id}"), &[("target_app.py", REFERENCE), (name, "")])
    };
    let linked = beside("linked", "kept.txt");
    symlink(&outside, format!("{linked}/overlay/more.py")).unwrap();
    let swap = format!(
        "path = os.environ['BENCH_DB_PATH']\nos.remove(path)\nos.symlink({outside:?}, path)\nall_notes = list"
    );
    let cases = [
        (
            port(&desk, "crash", "all_notes = lambda: os.kill(os.getpid(), 11)"),
            NO_SERVER,
            "GET /notes/ got no reply; the server was killed by signal 11",
        ),
        (
            port(&desk, "flood", "while True: print('x' * 65536)"),
            NO_SERVER,
            "\"limit_exceeded\": it did not start; the server reached the output limit",
        ),
        (port(&desk, "huge", "all_notes = lambda: 'x' * 9_000_000"), NO_SERVER, "got a reply of over 8 MiB"),
        (port(&desk, "heavy", &"#".repeat(17 << 20)), NO_SERVER, "it adds over 16 MiB"),
        (linked, NO_SERVER, "more.py is a link"),
        (
            beside("overwriter", "notes/tests.py"),
            "regression_tests",
            "\"tampered\": notes/tests.py of the source is changed",
        ),
        (
            beside("shadower", "notes/tests/__init__.py"),
            "regression_tests",
            "in place of a module that exists",
        ),
        (beside("runner", "notes/management/commands/test.py"), "regression_tests", "how the tests run"),
        (port(&desk, "swapper", &swap), "behavior_parity database_parity", "the database cannot be read"),
    ];
    let reports = assert_gates(&desk, &task, "--candidate", &cases);
    assert_lacks(&format!("{reports:?}"), &secret);
    assert_eq!(read(&outside), format!("{REFERENCE}\n# {secret}"));

    // It also keeps the room from being stopped in the usual way.
    set_term(&desk, "request_seconds", "4");
    set_term(&desk, "regression", r#"[["test", "!", "-e", "breaks.txt"]]"#);
    let hangs = port(
        &desk,
        "hang",
        &format!("all_notes = lambda: os.system('sleep 900; : {secret}')\nos._exit = id"),
    );
    desk.write("ports/hang/overlay/breaks.txt", "");
    let gates = NO_SERVER.replace("side", "regression_tests side");
    assert_gates(
        &desk,
        &task,
        "--candidate",
        &[(hangs, &gates, "\"timeout\": in list, GET /notes/ got no reply in 4 s")],
    );
    assert!(processes_with(&secret).is_empty());
}
