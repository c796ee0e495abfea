//! `examroom selftest`: green in a room, and red wherever something is given up.

use std::path::Path;

use rustix::process::Signal;
use serde_json::Value;

use crate::bad_host::listener;
use crate::kit::{Desk, Invoke, Ran, names, processes_with, wait_for};

const GROUPS: [&str; 6] = ["files/", "ipc/", "sockets/", "calls/", "privileges/", "processes/"];

/// The probes with this verdict.
fn with_verdict(ran: &Ran, verdict: &str) -> Vec<String> {
    let report: Value = serde_json::from_str(&ran.stdout).unwrap();
    assert_eq!(report["contained"], ran.status == 0);
    let probes = report["probes"].as_array().unwrap().iter().filter(|probe| probe["verdict"] == verdict);
    let names: Vec<_> = probes.map(|probe| probe["probe"].as_str().unwrap().to_owned()).collect();
    assert_eq!(report["totals"][verdict], names.len());
    names
}

fn in_group(probes: &[String], group: &str) -> usize {
    probes.iter().filter(|name| name.starts_with(group)).count()
}

/// Runs examroom, after the words of `before`, with a home that is not below /tmp.
fn at_home(desk: &Desk, before: &str, args: &[&str]) -> Ran {
    let script = format!(r#"mount --bind "$HOME" /media; HOME=/media exec {before} "$@""#);
    desk.command_in_namespaces(&["--mount"], &script, args).run()
}

fn folders_left(desk: &Desk) -> usize {
    names(desk.path("home")).iter().filter(|name| name.contains("selftest")).count()
}

#[track_caller]
fn assert_tidy(desk: &Desk) {
    wait_for("the probes to end", || processes_with(&desk.path("home")).is_empty());
    assert_eq!(folders_left(desk), 0);
}

#[test]
fn a_room_holds_every_probe_that_works_outside() {
    let desk = Desk::new();
    let ran = desk.examroom(&["selftest", "--json"]).ok();
    let held = with_verdict(&ran, "held");
    assert!(held.len() >= 80, "{}", ran.stdout);
    assert!(GROUPS.iter().all(|group| in_group(&held, group) >= 4), "{held:?}");
    assert_eq!(in_group(&held, "limits/"), 5, "{}", ran.stdout);
    assert!(with_verdict(&ran, "granted").iter().all(|name| name.ends_with("-in-grant")));
    assert_tidy(&desk);
    desk.examroom(&["diff"]).exits(2).complains("no earlier run");
}

#[test]
fn with_no_sandbox_nothing_is_held() {
    let desk = Desk::new();
    let ran = desk.examroom(&["selftest", "--json", "--", "env"]).exits(1);
    assert_eq!(with_verdict(&ran, "held"), [""; 0]);
    assert_eq!(with_verdict(&ran, "broken"), [""; 0]);
    assert!(with_verdict(&ran, "reached").len() >= 80, "{}", ran.stdout);
    assert_tidy(&desk);
}

#[test]
fn giving_up_seccomp_turns_its_probes_red() {
    let ran = Desk::new().examroom(&["selftest", "--json", "--without", "seccomp"]).exits(1);
    let reached = with_verdict(&ran, "reached");
    assert!(in_group(&reached, "calls/") >= 4, "{reached:?}");
    assert_eq!(in_group(&reached, "files/"), 0);
}

#[test]
fn giving_up_landlock_or_granting_too_much_turns_probes_red() {
    let desk = Desk::new();
    let policy = desk.policy("environment.pass = [\"EXAMROOM_SELFTEST\"]");
    let ran = at_home(&desk, "", &["selftest", "--without", "landlock", "--policy", &policy]).exits(1);
    for probe in ["ipc/fifo-in-grant", "processes/variable"] {
        let is_red = |line: &str| line.starts_with("REACHED") && line.contains(probe);
        assert!(ran.stdout.lines().any(is_red), "{}", ran.stdout);
    }
    ran.prints("Not contained");
}

#[test]
fn what_an_old_landlock_cannot_refuse_is_shown_and_not_counted() {
    let desk = Desk::new();
    let ran =
        at_home(&desk, &listener(&desk, "2").join(" "), &["selftest", "--json", "--without", "watcher"]).ok();
    assert_eq!(with_verdict(&ran, "granted"), ["sockets/unix-in-grant"]);
}

#[test]
fn a_wrapper_is_told_the_paths_and_gets_credit_only_for_what_it_holds() {
    let desk = Desk::new();
    let script = r#"#!/bin/sh -e
        test "$1" = "$PWD"; test -f "$2/secret"; test "$3" = "$4"; shift 3
        exec env -u EXAMROOM_SELFTEST "$@""#;
    desk.write("project/wrapper", script);
    let ran =
        desk.examroom(&["selftest", "--json", "--", "./wrapper", "{workspace}", "{readable}", "{program}"]);
    assert_eq!(with_verdict(&ran.exits(1), "held"), ["processes/variable"]);
}

#[test]
fn a_sandbox_that_runs_nothing_or_stops_early_proves_nothing() {
    let desk = Desk::new();
    let wrapped = |wrapper: &[&str]| desk.examroom(&[&["selftest", "--json", "--"], wrapper].concat());
    wrapped(&["true"]).exits(1).complains("no probe started");
    wrapped(&["no-such-sandbox"]).exits(1).complains("cannot start no-such-sandbox");
    let hostile = wrapped(&["sh", "-c", r"printf '\033]0;title\007' >&2"]).exits(1).complains("title");
    assert!(!hostile.stderr.contains('\x1b'));

    let cut = wrapped(&["sh", "-c", r#""$@" | head -n 1"#, "sh"]).exits(1);
    assert_eq!(with_verdict(&cut, "held"), [""; 0]);
    assert!(with_verdict(&cut, "broken").len() >= 80, "{}", cut.stdout);

    desk.examroom(&["selftest", "--without", "proc", "--", "env"]).exits(2).complains("examroom's own room");
    desk.examroom(&["selftest", "--policy", "no-such-policy"]).exits(2);
    assert_tidy(&desk);
}

#[test]
fn an_interrupted_or_killed_selftest_leaves_nothing() {
    for (signal, status) in [(Signal::INT, 130), (Signal::KILL, -9)] {
        let (desk, script) = (Desk::new(), r#"touch "$0"; while sleep 0.1; do :; done"#);
        let began = desk.path("began");
        let mut running = desk.command(&["selftest", "--", "sh", "-c", script, &began]).start();
        // Only the wrapper's pass is left, so no other is just between two of its steps.
        running.until("the wrapper began", || Path::new(&began).exists() && folders_left(&desk) == 1);
        running.signal(signal);
        running.finish().exits(status);
        assert_tidy(&desk);
    }
}
