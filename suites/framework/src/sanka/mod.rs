//! Sanka Bench's files: its `task`s, its `candidate`s and its `result`.

mod candidate;
mod result;
mod task;

use std::path::{Path, PathBuf};

use examroom_suite::Fault;
use examroom_suite::trees::Tree;

pub(crate) use self::candidate::{Entry, FILE as CANDIDATE_FILE};
pub(crate) use self::result::result;
pub(crate) use self::task::{FILE as TASK_FILE, Patterns, read as read_task};
use crate::files;
use crate::text::bad;

/// What its digest passes over.
const UNCOUNTED: [&str; 9] = [
    ".git",
    ".venv",
    "__pycache__",
    ".mypy_cache",
    ".pytest_cache",
    ".ruff_cache",
    "build",
    "dist",
    "reports",
];

/// Its digest of a folder, but with no link followed.
fn digest(folder: &Path) -> Result<String, Fault> {
    let counts = |path: &Path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_output =
            name.starts_with(".sanka-bench-output-") || name.ends_with(".pyc") || name.ends_with(".sqlite3");
        !is_output && !UNCOUNTED.contains(&name.as_ref())
    };
    match Tree::open_as_is(folder).and_then(|tree| files::list(&tree, &counts)) {
        Ok(listing) => Ok(files::digest(&listing.files)),
        Err(error) => Err(bad(folder, error)),
    }
}

/// A path that `key` of a manifest names, which must lead nowhere else than into the manifest's folder.
fn within(manifest: &Path, key: &str, path: &Path) -> Result<PathBuf, Fault> {
    let wrong = |why: &dyn std::fmt::Display| bad(manifest, format_args!("{key}: {}: {why}", path.display()));
    let folder = manifest.with_file_name(".").canonicalize().map_err(|cause| wrong(&cause))?;
    let real = folder.join(path).canonicalize().map_err(|cause| wrong(&cause))?;
    if real.starts_with(&folder) { Ok(real) } else { Err(wrong(&"it leads out of this folder")) }
}
