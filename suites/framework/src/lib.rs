//! The suite of ports from Django REST Framework to FastAPI and Flask.
//!
//! A `contract` is a task, read from our layout or from `sanka`'s. `grading` plays its `scenario`s against the
//! source and against an `overlay` on it, each a server in a room of its own, and compares what it sees from
//! outside. `author` writes tasks.

#![forbid(unsafe_code)]

mod author;
mod contract;
mod embedded;
mod examiner;
mod files;
mod grading;
mod matrix;
mod overlay;
mod release;
mod sanka;
mod saved;
mod scenario;
mod score;
mod text;
mod treatments;

use examroom_suite::clap::{self, FromArgMatches, Subcommand};
use examroom_suite::{Examiner, Fault, Format, Host, Suite, Task};

const NAME: &str = "framework-migration";
const WORKDIR: &str = "/app";
/// The policy of its rooms. The time zone is fixed so that verdicts travel.
const POLICY: &str = "version = 1\n[environment]\nset = { TZ = \"UTC\" }\n";

/// The suite.
#[derive(Clone, Copy, Debug)]
pub struct FrameworkMigration;

#[derive(Subcommand)]
enum Action {
    /// Write the suite's 17 tasks
    Tasks(author::TasksFlags),
    /// Write a task from your own project and a file of scenarios
    Task(Box<author::ProjectFlags>),
    /// Grade candidates or patches, with a chosen seed, and show each difference
    Grade(saved::GradeFlags),
    /// Turn a frozen patch into a candidate.yaml and its overlay
    Candidate(saved::ConvertFlags),
    /// Write the treatments `sanka-cli` and `with-sanka`, for `eval --treatment`
    Treatments(treatments::Flags),
    /// Grade a converter's untouched output on every task, and compare with saved verdicts
    ReleaseCheck(release::Flags),
    /// Give pass@1 and the route-weighted score of each lane
    Score(score::Flags),
}

impl Suite for FrameworkMigration {
    fn name(&self) -> &'static str {
        NAME
    }

    fn lane(&self, task: &Task) -> Option<(String, u32)> {
        contract::Terms::read(&task.dir).ok().map(|terms| (terms.framework.lane(), terms.routes))
    }

    fn matrix(&self, file: &serde_json::Value) -> Option<Result<serde_json::Value, String>> {
        matrix::convert(file)
    }

    fn command(&self) -> clap::Command {
        Action::augment_subcommands(clap::Command::new("framework"))
            .about("The suite of ports from Django REST Framework to FastAPI and Flask")
            .subcommand_required(true)
            .arg_required_else_help(true)
    }

    fn run(&self, arguments: &clap::ArgMatches, host: &dyn Host) -> Result<(), Fault> {
        match Action::from_arg_matches(arguments).map_err(Fault::input)? {
            Action::Tasks(flags) => author::write_tasks(&flags, host),
            Action::Task(flags) => author::write_project(&flags, host),
            Action::Grade(flags) => saved::grade(&flags, host),
            Action::Candidate(flags) => saved::convert(&flags, host),
            Action::Treatments(flags) => treatments::write(&flags, host),
            Action::ReleaseCheck(flags) => release::check(&flags, host),
            Action::Score(flags) => score::print(&flags, host),
        }
    }

    fn examiner(&self, task: &Task) -> Result<Option<Box<dyn Examiner>>, Fault> {
        Ok(Some(Box::new(examiner::PortJudge::new(contract::Contract::read(&task.dir)?))))
    }

    fn format(&self) -> Option<&dyn Format> {
        Some(&saved::SankaFiles)
    }
}
