//! Copies and overlays.

use std::fs;

use rustix::process::geteuid;

use crate::kit::{Desk, Invoke, Running, Task, assert_has, assert_lacks, marker, names, read, wait_for};

pub(crate) const MODES: [&str; 2] = ["copy", "overlay"];
/// `mv` would hide EXDEV by copying.
pub(crate) const RENAME: &str = "rename() { python -c 'import os, sys; os.rename(*sys.argv[1:])' $1 $2; }";
const OVERLAY: [&str; 2] = ["--workspace-mode", "overlay"];
const MAKE_LARGE: &str = "mkdir many; (cd many; seq 1001 | xargs touch)";

#[track_caller]
fn assert_mode(desk: &Desk, mode: &str) {
    assert_eq!(desk.latest().result()["workspace_mode"], mode);
}

#[test]
fn a_small_tree_is_copied_and_a_large_one_is_not() {
    let desk = Desk::new();
    let kind = "stat -f -c %T .";
    desk.room(&[], kind).ok();
    assert_mode(&desk, "copy");
    desk.room(&OVERLAY, kind).ok().prints("overlay");

    desk.host(MAKE_LARGE).ok();
    desk.room(&[], &format!("{kind}; echo changed > many/7; rm many/8")).ok().prints("overlay");
    assert_mode(&desk, "overlay");
    assert_eq!(desk.latest().changed(), ["many/7", "many/8"]);
    assert_eq!(
        (read(desk.path("project/many/7")), names(desk.path("project/many")).len()),
        (String::new(), 1001)
    );
    desk.room(&["--workspace-mode", "copy"], "true").ok();
    assert_mode(&desk, "copy");

    desk.host("rm -r many; truncate -s 65M large").ok();
    desk.room(&[], "true").ok();
    assert_mode(&desk, "overlay");
}

#[test]
fn a8_folders_are_renamed_and_the_patch_matches_the_final_tree() {
    for mode in MODES {
        let desk = Desk::new().with_tools(&["python"]);
        for folder in ["old", "tracked", "recreated", "edited", "back", "sealed", "a", "b"] {
            desk.write(&format!("project/{folder}/inner/deep/file"), folder);
            desk.write(&format!("project/{folder}/top"), folder);
        }
        desk.host("ln -s top old/link; chmod 750 old; git init -q; git add .; git commit -qm base").ok();
        desk.host("cp -a . ../expected").ok();
        let script = format!(
            "{RENAME}
            rename old renamed; test $(stat -c %a renamed) = 750; rename renamed/inner inner
            mkdir -p new/inner fresh; echo new > new/inner/file; rename new fresh/moved
            git mv tracked fresh/by-git
            rm -r recreated; mkdir recreated; echo again > recreated/other
            echo more >> edited/inner/deep/file; rm edited/top; (cd fresh; rename ../edited/ edited)
            rename back away; rename away back
            chmod 555 sealed/inner; rename sealed unsealed; test $(stat -c %a unsealed/inner) = 555
            chmod 755 unsealed/inner
            rename a swap; rename b a; rename swap b
            test -z \"$(find . -name '.examroom*')\"
            "
        );
        desk.room(&["--workspace-mode", mode], &script).ok();
        assert_mode(&desk, mode);
        assert_lacks(&desk.latest().patch(), "back/");
        desk.host("test -z \"$(git status --porcelain)\"").ok();
        desk.examroom(&["apply"]).ok();
        desk.host(&format!("cd ../expected; {script} diff -r --no-dereference --exclude .git . ../project"))
            .ok();
    }
}

#[test]
fn a_folder_that_cannot_be_rebuilt_is_left_whole() {
    let desk = Desk::new().with_tools(&["python"]);
    for name in ["file", "a/file", "b/deep/file", "b/granted/file", "c/file"] {
        desk.write(&format!("project/old/{name}"), name);
    }
    let grant = desk.policy(&format!("filesystem.read = [{:?}]", desk.path("project/old/b/granted")));
    let script =
        format!("{RENAME}; if rename old new; then rename new old; fi; find . -type f | wc -l; ls -A");
    let ran = desk.room(&["--workspace-mode", "overlay", "--policy", &grant], &script).ok();
    assert_eq!((&ran.stdout[..], &desk.latest().patch()[..]), ("5\nold\n", ""));
    // The grant is a mount, which only root's overlay can take along.
    assert_eq!(ran.stderr.contains("cross-device"), !geteuid().is_root(), "{}", ran.stderr);
}

