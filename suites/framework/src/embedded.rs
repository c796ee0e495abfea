//! The applications and the Python files that the binary holds.

use std::path::Path;

use crate::files::Files;

const ALL: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/embedded.rs"));

/// The files under a folder, by their paths in it.
pub(crate) fn folder(path: &str) -> Files {
    let within = |(name, bytes): &(&str, &[u8])| {
        Some((Path::new(name).strip_prefix(path).ok()?.into(), bytes.to_vec()))
    };
    ALL.iter().filter_map(within).collect()
}

/// Empty if there is no such file.
pub(crate) fn text(path: &str) -> &'static str {
    ALL.iter()
        .find(|(name, _)| *name == path)
        .and_then(|(_, bytes)| str::from_utf8(bytes).ok())
        .unwrap_or_default()
}

pub(crate) fn paths() -> impl Iterator<Item = &'static str> {
    ALL.iter().map(|(path, _)| *path)
}
