//! Paths inside a context or an image. All are relative to its root, which `..` and links cannot leave.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use gix_glob::wildmatch::Mode;

use crate::Error;

/// As in the kernel.
const MAX_LINKS: usize = 40;

/// Removes `.`, `..` and the leading `/`, with no look at the files.
pub(crate) fn clean(path: &Path) -> PathBuf {
    let mut cleaned = PathBuf::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => cleaned.push(name),
            Component::ParentDir => drop(cleaned.pop()),
            _ => {}
        }
    }
    cleaned
}

/// Follows the links in `path` as a process with this root would. What does not exist stays as it is written.
pub(crate) fn resolve(
    path: &Path,
    link_at: &dyn Fn(&Path) -> Result<Option<PathBuf>, Error>,
) -> Result<PathBuf, Error> {
    let backwards = |path: &Path| Vec::from_iter(path.iter().rev().map(OsString::from));
    let (mut reached, mut left, mut links) = (PathBuf::new(), backwards(path), 0);
    while let Some(name) = left.pop() {
        match name.as_bytes() {
            b"/" => reached.clear(),
            b"." => {}
            b".." => drop(reached.pop()),
            _ => {
                reached.push(name);
                let Some(target) = link_at(&reached)? else { continue };
                links += 1;
                if links > MAX_LINKS {
                    return Err(Error::Content(format!("{} leads through too many links", path.display())));
                }
                reached.pop();
                left.extend(backwards(&target));
            }
        }
    }
    Ok(reached)
}

/// The text before the first wildcard.
pub(crate) fn literal_start(pattern: &[u8]) -> &[u8] {
    pattern.split(|byte| b"*?[\\".contains(byte)).next().unwrap_or_default()
}

pub(crate) fn matches(pattern: &[u8], path: &Path) -> bool {
    gix_glob::wildmatch(pattern.into(), path.as_os_str().as_bytes().into(), Mode::NO_MATCH_SLASH_LITERAL)
}
