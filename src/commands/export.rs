//! `examroom export`.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use examroom_grader::Fault;
use examroom_policies::printable;
use examroom_runner::{Export, export_harbor_job};

use super::{DONE, FAILED};
use crate::terminal::{complain, count, note, say};

#[derive(Args)]
pub(crate) struct ExportFlags {
    /// A trial's folder, or one with trials below it
    #[arg(value_name = "DIR")]
    dir: PathBuf,
    /// What to write
    #[arg(long, value_enum)]
    format: Format,
    /// Where to write it. For Harbor, the jobs folder, which gets one new job
    #[arg(long, value_name = "PATH")]
    output: PathBuf,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// A job that `harbor view` lists
    Harbor,
}

pub(super) fn export(flags: &ExportFlags) -> Result<u8, Fault> {
    let export = Export::find(&flags.dir)?;
    export.unreadable.iter().for_each(|fault| complain(&fault.message));
    if export.passed_over > 0 {
        let runs = count(export.passed_over, "run");
        note(&format!("left out {runs}: unfinished, of no task, or a copy of another"));
    }
    let written = match flags.format {
        Format::Harbor => export_harbor_job(&export, &flags.output)?,
    };
    note(&format!("exported {}", count(export.trials.len() as u64, "trial")));
    say(printable(&written.to_string_lossy()))?;
    Ok(if export.unreadable.is_empty() { DONE } else { FAILED })
}
