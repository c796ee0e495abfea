//! Sources that would be loaded in place of other classes.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use examroom_grader::Fault;
use examroom_trees::{Patch, Tree};

use crate::source::Outline;
use crate::text::same_offsets;

const MAX_ENTRIES: usize = 2_000_000;
/// The packages of what runs and checks tests.
const FRAMEWORKS: [&str; 9] = [
    "junit",
    "org.junit",
    "org.testng",
    "org.hamcrest",
    "org.assertj",
    "org.mockito",
    "org.opentest4j",
    "org.jacoco",
    "org.apache.maven.surefire",
];

/// A source that takes the name of one of the base's tests, or a test source that takes that of a main class, would
/// run in its place. Each is a line that begins with its file.
pub fn namesakes(patch: &Patch, base: &Tree, patched: &Tree) -> Result<BTreeSet<String>, Fault> {
    let is_source = |path: &Path| path.extension().is_some_and(|it| it == "java");
    let entries = base.list(&|folder| !folder.ends_with(".git"), MAX_ENTRIES)?;
    let sources = Vec::from_iter(entries.into_iter().map(|entry| entry.path).filter(|path| is_source(path)));
    let named = |root| {
        let class = |path: &PathBuf| {
            let name = path.strip_prefix(path.ancestors().find(|it| it.ends_with(root))?).ok()?;
            Some(name.with_extension("").to_str()?.replace('/', "."))
        };
        BTreeSet::from_iter(sources.iter().filter_map(class))
    };
    let (tests, main, mut found) = (named("src/test/java"), named("src/main/java"), BTreeSet::new());
    for (path, _) in patch.changes().filter(|(path, _)| is_source(path)) {
        let [before, after] = [base, patched].map(|tree| {
            let Outline { package, types, .. } = Outline::read(tree, path).ok().flatten().unwrap_or_default();
            BTreeSet::from_iter(
                types
                    .into_iter()
                    .map(|name| package.as_ref().map_or(name.clone(), |it| format!("{it}.{name}"))),
            )
        });
        let is_taken = |name: &&String| {
            tests.contains(*name)
                || (main.contains(*name) && path.ancestors().any(|it| it.ends_with("src/test")))
        };
        found.extend(
            after
                .difference(&before)
                .filter(is_taken)
                .map(|name| format!("{} stands in for {name}", path.display())),
        );
    }
    Ok(found)
}

/// Whether a source is in a package of a test framework that the base does not have there itself.
pub fn shadows_framework(path: &Path, source: &[u8], base: &Tree) -> bool {
    let package = Outline::parse(&same_offsets(source)).package.unwrap_or_default();
    let folder = path.parent().unwrap_or(path);
    let is_own =
        folder.ends_with(package.replace('.', "/")) && base.path().join(folder).symlink_metadata().is_ok();
    is_framework(&package) && !is_own
}

/// Whether a package or a class is a test framework's.
pub fn is_framework(name: &str) -> bool {
    FRAMEWORKS
        .iter()
        .any(|own| name.strip_prefix(own).is_some_and(|rest| rest.is_empty() || rest.starts_with('.')))
}
