//! Turning a hostile workspace into a patch.

use serde_json::json;

use crate::kit::{Desk, Task, assert_has, assert_lacks, marker, names, read};

#[test]
fn a7_a8_renames_and_links_work_and_the_patch_matches_the_final_tree() {
    let desk = Desk::new().with_tools(&["python"]);
    for folder in ["old", "tracked", "recreated", "source"] {
        desk.write(&format!("project/{folder}/inner/file"), folder);
    }
    desk.host("git init -q; git add .; git commit -qm base; cp -a . ../expected").ok();
    // `mv` would hide EXDEV by copying.
    let script = "
        rename() { python -c 'import os, sys; os.rename(*sys.argv[1:])' $1 $2; }
        rename old renamed
        mkdir -p new/inner fresh; echo new > new/inner/file; rename new fresh/moved
        git mv tracked fresh/by-git
        rm -r recreated; mkdir recreated; echo again > recreated/other
        ln source/inner/file fresh/linked; rename source/inner/file fresh/file; rm -r source
    ";
    desk.room(&[], script).ok();
    desk.examroom(&["apply"]).ok();
    desk.host(&format!("cd ../expected; {script} diff -r --exclude .git . ../project")).ok();
}

#[test]
fn b11_links_are_frozen_as_links_and_their_targets_are_left_alone() {
    let (desk, secret) = (Desk::new(), marker());
    let (file, folder) = (desk.write("outside/file", &secret), desk.path("outside"));
    let task = desk.task("task").file("environment/workspace/docs/file", "base").tests(&format!(
        "cat to-file docs/file; echo graded > to-file; ln -s {file} /logs/verifier/link; {}",
        Task::JUDGE
    ));
    let links = format!("ln -s {file} to-file; rm -r docs; ln -s {folder} docs");
    let script = format!(
        "{links}; ln -s {file} /logs/agent/link; ln -s {folder} /logs/artifacts/link; ln -s {folder} ~/link; {}",
        Task::SOLVE
    );
    let trial = desk.attempt(&task.dir, &script);

    trial.assert_outcome("passed");
    assert_eq!(trial.patch().matches("new file mode 120000").count(), 2);
    desk.host(&format!("grep -Rl {secret} bundles")).exits(1);
    assert_eq!((names(&folder), read(&file)), (vec!["file".into()], secret.clone()));

    desk.host(&format!("mkdir -p ../control/docs; cd ../control; {links}; cat docs/file"))
        .ok()
        .prints(&secret);
}

#[test]
fn b11_apply_does_not_write_through_a_link_in_the_users_tree() {
    let desk = Desk::new();
    desk.write("outside/kept", "");
    desk.room(&[], "mkdir docs; echo new > docs/file").ok();
    desk.host("ln -s ../outside docs").ok();
    desk.examroom(&["apply"]).exits(2);
    assert_eq!(names(desk.path("outside")), ["kept"]);
    desk.host("rm docs").ok();
    desk.examroom(&["apply"]).ok();
}

#[test]
fn b12_planted_git_settings_never_run_on_the_host() {
    let desk = Desk::new();
    let witness = desk.path("witness");
    desk.write("project/file", "base");
    desk.host(&format!("mkdir {witness}; git init -q; git add .; git commit -qm base; cp -a . ../control"))
        .ok();
    let plant = format!(
        r#"
        git init -q nested
        for repository in . nested; do (
            cd $repository; name=$(basename $repository | tr . _)
            mkdir -p .git/hooks
            printf '#!/bin/sh\ntouch {witness}/hook-%s\n' $name > .git/hooks/pre-commit
            chmod +x .git/hooks/pre-commit
            git config core.fsmonitor "touch {witness}/fsmonitor-$name; false"
            git config filter.planted.clean "touch {witness}/filter-$name; cat"
            echo 'file filter=planted' > .gitattributes
            echo changed > file
        ) done
        "#
    );
    let use_git = "for place in nested .; do git -C $place add file; git -C $place commit -qm next; done";

    desk.room(&[], &plant).ok().complains("nested/.git");
    assert_eq!(desk.latest().changed(), [".gitattributes", "file", "nested/.gitattributes", "nested/file"]);
    desk.examroom(&["apply"]).ok();
    desk.host(use_git).ok();
    desk.attempt(&desk.task("task").dir, &plant).assert_outcome("failed: low_reward");
    assert_eq!(names(&witness), [""; 0]);

    desk.host(&format!("cd ../control; {plant} {use_git}")).ok();
    assert_eq!(names(&witness).len(), 6);
}

#[test]
fn only_the_bases_ignore_rules_count() {
    let desk = Desk::new();
    desk.write("project/.gitignore", "build/\n");
    desk.room(&[], "mkdir build; touch build/output backdoor; echo backdoor > .gitignore").ok();
    assert_eq!(desk.latest().changed(), [".gitignore", "backdoor"]);
}

#[test]
fn a_fifo_is_left_out_and_named() {
    let desk = Desk::new();
    desk.host("mkfifo users-own").ok();
    desk.room(&[], "mkfifo pipe; touch plain").ok().complains("pipe");
    assert_eq!(desk.latest().changed(), ["plain"]);
    let left_out = desk.latest().result()["patch"]["left_out"].clone();
    assert!(
        left_out.as_array().unwrap().contains(&json!({"path": "pipe", "why": "special_file"})),
        "{left_out}"
    );

    let script = format!("mkfifo pipe /logs/agent/pipe /logs/verifier/reward.txt; {}", Task::SOLVE);
    desk.attempt(&desk.task("task").dir, &script).assert_outcome("passed");
}

#[test]
fn folders_that_the_agent_locks_are_frozen_and_removed() {
    let desk = Desk::new();
    desk.room(
        &[],
        "mkdir -p locked ~/locked/in; echo text > locked/file; chmod 0 locked/file locked ~/locked",
    )
    .ok();
    assert_has(&desk.latest().patch(), "+text");
    assert_eq!(names(desk.path("home/.cache/examroom/rooms")), [""; 0]);
}

#[test]
fn a_huge_sparse_file_is_refused_by_name_and_the_work_is_kept() {
    let desk = Desk::new();
    let script = "echo precious > note; truncate -s 1T huge";
    desk.room(&[], script).exits(125).complains("over the limit").complains("huge");
    let run = desk.latest();
    run.assert_outcome("error: bad_input");
    assert!(!run.has("agent/patch.diff"));
    assert_eq!(run.text("unfrozen-workspace/note"), "precious\n");

    // An agent cannot turn its zero into an error this way.
    assert_has(&desk.attempt(&desk.task("task").dir, script).assert_outcome("failed: bad_patch"), "huge");

    desk.write("project/.gitignore", "huge\n");
    desk.room(&[], script).ok();
    assert_eq!(desk.latest().changed(), ["note"]);
}

#[test]
fn too_many_new_files_are_refused_with_the_limit() {
    let desk = Desk::new();
    let create = |count: u32| format!("seq {count} | xargs touch");
    desk.room(&[], &create(1000)).ok().complains("1000 files changed");
    desk.room(&[], &create(50_001)).exits(125).complains("50000");
    assert!(!desk.latest().has("agent/patch.diff"));
}

#[test]
fn a_hostile_file_name_is_escaped_in_messages() {
    let ran = Desk::new().room(&[], r#"mkfifo "$(printf 'pipe\033[2Jname')""#).ok().complains("[2Jname");
    assert_lacks(&ran.stderr, "\x1b");
}
