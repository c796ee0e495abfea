//! `examroom doctor` on hosts that lack something, and what `run` does there.

use std::fs;

use serde_json::{Value, json};

use crate::bad_host::{listener, refusing};
use crate::kit::{Desk, Invoke, Ran, assert_has, assert_lacks, names};

const RUN: [&str; 4] = ["run", "--", "echo", "ran"];
const DOCTOR: [&str; 2] = ["doctor", "--json"];

fn under_listener(desk: &Desk, abi: &str, args: &[&str]) -> Ran {
    desk.command_under(&listener(desk, abi).each_ref().map(String::as_str), args).run()
}

fn report(ran: &Ran) -> Value {
    serde_json::from_str(&ran.stdout).unwrap()
}

#[track_caller]
fn check(ran: &Ran, name: &str) -> Value {
    report(ran)["checks"].as_array().unwrap().iter().find(|check| check["name"] == name).unwrap().clone()
}

/// Asserts that doctor names the gap and its fix, that `run` refuses, and that it works and is marked without.
#[track_caller]
fn assert_waivable(desk: &Desk, host: impl Fn(&[&str]) -> Ran, name: &str, fix: &str) {
    let doctor = host(&DOCTOR).exits(1);
    assert_eq!((&report(&doctor)["ready"], &report(&doctor)["without"]), (&json!(false), &json!([name])));
    assert_eq!(check(&doctor, name)["state"], "missing");
    assert_has(check(&doctor, name)["fix"].as_str().unwrap(), fix);
    assert_eq!(check(&doctor, "git")["state"], "ok");
    host(&["doctor"]).exits(1).prints(fix).prints(&format!("only with `--without {name}`"));

    let refused = host(&RUN).exits(125).complains(fix).complains(&format!("--without {name}"));
    assert_eq!(refused.stdout, "");
    desk.latest().assert_outcome("error: sandbox");

    host(&["run", "--without", name, "--", "echo", "ran"]).ok().prints("ran").complains("running without");
    let result = desk.latest().result();
    assert!(result["without"].as_array().unwrap().contains(&json!(name)), "{result}");
    assert_eq!(result["rooms"][0]["protections"][name]["enforced"], false);
}

#[test]
fn a_good_host_is_ready_and_its_results_are_not_marked() {
    let desk = Desk::new();
    let doctor = desk.examroom(&DOCTOR).ok();
    assert_eq!((&report(&doctor)["version"], &report(&doctor)["ready"]), (&json!(1), &json!(true)));
    for name in ["namespaces", "seccomp", "proc", "capture", "watcher", "overlay", "git", "time-limit"] {
        assert_eq!(check(&doctor, name)["state"], "ok", "{name}");
    }
    desk.examroom(&["doctor"]).ok().prints("memory-limit").prints("Rooms start here");
    assert_eq!(names(desk.path("home/.cache/examroom/rooms")), [""; 0]);
    desk.examroom(&RUN).ok();
    assert_eq!(desk.latest().result()["without"], json!([]));
}

/// Ubuntu lets the namespaces be made, and refuses the first use of a capability in them.
#[test]
fn a14_apparmor_is_named_and_a_profile_is_offered() {
    let desk = Desk::new();
    let host = |setting: &str, args: &[&str]| {
        let script = format!(
            r#"mount -t tmpfs tmpfs /proc/sys/kernel
               echo {setting} > /proc/sys/kernel/apparmor_restrict_unprivileged_userns; exec "$@""#
        );
        refusing(libc::SYS_sethostname, libc::EPERM, desk.command_in_namespaces(&["--mount"], &script, args))
    };
    let offer = "examroom doctor --apparmor-profile | sudo tee /etc/apparmor.d/examroom";
    let doctor =
        host("1", &["doctor"]).exits(1).prints("AppArmor restricts").prints(offer).prints("No room can");
    assert_lacks(&doctor.stdout, "--without");
    assert_eq!(host("1", &RUN).exits(125).complains("AppArmor restricts").complains(offer).stdout, "");
    let all = ["run", "--without", "landlock,seccomp,proc,capture,watcher", "--", "echo", "ran"];
    assert_eq!(host("1", &all).exits(125).complains(offer).stdout, "");
    assert_lacks(&host("0", &RUN).exits(125).stderr, offer);
}

