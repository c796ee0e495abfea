//! The miner's command line.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use examroom_suite::clap::{self, Args, ValueEnum};
use examroom_suite::{Fault, printable};

use crate::author::Options;

#[derive(Args, Debug)]
pub(crate) struct Arguments {
    /// The stage to take rows through, or all of them in order
    #[arg(value_enum, value_name = "STAGE")]
    pub(super) step: Step,
    /// A table with the columns `repo` and `base_commit` [default: MigrationBench's selected 300]
    #[arg(long, value_name = "CSV")]
    pub(super) dataset: Option<PathBuf>,
    /// Where each row's state is kept
    #[arg(long, value_name = "FILE", default_value = "data/migrations.jsonl")]
    pub(super) ledger: PathBuf,
    /// What OWNER/NAME is cloned from under
    #[arg(long, value_name = "URL_OR_DIR", default_value = "https://github.com")]
    pub(super) git_base: String,
    /// The folder for the tasks
    #[arg(long, visible_alias = "out", value_name = "DIR", default_value = "tasks")]
    pub(super) tasks_dir: PathBuf,
    /// Only these repositories
    #[arg(long, value_name = "OWNER/NAME", num_args = 1.., value_delimiter = ',')]
    pub(super) repos: Vec<String>,
    /// At most this many rows in each stage, or all for 0
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub(super) limit: usize,
    /// The largest share of a reference's lines that may lie outside build files, src/main and src/test
    #[arg(long, value_name = "SHARE", default_value_t = 0.35, value_parser = share)]
    pub(super) max_other: f64,
    /// The most builds in the search for the least part of a range. With 0, the whole range is the reference
    #[arg(long, value_name = "N", default_value_t = 8)]
    pub(super) isolate_builds: usize,
    /// Set aside the tests that always fail on the base or are new and fail, in place of rejecting the row
    #[arg(long)]
    pub(super) set_aside_failing: bool,
    /// Also make a task of each row that was rejected for want of a reference
    #[arg(long)]
    pub(super) unproven: bool,
    /// First take the rejected rows back to `candidate`
    #[arg(long)]
    pub(super) retry: bool,
    /// Rows at a time
    #[arg(short = 'n', long, visible_alias = "max-parallel", value_name = "N", default_value = "2")]
    pub(super) concurrency: NonZeroUsize,
    #[command(flatten)]
    pub(super) options: Options,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub(super) enum Step {
    /// Add the dataset's rows to the ledger
    Candidate,
    /// Keep those whose default branch has left Java 8
    Filter,
    /// Find the commit that came to Java 17
    Locate,
    /// Find the least part of the range up to it that migrates the project
    Isolate,
    /// Write the task's folder
    Generate,
    /// Write its reference solution
    Emit,
    /// Measure both sides, and prove that the task can be graded
    Validate,
    /// All of these
    All,
    /// Count the rows by stage and reason
    Report,
}

impl Arguments {
    pub(super) fn check(&self) -> Result<(), Fault> {
        let is_url = self.git_base.contains(':');
        if self.step != Step::Candidate && !is_url && !Path::new(&self.git_base).is_dir() {
            return Err(Fault::input(printable(&format!(
                "--git-base {} is neither a URL nor a folder",
                self.git_base
            ))));
        }
        if !matches!(self.step, Step::Candidate | Step::All) && !self.ledger.exists() {
            let ledger = self.ledger.display();
            return Err(Fault::input(format_args!(
                "there is no ledger {ledger}; the stage `candidate` makes it"
            )));
        }
        if self.retry && !matches!(self.step, Step::Candidate | Step::Filter | Step::All) {
            return Err(Fault::input(
                "--retry starts rows again from `candidate`, so give it with `all` or `filter`",
            ));
        }
        self.options.check()
    }

    pub(super) fn wants(&self, repo: &str) -> bool {
        self.repos.is_empty() || self.repos.iter().any(|name| is_named(repo, name))
    }

    pub(super) fn limit(&self) -> usize {
        if self.limit == 0 { usize::MAX } else { self.limit }
    }
}

pub(super) fn is_named(repo: &str, name: &str) -> bool {
    repo.replace('/', "__").eq_ignore_ascii_case(&name.replace('/', "__"))
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|share| (0.0..=1.0).contains(share))
        .ok_or("expected a share from 0 to 1, such as 0.35")
}
