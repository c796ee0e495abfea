//! `copy_tree`.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt, symlink};
use std::sync::atomic::AtomicBool;
use std::time::{Duration, UNIX_EPOCH};

use examroom_trees::{CopyOptions, Error, FreezeOptions, Owner, Tree, copy_tree};

use crate::support::*;

#[test]
fn modes_times_and_links_are_kept() {
    let scratch = Scratch::with_base(&[("closed/file", "text"), ("setuid", "")]);
    let (base, work) = (&scratch.base, &scratch.work);
    symlink("/nowhere", base.join("link")).unwrap();
    fifo(base, "pipe");
    for path in ["closed/file", "closed", ""] {
        File::open(base.join(path)).unwrap().set_modified(UNIX_EPOCH + Duration::new(1_000_000, 7)).unwrap();
    }
    for (path, mode) in [("closed/file", 0o440), ("closed", 0o550), ("setuid", 0o6755)] {
        chmod(base, path, mode);
    }
    scratch.copy();
    assert_eq!(nodes(work), nodes(base));
    assert_eq!(["closed/file", "closed", "setuid"].map(|path| mode(work, path)), [0o440, 0o550, 0o755]);
    for path in ["closed/file", "closed", "link", ""] {
        let [old, new] =
            [base, work].map(|root| fs::symlink_metadata(root.join(path)).unwrap().modified().unwrap());
        assert_eq!(old, new, "{path}");
    }
    assert!(!work.join("pipe").exists());
}

#[test]
fn a_big_tree_is_copied_whole_and_given_away() {
    let scratch = Scratch::new();
    for number in 0..1500 {
        put(&scratch.base, format!("{}/{}/{number}", number % 3, number % 4), number.to_string());
    }
    let own = Owner { uid: rustix::process::geteuid().as_raw(), gid: rustix::process::getegid().as_raw() };
    let owner = if is_root() { Owner { uid: 4242, gid: 4243 } } else { own };
    let options = CopyOptions { owner: Some(owner), ..CopyOptions::default() };
    let snapshot = copy_tree(&scratch.base, &scratch.work, &options).unwrap();
    assert_eq!(nodes(&scratch.work), nodes(&scratch.base));
    for path in paths(&scratch.work).iter().map(String::as_str).chain(["", "0", "0/0"]) {
        let meta = fs::metadata(scratch.work.join(path)).unwrap();
        assert_eq!(Owner { uid: meta.uid(), gid: meta.gid() }, owner, "{path}");
    }
    // Only files that the snapshot knows can be deleted, so this shows that both threads recorded theirs.
    Tree::open(&scratch.work).unwrap().remove("1".as_ref()).unwrap();
    let options = FreezeOptions { snapshot: Some(&snapshot), ..FreezeOptions::default() };
    assert_eq!(scratch.freeze(&options).0.deleted, 500);
}

#[test]
fn git_folders_are_skipped_and_hidden_paths_blanked_on_request() {
    let files =
        [(".env", "key"), (".git/HEAD", ""), ("keys/id", "key"), ("sub/.env", "open"), ("sub/.git", "")];
    let scratch = Scratch::with_base(&files);
    let blank = vec![".env".into(), "./keys/".into(), "absent".into()];
    let options = CopyOptions { skip_git: true, blank, ..CopyOptions::default() };
    let snapshot = copy_tree(&scratch.base, &scratch.work, &options).unwrap();
    assert_eq!(paths(&scratch.work), [".env", "sub/.env"]);
    assert_eq!([text(&scratch.work, ".env"), text(&scratch.work, "sub/.env")], ["", "open"]);
    assert!(scratch.work.join("keys").is_dir() && !scratch.work.join(".git").exists());

    put_all(&scratch.work, &[(".env", "guess"), ("keys/id", "guess")]);
    assert!(
        scratch.changes(&FreezeOptions { snapshot: Some(&snapshot), ..FreezeOptions::default() }).is_empty()
    );
    assert_eq!(scratch.changes(&FreezeOptions::default()), ["Modified .env", "Modified keys/id"]);

    scratch.copy();
    assert_eq!(nodes(&scratch.work), nodes(&scratch.base));
    assert!(scratch.work.join(".git/HEAD").exists());
}

#[test]
fn a_copy_inside_its_original_is_not_entered() {
    let mut scratch = Scratch::with_base(&[("file", "text")]);
    scratch.work = scratch.base.join("out/work");
    scratch.copy();
    assert_eq!(paths(&scratch.work), ["file"]);
    assert!(scratch.changes(&FreezeOptions::default()).is_empty());
    for to in [&scratch.work, &scratch.base] {
        let copied = copy_tree(&scratch.work, to, &CopyOptions::default());
        assert!(matches!(copied, Err(Error::WrongTree { .. })), "{copied:?}");
    }
}

#[test]
fn holes_are_neither_filled_nor_read() {
    let scratch = Scratch::new();
    sparse(&scratch.base, "huge", 1 << 40).write_all_at(b"middle", 1 << 39).unwrap();
    scratch.copy();
    let copy = File::options().read(true).write(true).open(scratch.work.join("huge")).unwrap();
    let (meta, mut middle) = (copy.metadata().unwrap(), [0; 6]);
    copy.read_exact_at(&mut middle, 1 << 39).unwrap();
    assert_eq!((&middle, meta.len()), (b"middle", 1 << 40));
    assert!(meta.blocks() < 10_000);
    assert!(scratch.changes(&FreezeOptions::default()).is_empty());
    copy.write_all_at(b"late", 3 << 38).unwrap();
    assert_over(scratch.try_freeze(&FreezeOptions::default()), examroom_trees::Limit::FileBytes);
}

#[test]
fn only_a_work_tree_is_unlocked_for_copying() {
    let scratch = Scratch::with_base(&[("locked/file", "text")]);
    chmod(&scratch.base, "locked/file", 0);
    chmod(&scratch.base, "locked", 0);
    let plain = copy_tree(&scratch.base, &scratch.root.join("plain"), &CopyOptions::default());
    assert_eq!(plain.is_ok(), is_root(), "{plain:?}");
    Tree::open(&scratch.base).unwrap().copy_to(&scratch.work, &CopyOptions::default()).unwrap();
    assert_eq!(Tree::open(&scratch.work).unwrap().read("locked/file".as_ref(), 9).unwrap().unwrap(), b"text");
    assert_eq!([mode(&scratch.base, "locked"), mode(&scratch.work, "locked")], [0, 0]);
}

#[test]
fn cancellation_stops_a_copy() {
    static SET: AtomicBool = AtomicBool::new(true);
    static CLEAR: AtomicBool = AtomicBool::new(false);
    let scratch = Scratch::with_base(&[("file", "")]);
    let copy = |flag| {
        copy_tree(&scratch.base, &scratch.work, &CopyOptions { cancel: Some(flag), ..CopyOptions::default() })
    };
    assert!(matches!(copy(&SET), Err(Error::Cancelled)));
    assert!(paths(&scratch.work).is_empty());
    copy(&CLEAR).unwrap();
}

#[test]
fn a_full_disk_fails_a_copy_and_blames_the_host() {
    with_small_disk(|outer| {
        for number in 0..600 {
            put(outer, format!("from/{number}"), "text");
        }
        let error =
            copy_tree(&outer.join("from"), &outer.join("mounted"), &CopyOptions::default()).unwrap_err();
        assert!(!error.blames_content() && error.to_string().contains("No space left"), "{error}");
    });
}
