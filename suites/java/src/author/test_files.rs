//! The base's test files, and which of them stand behind which test.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use examroom_suite::Fault;
use examroom_suite::trees::{Kind, Tree};

use crate::measure::naming;
use crate::project::MAX_ENTRIES;
use crate::reports::split;
use crate::source::Outline;

pub(super) struct TestFiles {
    /// Every regular file under a `src/test`, and every Java source outside `src/main` that has tests.
    pub(super) all: BTreeSet<PathBuf>,
    /// The Java sources among them.
    pub(super) outlines: BTreeMap<PathBuf, Outline>,
    by_simple_name: BTreeMap<String, Vec<PathBuf>>,
}

impl TestFiles {
    pub(super) fn read(base: &Tree) -> Result<Self, Fault> {
        let mut files =
            Self { all: BTreeSet::new(), outlines: BTreeMap::new(), by_simple_name: BTreeMap::new() };
        let entries =
            base.list(&|path| !path.ends_with(".git") && !path.ends_with("src/main"), MAX_ENTRIES)?;
        for path in entries.into_iter().filter(|entry| entry.kind == Kind::File).map(|entry| entry.path) {
            let is_java = path.extension().is_some_and(|extension| extension == "java");
            let outline = if is_java { Outline::read(base, &path)? } else { None };
            let has_tests = outline
                .iter()
                .flat_map(|outline| &outline.imports)
                .any(|name| name.contains("junit") || name.contains("testng"));
            if !has_tests && !path.ancestors().any(|folder| folder.ends_with("src/test")) {
                continue;
            }
            if let Some(outline) = outline {
                files.by_simple_name.entry(stem(&path)).or_default().push(path.clone());
                files.outlines.insert(path.clone(), outline);
            }
            files.all.insert(path);
        }
        Ok(files)
    }

    /// The sources of a test's class. Modules can have classes of the same name.
    pub(super) fn of_class(&self, test: &str) -> impl Iterator<Item = &PathBuf> {
        let class = split(test).0.split('$').next().unwrap_or_default();
        let (package, name) =
            class.rsplit_once('.').map_or((None, class), |(package, name)| (Some(package), name));
        let in_package = move |path: &&PathBuf| {
            self.outlines.get(*path).is_some_and(|outline| outline.package.as_deref() == package)
        };
        self.by_simple_name.get(name).into_iter().flatten().filter(in_package)
    }

    /// The sources that declare a test's method: its class's, or else those that the class inherits from.
    pub(super) fn declaring(&self, test: &str) -> Vec<&PathBuf> {
        let mut queue: Vec<_> = self.of_class(test).collect();
        let (mut seen, mut found) = (BTreeSet::new(), Vec::new());
        while let Some(path) = queue.pop() {
            let Some(outline) = self.outlines.get(path).filter(|_| seen.insert(path)) else { continue };
            if outline.methods.iter().any(|method| method.name == split(test).1) {
                found.push(path);
            } else {
                queue.extend(
                    outline.supertypes.iter().filter_map(|name| self.by_simple_name.get(name)).flatten(),
                );
            }
        }
        found
    }

    /// One test source for each module and each way of naming tests. Each declares tests itself, so that
    /// its imports show the framework.
    pub(super) fn places_to_plant<'a>(
        &self,
        tests: impl Iterator<Item = &'a str>,
        modules: &[PathBuf],
    ) -> Vec<PathBuf> {
        let mut places = BTreeMap::new();
        for test in tests {
            let declaring = self.declaring(test);
            for path in self.of_class(test).filter(|path| declaring.contains(path)) {
                let module = modules.iter().filter(|module| path.starts_with(module)).max();
                let (prefix, suffix) = naming(&stem(path));
                let is_integration = prefix == "IT" || suffix.starts_with("IT");
                places.entry((module, is_integration)).or_insert_with(|| path.clone());
            }
        }
        places.into_values().collect()
    }
}

pub(super) fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}
