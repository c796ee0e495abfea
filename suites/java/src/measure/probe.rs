//! A main class with a random name, whose class file shows whether it was compiled for Java 17.
//!
//! A project's own classes may look the same for 11 and 17 but for their version number, which a build can change.

use std::path::{Path, PathBuf};

use examroom_suite::Fault;
use examroom_suite::jvm::plant::word;
use examroom_suite::trees::Tree;

use crate::build::Build;
use crate::project::main_class;
use crate::source::Outline;

pub(super) struct Probe {
    /// Its class file, and its neighbour's.
    classes: Option<[PathBuf; 2]>,
}

impl Probe {
    /// It has no line that JaCoCo counts.
    pub(super) fn place(base: &Tree, tree: &Tree, beside: &Path) -> Result<Self, Fault> {
        let (Outline { header, package, .. }, name) =
            (Outline::read(base, beside)?.unwrap_or_default(), word());
        let package = package.map(|package| format!("package {package};\n\n")).unwrap_or_default();
        let start = format!("{header}{package}/** Not used. */\n@SuppressWarnings(\"strictfp\")\n");
        let source =
            format!("{start}final strictfp class {name} {{\n\n    private {name}() {{\n    }}\n}}\n");
        let path = beside.with_file_name(format!("{name}.java"));
        tree.write(&path, source.as_bytes(), false)?;
        let compiled = |source| main_class(source).map(|(module, class)| Build::class_file(module, &class));
        Ok(Self { classes: compiled(&path).zip(compiled(beside)).map(Into::into) })
    }

    /// Its class file, if the build has its neighbour's and not that.
    pub(super) fn if_passed_over(self, build: &Build) -> Option<PathBuf> {
        let [own, neighbour] = self.classes?;
        (build.classes.contains_key(&neighbour) && !build.classes.contains_key(&own)).then_some(own)
    }
}
