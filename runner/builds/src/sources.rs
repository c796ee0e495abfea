//! Finding what a `COPY` or an `ADD` names, in the context or in an image.

use std::cell::Cell;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::files::{Files, Kind, Node};
use crate::ignore::Ignore;
use crate::{Error, paths};

const MAX_ENTRIES: u64 = 1_000_000;
const MAX_BYTES: u64 = 32 << 30;

pub(crate) struct Sources {
    pub(crate) files: Files,
    pub(crate) ignore: Ignore,
    /// For messages.
    pub(crate) name: String,
}

/// A file or a folder that was named, with its links followed.
pub(crate) struct Source {
    /// Its last name, as written or matched.
    pub(crate) name: PathBuf,
    pub(crate) path: PathBuf,
    pub(crate) node: Node,
    /// All that a folder holds, relative to it, parents first.
    pub(crate) contents: Vec<(PathBuf, Node)>,
}

/// What one instruction has used of its limits.
#[derive(Default)]
pub(crate) struct Budget {
    entries: Cell<u64>,
    bytes: Cell<u64>,
}

impl Sources {
    /// A pattern with wildcards may match nothing.
    pub(crate) fn find(&self, patterns: &[String], budget: &Budget) -> Result<Vec<Source>, Error> {
        let mut found = Vec::new();
        for written in patterns {
            let pattern = paths::clean(Path::new(written));
            match self.source(&pattern, budget)? {
                Some(source) => found.push(source),
                None if has_wildcards(&pattern) => {
                    for path in self.matching(&pattern, budget)? {
                        found.extend(self.source(&path, budget)?);
                    }
                }
                None => return Err(self.missing(written, &pattern)),
            }
        }
        Ok(found)
    }

    fn matching(&self, pattern: &Path, budget: &Budget) -> Result<Vec<PathBuf>, Error> {
        let mut reached = vec![PathBuf::new()];
        for part in pattern {
            if !has_wildcards(Path::new(part)) {
                reached.iter_mut().for_each(|path| path.push(part));
                continue;
            }
            for folder in std::mem::take(&mut reached) {
                let real = self.resolve(&folder)?;
                if self.node(&real)?.is_some_and(|node| node.kind == Kind::Folder) {
                    let names = self.files.names(&real, &|| budget.entry())?;
                    let fitting =
                        names.iter().filter(|name| paths::matches(part.as_bytes(), Path::new(name)));
                    reached.extend(fitting.map(|name| folder.join(name)));
                }
            }
        }
        Ok(reached)
    }

    fn source(&self, named: &Path, budget: &Budget) -> Result<Option<Source>, Error> {
        let path = self.resolve(named)?;
        let Some(node) = self.node(&path)? else { return Ok(None) };
        budget.content(&node.kind)?;
        let contents = if node.kind == Kind::Folder { self.contents(&path, budget)? } else { Vec::new() };
        let is_there = !contents.is_empty() || !self.ignore.ignores(&path);
        Ok(is_there.then(|| Source {
            name: named.file_name().unwrap_or_default().into(),
            path,
            node,
            contents,
        }))
    }

    fn contents(&self, top: &Path, budget: &Budget) -> Result<Vec<(PathBuf, Node)>, Error> {
        let mut found = Vec::new();
        let mut folders = vec![PathBuf::new()];
        while let Some(folder) = folders.pop() {
            for name in self.files.names(&top.join(&folder), &|| budget.entry())? {
                let path = folder.join(name);
                let Some(node) = self.node(&top.join(&path))? else { continue };
                budget.content(&node.kind)?;
                folders.extend((node.kind == Kind::Folder).then(|| path.clone()));
                found.push((path, node));
            }
        }
        // An ignored folder stays only if something in it does. Backwards, that comes just before it.
        found.sort_by(|(a, _), (b, _)| b.cmp(a));
        let mut kept: Vec<(PathBuf, Node)> = Vec::new();
        for (path, node) in found {
            let holds_some = || kept.last().is_some_and(|(last, _)| last.starts_with(&path));
            if node.kind != Kind::Folder || holds_some() || !self.ignore.ignores(&top.join(&path)) {
                kept.push((path, node));
            }
        }
        kept.reverse();
        Ok(kept)
    }

    fn resolve(&self, path: &Path) -> Result<PathBuf, Error> {
        paths::resolve(path, &|path| Ok(self.node(path)?.and_then(|node| node.kind.into_target())))
    }

    /// What is ignored is not there, but for a folder that may hold an exception.
    fn node(&self, path: &Path) -> Result<Option<Node>, Error> {
        match self.ignore.ignores(path) {
            false => self.files.node(path),
            true if !self.ignore.may_spare_inside(path) => Ok(None),
            true => Ok(self.files.node(path)?.filter(|node| node.kind == Kind::Folder)),
        }
    }

    fn missing(&self, written: &str, path: &Path) -> Error {
        let real = paths::resolve(path, &|path| self.files.link(path)).unwrap_or_else(|_| path.into());
        let hint = match () {
            () if self.ignore.ignores(path) || self.ignore.ignores(&real) => ": .dockerignore leaves it out",
            () if real != path => ": a link is followed only inside it",
            () if written.starts_with("..") => ": `..` cannot leave it",
            () => "",
        };
        Error::Content(format!("{written} is not in {}{hint}", self.name))
    }
}

impl Source {
    /// Itself and its contents, by their paths from the root.
    pub(crate) fn all(&self) -> impl Iterator<Item = (PathBuf, &Node)> {
        let contents = self.contents.iter().map(|(path, node)| (self.path.join(path), node));
        [(self.path.clone(), &self.node)].into_iter().chain(contents)
    }
}

impl Budget {
    pub(crate) fn entry(&self) -> Result<(), Error> {
        self.entries.update(|entries| entries + 1);
        match self.entries.get() {
            ..=MAX_ENTRIES => Ok(()),
            _ => Err(Error::Content(format!("over the limit of {MAX_ENTRIES} files for one instruction"))),
        }
    }

    pub(crate) fn content(&self, kind: &Kind) -> Result<(), Error> {
        if let Kind::File { size } = kind {
            self.bytes.update(|bytes| bytes.saturating_add(*size));
        }
        match self.bytes.get() {
            ..=MAX_BYTES => Ok(()),
            _ => {
                Err(Error::Content(format!("over the limit of {} GiB for one instruction", MAX_BYTES >> 30)))
            }
        }
    }
}

fn has_wildcards(path: &Path) -> bool {
    let bytes = path.as_os_str().as_bytes();
    paths::literal_start(bytes) != bytes
}
