//! `examroom run`.

use std::env;
use std::io::{self, IsTerminal, Write};

use examroom_grader::Fault;
use examroom_runner::{Outcome, RunFolder, RunResult, Source, Start};
use examroom_sandbox::workspace::Settled;
use examroom_sandbox::{Command, Ending, Input, Stream};

use super::{REFUSED, audit, harness};
use crate::cli::RunFlags;
use crate::terminal::{Echo, count, note, written};

/// What a program needs to know to draw on the operator's terminal.
const TERMINAL_VARIABLES: [&str; 3] = ["TERM", "COLORTERM", "NO_COLOR"];

pub(super) fn run(flags: RunFlags) -> Result<u8, Fault> {
    let harness = harness(&flags.room)?;
    let program = flags.command.first().map(|word| word.to_string_lossy().into_owned()).unwrap_or_default();
    let mut command = Command { input: Input::Relayed, ..Command::new(flags.command) };
    if flags.tty || (!flags.no_tty && is_in_foreground()) {
        command.input = Input::Terminal;
        command.env.extend(
            TERMINAL_VARIABLES.iter().filter_map(|name| Some((name.to_string(), env::var(name).ok()?))),
        );
    }
    let (mut out, mut err) = (Echo::interruptible(io::stdout()), Echo::interruptible(io::stderr()));
    let mut printed = Ok(());
    let mut echo = |stream, bytes: &[u8]| {
        let to: &mut dyn Write = if stream == Stream::Out { &mut out } else { &mut err };
        // The command then finds the stream closed, and its work is frozen before the error is reported.
        to.write_all(bytes).map_err(|error| {
            printed = printed.clone().and(written(Err(error)));
            io::ErrorKind::BrokenPipe.into()
        })
    };
    let source = match &flags.earlier {
        Some(run) => Source::Run(RunFolder::find(Some(run))?),
        None => Source::Tree(flags.workspace),
    };
    let start = Start { source, in_place: flags.in_place, keep: !flags.no_keep };
    let (folder, result) = examroom_runner::run(&harness, start, flags.out.as_deref(), command, &mut echo)?;

    if let Some(ending @ (Ending::NotStarted { .. } | Ending::Limit { .. })) = &result.ending {
        note(&format!("{program} {ending}"));
    }
    result.in_place.iter().for_each(warn_of);
    if !flags.quiet {
        summarise(&folder, &result)?;
    }
    match result.outcome {
        Outcome::Error { reason, detail } => Err(Fault::new(reason, detail)),
        _ => printed.map(|()| result.ending.map_or(REFUSED, |ending| ending.status())),
    }
}

/// A background job would be stopped as soon as it set the terminal's modes.
fn is_in_foreground() -> bool {
    io::stdout().is_terminal() && rustix::termios::tcgetpgrp(io::stdin()) == Ok(rustix::process::getpgrp())
}

/// What the operator must know of a run in place, however quiet.
fn warn_of(Settled { disarmed, not_carried, .. }: &Settled) {
    if disarmed.total > 0 {
        note(&format!(
            "the room made what git would take settings or hooks from; renamed {}: {}. Read each before you \
             rename it back",
            count(disarmed.total, "path"),
            disarmed.paths[..disarmed.paths.len().min(5)].join(", ")
        ));
    }
    not_carried.iter().for_each(|line| note(line));
}

/// Says nothing of a command that changed nothing and was refused nothing.
fn summarise(folder: &RunFolder, result: &RunResult) -> Result<(), Fault> {
    if result.patch.is_none() && result.in_place.is_none() {
        return Ok(());
    }
    let patch = result.patch.clone().unwrap_or_default();
    let refused = audit::refusals(folder)?;
    if patch.left_out_total > 0 {
        let named: Vec<_> = patch.left_out.iter().take(5).map(|entry| entry.path.as_str()).collect();
        note(&format!(
            "left {} out of the patch, such as {}",
            count(patch.left_out_total, "path"),
            named.join(", ")
        ));
    }
    if patch.files > 0 {
        note(&format!(
            "{} changed in the room's copy; see `examroom diff`, then `examroom apply`",
            count(patch.files, "file")
        ));
    }
    if refused > 0 {
        note(&format!("{} refused; see `examroom audit`", count(refused, "attempt")));
    }
    Ok(())
}
