//! `run --in-place`.

use serde_json::json;

use crate::kit::{Desk, Invoke, Ran, assert_lacks, marker, names, read};
use crate::workspaces::{RENAME, await_word};

const IN_PLACE: [&str; 1] = ["--in-place"];
const IS_CLEAN: &str = "test -z \"$(git status --porcelain)\"; git fsck";

fn desk_with_repository() -> Desk {
    let desk = Desk::new().with_tools(&["python"]);
    desk.write("project/file", "base\n");
    desk.host("git init -qb main; git add .; git commit -qm base; mkdir ../witness").ok();
    desk
}

/// Runs `script`, and has the operator do `meanwhile` before the room ends.
fn overlapping(desk: &Desk, script: &str, meanwhile: &str) -> Ran {
    let script = format!("{script}; echo waiting; while ! test -e signal; do sleep 0.05; done; rm signal");
    let mut running = desk.command(&["run", "--in-place", "--", "sh", "-ec", &script]).start();
    await_word(desk, &mut running, "waiting");
    desk.host(&format!("{meanwhile}; touch signal")).ok();
    running.finish()
}

#[test]
fn the_real_tree_is_written_and_the_result_says_so() {
    let desk = Desk::new();
    desk.write("project/old/file", "base\n");
    desk.room(&IN_PLACE, "echo more >> old/file; mv old new; touch added").ok();
    assert_eq!(read(desk.path("project/new/file")), "base\nmore\n");
    desk.host("test -O added").ok();
    let result = desk.latest().result();
    assert_eq!((&result["workspace_mode"], &result["patch"]), (&json!("in_place"), &json!(null)));
    desk.examroom(&["apply"]).exits(2).complains("in place");
    desk.examroom(&["diff"]).exits(2).complains("no patch");
    desk.examroom(&["audit", "verify"]).ok();
}

#[test]
fn commits_branches_tags_stashes_and_the_index_reach_the_repository() {
    let desk = desk_with_repository();
    desk.host("echo mine > staged; git add staged; git branch precious").ok();
    let script = "
        echo one >> file; git commit -qam one; git tag -am tagged v1
        git checkout -qb topic; echo two >> file; git commit -qam two
        for word in older newer; do echo $word >> file; git stash -q; done
        git branch -qD precious; git gc -q --prune=now; echo new > new; git add new
    ";
    desk.room(&IN_PLACE, script).ok();
    let look = "git log --format=%s; git branch; git describe main; git status --porcelain; git show stash@{1}:file; git fsck";
    desk.host(look)
        .ok()
        .prints("two\none\nbase\n  main\n  precious\n* topic\nv1\nA  new\nbase\none\ntwo\nolder\n");
    let moved = ["refs/heads/main", "refs/heads/topic", "refs/tags/v1", "refs/stash", "HEAD"];
    assert_eq!(desk.latest().result()["in_place"]["refs"], json!(moved));
}

#[test]
fn a_first_commit_a_detached_one_and_one_in_a_linked_worktree_arrive() {
    let desk = Desk::new();
    desk.host("git init -q").ok();
    let commit = |name: &str| format!("touch {name}; git add .; git commit -qm {name}");
    desk.room(&IN_PLACE, &commit("first")).ok();
    desk.room(&IN_PLACE, &format!("git checkout -q --detach; {}", commit("detached"))).ok();
    desk.host(&format!("{IS_CLEAN}; git log --format=%s; git worktree add -q ../linked"))
        .ok()
        .prints("detached\nfirst");

    desk.room(&["--in-place", "--workspace", "../linked"], &format!("! echo > .git; {}", commit("third")))
        .ok();
    desk.host(&format!("git log -1 --format=%s linked; cd ../linked; {IS_CLEAN}")).ok().prints("third");
}

#[test]
fn a_merge_that_the_room_finishes_is_finished() {
    let desk = desk_with_repository();
    desk.host("git checkout -qb side; echo side > file; git commit -qam side; git checkout -q main").ok();
    desk.host("echo main > file; git commit -qam main; git merge side").exits(1);
    desk.room(&IN_PLACE, "echo both > file; git commit -qam merged").ok();
    desk.host(&format!("{IS_CLEAN}; test ! -e .git/MERGE_HEAD; git log -1 --format=%s HEAD^2"))
        .ok()
        .prints("side");
}

#[test]
fn the_operators_own_commit_meanwhile_is_kept_and_so_is_the_rooms() {
    let desk = desk_with_repository();
    let ran = overlapping(&desk, "git commit -qm rooms --allow-empty", "git commit -qm mine --allow-empty");
    ran.ok().complains("refs/heads/main could not be moved");
    let look = "git log --format=%s; git for-each-ref --format='%(subject)' refs/examroom";
    desk.host(look).ok().prints("mine\nbase\nrooms");
}

