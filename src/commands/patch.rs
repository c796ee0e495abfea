//! `examroom diff` and `examroom apply`.

use std::fs::File;
use std::io::{self, Write};

use examroom_grader::Fault;
use examroom_runner::RunFolder;

use super::DONE;
use crate::cli::{ApplyFlags, RunName};
use crate::terminal::{Echo, count, note, written};

pub(super) fn diff(name: &RunName) -> Result<u8, Fault> {
    let path = RunFolder::find(name.run.as_deref())?.diff_path()?;
    let mut patch = File::open(&path).map_err(Fault::file("read", &path))?;
    let mut out = Echo::new(io::stdout().lock());
    written(io::copy(&mut patch, &mut out).and_then(|_| out.flush()))?;
    Ok(DONE)
}

pub(super) fn apply(flags: &ApplyFlags) -> Result<u8, Fault> {
    let run = RunFolder::find(flags.name.run.as_deref())?;
    let (tree, files) = examroom_runner::apply(&run, flags.workspace.as_deref(), flags.force)?;
    note(&format!("changed {} in {}", count(files as u64, "file"), tree.display()));
    Ok(DONE)
}