#[test]
fn locked_folders_and_special_files_are_treated_as_in_a_copy() {
    for mode in MODES {
        let desk = Desk::new();
        desk.write("project/old/inner/file", "base\n");
        desk.host("mkfifo old/users-own").ok();
        let script = "test ! -e old/users-own; mkfifo pipe; echo text >> old/inner/file; mkdir -p $(seq -s / 20); touch $(seq -s / 20)/deep z; chmod 0 $(find . -depth ! -type l)";
        desk.room(&["--workspace-mode", mode], script).ok().complains("pipe");
        assert_eq!(desk.latest().changed()[1..], ["old/inner/file", "z"]);
        desk.room(&["--continue", "latest"], "chmod -R u+rwx .; rm z").ok();
        assert_eq!(desk.latest().changed().len(), 2);
    }
}

/// Only root can give files away, so an ordinary user's pass has no more than their own groups to try.
#[test]
fn files_of_other_owners_and_groups_can_be_written() {
    let desk = Desk::new().with_tools(&["python"]);
    for name in ["owner/in/file", "group/in/file", "mixed/owner", "mixed/group", "closed/in/file"] {
        desk.write(&format!("project/{name}"), "base\n");
    }
    let script = format!(
        "{RENAME}; for file in */in/file mixed/*; do echo more >> $file; done; touch owner/new group/in/new
        rename owner renamed"
    );
    let assert_all_changed = |patch: &str| assert_eq!(patch.matches("\n+more").count(), 5, "{patch}");
    if !geteuid().is_root() {
        desk.host("chgrp -R $(id -G | tr ' ' '\\n' | tail -n 1) group mixed/group").ok();
        desk.room(&OVERLAY, &script).ok();
        return assert_all_changed(&desk.latest().patch());
    }
    desk.host(
        "chown -R 60001:60001 . ../home; chown -R 60002 owner mixed/owner; chgrp -R 60003 group mixed/group",
    )
    .ok();
    desk.host("chgrp 60003 closed; chmod 750 closed").ok();
    let binary = desk.path("examroom");
    fs::copy(Desk::binary(), &binary).unwrap();
    let run = desk.command(&[&["run"], &OVERLAY[..], &["--", "sh", "-ec", &script]].concat());
    let as_user = ["--reuid", "60001", "--regid", "60001", "--groups", "60003"];
    desk.program("setpriv").args(as_user).arg(&binary).args(run.get_args()).run().ok();
    assert_all_changed(&desk.latest().patch());

    desk.host("chown -R 0:0 ../home").ok();
    desk.room(&OVERLAY, &script).ok();
    assert_all_changed(&desk.latest().patch());
    assert_eq!(read(desk.path("project/mixed/owner")), "base\n");

    // A bare overlay refuses.
    let bare = "mount -t overlay -o userxattr,lowerdir=.,upperdir=../b/u,workdir=../b/w none ../b/m; echo >> ../b/m/mixed/group";
    desk.host("mkdir -p ../b/u ../b/w ../b/m; chown -R 60001:60001 ../b").ok();
    let control = desk.program("setpriv").args(as_user).args(["unshare", "-rm", "sh", "-ec", bare]).run();
    control.exits(2).complains("Value too large");
}

#[test]
fn an_overlay_hides_files_wherever_their_folder_goes_and_whenever_they_appear() {
    let (desk, secret) = (Desk::new().with_tools(&["python"]), marker());
    desk.write("project/config/key", &secret);
    desk.write("project/config/keys/one", &secret);
    desk.write("project/config/plain", "plain");
    let policy = desk.policy("filesystem.hide = ['config/key', 'config/keys', '.env', 'later/token']");
    let script = format!(
        "{RENAME}; echo waiting; while ! grep -q go signal; do sleep 0.05; done
        rename config moved; grep -r . . || true; cat .env later/token || true"
    );
    for (flags, leaks) in [(&["--policy", &policy][..], false), (&[], true)] {
        desk.host("rm -rf .env later; echo > signal").ok();
        let mut running =
            desk.command(&[&["run"], &OVERLAY[..], flags, &["--", "sh", "-ec", &script]].concat()).start();
        await_word(&desk, &mut running, "waiting");
        desk.host(&format!("echo {secret} > .env; mkdir later; cp .env later/token; echo go > signal")).ok();
        let ran = running.finish().ok().prints("moved/plain");
        assert_eq!(ran.stdout.matches(&secret).count(), if leaks { 6 } else { 0 }, "{}", ran.stdout);
        assert_eq!(desk.latest().patch().contains(&secret), leaks);
    }
}

