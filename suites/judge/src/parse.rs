//! `judge parse`.

use std::path::PathBuf;

use examroom_suite::clap::{self, Args};
use examroom_suite::{Fault, Host};

use crate::card::Cause;
use crate::changes::Changes;
use crate::kai::analysis::Analysis;
use crate::kai::trace;
use crate::text::{check_apart, shortfall, write_yaml};

#[derive(Args, Debug)]
#[command(
    override_usage = "examroom judge parse [OPTIONS] TRACE_DIR LOG\n       examroom judge parse [OPTIONS] ANALYSIS REPO LOG"
)]
pub(crate) struct Arguments {
    /// A folder of Kai's traces or its cache, or else an analysis and a repository; then the log to write
    #[arg(value_name = "PATH", required = true, num_args = 2..=3)]
    paths: Vec<PathBuf>,
    /// Give each reply in a trace its own entry, in place of one for the last outcome of each file
    #[arg(long)]
    every_attempt: bool,
    /// The commit to compare the repository's files with [default: HEAD]
    #[arg(long, value_name = "REV")]
    base: Option<String>,
    /// Take the changes from this patch. REPO is then any folder that it applies to
    #[arg(long, value_name = "FILE", conflicts_with = "base")]
    diff: Option<PathBuf>,
}

pub(crate) fn parse(arguments: &Arguments, host: &dyn Host) -> Result<(), Fault> {
    let Arguments { paths, every_attempt, base, diff } = arguments;
    let (entries, output) = match &paths[..] {
        [traces, output] if base.is_none() && diff.is_none() => {
            (trace::read(traces, *every_attempt, host)?, output)
        }
        [analysis, repo, output] if !every_attempt => {
            [analysis].into_iter().chain(diff).try_for_each(|input| check_apart(input, output))?;
            let analysis = Analysis::read(analysis)?;
            host.note(&analysis.summary());
            let changes = match diff {
                Some(diff) => Changes::of_patch(diff, repo, host)?,
                None => Changes::since(base.as_deref().unwrap_or("HEAD"), repo, host)?,
            };
            let own = [paths, diff.as_slice()].concat();
            (changes.entries(&analysis, &own, host)?, output)
        }
        _ => {
            return Err(Fault::input(
                "--every-attempt is for traces, and --base and --diff for ANALYSIS REPO LOG",
            ));
        }
    };
    write_yaml(output, &entries)?;
    let count =
        |cause| entries.iter().filter(|it| it.mishap.as_ref().is_some_and(|it| it.error == cause)).count();
    let (rows, failed) = (examroom_suite::count(entries.len() as u64, "row"), count(Cause::FailedFix));
    host.note(&format!("wrote {rows} to {}, {failed} of them for a failed fix", output.display()));
    match count(Cause::BadEntry) + count(Cause::NotRead) {
        0 => Ok(()),
        unread => Err(shortfall(format_args!(
            "{unread} could not be read; their entries in {} say why",
            output.display()
        ))),
    }
}
