//! `examroom diff` and `apply`.

use std::fs;

use crate::kit::{Desk, Origin, Reply, names, read};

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
    desk.examroom(&["audit", "verify"]).exits(1).complains("agent/patch.diff was edited");
    desk.examroom(&["apply"]).exits(2).complains("not the patch that was frozen");
}

#[test]
fn a_folder_that_is_no_run_is_named() {
    let desk = Desk::new();
    for command in ["diff", "apply", "audit"] {
        desk.examroom(&[command, "."]).exits(2).complains("is not a run's folder");
    }
}
