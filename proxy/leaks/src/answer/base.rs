//! The text files that the agent starts from.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::walk::reachable;
use crate::{Error, Folder};

/// No more of a file counts as text of the answer or of the base.
const MAX_TEXT: u64 = 64 << 20;
/// As git does, a file is taken for binary if it has a NUL this early. Every archive has one.
const HEAD: u64 = 8000;

pub(super) struct Base {
    roots: Vec<PathBuf>,
    pub(super) files: Vec<PathBuf>,
    by_name: HashMap<OsString, Vec<PathBuf>>,
}

impl Base {
    pub(super) fn list(folders: &[&Folder]) -> Result<Self, Error> {
        let mut files = Vec::new();
        for folder in folders {
            files.extend(Folder { with_git: false, ..**folder }.files()?.into_iter().map(|it| it.0));
        }
        let mut by_name = HashMap::<_, Vec<_>>::new();
        for path in &files {
            by_name.entry(path.file_name().unwrap_or_default().to_owned()).or_default().push(path.clone());
        }
        Ok(Self { roots: folders.iter().map(|folder| folder.path.into()).collect(), files, by_name })
    }

    pub(super) fn named_like(&self, file: &Path) -> std::slice::Iter<'_, PathBuf> {
        file.file_name().and_then(|name| self.by_name.get(name)).map(|paths| paths.iter()).unwrap_or_default()
    }

    /// The file that `source` names: the one whose path is the longest end of it, or else all of that name.
    pub(super) fn find(&self, source: &Path) -> Vec<&Path> {
        let named = self.named_like(source);
        let fits = |path: &&PathBuf| {
            self.roots.iter().any(|root| path.strip_prefix(root).is_ok_and(|path| source.ends_with(path)))
        };
        match named.clone().filter(fits).max_by_key(|path| path.as_os_str().len()) {
            Some(path) => vec![path],
            None => named.map(PathBuf::as_path).collect(),
        }
    }
}

/// None for a binary file.
pub(super) fn text(path: &Path) -> Result<Option<String>, Error> {
    let Some(file) = reachable(path, File::open(path))? else { return Ok(None) };
    let mut bytes = Vec::new();
    (&file).take(HEAD).read_to_end(&mut bytes).map_err(Error::file(path))?;
    if bytes.contains(&0) {
        return Ok(None);
    }
    file.take(MAX_TEXT).read_to_end(&mut bytes).map_err(Error::file(path))?;
    Ok(Some(String::from_utf8_lossy(&bytes).into_owned()))
}
