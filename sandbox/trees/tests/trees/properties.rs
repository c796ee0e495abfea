//! Any change to a tree survives the trip through a patch, and no patch can cause a panic.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use examroom_trees::{FreezeOptions, Patch, Tree, remove_tree};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::support::*;

/// Few enough to collide, so that files, links and folders take each other's places.
const NAMES: &[&[u8]] = &[
    b"a",
    b"b",
    b"a.txt",
    b"a b",
    b"end ",
    b"-",
    b"q\"\\",
    b"tab\tline\n",
    b"\xff\xc3\xa9",
    b"\x1b[m\r",
    b"dev",
];
const LINES: &[&[u8]] = &[
    b"one\n",
    b"two\n",
    b"three\n",
    b"\n",
    b"crlf\r\n",
    b"bare\r",
    b"unfinished",
    b" \t\n",
    b"-- a/x\n",
    b"++ b/x\n",
    b"@@ -1 +1 @@\n",
    b"\\ No newline at end of file\n",
    b"diff --git a/x b/x\n",
    b"\xfe\xff\n",
];

#[derive(Clone, Debug)]
enum Step {
    Put(PathBuf, Node),
    Replace(Index, Node),
    Nest(Index, Node),
    Delete(Index),
    Rename(Index, PathBuf),
    Duplicate(Index, PathBuf),
    FlipMode(Index),
    Splice(Index, Vec<(Index, usize, Vec<u8>)>),
}

