//! Which files of a fix are its solution, and which are tests.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use examroom_suite::trees::{Entry, Kind, Tree};
use examroom_suite::{Fault, Revisions, printable};

const MAX_ENTRIES: usize = 1_000_000;
const TEST_FOLDERS: [&str; 9] =
    ["test", "tests", "spec", "specs", "testdata", "e2e", "__tests__", "__mocks__", "__snapshots__"];
/// The first or last word of a test's name, in any case.
const TEST_WORDS: [&str; 3] = ["test", "tests", "conftest"];
const TEST_ENDINGS: [&str; 4] = ["Test", "Tests", ".spec", "_spec"];

pub(crate) struct Split {
    /// What the fix changes outside the tests.
    pub(crate) solution: Part,
    /// All of the tests, changed or not, so that no agent's edit to one counts.
    pub(crate) tests: Part,
    pub(crate) changed_tests: usize,
}

/// Paths to make as they are after the fix.
pub(crate) struct Part {
    pub(crate) paths: BTreeSet<PathBuf>,
    /// Those that then exist.
    pub(crate) files: Vec<Entry>,
}

impl Split {
    /// Of the operator's `tests` and `sources`, the longest that holds a path decides for it.
    pub(crate) fn of(
        revisions: &Revisions,
        command: &str,
        tests: &[PathBuf],
        sources: &[PathBuf],
    ) -> Result<Self, Fault> {
        let mut golden = Tree::open_as_is(&revisions.golden)?.list(&|_| true, MAX_ENTRIES)?;
        golden.retain(|entry| entry.kind != Kind::Folder);
        let changed = BTreeSet::from_iter(revisions.patch.changes().map(|(path, _)| path));
        let all = || changed.iter().copied().chain(golden.iter().map(|entry| entry.path.as_path()));

        let mut chosen = Vec::new();
        for (flag, paths, is_test) in [("--test-path", tests, true), ("--source-path", sources, false)] {
            for path in paths.iter().map(|path| plain(path)) {
                if !all().any(|known| known.starts_with(&path)) {
                    let path = printable(&path.to_string_lossy()).into_owned();
                    return Err(Fault::input(format_args!(
                        "{flag} {path} is in neither commit; give a path from the repository's root"
                    )));
                }
                chosen.push((path, is_test));
            }
        }
        chosen.sort();
        // A script that runs the tests is one of them, unless it may be what the fix mends.
        let words = command.split(|c: char| c.is_whitespace() || ";&|()<>'\"".contains(c));
        let named = BTreeSet::from_iter(words.map(|word| plain(word.as_ref())));
        let is_test = |path: &Path| match chosen.iter().rfind(|(chosen, _)| path.starts_with(chosen)) {
            Some((_, is_test)) => *is_test,
            None => looks_like_a_test(path) || (named.contains(path) && !changed.contains(path)),
        };

        let part = |paths: BTreeSet<PathBuf>| Part {
            files: golden.iter().filter(|entry| paths.contains(&entry.path)).cloned().collect(),
            paths,
        };
        let solution = part(changed.iter().filter(|path| !is_test(path)).map(Into::into).collect());
        if solution.paths.is_empty() {
            return Err(Fault::input(
                "the fix changes only tests, so there is nothing to solve; if some are no tests, name them \
                 with --source-path",
            ));
        }
        Ok(Self {
            changed_tests: changed.len() - solution.paths.len(),
            tests: part(all().filter(|path| is_test(path)).map(Into::into).collect()),
            solution,
        })
    }
}

fn plain(path: &Path) -> PathBuf {
    path.components().filter(|part| *part != Component::CurDir).collect()
}

fn looks_like_a_test(path: &Path) -> bool {
    let is_one_of = |names: &[&str], word: &str| names.iter().any(|name| name.eq_ignore_ascii_case(word));
    let mut folders = path.parent().into_iter().flatten();
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let words = || stem.split(['_', '-', '.']);
    folders.any(|folder| is_one_of(&TEST_FOLDERS, &folder.to_string_lossy()))
        || words().next().into_iter().chain(words().next_back()).any(|word| is_one_of(&TEST_WORDS, word))
        || TEST_ENDINGS.iter().any(|ending| stem.ends_with(ending))
}

#[cfg(test)]
mod tests {
    use super::looks_like_a_test;

    #[test]
    fn tests_are_known_by_the_usual_names() {
        let tests = "tests/data.csv src/test/java/A.java a/b_test.go test_a.py conftest.py a.test.ts a.spec.js \
                     lib/HexTest.kt run-tests.sh src/tests.rs Tests/A.swift";
        for path in tests.split(' ') {
            assert!(looks_like_a_test(path.as_ref()), "{path}");
        }
        for path in ["src/latest.py", "contest/a.c", "src/spec.rs", "attest.go", "widgets.spec"] {
            assert!(!looks_like_a_test(path.as_ref()), "{path}");
        }
    }
}
