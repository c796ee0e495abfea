//! One run of `mvn clean verify`, and the evidence that it leaves.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use examroom_suite::trees::{self, Entry, Kind, Tree};
use examroom_suite::{Bench, Command, Fault, Stage, StageRun};

use crate::reports::Results;

pub(crate) const MAX_ENTRIES: usize = 1_000_000;
const MAX_REPORT_BYTES: u64 = 128 << 20;
const MAX_BYTES_OF_ALL_REPORTS: u64 = 2 << 30;
const REPORT_FOLDERS: [&str; 2] = ["surefire-reports", "failsafe-reports"];
/// Test failures are judged by name from the reports. Stopping at the first would hide later modules.
const MAVEN: [&str; 6] =
    ["mvn", "--batch-mode", "--no-transfer-progress", "-Dmaven.test.failure.ignore=true", "clean", "verify"];

#[derive(Clone, Debug)]
pub(crate) struct Build {
    pub(crate) run: StageRun,
    pub(crate) tests: Results,
    /// Each major version found under `target/classes`, with one file that has it.
    pub(crate) class_versions: BTreeMap<u16, PathBuf>,
    /// Why the evidence is incomplete, if it is.
    pub(crate) unreadable: Option<String>,
}

impl Build {
    /// Builds the bench's tree. Errors that the tree causes are the caller's to blame on the patch.
    pub(crate) fn run(bench: &Bench, log: &str, time: Option<Duration>) -> Result<Self, Fault> {
        // Reports and classes must be this build's own, even if the pom switches `clean` off.
        for module in modules(bench.tree())? {
            bench.tree().remove(&module.join("target"))?;
        }
        let run =
            bench.run(Stage { log: log.into(), command: Command::new(MAVEN), mounts: Vec::new(), time })?;
        let mut build =
            Self { run, tests: Results::default(), class_versions: BTreeMap::new(), unreadable: None };
        match build.gather(bench.tree()) {
            Err(error) if error.blames_content() => build.unreadable = Some(error.to_string()),
            other => other?,
        }
        Ok(build)
    }

    /// Why the build cannot count, apart from its tests.
    pub(crate) fn fault(&self) -> Option<String> {
        if self.run.ending.success() {
            return self.unreadable.as_ref().map(|why| format!("the build's output cannot be read: {why}"));
        }
        let errors = || self.run.tail.lines().filter_map(|line| line.strip_prefix("[ERROR] "));
        let error =
            errors().find(|line| line.starts_with("Failed to execute goal")).or_else(|| errors().next());
        let error: String =
            error.map(|line| format!(": {}", line.trim())).unwrap_or_default().chars().take(600).collect();
        Some(format!("`mvn clean verify` {}{error}", self.run.ending))
    }

    fn gather(&mut self, tree: &Tree) -> Result<(), trees::Error> {
        let modules = modules(tree)?;
        let output = |path: &Path| output_folder(path, &modules).map(OsStr::to_owned);
        let wanted = |path: &Path| match output(path) {
            Some(folder) => folder == "classes" || REPORT_FOLDERS.iter().any(|name| folder == *name),
            None => modules.iter().any(|module| module.join("target").starts_with(path)),
        };
        let mut allowance = MAX_BYTES_OF_ALL_REPORTS;
        for Entry { path, .. } in
            tree.list(&wanted, MAX_ENTRIES)?.into_iter().filter(|entry| entry.kind == Kind::File)
        {
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            match output(&path) {
                Some(folder) if folder == "classes" => self.add_class(tree, path, &name)?,
                Some(folder)
                    if wanted(&path)
                        && folder != *name
                        && name.starts_with("TEST-")
                        && name.ends_with(".xml") =>
                {
                    let xml = tree.read(&path, MAX_REPORT_BYTES.min(allowance))?.unwrap_or_default();
                    allowance -= xml.len() as u64;
                    if let Err(why) = self.tests.add_report(&xml) {
                        self.unreadable = Some(format!("{}: {why}", path.display()));
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn add_class(&mut self, tree: &Tree, path: PathBuf, name: &str) -> Result<(), trees::Error> {
        // A multi-release jar holds classes for other versions on purpose.
        if name.ends_with(".class") && !path.ancestors().any(|folder| folder.ends_with("META-INF/versions")) {
            let version = match tree.read_prefix(&path, 8)?.as_deref() {
                Some(&[0xca, 0xfe, 0xba, 0xbe, _, _, high, low]) => u16::from_be_bytes([high, low]),
                _ => 0,
            };
            self.class_versions.entry(version).or_insert(path);
        }
        Ok(())
    }
}

/// The folders that have a pom, apart from fixtures and build output.
pub(crate) fn modules(tree: &Tree) -> Result<BTreeSet<PathBuf>, trees::Error> {
    let enter = |path: &Path| {
        ![".git", "target", "node_modules", "src/main", "src/test", "src/it"]
            .iter()
            .any(|name| path.ends_with(name))
    };
    let poms = tree
        .list(&enter, MAX_ENTRIES)?
        .into_iter()
        .filter(|entry| entry.kind != Kind::Folder && entry.path.ends_with("pom.xml"));
    Ok(poms.filter_map(|entry| entry.path.parent().map(Path::to_owned)).collect())
}

/// For a path in `MODULE/target/NAME`, that name.
fn output_folder<'a>(path: &'a Path, modules: &BTreeSet<PathBuf>) -> Option<&'a OsStr> {
    let is_target = |folder: &Path| {
        folder.ends_with("target") && folder.parent().is_some_and(|module| modules.contains(module))
    };
    path.ancestors().filter(|folder| folder.parent().is_some_and(is_target)).last()?.file_name()
}
