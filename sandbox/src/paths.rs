//! Paths as text.

use std::path::{Component, Path, PathBuf};

/// The path without `.` and `..`, going by its spelling alone.
pub(crate) fn tidy(path: &Path) -> PathBuf {
    let mut tidied = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => drop(tidied.pop()),
            Component::CurDir => {}
            _ => tidied.push(part),
        }
    }
    tidied
}
