//! `seal.json`: an in-toto statement about a run's folder, signed in a DSSE envelope.

mod envelope;
mod files;
mod key;
mod prune;
mod verify;

use std::fs;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use examroom_grader::Fault;
use examroom_proxy::{ChainHead, audit_marks};
pub(crate) use files::sha256;
pub use key::{PublicKey, SealKey};
pub use prune::Bulk;
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub use verify::Verification;

use super::RunFolder;
use super::folder::AUDIT;

pub(super) const SEAL: &str = "seal.json";
const STATEMENT_TYPE: &str = "https://in-toto.io/Statement/v1";
/// It carries the format's version.
const PREDICATE_TYPE: &str = "urn:examroom:run:v1";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Statement {
    #[serde(rename = "_type")]
    kind: String,
    subject: Vec<files::Subject>,
    predicate_type: String,
    predicate: Predicate,
}

#[derive(Serialize, Deserialize)]
struct Predicate {
    /// What the result says, for a reader who has the seal alone.
    #[serde(flatten)]
    claims: Value,
    /// None if the log lost a record.
    audit: Option<SealedLog>,
    /// The folders whose contents are not covered.
    uncovered: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct SealedLog {
    #[serde(flatten)]
    head: ChainHead,
    marks: String,
}

/// Signs all that is in `folder`. The seal appears whole or not at all.
///
/// It is not synced, since the logs that it covers are not: a power cut can spoil a seal, but not fake one.
pub(super) fn write(
    folder: &Path,
    key: &SealKey,
    claims: Value,
    head: Option<ChainHead>,
) -> Result<(), Fault> {
    let listing = files::Listing::of(folder, &[RunFolder::RESCUED.into()])?;
    let audit = head.map(|head| {
        let marks = audit_marks(&folder.join(AUDIT)).map_err(Fault::host)?;
        Ok::<_, Fault>(SealedLog { head, marks: STANDARD.encode(marks) })
    });
    let statement = Statement {
        kind: STATEMENT_TYPE.into(),
        subject: listing.subjects()?,
        predicate_type: PREDICATE_TYPE.into(),
        predicate: Predicate { claims, audit: audit.transpose()?, uncovered: listing.uncovered },
    };
    let envelope = envelope::Envelope::sign(&serde_json::to_vec(&statement).map_err(Fault::host)?, key);
    let text = serde_json::to_string(&envelope).map_err(Fault::host)? + "\n";
    let (draft, seal) = (folder.join(".draft"), folder.join(SEAL));
    let placed = fs::write(&draft, text).and_then(|()| fs::rename(&draft, &seal));
    placed.inspect_err(|_| drop(fs::remove_file(&draft))).map_err(Fault::file("write", &seal))
}
