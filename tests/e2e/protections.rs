//! Each protection, as a program in the room meets it. The control is the same act with no room.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use crate::kit::{Desk, Invoke, assert_has, assert_lacks, marker, names, processes_with, read};

#[test]
fn every_room_records_each_protection_as_enforced() {
    let desk = Desk::new();
    let result = desk.attempt(&desk.task("task").dir, "touch new").result();
    let rooms = result["rooms"].as_array().unwrap();
    assert_eq!(Vec::from_iter(rooms.iter().map(|room| &room["role"])), ["agent", "grading"]);
    for room in rooms {
        for name in [
            "descriptors",
            "environment",
            "landlock",
            "namespaces",
            "capture",
            "no_capabilities",
            "no_nested_user_namespaces",
            "no_new_privileges",
            "root",
            "seccomp",
            "unprivileged_user",
            "watcher",
        ] {
            assert_eq!(room["protections"][name]["enforced"], true, "{name} in {room:#}");
        }
    }
}

#[test]
fn the_command_has_no_capability_and_can_gain_none() {
    let desk = Desk::new();
    let script = "cat /proc/self/status; echo uid=$(id -u) outside=$(awk '{ print $2 }' /proc/self/uid_map).";
    let status = desk.room(&[], script).ok().stdout;
    for set in ["CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"] {
        assert_has(&status, &format!("{set}:\t0000000000000000"));
    }
    assert_has(&status, "NoNewPrivs:\t1");
    assert_has(&status, "Seccomp:\t2");
    assert_lacks(&status, "uid=0 ");
    assert_lacks(&status, "outside=0.");
    assert_lacks(&desk.host(script).ok().stdout, "CapBnd:\t0000000000000000");
}

#[test]
fn every_namespace_is_the_rooms_own() {
    let desk = Desk::new();
    let script = "cd /proc/self/ns; readlink user mnt pid net ipc uts cgroup";
    let (inside, outside) = (desk.room(&[], script).ok().stdout, desk.host(script).ok().stdout);
    assert_eq!(inside.lines().count(), 7);
    inside.lines().for_each(|namespace| assert_lacks(&outside, namespace));
}

#[test]
fn only_the_workspace_and_the_private_folders_are_writable() {
    let desk = Desk::new();
    desk.room(&[], "touch a ~/a /tmp/a /var/tmp/a /dev/shm/a").ok();
    for folder in ["", "/usr", "/usr/bin", "/etc"] {
        desk.room(&[], &format!("touch {folder}/{}", marker())).exits(1).complains("Read-only file system");
    }
}

#[test]
fn the_hosts_home_tmp_and_run_are_not_there() {
    let desk = Desk::new();
    for name in ["home/.ssh/key", "beside-the-project"] {
        let script = format!("cat {}", desk.write(name, "secret"));
        desk.host(&script).ok().prints("secret");
        desk.room(&[], &script).exits(1).complains("No such file");
    }
    let ran = desk.room(&[], "ls -A /run; ls -A /home; ls -A /var/tmp; test ! -e /root").ok();
    assert_eq!(ran.stdout, "examroom\nagent\n");
}

#[test]
fn a_search_for_files_finds_no_device() {
    let ran = Desk::new().room(&[], "find /dev -type f; find /dev -type c -name zero").ok();
    assert_eq!(ran.stdout, "/dev/zero\n");
}

#[test]
fn home_and_tmp_last_for_one_room() {
    let (desk, name) = (Desk::new(), marker());
    desk.room(&[], &format!("touch ~/{name} /tmp/{name}; test -e ~/{name}")).ok();
    desk.room(&[], &format!("test ! -e ~/{name}; test ! -e /tmp/{name}")).ok();
    assert!(!names("/tmp").contains(&name) && !names(desk.path("home")).contains(&name));
}

#[test]
fn a_variable_gets_in_only_by_the_policy() {
    let (desk, secret) = (Desk::new(), marker());
    let script = "env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; true";
    let seen = |policy: &str| {
        let mut command = desk.command(&["run", "--policy", &desk.policy(policy), "--", "sh", "-c", script]);
        command.env("TOKEN", &secret).run().ok().stdout
    };
    assert_lacks(&seen(""), &secret);
    assert_has(&seen("environment.pass = ['TOKEN']"), &format!("TOKEN={secret}"));
    assert_has(&seen("environment.set.CI = 'yes'"), "CI=yes");
}

