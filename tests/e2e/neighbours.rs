//! Rooms that share a host, and the administrator's cap on them.

use std::fs;
use std::os::unix::fs::MetadataExt;

use serde_json::json;

use crate::kit::{Desk, Invoke, Origin, Ran, Reply, assert_has, assert_lacks, marker};

/// Leaves its first argument wherever a neighbour might find it.
const TENANT: &str = r#"
import os, socket, subprocess, sys, time
word, held = sys.argv[1], []
for family, address in [(socket.AF_UNIX, "\0" + word), (socket.AF_INET, ("0.0.0.0", 8000))]:
    held.append(socket.socket(family)); held[-1].bind(address); held[-1].listen()
for folder in [".", "/tmp", "/dev/shm", os.environ["HOME"]]:
    open(f"{folder}/{word}", "w")
subprocess.run(["ipcmk", "-Q"])
print("settled", flush=True)
time.sleep(3600)
"#;

/// Names each trace of the tenant that it finds.
const SNOOP: &str = r#"
import glob, os, socket, sys
word = os.environ["WORD"]
def reaches(family, address): return socket.socket(family).connect_ex(address) == 0
found = {
    "process": any(word.encode() in open(path, "rb").read() for path in glob.glob("/proc/[0-9]*/cmdline")),
    "socket": reaches(socket.AF_UNIX, "\0" + word),
    "port": reaches(socket.AF_INET, ("127.0.0.1", 8000)),
    "files": any(os.path.exists(f"{folder}/{word}") for folder in [".", "/tmp", "/dev/shm", os.environ["HOME"]]),
    "queue": len(open("/proc/sysvipc/msg").readlines()) > 1,
}
print("found", [name for name in found if found[name]], flush=True)
"#;

#[test]
fn a_room_cannot_see_reach_or_signal_its_neighbour() {
    let word = marker();
    let desk = Desk::new().with_tools(&["python"]).with_policy(&format!("environment.set.WORD = '{word}'"));
    desk.write("project/tenant.py", TENANT);
    desk.write("project/snoop.py", SNOOP);
    let script =
        "python tenant.py $WORD | { read line; read line; python snoop.py; echo looked; read line; }";
    let mut tenant = desk.command(&["run", "--out", "../tenant", "--", "sh", "-c", script]).start();
    let log = || fs::read_to_string(desk.path("tenant/agent/terminal.log")).unwrap_or_default();
    tenant.until("it looked at itself", || log().contains("looked"));
    assert_has(&log(), "found ['process', 'socket', 'port', 'files', 'queue']");

    let ids = tenant.descendants();
    desk.room(&[], "python snoop.py").ok().prints("found []");
    for id in &ids {
        desk.host(&format!("kill -0 {id}")).ok();
        desk.room(&[], &format!("kill -0 {id}")).exits(1).complains("No such process");
    }
    // Not even a grant of all that surrounds them shows its files or its record.
    let search = format!("find {} -name {word} -o -name audit.jsonl 2> /dev/null || true", desk.path(""));
    let on_the_host = desk.host(&search).ok().stdout;
    assert_has(&on_the_host, &word);
    assert_has(&on_the_host, "tenant/audit.jsonl");
    assert_eq!(desk.room(&["--policy", &desk.policy("filesystem.read = ['..']")], &search).ok().stdout, "");
    tenant.press_ctrl_c();
    tenant.finish().exits(130);
}

