//! `Tree` and `remove_tree`.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::Path;

use examroom_trees::{Error, Kind, Limit, Owner, Tree, remove_tree};

use crate::support::*;

fn at(path: &str) -> &Path {
    Path::new(path)
}

#[test]
fn read_gives_only_regular_files_within_the_limit() {
    let scratch = Scratch::with_base(&[("folder/file", "12345")]);
    let (base, tree) = (&scratch.base, Tree::open(&scratch.base).unwrap());
    symlink("folder/file", base.join("link")).unwrap();
    symlink("folder", base.join("way")).unwrap();
    fifo(base, "pipe");
    sparse(base, "huge", 1 << 40);

    assert_eq!(tree.read(at("./folder/file"), 5).unwrap().unwrap(), b"12345");
    assert_eq!(tree.read_prefix(at("huge"), 2).unwrap().unwrap(), b"\0\0");
    for absent in ["none", "none/file", "folder/file/inner"] {
        assert_eq!(tree.read(at(absent), 5).unwrap(), None);
    }
    assert_over(tree.read(at("folder/file"), 4), Limit::FileBytes);
    assert_over(tree.read(at("huge"), 1 << 30), Limit::FileBytes);
    assert_refused(tree.read(at("link"), 5), "link is a symbolic link");
    assert_refused(tree.read(at("way/file"), 5), "way is a symbolic link");
    assert_refused(tree.read_prefix(at("pipe"), 5), "pipe is a special file");
    assert_refused(tree.read(at("folder"), 5), "folder is a folder");
}

#[test]
fn paths_that_leave_the_tree_are_refused() {
    let scratch = Scratch::with_base(&[("file", "kept")]);
    let tree = Tree::open(&scratch.work).unwrap();
    assert_eq!(text(&scratch.work, "../base/file"), "kept");
    for path in [at("../base/file"), &scratch.base.join("file"), at(""), at("."), at("a\0b")] {
        assert_refused(tree.read(path, 9), "is refused");
        assert_refused(tree.write(path, b"new", false), "is refused");
        assert_refused(tree.remove(path), "is refused");
    }
    assert_eq!(text(&scratch.base, "file"), "kept");
}

#[test]
fn write_replaces_whatever_is_in_the_way() {
    let scratch = Scratch::with_base(&[("file", "old"), ("folder/inner", "old"), ("shared", "old")]);
    let (base, tree) = (&scratch.base, Tree::open(&scratch.base).unwrap());
    fifo(base, "pipe");
    fs::hard_link(base.join("shared"), base.join("hard")).unwrap();
    for path in ["file/deep/new", "folder", "pipe", "hard"] {
        tree.write(at(path), b"new", path == "folder").unwrap();
        assert_eq!(text(base, path), "new");
    }
    assert_eq!((mode(base, "folder"), mode(base, "pipe")), (0o755, 0o644));
    assert_eq!(text(base, "shared"), "old");
    tree.symlink(at("file"), at("/nowhere")).unwrap();
    assert_eq!(fs::read_link(base.join("file")).unwrap(), at("/nowhere"));
}

#[test]
fn list_is_sorted_pruned_and_bounded() {
    let scratch = Scratch::with_base(&[("b/run", "abc"), ("a", ""), ("closed/inner", "")]);
    chmod(&scratch.base, "b/run", 0o700);
    symlink("b", scratch.base.join("link")).unwrap();
    fifo(&scratch.base, "pipe");
    let tree = Tree::open(&scratch.base).unwrap();
    let enter = |path: &Path| path != at("closed");
    let entries = tree.list(&enter, 6).unwrap();
    let seen: Vec<_> =
        entries.iter().map(|e| (e.path.to_str().unwrap(), e.kind, e.size, e.executable)).collect();
    let expected = [
        ("a", Kind::File, 0, false),
        ("b", Kind::Folder, 0, false),
        ("b/run", Kind::File, 3, true),
        ("closed", Kind::Folder, 0, false),
        ("link", Kind::Link, 1, false),
        ("pipe", Kind::Special, 0, false),
    ];
    assert_eq!(seen, expected);
    assert_over(tree.list(&enter, 5), Limit::Entries);
}

#[test]
fn locked_entries_of_a_work_tree_are_usable_and_stay_locked() {
    let scratch = Scratch::with_base(&[("locked/file", "secret"), ("locked/inner/other", "")]);
    let base = &scratch.base;
    for path in ["locked/file", "locked/inner", "locked", ""] {
        chmod(base, path, 0);
    }
    let as_is = Tree::open_as_is(base).unwrap().read(at("locked/file"), 9);
    assert_eq!(as_is.is_ok(), is_root(), "{as_is:?}");

    let tree = Tree::open(base).unwrap();
    assert_eq!(tree.read(at("locked/file"), 9).unwrap().unwrap(), b"secret");
    tree.write(at("locked/new"), b"", false).unwrap();
    tree.remove(at("locked/inner")).unwrap();
    tree.remove(at("locked/never")).unwrap();
    assert_eq!(tree.list(&|_| true, 9).unwrap().len(), 3);
    for path in ["base", "base/locked", "base/locked/file"] {
        assert_eq!(mode(&scratch.root, path), 0, "{path}");
        chmod(&scratch.root, path, 0o100);
    }
    remove_tree(base).unwrap();
    assert!(!base.exists());
    remove_tree(base).unwrap();
}

#[test]
fn give_to_changes_links_but_not_their_targets() {
    let scratch = Scratch::with_base(&[("outside", "")]);
    put(&scratch.work, "folder/file", "");
    symlink("../base/outside", scratch.work.join("link")).unwrap();
    let tree = Tree::open(&scratch.work).unwrap();
    let given = tree.give_to(Owner { uid: 4242, gid: 4243 });
    if !is_root() {
        return assert!(!given.unwrap_err().blames_content());
    }
    given.unwrap();
    tree.write(at("later/file"), b"", false).unwrap();
    for path in ["", "folder", "folder/file", "link", "later", "later/file"] {
        let meta = fs::symlink_metadata(scratch.work.join(path)).unwrap();
        assert_eq!((meta.uid(), meta.gid()), (4242, 4243), "{path}");
    }
    assert_eq!(fs::metadata(scratch.base.join("outside")).unwrap().uid(), 0);
}

#[test]
fn removal_does_not_reach_into_a_mount() {
    with_small_disk(|outer| {
        put(outer, "mounted/precious", "kept");
        let error = remove_tree(outer).unwrap_err();
        assert!(matches!(&error, Error::Io { path, .. } if path.ends_with("mounted")), "{error}");
        assert_eq!(text(outer, "mounted/precious"), "kept");
        rustix::mount::unmount(outer.join("mounted"), rustix::mount::UnmountFlags::empty()).unwrap();
        remove_tree(outer).unwrap();
    });
}
