//! Patches: one that parses names only safe paths, and is applied whole or not at all.

#![no_main]

use std::path::{Component, Path};

use examroom_sandbox::trees::{Patch, Tree};

const BASE: [(&str, &[u8]); 2] = [("a", b"one\ntwo\nthree\n"), ("d/b", b"\0\x01binary")];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(patch) = Patch::parse(bytes.to_vec()) else { return };
    for (path, _) in patch.changes() {
        let is_safe = |part| matches!(part, Component::Normal(name) if !name.eq_ignore_ascii_case(".git"));
        assert!(path.components().all(is_safe), "{path:?}");
    }
    // With no link made, even a fault in applying stays inside the scratch folder.
    let is_link_mode = |mode: &[u8]| mode.starts_with(b"12") && mode.iter().all(u8::is_ascii_digit);
    if patch.is_empty() || bytes.windows(6).any(is_link_mode) {
        return;
    }
    let scratch = tempfile::tempdir().unwrap();
    let tree = Tree::open(scratch.path()).unwrap();
    BASE.iter().for_each(|(path, contents)| tree.write(Path::new(path), contents, false).unwrap());
    let before = tree.list(&|_| true, 10).unwrap();
    if patch.apply(&tree).is_err() {
        assert_eq!(tree.list(&|_| true, 10).unwrap(), before);
        for (path, contents) in BASE {
            assert_eq!(tree.read(Path::new(path), 100).unwrap().as_deref(), Some(contents));
        }
    }
});