#[test]
fn the_profile_names_this_binary_and_no_other() {
    let desk = Desk::new();
    let binary = fs::canonicalize(Desk::binary()).unwrap();
    let rule = format!("profile examroom \"{}\" flags=(unconfined) {{\n  userns,\n", binary.display());
    desk.examroom(&["doctor", "--apparmor-profile"]).ok().prints(&rule);

    let pattern = desk.write("exam*", "");
    let script = format!(r#"mount --bind "$1" '{pattern}'; shift; exec '{pattern}' "$@""#);
    let mut command = desk.command_in_namespaces(&["--mount"], &script, &["doctor", "--apparmor-profile"]);
    assert_eq!(command.run().exits(2).complains("cannot name").stdout, "");
}

#[test]
fn a15_a_listener_that_is_taken_is_named_and_never_skipped_in_silence() {
    let desk = Desk::new();
    assert_waivable(&desk, |args| under_listener(&desk, "real", args), "watcher", "networkingMode=nat");
    assert_eq!(desk.latest().result()["rooms"][0]["protections"]["seccomp"]["enforced"], true);
}

#[test]
fn a15_landlock_is_asked_for_and_not_read_from_a_list() {
    let desk = Desk::new();
    let listing = |modules: &str, args: &[&str]| {
        let script = format!(
            r#"mount -t tmpfs tmpfs /sys/kernel; mkdir /sys/kernel/security
               [ -z '{modules}' ] || echo {modules} > /sys/kernel/security/lsm; exec "$@""#
        );
        desk.command_in_namespaces(&["--mount"], &script, args)
    };
    assert_has(
        check(&listing("", &DOCTOR).run().ok(), "landlock")["detail"].as_str().unwrap(),
        "was refused",
    );
    listing("", &RUN).run().ok().prints("ran");

    let switched_off = |args: &[&str]| {
        refusing(libc::SYS_landlock_create_ruleset, libc::EOPNOTSUPP, listing("capability,landlock", args))
    };
    assert_waivable(&desk, switched_off, "landlock", "lsm=");
}

#[test]
fn a16_a_covered_proc_is_diagnosed_and_the_outer_one_is_never_used() {
    let desk = Desk::new();
    let host = |script, args: &[&str]| desk.command_in_namespaces(&["--mount"], script, args).run();
    let covered = |args: &[&str]| host(r#"mount --bind /dev/null /proc/uptime; exec "$@""#, args);
    host(r#"exec "$@""#, &["run", "--", "ls", "/proc/self"]).ok().prints("cmdline");
    assert_waivable(&desk, covered, "proc", "systempaths=unconfined");
    covered(&["run", "--without", "proc", "--", "sh", "-c", "ls -A /proc | wc -l"]).ok().prints("0\n");
    covered(&["run", "--without", "proc", "--", "test", "-e", "/proc/self"]).exits(1);
}

#[test]
fn a16_an_engines_filter_is_diagnosed() {
    let desk = Desk::new();
    let host = |args: &[&str]| refusing(libc::SYS_unshare, libc::EPERM, desk.command(args));
    let doctor = host(&DOCTOR).exits(1);
    assert_has(check(&doctor, "namespaces")["fix"].as_str().unwrap(), "seccomp=unconfined");
    assert_eq!(report(&doctor)["without"], Value::Null);
    assert_eq!(check(&doctor, "capture")["state"], "untried");
    assert_has(check(&doctor, "landlock")["detail"].as_str().unwrap(), "the kernel has ABI");
    assert_eq!(host(&RUN).exits(125).complains("seccomp=unconfined").stdout, "");
}

#[test]
fn a_kernel_without_seccomp_is_diagnosed() {
    let desk = Desk::new();
    let host = |args: &[&str]| refusing(libc::SYS_seccomp, libc::ENOSYS, desk.command(args));
    assert_waivable(&desk, host, "seccomp", "CONFIG_SECCOMP_FILTER");
}

#[test]
fn an_old_landlock_is_explained_right_by_right_and_one_gap_does_not_hide_another() {
    let desk = Desk::new();
    let landlock = |abi| check(&under_listener(&desk, abi, &DOCTOR).exits(1), "landlock");
    let (second, sixth) = (landlock("2"), landlock("6"));
    assert_eq!([&second["state"], &sixth["state"]], ["limited"; 2]);
    for loss in ["truncated", "ioctl", "abstract sockets"] {
        assert_has(second["fix"].as_str().unwrap(), loss);
        assert_lacks(sixth["fix"].as_str().unwrap(), loss);
    }
    assert_has(sixth["fix"].as_str().unwrap(), "Unix socket");

    under_listener(&desk, "1", &["doctor"])
        .exits(1)
        .prints("has ABI 1")
        .prints("`--without landlock,watcher`");
}

#[test]
fn a_system_policy_that_cannot_be_used_is_reported() {
    let desk = Desk::new();
    let script = r#"mount -t tmpfs -o mode=777 tmpfs /etc; mkdir /etc/examroom
                    echo 'no policy' > /etc/examroom/policy.toml; exec "$@""#;
    let doctor = desk.command_in_namespaces(&["--mount"], script, &DOCTOR).run().exits(1);
    assert_eq!(check(&doctor, "system-policy")["state"], "missing");
}

#[test]
fn folders_that_cannot_be_made_are_reported() {
    let desk = Desk::new();
    let file = desk.write("file", "");
    desk.command(&["doctor"]).env("XDG_CACHE_HOME", file).run().exits(1).prints("Set XDG_CACHE_HOME");
}
