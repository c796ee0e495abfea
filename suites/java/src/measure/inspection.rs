//! What the JDK's tools and JaCoCo make of a build's classes, in a room where none of its code runs.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use examroom_suite::trees::Tree;
use examroom_suite::{Bench, Candidate, Command, Fault, Mount, Stage};

use super::Jacoco;
use crate::TARGET_JDK;
use crate::build::{Build, MAX_CLASS_BYTES};

const FOLDER: &str = "/run/examroom/inspection";
const TIME: Duration = Duration::from_secs(600);
const MAX_OUTPUT_BYTES: u64 = 64 << 20;
/// jdeprscan fails whenever a dependency's class is missing, so its status says nothing.
const SCRIPT: &str = r#"cd "$0" || exit
export JAVA_TOOL_OPTIONS='-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Duser.language=en'
jdeprscan --release "$1" classes > deprecated.txt 2>&1 &
{ jdeps --jdk-internals classes > internal.tmp && mv internal.tmp internal.txt; } &
[ ! -f jacoco.exec ] || java -jar reporter.jar report jacoco.exec --quiet --classfiles classes --csv coverage.csv
wait
grep -h -e ' deprecated ' -e Exception -e 'internal API' deprecated.txt internal.txt
exit 0"#;

/// What is absent could not be measured.
#[derive(Clone, Debug, Default)]
pub(crate) struct Inspection {
    /// Each use of a deprecated or internal API of the JDK.
    pub(crate) deprecated: Option<Vec<String>>,
    /// The percentage of lines that ran.
    pub(crate) coverage: Option<f64>,
}

impl Inspection {
    pub(super) fn of(
        inspector: &Candidate,
        bench: &Bench,
        build: &Build,
        record: Option<(&Jacoco, Vec<u8>)>,
        log: &str,
    ) -> Result<Self, Fault> {
        let (site, run) = inspector.run_unseen(|site| {
            let source = site.folder("inspection")?;
            let folder = Tree::open(&source)?;
            copy_classes(bench.tree(), build, &folder)?;
            if let Some((jacoco, record)) = record {
                folder.write("reporter.jar".as_ref(), &jacoco.reporter, false)?;
                folder.write("jacoco.exec".as_ref(), &record, false)?;
            }
            let command = Command::new(["/bin/sh", "-c", SCRIPT, FOLDER, &TARGET_JDK.to_string()]);
            let mounts = vec![Mount { source, target: FOLDER.into(), writable: true }];
            Ok(Stage { log: log.into(), command, mounts, time: Some(TIME), ..Stage::default() })
        })?;
        let folder = Tree::open(&site.folder("inspection")?)?;
        let read = |name: &str| {
            let bytes =
                folder.read(name.as_ref(), MAX_OUTPUT_BYTES).ok().filter(|_| run.ending.success())??;
            Some(String::from_utf8_lossy(&bytes).into_owned())
        };
        Ok(Self {
            deprecated: read("deprecated.txt")
                .zip(read("internal.txt"))
                .and_then(|(one, other)| uses(&one, &other)),
            coverage: read("coverage.csv").and_then(|table| line_coverage(&table)),
        })
    }
}

/// Into one folder, since JaCoCo refuses two classes of one name.
fn copy_classes(tree: &Tree, build: &Build, to: &Tree) -> Result<(), Fault> {
    let mut seen = BTreeSet::new();
    for path in build.classes.keys().filter(|path| !path.ends_with("module-info.class")) {
        let root = path.ancestors().filter(|folder| folder.ends_with("target/classes")).last();
        if let Some(name) =
            root.and_then(|root| path.strip_prefix(root).ok()).filter(|name| seen.insert(*name))
        {
            let bytes = tree.read(path, MAX_CLASS_BYTES)?.unwrap_or_default();
            to.write(&Path::new("classes").join(name), &bytes, false)?;
        }
    }
    Ok(())
}

/// From the output of jdeprscan and of jdeps, unless the first did not get through.
fn uses(deprecated: &str, internal: &str) -> Option<Vec<String>> {
    let has_run = deprecated.lines().any(|line| line.starts_with("Directory "));
    let is_whole = has_run && !deprecated.lines().any(|line| line.starts_with("Exception in thread"));
    let kinds = ["class ", "interface ", "@interface ", "enum "];
    let is_hit =
        |line: &&str| line.contains(" deprecated ") && kinds.iter().any(|kind| line.starts_with(kind));
    let is_internal =
        |line: &&str| line.starts_with(' ') && line.contains(" -> ") && line.contains("internal API");
    let lines = deprecated.lines().filter(is_hit).chain(internal.lines().filter(is_internal));
    let lines = lines.map(|line| format!("{:.200}", Vec::from_iter(line.split_whitespace()).join(" ")));
    is_whole.then(|| lines.collect::<BTreeSet<_>>().into_iter().collect())
}

/// `None` if no line ran, which means that the agent did not.
fn line_coverage(table: &str) -> Option<f64> {
    let mut reader = csv::Reader::from_reader(table.as_bytes());
    let header = reader.headers().ok()?.clone();
    let [missed, covered] =
        ["LINE_MISSED", "LINE_COVERED"].map(|name| header.iter().position(|own| own == name));
    let (mut all, mut ran) = (0.0, 0.0);
    for row in reader.records() {
        let row = row.ok()?;
        let count = |column: Option<usize>| row.get(column?)?.parse::<u32>().ok().map(f64::from);
        (all, ran) = (all + count(missed)? + count(covered)?, ran + count(covered)?);
    }
    (ran > 0.0).then(|| (ran / all * 10_000.0).round() / 100.0)
}
