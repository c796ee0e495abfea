//! `examroom diff`, `apply` and `audit`.

use std::fs;

use serde_json::{Value, json};

use crate::kit::{Desk, Origin, Reply, assert_has, assert_lacks, names, read};

const EDIT: &str = r"
    echo new > edited; rm deleted; chmod +x mode; ln -s edited link
    mkdir -p deep/er; printf '\0\1\377' > deep/er/binary
";

fn edited_project() -> Desk {
    let desk = Desk::new();
    for name in ["edited", "deleted", "mode"] {
        desk.write(&format!("project/{name}"), "old\n");
    }
    desk.room(&[], EDIT).ok();
    desk
}

#[test]
fn apply_and_git_both_reproduce_the_work() {
    let desk = edited_project();
    let diff = desk.examroom(&["diff"]).ok().stdout;
    assert_eq!(diff, desk.latest().patch());
    desk.write("work.patch", diff);
    desk.host(&format!("cp -a . ../by-git; cp -a . ../by-shell; cd ../by-shell; {EDIT}")).ok();
    desk.host("cd ../by-git; git apply ../work.patch").ok();

    desk.examroom(&["apply"]).ok().complains("changed 5 files");
    for tree in ["project", "by-git"] {
        desk.host(&format!("cd ..; diff -r --no-dereference by-shell {tree}; test -x {tree}/mode")).ok();
    }
}

#[test]
fn apply_changes_nothing_when_a_part_no_longer_fits() {
    let desk = edited_project();
    desk.write("project/edited", "mine\n");
    desk.examroom(&["apply"]).exits(2).complains("does not fit").complains("edited");
    assert_eq!(names(desk.path("project")), ["deleted", "edited", "mode"]);
    assert_eq!(read(desk.path("project/edited")), "mine\n");

    desk.write("project/edited", "old\n");
    desk.examroom(&["apply"]).ok();
    desk.examroom(&["apply"]).exits(2).complains("does not fit");
}

#[test]
fn apply_needs_force_to_undo_an_edit_made_during_the_run() {
    let desk = Desk::new().with_tools(&["curl"]);
    let file = desk.write("project/file", "old\n");
    let editor = Origin::http(move |_| {
        fs::write(&file, "the user's\n").unwrap();
        Reply(200, Vec::new())
    });
    let policy = desk.policy(&editor.rule("editor.test"));
    desk.room(&["--policy", &policy], "echo agent > file; curl -f http://editor.test/").ok();

    desk.examroom(&["apply"]).exits(2).complains("--force");
    assert_eq!(read(desk.path("project/file")), "the user's\n");
    desk.examroom(&["apply", "--force"]).ok();
    assert_eq!(read(desk.path("project/file")), "agent\n");
}

#[test]
fn a_run_from_elsewhere_cannot_choose_the_tree_that_it_changes() {
    let desk = edited_project();
    desk.host(&format!("cp -r {} ../received", desk.latest().path.display())).ok();
    desk.examroom(&["apply", "../received"]).exits(2).complains("--workspace");
    assert_eq!(read(desk.path("project/edited")), "old\n");
    desk.examroom(&["apply", "../received", "--workspace", "."]).ok();
    assert_eq!(read(desk.path("project/edited")), "new\n");
}

#[test]
fn a_patch_that_was_changed_after_the_freeze_is_refused() {
    let desk = edited_project();
    desk.examroom(&["audit", "verify"]).ok();
    let run = desk.latest();
    fs::write(run.path.join("agent/patch.diff"), run.patch().replace("+new", "+odd")).unwrap();
    desk.examroom(&["audit", "verify"]).exits(1).complains("not the patch that was frozen");
    desk.examroom(&["apply"]).exits(2).complains("not the patch that was frozen");
}

fn browsing() -> Desk {
    let origin = Origin::http(Reply::always("page"));
    let desk = Desk::new().with_tools(&["curl"]).with_policy(&origin.rule("docs.test"));
    desk.room(&[], "curl http://docs.test/guide; curl https://forge.test/fix.patch")
        .ok()
        .complains("refused; see `examroom audit`");
    desk
}

#[test]
fn audit_lists_refused_and_allowed_attempts() {
    let desk = browsing();
    let table = desk.examroom(&["audit"]).ok().stdout;
    let (refused, allowed) = table.split_once("Allowed:").unwrap();
    assert_has(refused, "GET https://forge.test/fix.patch");
    assert_lacks(refused, "http://docs.test/guide");
    assert_has(allowed, "GET http://docs.test/guide");

    let lines = desk.examroom(&["audit", &desk.latest().path.to_string_lossy(), "--json"]).ok().stdout;
    let records: Vec<Value> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(records.iter().zip(1..).all(|(record, number)| record["seq"] == number), "{lines}");
    assert_eq!(desk.latest().result()["audit"]["records"], records.len());
    let digest = desk.host("printf page | sha256sum").ok().stdout;
    desk.latest().assert_logged(json!({
        "kind": "http", "room": "agent", "decision": "allow", "host": "docs.test", "port": 80,
        "method": "GET", "path": "/guide", "status": 200, "bytes": 4, "sha256": digest[..64],
    }));
}

#[test]
fn audit_verify_notices_any_change_to_the_log() {
    let desk = browsing();
    let (path, log) = (desk.latest().path.join("audit.jsonl"), desk.latest().text("audit.jsonl"));
    let lines: Vec<_> = log.split_inclusive('\n').collect();
    let last = lines.len() - 1;
    for forged in [
        log.replace("fix.patch", "README"),
        lines[1..].concat(),
        lines[..last].concat(),
        [lines[1], lines[0]].concat() + &lines[2..].concat(),
        log.clone() + lines[last],
        String::new(),
    ] {
        fs::write(&path, forged).unwrap();
        desk.examroom(&["audit", "verify"]).exits(1);
    }
    fs::write(&path, &log).unwrap();
    desk.examroom(&["audit", "verify"]).ok().prints("intact");
}

#[test]
fn a_folder_that_is_no_run_is_named() {
    let desk = Desk::new();
    for command in ["diff", "apply", "audit"] {
        desk.examroom(&[command, "."]).exits(2).complains("is not a run's folder");
    }
}
