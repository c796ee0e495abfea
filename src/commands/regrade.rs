//! `examroom regrade`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;
use examroom_grader::Fault;
use examroom_runner::{Outcome, Regrade, RunFolder, RunResult, Trial};

use super::eval::{concurrency, reward};
use super::{DONE, FAILED, ScoringFlags, harness};
use crate::cli::RoomFlags;
use crate::terminal::{count, note, say, table};

#[derive(Args)]
pub(crate) struct RegradeFlags {
    /// Trials' folders, or folders of them
    #[arg(required = true, value_name = "RUN")]
    runs: Vec<PathBuf>,
    /// A task or a folder of tasks, if they have moved or changed. Repeat for more
    #[arg(long = "task", value_name = "DIR")]
    tasks: Vec<PathBuf>,
    /// The folder for the new records [default: your state folder]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Exit 1 if a verdict has changed
    #[arg(long)]
    require_same: bool,
    /// Trials at a time [default: the number of processors, at most 4]
    #[arg(short = 'n', long, value_name = "N")]
    concurrency: Option<NonZeroUsize>,
    #[command(flatten)]
    scoring: ScoringFlags,
    #[command(flatten)]
    room: RoomFlags,
}

pub(super) fn regrade(flags: &RegradeFlags) -> Result<u8, Fault> {
    let runs = RunFolder::find_all(&flags.runs)?;
    let found = runs.len();
    let planned = Regrade::plan(runs, &flags.tasks, note)?;
    let mut harness = harness(&flags.room)?;
    flags.scoring.apply(&mut harness)?;
    let trials =
        Regrade::perform_all(&planned, &harness, flags.out.as_deref(), concurrency(flags.concurrency))?;
    let (mut rows, mut changed, mut errors) = (Vec::new(), 0, 0);
    for (Regrade { earlier, .. }, trial) in planned.iter().zip(&trials) {
        let (run, was) = (earlier.folder.path().display().to_string(), verdict(&earlier.result));
        let (is, record) = match trial {
            Ok(trial) => (verdict(&trial.result), trial.folder.path().display().to_string()),
            Err(_) => ("error".into(), "-".into()),
        };
        let is_error =
            trial.as_ref().map_or(true, |trial| matches!(trial.result.outcome, Outcome::Error { .. }));
        if is_error || is != was {
            note(&format!("{run}: {}", explain(earlier, trial)));
        }
        errors += u64::from(is_error);
        changed += usize::from(is != was);
        rows.push([run, was, is, record]);
    }
    say(table(["RUN", "EARLIER", "NOW", "RECORD"], rows))?;
    say(format_args!(
        "\n{} the same, {changed} changed, {}, {} left out.",
        planned.len() - changed,
        count(errors, "error"),
        found - planned.len()
    ))?;
    Ok(if errors > 0 || (flags.require_same && changed > 0) { FAILED } else { DONE })
}

fn verdict(result: &RunResult) -> String {
    let [status, reason, _] = result.outcome.words();
    format!("{status} {} {reason}", reward(result)).trim_end().into()
}

fn explain(earlier: &Trial, later: &Result<Trial, Fault>) -> String {
    let later = match later {
        Ok(trial) => &trial.result,
        Err(fault) => return fault.message.clone(),
    };
    match &later.differences(&earlier.result)[..] {
        [] => later.outcome.to_string(),
        some => format!("{}. The earlier verdict had {}", later.outcome, some.join(" and ")),
    }
}
