//! What `Patch::apply` refuses, and that it is all or nothing.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};

use examroom_trees::{Limit, Owner, Tree};

use crate::support::*;

fn create(path: &str, mode: &str, contents: &str) -> String {
    format!(
        "diff --git a/{path} b/{path}\nnew file mode {mode}\n--- /dev/null\n+++ b/{path}\n\
         @@ -0,0 +1 @@\n+{contents}\n\\ No newline at end of file\n"
    )
}

fn file(path: &str) -> String {
    create(path, "100644", "new")
}

fn edit(path: &str) -> String {
    format!("--- a/{path}\n+++ b/{path}\n@@ -1 +1 @@\n-old\n+new\n")
}

fn delete(path: &str) -> String {
    format!("--- a/{path}\n+++ /dev/null\n@@ -1 +0,0 @@\n-old\n")
}

fn rename(from: &str, to: &str) -> String {
    format!("diff --git a/{from} b/{to}\nrename from {from}\nrename to {to}\n")
}

#[test]
fn paths_outside_the_tree_or_in_git_are_refused() {
    let scratch = Scratch::with_base(&[("file", "old\n")]);
    let spellings = [
        ".git/config",
        "a/.git",
        ".GiT/x",
        ".git. /x",
        "GIT~1/x",
        ".git:stream",
        "a\\.git",
        ".g\u{200c}it/x",
    ];
    for path in spellings {
        assert_refused(apply(file(path), &scratch.base), "names .git");
        assert_refused(apply(rename("file", path), &scratch.base), "names .git");
        assert_refused(apply(rename(path, "taken"), &scratch.base), "names .git");
    }
    for path in ["../work/x", "a/../../work/x", scratch.work.join("x").to_str().unwrap(), &"n".repeat(256)] {
        assert_refused(apply(file(path), &scratch.base), "is refused");
        assert_refused(apply(rename("file", path), &scratch.base), "is refused");
    }
    assert_refused(apply(create(".gitmodules", "120000", "x"), &scratch.base), "may not be a link");
    assert_refused(apply(create("link", "120000", "a\0b"), &scratch.base), "NUL");
    assert_over(apply(file(&("d/".repeat(256) + "x")), &scratch.base), Limit::Depth);
    assert_eq!(paths(&scratch.root), ["base/file"]);

    for path in [".github/x", ".gitmodules", "git~2", "a..b", "a.git"] {
        apply(file(path), &scratch.base).unwrap();
        assert_eq!(text(&scratch.base, path), "new");
    }
}

#[test]
fn b11_no_patch_passes_through_a_link() {
    let scratch = Scratch::with_base(&[("real/file", "old\n")]);
    put(&scratch.work, "file", "old\n");
    symlink("../work", scratch.base.join("way")).unwrap();
    symlink("../work/file", scratch.base.join("link")).unwrap();
    let before = nodes(&scratch.root);
    let planted = create("planted", "120000", "../work");
    for patch in [
        file("way/new"),
        edit("way/file"),
        delete("way/file"),
        rename("way/file", "taken"),
        edit("link"),
        planted.clone() + &file("planted/new"),
        file("planted/new") + &planted,
        rename("way", "moved") + &file("moved/new"),
    ] {
        assert_refused(apply(&patch, &scratch.base), "is a symbolic link");
        assert_eq!(nodes(&scratch.root), before, "{patch}");
    }
    apply(edit("real/file") + &file("real/new") + &planted, &scratch.base).unwrap();
}

#[test]
fn a_patch_that_no_longer_fits_changes_nothing_and_names_the_file() {
    let files = [("fits", "old\n"), ("edited", "other\n"), ("longer", "old\nmore\n"), ("folder/stays", "")];
    let scratch = Scratch::with_base(&files);
    fifo(&scratch.base, "pipe");
    let before = nodes(&scratch.base);
    for (misfit, words) in [
        (edit("edited"), "edited: the hunk at line 1 does not match"),
        (edit("longer"), "longer: the hunk"),
        (delete("longer"), "longer: the hunk"),
        (edit("absent"), "absent: it does not exist"),
        (edit("pipe"), "pipe: it is a special file"),
        (file("edited"), "edited: it already exists"),
        (rename("longer", "edited"), "edited: it already exists"),
        (file("edited/inner"), "edited is a regular file"),
        (file("folder"), "still holds folder/stays"),
        ("diff --git a/longer b/longer\ndeleted file mode 100644\n".into(), "longer: it holds more"),
    ] {
        assert_refused(apply(edit("fits") + &misfit, &scratch.base), words);
        assert_eq!(nodes(&scratch.base), before);
    }
    apply(edit("fits"), &scratch.base).unwrap();
}

