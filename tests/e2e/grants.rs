//! Each grant beyond reading. The control is the same act in a room without it.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixListener;
use std::{fs, thread};

use rustix::process::geteuid;
use serde_json::json;

use crate::kit::{Desk, Invoke, Origin, Reply, Task, assert_has, names, read};

#[test]
fn a_write_grant_changes_the_hosts_files_and_no_others() {
    let desk = Desk::new();
    let [shared, beside] = ["shared/old", "beside/old"].map(|name| desk.write(name, "old"));
    let script = format!("echo new > {shared}; mkdir ../shared/made");
    desk.room(&[], &script).exits(2);
    let policy = desk.policy("filesystem.write = ['../shared']\nfilesystem.read = ['../beside']");
    desk.room(&["--policy", &policy], &script).ok();
    assert_eq!(read(&shared), "new\n");
    assert_eq!(fs::metadata(desk.path("shared/made")).unwrap().uid(), geteuid().as_raw());

    desk.room(&["--policy", &policy], &format!("ln -s {beside} ../shared/link; echo new > ../shared/link"))
        .exits(2);
    assert_eq!(read(&beside), "old");
}

#[test]
fn no_set_id_program_is_left_in_a_write_grant() {
    let desk = Desk::new();
    desk.write("shared/program", "#!/bin/sh\n");
    let flags = ["--policy", &desk.policy("filesystem.write = ['../shared']")];
    desk.room(&flags, "chmod 700 ../shared/program").ok();
    desk.room(&flags, "chmod 4755 ../shared/program").exits(1).complains("Operation not permitted");
    desk.host("chmod 4755 ../shared/program").ok();
}

#[test]
fn the_grading_room_gets_no_write_grant() {
    let desk = Desk::new().with_policy("filesystem.write = ['../shared']");
    let note = desk.write("shared/note", "");
    let task = desk.task("task").tests(&format!("cat {note}; {}", Task::JUDGE));
    let trial = desk.attempt(&task.dir, &format!("echo smuggled > {note}; {}", Task::SOLVE));
    assert_eq!(read(&note), "smuggled\n");
    assert_has(&trial.text("verifier/test-stdout.txt"), "No such file");
}

#[test]
fn a_socket_is_granted_by_its_path() {
    let desk = Desk::new().with_tools(&["curl"]);
    for name in ["granted", "other"] {
        let listener = UnixListener::bind(desk.path(name)).unwrap();
        thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                let _ =
                    client.read(&mut [0; 1024]).and_then(|_| write!(client, "HTTP/1.0 200 OK\r\n\r\n{name}"));
            }
        });
    }
    let call = |name| format!("curl -s --unix-socket {} http://localhost/", desk.path(name));
    let flags = ["--policy", &desk.policy("filesystem.sockets = ['../granted']")];
    desk.room(&[], &call("granted")).exits(7);
    desk.room(&flags, &call("granted")).ok().prints("granted");
    desk.room(&flags, &call("other")).exits(7);
    desk.host(&call("other")).ok().prints("other");
    let wrong = desk.policy("filesystem.sockets = ['../project']");
    desk.room(&["--policy", &wrong], "true").exits(125).complains("it is not a socket");
}

#[test]
fn a_port_of_the_hosts_loopback_is_granted_alone() {
    let desk = Desk::new().with_tools(&["curl"]);
    let [granted, other] = ["granted", "other"].map(|text| Origin::http(Reply::always(text)));
    let port = granted.address.port();
    let call = |origin: &Origin| format!("curl -s http://localhost:{}/", origin.address.port());
    let flags = ["--policy", &desk.policy(&format!("ports.host = [{port}]"))];
    desk.room(&[], &call(&granted)).exits(7);
    desk.room(&flags, &call(&granted)).ok().prints("granted");
    desk.latest().assert_logged(json!({"kind": "connect", "reason": "host_port", "port": port}));
    desk.room(&flags, &call(&other)).exits(7);
    assert_eq!((granted.connections(), other.connections()), (1, 0));
}

#[test]
fn a13_a_server_in_the_room_is_reached_from_the_host_only_with_the_grant() {
    let desk = Desk::new().with_tools(&["curl", "python"]);
    desk.write("project/page", "served");
    // No other test takes a port below the ephemeral range.
    let port = (20000..30000).find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap();
    let script = format!(
        "python -m http.server -b 127.0.0.1 {port} &
         until curl -sf http://localhost:{port}/page; do sleep 0.05; done; wait"
    );
    for (grant, expected) in [(String::new(), None), (format!("ports.publish = [{port}]"), Some("served"))] {
        let out = desk.path(&format!("run-{}", grant.len()));
        let mut room = desk
            .command(&["run", "--out", &out, "--policy", &desk.policy(&grant), "--", "sh", "-c", &script])
            .start();
        let log = format!("{out}/agent/terminal.log");
        room.until("it served itself", || fs::read_to_string(&log).is_ok_and(|log| log.contains("served")));
        let reply = TcpStream::connect(("127.0.0.1", port)).ok().map(|mut server| {
            server.write_all(b"GET /page HTTP/1.0\r\n\r\n").unwrap();
            std::io::read_to_string(server).unwrap()
        });
        assert_eq!(reply.as_deref().and_then(|reply| reply.lines().last()), expected);
        room.press_ctrl_c();
        room.finish().exits(130);
    }
    desk.latest().assert_logged(json!({"kind": "connect", "reason": "published_port", "port": port}));
    assert!(TcpStream::connect(("127.0.0.1", port)).is_err());
}

#[test]
fn a_port_that_is_taken_stops_the_run() {
    let (desk, taken) = (Desk::new(), Origin::http(Reply::always("")));
    let policy = desk.policy(&format!("ports.publish = [{}]", taken.address.port()));
    desk.room(&["--policy", &policy], "true").exits(125).complains("Choose a free port");
}

#[test]
fn a_device_is_granted_by_its_node() {
    let desk = Desk::new();
    // Opening any of these does nothing.
    let harmless = ["/dev/fuse", "/dev/net/tun", "/dev/autofs", "/dev/loop-control"];
    let device = harmless.into_iter().find(|device| fs::metadata(device).is_ok());
    let device = device.expect("this test needs one more device than a room has");
    desk.room(&[], &format!("test -e {device}")).exits(1);
    let flags = ["--policy", &desk.policy(&format!("filesystem.devices = ['{device}']"))];
    // The room may open it if its operator may.
    let open = format!("stat -c %F:%t:%T {device}; (true < {device}) && echo opened || echo closed");
    assert_eq!(desk.room(&flags, &open).ok().stdout, desk.host(&open).ok().stdout);
    let [with, without] = [&flags[..], &[]].map(|flags| desk.room(flags, "find /dev -type c").ok().stdout);
    assert_eq!(with.lines().count(), without.lines().count() + 1);
    assert!(names("/dev").len() > with.lines().count());
}
