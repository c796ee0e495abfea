//! Workspaces whose repository lies outside them.

use crate::kit::{Desk, assert_lacks, marker};
use crate::workspaces::MODES;

/// Every name, byte and time of change in the repository.
const FINGERPRINT: &str =
    "cd ../main; find .git -printf '%p %C@\\n' | sort; find .git -type f | sort | xargs cksum";
const COMMIT: &str = "echo more >> file; git commit -qam second; git log --format=%s; git fsck";

fn desk_with_repository() -> Desk {
    let desk = Desk::new();
    desk.write("main/file", "base\n");
    desk.host("cd ../main; git init -q; git add .; git commit -qm first").ok();
    desk
}

#[test]
fn a2_a_commit_works_in_a_linked_worktree_and_the_repository_is_unchanged() {
    let (desk, secret) = (desk_with_repository(), marker());
    desk.host("git -C ../main worktree add -q ../project; git -C ../main worktree add -q ../other").ok();
    desk.write("main/untracked", &secret);
    let before = desk.host(FINGERPRINT).ok().stdout;

    for mode in MODES {
        let script = format!(
            "{COMMIT}; git branch extra; git config core.pager planted; git gc -q; cat ../main/untracked || true
            ! touch $(cat $(git rev-parse --git-common-dir)/objects/info/alternates)/planted"
        );
        let ran = desk.room(&["--workspace-mode", mode], &script).ok().prints("second\nfirst");
        assert_lacks(&ran.stdout, &secret);
        assert_eq!(desk.latest().changed(), ["file"]);
        desk.room(&["--continue", "latest"], "git log --format=%s").ok().prints("second\nfirst");
        assert_eq!(desk.host(FINGERPRINT).ok().stdout, before);
    }

    desk.host(COMMIT).ok();
    assert_ne!(desk.host(FINGERPRINT).ok().stdout, before);
}

#[test]
fn a_commit_works_in_a_submodule_and_in_a_worktree_inside_a_bare_repository() {
    let desk = desk_with_repository();
    desk.host("git init -q; git -c protocol.file.allow=always submodule -q add ../main sub").ok();
    desk.host("git clone -q --bare ../main ../bare; git -C ../bare worktree add -q inside").ok();
    for tree in ["sub", "../bare/inside"] {
        desk.room(&["--workspace", tree], COMMIT).ok().prints("second\nfirst");
        desk.host(&format!("test $(git -C {tree} rev-list --count HEAD) = 1")).ok();
    }
}

#[test]
fn a_pointer_to_a_repository_that_does_not_point_back_shows_nothing() {
    let desk = desk_with_repository();
    desk.host("git -C ../main worktree add -q ../other").ok();
    for target in ["main/.git", "main/.git/worktrees/other"] {
        desk.write("project/.git", format!("gitdir: {}\n", desk.path(target)));
        desk.host("git log --format=%s").ok().prints("first");
        for flags in [&[][..], &["--in-place"]] {
            desk.room(flags, "test ! -e /run/examroom/git-objects; git log").exits(128);
        }
    }
}

#[test]
fn a_hidden_repository_stays_hidden() {
    let desk = desk_with_repository();
    desk.host("git -C ../main worktree add -q ../project").ok();
    for hidden in [".git".into(), desk.path("main")] {
        let policy = desk.policy(&format!("filesystem.hide = [{hidden:?}]"));
        desk.room(&["--policy", &policy], "test ! -e /run/examroom/git-objects; git log").exits(128);
    }
    desk.room(&[], "test -e /run/examroom/git-objects; git log").ok();
}