#[test]
fn commits_arrive_after_an_interrupt() {
    let desk = desk_with_repository();
    let script = "git commit -qm rooms --allow-empty; git init -q nested; echo waiting; sleep 1000";
    let mut running = desk.command(&["run", "--in-place", "--", "sh", "-ec", script]).start();
    await_word(&desk, &mut running, "waiting");
    running.press_ctrl_c();
    running.finish().exits(130);
    desk.host("test ! -e nested/.git; git log --format=%s").ok().prints("rooms");
}

#[test]
fn a_malformed_object_is_refused_and_the_rooms_repository_is_kept() {
    let desk = desk_with_repository();
    let script = r#"tree=$(printf '040000 tree %s\t.git\n' $(git write-tree) | git mktree)
        git update-ref HEAD $(git commit-tree -m planted $tree)"#;
    desk.room(&IN_PLACE, script).exits(125).complains("hasDotgit").complains("uncarried-git");
    assert!(desk.latest().has("uncarried-git/HEAD"));
    desk.host(&format!("{IS_CLEAN}; git log --format=%s")).ok().prints("base");
}

/// Each row: what the operator has, what the agent does, and where the operator then uses git.
const PLANTS: [(&str, &str, &str); 19] = [
    ("", "hook .git/hooks/pre-commit", "."),
    ("", "monitor .git/config", "."),
    ("git config extensions.worktreeConfig true", "monitor .git/config.worktree", "."),
    ("", "cp -r .git common; monitor common/config; echo ../common > .git/commondir", "."),
    ("", "cp -r .git copy; monitor copy/config; mv .git aside; mv copy .git", "."),
    ("git config core.hooksPath hooks; mkdir hooks", "hook hooks/pre-commit", "."),
    ("git config core.hooksPath hooks", "hook hooks/pre-commit", "."),
    ("git config core.hooksPath hooks", "hook elsewhere/pre-commit; ln -s elsewhere hooks", "."),
    (
        "git config --global core.hooksPath a/hooks; mkdir -p a/hooks",
        "rename a b; hook a/hooks/pre-commit",
        ".",
    ),
    ("git config core.hooksPath hooks; mkdir real; ln -s real hooks", "rm hooks; hook hooks/pre-commit", "."),
    ("git config include.path ../settings; touch settings", "monitor settings", "."),
    ("git config include.path ../settings", "monitor settings", "."),
    ("mkdir -p .git/hooks; touch check; ln -s ../../check .git/hooks/pre-commit", "hook check", "."),
    ("submodule", "monitor .git/modules/libs/sub/config", "."),
    (
        "submodule",
        "git init -q own; monitor own/.git/config; echo gitdir: ../../own/.git > libs/sub/.git",
        ".",
    ),
    ("submodule", "rename libs aside; git init -q libs/sub; monitor libs/sub/.git/config", "libs/sub"),
    ("", "git init -q nested; monitor nested/.git/config; chmod 555 nested nested/.git", "nested"),
    (
        "",
        "git init -q --bare bare; git -C bare config core.bare false; git -C bare config core.worktree .; monitor bare/config",
        "bare",
    ),
    ("rm -rf .git", "git init -q; monitor .git/config", "."),
];

#[test]
fn b12_nothing_that_the_room_plants_makes_git_on_the_host_run_a_program() {
    let submodule = "submodule() {
        git clone -q . ../origin; git -c protocol.file.allow=always submodule -q add ../origin libs/sub
    }";
    for (setup, plant, place) in PLANTS {
        for is_control in [false, true] {
            let desk = desk_with_repository();
            let touch = format!("touch {}/ran", desk.path("witness"));
            let plant = format!(
                "{RENAME}
                hook() {{ mkdir -p $(dirname $1); printf '#!/bin/sh\\n{touch}\\n' > $1; chmod +x $1; }}
                monitor() {{ git config -f $1 core.fsmonitor '{touch}; false'; }}
                set +e; {plant}; true"
            );
            desk.host(&format!("{submodule}\n{setup}")).ok();
            if is_control {
                desk.host(&plant).ok();
            } else {
                desk.room(&IN_PLACE, &plant);
                assert_eq!(desk.latest().text("agent/exit-code.txt"), "0\n");
            }
            desk.host(&format!(
                "set +e; cd {place}; git status; git commit --allow-empty -m next; chmod -R u+w ."
            ))
            .ok();
            assert_eq!(names(desk.path("witness")).len(), usize::from(is_control), "{setup}: {plant}");
        }
    }
}

#[test]
fn what_was_disarmed_is_named_and_the_operators_own_repositories_are_not_touched() {
    let desk = desk_with_repository();
    desk.host("git init -q vendor/own; git init -q --bare fixture").ok();
    let script = format!(
        "{RENAME}; touch vendor/own/file; rename file vendor/file; git init -q new; touch new/.git.disarmed"
    );
    desk.room(&["--in-place", "--quiet"], &script).ok().complains("new/.git.disarmed-2");
    assert_eq!(
        desk.latest().result()["in_place"]["disarmed"],
        json!({"paths": ["new/.git.disarmed-2"], "total": 1})
    );
    desk.host("test -f vendor/own/.git/HEAD; test -f fixture/HEAD; test -f vendor/file").ok();
}

