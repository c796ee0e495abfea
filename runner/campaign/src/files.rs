//! Digests and folders.

use std::fs;
use std::path::Path;

use examroom_grader::Fault;
use serde::Serialize;
use sha2::{Digest, Sha256};

/// Of the manifest, the pins, each `inputs.json`, and what `plan` and `report` print.
pub(crate) const VERSION: u32 = 1;

pub(crate) fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// The same for any order of keys.
pub(crate) fn digest(value: &impl Serialize) -> String {
    let mut value = serde_json::to_value(value).unwrap_or_default();
    value.sort_all_objects();
    sha256(value.to_string())
}

/// The names of the folders in `parent`, if it exists.
pub(crate) fn folders(parent: &Path) -> Result<Vec<String>, Fault> {
    let entries = match fs::read_dir(parent) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(Vec::new()),
        other => {
            other.and_then(Iterator::collect::<Result<Vec<_>, _>>).map_err(Fault::file("read", parent))?
        }
    };
    let folders = entries.into_iter().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    Ok(folders.filter_map(|entry| entry.file_name().into_string().ok()).collect())
}
