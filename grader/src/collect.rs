//! Copies what a room left in a log folder into the run's record.

use std::fs;
use std::path::Path;

use examroom_sandbox::trees::{Kind, Tree};

use crate::Fault;

const MAX_ENTRIES: usize = 10_000;
const MAX_BYTES: u64 = 256 << 20;
/// With the record's own folders before it, a path must still be one that can be opened and sealed.
const MAX_PATH_BYTES: usize = 2048;
/// Lists what was not copied.
const NOTICE: &str = "not-collected.txt";

/// Copies the regular files under `from` to `to`, never executable, up to 10,000 entries and 256 MiB.
///
/// The room must be stopped. Nothing that it left can make this fail.
pub fn collect(from: &Path, to: &Path) -> Result<(), Fault> {
    let source = Tree::open(from)?;
    let mut skipped = Vec::new();
    let entries = match source.list(&|_| true, MAX_ENTRIES) {
        Err(error) if error.blames_content() => {
            skipped.push(error.to_string());
            Vec::new()
        }
        other => other?,
    };
    if entries.iter().all(|entry| entry.kind == Kind::Folder) && skipped.is_empty() {
        return Ok(());
    }
    fs::create_dir_all(to).map_err(Fault::file("create", to))?;
    let target = Tree::open(to)?;
    let mut allowance = MAX_BYTES;
    for entry in entries.iter().filter(|entry| entry.kind != Kind::Folder) {
        // A collected `.git` would make the record a repository whose settings the agent chose.
        if entry.path.components().any(|part| part.as_os_str().eq_ignore_ascii_case(".git")) {
            skipped.push(format!("{:?}: git metadata", entry.path));
            continue;
        }
        if entry.path.as_os_str().len() > MAX_PATH_BYTES {
            skipped.push(format!("{:?}: the path is longer than {MAX_PATH_BYTES} bytes", entry.path));
            continue;
        }
        let copied = source.read(&entry.path, allowance).and_then(|bytes| {
            let bytes = bytes.unwrap_or_default();
            allowance -= bytes.len() as u64;
            target.write(&entry.path, &bytes, false)
        });
        match copied {
            Err(error) if error.blames_content() => skipped.push(error.to_string()),
            other => other?,
        }
    }
    if !skipped.is_empty() {
        target.write(NOTICE.as_ref(), (skipped.join("\n") + "\n").as_bytes(), false)?;
    }
    Ok(())
}
