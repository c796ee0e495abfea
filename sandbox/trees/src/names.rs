//! Paths inside a tree. They are bytes, with names joined by single slashes; the root is empty.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use gix_validate::path::component;

use crate::Error;

const MAX_NAME_BYTES: usize = 255;
const MAX_SHOWN_CHARS: usize = 300;

/// Turns a caller's path into that of an entry under the root.
pub(crate) fn relative(path: &Path) -> Result<Vec<u8>, Error> {
    let refuse = |why| Err(Error::BadPath { path: shown(path.as_os_str().as_bytes()), why });
    let mut names = Vec::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => return refuse("it contains `..`"),
            Component::RootDir | Component::Prefix(_) => return refuse("it is absolute"),
            Component::Normal(name) if name.len() > MAX_NAME_BYTES => {
                return refuse("a name in it is longer than 255 bytes");
            }
            Component::Normal(name) if name.as_bytes().contains(&0) => {
                return refuse("it contains a NUL byte");
            }
            Component::Normal(name) => names.push(name.as_bytes()),
        }
    }
    if names.is_empty() {
        return refuse("it names nothing inside the tree");
    }
    Ok(names.join(&b'/'))
}

pub(crate) fn relative_set(paths: &[PathBuf]) -> Result<HashSet<Vec<u8>>, Error> {
    paths.iter().map(|path| relative(path)).collect()
}

pub(crate) fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

pub(crate) fn join(folder: &[u8], name: &[u8]) -> Vec<u8> {
    if folder.is_empty() { name.to_vec() } else { [folder, b"/", name].concat() }
}

/// The folder and the last name.
pub(crate) fn split(path: &[u8]) -> (&[u8], &[u8]) {
    match memchr::memrchr(b'/', path) {
        Some(slash) => (&path[..slash], &path[slash + 1..]),
        None => (b"", path),
    }
}

/// The folders on the way to `path`, outermost first, without the root.
pub(crate) fn ancestors(path: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    memchr::memchr_iter(b'/', path).map(|slash| &path[..slash])
}

/// What follows `folder/` in `path`, if `path` is `folder` or under it.
pub(crate) fn below<'a>(folder: &[u8], path: &'a [u8]) -> Option<&'a [u8]> {
    let rest = path.strip_prefix(folder)?;
    if folder.is_empty() || rest.is_empty() { Some(rest) } else { rest.strip_prefix(b"/") }
}

/// Whether some file system would take a name in `path` for `.git`, or a link's for `.gitmodules`.
pub(crate) fn git_refuses(path: &[u8], is_link: bool) -> bool {
    let options = component::Options { protect_windows: false, protect_hfs: true, protect_ntfs: true };
    let mode = is_link.then_some(component::Mode::Symlink);
    // Git looks behind backslashes too, on every system.
    path.split(|byte| matches!(byte, b'/' | b'\\')).any(|name| {
        matches!(
            gix_validate::path::component(name.into(), mode, options),
            Err(component::Error::DotGitDir | component::Error::SymlinkedGitModules)
        )
    })
}

/// A path as plain text of bounded length.
pub fn shown(path: &[u8]) -> String {
    if path.is_empty() {
        return ".".to_owned();
    }
    let mut text = String::new();
    let mut pieces = path.utf8_chunks().flat_map(|chunk| {
        let valid = chunk.valid().chars().map(|c| match c {
            '\'' | '"' => c.to_string(),
            _ => c.escape_debug().to_string(),
        });
        valid.chain(chunk.invalid().iter().map(|byte| format!("\\x{byte:02x}")))
    });
    text.extend(pieces.by_ref().take(MAX_SHOWN_CHARS));
    if pieces.next().is_some() {
        text.push_str("...");
    }
    text
}
