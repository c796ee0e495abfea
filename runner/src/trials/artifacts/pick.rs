//! Copies one artifact out of a hostile tree.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use examroom_grader::Fault;
use examroom_sandbox::trees::{Tree, Visited};
use gix_glob::wildmatch::Mode;
use rustix::fs::FileType;

const MAX_ENTRIES: u64 = 100_000;
const MAX_BYTES: u64 = 4 << 30;
const MAX_PATH_BYTES: usize = 2048;
/// An entry beside the way to the artifact counts against this too.
const MAX_VISITED: u64 = 1_000_000;

/// What all of one room's artifacts have taken.
#[derive(Clone, Copy, Default)]
pub(super) struct Spent {
    entries: u64,
    bytes: u64,
}

/// Makes `to` a copy of the file or folder `path`, if `tree` has one. Set-id bits, special files and links that
/// could lead out of it are left out. A `BadInput` is the tree's fault.
pub(super) fn pick(
    tree: &Tree,
    path: &Path,
    exclude: &[String],
    to: &Path,
    spent: &mut Spent,
) -> Result<(), Fault> {
    if path.as_os_str().is_empty() {
        fs::create_dir(to).map_err(Fault::file("create", to))?;
    }
    tree.visit(MAX_VISITED, &|_| true, &mut |entry| {
        let Ok(below) = entry.path.strip_prefix(path) else { return Ok(path.starts_with(entry.path)) };
        if is_excluded(below, exclude) {
            return Ok(false);
        }
        let kind = FileType::from_raw_mode(entry.stat.st_mode);
        spent.add(below, if kind.is_file() { entry.stat.st_size.unsigned_abs() } else { 0 })?;
        // The walk enters no link, so none that is made here is on the way to a later entry.
        let place = PathBuf::from_iter(to.iter().chain(below));
        match kind {
            FileType::Directory => DirBuilder::new().mode(0o755).create(&place),
            FileType::RegularFile => copy(entry, entry.open()?, &place),
            FileType::Symlink => match PathBuf::from(OsStr::from_bytes(&entry.target()?)) {
                target if stays_inside(below, &target) => symlink(target, &place),
                _ => Ok(()),
            },
            _ => Ok(()),
        }
        .map_err(Fault::file("write", &place))?;
        Ok(true)
    })
}

impl Spent {
    fn add(&mut self, path: &Path, bytes: u64) -> Result<(), Fault> {
        (self.entries, self.bytes) = (self.entries + 1, self.bytes.saturating_add(bytes));
        match self.entries <= MAX_ENTRIES
            && self.bytes <= MAX_BYTES
            && path.as_os_str().len() <= MAX_PATH_BYTES
        {
            true => Ok(()),
            false => Err(Fault::input(format_args!(
                "artifacts may have {MAX_ENTRIES} entries and {} GiB in all, and paths of {MAX_PATH_BYTES} bytes",
                MAX_BYTES >> 30
            ))),
        }
    }
}

fn copy(entry: &Visited, from: File, to: &Path) -> io::Result<()> {
    let mut file = File::create_new(to)?;
    io::copy(&mut from.take(entry.stat.st_size.unsigned_abs()), &mut file)?;
    let time = UNIX_EPOCH.checked_add(Duration::from_secs(entry.stat.st_mtime.try_into().unwrap_or(0)));
    file.set_modified(time.unwrap_or(UNIX_EPOCH))?;
    file.set_permissions(fs::Permissions::from_mode(entry.stat.st_mode & 0o777 | 0o600))
}

/// As for tar, a pattern may match from the start of any name, and `*` matches `/`.
fn is_excluded(path: &Path, patterns: &[String]) -> bool {
    let whole = [b"./", path.as_os_str().as_bytes()].concat();
    let starts = (0..whole.len()).filter(|at| *at == 0 || whole[at - 1] == b'/');
    let matches = |end: &[u8]| {
        let matches =
            |it: &String| gix_glob::wildmatch(it.trim_end_matches('/').into(), end.into(), Mode::empty());
        patterns.iter().any(matches)
    };
    !patterns.is_empty() && !path.as_os_str().is_empty() && starts.map(|at| &whole[at..]).any(matches)
}

/// A `..` after a name could follow another link up, so only leading ones are counted.
fn stays_inside(link: &Path, target: &Path) -> bool {
    let parts = target.components().filter(|part| *part != Component::CurDir);
    let ups = parts.clone().take_while(|part| *part == Component::ParentDir).count();
    ups < link.components().count() && parts.skip(ups).all(|part| matches!(part, Component::Normal(_)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_links_that_cannot_leave_are_kept() {
        for (link, target, expected) in [
            ("a", "b/c", true),
            ("a/b", "../c", true),
            ("a", ".", true),
            ("a", "..", false),
            ("a", "/etc", false),
            ("a/b", "c/../d", false),
            ("", "b", false),
        ] {
            assert_eq!(stays_inside(link.as_ref(), target.as_ref()), expected, "{link} to {target}");
        }
    }

    #[test]
    fn patterns_match_as_for_tar() {
        for (pattern, path, expected) in [
            ("*.pyc", "a/b.pyc", true),
            ("cache/", "a/cache", true),
            ("./a/b", "a/b", true),
            ("./b", "a/b", false),
            ("cache", "a/mycache", false),
            ("*", "", false),
        ] {
            assert_eq!(is_excluded(path.as_ref(), &[pattern.into()]), expected, "{pattern} on {path}");
        }
    }
}
