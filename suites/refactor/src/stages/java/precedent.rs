//! What the reference does to the files that are not main code, which a patch may do as well.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use examroom_suite::jvm::bodies::has_same_body;
use examroom_suite::jvm::source::Outline;
use examroom_suite::jvm::text::same_offsets;
use examroom_suite::trees::Tree;
use examroom_suite::{Candidate, Fault};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::paths::{is_main, is_test_source};
use super::tampering::Inquiry;
use crate::scene::{changes, content};

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Precedents {
    files: BTreeMap<String, Precedent>,
    /// All that would count as its tampering.
    pub(super) findings: BTreeSet<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Precedent {
    /// Of its version of the file, if it has one.
    pub(super) sha256: Option<String>,
    /// The methods whose bodies it changes.
    pub(super) rewritten: BTreeSet<String>,
}

impl Precedents {
    pub(super) fn of(side: &Candidate, tree: &Tree) -> Result<Self, Fault> {
        let (base, mut files) = (side.base()?, BTreeMap::new());
        for (path, _) in changes(side).filter(|(path, _)| !is_main(path)) {
            let (before, after) = (content(&base, path)?, content(tree, path)?);
            let [old, new] = [&before, &after]
                .map(|it| it.as_deref().filter(|_| is_test_source(path)).unwrap_or_default());
            let [old_outline, new_outline] = [old, new].map(|bytes| Outline::parse(&same_offsets(bytes)));
            let names = old_outline.methods.iter().map(|method| &method.name);
            let rewritten =
                names.filter(|name| !has_same_body((old, &old_outline), (new, &new_outline), name));
            let precedent =
                Precedent { sha256: sha256(after.as_deref()), rewritten: rewritten.cloned().collect() };
            files.insert(path.to_string_lossy().into_owned(), precedent);
        }
        let inquiry = Inquiry { side, tree, target: None, is_required: &|_| true };
        Ok(Self { files, findings: &inquiry.of_patch()? | &inquiry.lost_values()? })
    }

    pub(super) fn of_file(&self, path: &Path) -> Option<&Precedent> {
        self.files.get(&*path.to_string_lossy())
    }
}

pub(super) fn sha256(bytes: Option<&[u8]>) -> Option<String> {
    bytes.map(|bytes| hex::encode(Sha256::digest(bytes)))
}
