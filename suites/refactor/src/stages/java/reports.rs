//! Finds the test reports that Maven or Gradle left.

use std::path::Path;

use examroom_suite::Fault;
use examroom_suite::jvm::reports::Results;
use examroom_suite::trees::{self, Kind, Tree};

const MAX_ENTRIES: usize = 2_000_000;
const MAX_REPORT_BYTES: u64 = 128 << 20;
const MAX_BYTES_OF_ALL: u64 = 2 << 30;
/// What lies under these was written by a person, or copied from what was.
const NOT_OUTPUT: [&str; 5] = [".git", "src", "classes", "test-classes", "resources"];
const REPORT_FOLDERS: [&str; 3] = ["surefire-reports", "failsafe-reports", "test-results"];

/// The inner error says why they cannot be read.
pub(super) fn gather(tree: &Tree) -> Result<Result<Results, String>, Fault> {
    match read(tree) {
        Err(error) if error.blames_content() => Ok(Err(error.to_string())),
        other => Ok(other?),
    }
}

fn read(tree: &Tree) -> Result<Result<Results, String>, trees::Error> {
    let enter = |folder: &Path| !NOT_OUTPUT.iter().any(|name| folder.ends_with(name));
    let (mut results, mut allowance) = (Results::default(), MAX_BYTES_OF_ALL);
    for entry in tree.list(&enter, MAX_ENTRIES)? {
        let name = entry.path.file_name().unwrap_or_default().to_string_lossy();
        let is_placed = entry.path.iter().any(|part| REPORT_FOLDERS.iter().any(|name| part == *name));
        if entry.kind == Kind::File && is_placed && name.starts_with("TEST-") && name.ends_with(".xml") {
            let report = tree.read(&entry.path, MAX_REPORT_BYTES.min(allowance))?.unwrap_or_default();
            allowance -= report.len() as u64;
            if let Err(why) = results.add_report(&report) {
                return Ok(Err(format!("{}: {why}", entry.path.display())));
            }
        }
    }
    Ok(Ok(results))
}
