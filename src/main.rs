//! The `examroom` command. This is the one place that lists the suites and the adapters.

#![forbid(unsafe_code)]

mod adapters;
mod cli;
mod commands;
mod terminal;

use std::env;
use std::process::ExitCode;

use examroom_suite::Suite;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

static SUITES: [&dyn Suite; 5] = [
    &examroom_fixes::RepositoryFix,
    &examroom_framework::FrameworkMigration,
    &examroom_java::JavaMigration,
    &examroom_judge::FixJudge,
    &examroom_refactor::Refactoring,
];

fn main() -> ExitCode {
    if env::args_os().nth(1).is_some_and(|word| word == "run" || word == "eval") {
        examroom_sandbox::native::prepare();
    }
    raise_descriptor_limit();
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

/// Each room takes about 25 descriptors, and each of its connections two. Rooms inherit the limit, and some
/// programs close every number below it, so it stays modest.
fn raise_descriptor_limit() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.unwrap_or(u64::MAX).min(65_536);
    if current.is_some_and(|current| current < wanted) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
}
