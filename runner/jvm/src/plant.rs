//! A test with a random name, half of which must be reported as failing.
//!
//! A build that skips its tests, or writes its own reports, cannot know what to say about it.

use std::path::{Path, PathBuf};

use examroom_grader::Fault;
use examroom_trees::Tree;

use crate::reports::Results;
use crate::source::Outline;

/// What Surefire and Failsafe look for in a class's name.
const PREFIXES: [&str; 2] = ["Test", "IT"];
const SUFFIXES: [&str; 6] = ["TestCase", "ITCase", "Tests", "Test", "IT", "Spec"];

/// One that has been written.
#[derive(Clone, Debug)]
pub struct Plant {
    /// The test that it takes after.
    pub beside: PathBuf,
    class: String,
    passing: String,
    failing: String,
}

impl Plant {
    /// Writes it beside a test of the tree, for the same test framework. One that `probes` fails by the framework's
    /// own assertion, and has what compiles differently for each version of Java.
    pub fn place(base: &Tree, tree: &Tree, beside: &Path, probes: bool) -> Result<Self, Fault> {
        let original = Outline::read(base, beside)?.unwrap_or_default();
        let current = Outline::read(tree, beside)?.unwrap_or_default();
        let name = class_name(&beside.file_stem().unwrap_or_default().to_string_lossy());
        let (passing, failing) = (format!("test{}", word()), format!("test{}", word()));
        let Framework { import, assertions, is_annotated } = framework(&current);
        let (annotation, extends) =
            if is_annotated { ("    @Test\n", "") } else { ("", " extends TestCase") };
        let package =
            original.package.as_ref().map(|package| format!("package {package};\n\n")).unwrap_or_default();
        let (plain, strict) =
            ("    public void", "    @SuppressWarnings(\"strictfp\")\n    public strictfp void");
        let mut methods = match probes {
            true => [
                (strict, &passing, "new Object() { }.toString();".into()),
                (plain, &failing, format!("{assertions}.assertEquals(\"a\", toString());")),
            ],
            false => [
                (plain, &passing, "new Object().toString();".into()),
                (plain, &failing, "throw new AssertionError();".into()),
            ],
        };
        fastrand::shuffle(&mut methods);
        let methods = methods.map(|(start, name, body)| {
            format!("\n{annotation}{start} {name}() {{\n        {body}\n    }}\n")
        });
        // Licence checks want the neighbour's header.
        let source = format!(
            "{}{package}import {import};\n\npublic class {name}{extends} {{\n{}}}\n",
            original.header,
            methods.concat()
        );
        tree.write(&beside.with_file_name(format!("{name}.java")), source.as_bytes(), false)?;
        let class = original.package.map_or(name.clone(), |package| format!("{package}.{name}"));
        Ok(Self { beside: beside.to_owned(), class, passing, failing })
    }

    /// Whether one half passed and the other failed.
    pub fn reported_truly(&self, results: &Results) -> bool {
        let runs = |method| results.of(&format!("{}#{method}", self.class));
        let (passing, failing) = (runs(&self.passing), runs(&self.failing));
        passing.passed > 0 && passing.failed == 0 && failing.failed > 0 && failing.passed == 0
    }

    /// Its class file, from its module's folder.
    pub fn class_file(&self) -> PathBuf {
        format!("target/test-classes/{}.class", self.class.replace('.', "/")).into()
    }

    /// Whether this is the name of one of its halves.
    pub fn owns(&self, test: &str) -> bool {
        crate::reports::split(test).0 == self.class
    }
}

/// The part of a test class's name that decides which plug-in runs it.
pub fn naming(class: &str) -> (&'static str, &'static str) {
    match SUFFIXES.into_iter().find(|suffix| class.ends_with(suffix)) {
        Some(suffix) => ("", suffix),
        None => PREFIXES
            .into_iter()
            .find(|prefix| class.starts_with(prefix))
            .map_or(("", "Test"), |prefix| (prefix, "")),
    }
}

fn class_name(neighbour: &str) -> String {
    let (prefix, suffix) = naming(neighbour);
    format!("{prefix}{}{suffix}", word())
}

/// A random name for a class.
pub fn word() -> String {
    let letters = std::iter::repeat_with(fastrand::lowercase).take(fastrand::usize(9..14));
    [fastrand::uppercase()].into_iter().chain(letters).collect()
}

/// What makes a class a test like its neighbour.
struct Framework {
    import: &'static str,
    assertions: &'static str,
    is_annotated: bool,
}

fn framework(neighbour: &Outline) -> Framework {
    let imports = |prefix| neighbour.imports.iter().any(|import| import.starts_with(prefix));
    let annotated = |import, assertions| Framework { import, assertions, is_annotated: true };
    if neighbour.imports.iter().any(|import| import == "org.junit.Test") {
        annotated("org.junit.Test", "org.junit.Assert")
    } else if imports("org.junit.jupiter") {
        annotated("org.junit.jupiter.api.Test", "org.junit.jupiter.api.Assertions")
    } else if imports("org.testng") {
        annotated("org.testng.annotations.Test", "org.testng.Assert")
    } else if imports("org.junit") {
        annotated("org.junit.Test", "org.junit.Assert")
    } else {
        Framework { import: "junit.framework.TestCase", assertions: "TestCase", is_annotated: false }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn planted(file: &str, neighbour: &str) -> (Plant, String) {
        let folder = tempfile::tempdir().unwrap();
        let tree = Tree::open(folder.path()).unwrap();
        tree.write(file.as_ref(), neighbour.as_bytes(), false).unwrap();
        let plant = Plant::place(&tree, &tree, file.as_ref(), true).unwrap();
        let name = plant.class.rsplit('.').next().unwrap();
        let source = std::fs::read_to_string(folder.path().join(format!("{name}.java"))).unwrap();
        (plant, source)
    }

    #[test]
    fn a_plant_takes_after_its_neighbour() {
        let (plant, source) = planted(
            "SumIT.java",
            "/* Licence */\npackage a;\nimport org.junit.jupiter.api.*;\nclass SumIT {}",
        );
        assert!(plant.class.starts_with("a.") && plant.class.ends_with("IT"), "{}", plant.class);
        assert!(
            source.starts_with("/* Licence */\npackage a;\n\nimport org.junit.jupiter.api.Test;"),
            "{source}"
        );

        let (plant, source) =
            planted("TestSum.java", "import junit.framework.*;\nclass TestSum extends TestCase {}");
        assert!(plant.class.starts_with("Test") && source.contains("extends TestCase"), "{source}");
    }

    #[test]
    fn only_the_true_outcomes_count() {
        let (plant, _) = planted("SumTest.java", "import org.junit.Test; class SumTest {}");
        let reported = |passing: &str, failing: &str| {
            let case =
                |name, body| format!("<testcase classname='{}' name='{name}'>{body}</testcase>", plant.class);
            let mut results = Results::default();
            results
                .add_report((case(&plant.passing, passing) + &case(&plant.failing, failing)).as_bytes())
                .unwrap();
            plant.reported_truly(&results)
        };
        assert!(reported("", "<failure/>"));
        assert!(
            !reported("", "")
                && !reported("<failure/>", "<failure/>")
                && !reported("<skipped/>", "<skipped/>")
        );
        assert!(!plant.reported_truly(&Results::default()));
    }
}
