//! The Java 8 to 17 migration suite.
//!
//! `miner` finds migrations in repositories' histories, by the levels that `project` reads. `author` measures one and
//! writes it as a task, with a `requirements` file. `verdict` holds a patch to that file, from the evidence that
//! `build` and `measure` gather in rooms.

#![forbid(unsafe_code)]

mod agents;
mod author;
mod build;
mod class_file;
mod measure;
mod miner;
mod project;
mod published;
mod requirements;
mod text;
mod verdict;
mod versions;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use examroom_suite::clap::{self, FromArgMatches, Subcommand};
use examroom_suite::jvm::{registry, reports, source, tamper};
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
    /// Find such moves in a dataset's repositories, and write and prove a task for each
    BuildTasks(miner::Arguments),
    /// Make a table of dependencies' newest versions from the registry, as of a date
    Versions(versions::Arguments),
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
            Action::BuildTasks(arguments) => miner::mine(&arguments, host),
            Action::Versions(arguments) => versions::write_table(&arguments, host),
        }
    }

    fn agents(&self) -> &'static [&'static str] {
        &agents::NAMES
    }

    fn examiner(&self, task: &Task) -> Result<Option<Box<dyn Examiner>>, Fault> {
        Ok(Some(Box::new(verdict::MigrationExaminer::open(task)?)))
    }
}

/// What a room builds with.
#[derive(Clone, Copy)]
struct Tools {
    jdk: u16,
    maven: &'static str,
}

impl Tools {
    /// MigrationBench's Maven. The default plug-ins of earlier ones run no JUnit 5 test, and print other counts.
    const NEW: Self = Self { jdk: TARGET_JDK, maven: "maven-3.9" };
    const OLD: Self = Self { jdk: SOURCE_JDK, ..Self::NEW };

    /// The time zone is fixed so that verdicts travel. The lists of names in `tests/` are no part of the answer.
    fn policy(self) -> String {
        let Self { jdk, maven } = self;
        format!(
            "version = 1\nextends = [\"java\"]\ntoolchains = [\"jdk-{jdk}\", \"{maven}\"]\n\
             [environment]\nset = {{ TZ = \"UTC\" }}\n\
             [leak]\nignore = [\"tests/migration.json\", \"tests/test_weights.json\", \"tests/test_outputs.py\"]\n"
        )
    }
}

/// A file that the operator named, which may be a pipe.
fn read_given(path: &Path, max_bytes: u64) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(max_bytes + 1).read_to_end(&mut bytes))
        .map_err(|it| it.to_string())?;
    match bytes.len() as u64 > max_bytes {
        true => Err(format!("it is over the limit of {} MiB", max_bytes >> 20)),
        false => Ok(bytes),
    }
}
