//! One run of Maven, and the evidence that it leaves.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use examroom_suite::trees::{self, Entry, Kind, Tree};
use examroom_suite::{Bench, Command, Fault, Mount, Stage, StageRun};

use crate::class_file::ClassFile;
use crate::project::{MAX_ENTRIES, has_extension, modules};
use crate::reports::Results;

pub(crate) const MAX_CLASS_BYTES: u64 = 64 << 20;
const MAX_REPORT_BYTES: u64 = 128 << 20;
const MAX_BYTES_OF_ALL: u64 = 2 << 30;
const REPORT_FOLDERS: [&str; 2] = ["surefire-reports", "failsafe-reports"];
/// Test failures are judged by name from the reports. Stopping at the first would hide later modules.
pub(crate) const IGNORE_FAILURES: &str = "-Dmaven.test.failure.ignore=true";
/// Maven's own JVM is too short-lived for the optimising compiler to pay. The tests' JVMs are left as they are.
const START: &str = r#"MAVEN_OPTS="-XX:TieredStopAtLevel=1 $MAVEN_OPTS"
JAVA_TOOL_OPTIONS="${JAVA_TOOL_OPTIONS:+$JAVA_TOOL_OPTIONS }$0"
export MAVEN_OPTS ${0:+JAVA_TOOL_OPTIONS}
exec mvn --batch-mode --no-transfer-progress "$@""#;

/// How to run Maven.
#[derive(Clone, Debug, Default)]
pub(crate) struct Maven {
    pub(crate) arguments: Vec<String>,
    /// An option for every JVM that it starts, and the folder that this needs.
    pub(crate) agent: Option<(String, Mount)>,
    pub(crate) time: Option<Duration>,
}

#[derive(Clone, Debug)]
pub(crate) struct Build {
    pub(crate) run: StageRun,
    pub(crate) tests: Results,
    /// The files under each `target/classes`.
    pub(crate) classes: BTreeMap<PathBuf, ClassFile>,
    /// Why the evidence is incomplete, if it is.
    pub(crate) unreadable: Option<String>,
}

impl Maven {
    pub(crate) fn new(arguments: &[&str], time: Option<Duration>) -> Self {
        Self { arguments: arguments.iter().map(|word| (*word).into()).collect(), agent: None, time }
    }

    pub(crate) fn verify(time: Option<Duration>) -> Self {
        Self::new(&[IGNORE_FAILURES, "clean", "verify"], time)
    }

    pub(crate) fn run(self, bench: &Bench, log: &str) -> Result<StageRun, Fault> {
        let (option, mount) = self.agent.unzip();
        let start =
            ["/bin/sh", "-c", START].map(String::from).into_iter().chain([option.unwrap_or_default()]);
        let command = Command::new(start.chain(self.arguments));
        bench.run(Stage {
            log: log.into(),
            command,
            mounts: Vec::from_iter(mount),
            time: self.time,
            ..Stage::default()
        })
    }

    /// Builds the bench's tree. Errors that the tree causes are the caller's to blame on the patch.
    pub(crate) fn build(self, bench: &Bench, log: &str) -> Result<Build, Fault> {
        // Reports and classes must be this build's own, even if the pom switches `clean` off.
        for module in modules(bench.tree())? {
            bench.tree().remove(&module.join("target"))?;
        }
        let run = self.run(bench, log)?;
        let mut build = Build { run, tests: Results::default(), classes: BTreeMap::new(), unreadable: None };
        match build.gather(bench.tree()) {
            Err(error) if error.blames_content() => build.unreadable = Some(error.to_string()),
            other => other?,
        }
        Ok(build)
    }
}

impl Build {
    /// Why the build cannot count, apart from its tests.
    pub(crate) fn fault(&self) -> Option<String> {
        if self.run.ending.success() {
            return self.unreadable.as_ref().map(|why| format!("the build's output cannot be read: {why}"));
        }
        let errors = || self.run.tail.lines().filter_map(|line| line.strip_prefix("[ERROR] "));
        let causes = ["Failed to execute goal", "Non-resolvable", "Non-parseable"];
        let is_cause = |line: &&str| causes.iter().any(|cause| line.trim_start().starts_with(cause));
        let error = errors().find(is_cause).or_else(|| errors().next());
        let error = error.map(|line| format!(": {:.600}", line.trim())).unwrap_or_default();
        Some(format!("`mvn clean verify` {}{error}", self.run.ending))
    }

    /// Where a module's main class is compiled to.
    pub(crate) fn class_file(module: &Path, class: &str) -> PathBuf {
        module.join(format!("target/classes/{}.class", class.replace('.', "/")))
    }

    pub(crate) fn has_class(&self, module: &Path, class: &str) -> bool {
        self.classes.contains_key(&Self::class_file(module, class))
    }

    /// The classes whose version is not this one.
    pub(crate) fn classes_other_than(&self, version: u16) -> impl Iterator<Item = String> {
        let others = self.classes.iter().rev().filter(|(_, class)| class.version != version);
        let one_of_each = BTreeMap::from_iter(others.map(|(path, class)| (class.version, path)));
        one_of_each.into_iter().map(|(version, path)| format!("{} has version {version}", path.display()))
    }

    fn gather(&mut self, tree: &Tree) -> Result<(), trees::Error> {
        let modules = modules(tree)?;
        let output = |path: &Path| output_folder(path, &modules).map(OsStr::to_owned);
        let wanted = |path: &Path| match output(path) {
            // A multi-release jar holds classes for other versions on purpose.
            Some(folder) if folder == "classes" => !path.ends_with("META-INF/versions"),
            Some(folder) => REPORT_FOLDERS.iter().any(|name| folder == *name),
            None => modules.iter().any(|module| module.join("target").starts_with(path)),
        };
        let mut allowance = MAX_BYTES_OF_ALL;
        let mut read = |path: &Path, most: u64| {
            let bytes = tree.read(path, most.min(allowance)).map(Option::unwrap_or_default);
            bytes.inspect(|bytes| allowance -= bytes.len() as u64)
        };
        for Entry { path, .. } in
            tree.list(&wanted, MAX_ENTRIES)?.into_iter().filter(|it| it.kind == Kind::File)
        {
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let Some(folder) = output(&path).filter(|folder| wanted(&path) && *folder != *name) else {
                continue;
            };
            if folder == "classes" && has_extension(&path, "class") {
                let class = ClassFile::read(&read(&path, MAX_CLASS_BYTES)?);
                self.classes.insert(path, class);
            } else if folder != "classes"
                && name.starts_with("TEST-")
                && name.ends_with(".xml")
                && let Err(why) = self.tests.add_report(&read(&path, MAX_REPORT_BYTES)?)
            {
                self.unreadable = Some(format!("{}: {why}", path.display()));
            }
        }
        Ok(())
    }
}

/// All that a stage printed, as far as its log keeps it.
pub(crate) fn log_of(run: &StageRun) -> Result<String, Fault> {
    Ok(String::from_utf8_lossy(&fs::read(&run.log).map_err(Fault::file("read", &run.log))?).into_owned())
}

/// For a path in `MODULE/target/NAME`, that name.
fn output_folder<'a>(path: &'a Path, modules: &BTreeSet<PathBuf>) -> Option<&'a OsStr> {
    let is_target = |folder: &Path| {
        folder.ends_with("target") && folder.parent().is_some_and(|module| modules.contains(module))
    };
    path.ancestors().filter(|folder| folder.parent().is_some_and(is_target)).last()?.file_name()
}
