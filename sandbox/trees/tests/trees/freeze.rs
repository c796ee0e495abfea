//! What goes into a frozen patch, and what does not.

use std::fs::{self, File};
use std::os::unix::fs::symlink;

use examroom_trees::{Error, FreezeLimits, FreezeOptions, Frozen, Limit, Tracked, Tree, WhyLeftOut, freeze};

use crate::support::*;

fn by_index() -> FreezeOptions<'static> {
    FreezeOptions { tracked: Tracked::Index, ..FreezeOptions::default() }
}

#[test]
fn an_ordinary_patch_is_byte_for_byte_gits_own_and_reversible() {
    let numbers: String = (1..=40).map(|number| format!("{number}\n")).collect();
    let scratch =
        Scratch::with_base(&[("a/b", &numbers), ("a.txt", "gone"), ("run", "x\n"), ("swap", "file\n")]);
    commit_all(&scratch.base, "base");
    scratch.copy();
    let edited = numbers.replace("\n5\n", "\nfive\n").replace("\n11\n", "\n").replace("\n40\n", "\n40\n41");
    put_all(&scratch.work, &[("a/b", &edited), ("empty", "")]);
    chmod(&scratch.work, "run", 0o755);
    fs::remove_file(scratch.work.join("a.txt")).unwrap();
    fs::remove_file(scratch.work.join("swap")).unwrap();
    symlink("run", scratch.work.join("swap")).unwrap();

    let (frozen, patch) = scratch.freeze(&FreezeOptions::default());
    assert_eq!((frozen.files, frozen.added, frozen.modified, frozen.deleted), (5, 1, 3, 1));
    assert_eq!(serde_json::from_str::<Frozen>(&serde_json::to_string(&frozen).unwrap()).unwrap(), frozen);
    git(&scratch.work, &["add", "-A"]);
    let expected = git(&scratch.work, &["diff", "--cached", "--full-index", "--no-renames"]);
    assert_eq!(String::from_utf8_lossy(patch.as_bytes()), String::from_utf8_lossy(&expected));

    put(&scratch.base, "blob", "\0old");
    put(&scratch.work, "blob", "\0new");
    scratch.git_apply(&scratch.work, &scratch.freeze(&FreezeOptions::default()).1, &["-R", "--exclude=swap"]);
    assert_eq!([text(&scratch.work, "blob"), text(&scratch.work, "a/b")], ["\0old", &numbers]);
}

#[test]
fn a8_renamed_and_recreated_folders_match_the_final_tree() {
    let scratch = Scratch::with_base(&[("old/a", "a\n"), ("moved/b", "b\n"), ("again/c", "c\n")]);
    commit_all(&scratch.base, "base");
    let snapshot = scratch.copy();
    let work = &scratch.work;
    fs::rename(work.join("old"), work.join("new")).unwrap();
    git(work, &["mv", "moved", "there"]);
    fs::remove_dir_all(work.join("again")).unwrap();
    put_all(work, &[("again/d", "d\n"), ("fresh/e", "e\n")]);
    fs::rename(work.join("fresh"), work.join("old")).unwrap();
    let (_, patch) = scratch.freeze(&FreezeOptions { snapshot: Some(&snapshot), ..by_index() });
    scratch.git_apply(&scratch.base, &patch, &[]);
    assert_eq!(paths(&scratch.base), ["again/d", "new/a", "old/e", "there/b"]);
}

#[test]
fn the_bases_ignore_rules_agree_with_git() {
    let scratch = Scratch::with_base(&[
        (".gitignore", "*.log\n!keep.log\n/top\nbuild/\n**/gen/*.c\n{a,b}\n\\#hash\n!wanted.tmp\n"),
        ("sub/.gitignore", "!*.log\n/local\r\n"),
    ]);
    commit_all(&scratch.base, "base");
    put(&scratch.base, ".git/info/exclude", "*.tmp\n");
    scratch.copy();
    let new = "x.log keep.log top sub/top build/keep.log sub/build deep/gen/x.c deep/gen/in/x.c {a,b} a #hash \
               sub/x.log sub/local sub/in/local local x.tmp wanted.tmp";
    new.split(' ').for_each(|path| put(&scratch.work, path, ""));
    let by_git =
        String::from_utf8(git(&scratch.work, &["ls-files", "--others", "--exclude-standard"])).unwrap();
    let expected: Vec<_> = by_git.lines().map(|path| format!("Added {path}")).collect();
    assert_eq!(expected.len(), 9);
    assert_eq!(scratch.changes(&FreezeOptions::default()), expected);
}