/// Waits until the latest run, which must be `running`, has printed `word`.
pub(crate) fn await_word(desk: &Desk, running: &mut Running, word: &str) {
    let latest = desk.path("home/.local/state/examroom/latest");
    running.until(word, || {
        let is_live = !fs::exists(format!("{latest}/result.json")).unwrap();
        is_live
            && fs::read_to_string(format!("{latest}/agent/terminal.log")).is_ok_and(|log| log.contains(word))
    });
}

#[test]
fn the_operators_edits_during_a_run_on_an_overlay_stay_theirs() {
    let desk = Desk::new();
    for name in ["theirs", "both", "agents", "removed", "doomed/old", "signal"] {
        desk.write(&format!("project/{name}"), "base\n");
    }
    let script = "echo agent | tee both > agents; rm -r doomed; echo waiting; while ! grep -q go signal; do sleep 0.05; done";
    let mut running = desk.command(&[&["run"], &OVERLAY[..], &["--", "sh", "-ec", script]].concat()).start();
    await_word(&desk, &mut running, "waiting");
    desk.host("echo user | tee theirs both added > doomed/new; rm removed; echo go > signal").ok();
    running.finish().ok();

    assert_eq!(desk.latest().changed(), ["agents", "both", "doomed/old"]);
    desk.examroom(&["apply"]).exits(2).complains("you changed both during");
}

#[test]
fn a_tree_that_cannot_carry_an_overlay_is_copied() {
    let desk = Desk::new();
    desk.host(&format!("{MAKE_LARGE}; mkdir 'other disk' ../l ../cache")).ok();
    let submount = "mount -t tmpfs none 'other disk'; echo seen > 'other disk/file'; \"$@\"";
    // An overlay cannot be the upper layer of another.
    let on_overlay = "mount -t overlay -o userxattr,lowerdir=../l,upperdir=$(mktemp -dp ..),workdir=$(mktemp -dp ..) none ../cache
        XDG_CACHE_HOME=$(realpath ../cache) \"$@\" --no-keep -- true; exit";
    let in_namespace = |script, args: &[&str]| desk.command_in_namespaces(&["--mount"], script, args).run();

    in_namespace(submount, &["run", "--", "cat", "other disk/file"]).ok().prints("seen");
    assert_mode(&desk, "copy");
    let forced = ["run", "--workspace-mode", "overlay", "--", "true"];
    in_namespace(submount, &forced).exits(125).complains("other disk").complains("--workspace-mode copy");

    in_namespace(on_overlay, &["run"]).ok();
    assert_mode(&desk, "copy");
    in_namespace(on_overlay, &forced[..3]).exits(125).complains("cannot put an overlay");

    desk.room(&["--without", "watcher"], "true").ok();
    assert_mode(&desk, if geteuid().is_root() { "overlay" } else { "copy" });
}

#[test]
fn git_finds_its_index_fresh_on_an_overlay() {
    let desk = Desk::new();
    desk.host("touch -d 2020-01-01 file; git init -q; git add .; git commit -qm base").ok();
    // It lists what has other times or owners than the index says, without reading it.
    desk.room(&OVERLAY, "git diff-files --quiet").ok();
    desk.room(&OVERLAY, "echo more > file; git diff-files --quiet").exits(1);
}

#[test]
fn a_trial_on_a_large_task_works_and_is_graded_on_overlays() {
    let desk = Desk::new().with_tools(&["python"]);
    let check = "stat -f -c %T .; test -f moved/7; test ! -e many; test -f folder";
    let task = desk
        .task("task")
        .file("environment/workspace/folder/file", "")
        .tests(&format!("set -e; {check}; {}", Task::JUDGE));
    desk.host(&format!("cd {}/environment/workspace; {MAKE_LARGE}", task.dir)).ok();
    let solve = format!("set -e; git mv many moved; rm -r folder; touch folder; {}", Task::SOLVE);

    let trial = desk.attempt(&task.dir, &solve);
    trial.assert_outcome("passed");
    assert_mode(&desk, "overlay");
    assert_has(&trial.text("verifier/test-stdout.txt"), "overlay");
    let rooms = desk.path("home/.cache/examroom/rooms");
    wait_for("the sites to be removed", || names(&rooms).is_empty());
}
