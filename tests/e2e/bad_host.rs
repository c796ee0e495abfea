//! A kernel that lacks a protection, a full disk, and signals.

use std::env::consts::ARCH;
use std::process::Command;
use std::thread;

use rustix::process::Signal;
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter, apply_filter};

use crate::kit::{
    Desk, Invoke, Ran, Record, Task, assert_has, assert_lacks, marker, names, parent_of, processes_with,
    read, tool, wait_for,
};

/// Runs examroom on what looks like a kernel without this call.
fn without_call(desk: &Desk, call: i64, args: &[&str]) -> Ran {
    refusing(call, libc::ENOSYS, desk.command(args))
}

/// Runs a command for which one call fails. The filter binds one thread and its children.
pub(crate) fn refusing(call: i64, errno: i32, mut command: Command) -> Ran {
    let missing = SeccompAction::Errno(errno as u32);
    let filter =
        SeccompFilter::new([(call, vec![])].into(), SeccompAction::Allow, missing, ARCH.try_into().unwrap());
    let filter = BpfProgram::try_from(filter.unwrap()).unwrap();
    let filtered = thread::spawn(move || {
        apply_filter(&filter).unwrap();
        command.run()
    });
    filtered.join().unwrap()
}

/// A wrapper that holds the seccomp listener, and reports this Landlock ABI or the `real` one.
pub(crate) fn listener(desk: &Desk, abi: &str) -> [String; 3] {
    let script = desk.write("listener.py", include_str!("fixtures/listener.py"));
    [tool("python").join("bin/python").display().to_string(), script, abi.into()]
}

#[test]
fn without_landlock_or_seccomp_nothing_runs() {
    let desk = Desk::new();
    let (run, task) = (["run", "--", "echo", "ran"], desk.task("task").dir);
    without_call(&desk, libc::SYS_swapon, &run).ok().prints("ran");
    for (call, fix) in
        [(libc::SYS_landlock_create_ruleset, "lsm="), (libc::SYS_seccomp, "CONFIG_SECCOMP_FILTER")]
    {
        assert_eq!(without_call(&desk, call, &run).exits(125).complains(fix).stdout, "");
        desk.latest().assert_outcome("error: sandbox");
        without_call(&desk, call, &["eval", &task, "--agent", "oracle"]).exits(1);
        assert_has(&desk.latest().assert_outcome("error: sandbox"), fix);
    }
}

#[test]
fn without_user_namespaces_nothing_runs() {
    let desk = Desk::new();
    // The limit belongs to the new user namespace, not to the machine.
    let script = r#"echo $0 > /proc/sys/user/max_user_namespaces; exec setpriv --inh-caps=-all "$@""#;
    let limited = |limit| {
        let wrapper =
            ["unshare", "--map-user=1000", "--map-group=1000", "--keep-caps", "sh", "-ec", script, limit];
        desk.command_under(&wrapper, &["run", "--", "echo", "ran"]).run()
    };
    limited("100").ok().prints("ran");
    assert_eq!(limited("0").exits(125).complains("sysctl user.max_user_namespaces").stdout, "");
}

/// Runs examroom with a disk of this size at `disk/`, and copies what is left there to `left/`.
fn on_disk(desk: &Desk, size: &str, cache: &str, args: &[&str]) -> Ran {
    let script = format!(
        r#"rm -rf ../left; mkdir -p ../disk; mount -t tmpfs -o size={size} tmpfs ../disk
           status=0; "$@" || status=$?; cp -r ../disk ../left; exit $status"#
    );
    desk.command_in_namespaces(&["--mount"], &script, args).env("XDG_CACHE_HOME", desk.path(cache)).run()
}

