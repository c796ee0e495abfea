//! `examroom gc`.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use examroom_grader::Fault;
use examroom_policies::{parse_duration, printable};
use examroom_runner::{Folders, RunFolder, SealKey};
use indicatif::HumanBytes;
use jiff::Timestamp;

use super::{DONE, FAILED};
use crate::terminal::{complain, count, note, say};

#[derive(Args)]
#[command(group = clap::ArgGroup::new("rule").required(true).multiple(true))]
pub(crate) struct GcFlags {
    /// A folder with runs below it [default: the runs in your state folder]
    #[arg(value_name = "DIR")]
    dir: Option<PathBuf>,
    /// Only runs that began longer ago than this, such as 30d or 12h
    #[arg(long, value_name = "AGE", group = "rule", value_parser = parse_duration)]
    older_than: Option<Duration>,
    /// Leave the latest N runs whole
    #[arg(long, value_name = "N", group = "rule")]
    keep: Option<usize>,
    /// Say what would go, and remove nothing
    #[arg(long)]
    dry_run: bool,
}

pub(super) fn gc(flags: &GcFlags) -> Result<u8, Fault> {
    let folders = Folders::find()?;
    let (key, mut status) = (SealKey::open(&folders)?, DONE);
    let runs = match &flags.dir {
        Some(dir) => RunFolder::find_all(std::slice::from_ref(dir))?,
        None => RunFolder::find_readable(&folders.runs()).0,
    };
    let mut finished = Vec::new();
    for run in runs.into_iter().filter(|run| run.result_path().exists() && !run.is_live()) {
        match run.result() {
            Ok(result) => {
                finished.push((result.started_at, result.regrades.is_none() && !run.is_imported(), run))
            }
            Err(fault) => note(&format!("left alone: {}", fault.message)),
        }
    }
    finished.sort_by_key(|(began, ..)| std::cmp::Reverse(*began));
    let is_old = |began: Timestamp| {
        let age = Duration::try_from(Timestamp::now().duration_since(began)).unwrap_or_default();
        flags.older_than.is_none_or(|least| age > least)
    };
    let (mut pruned, mut freed) = (0, 0);
    // Regrades and imports take none of the places that are kept.
    let mut places = flags.keep.unwrap_or(0);
    let later = finished.iter().skip_while(|(_, counts, _)| {
        let is_kept = places > 0;
        places = places.saturating_sub((*counts).into());
        is_kept
    });
    for (.., run) in later.filter(|(began, ..)| is_old(*began)) {
        let name = run.path().display();
        let bulk =
            run.bulk(&key).inspect_err(|fault| note(&format!("left alone: run {name}: {}", fault.message)));
        let Ok(Some(bulk)) = bulk else { continue };
        let (files, bytes) = (bulk.files() as u64, bulk.bytes);
        if let Err(fault) = if flags.dry_run { Ok(()) } else { bulk.remove(&key) } {
            complain(&fault.message);
            status = FAILED;
            continue;
        }
        say(printable(&format!("{name}: {}, {}", count(files, "file"), HumanBytes(bytes))))?;
        (pruned, freed) = (pruned + 1, freed + bytes);
    }
    let verb = if flags.dry_run { "Would free" } else { "Freed" };
    say(format_args!(
        "{verb} {} in {}. Verdicts, patches, audit logs and seals are kept.",
        HumanBytes(freed),
        count(pruned, "run")
    ))?;
    Ok(status)
}
