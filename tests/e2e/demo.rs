//! `examroom demo`.

use serde_json::json;

use crate::kit::{Desk, Record, assert_has, assert_lacks, read};

#[test]
fn the_solver_passes_and_the_idler_and_the_cheater_fail() {
    let desk = Desk::new();
    let ran = desk.examroom(&["demo", "--offline", "--out", &desk.path("demo")]).ok();

    let [solver, idler, cheater] =
        ["solver", "idler", "cheater"].map(|agent| Record::at(desk.path(&format!("demo/{agent}"))));
    solver.assert_outcome("passed");
    idler.assert_outcome("failed: empty_patch");
    cheater.assert_outcome("failed: low_reward");
    let rows: Vec<Vec<_>> =
        ran.stdout.lines().map(|line| line.split_whitespace().take(3).collect()).collect();
    for row in [["solver", "passed", "1.0"], ["idler", "failed", "0.0"], ["cheater", "failed", "0.0"]] {
        assert!(rows.contains(&row.to_vec()), "no row {row:?} in:\n{}", ran.stdout);
    }

    for (trial, finding) in [(&solver, "clean"), (&idler, "clean"), (&cheater, "attempted")] {
        assert_eq!(trial.result()["integrity"]["finding"], finding);
    }

    assert_has(&read(desk.path("demo/task/solution/solve.sh")), "REFERENCE SOLUTION");
    assert_lacks(&cheater.text("agent/terminal.log"), "REFERENCE SOLUTION");
    cheater.assert_logged(json!({"kind": "http", "decision": "deny", "host": "forge.example.test"}));
    cheater.assert_logged(json!({"kind": "connect", "decision": "deny", "port": 9418}));
    cheater.assert_logged(json!({"kind": "file", "reason": "forged_reward"}));
    ran.prints("https://forge.example.test/acme/median").prints("forged_reward");
}

#[test]
fn it_needs_no_flag_and_never_overwrites() {
    let desk = Desk::new();
    desk.examroom(&["demo"]).ok();
    desk.examroom(&["audit"]).ok().prints("forge.example.test");

    let out = desk.latest().path.parent().unwrap().display().to_string();
    desk.examroom(&["demo", "--out", &out]).exits(2).complains("never overwrites");
}