#[test]
fn a_full_disk_under_the_record_leaves_no_patch_and_no_success() {
    let desk = Desk::new();
    for script in ["seq 200000 > big", "seq 200000"] {
        let args = ["run", "--out", "../disk/run", "--", "sh", "-c", script];
        let run = Record::at(desk.path("left/run"));
        on_disk(&desk, "16m", "cache", &args).ok();
        run.assert_outcome("completed");

        on_disk(&desk, "256k", "cache", &args).exits(125).complains("No space left");
        assert!(!run.has("agent/patch.diff"));
        assert!(!run.has("result.json") || run.result()["status"] == "error");
        assert_eq!(names(desk.path("cache/examroom/rooms")), [""; 0]);
    }
}

#[test]
fn a_full_disk_under_the_rooms_is_an_error_and_not_the_agents_failure() {
    let desk = Desk::new();
    let task = desk.task("task").file("environment/workspace/big", &"line\n".repeat(100_000));
    let args = ["eval", &task.dir, "--agent", "command", "--agent-command", Task::SOLVE];
    on_disk(&desk, "16m", "disk", &args).ok().prints("1 passed");

    on_disk(&desk, "256k", "disk", &args).exits(1).complains("No space left");
    desk.latest().assert_outcome("error: host");
    assert!(desk.latest().result()["reward"].is_null());
    assert_eq!(names(desk.path("left/examroom/rooms")), [""; 0]);
}

/// Starts a command that leaves a process which ignores signals, stops examroom, and checks that all is gone.
fn stop(desk: &Desk, args: &[&str], signal: Signal) -> Ran {
    let name = marker();
    let linger = format!(
        "echo begun > note; trap '' INT TERM HUP; setsid sh -c 'sleep 3600; true' {name} & sleep 3600"
    );
    desk.write("project/linger.sh", &linger);
    desk.write("tasks/task/environment/workspace/linger.sh", &linger);
    let mut running = desk.command(args).start();
    running.until("the command began", || !processes_with(&name).is_empty());
    let started = running.descendants();
    assert!(started.len() >= 3, "{started:?}");

    if signal == Signal::INT {
        running.press_ctrl_c()
    } else {
        running.signal(signal)
    }
    let ran = running.finish();
    let gone = || started.iter().all(|id| parent_of(id).is_none()) && processes_with(&name).is_empty();
    if signal == Signal::KILL {
        wait_for("the room to die with examroom", gone);
    }
    assert!(gone());
    assert_lacks(&read("/proc/self/mountinfo"), &desk.path(""));
    ran
}

#[test]
fn an_interrupted_run_keeps_its_work_and_leaves_nothing_else() {
    let desk = Desk::new();
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        stop(&desk, &["run", "--", "sh", "linger.sh"], signal).exits(130).complains("interrupted");
        desk.latest().assert_outcome("error: interrupted");
        assert_eq!(desk.latest().changed(), ["note"]);
        assert_eq!(names(desk.path("home/.cache/examroom/rooms")), [""; 0]);
    }
}

#[test]
fn a_killed_run_has_no_result_and_the_next_one_sweeps_up() {
    let desk = Desk::new();
    let rooms = desk.path("home/.cache/examroom/rooms");
    stop(&desk, &["run", "--", "sh", "linger.sh"], Signal::KILL).exits(-9);
    assert!(!desk.latest().has("result.json"));
    desk.examroom(&["apply"]).exits(2).complains("did not finish");
    desk.examroom(&["audit", "verify"]).exits(1);

    assert_eq!(names(&rooms).len(), 1);
    desk.room(&[], "true").ok();
    assert_eq!(names(&rooms), [""; 0]);
}

#[test]
fn a_stopped_evaluation_has_no_result_and_starts_no_more_trials() {
    for (signal, status) in [(Signal::INT, 130), (Signal::KILL, -9)] {
        let desk = Desk::new();
        let task = desk.task("task").dir;
        let args = ["eval", &task, "--agent", "command", "--agent-command", "sh linger.sh", "-k3", "-n1"];
        stop(&desk, &args, signal).exits(status);
        assert!(!desk.latest().has("result.json") && !desk.latest().has("verifier/reward.txt"));
        assert_eq!(names(desk.latest().path.parent().unwrap()), ["run_1"]);
    }
}