#[test]
fn the_work_trees_rules_are_never_used() {
    let scratch = Scratch::with_base(&[(".gitignore", "*.log\n")]);
    put_all(
        &scratch.work,
        &[(".gitignore", "hidden\n"), (".git/info/exclude", "*\n"), ("hidden", ""), ("x.log", "")],
    );
    assert_eq!(scratch.changes(&FreezeOptions::default()), ["Modified .gitignore", "Added hidden"]);
}

#[test]
fn extra_rules_and_skipped_paths_are_left_out() {
    let scratch = Scratch::with_base(&[("private/gone", "")]);
    put_all(&scratch.work, &[("private/new", ""), ("target/class", "")]);
    assert_eq!(scratch.changes(&FreezeOptions::default()).len(), 3);
    let options =
        FreezeOptions { ignore: vec!["target/".into()], skip: vec!["private".into()], ..by_index() };
    assert!(scratch.changes(&options).is_empty());
}

#[test]
fn ignored_folders_are_not_walked() {
    let scratch = Scratch::with_base(&[("target/kept", "old")]);
    put(&scratch.work, "target/kept", "new");
    (0..50).for_each(|number| put(&scratch.work, format!("target/{number}"), ""));
    let limits = FreezeLimits { entries: 10, ..FreezeLimits::default() };
    let options = FreezeOptions { limits, ..FreezeOptions::default() };
    assert_over(scratch.try_freeze(&options), Limit::Entries);
    assert_eq!(
        scratch.changes(&FreezeOptions { ignore: vec!["target".into()], ..options }),
        ["Modified target/kept"]
    );
}

#[test]
fn an_ignored_base_file_counts_if_any_kind_of_index_tracks_it() {
    let setups: [(&str, &[&str]); 5] = [
        ("sha1", &["--index-version=2"]),
        ("sha1", &["--skip-worktree", ".gitignore"]),
        ("sha1", &["--index-version=4"]),
        ("sha1", &["--split-index"]),
        ("sha256", &["--index-version=4"]),
    ];
    for (format, flags) in setups {
        let long = format!("out/{}/tracked", "long".repeat(50));
        let ignored = [long.as_str(), "out/loose", "tracked.log", "loose.log"];
        let scratch = Scratch::with_base(&[(".gitignore", "*.log\nout/\n")]);
        ignored.iter().for_each(|path| put(&scratch.base, path, "old"));
        git(&scratch.base, &["init", "-q", &format!("--object-format={format}")]);
        git(&scratch.base, &["add", "-f", ".gitignore", &long, "tracked.log"]);
        git(&scratch.base, &[&["update-index"], flags].concat());
        scratch.copy();
        ignored.iter().chain(&["out/new"]).for_each(|path| put(&scratch.work, path, "new"));
        git(&scratch.work, &["add", "-f", "loose.log"]);
        let expected = [format!("Modified {long}"), "Modified tracked.log".into()];
        assert_eq!(scratch.changes(&by_index()), expected, "{format} {flags:?}");
        assert_eq!(scratch.changes(&FreezeOptions::default()).len(), 4);
    }
}

#[test]
fn a_linked_worktree_has_its_own_index_and_the_shared_excludes() {
    let scratch = Scratch::new();
    let main = scratch.root.join("main");
    put(&main, "tracked.log", "old");
    commit_all(&main, "base");
    put(&main, ".git/info/exclude", "*.log\n");
    git(&main, &["worktree", "add", "-q", "../base"]);
    put_all(&scratch.work, &[("tracked.log", "new"), ("new.log", "")]);
    assert_eq!(scratch.changes(&by_index()), ["Modified tracked.log"]);
    assert_eq!(scratch.changes(&FreezeOptions::default()), ["Added new.log", "Modified tracked.log"]);
}

