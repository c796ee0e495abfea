//! The refactoring suite, and any benchmark that a manifest describes.
//!
//! `import` turns a `manifest` and a source of tasks into task folders, each with a `plan`. The `examiner` runs that
//! plan's `stages`, which compare a patch with a `baseline` that is measured once.

#![forbid(unsafe_code)]

mod baseline;
mod examiner;
mod expression;
mod import;
mod manifest;
mod plan;
mod scene;
mod stages;

use examroom_suite::clap::{self, FromArgMatches, Subcommand};
use examroom_suite::{Examiner, Fault, Host, Suite, Task, given};

use self::manifest::BuiltIn;

const NAME: &str = "refactoring";

/// The suite.
#[derive(Clone, Copy, Debug)]
pub struct Refactoring;

#[derive(Subcommand)]
enum Action {
    /// Write a benchmark's tasks
    #[command(subcommand)]
    Import(import::Source),
    /// Print a built-in benchmark's manifest, to change and pass as --manifest
    Manifest { benchmark: BuiltIn },
}

impl Suite for Refactoring {
    fn name(&self) -> &'static str {
        NAME
    }

    fn command(&self) -> clap::Command {
        Action::augment_subcommands(clap::Command::new("refactor"))
            .about("The refactoring suite, and benchmarks of your own")
            .subcommand_required(true)
            .arg_required_else_help(true)
    }

    fn run(&self, arguments: &clap::ArgMatches, host: &dyn Host) -> Result<(), Fault> {
        match Action::from_arg_matches(arguments).map_err(Fault::input)? {
            Action::Import(source) => source.import(host),
            Action::Manifest { benchmark } => benchmark.text().lines().try_for_each(given::say),
        }
    }

    fn examiner(&self, task: &Task) -> Result<Option<Box<dyn Examiner>>, Fault> {
        Ok(Some(Box::new(examiner::PlanExaminer::open(task)?)))
    }
}
