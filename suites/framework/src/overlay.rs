//! What a candidate lays over the source. All of it is hostile.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use examroom_suite::trees::{self, Tree};
use examroom_suite::{Fault, Python};

use crate::files::{self, Files, Listing};

/// The agent's own checks, which are not graded.
pub(crate) const PUBLIC_TESTS: &str = "public-tests";
const MAX_BYTES: usize = 16 << 20;

#[derive(Debug, Default)]
pub(crate) struct Overlay {
    /// Those that are new, or differ from the source's.
    pub(crate) files: Files,
    pub(crate) deleted: Vec<PathBuf>,
    /// Why none of it can be run.
    pub(crate) refusal: Option<String>,
}

impl Overlay {
    /// From a folder of files to add.
    pub(crate) fn of_folder(tree: &Tree, source: &Files) -> Result<Self, Fault> {
        Self::read(tree).map(|overlay| overlay.less(source))
    }

    /// From a changed copy of `base`.
    pub(crate) fn between(base: &Files, changed: &Tree) -> Result<Self, Fault> {
        let mut overlay = Self::read(changed)?;
        if overlay.refusal.is_none() {
            overlay.deleted =
                base.keys().filter(|path| !overlay.files.contains_key(*path)).cloned().collect();
        }
        Ok(overlay.less(base))
    }

    fn read(tree: &Tree) -> Result<Self, Fault> {
        match files::list(tree, &files::is_work) {
            Ok(Listing { files, others }) => Ok(match others.first() {
                Some(other) => Self::refused(format!(
                    "{} is a link or a special file, which is never followed",
                    other.display()
                )),
                None => Self { files, ..Self::default() },
            }),
            Err(error) if error.blames_content() => {
                Ok(Self::refused(format!("the work cannot be read: {error}")))
            }
            Err(error) => Err(error.into()),
        }
    }

    fn less(mut self, source: &Files) -> Self {
        self.files.retain(|path, bytes| source.get(path) != Some(bytes));
        match self.files.values().map(Vec::len).sum::<usize>() {
            ..=MAX_BYTES => self,
            _ => Self::refused(format!("it adds over {} MiB", MAX_BYTES >> 20)),
        }
    }

    fn refused(why: String) -> Self {
        Self { refusal: Some(why), ..Self::default() }
    }

    /// Writes the project. The source's own files always win.
    pub(crate) fn lay(&self, source: &Files, tree: &Tree) -> Result<(), trees::Error> {
        files::write(&self.files, tree, "").and_then(|()| files::write(source, tree, ""))
    }

    /// How it interferes with the source and its tests.
    pub(crate) fn tampering(&self, source: &Files, python: &Python) -> Option<String> {
        let replaced = self.files.keys().filter(|path| source.contains_key(*path));
        if let Some(path) = replaced.chain(&self.deleted).find(|path| !is_inert(path)) {
            return Some(format!(
                "{} of the source is changed or deleted; a port may only add files",
                path.display()
            ));
        }
        let installed = [&python.library, &python.library.join("lib-dynload"), &python.packages];
        let entries = installed.into_iter().flat_map(fs::read_dir).flatten().flatten();
        let installed = entries.filter_map(|entry| match entry.path().join("__init__.py").exists() {
            true => Some(entry.file_name().into()),
            false => module(entry.file_name().as_ref()),
        });
        // Nothing imports the interpreter's own tests.
        let mut taken: BTreeSet<_> = installed.filter(|name| name != Path::new("test")).collect();
        taken.extend(source.keys().filter_map(|path| module(path)));
        let mut added = self.files.keys().filter(|path| !source.contains_key(*path) && !is_inert(path));
        let apps = BTreeSet::from_iter(source.keys().filter_map(|path| path.parent()));
        let steers_django = |path: &&PathBuf| {
            let is_migration =
                path.parent().is_some_and(|it| it.ends_with("migrations") && apps.contains(it));
            module(path).is_some_and(|name| is_migration || name.ends_with("management/commands/test"))
        };
        if let Some(path) = added.clone().find(steers_django) {
            return Some(format!("{} would change the schema, or how the tests run", path.display()));
        }
        let shadow = added.find(|path| module(path).is_some_and(|name| taken.contains(&name)))?;
        Some(format!(
            "{} would be imported in place of a module that exists; give it another name",
            shadow.display()
        ))
    }
}

/// Converters rewrite these, and no code reads them.
fn is_inert(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    path.starts_with(PUBLIC_TESTS)
        || [".md", ".rst", ".gitignore", "pyproject.toml"].iter().any(|end| name.ends_with(end))
        || name.starts_with("requirements") && name.ends_with(".txt")
}

/// The module that a file is imported as, with slashes for its dots.
pub(crate) fn module(path: &Path) -> Option<PathBuf> {
    let name = path.file_name()?.to_str()?;
    let (stem, _) =
        name.split_once('.').filter(|_| [".py", ".pyc", ".so"].iter().any(|end| name.ends_with(end)))?;
    let folder = path.parent()?;
    let folder = if folder.ends_with("__pycache__") { folder.parent()? } else { folder };
    Some(if stem == "__init__" { folder.into() } else { folder.join(stem) })
}