#[test]
fn the_index_is_read_only_when_needed() {
    let scratch = Scratch::with_base(&[(".gitignore", "*.log\n"), (".git/index", "DIRC damaged")]);
    scratch.copy();
    put(&scratch.work, "new.log", "");
    assert!(scratch.changes(&by_index()).is_empty());
    put(&scratch.base, "old.log", "");
    assert_refused(scratch.try_freeze(&by_index()), "git index");
}

#[test]
fn what_a_patch_cannot_hold_is_named_and_counted() {
    let scratch = Scratch::with_base(&[("pipe", "was a file\n")]);
    put_all(&scratch.work, &[(".git/HEAD", ""), (".GIT/config", ""), ("a/.git/HEAD", ""), ("git~1", "")]);
    symlink("a", scratch.work.join(".gitmodules")).unwrap();
    fifo(&scratch.work, "pipe");
    fifo(&scratch.work, "red\x1b[31m\n");
    (0..150).for_each(|number| fifo(&scratch.work, &format!("z{number}")));
    let (frozen, patch) = scratch.freeze(&FreezeOptions::default());
    assert_eq!(changes(&patch), ["Deleted pipe"]);
    let named: Vec<_> = frozen.left_out.iter().map(|entry| (entry.path.as_str(), entry.why)).collect();
    let expected = [
        (".GIT", WhyLeftOut::RefusedName),
        (".gitmodules", WhyLeftOut::RefusedName),
        ("a/.git", WhyLeftOut::NestedGit),
        ("git~1", WhyLeftOut::RefusedName),
        ("pipe", WhyLeftOut::SpecialFile),
        ("red\\u{1b}[31m\\n", WhyLeftOut::SpecialFile),
    ];
    assert_eq!((&named[..6], named.len(), frozen.left_out_total), (&expected[..], 100, 156));
}

#[test]
fn with_a_snapshot_the_users_own_changes_stay_out() {
    let files = ["agent", "both", "both-gone", "user", "user-gone", "folder/old"].map(|path| (path, "old\n"));
    let scratch = Scratch::with_base(&files);
    let snapshot = scratch.copy();
    put_all(&scratch.base, &[("user", "user\n"), ("both", "user\n"), ("folder/new", ""), ("clash", "")]);
    put_all(&scratch.work, &[("agent", "new\n"), ("both", "new\n"), ("clash/inner", "")]);
    for path in ["base/user-gone", "base/both-gone", "work/both-gone", "work/folder"] {
        examroom_trees::remove_tree(&scratch.root.join(path)).unwrap();
    }
    let (frozen, patch) = scratch.freeze(&FreezeOptions { snapshot: Some(&snapshot), ..by_index() });
    assert_eq!(
        changes(&patch),
        ["Modified agent", "Modified both", "Added clash/inner", "Deleted folder/old"]
    );
    assert_eq!(frozen.base_moved, ["both", "clash/inner"]);
    assert_eq!(scratch.changes(&by_index()).len(), 8);

    let options = FreezeOptions { snapshot: Some(&snapshot), ..by_index() };
    let swapped = freeze(&scratch.work, &scratch.base, &options, &mut Vec::new());
    assert!(matches!(swapped, Err(Error::WrongTree { .. })), "{swapped:?}");
}

#[test]
fn an_edit_that_keeps_size_and_time_is_seen() {
    // A base that has just been written is racy and has digests; an older one has only stamps.
    for age in [0, 30] {
        let scratch = Scratch::with_base(&[("file", "old"), ("other", "old")]);
        std::thread::sleep(std::time::Duration::from_millis(age));
        let snapshot = scratch.copy();
        let path = scratch.work.join("file");
        let modified = fs::metadata(&path).unwrap().modified().unwrap();
        fs::write(&path, "new").unwrap();
        File::open(&path).unwrap().set_modified(modified).unwrap();
        put(&scratch.base, "other", "own");
        assert_eq!(
            scratch.changes(&FreezeOptions { snapshot: Some(&snapshot), ..by_index() }),
            ["Modified file"]
        );
    }
}

