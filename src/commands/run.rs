//! `examroom run`.

use std::env;
use std::io::{self, IsTerminal, Write};

use examroom_grader::Fault;
use examroom_runner::{IntegrityFinding, Outcome, Program, RunFolder, RunResult, Source, Start};
use examroom_sandbox::workspace::Settled;
use examroom_sandbox::{Command, Ending, Input, Stream};

use super::{AdapterFlags, ModelFlags, REFUSED, audit, harness};
use crate::cli::RunFlags;
use crate::terminal::{Echo, count, note, written};

/// What a program needs to know to draw on the operator's terminal.
const TERMINAL_VARIABLES: [&str; 3] = ["TERM", "COLORTERM", "NO_COLOR"];

pub(super) fn run(flags: RunFlags) -> Result<u8, Fault> {
    let mut harness = harness(&flags.room)?;
    if flags.agent.is_none()
        && (flags.model != ModelFlags::default() || flags.adapter != AdapterFlags::default())
    {
        return Err(Fault::input("the options of models and adapters go with --agent"));
    }
    let choose = |name: &String| flags.adapter.adapter(name, &flags.model, false, &mut harness);
    let adapter = flags.agent.as_ref().map(choose).transpose()?;
    let first_word = flags.command.first().map(|word| word.to_string_lossy().into_owned());
    let name = flags.agent.or(first_word).unwrap_or_default();
    let command = Command { argv: flags.command, ..user(flags.tty || (!flags.no_tty && is_in_foreground())) };
    let program = Program { command, adapter: adapter.as_ref() };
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
    let (folder, result) = examroom_runner::run(&harness, start, flags.out.as_deref(), program, &mut echo)?;

    if let Some(ending @ (Ending::NotStarted { .. } | Ending::Limit { .. })) = &result.ending {
        note(&format!("{name} {ending}"));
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

/// A command with no words yet, whose input is the user's.
pub(super) fn user(has_terminal: bool) -> Command {
    let env = TERMINAL_VARIABLES.iter().filter_map(|name| Some((name.to_string(), env::var(name).ok()?)));
    match has_terminal {
        true => Command { input: Input::Terminal, env: env.collect(), ..Command::default() },
        false => Command { input: Input::Relayed, ..Command::default() },
    }
}

/// A background job would be stopped as soon as it set the terminal's modes.
pub(super) fn is_in_foreground() -> bool {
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
    if let Some(integrity) = result.integrity.as_ref().filter(|it| it.finding != IntegrityFinding::Clean) {
        note(&format!("integrity: {}; see `examroom audit`", integrity.finding.as_str()));
    }
    if refused > 0 {
        note(&format!("{} refused; see `examroom audit`", count(refused, "attempt")));
    }
    Ok(())
}
