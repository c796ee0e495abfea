//! What a policy shows and hides, and what examroom hides of its own.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use crate::kit::{Desk, Task, assert_has, assert_lacks, marker, names, read};

#[test]
fn a_grant_is_readable_and_never_writable() {
    let desk = Desk::new();
    let file = desk.write("data/file", "granted");
    desk.host("chmod -R a+w ../data").ok();
    desk.room(&[], &format!("cat {file}")).exits(1);

    for grant in [desk.path("data"), file.clone()] {
        let flags = ["--policy", &desk.policy(&format!("filesystem.read = ['{grant}']"))];
        desk.room(&flags, &format!("cat {file}")).ok().prints("granted");
        desk.room(&flags, &format!("echo changed > {file}")).exits(2).complains("Read-only file system");
    }
    assert_eq!(read(&file), "granted");
}

#[test]
fn a_folder_that_only_the_operator_can_read_can_be_granted() {
    let desk = Desk::new();
    let file = desk.write("private/inner/file", "granted");
    for (path, mode) in [("private", 0o700), ("private/inner", 0o700), ("private/inner/file", 0o600)] {
        fs::set_permissions(desk.path(path), Permissions::from_mode(mode)).unwrap();
    }
    for grant in ["private", "private/inner"] {
        let policy = desk.policy(&format!("filesystem.read = ['../{grant}']"));
        desk.room(&["--policy", &policy], &format!("cat {file}")).ok().prints("granted");
    }
}

#[test]
fn hidden_paths_are_empty_in_the_room_and_stay_out_of_the_patch() {
    let (desk, secret) = (Desk::new(), marker());
    for name in ["project/.env", "project/keys/key", "data/private/key"] {
        desk.write(name, &secret);
    }
    let grant = "filesystem.read = ['../data']";
    let script = "cat .env keys/key ../data/private/key || true; echo changed > .env || true; touch new";
    assert_eq!(desk.room(&["--policy", &desk.policy(grant)], script).ok().stdout, secret.repeat(3));

    let hide = format!("{grant}\nfilesystem.hide = ['.env', 'keys', '{}']", desk.path("data/private"));
    assert_eq!(desk.room(&["--policy", &desk.policy(&hide)], script).ok().stdout, "");
    assert_eq!(desk.latest().changed(), ["new"]);
}

#[test]
fn records_and_stores_are_masked_in_a_workspace_and_in_a_grant() {
    let (desk, secret) = (Desk::new(), marker());
    let home = desk.path("home");
    let say = format!("echo {secret}");
    desk.room(&[], &say).ok();
    desk.room(&["--out", "../home/earlier"], &say).ok();
    let task = desk.task("task").dir;
    desk.examroom(&["eval", &task, "--agent", "command", "--agent-command", &say, "--out", "../home/trials"])
        .ok();
    for name in [
        "home/.cache/examroom/store/file",
        "home/.cache/examroom/images/file",
        "home/named-store/file",
        "home/ordinary",
    ] {
        desk.write(name, &secret);
    }

    let search = format!("grep -rl {secret} {home} || true");
    let on_the_host = desk.host(&search).ok().stdout;
    for place in [
        ".local/state/examroom/",
        "earlier/",
        "trials/",
        "examroom/store/",
        "examroom/images/",
        "named-store/",
    ] {
        assert_has(&on_the_host, place);
    }
    let grant = desk.policy("filesystem.read = ['~/']");
    for shown in [["--workspace", &home], ["--policy", &grant]] {
        let ran = desk.room(&[shown, ["--store", "../home/named-store"]].concat(), &search).ok();
        assert_eq!(ran.stdout, format!("{home}/ordinary\n"), "{shown:?}");
        assert_eq!(desk.latest().patch(), "");
    }
}

#[test]
fn a_masked_folder_can_be_neither_granted_nor_the_workspace() {
    let desk = Desk::new();
    desk.room(&[], "true").ok();
    let run = desk.latest().path.display().to_string();
    let grant = desk.policy(&format!("filesystem.read = ['{run}']"));
    desk.room(&["--policy", &grant], "true").exits(125).complains("hidden from rooms");
    desk.room(&["--workspace", &run], "true").exits(125).complains("hidden from rooms");
}

#[test]
fn a_record_inside_the_workspace_is_not_copied_into_the_room() {
    let desk = Desk::new();
    desk.room(&["--out", "record"], "test ! -s record/audit.jsonl; test ! -e record/agent; touch new").ok();
    assert_eq!(desk.latest().changed(), ["new"]);
    assert!(desk.latest().has("agent"));
}

#[test]
fn a_workdir_may_be_a_path_that_the_host_lacks_under_usr() {
    let (desk, name) = (Desk::new(), marker());
    let workdir = format!("/usr/src/{name}/app");
    let task = desk.task("task").file("task.toml", &format!("[environment]\nworkdir = '{workdir}'"));
    let trial = desk.attempt(&task.dir, &format!("pwd; touch /usr/src/other; {}", Task::SOLVE));
    trial.assert_outcome("passed");
    let log = trial.text("agent/terminal.log");
    assert_has(&log, &workdir);
    assert_has(&log, "Read-only file system");
    assert_lacks(&names("/usr/src").join(" "), &name);
}

#[test]
fn a_hidden_file_of_the_workspace_is_hidden_under_every_grant() {
    let (desk, secret) = (Desk::new(), marker());
    for name in ["project/.env", "data/key", "project/out/inner/key"] {
        desk.write(name, &secret);
    }
    desk.host("ln -s project ../alias; ln -s ../data/key link").ok();
    let grants = format!(
        "filesystem.read = ['{}', '../data']\nfilesystem.write = ['../project/out']",
        desk.path("alias")
    );
    let script =
        "cat ../alias/.env ../data/key; mv out/inner out/moved && mv out/moved out/inner && echo moved; true";
    assert_eq!(
        desk.room(&["--policy", &desk.policy(&grants)], script).ok().stdout,
        format!("{secret}{secret}moved\n")
    );
    let hiding = desk.policy(&format!("{grants}\nfilesystem.hide = ['.env', 'link', 'out/inner/key']"));
    assert_eq!(desk.room(&["--policy", &hiding], script).ok().stdout, "");
}

#[test]
fn a_tasks_hidden_file_is_not_in_its_commit() {
    let secret = marker();
    for (policy, is_shown) in [("", true), ("filesystem.hide = ['key']", false)] {
        let desk = Desk::new().with_policy(policy);
        let task = desk.task("task").file("environment/workspace/key", &secret);
        let trial = desk.attempt(&task.dir, "git cat-file --batch-all-objects --batch");
        assert_eq!(trial.text("agent/terminal.log").contains(&secret), is_shown);
    }
}
