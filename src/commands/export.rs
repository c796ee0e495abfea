//! `examroom export` and `examroom import`.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use examroom_grader::Fault;
use examroom_policies::printable;
use examroom_report::{Imported, export_zip, import_zip};
use examroom_runner::{Export, Folders, export_harbor_job};

use super::{DONE, FAILED};
use crate::terminal::{complain, count, note, say};

#[derive(Args)]
pub(crate) struct ExportFlags {
    /// A run's folder, or one with runs below it
    #[arg(value_name = "DIR")]
    dir: PathBuf,
    /// What to write
    #[arg(long, value_enum)]
    format: Format,
    /// A new file for a ZIP. For Harbor, the jobs folder, which gets one new job
    #[arg(long, value_name = "PATH")]
    output: PathBuf,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// A job that `harbor view` lists
    Harbor,
    /// Whole runs with their seals, for `examroom import`
    Zip,
}

#[derive(Args)]
pub(crate) struct ImportFlags {
    /// What `examroom export --format zip` wrote
    #[arg(value_name = "FILE")]
    file: PathBuf,
    /// The folder for all records, which gets one new folder
    #[arg(long, value_name = "DIR", default_value = "bundles")]
    out: PathBuf,
}

pub(super) fn export(flags: &ExportFlags) -> Result<u8, Fault> {
    match flags.format {
        Format::Harbor => to_harbor(flags),
        Format::Zip => to_zip(flags),
    }
}

pub(super) fn import(flags: &ImportFlags) -> Result<u8, Fault> {
    let Imported { folder, runs } = import_zip(&flags.file, &flags.out, &Folders::find()?)?;
    note(&format!(
        "imported {}; check their seals with `examroom audit verify FOLDER --key THEIR_KEY`",
        count(runs, "run")
    ));
    say(printable(&folder.to_string_lossy())).map(|()| DONE)
}

/// The file appears whole or not at all.
fn to_zip(ExportFlags { dir, output, .. }: &ExportFlags) -> Result<u8, Fault> {
    if output.symlink_metadata().is_ok() {
        return Err(Fault::input(format_args!(
            "{} exists, and an export never overwrites; choose another --output",
            output.display()
        )));
    }
    let parent = Path::new(".").join(output).with_file_name("");
    let draft = tempfile::NamedTempFile::new_in(parent).map_err(Fault::file("create", output))?;
    let runs = export_zip(dir, draft.as_file(), &note)?;
    draft.persist_noclobber(output).map_err(|lost| Fault::file("write", output)(lost.error))?;
    note(&format!(
        "exported {}; the file has their patches, so keep it out of agents' workspaces",
        count(runs, "run")
    ));
    say(printable(&output.to_string_lossy())).map(|()| DONE)
}

fn to_harbor(flags: &ExportFlags) -> Result<u8, Fault> {
    let export = Export::find(&flags.dir)?;
    export.unreadable.iter().for_each(|fault| complain(&fault.message));
    if export.passed_over > 0 {
        let runs = count(export.passed_over, "run");
        note(&format!("left out {runs}: unfinished, of no task, or a copy of another"));
    }
    let written = export_harbor_job(&export, &flags.output)?;
    note(&format!("exported {}", count(export.trials.len() as u64, "trial")));
    say(printable(&written.to_string_lossy()))?;
    Ok(if export.unreadable.is_empty() { DONE } else { FAILED })
}