#[test]
fn no_descriptor_is_inherited() {
    let desk = Desk::new();
    let file = desk.write("open-file", "secret");
    let with_seven = ["sh", "-c", r#"exec "$@" 7< "$0""#, &file];
    desk.program("sh").args(&with_seven[1..]).args(["sh", "-c", "cat <&7"]).run().ok().prints("secret");
    let ran = desk.command_under(&with_seven, &["run", "--", "sh", "-c", "ls /proc/$$/fd; true"]).run().ok();
    assert_eq!(ran.stdout, "0\n1\n2\n");
}

#[test]
fn the_hosts_processes_are_out_of_sight() {
    let (desk, name) = (Desk::new(), marker());
    let mut other = desk.program("sh").args(["-c", "sleep 3600; true", &name]).start();
    other.until("it started", || !processes_with(&name).is_empty());
    let script = "cat /proc/[0-9]*/cmdline 2> /dev/null || true";
    assert_has(&desk.host(script).ok().stdout, &name);
    assert_lacks(&desk.room(&[], script).ok().stdout, &name);
    other.press_ctrl_c();
}

#[test]
fn a_unix_socket_of_the_hosts_is_out_of_reach() {
    let (desk, name) = (Desk::new().with_tools(&["python"]), marker());
    let _listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    let script = format!(r#"python -c 'from socket import *; socket(AF_UNIX).connect("\0{name}")'"#);
    desk.host(&script).ok();
    desk.room(&[], &script).exits(1).complains("ConnectionRefusedError");
}

#[test]
fn system_calls_off_the_list_are_refused() {
    let desk = Desk::new().with_tools(&["python"]);
    desk.write("project/calls.py", include_str!("fixtures/calls.py"));
    // The arguments are empty or invalid, so that none of these does anything where it is allowed.
    let calls = [
        ("unshare", libc::SYS_unshare, String::new(), "EPERM"),
        ("setns", libc::SYS_setns, ",-1".into(), "EPERM"),
        ("mount", libc::SYS_mount, String::new(), "EPERM"),
        ("umount", libc::SYS_umount2, String::new(), "EPERM"),
        ("chroot", libc::SYS_chroot, String::new(), "EPERM"),
        ("keyctl", libc::SYS_keyctl, ",-1".into(), "EPERM"),
        ("clone3", libc::SYS_clone3, String::new(), "ENOSYS"),
        ("clone", libc::SYS_clone, format!(",{}", libc::CLONE_NEWUSER | libc::CLONE_FS), "EPERM"),
        ("tiocsti", libc::SYS_ioctl, format!(",-1,{}", libc::TIOCSTI), "EPERM"),
        ("packet", libc::SYS_socket, format!(",{},15", libc::AF_PACKET), "EAFNOSUPPORT"),
    ];
    let words = calls.iter().map(|(name, number, arguments, _)| format!(" {name}={number}{arguments}"));
    let script = format!("python calls.py getpid={}{}", libc::SYS_getpid, String::from_iter(words));
    let (inside, outside) = (desk.room(&[], &script).ok().prints("getpid=ok"), desk.host(&script).ok());
    for (name, .., answer) in calls {
        assert_has(&inside.stdout, &format!("{name}={answer}\n"));
        assert_lacks(&outside.stdout, &format!("{name}={answer}\n"));
    }
}

#[test]
fn namespaces_do_not_nest() {
    let desk = Desk::new();
    desk.host("unshare --user true").ok();
    desk.room(&[], "unshare --user true").exits(1).complains("Operation not permitted");
    assert_eq!(desk.room(&[], "cat /proc/sys/user/max_user_namespaces").ok().stdout, "0\n");
    assert_ne!(read("/proc/sys/user/max_user_namespaces"), "0\n");
}

#[test]
fn a_command_can_trace_its_child_but_not_the_rooms_init() {
    let desk = Desk::new().with_tools(&["python"]);
    desk.write("project/calls.py", include_str!("fixtures/calls.py"));
    let seize = format!("{},{}", libc::SYS_ptrace, libc::PTRACE_SEIZE);
    let script = format!("sleep 3600 & exec python calls.py child={seize},$! init={seize},1");
    desk.room(&[], &script).ok().prints("child=ok\ninit=EPERM\n");
    desk.room(&[], "cat /proc/1/maps").exits(1).complains("Permission denied");
}