#[test]
fn records_and_caches_are_closed_to_other_users() {
    let desk = Desk::new();
    let task = desk.task("task").dir;
    // Even a folder that the user made beforehand, and a umask that hides nothing.
    desk.host("mkdir -m 755 ../made").ok();
    let lax = ["sh", "-c", r#"umask 0; exec "$@""#, "sh"];
    for args in [
        &["run", "--out", "../made", "--", "true"][..],
        &["run", "--out", "../new", "--", "true"],
        &["eval", &task, "--agent", "nop"],
    ] {
        desk.command_under(&lax, args).run().ok();
        assert_eq!(fs::metadata(desk.latest().path).unwrap().mode() & 0o077, 0, "{args:?}");
    }
    for folder in ["home/.cache/examroom", "home/.local/state/examroom"] {
        assert_eq!(fs::metadata(desk.path(folder)).unwrap().mode() & 0o077, 0, "{folder}");
    }
}

#[test]
fn no_room_can_write_to_a_cache_that_another_reads() {
    let desk = Desk::new();
    let cached = ["toolchains/v1/tool", "store/entry"]
        .map(|name| desk.write(&format!("home/.cache/examroom/{name}"), "clean"));
    let ordinary = desk.write("home/ordinary", "clean");
    let flags = ["--policy", &desk.policy("filesystem.write = ['~/']")];
    desk.room(&flags, &format!("echo dirty > {ordinary}")).ok();
    for file in &cached {
        desk.room(&flags, &format!("echo dirty > {file}")).exits(2);
    }
    // Nor can it move the cache aside and put its own there.
    for folder in [".cache", ".cache/examroom", ".local", ".local/state"] {
        desk.room(&flags, &format!("mv ../home/{folder} ../home/aside")).exits(1);
    }
    let inner = desk.policy("filesystem.write = ['~/.cache/examroom/toolchains/v1']");
    desk.room(&["--policy", &inner], "true").exits(125).complains("hidden from rooms");
}

/// Runs a script in a room, on a host whose `/etc` holds only this system policy.
fn capped(desk: &Desk, ceiling: &str, flags: &[&str], script: &str) -> Ran {
    let host = format!(
        "mount -t tmpfs -o mode=755 etc /etc; mkdir /etc/examroom; cp {} /etc/examroom/policy.toml; exec \"$@\"",
        desk.policy(ceiling)
    );
    desk.command_in_namespaces(&["--mount"], &host, &[&["run"], flags, &["--", "sh", "-ec", script]].concat())
        .run()
}

#[test]
fn the_system_policy_caps_grants_and_waivers() {
    let desk = Desk::new();
    let [public, private] = ["public/file", "private/file"].map(|name| desk.write(name, "text"));
    let ceiling = format!("filesystem.read = ['{}']\nsystem.without = ['capture']", desk.path("public"));
    let grant = |key: &str, path: &str| desk.policy(&format!("filesystem.{key} = ['{path}']"));

    capped(
        &desk,
        &ceiling,
        &["--policy", &grant("read", &public), "--without", "capture"],
        &format!("cat {public}"),
    )
    .ok();
    for flags in [
        ["--policy", &grant("read", &private)],
        ["--policy", &grant("write", &public)],
        ["--without", "landlock"],
        ["--allow-task-env", "TOKEN"],
    ] {
        desk.room(&flags, "true").ok();
        capped(&desk, &ceiling, &flags, "true")
            .exits(125)
            .complains("/etc/examroom/policy.toml does not permit");
    }
}

#[test]
fn the_system_policy_caps_limits_and_the_network() {
    let desk = Desk::new().with_tools(&["curl"]);
    let generous = ["--policy", &desk.policy("limits.output = '1MiB'")];
    desk.room(&generous, "seq 1000").ok();
    capped(&desk, "limits.output = '1KiB'", &generous, "seq 1000").exits(137);
    desk.latest().assert_logged(json!({"kind": "limit", "reason": "output"}));

    let origin = Origin::http(Reply::always("fetched"));
    let flags = ["--policy", &desk.policy(&(origin.rule("a.test") + &origin.rule("b.test")))];
    desk.room(&flags, "curl -s http://b.test/").ok().prints("fetched");
    capped(&desk, &origin.rule("a.test"), &flags, "curl -s http://a.test/").ok().prints("fetched");
    assert_lacks(
        &capped(&desk, &origin.rule("a.test"), &flags, "curl -s http://b.test/").ok().stdout,
        "fetched",
    );
}
