//! Removes the bulk of a sealed run. `pruned.json` is a second signed statement, which names what went.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use examroom_grader::Fault;
use examroom_sandbox::trees::Tree;
use serde_json::{Value, json};

use super::envelope::Envelope;
use super::files::Listing;
use super::verify::MAX_SEAL_BYTES;
use super::{PublicKey, SEAL, STATEMENT_TYPE, SealKey, sha256};
use crate::RunFolder;

pub(super) const PRUNED: &str = "pruned.json";
/// It carries the format's version.
const PREDICATE_TYPE: &str = "urn:examroom:pruned:v1";
const BULK: [&str; 6] = [
    "agent/terminal.log",
    "agent/terminal.timing",
    "agent/trajectory.json",
    "agent/logs",
    "agent/outputs",
    "artifacts",
];

/// The files of an intact run that are no verdict, work, audit log or seal.
#[derive(Debug)]
pub struct Bulk {
    run: RunFolder,
    /// Each with its name in the seal.
    files: Vec<(String, PathBuf)>,
    /// Their size.
    pub bytes: u64,
}

impl RunFolder {
    /// `None` if it has none. It is an error unless `key` sealed the run as it is, since pruning vouches for it.
    pub fn bulk(&self, key: &SealKey) -> Result<Option<Bulk>, Fault> {
        let mut entries = Listing::of(self.path(), &[Self::RESCUED.into()])?.entries;
        entries.retain(|_, entry| is_bulk(&entry.path));
        if entries.is_empty() {
            return Ok(None);
        }
        if let Some(change) = self.verify(&[key.public()])?.changes.into_iter().next() {
            return Err(Fault::input(change));
        }
        let bytes = entries.values().map(|entry| entry.size).sum();
        let files = entries.into_iter().map(|(name, entry)| (name, entry.path)).collect();
        Ok(Some(Bulk { run: self.clone(), files, bytes }))
    }

    /// The sealed files that one of `trusted` has removed. `None` if there is no such statement about this seal.
    pub(super) fn pruned(&self, trusted: &[PublicKey]) -> Option<BTreeSet<String>> {
        let bytes = Tree::open_as_is(self.path()).ok()?.read(PRUNED.as_ref(), MAX_SEAL_BYTES).ok()??;
        let (payload, _) = serde_json::from_slice::<Envelope>(&bytes).ok()?.open(trusted).ok()?;
        let mut statement: Value = serde_json::from_slice(&payload).ok()?;
        let is_apt =
            statement["predicateType"] == PREDICATE_TYPE && statement["subject"] == self.subject().ok()?;
        serde_json::from_value(statement.pointer_mut("/predicate/removed")?.take()).ok().filter(|_| is_apt)
    }

    fn subject(&self) -> Result<Value, Fault> {
        let path = self.path().join(SEAL);
        let digest = File::open(&path).and_then(sha256).map_err(Fault::file("read", &path))?;
        Ok(json!([{ "name": SEAL, "digest": { "sha256": digest } }]))
    }
}

impl Bulk {
    /// How many files it has.
    pub fn files(&self) -> usize {
        self.files.len()
    }

    /// The statement is written first, so the run verifies whenever a kill comes.
    pub fn remove(self, key: &SealKey) -> Result<(), Fault> {
        let (folder, mut removed) = (self.run.path(), self.run.pruned(&[key.public()]).unwrap_or_default());
        removed.extend(self.files.iter().map(|(name, _)| name.clone()));
        let statement = json!({
            "_type": STATEMENT_TYPE,
            "subject": self.run.subject()?,
            "predicateType": PREDICATE_TYPE,
            "predicate": { "at": jiff::Timestamp::now(), "removed": removed },
        });
        let text = json!(Envelope::sign(statement.to_string().as_bytes(), key)).to_string() + "\n";
        let place = || {
            let mut draft = tempfile::NamedTempFile::new_in(folder.parent().unwrap_or(folder))?;
            draft.write_all(text.as_bytes())?;
            draft.persist(folder.join(PRUNED))?.sync_data()?;
            File::open(folder)?.sync_all()
        };
        place().map_err(Fault::file("write", &folder.join(PRUNED)))?;
        let tree = Tree::open(folder)?;
        Ok(self.files.iter().try_for_each(|(_, path)| tree.remove(path))?)
    }
}

fn is_bulk(path: &Path) -> bool {
    let path = PathBuf::from_iter(path.iter().skip(if path.starts_with("steps") { 2 } else { 0 }));
    let is_log = (path.iter().count() > 2 && !path.ends_with("patch.diff")) || RunFolder::is_stage_log(&path);
    BULK.iter().any(|part| path.starts_with(part)) || (path.starts_with("verifier") && is_log)
}
