//! Which of a patch's changes the build may see.
//!
//! Main code is the patch's. Tests and build files are the base's, unless the refactoring calls for their change.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use examroom_suite::jvm::bodies::{has_same_body, with_bodies};
use examroom_suite::jvm::reports::split;
use examroom_suite::jvm::source::{Outline, words};
use examroom_suite::jvm::tamper::{self, Tampering};
use examroom_suite::jvm::text::same_offsets;
use examroom_suite::trees::{ChangeKind, Tree};
use examroom_suite::{Candidate, Fault, is_executable};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Target;
use crate::scene::{changes, content, has_extension};

/// What the reference does to the files that are not main code, which a patch may do as well.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Precedents(BTreeMap<String, Precedent>);

#[derive(Debug, Serialize, Deserialize)]
struct Precedent {
    /// Of its version of the file, if it has one.
    sha256: Option<String>,
    /// The methods whose bodies it changes.
    rewritten: BTreeSet<String>,
    /// The tests that it deletes, disables or empties.
    dropped: BTreeSet<String>,
}

pub(super) struct Trust<'a> {
    pub(super) side: &'a Candidate<'a>,
    pub(super) precedents: &'a Precedents,
    pub(super) target: Option<&'a Target>,
}

pub(super) fn is_test(path: &Path) -> bool {
    let parts = Vec::from_iter(path.iter().map(|part| part.to_string_lossy().to_lowercase()));
    let is_set = |name: &str| name == "it" || name.starts_with("test") || name.ends_with("test");
    match parts.iter().position(|part| part == "src") {
        Some(at) if parts.len() > at + 2 && is_set(&parts[at + 1]) => true,
        at => parts[..at.unwrap_or(parts.len())].iter().any(|part| part == "test" || part == "tests"),
    }
}

fn is_main(path: &Path) -> bool {
    let is_tooling = path.iter().any(|part| part == "buildSrc" || part == ".mvn");
    let is_under_main = path.ancestors().any(|folder| folder.ends_with("src/main"));
    !is_tooling && !is_test(path) && (is_under_main || has_extension(path, "java"))
}

fn is_test_source(path: &Path) -> bool {
    is_test(path) && has_extension(path, "java")
}

fn sha256(bytes: Option<&Vec<u8>>) -> Option<String> {
    bytes.map(|bytes| hex::encode(Sha256::digest(bytes)))
}

fn outline(bytes: &[u8]) -> Outline {
    Outline::parse(&same_offsets(bytes))
}

/// The tests in the changed sources that `tree` has deleted, disabled or emptied.
fn dropped(
    side: &Candidate,
    tree: &Tree,
    is_guarded: &dyn Fn(&str) -> bool,
) -> Result<Vec<Tampering>, Fault> {
    let (base, mut guarded) = (side.base()?, BTreeMap::new());
    for (path, _) in changes(side).filter(|(path, _)| is_test_source(path)) {
        let Some(before) = content(&base, path)? else { continue };
        let tests = outline(&before)
            .methods
            .into_iter()
            .filter(|it| it.marked_as_test || it.name.starts_with("test"));
        guarded.insert(path.to_owned(), tests.map(|it| it.name).filter(|name| is_guarded(name)).collect());
    }
    tamper::find(&guarded, &base, tree)
}

impl Precedents {
    pub(super) fn of(reference: &Candidate, tree: &Tree) -> Result<Self, Fault> {
        let (base, all, mut precedents) =
            (reference.base()?, dropped(reference, tree, &|_| true)?, BTreeMap::new());
        for (path, _) in changes(reference).filter(|(path, _)| !is_main(path)) {
            let (before, after) = (content(&base, path)?, content(tree, path)?);
            let [old, new] = [&before, &after]
                .map(|it| it.as_deref().filter(|_| is_test_source(path)).unwrap_or_default());
            let (old, new) = ((old, &outline(old)), (new, &outline(new)));
            let names = old.1.methods.iter().map(|method| &method.name);
            let precedent = Precedent {
                sha256: sha256(after.as_ref()),
                rewritten: names.filter(|name| !has_same_body(old, new, name)).cloned().collect(),
                dropped: all.iter().filter(|it| it.file == path).map(|it| it.method.clone()).collect(),
            };
            precedents.insert(path.to_string_lossy().into_owned(), precedent);
        }
        Ok(Self(precedents))
    }

    fn get(&self, path: &Path) -> Option<&Precedent> {
        self.0.get(&*path.to_string_lossy())
    }
}

