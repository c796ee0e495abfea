//! Bounded reads of the host's files. Whatever cannot be read counts as absent.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

const MAX_TEXT: u64 = 1 << 20;

pub(crate) fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The children whose names begin with `start`.
pub(crate) fn named<'a>(folder: &Path, start: &'a str) -> impl Iterator<Item = PathBuf> + use<'a> {
    children(folder).filter(move |path| name(path).starts_with(start))
}

pub(crate) fn name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// Opening a named pipe would wait for ever.
pub(crate) fn open_regular(path: &Path) -> Option<File> {
    path.is_file().then(|| File::open(path).ok())?
}

pub(crate) fn text(path: &Path) -> Option<String> {
    read_text(open_regular(path)?)
}

pub(crate) fn read_text(source: impl Read) -> Option<String> {
    let mut bytes = Vec::new();
    source.take(MAX_TEXT).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// The rest of the first line that begins with `key`, with no quotes.
pub(crate) fn value(text: &str, key: &str) -> Option<String> {
    text.lines()
        .find_map(|line| line.strip_prefix(key))
        .map(|value| value.trim().trim_matches('"').to_owned())
}

pub(crate) fn is_executable(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

/// Whether it is a compiled program rather than a script.
pub(crate) fn is_binary(path: &Path) -> bool {
    let mut magic = [0; 4];
    open_regular(path).is_some_and(|mut file| file.read_exact(&mut magic).is_ok()) && magic == *b"\x7fELF"
}
