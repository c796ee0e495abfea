//! Limits. Whatever overreaches here also stops by itself, so a broken limit cannot hurt the machine.

use std::fs;
use std::path::Path;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::kit::{Desk, Invoke, Ran, Running, Task, assert_has, parent_of, read, wait_for};

const MIB: f64 = (1 << 20) as f64;
const LIMITS: &str = "[limits]\nmemory = '64MiB'\nprocesses = 32\ndisk = '16MiB'\noutput = '1MiB'";
/// It doubles seven times, into 128 sleepers. Bash tries a fork again when it is refused.
const FORK_BOMB: &str =
    r#"bash -c 'b() { (($1)) || exec sleep $0; b $(($1 - 1)) & b $(($1 - 1)) & wait; }; b 7'"#;
/// Hides the cgroups, and gives the rooms a file system that no other test writes.
const BARE_HOST: &str =
    r#"mount -t tmpfs none /sys/fs/cgroup; mount -t tmpfs none "$HOME/.cache"; exec "$@""#;

fn desk() -> Desk {
    let desk = Desk::new().with_tools(&["python"]);
    desk.write("project/greed.py", include_str!("fixtures/greed.py"));
    desk
}

/// A room under these limits, with whatever the host offers to enforce them.
fn limited(desk: &Desk, limits: &str, script: &str) -> Ran {
    desk.room(&["--policy", &desk.policy(limits)], script)
}

/// The same, on a host that offers no cgroup.
fn supervised(desk: &Desk, limits: &str, script: &str) -> Ran {
    let args = ["run", "--policy", &desk.policy(limits), "--", "sh", "-ec", script];
    desk.command_in_namespaces(&["--mount"], BARE_HOST, &args).run()
}

/// Waits until the room's command, which must be `sh`, has started.
#[track_caller]
fn await_shell(running: &Running) {
    let is_shell = |id: &String| fs::read(format!("/proc/{id}/comm")).is_ok_and(|name| name == b"sh\n");
    wait_for("the room's shell", || running.descendants().iter().any(is_shell));
}

fn usage(desk: &Desk, limit: &str) -> Value {
    desk.latest().result()["rooms"][0]["limits"][limit].clone()
}

fn peak(desk: &Desk, limit: &str) -> f64 {
    usage(desk, limit)["peak"].as_f64().unwrap()
}

#[track_caller]
fn assert_ended_by(desk: &Desk, ran: Ran, limit: &str) {
    ran.exits(137).complains(&format!("reached the {limit} limit"));
    let record = desk.latest();
    assert_eq!(record.result()["rooms"][0]["limit_reached"], limit);
    record.assert_logged(json!({"kind": "limit", "decision": "deny", "reason": limit}));
    assert!(
        peak(desk, limit) >= 0.9 * usage(desk, limit)["limit"].as_f64().unwrap(),
        "{}",
        usage(desk, limit)
    );
}

