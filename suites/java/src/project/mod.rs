//! What a project's build files say, read without running them.

mod gradle;
mod level;
mod model;
mod parents;
pub(crate) mod xml;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use examroom_suite::trees::{self, Kind, Tree};

pub(crate) use self::level::{Files, LevelReader, Levels};
pub(crate) use self::parents::Parents;
use self::xml::Element;

pub(crate) const MAX_ENTRIES: usize = 1_000_000;

/// The folders that have a pom, apart from fixtures and build output.
pub(crate) fn modules(tree: &Tree) -> Result<BTreeSet<PathBuf>, trees::Error> {
    let enter = |path: &Path| {
        ![".git", "target", "node_modules", "src/main", "src/test", "src/it"]
            .iter()
            .any(|name| path.ends_with(name))
    };
    let entries = tree.list(&enter, MAX_ENTRIES)?.into_iter();
    let poms = entries.filter(|entry| entry.kind != Kind::Folder && entry.path.ends_with("pom.xml"));
    Ok(poms.filter_map(|entry| entry.path.parent().map(Path::to_owned)).collect())
}

/// A module's pom.
pub(crate) struct Pom {
    pub(crate) path: PathBuf,
    pub(crate) bytes: Vec<u8>,
    pub(crate) root: Element,
}

/// The modules' poms, apart from those that cannot be read.
pub(crate) fn poms(tree: &Tree) -> Result<Vec<Pom>, trees::Error> {
    let read = |module: PathBuf| {
        let path = module.join("pom.xml");
        let bytes = tree.read(&path, xml::MAX_BYTES).ok()??;
        Some(Pom { root: Element::parse(&bytes).ok()?, path, bytes })
    };
    Ok(modules(tree)?.into_iter().filter_map(read).collect())
}

/// The regular files of a tree that are `wanted`, apart from those in `.git`.
pub(crate) fn files(tree: &Tree, wanted: impl Fn(&Path) -> bool) -> Result<Vec<PathBuf>, trees::Error> {
    let entries = tree.list(&|path| !path.ends_with(".git"), MAX_ENTRIES)?.into_iter();
    Ok(entries
        .filter(|entry| entry.kind == Kind::File)
        .map(|entry| entry.path)
        .filter(|it| wanted(it))
        .collect())
}

pub(crate) fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own == extension)
}

/// Whether a file lies in a folder such as `src/test`, at any depth.
pub(crate) fn is_under(path: &Path, folder: &str) -> bool {
    path.ancestors().skip(1).any(|ancestor| ancestor.ends_with(folder))
}

/// For a source under a `src/main/java`, its module and the name of its class.
pub(crate) fn main_class(source: &Path) -> Option<(&Path, String)> {
    let root = source
        .ancestors()
        .find(|it| it.ends_with("src/main/java"))
        .filter(|_| has_extension(source, "java"))?;
    let name = source.strip_prefix(root).ok()?.with_extension("").to_str()?.replace('/', ".");
    let is_plain = name.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '.'));
    Some((root.ancestors().nth(3)?, name)).filter(|_| is_plain)
}
