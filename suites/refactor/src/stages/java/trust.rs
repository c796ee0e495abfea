//! Which of a patch's changes the build may see.
//!
//! Main code is the patch's. Tests and build files are the base's, unless the refactoring calls for their change.

use std::path::{Path, PathBuf};

use examroom_suite::jvm::bodies::with_bodies;
use examroom_suite::jvm::source::{Method, Outline, words};
use examroom_suite::jvm::text::same_offsets;
use examroom_suite::trees::{ChangeKind, Tree};
use examroom_suite::{Candidate, Fault, is_executable};

use super::Target;
use super::paths::{is_main, is_test, is_test_source};
use super::precedent::{Precedents, sha256};
use super::tampering::is_test_method;
use crate::scene::{MAX_FILE_BYTES, changes, content, has_extension};

pub(super) struct Trust<'a> {
    pub(super) side: &'a Candidate<'a>,
    pub(super) precedents: &'a Precedents,
    pub(super) target: Option<&'a Target>,
}

impl Trust<'_> {
    /// Undoes in `tree` what the build must not see, and returns the files concerned.
    pub(super) fn restore(&self, tree: &Tree) -> Result<Vec<PathBuf>, Fault> {
        let (base, mut restored) = (self.side.base()?, Vec::new());
        // What was added may stand where a folder was.
        let mut changed = Vec::from_iter(changes(self.side).filter(|(path, _)| !is_main(path)));
        changed.sort_by_key(|(_, kind)| *kind != ChangeKind::Added);
        for (path, kind) in changed {
            let (before, after) = (content(&base, path)?, content(tree, path)?);
            let is_readable = after.is_some() || kind == ChangeKind::Deleted;
            if is_readable
                && self.precedents.of_file(path).is_some_and(|it| it.sha256 == sha256(after.as_deref()))
            {
                continue;
            }
            let is_other_language =
                is_test(path) && ["kt", "groovy", "scala"].iter().any(|it| has_extension(path, it));
            let wanted = match (before, &after) {
                (None, Some(_)) if is_test_source(path) => continue,
                (Some(before), Some(after)) if is_test_source(path) => {
                    Some(self.test_source(path, before, after))
                }
                (Some(before), Some(_)) if is_other_language && self.calls_target(&same_offsets(&before)) => {
                    continue;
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

    fn calls_target(&self, code: &str) -> bool {
        self.target.is_some_and(|target| target.vanishes && words(code).contains(&target.method))
    }

    /// The version to build of a test source that the patch has changed.
    fn test_source(&self, path: &Path, before: Vec<u8>, after: &[u8]) -> Vec<u8> {
        let (text, precedent) = (same_offsets(&before), self.precedents.of_file(path));
        let is_involved =
            |target: &Target| target.file == path || target.heirs.iter().any(|(file, _)| file == path);
        if self.target.is_some_and(is_involved) {
            return after.into();
        }
        if precedent.is_none() && !self.calls_target(&text) {
            return before;
        }
        // What only sets a test up may have to make the method's new owner.
        let is_kept = |method: &&Method| {
            let is_rewritten = precedent.is_some_and(|it| it.rewritten.contains(&method.name));
            (is_test_method(method) || method.body.checks > 0)
                && !is_rewritten
                && !self.calls_target(&text[method.span.clone()])
        };
        let methods = Outline::parse(&text).methods;
        let restored =
            with_bodies(&before, after, methods.iter().filter(is_kept).map(|method| method.name.as_str()));
        if restored.len() as u64 > MAX_FILE_BYTES { before } else { restored }
    }
}