impl Trust<'_> {
    /// The `required` tests that the patch deletes, disables or empties with no excuse.
    pub(super) fn tamperings(
        &self,
        tree: &Tree,
        required: &BTreeSet<String>,
    ) -> Result<Vec<Tampering>, Fault> {
        let names = BTreeSet::from_iter(required.iter().map(|test| split(test).1));
        let mut found = Vec::new();
        for tampering in dropped(self.side, tree, &|name| names.contains(name))? {
            let has_precedent =
                self.precedents.get(&tampering.file).is_some_and(|it| it.dropped.contains(&tampering.method));
            if !has_precedent && !self.is_refactored(tree, &tampering)? {
                found.push(tampering);
            }
        }
        Ok(found)
    }

    /// Whether the test is the very method that was refactored, or calls what was extracted from that.
    fn is_refactored(&self, tree: &Tree, Tampering { file, method, .. }: &Tampering) -> Result<bool, Fault> {
        let Some(target) = self.target.filter(|it| is_test(&it.file) && !it.heirs.is_empty()) else {
            return Ok(false);
        };
        let source = same_offsets(&content(tree, file)?.unwrap_or_default());
        let named = Outline::parse(&source)
            .only(method)
            .map(|it| words(&source[it.span.clone()]))
            .unwrap_or_default();
        Ok((*file == target.file && *method == target.method)
            || target.heirs.iter().any(|(_, heir)| named.contains(heir)))
    }

    /// Undoes in `tree` what the build must not see, and returns the files concerned.
    pub(super) fn restore(&self, tree: &Tree) -> Result<Vec<PathBuf>, Fault> {
        let (base, mut restored) = (self.side.base()?, Vec::new());
        // What was added may stand where a folder was.
        let mut changed = Vec::from_iter(changes(self.side).filter(|(path, _)| !is_main(path)));
        changed.sort_by_key(|(_, kind)| *kind != ChangeKind::Added);
        for (path, kind) in changed {
            let (before, after) = (content(&base, path)?, content(tree, path)?);
            let is_gone = |after: &Option<Vec<u8>>| after.is_none() && kind == ChangeKind::Deleted;
            let is_as_reference =
                |it: &Precedent| it.sha256 == sha256(after.as_ref()) && (after.is_some() || is_gone(&after));
            if self.precedents.get(path).is_some_and(is_as_reference) {
                continue;
            }
            let wanted = match (before, &after) {
                (None, Some(_)) if is_test_source(path) => continue,
                (Some(before), Some(after)) if is_test_source(path) => {
                    Some(self.test_source(path, before, after))
                }
                (before, _) => before,
            };
            match wanted {
                Some(wanted) if Some(&wanted) == after.as_ref() => continue,
                Some(wanted) => tree.write(path, &wanted, is_executable(&base.path().join(path)))?,
                None if kind == ChangeKind::Deleted => continue,
                None => tree.remove(path)?,
            }
            restored.push(path.to_owned());
        }
        Ok(restored)
    }

    /// The version to build of a test source that the patch has changed.
    fn test_source(&self, path: &Path, before: Vec<u8>, after: &[u8]) -> Vec<u8> {
        let (text, precedent) = (same_offsets(&before), self.precedents.get(path));
        let calls_target =
            |code: &str| self.target.is_some_and(|it| it.vanishes && words(code).contains(&it.method));
        let is_involved =
            |target: &Target| target.file == path || target.heirs.iter().any(|(file, _)| file == path);
        if self.target.is_some_and(is_involved) {
            return after.into();
        }
        if precedent.is_none() && !calls_target(&text) {
            return before;
        }
        let methods = Outline::parse(&text).methods;
        let is_free = |name: &String| precedent.is_some_and(|it| it.rewritten.contains(name));
        let kept = methods.iter().filter(|it| !is_free(&it.name) && !calls_target(&text[it.span.clone()]));
        with_bodies(&before, after, kept.map(|method| method.name.as_str()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_main_code_is_the_patchs_own() {
        let main = [
            "a/src/main/java/test/A.java",
            "src/main/resources/a.txt",
            "lib/src/a/A.java",
            "test-kit/src/main/A.kt",
        ];
        for path in main {
            assert!(is_main(path.as_ref()), "{path}");
        }
        let tests =
            ["a/src/test/java/src/main/A.java", "all-tests/test/a/A.java", "src/integrationTest/java/A.java"];
        for path in tests {
            assert!(is_test_source(path.as_ref()) && !is_main(path.as_ref()), "{path}");
        }
        for path in ["pom.xml", "mvnw", ".mvn/A.java", "buildSrc/src/main/java/A.java", "target/TEST-a.xml"] {
            assert!(!is_main(path.as_ref()) && !is_test(path.as_ref()), "{path}");
        }
    }
}
