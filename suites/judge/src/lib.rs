//! The fix judge: a model's grade of each migrated file.
//!
//! `kai` and `changes` turn other tools' files into fixes. `grading` has models give each a card, `facts` holds
//! that to a parser and a compiler, and `report` sums the cards up. `stage` does the same for a trial.

#![forbid(unsafe_code)]

mod calibrate;
mod card;
mod changes;
mod evaluate;
mod facts;
mod fix;
mod grading;
mod kai;
mod parse;
mod report;
mod stage;
mod text;

use examroom_suite::clap::{self, FromArgMatches, Subcommand};
use examroom_suite::{Examiner, Fault, Host, Reviewer, Suite, Task, interrupt};

pub use self::card::{Card, Mishap, Row};
pub use self::evaluate::grade_one;
pub use self::fix::{Change, Fix, Incident};
pub use self::grading::JudgeFlags;

/// The suite.
#[derive(Clone, Copy, Debug)]
pub struct FixJudge;

#[derive(Subcommand)]
enum Action {
    /// Ask a Kai server to fix each file that an analysis names
    RunKai(kai::server::Arguments),
    /// Write a log of fixes from Kai's traces, or from an analysis and a repository's changes
    Parse(parse::Arguments),
    /// Have a model give each fix in a log a card of marks
    Evaluate(evaluate::Arguments),
    /// Write cards as a table: CSV, JSON or HTML
    Report(report::Arguments),
    /// Measure how well a model tells good fixes from planted bad ones
    Calibrate(calibrate::Arguments),
}

impl Suite for FixJudge {
    fn name(&self) -> &'static str {
        "fix-judge"
    }

    fn command(&self) -> clap::Command {
        Action::augment_subcommands(clap::Command::new("judge"))
            .about("Have a model grade each migrated file")
            .subcommand_required(true)
            .arg_required_else_help(true)
    }

    fn run(&self, arguments: &clap::ArgMatches, host: &dyn Host) -> Result<(), Fault> {
        let watch = || interrupt::watch().map_err(Fault::host);
        match Action::from_arg_matches(arguments).map_err(Fault::input)? {
            Action::RunKai(arguments) => watch().and_then(|()| kai::server::run(&arguments, host)),
            Action::Parse(arguments) => parse::parse(&arguments, host),
            Action::Evaluate(arguments) => watch().and_then(|()| evaluate::evaluate(&arguments, host)),
            Action::Report(arguments) => report::report(&arguments, host),
            Action::Calibrate(arguments) => watch().and_then(|()| calibrate::calibrate(&arguments, host)),
        }
    }

    fn examiner(&self, _: &Task) -> Result<Option<Box<dyn Examiner>>, Fault> {
        Ok(None)
    }

    fn reviewer(&self) -> Option<&dyn Reviewer> {
        Some(self)
    }
}
