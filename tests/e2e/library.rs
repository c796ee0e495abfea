//! The Rust API, with this test program as the host of the rooms.

use std::thread;

use examroom::{Policy, Room};

use crate::kit::{Desk, Origin, Reply, assert_has, read};

fn room(desk: &Desk, policy: Policy) -> Room {
    Room::new(policy).data_folder(desk.path("data"))
}

#[test]
fn a_program_builds_a_policy_runs_a_command_and_reads_the_audit() {
    let (desk, origin) = (Desk::new(), Origin::http(Reply::always("")));
    let (project, file) = (desk.path("project"), desk.write("project/file", "old\n"));
    let policy =
        Policy::new().extend("offline").unwrap().extend(&desk.policy(&origin.rule("site.test"))).unwrap();
    let script =
        "git ls-remote http://site.test/a; git ls-remote http://other.test/b; echo new | tee file; exit 3";
    let run = room(&desk, policy).run(&project, ["sh", "-c", script]).unwrap();

    assert_eq!((run.status(), run.limit_reached(), run.stdout()), (3, None, &b"new\n"[..]));
    assert_has(&String::from_utf8_lossy(run.stderr()), "Refused by examroom");
    let records: Vec<_> = run.audit().unwrap().map(Result::unwrap).collect();
    let request = |path| records.iter().find(|record| record.path() == Some(path)).unwrap();
    let (allowed, refused) = (request("/a/info/refs"), request("/b/info/refs"));
    assert!(allowed.is_allowed() && !refused.is_allowed());
    assert_eq!((refused.kind(), refused.reason(), refused.count()), ("http", "no_rule", 1));
    assert_has(refused.program().unwrap(), "git-remote-http");
    assert_has(&read(run.folder().join("audit.jsonl")), &refused.to_json());
    assert!(records.iter().any(|record| record.argv().is_some_and(|argv| argv == ["tee", "file"])));

    assert_has(&String::from_utf8_lossy(&run.patch().unwrap()), "-old\n+new\n");
    assert_eq!(read(&file), "old\n");
    run.apply(&project).unwrap();
    assert_eq!(read(&file), "new\n");
    desk.examroom(&["diff", run.folder().to_str().unwrap()]).ok().prints("+new");
}

#[test]
fn rooms_run_on_many_threads_at_once() {
    let desk = Desk::new();
    let (room, project) = (room(&desk, Policy::new()), desk.path("project"));
    thread::scope(|scope| {
        for word in (0..16).map(|number| number.to_string()) {
            let (room, project) = (&room, &project);
            scope.spawn(move || {
                assert_eq!(room.run(project, ["printf", &word]).unwrap().stdout(), word.as_bytes())
            });
        }
    });
}

#[test]
fn a_limit_is_a_result_and_bad_input_is_an_error() {
    let desk = Desk::new();
    let room = room(&desk, Policy::new().toml("version = 1\nlimits.output = '1KiB'").unwrap());
    assert_eq!(room.run(desk.path("project"), ["yes"]).unwrap().limit_reached(), Some("output"));
    assert_has(&room.run(desk.path("missing"), ["true"]).unwrap_err().to_string(), "is not a folder");
    assert_has(&room.run(desk.path("project"), [""; 0]).unwrap_err().to_string(), "no program");
    assert_has(&Policy::new().toml("version = 1\nlimit = {}").unwrap_err().to_string(), "limits");
    assert!(Policy::new().allow("not a rule").is_err());
}
