//! `run --continue`.

use crate::kit::{Desk, assert_has, assert_lacks, marker, names, read};
use crate::workspaces::{MODES, RENAME};

const AGAIN: [&str; 2] = ["--continue", "latest"];

fn desk_with_files() -> Desk {
    let desk = Desk::new().with_tools(&["python"]);
    for name in ["edited", "theirs", "deleted", "old/inner/file"] {
        desk.write(&format!("project/{name}"), "base\n");
    }
    desk.write("project/.gitignore", "build\n");
    desk.host("git init -q; git add .; git commit -qm base").ok();
    desk
}

fn first_work() -> String {
    format!(
        "{RENAME}; echo one >> edited; rm deleted; echo one > added; rename old new; echo built > build
        git add -A; git commit -qm agents; echo remembered > ~/note; touch /tmp/scratch"
    )
}

#[test]
fn a_run_goes_on_with_the_files_commits_and_home_and_its_patch_is_cumulative() {
    for mode in MODES {
        let desk = desk_with_files();
        desk.room(&["--workspace-mode", mode], &first_work()).ok();
        let first = desk.latest();
        desk.write("project/theirs", "the operator's\n");

        let second =
            "cat build ~/note; git log --format=%s; test ! -e /tmp/scratch; echo two >> edited; rm added";
        desk.room(&AGAIN, second).ok().prints("built\nremembered\nagents\nbase");
        let run = desk.latest();
        assert_eq!(run.changed(), ["deleted", "edited", "new/inner/file", "old/inner/file"]);
        assert_eq!(run.result()["continues"], first.path.to_str().unwrap());
        assert_eq!(run.result()["workspace_mode"], mode);
        desk.examroom(&["apply"]).ok();
        desk.host("cat edited theirs").ok().prints("base\none\ntwo\nthe operator's");

        desk.room(&[], "test ! -e build; test ! -e ~/note").ok();
    }
}

#[test]
fn after_an_apply_the_next_patch_has_only_the_new_work() {
    for mode in MODES {
        let desk = desk_with_files();
        desk.room(&["--workspace-mode", mode], &first_work()).ok();
        desk.examroom(&["apply"]).ok();
        desk.room(&AGAIN, "echo two >> edited; rm added; echo back > deleted; cat new/inner/file")
            .ok()
            .prints("base");
        assert_eq!(desk.latest().changed(), ["added", "deleted", "edited"]);
        desk.examroom(&["apply"]).ok();
        assert_eq!(read(desk.path("project/edited")), "base\none\ntwo\n");
    }
}

#[test]
fn an_edit_of_the_operators_between_runs_is_not_undone_unasked() {
    for mode in MODES {
        let desk = desk_with_files();
        desk.room(&["--workspace-mode", mode], "echo agent >> edited").ok();
        desk.write("project/edited", "the operator's\n");
        desk.room(&AGAIN, "true").ok();
        desk.examroom(&["apply"]).exits(2).complains("you changed edited");
    }
}

#[test]
fn what_is_hidden_stays_hidden_and_more_can_be() {
    for mode in MODES {
        let (desk, secret) = (Desk::new(), marker());
        let [first, second] = ["first", "second"].map(|name| {
            desk.write(&format!("project/{name}"), &secret);
            desk.policy(&format!("filesystem.hide = ['{name}']"))
        });
        desk.room(&["--workspace-mode", mode, "--policy", &first], "cat second").ok().prints(&secret);
        let ran = desk.room(&["--continue", "latest", "--policy", &second], "cat first second").ok();
        assert_eq!((ran.stdout, desk.latest().patch()), (String::new(), String::new()));
    }
}

#[test]
fn a_run_whose_site_is_gone_is_rebuilt_from_its_patch() {
    for mode in MODES {
        let desk = desk_with_files();
        desk.room(&["--workspace-mode", mode, "--no-keep"], &first_work()).ok();
        let first = desk.latest().path.display().to_string();
        assert_eq!(names(desk.path("home/.cache/examroom/kept")), [""; 0]);

        let flags = ["--continue", &first, "--workspace-mode", mode];
        let script = "test ! -e build; test ! -e ~/note; test ! -e old; echo two >> edited";
        desk.room(&flags, script).ok().complains("rebuilding its workspace from its patch");
        assert_has(&desk.latest().patch(), "+one\n+two");
        desk.examroom(&["apply"]).ok();
        desk.room(&flags, "true").exits(125).complains("does not fit").complains("without --continue");
    }
}

#[test]
fn eight_sites_are_kept_and_no_room_sees_them() {
    let (desk, secret) = (Desk::new(), marker());
    desk.room(&[], "echo oldest > ~/note").ok();
    let oldest = desk.latest().path.display().to_string();
    for _ in 0..8 {
        desk.room(&[], &format!("echo {secret} > ~/note")).ok();
    }
    assert_eq!(names(desk.path("home/.cache/examroom/kept")).len(), 8);
    desk.room(&["--continue", &oldest], "test ! -e ~/note").ok().complains("no longer kept");

    let (home, search) = (desk.path("home"), format!("grep -r . {}/.cache || true", desk.path("home")));
    desk.host(&search).ok().prints(&secret);
    let grant = desk.policy(&format!("filesystem.read = [{home:?}]"));
    let ways: [&[&str]; 4] = [
        &["--policy", &grant],
        &["--workspace", &home],
        &["--workspace", &home, "--workspace-mode", "overlay"],
        &["--workspace", &home, "--in-place"],
    ];
    for flags in ways {
        assert_lacks(
            &desk.room(flags, &format!("ls {home}/.cache; {search}")).ok().prints("examroom").stdout,
            &secret,
        );
    }
}

#[test]
fn a_run_that_cannot_start_leaves_the_site_for_another_try() {
    let desk = Desk::new();
    desk.room(&[], "echo remembered > ~/note").ok();
    assert_eq!(names(desk.path("home/.cache/examroom/kept")).len(), 1);
    let first = desk.latest().path.display().to_string();
    let bad_grant = desk.policy(&format!("filesystem.read = [{first:?}]"));
    desk.room(&["--continue", &first, "--policy", &bad_grant], "true").exits(125);
    desk.room(&AGAIN, "cat ~/note").ok().prints("remembered");
}

#[test]
fn only_a_run_of_ones_own_is_continued_and_only_in_its_own_way() {
    let desk = Desk::new();
    desk.room(&AGAIN, "true").exits(125).complains("no earlier run");
    desk.room(&[], "true").ok();
    desk.host(&format!("cp -r {} ../received", desk.latest().path.display())).ok();
    desk.room(&["--continue", "../received"], "true").exits(125).complains("not a run of yours");
    desk.room(&["--continue", "latest", "--workspace", "."], "true").exits(125).complains("--workspace");
    desk.room(&["--continue", "latest", "--in-place"], "true").exits(125).complains("private copy");

    desk.room(&["--in-place"], "echo remembered > ~/note").ok();
    desk.room(&AGAIN, "true").exits(125).complains("pass --in-place again");
    desk.room(&["--continue", "latest", "--in-place"], "cat ~/note").ok().prints("remembered");
}
