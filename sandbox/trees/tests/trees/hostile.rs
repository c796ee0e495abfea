//! Work trees that are meant to trick or exhaust the host.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use examroom_trees::{CopyOptions, FreezeOptions, Limit, Tracked, Tree, copy_tree, remove_tree};
use rustix::fs::{AtFlags, Mode};

use crate::support::*;

#[test]
fn b11_links_are_stored_as_links_and_their_targets_left_alone() {
    let scratch = Scratch::with_base(&[("file", "old\n"), ("folder/secret", "old\n")]);
    let (work, outside) = (&scratch.work, &scratch.root.join("outside"));
    put(outside, "secret", "MARKER\n");
    chmod(outside, "secret", 0o400);
    chmod(outside, "", 0o500);
    let untouched = nodes(outside);
    symlink(outside.join("secret"), work.join("file")).unwrap();
    symlink(outside, work.join("folder")).unwrap();
    // The control: ordinary paths do lead there.
    assert_eq!([text(work, "file"), text(work, "folder/secret")], ["MARKER\n"; 2]);

    let (_, patch) = scratch.freeze(&FreezeOptions::default());
    assert!(!String::from_utf8_lossy(patch.as_bytes()).contains("MARKER"));
    let export = scratch.root.join("export");
    copy_tree(work, &export, &CopyOptions::default()).unwrap();
    assert_eq!(nodes(&export), nodes(work));
    copy_tree(&scratch.base, &export, &CopyOptions::default()).unwrap();
    assert_eq!(nodes(&export), nodes(&scratch.base));

    let graded = Tree::open(&scratch.base).unwrap();
    patch.apply(&graded).unwrap();
    assert_eq!(nodes(&scratch.base), nodes(work));
    assert_refused(graded.remove(Path::new("folder/secret")), "folder is a symbolic link");
    graded.write(Path::new("folder/secret"), b"test", false).unwrap();
    graded.write(Path::new("file"), b"test", false).unwrap();
    remove_tree(&work.join("folder")).unwrap();
    remove_tree(work).unwrap();
    assert_eq!((nodes(outside), mode(outside, ""), mode(outside, "secret")), (untouched, 0o500, 0o400));
}

#[test]
fn b12_planted_git_settings_never_run_and_never_enter_the_patch() {
    let scratch = Scratch::with_base(&[("file", "old\n")]);
    commit_all(&scratch.base, "base");
    let snapshot = scratch.copy();
    let marks = scratch.root.join("marks");
    fs::create_dir(&marks).unwrap();
    let repositories = [("top", scratch.work.clone()), ("nested", scratch.work.join("nested"))];
    for (name, repository) in &repositories {
        let touch = |what: &str| format!("touch '{}/{name}-{what}'", marks.display());
        put_all(repository, &[("file", "new\n"), (".gitattributes", "file filter=planted\n")]);
        git(repository, &["init", "-q"]);
        git(repository, &["config", "filter.planted.clean", &format!("{}; cat", touch("filter"))]);
        git(repository, &["config", "core.fsmonitor", &format!("{}; false", touch("fsmonitor"))]);
        put(repository, ".git/hooks/pre-commit", format!("#!/bin/sh\n{}\n", touch("hook")));
        chmod(repository, ".git/hooks/pre-commit", 0o755);
    }

    let options =
        FreezeOptions { snapshot: Some(&snapshot), tracked: Tracked::Index, ..FreezeOptions::default() };
    let (_, patch) = scratch.freeze(&options);
    let expected =
        ["Added .gitattributes", "Modified file", "Added nested/.gitattributes", "Added nested/file"];
    assert_eq!(changes(&patch), expected);
    patch.apply(&Tree::open(&scratch.base).unwrap()).unwrap();
    commit_all(&scratch.base, "the user carries on");
    assert_eq!(paths(&marks), [""; 0]);

    // The control: git, run in the work tree, sets off all six.
    repositories.iter().rev().for_each(|(_, repository)| commit_all(repository, "control"));
    assert_eq!(paths(&marks).len(), 6);
}

#[test]
fn locked_entries_are_frozen_and_a_locked_base_is_not_unlocked() {
    let scratch = Scratch::with_base(&[("same", "text\n")]);
    // Deep enough that the way back has to go through `..`.
    let deep = "d/".repeat(30) + "file";
    put_all(&scratch.work, &[("same", "text\n"), (&deep, "new\n")]);
    let expected = nodes(&scratch.work);
    chmod(&scratch.work, "same", 0);
    Path::new(&deep).ancestors().for_each(|path| chmod(&scratch.work, path, 0));
    let (frozen, patch) = scratch.freeze(&FreezeOptions::default());
    assert_eq!((frozen.files, mode(&scratch.root, "work")), (1, 0));
    patch.apply(&Tree::open(&scratch.base).unwrap()).unwrap();
    assert_eq!(nodes(&scratch.base), expected);

    chmod(&scratch.base, "d", 0);
    let frozen = scratch.try_freeze(&FreezeOptions::default());
    assert_eq!(frozen.is_ok(), is_root(), "{frozen:?}");
}

#[test]
fn huge_sparse_files_are_refused_unread() {
    let scratch = Scratch::new();
    sparse(&scratch.work, "0", 1 << 40);
    assert_over(scratch.try_freeze(&FreezeOptions::default()), Limit::FileBytes);
    // Each is within the limit, and together they would compress to a patch that is.
    (0..100).for_each(|number| drop(sparse(&scratch.work, &number.to_string(), 60 << 20)));
    assert_over(scratch.try_freeze(&FreezeOptions::default()), Limit::ContentBytes);
}

#[test]
fn a_tree_deeper_than_any_stack_or_descriptor_table_is_handled() {
    const DEPTH: usize = 20_000;
    // A tmpfs keeps this quick, and the second process can have limits of its own.
    with_small_disk(|outer| {
        let limit = rustix::process::Rlimit { current: Some(128), maximum: Some(128) };
        rustix::process::setrlimit(rustix::process::Resource::Nofile, limit).unwrap();
        let [base, work, copy] = ["base", "work", "copy"].map(|name| outer.join("mounted").join(name));
        let test = move || {
            [&base, &work].iter().for_each(|folder| fs::create_dir(folder).unwrap());
            rustix::fs::chmodat(dig(&work, DEPTH), ".", Mode::empty(), AtFlags::empty()).unwrap();
            let tree = Tree::open(&work).unwrap();
            tree.give_to(examroom_trees::Owner { uid: 0, gid: 0 }).unwrap();
            drop(tree.copy_to(&copy, &CopyOptions::default()).unwrap());
            let leaf = "d/".repeat(DEPTH) + "leaf";
            assert_eq!(Tree::open(&copy).unwrap().read(Path::new(&leaf), 0).unwrap(), Some(Vec::new()));
            assert_over(tree.list(&|_| true, usize::MAX), Limit::PathBytes);
            let frozen = examroom_trees::freeze(&base, &work, &FreezeOptions::default(), &mut Vec::new());
            assert_over(frozen, Limit::Depth);
            for folder in [work, copy] {
                remove_tree(&folder).unwrap();
                assert!(!folder.exists());
            }
        };
        std::thread::Builder::new().stack_size(128 << 10).spawn(test).unwrap().join().unwrap();
    });
}
