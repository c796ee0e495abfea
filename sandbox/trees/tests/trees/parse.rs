//! The kinds of text that `Patch::parse` takes and refuses.

use std::fs;
use std::process::Command;

use examroom_trees::{FreezeOptions, Limit, Patch};

use crate::support::*;

fn parse(text: impl AsRef<[u8]>) -> Result<Patch, examroom_trees::Error> {
    Patch::parse(text.as_ref().to_vec())
}

/// Bytes that do not compress, so that git prefers a delta.
fn noise(length: u32) -> Vec<u8> {
    let next = |state: &u32| Some(state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223));
    std::iter::successors(Some(0), next).take(length as usize).map(|state| (state >> 24) as u8).collect()
}

#[test]
fn an_empty_file_is_an_empty_patch_and_a_missing_one_blames_the_host() {
    let scratch = Scratch::with_base(&[("empty", "")]);
    let patch = Patch::read(&scratch.base.join("empty")).unwrap();
    assert!(patch.is_empty());
    assert_eq!(patch.sha256(), "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
    assert!(!Patch::read(&scratch.base.join("missing")).unwrap_err().blames_content());
    sparse(&scratch.base, "huge", 1 << 40);
    assert_over(Patch::read(&scratch.base.join("huge")), Limit::PatchBytes);
}

#[test]
fn broken_patches_say_where_and_why() {
    let labels = "--- a/f\n+++ b/f\n";
    let title = "diff --git a/f b/f\n";
    for (text, words) in [
        ("just some words\n".to_owned(), "line 1: this is not a patch"),
        (format!("{labels}@@ -1,2 +1,2 @@\n-a\n+b\n"), "line 6: the patch ends inside a hunk"),
        (format!("{labels}@@ -1 +1 @@\n-a\n+cut sho"), "line 5: the patch ends inside a hunk"),
        (format!("{labels}@@ -1,2 +1,2 @@\n-a\n+b\nprose\n"), "line 6: the hunk has fewer lines"),
        (format!("{labels}@@ -1 +1 @@\n-a\n+b\n+c\n"), "line 6: the hunk has more lines"),
        (format!("{labels}@@ -x +1 @@\n"), "line 3: a bad hunk header"),
        ("@@ -1 +1 @@\n-a\n+b\n".to_owned(), "line 1: a hunk with no `---`"),
        (title.to_owned(), "a header with no change"),
        (format!("{title}new file mode 100644\nindex 0000000..1234567\n"), "no hunk follows"),
        (format!("{title}new file mode 160000\n"), "line 2: a submodule"),
        (format!("{title}rename from f\nrename to g\n{labels}"), "contradicts"),
        (format!("{title}rename from f\n"), "both `from` and `to`"),
        (format!("{title}--- a/f\n+++ b/other\n@@ -1 +1 @@\n-a\n+b\n"), "names different files"),
        (format!("{title}index 1234567..89abcde\nBinary files a/f and b/f differ\n"), "git diff --binary"),
        (
            format!("{title}index 1234567..89abcde\nGIT binary patch\nliteral 1\nA?\n\n"),
            "line 5: damaged binary",
        ),
        ("diff --cc f\n".to_owned(), "combined diff"),
    ] {
        assert_refused(parse(text), words);
    }
}

#[test]
fn a_mailed_series_applies_commit_by_commit() {
    let numbers: String = (1..=30).map(|number| format!("{number}\n")).collect();
    let scratch = Scratch::with_base(&[("first", &numbers)]);
    scratch.copy();
    let work = &scratch.work;
    commit_all(work, "base");
    put_all(work, &[("first", &numbers.replace("15", "x")), ("passing", "by\n")]);
    commit_all(work, "Edit\n\nOnly in tests: a line like diff's.\n--- and one like a header");
    git(work, &["mv", "first", "second name"]);
    git(work, &["rm", "-q", "passing"]);
    put(work, "second name", numbers.replace("15", "y"));
    commit_all(work, "Rename");
    let series = git(work, &["format-patch", "--stdout", "-M", "HEAD~2"]);
    assert_eq!(changes(&parse(&series).unwrap()), ["Deleted first", "Added second name"]);
    apply(series, &scratch.base).unwrap();
    assert_eq!(nodes(&scratch.base), nodes(work));
}

#[test]
fn binary_deltas_apply_only_to_their_own_contents() {
    for format in ["sha1", "sha256"] {
        let scratch = Scratch::new();
        let old = noise(200_000);
        put(&scratch.base, "blob", &old);
        put(&scratch.base, "gone", "\0");
        scratch.copy();
        git(&scratch.work, &["init", "-q", &format!("--object-format={format}")]);
        commit_all(&scratch.work, "base");
        put(&scratch.work, "blob", [&old[..150_000], b"inserted", &old[150_100..]].concat());
        fs::remove_file(scratch.work.join("gone")).unwrap();
        let delta = git(&scratch.work, &["diff", "--binary", "blob"]);
        assert!(String::from_utf8_lossy(&delta).contains("\ndelta "));
        apply([delta.clone(), git(&scratch.work, &["diff", "--", "gone"])].concat(), &scratch.base).unwrap();
        assert_eq!(nodes(&scratch.base), nodes(&scratch.work));
        assert_refused(apply(delta, &scratch.base), "blob: its contents are not those");
    }
}

#[test]
fn inflated_sizes_are_bounded_and_checked() {
    let scratch = Scratch::new();
    put(&scratch.work, "zeros", [0; 5000]);
    let honest = String::from_utf8(scratch.freeze(&FreezeOptions::default()).1.as_bytes().to_vec()).unwrap();
    let stating = |size: &str| parse(honest.replace("literal 5000", &format!("literal {size}")));
    stating("5000").unwrap();
    assert_refused(stating("10"), "not of its stated size");
    assert_refused(stating("5001"), "not of its stated size");
    assert_over(stating("1099511627776"), Limit::FileBytes);
}

#[test]
fn too_many_files_are_refused() {
    let files =
        |count| (0..count).map(|n| format!("diff --git {n} {n}\nnew mode 100755\n")).collect::<String>();
    parse(files(50_000)).unwrap();
    assert_over(parse(files(50_001)), Limit::ChangedFiles);
}

#[test]
fn recursive_diffs_apply_unless_they_leave_something_out() {
    let scratch = Scratch::with_base(&[("sub/a name", "one\n\ntwo"), ("gone", "old\n")]);
    put_all(&scratch.work, &[("sub/a name", "one\n\nthree\n"), ("new/file", "new\n")]);
    let diff = |flags: &str, zone: &str| {
        let mut diff = Command::new("diff");
        diff.args([flags, "base", "work"]).envs([("LC_ALL", "C"), ("TZ", zone)]).current_dir(&scratch.root);
        diff.output().expect("this test needs diff").stdout
    };
    assert_refused(parse(diff("-ru", "UTC")), "diff -ruN");
    let expected = ["Deleted gone", "Added new/file", "Modified sub/a name"];
    assert_eq!(changes(&parse(diff("-ruN", "WEST+8")).unwrap()), expected);
    apply(diff("-ruN", "UTC"), &scratch.base).unwrap();
    assert_eq!(nodes(&scratch.base), nodes(&scratch.work));

    put(&scratch.work, "new/file", "newer\n");
    apply(diff("-ru", "UTC"), &scratch.base).unwrap();
    assert_eq!(nodes(&scratch.base), nodes(&scratch.work));
}
