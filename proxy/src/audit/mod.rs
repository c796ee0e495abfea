//! The audit log: one JSON record a line, each bound to the one before by its hash.

mod marks;
mod read;
mod record;
mod write;

pub use marks::{audit_marks, compare_audit};
pub use read::{AuditReader, read_audit, verify_audit};
pub use record::{Decision, Kind, Process, Record};
pub use write::AuditLog;

pub(crate) use record::clip;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// The end of a log's chain. Kept apart from the log, it shows any change to it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChainHead {
    /// How many records the log holds.
    pub records: u64,
    /// The SHA-256 of the last line without its line end; zeros for an empty log.
    pub sha256: String,
}

impl ChainHead {
    fn empty() -> ChainHead {
        ChainHead { records: 0, sha256: "0".repeat(64) }
    }

    fn advance(&mut self, line: &[u8]) {
        self.records += 1;
        self.sha256 = hex_of(&Sha256::digest(line).into());
    }
}

/// Several times quicker than `hex::encode`, which shows with two hashes for each request.
pub(crate) fn hex_of(hash: &[u8; 32]) -> String {
    let mut digits = vec![0; 64];
    let _ = hex::encode_to_slice(hash, &mut digits);
    String::from_utf8(digits).unwrap_or_default()
}
