//! `examroom java build-tasks`: takes a ledger's rows from stage to stage.
//!
//! A stage rejects a row by a fault of the kind `BadInput` or `BrokenTask`. Any other fault may pass, so the row
//! stays where it is.

mod arguments;
pub(crate) mod dataset;
mod finding;
mod history;
mod isolate;
mod ledger;
mod parts;
mod report;
mod search;
mod writing;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use examroom_suite::{
    Fault, FaultKind, Host, Repository, Revisions, check_all_done, in_parallel, interrupt, printable,
};

pub(crate) use self::arguments::Arguments;
use self::arguments::{Step, is_named};
use self::ledger::{Contents, Ledger, Row, Stage};
use crate::author::{Tier, Workshop};
use crate::project::Parents;
use crate::{Tools, published};

const PUBLISHED: &str = "MigrationBench";
/// Before the second and the third try.
const PAUSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(4)];

struct Miner<'a> {
    arguments: &'a Arguments,
    host: &'a dyn Host,
    ledger: Ledger,
}

pub(crate) fn mine(arguments: &Arguments, host: &dyn Host) -> Result<(), Fault> {
    let print = |rows: &[Row]| _ = io::stdout().write_all(report::report(rows).as_bytes());
    if arguments.step == Step::Report {
        let Contents { mut rows, damaged } = Contents::read(&arguments.ledger)?;
        damaged.iter().for_each(|(why, _)| host.note(&format!("{}: {why}", arguments.ledger.display())));
        rows.retain(|row| arguments.wants(&row.repo));
        print(&rows);
        return Ok(());
    }
    arguments.check()?;
    interrupt::watch().map_err(Fault::host)?;
    let miner = Miner { arguments, host, ledger: Ledger::open(&arguments.ledger, &|it| host.note(it))? };
    let held_up = miner.run()?;
    if arguments.step == Step::All {
        print(&miner.rows(|_| true));
    }
    match held_up {
        0 => Ok(()),
        _ => Err(Fault::host(format_args!(
            "{held_up} rows met a fault that may pass; run this again to go on with them"
        ))),
    }
}

