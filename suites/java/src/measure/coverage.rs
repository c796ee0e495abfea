//! JaCoCo's agent, which is given to the JVM itself, so that it needs nothing from the pom.

use std::collections::BTreeSet;
use std::path::Path;

use examroom_suite::trees::Tree;
use examroom_suite::{Bench, Downloader, Fault, Mount};

use crate::project::{self, has_extension, is_under, main_class};
use crate::registry;

const VERSION: &str = "0.8.13";
const AGENT: [&str; 3] =
    ["org.jacoco.agent", "-runtime.jar", "47e700ccb0fdb9e27c5241353f8161938f4e53c3561dd35e063c5fe88dc3349b"];
const REPORTER: [&str; 3] =
    ["org.jacoco.cli", "-nodeps.jar", "8f748683833d4dc4d72cea5d6b43f49344687b831e0582c97bcb9b984e3de0a3"];
const FOLDER: &str = "/run/examroom/coverage";
const RECORD: &str = "jacoco.exec";
const MAX_RECORD_BYTES: u64 = 256 << 20;
const MAX_PATTERNS: usize = 200;

pub(crate) struct Jacoco {
    agent: Vec<u8>,
    pub(super) reporter: Vec<u8>,
}

impl Jacoco {
    pub(crate) fn download(downloader: &dyn Downloader) -> Result<Self, Fault> {
        let get = |[artifact, ending, sha256]: [&str; 3]| {
            registry::tool(
                downloader,
                &registry::path("org.jacoco", artifact, VERSION, ending).unwrap_or_default(),
                sha256,
            )
        };
        Ok(Self { agent: get(AGENT)?, reporter: get(REPORTER)? })
    }

    /// The JVM's option and its folder. It takes in the project's packages alone, which leaves Maven's JVM fast.
    pub(super) fn attach(&self, bench: &Bench) -> Result<(String, Mount), Fault> {
        let source = bench.site().folder("coverage")?;
        Tree::open(&source)?.write("agent.jar".as_ref(), &self.agent, false)?;
        let sources = project::files(bench.tree(), |path| has_extension(path, "java"))?;
        let patterns =
            BTreeSet::from_iter(sources.iter().filter_map(|path| main_class(path)).map(|(_, class)| {
                let package = class.rsplit_once('.').map_or(&*class, |(package, _)| package);
                Vec::from_iter(package.split('.').take(3)).join(".") + "*"
            }));
        let includes = match patterns.len() {
            1..=MAX_PATTERNS => Vec::from_iter(patterns).join(":"),
            _ => "*".into(),
        };
        let option = format!("-javaagent:{FOLDER}/agent.jar=destfile={FOLDER}/{RECORD},includes={includes}");
        Ok((option, Mount { source, target: FOLDER.into(), writable: true }))
    }
}

/// What our agent recorded.
pub(super) fn our_record(bench: &Bench) -> Result<Option<Vec<u8>>, Fault> {
    let folder = Tree::open(&bench.site().folder("coverage")?)?;
    Ok(folder.read(RECORD.as_ref(), MAX_RECORD_BYTES).ok().flatten())
}

/// What the project's own did. Such files can be joined end to end.
pub(super) fn own_record(bench: &Bench) -> Result<Option<Vec<u8>>, Fault> {
    let is_record = |path: &Path| has_extension(path, "exec") && is_under(path, "target");
    let mut all = Vec::new();
    for path in project::files(bench.tree(), is_record)? {
        let record = bench.tree().read(&path, MAX_RECORD_BYTES - all.len() as u64).ok().flatten();
        all.extend(record.filter(|record| record.starts_with(&[1, 0xc0, 0xc0])).unwrap_or_default());
    }
    Ok(Some(all).filter(|all| !all.is_empty()))
}