#[test]
fn a_copy_on_tmpfs_is_compared_by_content_and_still_keeps_the_users_changes_out() {
    with_small_disk(|outer| {
        let (base, work) = (outer.join("base"), outer.join("mounted"));
        put_all(&base, &[("mapped", "old"), ("same", "old"), ("user", "old")]);
        std::thread::sleep(std::time::Duration::from_millis(30));
        let snapshot = examroom_trees::copy_tree(&base, &work, &Default::default()).unwrap();
        put(&base, "user", "own");
        // Reading the page first makes the write pass unnoticed. Mapping a file from Rust would need `unsafe`.
        let script = "import mmap; f = open('mapped', 'r+b'); m = mmap.mmap(f.fileno(), 0); m[0] = m[1]";
        let edit = std::process::Command::new("python3").args(["-c", script]).current_dir(&work).status();
        assert!(edit.expect("this test needs python3").success());
        let options = FreezeOptions { snapshot: Some(&snapshot), ..FreezeOptions::default() };
        let mut bytes = Vec::new();
        freeze(&base, &work, &options, &mut bytes).unwrap();
        assert_eq!(changes(&examroom_trees::Patch::parse(bytes).unwrap()), ["Modified mapped"]);
    });
}

#[test]
fn each_limit_admits_its_value_and_refuses_one_more() {
    let scratch = Scratch::with_base(&[("a", "1234")]);
    put_all(&scratch.work, &[("a", "12345"), ("b/c/d", "1")]);
    let patch_bytes = scratch.freeze(&FreezeOptions::default()).0.bytes;
    let exact = FreezeLimits {
        entries: 4,
        changed_files: 2,
        file_bytes: 5,
        content_bytes: 10,
        patch_bytes,
        depth: 3,
        path_bytes: 5,
    };
    let freeze = |limits| scratch.try_freeze(&FreezeOptions { limits, ..FreezeOptions::default() });
    freeze(exact).unwrap();
    assert_over(freeze(FreezeLimits { entries: 3, ..exact }), Limit::Entries);
    assert_over(freeze(FreezeLimits { changed_files: 1, ..exact }), Limit::ChangedFiles);
    assert_over(freeze(FreezeLimits { file_bytes: 4, ..exact }), Limit::FileBytes);
    assert_over(freeze(FreezeLimits { content_bytes: 9, ..exact }), Limit::ContentBytes);
    assert_over(freeze(FreezeLimits { patch_bytes: patch_bytes - 1, ..exact }), Limit::PatchBytes);
    assert_over(freeze(FreezeLimits { depth: 2, ..exact }), Limit::Depth);
    assert_over(freeze(FreezeLimits { path_bytes: 4, ..exact }), Limit::PathBytes);
}

#[test]
fn a_file_too_costly_to_diff_becomes_one_hunk() {
    let scratch = Scratch::new();
    for (lines, hunks) in [(1000, 2), (60_000, 1)] {
        let middle = "same\n".repeat(lines);
        put(&scratch.base, "file", format!("head\nold\n{middle}old\ntail\n"));
        put(&scratch.work, "file", format!("head\nnew\n{middle}new\ntail\n"));
        let (_, patch) = scratch.freeze(&FreezeOptions::default());
        assert_eq!(String::from_utf8_lossy(patch.as_bytes()).matches("\n@@ ").count(), hunks);
        scratch.git_apply(&scratch.base, &patch, &["--check"]);
        patch.apply(&Tree::open(&scratch.base).unwrap()).unwrap();
        assert_eq!(nodes(&scratch.base), nodes(&scratch.work));
    }
}

#[test]
fn a_failed_write_blames_the_host() {
    let scratch = Scratch::with_base(&[("file", "text")]);
    let mut full = File::options().write(true).open("/dev/full").unwrap();
    let error = freeze(&scratch.base, &scratch.work, &FreezeOptions::default(), &mut full).unwrap_err();
    assert!(!error.blames_content() && error.to_string().contains("No space left"), "{error}");
}
