//! The Java 8 to 17 migration suite.
//!
//! `author` measures a repository's own migration and writes it as a task, with a `requirements` file.
//! `judge` holds a patch to that file: `tamper` reads the patched tests, `plant` adds one that must
//! fail, and `build` runs Maven and gathers the evidence.

#![forbid(unsafe_code)]

mod author;
mod build;
mod judge;
mod plant;
mod reports;
mod requirements;
mod source;
mod tamper;

use examroom_suite::clap::{self, FromArgMatches, Subcommand};
use examroom_suite::{Examiner, Fault, Host, Suite, Task};

const NAME: &str = "java-migration";
const SOURCE_JDK: u16 = 8;
const TARGET_JDK: u16 = 17;

/// The suite.
#[derive(Clone, Copy, Debug)]
pub struct JavaMigration;

#[derive(Subcommand)]
enum Action {
    /// Write a task from a repository's own move from Java 8 to 17
    Task(author::Arguments),
}

impl Suite for JavaMigration {
    fn name(&self) -> &'static str {
        NAME
    }

    fn command(&self) -> clap::Command {
        Action::augment_subcommands(clap::Command::new("java"))
            .about("The Java 8 to 17 migration suite")
            .subcommand_required(true)
            .arg_required_else_help(true)
    }

    fn run(&self, arguments: &clap::ArgMatches, host: &dyn Host) -> Result<(), Fault> {
        match Action::from_arg_matches(arguments).map_err(Fault::input)? {
            Action::Task(arguments) => author::write_task(&arguments, host),
        }
    }

    fn examiner(&self, task: &Task) -> Result<Option<Box<dyn Examiner>>, Fault> {
        let requirements = requirements::Requirements::read(task)?;
        Ok(Some(Box::new(judge::MigrationJudge { requirements, time: task.verifier.time })))
    }
}

/// The policy of a room that builds with this JDK. The time zone is fixed so that verdicts travel.
fn policy(jdk: u16) -> String {
    format!(
        "version = 1\nextends = [\"java\"]\ntoolchains = [\"jdk-{jdk}\", \"maven\"]\n\
         [environment]\nset = {{ TZ = \"UTC\" }}\n"
    )
}
