//! Writes tasks: the suite's own from the `catalog`, or one from a user's `project`.

mod blueprint;
mod catalog;
mod project;

use std::path::{Path, PathBuf};

use examroom_suite::clap::{self, Args};
use examroom_suite::{Draft, Fault, Host};

pub(crate) use self::catalog::weights;
pub(crate) use self::project::{Flags as ProjectFlags, write as write_project};

#[derive(Args)]
pub(crate) struct TasksFlags {
    /// The folder to write them in
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Only these, such as drf-flask-004
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    only: Vec<String>,
}

pub(crate) fn write_tasks(flags: &TasksFlags, host: &dyn Host) -> Result<(), Fault> {
    let count = write_catalog(&flags.out, &flags.only, host)?.len();
    host.note(&format!("wrote {count} task{} in {}", if count == 1 { "" } else { "s" }, flags.out.display()));
    Ok(())
}

/// Writes the chosen tasks, or all, and gives their ids.
pub(crate) fn write_catalog(out: &Path, only: &[String], host: &dyn Host) -> Result<Vec<String>, Fault> {
    let mut all = catalog::blueprints()?;
    let ids = Vec::from_iter(all.iter().map(|blueprint| blueprint.terms.id.clone()));
    if let Some(unknown) = only.iter().find(|id| !ids.contains(id)) {
        return Err(Fault::input(format_args!(
            "there is no task {unknown:?}; choose from {}",
            ids.join(", ")
        )));
    }
    all.retain(|blueprint| only.is_empty() || only.contains(&blueprint.terms.id));
    all.iter().try_for_each(|blueprint| Draft::check(&out.join(&blueprint.terms.id)))?;
    for blueprint in &all {
        blueprint.draft(&out.join(&blueprint.terms.id), host)?.finish()?;
    }
    Ok(all.into_iter().map(|blueprint| blueprint.terms.id).collect())
}
