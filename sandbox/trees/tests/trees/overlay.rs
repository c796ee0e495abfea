//! A real overlay, in a mount namespace of the test's own.

use std::fs;
use std::path::{Path, PathBuf};

use examroom_trees::{
    CopyOptions, FreezeOptions, Frozen, Marks, Overlay, Owner, Patch, Snapshot, Tree, remove_tree,
};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::TestRunner;
use rustix::mount::{MountFlags, UnmountFlags, mount, unmount};

use crate::properties::{config, insert, node};
use crate::support::*;

#[derive(Clone, Debug)]
enum Act {
    Put(PathBuf, Node),
    Remove(Index),
    Rename(Index, PathBuf),
    /// Opens for writing, which copies a file up unchanged.
    Touch(Index),
    Append(Index),
}

/// `scratch.work` is the merged view.
struct Mounted {
    scratch: Scratch,
    overlay: Overlay,
    snapshot: Option<Snapshot>,
}

impl Mounted {
    fn new(marks: Marks, base: &Nodes) -> Mounted {
        let scratch = Scratch::new();
        build(&scratch.base, base);
        let overlay = Overlay { lower: scratch.base.clone(), upper: scratch.root.join("upper"), marks };
        fs::create_dir(&overlay.upper).unwrap();
        let mut mounted = Mounted { scratch, overlay, snapshot: None };
        mounted.mount();
        mounted
    }

    fn mount(&mut self) {
        let snapshot =
            self.overlay.prepare(Owner { uid: 0, gid: 0 }, &CopyOptions::default(), self.snapshot.take());
        self.snapshot = Some(snapshot.unwrap());
        let work = self.scratch.root.join("kernel");
        remove_tree(&work).unwrap();
        fs::create_dir(&work).unwrap();
        let renames = if self.overlay.marks == Marks::Trusted { "redirect_dir=on" } else { "userxattr" };
        let [lower, upper, work] =
            [&self.overlay.lower, &self.overlay.upper, &work].map(|path| path.display());
        let options = format!(
            "lowerdir={lower},upperdir={upper},workdir={work},volatile,index=off,metacopy=off,{renames}"
        );
        let options = std::ffi::CString::new(options).unwrap();
        mount("overlay", &self.scratch.work, "overlay", MountFlags::empty(), options.as_c_str()).unwrap();
    }

    fn merged(&self) -> Tree {
        Tree::open(&self.scratch.work).unwrap()
    }

    fn act(&self, act: Act) {
        let (merged, root) = (self.merged(), &self.scratch.work);
        let entries = merged.list(&|_| true, 10_000).unwrap();
        let pick = |which: Index| entries.get(which.index(entries.len().max(1))).map(|entry| &entry.path);
        let open = |which, bytes: &[u8]| {
            if let Some(path) =
                pick(which).map(|path| root.join(path)).filter(|it| it.is_file() && !it.is_symlink())
            {
                std::io::Write::write_all(&mut fs::File::options().append(true).open(path).unwrap(), bytes)
                    .unwrap();
            }
        };
        match act {
            Act::Put(path, Node::File { contents, executable }) => {
                merged.write(&path, &contents, executable).unwrap()
            }
            Act::Put(path, Node::Link(_)) => merged.symlink(&path, "/nowhere".as_ref()).unwrap(),
            Act::Remove(which) => pick(which).into_iter().for_each(|path| merged.remove(path).unwrap()),
            Act::Touch(which) => open(which, b""),
            Act::Append(which) => open(which, b"more\n"),
            Act::Rename(which, to) => {
                let Some(from) = pick(which).filter(|from| !to.starts_with(from) && !from.starts_with(&to))
                else {
                    return;
                };
                merged.write(&to, b"", false).and_then(|()| merged.remove(&to)).unwrap();
                if self.overlay.marks == Marks::User {
                    let before = nodes(root);
                    self.overlay.make_movable(&merged, from).unwrap();
                    assert_eq!(nodes(root), before);
                }
                fs::rename(root.join(from), root.join(to)).unwrap();
            }
        }
    }

    fn freeze(&self) -> (Frozen, Patch) {
        let (options, mut bytes) =
            (FreezeOptions { snapshot: self.snapshot.as_ref(), ..Default::default() }, Vec::new());
        let frozen = self.overlay.freeze(&self.merged(), &options, &mut bytes).unwrap();
        (frozen, Patch::parse(bytes).unwrap())
    }

    /// Puts the overlay away, applies its patch to the base, and goes on.
    fn apply_and_resume(&mut self, patch: &Patch) {
        self.overlay.detach_renamed(|| Tree::open(&self.scratch.work)).unwrap();
        unmount(&self.scratch.work, UnmountFlags::empty()).unwrap();
        let base = Tree::open(&self.scratch.base).unwrap();
        patch.apply(&base).unwrap();
        self.mount();
        let merged = self.merged();
        self.snapshot
            .as_mut()
            .unwrap()
            .catch_up(&base, &merged, patch.changes().map(|(path, _)| path))
            .unwrap();
    }
}

impl Drop for Mounted {
    fn drop(&mut self) {
        let _ = unmount(&self.scratch.work, UnmountFlags::DETACH);
    }
}

/// Few names, so that most folders have several entries.
fn path() -> impl Strategy<Value = PathBuf> {
    vec(select(&["a", "b", "c d"][..]), 1..5).prop_map(|names| names.join("/").into())
}

fn act() -> impl Strategy<Value = Act> {
    let index = any::<Index>;
    prop_oneof![
        2 => (path(), node()).prop_map(|(path, node)| Act::Put(path, node)),
        1 => index().prop_map(Act::Remove),
        3 => (index(), path()).prop_map(|(which, to)| Act::Rename(which, to)),
        1 => index().prop_map(Act::Touch),
        1 => index().prop_map(Act::Append),
    ]
}

fn check(marks: Marks) {
    let inputs = (vec((path(), node()), 0..24), vec(vec(act(), 0..8), 3));
    let run = TestRunner::new(config(40)).run(&inputs, |(entries, rounds)| {
        let mut base = Nodes::new();
        entries.into_iter().for_each(|(path, node)| insert(&mut base, path, node));
        let mut mounted = Mounted::new(marks, &base);
        let work: &Path = &mounted.scratch.work.clone();
        for acts in rounds {
            acts.into_iter().for_each(|act| mounted.act(act));
            let (expected, (frozen, patch)) = (nodes(work), mounted.freeze());
            prop_assert_eq!(&frozen, &mounted.scratch.freeze(&FreezeOptions::default()).0);
            mounted.apply_and_resume(&patch);
            prop_assert_eq!(&nodes(&mounted.scratch.base), &expected);
            prop_assert_eq!(&nodes(work), &expected);
        }
        Ok(())
    });
    run.unwrap();
}

#[test]
fn a_freeze_pruned_by_the_upper_layer_equals_a_full_comparison() {
    in_mount_namespace(|is_real_root| {
        check(Marks::User);
        // Nobody else can mount an overlay that records renames.
        if is_real_root {
            check(Marks::Trusted);
        }
    });
}