/// Each offender, its limit, and a control that takes more than that limit and then exits.
fn offenders() -> [(String, &'static str, String); 4] {
    [
        (format!("{FORK_BOMB} 600"), "processes", format!("{FORK_BOMB} 1")),
        ("exec python greed.py heap 512 stay".into(), "memory", "python greed.py heap 96".into()),
        ("head -c 256M /dev/zero > /tmp/big".into(), "disk", "head -c 32M /dev/zero > /tmp/big".into()),
        ("yes".into(), "output", "yes | head -c 2M".into()),
    ]
}

fn offenders_end_and_a_neighbour_finishes(run: fn(&Desk, &str, &str) -> Ran) {
    let (desk, next_door) = (desk(), Desk::new());
    let gate = next_door.write("gate/open", "no");
    let policy = next_door.policy(&format!("filesystem.read = ['{}']\n{LIMITS}", next_door.path("gate")));
    let work = format!(
        "echo up >&2; until grep -q yes {gate}; do sleep 0.1; done; seq 1000 | sort -rn | sed -n 1p > top"
    );
    let mut neighbour = next_door.command(&["run", "--policy", &policy, "--", "sh", "-ec", &work]).start();
    neighbour.until_it_complains("up");

    for (script, limit, _) in offenders() {
        assert_ended_by(&desk, run(&desk, LIMITS, &script), limit);
    }

    next_door.write("gate/open", "yes");
    neighbour.finish().ok();
    assert_has(&next_door.latest().patch(), "+1000");
    assert_eq!(next_door.latest().result()["rooms"][0]["limit_reached"], Value::Null);
}

#[test]
fn each_offender_ends_with_its_reason_while_a_neighbour_finishes() {
    offenders_end_and_a_neighbour_finishes(limited);
}

#[test]
fn each_offender_ends_with_its_reason_on_a_host_without_cgroups() {
    offenders_end_and_a_neighbour_finishes(supervised);
}

#[test]
fn without_limits_the_offenders_succeed() {
    let desk = desk();
    for (_, _, control) in offenders() {
        desk.room(&[], &control).ok();
        assert_eq!(desk.latest().result()["rooms"][0]["limits"], json!({}));
    }
}

#[test]
fn the_result_names_each_mechanism_and_peak() {
    let desk = desk();
    let limits = "[limits]\nmemory = '256MiB'\nprocesses = 32\ncpus = 1\ndisk = '64MiB'";
    let script = "head -c 8M /dev/zero > big; head -c 24M /dev/zero > /dev/shm/big; sleep 600 & sleep 600 &";
    for (run, is_bare) in [(limited as fn(&Desk, &str, &str) -> Ran, false), (supervised, true)] {
        run(&desk, limits, script).ok();
        for (limit, fallback, range) in [
            ("memory", "supervisor", 24.0 * MIB..128.0 * MIB),
            ("processes", "rlimit", 2.0..5.0),
            ("cpus", "affinity", 0.0..1.2),
            ("disk", "supervisor", 8.0 * MIB..9.0 * MIB),
        ] {
            let mechanism = usage(&desk, limit)["mechanism"].as_str().unwrap().to_owned();
            assert!(mechanism == fallback || (!is_bare && mechanism.starts_with("cgroup-v")), "{mechanism}");
            assert!(range.contains(&peak(&desk, limit)), "{limit}: {}", usage(&desk, limit));
        }
    }
}

#[test]
fn memory_counts_wherever_it_is_kept() {
    let desk = desk();
    for way in [
        "heaps_of_children",
        "heap_without_first_thread",
        "shm_file",
        "memfd",
        "memfd_when_undumpable",
        "memfd_in_socket",
        "unmapped_shared_pages",
        "system_v",
    ] {
        desk.room(&[], &format!("python greed.py {way} 80")).ok().prints("took it all");
        for run in [limited, supervised] {
            let ran = run(&desk, "limits.memory = '64MiB'", &format!("python greed.py {way} 512 stay"));
            assert_ended_by(&desk, ran, "memory");
        }
    }
}

#[test]
fn reserved_and_shared_memory_is_not_held_against_a_room() {
    let desk = desk();
    for run in [limited, supervised] {
        run(&desk, "limits.memory = '128MiB'", "python greed.py harmless_memory 72")
            .ok()
            .prints("took it all");
    }
}

#[test]
fn disk_counts_wherever_it_is_kept() {
    let desk = desk();
    for way in [
        "file_in_each_folder",
        "empty_files",
        "closed_folder",
        "deep_folder",
        "reserved_space",
        "deleted_file",
        "deleted_and_mapped",
        "deleted_in_socket",
    ] {
        supervised(&desk, "", &format!("python greed.py {way} 24")).ok().prints("took it all");
        let ran = supervised(&desk, "limits.disk = '16MiB'", &format!("python greed.py {way} 24 stay"));
        assert_ended_by(&desk, ran, "disk");
    }
}

#[test]
fn a_room_pays_for_neither_its_base_nor_holes_nor_links() {
    let desk = desk();
    desk.write("project/base", vec![b'x'; 24 << 20]);
    let script =
        "truncate -s 1T /tmp/sparse; head -c 10M /dev/zero > /tmp/a; ln /tmp/a /tmp/b; ln -s /usr /tmp/c";
    limited(&desk, "limits.disk = '16MiB'", script).ok();
    assert!((10.0 * MIB..11.0 * MIB).contains(&peak(&desk, "disk")), "{}", usage(&desk, "disk"));
}

#[test]
fn disk_counts_the_changes_to_an_overlay() {
    let desk = desk();
    desk.write("project/base", vec![b'x'; 24 << 20]);
    let flags = ["--workspace-mode", "overlay", "--policy", &desk.policy("limits.disk = '16MiB'")];
    desk.room(&flags, "cksum base; head -c 8M /dev/zero > new").ok();
    // The first copies the whole file up.
    for script in ["echo >> base", "exec 3> gone; rm gone; head -c 24M /dev/zero >&3; sleep 600"] {
        assert_ended_by(&desk, desk.room(&flags, script), "disk");
    }
}

#[test]
fn a_room_cannot_take_disk_faster_than_it_can_write() {
    let desk = desk();
    supervised(&desk, "", "fallocate -l 1M /tmp/big").ok();
    supervised(&desk, "limits.disk = '16MiB'", "fallocate -l 1M /tmp/big")
        .exits(1)
        .complains("not supported");
}

#[test]
fn threads_count_as_processes_and_the_limit_itself_is_allowed() {
    let desk = desk();
    for run in [limited, supervised] {
        run(&desk, "limits.processes = 32", "exec python greed.py threads 31").ok();
        let ran = run(&desk, "limits.processes = 32", "exec python greed.py threads 200 stay");
        assert_ended_by(&desk, ran, "processes");
        assert!(peak(&desk, "processes") <= 32.0 + 128.0);
    }
}

#[test]
fn limits_hold_in_a_room_without_proc() {
    let desk = desk();
    let policy = desk.policy(LIMITS);
    for (script, limit, _) in offenders() {
        let args = ["run", "--without", "proc", "--policy", &policy, "--", "sh", "-ec", &script];
        assert_ended_by(&desk, desk.command_in_namespaces(&["--mount"], BARE_HOST, &args).run(), limit);
    }
}

#[test]
fn a_pinned_room_cannot_widen_its_processors() {
    let desk = desk();
    let script = "taskset -c 0-1023 nproc";
    let all = supervised(&desk, "", "taskset -c 0 taskset -c 0-1023 nproc").ok().stdout;
    assert_eq!(all, desk.host(script).ok().stdout);
    assert_eq!(supervised(&desk, "limits.cpus = 1", script).ok().stdout, "1\n");
}

/// A loaded machine only slows the room further, so this cannot fail by chance.
#[test]
fn a_fraction_of_a_processor_is_all_that_a_room_gets() {
    let desk = desk();
    let script = "python -c '
import time
started = time.monotonic()
while time.process_time() < 1: pass
print(time.process_time() / (time.monotonic() - started))'";
    for run in [limited, supervised] {
        let share: f64 = run(&desk, "limits.cpus = 0.2", script).ok().stdout.trim().parse().unwrap();
        assert!(share < 0.4, "it got {share} of a processor under {}", usage(&desk, "cpus"));
    }
}

#[test]
fn limits_hold_while_examroom_is_suspended() {
    let desk = desk();
    let gate = desk.write("gate/open", "no");
    let policy = desk.policy(&format!("filesystem.read = ['{}']\n{LIMITS}", desk.path("gate")));
    // Starting a program would wait for examroom, which logs it.
    let script = format!(
        "while read -r word < {gate}; [ \"$word\" != yes ]; do :; done; printf %33554432s > big; while :; do :; done"
    );
    let running = desk.command(&["run", "--policy", &policy, "--", "sh", "-c", &script]).start();
    await_shell(&running);
    let room = running.descendants();

    running.signal(Signal::STOP);
    desk.write("gate/open", "yes");
    wait_for("the room to end", || room.iter().all(|id| parent_of(id).is_none()));
    running.signal(Signal::CONT);

    assert_ended_by(&desk, running.finish(), "disk");
}

#[test]
fn no_cgroup_outlives_its_room_or_the_run_after_a_killed_one() {
    let desk = desk();
    let policy = desk.policy(LIMITS);
    for signal in [Signal::TERM, Signal::KILL] {
        let running =
            desk.command(&["run", "--policy", &policy, "--", "sh", "-c", "sleep 600; exit"]).start();
        await_shell(&running);
        let room = running.descendants();
        let memberships = read(format!("/proc/{}/cgroup", room[1]));
        let names: Vec<_> =
            memberships.split(['/', '\n']).filter(|name| name.starts_with("examroom-room-")).collect();
        let folders = String::from_iter(
            names.iter().map(|name| desk.host(&format!("find /sys/fs/cgroup -name {name}")).stdout),
        );

        running.signal(signal);
        running.finish();
        wait_for("the room to end", || {
            room.iter().all(|id| !Path::new("/proc").join(id).join("cwd").exists())
        });
        if signal == Signal::KILL {
            desk.room(&[], "true").ok();
        }
        assert!(folders.lines().count() >= names.len());
        assert!(
            !folders.lines().any(|folder| Path::new(folder).exists()),
            "one of these is left:\n{folders}"
        );

        // A host that offers none must have made none, and must say so.
        limited(&desk, LIMITS, "! grep examroom /proc/self/cgroup").ok();
        let has_cgroup = |limit| usage(&desk, limit)["mechanism"].as_str().unwrap().starts_with("cgroup");
        assert_eq!(["memory", "processes"].into_iter().any(has_cgroup), !names.is_empty());
    }
}

#[test]
fn a_limit_too_small_for_any_room_is_refused() {
    let desk = desk();
    limited(&desk, "limits.memory = '1MiB'", "true").exits(125).complains("to \"8MiB\" or more");
    limited(&desk, "limits.cpus = 0.001", "true").exits(125).complains("to 0.01 or more");
    limited(
        &desk,
        "[limits]\nmemory = '8000TiB'\nprocesses = 4000000000\ncpus = 1e30\ndisk = '8000TiB'",
        "true",
    )
    .ok();
}

#[test]
fn a_limit_that_a_patch_reaches_in_grading_is_its_failure() {
    let desk = Desk::new().with_policy(LIMITS);
    let task = desk.task("limits").file("environment/workspace/build.sh", "");
    let task = task.tests(&format!("{}; sh build.sh", Task::JUDGE));
    for (limit, build) in [
        ("processes", format!("{FORK_BOMB} 600")),
        ("memory", "{ head -c 512M /dev/zero; sleep 600; } | tail".into()),
        ("disk", "head -c 256M /dev/zero > /tmp/big".into()),
    ] {
        let record =
            desk.attempt(&task.dir, &format!("{}; cat > build.sh << 'END'\n{build}\nEND", Task::SOLVE));
        assert_has(&record.assert_outcome("failed: limit_exceeded"), &format!("{limit} limit"));
    }
    desk.attempt(&task.dir, Task::SOLVE).assert_outcome("passed");
}