pub(crate) fn config(cases: u32) -> ProptestConfig {
    // PROPTEST_CASES asks for a longer run.
    let cases = std::env::var("PROPTEST_CASES").map_or(cases, |cases| cases.parse().unwrap());
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

fn path() -> impl Strategy<Value = PathBuf> {
    vec(select(NAMES), 1..4).prop_map(|names| OsString::from_vec(names.join(&b'/')).into())
}

fn lines(max: usize) -> impl Strategy<Value = Vec<u8>> {
    vec(select(LINES), 0..max).prop_map(|lines| lines.concat())
}

pub(crate) fn node() -> impl Strategy<Value = Node> {
    let binary = vec(any::<u8>(), 0..400).prop_map(|bytes| [&b"\0"[..], &bytes].concat());
    let contents = prop_oneof![4 => lines(60), 2 => lines(3), 2 => binary];
    prop_oneof![
        5 => (contents, any::<bool>()).prop_map(|(contents, executable)| Node::File { contents, executable }),
        1 => vec(select([NAMES, &[b"..", b"/nowhere"]].concat()), 1..3).prop_map(|names| Node::Link(names.join(&b'/'))),
    ]
}

fn step() -> impl Strategy<Value = Step> {
    let index = any::<Index>;
    prop_oneof![
        2 => (path(), node()).prop_map(|(path, node)| Step::Put(path, node)),
        2 => (index(), node()).prop_map(|(which, node)| Step::Replace(which, node)),
        1 => (index(), node()).prop_map(|(which, node)| Step::Nest(which, node)),
        1 => index().prop_map(Step::Delete),
        2 => (index(), path()).prop_map(|(which, to)| Step::Rename(which, to)),
        1 => (index(), path()).prop_map(|(which, to)| Step::Duplicate(which, to)),
        1 => index().prop_map(Step::FlipMode),
        5 => (index(), vec((index(), 0..12usize, lines(3)), 1..4)).prop_map(|(which, cuts)| Step::Splice(which, cuts)),
    ]
}

pub(crate) fn insert(nodes: &mut Nodes, path: PathBuf, node: Node) {
    nodes.retain(|other, _| !other.starts_with(&path) && !path.starts_with(other));
    nodes.insert(path, node);
}

fn take_step(nodes: &mut Nodes, step: Step) {
    let which = match &step {
        Step::Put(path, node) => return insert(nodes, path.clone(), node.clone()),
        _ if nodes.is_empty() => return,
        Step::Replace(which, _) | Step::Nest(which, _) | Step::Splice(which, _) => which,
        Step::Delete(which) | Step::FlipMode(which) | Step::Rename(which, _) | Step::Duplicate(which, _) => {
            which
        }
    };
    let path = nodes.keys().nth(which.index(nodes.len())).unwrap().clone();
    let mut node = nodes.remove(&path).unwrap();
    match (step, &mut node) {
        (Step::Delete(_), _) => return,
        (Step::Replace(_, new), _) => node = new,
        (Step::Nest(_, inner), _) => return insert(nodes, path.join("inner"), inner),
        (Step::Rename(_, to), _) => return insert(nodes, to, node),
        (Step::Duplicate(_, to), _) => insert(nodes, to, node.clone()),
        (Step::FlipMode(_), Node::File { executable, .. }) => *executable ^= true,
        (Step::Splice(_, cuts), Node::File { contents, .. }) => {
            for (at, length, new) in cuts {
                let start = at.index(contents.len() + 1);
                contents.splice(start..contents.len().min(start + length), new);
            }
        }
        _ => {}
    }
    insert(nodes, path, node);
}

fn change() -> impl Strategy<Value = (Nodes, Nodes)> {
    (vec((path(), node()), 0..10), vec(step(), 0..12)).prop_map(|(entries, steps)| {
        let mut before = Nodes::new();
        entries.into_iter().for_each(|(path, node)| insert(&mut before, path, node));
        let mut after = before.clone();
        steps.into_iter().for_each(|step| take_step(&mut after, step));
        (before, after)
    })
}

/// Makes `base` hold `before`, and turns a copy of it into `after`, touching only what differs.
fn stage(before: &Nodes, after: &Nodes) -> (Scratch, examroom_trees::Snapshot) {
    let scratch = Scratch::new();
    build(&scratch.base, before);
    let snapshot = scratch.copy();
    let differing = |a: &Nodes, b: &Nodes| -> Nodes {
        a.clone().into_iter().filter(|(path, node)| b.get(path) != Some(node)).collect()
    };
    for path in differing(before, after).keys().chain(differing(after, before).keys()) {
        remove_tree(&scratch.work.join(path)).unwrap();
    }
    build(&scratch.work, &differing(after, before));
    (scratch, snapshot)
}

fn fresh(scratch: &Scratch, name: &str, nodes: &Nodes) -> PathBuf {
    let folder = scratch.root.join(name);
    std::fs::create_dir(&folder).unwrap();
    build(&folder, nodes);
    folder
}

proptest! {
    #![proptest_config(config(200))]

    #[test]
    fn freeze_then_apply_reproduces_any_change((before, after) in change()) {
        let (scratch, snapshot) = stage(&before, &after);
        let (frozen, patch) = scratch.freeze(&FreezeOptions::default());
        let with_snapshot = FreezeOptions { snapshot: Some(&snapshot), ..FreezeOptions::default() };
        prop_assert_eq!(&scratch.freeze(&with_snapshot).0, &frozen);
        prop_assert_eq!((patch.sha256(), patch.as_bytes().len() as u64), (frozen.sha256, frozen.bytes));
        prop_assert_eq!(patch.changes().count() as u64, frozen.files);
        prop_assert_eq!(patch.is_empty(), before == after);

        let by_git = fresh(&scratch, "by-git", &before);
        // Git cannot make a folder in place of a link that loops, not even from a patch of its own.
        let loops = |path: &PathBuf| {
            let error = by_git.join(path).symlink_metadata().err();
            error.is_some_and(|error| error.raw_os_error() == Some(rustix::io::Errno::LOOP.raw_os_error()))
        };
        if !after.keys().any(loops) {
            scratch.git_apply(&by_git, &patch, &["--allow-empty"]);
            prop_assert_eq!(&nodes(&by_git), &after);
        }
        patch.apply(&Tree::open(&scratch.base).unwrap()).unwrap();
        prop_assert_eq!(&nodes(&scratch.base), &after);
    }

    #[test]
    fn a_damaged_patch_is_refused_or_applied_whole(
        (before, after) in change(),
        rounds in vec(vec((any::<Index>(), 0..40usize, noise()), 1..4), 12),
    ) {
        let (scratch, _) = stage(&before, &after);
        let original = scratch.freeze(&FreezeOptions::default()).1;
        let tree = Tree::open(&scratch.base).unwrap();
        let mut current = before;
        for cuts in rounds {
            let mut bytes = original.as_bytes().to_vec();
            for (at, length, new) in cuts {
                let start = at.index(bytes.len() + 1);
                bytes.splice(start..bytes.len().min(start + length * (length % 2)), new);
            }
            match Patch::parse(bytes).and_then(|patch| patch.apply(&tree)) {
                Ok(()) => current = nodes(&scratch.base),
                Err(error) => {
                    prop_assert!(error.blames_content(), "{}", error);
                    prop_assert!(!error.to_string().contains(char::is_control), "{:?}", error);
                    prop_assert_eq!(&nodes(&scratch.base), &current);
                }
            }
        }
    }
}

fn noise() -> impl Strategy<Value = Vec<u8>> {
    let fragments: &[&str] = &[
        "\n",
        "\"",
        "\\",
        "0",
        "9",
        "18446744073709551615",
        "/../",
        "\n@@ -0,0 +0,0 @@\n",
        "\nrename from a\n",
        "\nrename to b\n",
        "\ndelta 1\n",
        "\nnew file mode 120000\n",
        "\n\\ \n",
        "\n--- \n+++ \n",
    ];
    prop_oneof![vec(any::<u8>(), 0..3), select(fragments).prop_map(|text| text.as_bytes().to_vec())]
}

proptest! {
    #![proptest_config(config(60))]

    #[test]
    fn a_first_commit_is_the_one_that_git_makes((_, nodes) in change(), seed: u64, length in 0..200_000u64) {
        let scratch = Scratch::new();
        let large: Vec<_> = (0..length).map(|n| (n.wrapping_mul(seed) >> (n % 57)) as u8).collect();
        let [ours, gits] = ["ours", "gits"].map(|name| fresh(&scratch, name, &nodes));
        for folder in [&ours, &gits] {
            ["large", "large.copy"].iter().for_each(|name| std::fs::write(folder.join(name), &large).unwrap());
        }
        examroom_trees::commit_tree(&ours, &[], &false.into()).unwrap();
        commit_all(&gits, "first");
        let top = |folder: &PathBuf| git(folder, &["rev-parse", "HEAD^{tree}"]);
        prop_assert_eq!(top(&ours), top(&gits));
        git(&ours, &["fsck", "--full", "--strict"]);
        prop_assert_eq!(git(&ours, &["status", "--porcelain"]), b"");
    }

    #[test]
    fn patches_made_by_git_apply((before, after) in change()) {
        let (scratch, _) = stage(&before, &after);
        let [git_folder, work_tree] =
            [("git-dir", scratch.base.join(".git")), ("work-tree", scratch.work.clone())]
                .map(|(flag, path)| format!("--{flag}={}", path.display()));
        commit_all(&scratch.base, "before");
        git(&scratch.work, &[&git_folder, &work_tree, "add", "-A"]);
        let styles: [&[&str]; 3] = [&["-M"], &["-C", "--find-copies-harder", "-U1"], &["--no-renames", "--no-prefix"]];
        for (number, flags) in styles.into_iter().enumerate() {
            let patch = git(&scratch.base, &[&["diff", "--cached", "--binary"], flags].concat());
            let folder = fresh(&scratch, &number.to_string(), &before);
            let applied = apply(&patch, &folder);
            prop_assert!(applied.is_ok(), "{:?} for\n{}", applied, String::from_utf8_lossy(&patch));
            prop_assert_eq!(&nodes(&folder), &after);
        }
    }
}
