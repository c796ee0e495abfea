//! The `examroom` command. This is the one place that lists the suites.

#![forbid(unsafe_code)]

mod cli;
mod commands;
mod terminal;

use std::process::ExitCode;

use examroom_suite::Suite;

static SUITES: [&dyn Suite; 1] = [&examroom_java::JavaMigration];

fn main() -> ExitCode {
    let invocation = match cli::parse(&SUITES) {
        Ok(invocation) => invocation,
        Err(status) => return status.into(),
    };
    let is_run = matches!(invocation, cli::Invocation::Core(cli::Action::Run(_)));
    let status = commands::dispatch(invocation).unwrap_or_else(|fault| {
        terminal::complain(&fault.message);
        commands::status_of(fault.kind, is_run)
    });
    status.into()
}
