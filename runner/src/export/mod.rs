//! Finished trials in other tools' formats. The trials may have come from anywhere.

mod files;
mod harbor;
mod summary;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use examroom_grader::Fault;

pub use self::harbor::export_harbor_job;
use crate::{Outcome, RunFolder, RunResult, Trial};

/// The trials in or under a folder.
#[derive(Debug)]
pub struct Export {
    /// Those that are finished, each once.
    pub trials: Vec<Trial>,
    /// How many runs are unfinished, have no task, or are copies.
    pub passed_over: u64,
    /// What is wrong with each of the rest.
    pub unreadable: Vec<Fault>,
    source: PathBuf,
}

impl Export {
    /// Reads their results. No link is followed.
    pub fn find(dir: &Path) -> Result<Self, Fault> {
        let source = dir.canonicalize().unwrap_or_else(|_| dir.into());
        let mut export = Self { trials: Vec::new(), passed_over: 0, unreadable: Vec::new(), source };
        let (mut seen, mut own, mut runs) =
            (HashSet::new(), HashSet::new(), RunFolder::find_all(&[dir.into()])?);
        // An import can neither stand in for one of the operator's trials nor grade it again.
        runs.sort_by_cached_key(RunFolder::is_imported);
        for folder in runs {
            let is_intruder = |result: &RunResult| {
                folder.is_imported()
                    && result.regrades.as_ref().is_some_and(|earlier| own.contains(&earlier.id))
            };
            if folder.result_path().symlink_metadata().is_err() || harbor::is_exported(&folder) {
                export.passed_over += 1;
                continue;
            }
            match folder.result() {
                Ok(result)
                    if !result.task_checksum.is_empty()
                        && is_graded(&result.outcome)
                        && !is_intruder(&result)
                        && seen.insert(result.id) =>
                {
                    own.extend((!folder.is_imported()).then_some(result.id));
                    export.trials.push(Trial { folder, result });
                }
                Ok(_) => export.passed_over += 1,
                Err(fault) => export.unreadable.push(fault),
            }
        }
        Ok(export)
    }
}

fn is_graded(outcome: &Outcome) -> bool {
    !matches!(outcome, Outcome::Pending | Outcome::Completed)
}
