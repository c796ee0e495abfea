//! Tasks from any repository's own fix.
//!
//! `split` parts the fix into a solution and hidden tests, and `author` writes them as a task and proves it.

#![forbid(unsafe_code)]

mod author;
mod split;

use examroom_suite::clap::{self, FromArgMatches, Subcommand};
use examroom_suite::{Examiner, Fault, Host, Suite, Task};

const NAME: &str = "repository-fix";

/// The suite.
#[derive(Clone, Copy, Debug)]
pub struct RepositoryFix;

#[derive(Subcommand)]
enum Action {
    /// Write a task from a repository's own fix, and prove that its tests tell the fix from the base
    New(author::Arguments),
}

impl Suite for RepositoryFix {
    fn name(&self) -> &'static str {
        NAME
    }

    fn command(&self) -> clap::Command {
        Action::augment_subcommands(clap::Command::new("task"))
            .about("Write a task")
            .subcommand_required(true)
            .arg_required_else_help(true)
    }

    fn run(&self, arguments: &clap::ArgMatches, host: &dyn Host) -> Result<(), Fault> {
        match Action::from_arg_matches(arguments).map_err(Fault::input)? {
            Action::New(arguments) => author::write_task(&arguments, host),
        }
    }

    fn examiner(&self, _: &Task) -> Result<Option<Box<dyn Examiner>>, Fault> {
        Ok(None)
    }
}
