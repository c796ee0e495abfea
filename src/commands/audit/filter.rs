//! Which records are wanted.

use clap::Args;
use examroom_policies::Host;
use examroom_proxy::{Decision, Record};
use examroom_report::attempt;

const KINDS: [&str; 9] = ["dns", "connect", "http", "model", "leak", "exec", "file", "syscall", "limit"];

/// A record must match each flag that is given, in any of its values.
#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "Filters", about = None, long_about = None)]
pub(super) struct Filter {
    /// Only records of these kinds
    #[arg(long, value_delimiter = ',', value_parser = KINDS)]
    kind: Vec<String>,
    /// Only what was allowed, or only what was refused
    #[arg(long, value_parser = [Decision::Allow.as_str(), Decision::Deny.as_str()])]
    decision: Option<String>,
    /// Only these hosts; *.NAME is every host under a name
    #[arg(long, value_delimiter = ',', value_parser = host_pattern)]
    host: Vec<String>,
    /// Only these rooms: agent, grading, or a client of `examroom proxy`
    #[arg(long, value_delimiter = ',')]
    room: Vec<String>,
    /// Only these processes, each a program's name, its path or a process id
    #[arg(long, value_delimiter = ',')]
    process: Vec<String>,
}

impl Filter {
    pub(super) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Whether it names what is otherwise only counted.
    pub(super) fn asks_for_detail(&self) -> bool {
        !self.kind.is_empty()
    }

    pub(super) fn keeps(&self, record: &Record) -> bool {
        let is_host = |pattern: &str| {
            record.host.as_deref().is_some_and(|host| match pattern.strip_prefix('*') {
                Some(suffix) => host.ends_with(suffix),
                None => host == pattern,
            })
        };
        let is_process = |wanted: &str| {
            record.process.as_ref().is_some_and(|process| {
                [&process.program, attempt::file_name(&process.program)].contains(&wanted)
                    || wanted.parse() == Ok(process.pid)
            })
        };
        any(&self.kind, |kind| kind == record.kind.as_str())
            && any(self.decision.as_slice(), |decision| decision == record.decision.as_str())
            && any(&self.room, |room| room == record.room)
            && any(&self.host, is_host)
            && any(&self.process, is_process)
    }
}

fn any(values: &[String], matches: impl Fn(&str) -> bool) -> bool {
    values.is_empty() || values.iter().any(|value| matches(value))
}

/// In the spelling that records have.
fn host_pattern(text: &str) -> Result<String, String> {
    let (star, name) = text.strip_prefix("*.").map_or(("", text), |name| ("*.", name));
    let host = Host::parse(name).map_err(|error| format!("{error}: give a name alone, or `*.NAME`"))?;
    Ok(format!("{star}{host}"))
}