#[test]
fn moved_hunks_land_where_git_puts_them() {
    let hunk = "--- a/file\n+++ b/file\n@@ -8,3 +8,3 @@\n a\n-b\n+new\n c\n";
    let block = "a\nb\nc\n";
    for (leading, between) in [(0, 20), (0, 6), (2, 6), (3, 5), (4, 3), (20, 0)] {
        let contents = format!("{}{block}{}{block}xa\nb\nc\n", "x\n".repeat(leading), "y\n".repeat(between));
        let scratch = Scratch::with_base(&[("file", &contents)]);
        scratch.copy();
        apply(hunk, &scratch.work).unwrap();
        scratch.git_apply(&scratch.base, &examroom_trees::Patch::parse(hunk.into()).unwrap(), &[]);
        assert_eq!(text(&scratch.work, "file"), text(&scratch.base, "file"), "{leading} {between}");
    }
}

#[test]
fn files_can_swap_names_and_emptied_folders_go() {
    let scratch =
        Scratch::with_base(&[("a", "first"), ("b", "second"), ("x/y/z", "old\n"), ("hollow/f", "old\n")]);
    fs::create_dir(scratch.base.join("hollow/empty")).unwrap();
    let patch =
        delete("x/y/z") + &rename("a", "b") + &rename("b", "a") + &file("hollow") + &delete("hollow/f");
    apply(patch, &scratch.base).unwrap();
    assert_eq!(["a", "b", "hollow"].map(|path| text(&scratch.base, path)), ["second", "first", "new"]);
    assert_eq!(fs::read_dir(&scratch.base).unwrap().count(), 3);
}

#[test]
fn permissions_and_owners_are_kept() {
    let scratch = Scratch::with_base(&[("private", "old\n"), ("script", "")]);
    chmod(&scratch.base, "private", 0o400);
    chmod(&scratch.base, "script", 0o640);
    if is_root() {
        Tree::open(&scratch.base).unwrap().give_to(Owner { uid: 4242, gid: 4243 }).unwrap();
    }
    let chmod_x = "diff --git a/script b/script\nold mode 100644\nnew mode 100755\n";
    apply(chmod_x.to_owned() + &file("new/file") + &edit("private"), &scratch.base).unwrap();
    assert_eq!([mode(&scratch.base, "private"), mode(&scratch.base, "script")], [0o400, 0o750]);
    let uid = |path| fs::metadata(scratch.base.join(path)).unwrap().uid();
    assert_eq!(["private", "script", "new", "new/file"].map(uid), [uid(""); 4]);
}

#[test]
fn a_read_only_folder_is_not_unlocked() {
    let scratch = Scratch::with_base(&[("closed/file", "old\n")]);
    chmod(&scratch.base, "closed", 0o555);
    let applied = apply(edit("closed/file"), &scratch.base);
    if is_root() {
        applied.unwrap();
    } else {
        assert_refused(applied, "the folder closed is read-only");
    }
    assert_eq!(mode(&scratch.base, "closed"), 0o555);
}

#[test]
fn a_full_disk_rolls_everything_back() {
    with_small_disk(|outer| {
        let disk = outer.join("mounted");
        put_all(&disk, &[("edited", "old\n"), ("folder/gone", "old\n")]);
        let listing = || (nodes(&disk), Tree::open(&disk).unwrap().list(&|_| true, 99).unwrap());
        let before = listing();
        let small = edit("edited") + &delete("folder/gone") + &file("folder") + &file("new/file");

        // Blocks run out while contents are staged; inodes run out later, as the last folders are made.
        let big = create("z", "100644", &"x".repeat(1 << 20));
        let deep = file(&("z/".repeat(100) + "file"));
        rustix::mount::mount_remount(&disk, rustix::mount::MountFlags::empty(), "nr_inodes=50").unwrap();
        for last in [big, deep] {
            let error = apply(small.clone() + &last, &disk).unwrap_err();
            assert!(!error.blames_content() && error.to_string().contains("No space left"), "{error}");
            assert_eq!(listing(), before);
        }
        apply(small, &disk).unwrap();
    });
}
