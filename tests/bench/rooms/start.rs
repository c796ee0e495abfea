//! The cost of a room, and of a trial, that do next to nothing.

use std::fs;

use crate::desk::{Desk, race};

pub(crate) fn measure(desk: &Desk) {
    desk.write_task();
    let bubblewrap = |_| desk.bubblewrap(&["true"]);
    let run = |_| desk.examroom(&["run", "--allow", "site.test", "--", "true"]);
    let trial = |_| desk.examroom(&["eval", "../task", "--agent", "oracle", "--out", "../bundles"]);
    let change = |_| desk.examroom(&["run", "--allow", "site.test", "--", "touch", "new"]);
    race("Start to exit of `true`", 200, &[("bubblewrap", &bubblewrap), ("examroom", &run)]);
    race("A run that changes a file", 100, &[("bubblewrap's start", &bubblewrap), ("examroom", &change)]);
    race("A trivial trial", 100, &[("bubblewrap's start", &bubblewrap), ("examroom", &trial)]);
    let reward = desk.path("bundles/task/trajectories/none/oracle/run_100/verifier/reward.txt");
    assert_eq!(fs::read_to_string(reward).unwrap(), "1.0\n");
    let peer = |_| desk.sandbox_runtime(&["true"]);
    race("Start to exit of `true`", 15, &[("bubblewrap", &bubblewrap), ("sandbox-runtime", &peer)]);
}
