//! `examroom audit`.

mod filter;
mod report;
mod tally;
mod verify;

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use clap::{Args, Subcommand};
use examroom_grader::Fault;
use examroom_proxy::{Decision, Kind, Record, read_audit};
use examroom_report::attempt::{self, ascii_json};
use examroom_runner::RunFolder;

use self::filter::Filter;
use self::tally::{By, Tally};
pub(super) use self::verify::trusted_keys;
use super::DONE;
use crate::terminal::{count, say, written};

/// How long `--follow` waits before it looks for new records.
const POLL: Duration = Duration::from_millis(100);

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(crate) struct AuditFlags {
    #[command(subcommand)]
    action: Option<AuditAction>,
    /// Runs, or folders of runs [default: the latest run]
    #[arg(value_name = "RUN")]
    runs: Vec<PathBuf>,
    /// What to group the attempts by [default: host]
    #[arg(long, value_enum, conflicts_with = "follow")]
    by: Option<By>,
    /// Also list look-ups, programs and opened files, and shorten no group
    #[arg(short, long)]
    all: bool,
    /// Print each record as it is written, until the run ends
    #[arg(short, long)]
    follow: bool,
    /// Print one JSON object a line: each record, or with --by each group
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    filter: Filter,
}

#[derive(Subcommand)]
enum AuditAction {
    /// Check that a trusted key sealed a run, and that nothing in it has changed since
    Verify(verify::VerifyFlags),
    /// Print the public key that checks your seals
    Key,
}

/// Lines of the logs that were not records.
#[derive(Default)]
pub(super) struct Unread {
    first: Option<String>,
    lines: u64,
}

pub(super) fn audit(flags: &AuditFlags) -> Result<u8, Fault> {
    match &flags.action {
        Some(AuditAction::Verify(flags)) => return verify::verify(flags),
        Some(AuditAction::Key) => return verify::print_key(),
        None => {}
    }
    let runs = RunFolder::find_all(&flags.runs)?;
    if flags.follow && runs.len() > 1 {
        return Err(Fault::input(format_args!("--follow takes one run, and these are {}", runs.len())));
    }
    let mut unread = Unread::default();
    if flags.follow || (flags.json && flags.by.is_none()) {
        let mut out = BufWriter::new(io::stdout().lock());
        let printed =
            runs.iter().try_for_each(|run| stream(flags, run, runs.len() > 1, &mut unread, &mut out));
        written(printed.and_then(|()| out.flush()))?;
    } else {
        summarise(flags, &runs, &mut unread)?;
    }
    unread.check().map(|()| DONE)
}

/// How many attempts were refused. Look-ups count only if nothing came of them.
pub(super) fn refusals(run: &RunFolder) -> Result<u64, Fault> {
    let (mut lookups, mut others, mut unread) = (0u64, 0u64, Unread::default());
    for record in unread.records(run).filter(|it| attempt::is_refusal(it.kind, it.decision)) {
        let tally = if record.kind == Kind::Dns { &mut lookups } else { &mut others };
        *tally = tally.saturating_add(record.count.unwrap_or(1));
    }
    unread.check().map(|()| if others > 0 { others } else { lookups.min(1) })
}

/// What a run was refused, as `audit` shows it, without the heading.
pub(super) fn refused(run: &RunFolder) -> Result<String, Fault> {
    let (mut tally, mut unread) = (Tally::new(By::Host, false), Unread::default());
    unread.records(run).for_each(|record| tally.add(&record, 0, ""));
    unread.check().map(|()| report::section(&tally.finish().0, Decision::Deny, false))
}

fn summarise(flags: &AuditFlags, runs: &[RunFolder], unread: &mut Unread) -> Result<(), Fault> {
    let mut tally = Tally::new(flags.by.unwrap_or(By::Host), flags.all || flags.filter.asks_for_detail());
    let (names, mut overview) = (report::names(runs), Vec::new());
    for (index, (run, name)) in runs.iter().zip(&names).enumerate() {
        let mut brief = report::Brief::new(name);
        for record in unread.records(run).filter(|record| flags.filter.keeps(record)) {
            tally.add(&record, index, name);
            brief.add(&record);
        }
        overview.push(brief);
    }
    let (groups, unlisted) = tally.finish();
    if flags.json {
        return groups.iter().try_for_each(|group| say(ascii_json(&report::json(group))));
    }
    let mut parts = Vec::from_iter((runs.len() > 1).then(|| report::overview(runs, overview)));
    for (title, decision) in [("Refused", Decision::Deny), ("Allowed", Decision::Allow)] {
        let section = report::section(&groups, decision, flags.all);
        parts.extend((!section.is_empty()).then(|| format!("{title}:\n{section}")));
    }
    if groups.is_empty() {
        let nothing = "Nothing was fetched, and nothing was refused.";
        parts.push(if flags.filter.is_empty() { nothing } else { "No attempt matches." }.into());
    }
    parts.extend(report::unlisted(&unlisted));
    say(parts.join("\n\n"))
}

/// Prints a run's records one by one. With `--follow`, goes on for as long as the run does.
fn stream(
    flags: &AuditFlags,
    run: &RunFolder,
    is_one_of_many: bool,
    unread: &mut Unread,
    out: &mut impl Write,
) -> io::Result<()> {
    let Some(mut log) = unread.note(read_audit(run.audit())) else { return Ok(()) };
    let shows_all = flags.all || flags.filter.asks_for_detail();
    loop {
        // Asked before the reading, so that the last records of a run that ends meanwhile are read.
        let is_live = run.is_live();
        log.expect_more(is_live);
        while let Some(record) = log.next() {
            let Some(record) = unread.note(record).filter(|record| flags.filter.keeps(record)) else {
                continue;
            };
            if flags.json {
                writeln!(out, "{}", attempt::json(log.line(), is_one_of_many.then(|| run.path())))?;
            } else if shows_all || !tally::is_routine(&record) {
                writeln!(out, "{}", attempt::text(&record))?;
            }
        }
        if !(flags.follow && is_live) {
            return Ok(());
        }
        out.flush()?;
        thread::sleep(POLL);
    }
}

impl Unread {
    /// The records that can be read. A line that is still being written is none yet.
    pub(super) fn records(&mut self, run: &RunFolder) -> impl Iterator<Item = Record> {
        let mut log = self.note(read_audit(run.audit()));
        log.iter_mut().for_each(|log| log.expect_more(run.is_live()));
        log.into_iter().flatten().filter_map(|record| self.note(record))
    }

    pub(super) fn check(self) -> Result<(), Fault> {
        let Some(first) = self.first else { return Ok(()) };
        let lines = count(self.lines, "line");
        Err(Fault::input(format_args!("{first}\n{lines} could not be read; see `examroom audit verify`")))
    }

    fn note<T>(&mut self, read: Result<T, examroom_proxy::Error>) -> Option<T> {
        read.map_err(|error| {
            self.lines += 1;
            self.first.get_or_insert_with(|| examroom_policies::printable(&error.to_string()).into_owned());
        })
        .ok()
    }
}
