//! `examroom regrade`.

use std::path::PathBuf;

use clap::Args;
use examroom_grader::Fault;
use examroom_runner::{Outcome, Regrade, RunFolder, RunResult};

use super::eval::reward;
use super::{DONE, FAILED, harness};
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
    #[command(flatten)]
    room: RoomFlags,
}

pub(super) fn regrade(flags: &RegradeFlags) -> Result<u8, Fault> {
    let planned = Regrade::plan(RunFolder::find_all(&flags.runs)?, &flags.tasks)?;
    let harness = harness(&flags.room)?;
    let (mut rows, mut changed, mut errors) = (Vec::new(), 0, 0);
    for regrade in &planned {
        let own = harness.folders().new_run();
        let out = flags.out.as_ref().map_or(own.clone(), |out| out.join(own.file_name().unwrap_or_default()));
        let run = regrade.earlier.folder.path().display().to_string();
        note(&format!("grading {run}"));
        let (was, is) = (&regrade.earlier.result, regrade.perform(&harness, &out)?.result);
        if let Outcome::Error { detail, .. } = &is.outcome {
            errors += 1;
            note(detail);
        }
        if verdict(was) != verdict(&is) {
            changed += 1;
            is.differences(was).iter().for_each(|what| note(&format!("it was graded with {what} before")));
        }
        rows.push([run, verdict(was), verdict(&is), out.display().to_string()]);
    }
    say(table(["RUN", "EARLIER", "NOW", "RECORD"], rows))?;
    say(format_args!(
        "\n{} the same, {changed} changed, {}.",
        planned.len() - changed,
        count(errors, "error")
    ))?;
    Ok(if errors > 0 || (flags.require_same && changed > 0) { FAILED } else { DONE })
}

fn verdict(result: &RunResult) -> String {
    let [status, reason, _] = result.outcome.words();
    format!("{status} {} {reason}", reward(result)).trim_end().into()
}