impl Miner<'_> {
    /// Returns how many rows were held up.
    fn run(&self) -> Result<usize, Fault> {
        let Arguments { step, dataset, repos, retry, unproven, .. } = self.arguments;
        // A ledger of the operator's own rows is not to be filled with the published ones.
        let is_own = dataset.is_none() && self.ledger.rows().iter().any(|row| row.facts.source.is_none());
        if *step == Step::Candidate || (*step == Step::All && !is_own) {
            self.add_candidates()?;
        }
        let known = self.ledger.rows();
        if let Some(name) = repos.iter().find(|name| !known.iter().any(|row| is_named(&row.repo, name))) {
            return Err(Fault::input(printable(&format!(
                "--repos: neither the dataset nor the ledger has {name}"
            ))));
        }
        if *retry {
            self.ledger
                .save(self.rows(|row| row.stage == Stage::Rejected).iter().map(Row::anew).collect())?;
        }
        let stages = [Step::Filter, Step::Locate, Step::Isolate, Step::Generate, Step::Emit, Step::Validate];
        // `validate` may find that a row has no reference after all.
        let again = stages[3..].iter().filter(|_| *unproven && *step == Step::All);
        let chosen = stages.iter().filter(|stage| [**stage, Step::All].contains(step)).chain(again);
        chosen.map(|stage| self.run_stage(*stage)).sum()
    }

    fn add_candidates(&self) -> Result<(), Fault> {
        let dataset = self.arguments.dataset.as_deref();
        let entries = dataset.map_or_else(|| published::dataset(self.host), dataset::read)?;

        let known =
            BTreeMap::from_iter(self.ledger.rows().into_iter().map(|row| (row.slug().to_lowercase(), row)));
        let (mut seen, mut rows) = (BTreeSet::new(), Vec::new());
        for dataset::Entry { repo, base, mut facts, unread } in
            entries.into_iter().filter(|it| self.arguments.wants(&it.repo))
        {
            facts.source = dataset.is_none().then(|| PUBLISHED.into());
            let mut row = Row { repo, base, facts, ..Row::default() };
            let note = |news: &str| self.host.note(&format!("{}: {news}", row.repo));
            let earlier = known.get(&row.slug().to_lowercase());
            // A mistyped base may have been mended since.
            let has_moved = earlier.is_some_and(|it| {
                row.base.is_empty() != it.base.is_empty() || !it.base.starts_with(&row.base)
            });
            let is_free =
                earlier.is_none_or(|it| has_moved && matches!(it.stage, Stage::Candidate | Stage::Rejected));
            if !seen.insert(row.slug().to_lowercase()) {
                note("the dataset has it again; only its first row counts");
            } else if has_moved && !is_free {
                note("the ledger has another base for it; delete its line there to start again");
            } else if is_free && rows.len() < self.arguments.limit() {
                unread
                    .iter()
                    .for_each(|column| note(&format!("its `{column}` is no number, and counts as unknown")));
                if let Err(why) = row.check() {
                    note(&format!("rejected: {why}"));
                    (row.stage, row.reject) = (Stage::Rejected, Some(why));
                }
                rows.push(row);
            }
        }
        self.host.note(&format!("candidate: {} new rows", rows.len()));
        self.ledger.save(rows)
    }

    fn run_stage(&self, step: Step) -> Result<usize, Fault> {
        let (from, to) = match step {
            Step::Filter => (Stage::Candidate, Stage::Filtered),
            Step::Locate => (Stage::Filtered, Stage::Located),
            Step::Isolate => (Stage::Located, Stage::Isolated),
            Step::Generate => (Stage::Isolated, Stage::Generated),
            Step::Emit => (Stage::Generated, Stage::Emitted),
            _ => (Stage::Emitted, Stage::Validated),
        };
        let mut rows =
            self.rows(|row| row.stage == from || (step == Step::Generate && self.needs_folder(row)));
        rows.truncate(self.arguments.limit());
        if rows.is_empty() {
            self.host.note(&format!("no row is {}", from.name()));
            return Ok(0);
        }
        // What fails here is the operator's to mend, and must reject no row.
        let (options, host) = (&self.arguments.options, self.host);
        let workshop = match step {
            // The least part would leave the old dependencies.
            Step::Isolate if self.arguments.isolate_builds > 0 && options.tier == Tier::Minimal => {
                Some(Workshop::bare(options, host)?)
            }
            Step::Validate => Some(Workshop::open(options, host)?),
            _ => None,
        };
        let downloader = host.downloader(&Tools::NEW.policy())?;
        let parents = Parents::new(&*downloader);
        let work = |row: &mut Row| match (step, &workshop) {
            (Step::Filter, _) => self.filter(row, &parents),
            (Step::Locate, _) => self.locate(row, &parents),
            (Step::Isolate, _) => self.isolate(row, &parents, workshop.as_ref()),
            (Step::Generate, _) => {
                row.no_reference = row.reject.take().or(row.no_reference.take());
                self.generate(row)
            }
            (_, Some(workshop)) if self.has_task(row) => self.validate(row, workshop),
            _ if self.has_task(row) => self.emit(row),
            _ => Err(Fault::host("its task is gone from --tasks-dir; the stage `generate` writes it again")),
        };
        let outcomes = in_parallel(rows, self.arguments.concurrency, |_, row| self.advance(row, to, &work));
        check_all_done()?;
        outcomes.into_iter().map(|outcome| outcome.map(usize::from)).sum()
    }

    /// Whether its task is to be written again from its hashes, or as an unproven one.
    fn needs_folder(&self, row: &Row) -> bool {
        let lacks_reference =
            |why: &String| finding::WITHOUT_REFERENCE.iter().any(|start| why.starts_with(start));
        match row.stage {
            Stage::Rejected => self.arguments.unproven && row.reject.as_ref().is_some_and(lacks_reference),
            stage => stage > Stage::Isolated && !self.has_task(row),
        }
    }

    /// Saves the row, and returns whether it is held up.
    fn advance(
        &self,
        before: Row,
        to: Stage,
        work: &dyn Fn(&mut Row) -> Result<(), Fault>,
    ) -> Result<bool, Fault> {
        let mut pauses = PAUSES.into_iter();
        let note =
            |news: &str| news.lines().for_each(|line| self.host.note(&format!("{}: {line}", before.repo)));
        let row = loop {
            let mut row = Row { error: None, ..before.clone() };
            let outcome = row.check().map_err(reject).and_then(|()| work(&mut row));
            // An interrupt also ends git, which then looks like any failure.
            check_all_done()?;
            let Err(fault) = outcome else {
                row.stage =
                    if to == Stage::Validated && row.no_reference.is_some() { Stage::Unproven } else { to };
                note(&row.stage.name());
                break row;
            };
            let reason = fault.message.lines().next().map(Into::into);
            if matches!(fault.kind, FaultKind::BadInput | FaultKind::BrokenTask) {
                note(&format!("rejected: {fault}"));
                break Row { stage: Stage::Rejected, reject: reason, ..row };
            }
            let Some(pause) = pauses.next() else {
                note(&format!("held up: {fault}"));
                break Row { error: reason, ..before.clone() };
            };
            note(&format!("{fault}; trying again"));
            thread::sleep(pause);
        };
        let is_held_up = row.error.is_some();
        self.ledger.save(vec![row]).map(|()| is_held_up)
    }

    fn rows(&self, chosen: impl Fn(&Row) -> bool) -> Vec<Row> {
        self.ledger.rows().into_iter().filter(|row| self.arguments.wants(&row.repo) && chosen(row)).collect()
    }

    fn repository(&self, row: &Row) -> Result<Repository, Fault> {
        let base = &self.arguments.git_base;
        let mut source = format!(
            "{}{}{}",
            base.trim_end_matches('/'),
            if base.ends_with(':') { "" } else { "/" },
            row.repo
        );
        if Path::new(base).is_dir() && !Path::new(&source).exists() {
            source += ".git";
        }
        let repository = Repository::kept(&source, self.host).map_err(as_reason("repository is gone"));
        // It was there for an earlier stage, so the work that was done on it is kept.
        let may_be_a_slip = |fault| Fault::host(format_args!("{fault}; check --git-base"));
        if row.stage == Stage::Candidate { repository } else { repository.map_err(may_be_a_slip) }
    }

    /// With no reference, both are the base.
    fn revisions(&self, repository: &Repository, row: &Row) -> Result<Revisions, Fault> {
        let golden = if row.no_reference.is_some() { Some(&row.base) } else { row.golden.as_ref() };
        let golden = golden.ok_or_else(|| reject("bad row: it has no `golden`"))?;
        let read = || {
            Revisions::of(repository, &repository.obtain(&row.base)?, &repository.obtain(golden)?, self.host)
        };
        let mut revisions = read().map_err(as_reason("commit cannot be read"))?;
        revisions.name = row.slug();
        Ok(revisions)
    }

    fn logs(&self, row: &Row) -> PathBuf {
        self.host.logs().join(row.slug())
    }
}

fn reject(why: impl Display) -> Fault {
    Fault::new(FaultKind::BrokenTask, printable(&why.to_string()))
}

/// Puts the ledger's words before a fault that rejects a row.
fn as_reason(words: &'static str) -> impl Fn(Fault) -> Fault {
    move |fault| match fault.kind {
        FaultKind::BadInput | FaultKind::BrokenTask => reject(format_args!("{words}: {fault}")),
        _ => fault,
    }
}