#[test]
fn settings_stay_out_of_reach_when_the_operator_rewrites_them() {
    let desk = desk_with_repository();
    let script = "echo waiting; while ! test -e signal; do sleep 0.05; done; git config planted.key 1";
    overlapping(&desk, script, "git config operators.key 1").ok();
    assert_lacks(&desk.host("git config -l").ok().prints("operators.key").stdout, "planted");
}

#[test]
fn a_hidden_file_can_be_neither_read_nor_changed_nor_moved() {
    let (desk, secret) = (Desk::new(), marker());
    let key = desk.write("project/config/key", &secret);
    let policy = desk.policy("filesystem.hide = ['config/key']");
    let script = "set +e; cat config/key; cat config/../config/key; echo >> config/key; rm config/key; mv -T config moved; true";
    assert_lacks(&desk.room(&["--in-place", "--policy", &policy], script).ok().stdout, &secret);
    assert_eq!(read(&key), secret);
    desk.room(&IN_PLACE, script).ok().prints(&secret);
    assert_eq!(names(desk.path("project")), ["moved"]);
}

#[test]
fn hiding_a_hook_does_not_open_the_others() {
    let desk = desk_with_repository();
    let policy =
        desk.policy(&format!("filesystem.hide = [{:?}]", desk.write("project/.git/hooks/secret", "")));
    desk.room(&["--in-place", "--policy", &policy], "git log; ! touch .git/hooks/planted").ok();
    desk.host("test ! -e .git/hooks/planted; touch .git/hooks/planted").ok();
}

#[test]
fn the_policy_in_use_cannot_be_rewritten() {
    let desk = Desk::new();
    let texts = ["version = 1\nextends = ['rules/base.toml']\n", "version = 1\n"];
    let files = [desk.write("project/top.toml", texts[0]), desk.write("project/rules/base.toml", texts[1])];
    let script = "for file in top.toml rules/base.toml; do echo >> $file || rm $file || true; done; ! mv -T rules aside";
    desk.room(&["--in-place", "--policy", "top.toml"], script).ok();
    assert_eq!(files.each_ref().map(read), texts);
    desk.room(&IN_PLACE, script).exits(1);
    assert_ne!(read(&files[0]), texts[0]);
}

#[test]
fn a_tree_whose_git_cannot_be_guarded_is_refused() {
    let desk = desk_with_repository();
    desk.room(&["--in-place", "--workspace", ".git/hooks"], "true").exits(125).complains("git folder");
    desk.host("mv .git ../elsewhere; ln -s ../elsewhere .git").ok();
    desk.room(&IN_PLACE, "true").exits(125).complains("it is a link");
}

#[test]
fn the_system_policy_can_forbid_it() {
    let desk = Desk::new();
    let install = "mount -t overlay -o lowerdir=../etc:/etc,userxattr none /etc";
    for (allowed, status) in [(false, 125), (true, 0)] {
        desk.write("etc/examroom/policy.toml", format!("version = 1\n[system]\nin_place = {allowed}\n"));
        let args = ["run", "--in-place", "--", "touch", "written"];
        let ran = desk
            .command_in_namespaces(&["--mount"], &format!("{install}; \"$@\""), &args)
            .run()
            .exits(status);
        assert_eq!(names(desk.path("project")).len(), usize::from(allowed));
        assert_eq!(ran.stderr.contains("does not permit --in-place"), !allowed);
    }
}

#[test]
fn a_commit_does_not_empty_a_hidden_file() {
    let desk = desk_with_repository();
    desk.write("project/keys/test.pem", "secret\n");
    desk.host("git add .; git commit -qm key").ok();
    let flags = ["--in-place", "--policy", &desk.policy("filesystem.hide = ['keys']")];
    desk.room(&flags, "echo more >> file; git stash -q; git stash pop -q; git add -A; git commit -qam work")
        .ok();
    assert_eq!(desk.host("git show --format=%s --name-only").ok().stdout, "work\n\nfile\n");
    desk.host(IS_CLEAN).ok();
}

#[test]
fn a_write_grant_that_shows_the_tree_under_a_second_name_is_refused() {
    let desk = desk_with_repository();
    desk.host("ln -s project ../alias").ok();
    let grant = |name| desk.policy(&format!("filesystem.write = ['{}']", desk.path(name)));
    desk.room(&["--in-place", "--policy", &grant("alias")], "true").exits(125).complains("second name");
    desk.room(&["--in-place", "--policy", &grant("witness")], "true").ok();
}
