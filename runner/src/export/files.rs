//! Copies a record's files as data: regular files alone, and none executable.

use std::path::{Path, PathBuf};

use examroom_grader::Fault;
use examroom_sandbox::trees::{Kind, Tree};

const PARTS: [&str; 5] = ["agent", "verifier", "artifacts", "steps", "audit.jsonl"];
const MAX_ENTRIES: usize = 200_000;
const MAX_FILE_BYTES: u64 = 256 << 20;
const MAX_BYTES: u64 = 1 << 30;
/// Lists what was not copied.
const NOTICE: &str = "not-exported.txt";

/// Copies the record in `from`, and returns the paths of what it copied.
pub(super) fn copy(from: &Path, to: &Tree) -> Result<Vec<PathBuf>, Fault> {
    let (source, mut allowance) = (Tree::open_as_is(from)?, MAX_BYTES);
    let is_part = |path: &Path| PARTS.iter().any(|part| path.starts_with(part));
    // It would make the export a repository whose settings a stranger chose.
    let is_git = |path: &Path| path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(".git"));
    let (mut copied, mut notice) = (Vec::new(), String::new());
    for entry in source.list(&|path| is_part(path) && !is_git(path), MAX_ENTRIES)? {
        let why = match entry.kind {
            _ if !is_part(&entry.path) => continue,
            _ if is_git(&entry.path) => "git metadata",
            Kind::Folder => continue,
            Kind::Link | Kind::Special => "not a regular file",
            Kind::File if entry.size > MAX_FILE_BYTES => "over 256 MiB",
            Kind::File if entry.size > allowance => "over the trial's 1 GiB",
            Kind::File => {
                allowance -= entry.size;
                to.write(&entry.path, &source.read(&entry.path, entry.size)?.unwrap_or_default(), false)?;
                copied.push(entry.path);
                continue;
            }
        };
        notice += &format!("{:?}: {why}\n", entry.path);
    }
    if !notice.is_empty() {
        to.write(NOTICE.as_ref(), notice.as_bytes(), false)?;
    }
    Ok(copied)
}
