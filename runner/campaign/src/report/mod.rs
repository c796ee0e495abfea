//! A campaign's statistics, from the records that are intact.

mod scores;
mod sums;

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::thread;

use examroom_grader::Fault;
use examroom_runner::{PublicKey, SecretSearch};
use examroom_suite::in_parallel;
use serde::Serialize;

pub use self::scores::{Pairing, Score};
use self::scores::{Passes, pair};
pub use self::sums::Sum;
use self::sums::{Figures, busy_hours};
use crate::files::VERSION;
use crate::history::{History, Run, State};
use crate::matrix::{Cell, dollars, sample_name};
use crate::{Campaign, Selection};

/// What some cells of a campaign come to.
#[derive(Debug, Serialize)]
pub struct Report {
    version: u32,
    /// `first_attempts`, or `latest_results` if reruns are mixed in, which is no pass@1.
    pub view: &'static str,
    /// One for each model, setup and treatment.
    pub arms: Vec<Standing>,
    /// Each treatment against the first.
    pub pairs: Vec<Pairing>,
    /// The hours in which some counted cell was at work or being graded.
    pub busy_hours: f64,
    /// Counted cells in each of those.
    pub cells_per_hour: Option<f64>,
    /// What the whole campaign has cost, with its retries and earlier inputs, as far as that was measured.
    pub measured_usd: f64,
    /// The attempts whose cost is not known.
    pub unmeasured_attempts: u64,
    /// The variables whose values were looked for in the records.
    pub secrets_checked: Vec<String>,
    /// The cells that are not counted, each with the reason.
    pub rejected: BTreeMap<String, String>,
}

/// One model under one setup and treatment.
#[derive(Debug, Default, Serialize)]
pub struct Standing {
    /// Its model's name.
    pub model: String,
    /// Its setup.
    pub setup: String,
    /// Its treatment.
    pub treatment: String,
    /// Its cells.
    pub cells: usize,
    /// Those with a verdict and intact records.
    pub scored: usize,
    /// Those of them that passed.
    pub passed: usize,
    /// The others, by state. They are in no rate.
    pub unscored: BTreeMap<State, usize>,
    /// The scored cells that were run again.
    pub rerun: usize,
    /// Those whose verdict a regrade changed.
    pub changed_by_regrade: usize,
    /// By k. It is empty in a view of the latest results.
    pub pass_at_k: BTreeMap<usize, Score>,
    /// What that view has in its place.
    pub latest_pass_rate: Option<Score>,
    /// The score of each lane, with tasks weighted by their routes.
    pub lanes: BTreeMap<String, Score>,
    /// The reasons of failures.
    pub failures: BTreeMap<String, usize>,
    /// The integrity findings of the scored cells that have one.
    pub integrity: BTreeMap<&'static str, usize>,
    /// Tokens, cost and seconds of the attempts that are counted.
    pub sums: BTreeMap<&'static str, Sum>,
}

/// A cell that is counted.
struct Counted {
    has_passed: bool,
    reason: Option<String>,
    is_rerun: bool,
    has_changed: bool,
    figures: Figures,
}

enum Reading {
    Counted(Box<Counted>),
    Unscored(State),
    Rejected(String),
}

/// What a record must pass.
struct Checks<'a> {
    trusted: &'a [PublicKey],
    secrets: SecretSearch,
}

impl Campaign {
    /// With `is_latest`, a cell's last attempt counts in place of its first.
    pub fn report(
        &self,
        selection: &Selection,
        is_latest: bool,
        trusted: &[PublicKey],
    ) -> Result<Report, Fault> {
        let (matrix, cells) = (&self.matrix, self.matrix.select(&self.manifest.stages, selection)?);
        let checks =
            Checks { trusted, secrets: SecretSearch::new(self.pins.keys.iter().map(String::as_str)) };
        let workers = thread::available_parallelism().unwrap_or(NonZeroUsize::MIN);
        let readings = in_parallel(cells.clone(), workers, |_, cell| self.read(cell, is_latest, &checks));

        let mut arms = Vec::from_iter(matrix.arms.iter().map(|arm| {
            let [model, setup, treatment] = [&arm.model.name, &arm.setup, &arm.treatment].map(Clone::clone);
            (Standing { model, setup, treatment, ..Standing::default() }, Passes::new())
        }));
        let (mut rejected, mut spans) = (BTreeMap::new(), Vec::new());
        for (cell, reading) in cells.into_iter().zip(readings) {
            let (standing, passes) = &mut arms[cell.arm];
            standing.cells += 1;
            match reading? {
                Reading::Counted(counted) => {
                    let (trials, passed) = passes.entry(cell.task).or_default();
                    (*trials, *passed) = (*trials + 1, *passed + usize::from(counted.has_passed));
                    spans.extend(counted.figures.spans.iter().flatten());
                    standing.add(*counted);
                }
                Reading::Unscored(state) => *standing.unscored.entry(state).or_default() += 1,
                Reading::Rejected(why) => {
                    *standing.unscored.entry(State::Damaged).or_default() += 1;
                    rejected.insert(matrix.id(cell), why);
                }
            }
        }
        arms.retain(|(standing, _)| standing.cells > 0);
        for (standing, passes) in &mut arms {
            (standing.pass_at_k, standing.lanes) =
                (scores::pass_at_k(passes), scores::lanes(passes, &matrix.tasks));
            if is_latest {
                standing.latest_pass_rate = std::mem::take(&mut standing.pass_at_k).remove(&1);
            }
        }
        let alike =
            arms.chunk_by(|(one, _), (other, _)| (&one.model, &one.setup) == (&other.model, &other.setup));
        let pairs = alike.flat_map(|arms| arms[1..].iter().filter_map(|arm| pair(&arms[0], arm))).collect();
        let (cost, busy_hours) = (self.survey(matrix, &|_| Ok(()))?.cost, busy_hours(spans));
        let scored: usize = arms.iter().map(|(standing, _)| standing.scored).sum();
        Ok(Report {
            version: VERSION,
            view: if is_latest { "latest_results" } else { "first_attempts" },
            arms: arms.into_iter().map(|(standing, _)| standing).collect(),
            pairs,
            busy_hours,
            cells_per_hour: (busy_hours > 0.0).then(|| scored as f64 / busy_hours),
            measured_usd: dollars(cost.seen()),
            unmeasured_attempts: cost.unknown,
            secrets_checked: checks.secrets.names().map(Into::into).collect(),
            rejected,
        })
    }

    fn read(
        &self,
        Cell { task, arm, sample }: Cell,
        is_latest: bool,
        checks: &Checks,
    ) -> Result<Reading, Fault> {
        let history =
            History::read(&self.records().join(self.matrix.group(task, arm)).join(sample_name(sample)))?;
        let (state, _) = history.next(self.manifest.retries);
        if state == State::Damaged {
            return Ok(Reading::Rejected(history.trouble().unwrap_or_default().into()));
        }
        // An edit to any of them could change which one counts.
        if let Err(fault) =
            history.runs().filter(|run| run.result().is_some()).try_for_each(|run| checks.check(run))
        {
            return Ok(Reading::Rejected(fault.message));
        }
        let chosen = if is_latest { history.scored().next_back() } else { history.scored().next() };
        let Some((attempt, verdict)) = chosen else { return Ok(Reading::Unscored(state)) };
        let Some((work, graded)) = attempt.0[0].result().zip(verdict.result()) else {
            return Ok(Reading::Unscored(state));
        };
        let mut rewards = attempt.0.iter().filter_map(|run| run.result()?.reward);
        Ok(Reading::Counted(Box::new(Counted {
            has_passed: verdict.has_passed(),
            reason: graded.reason.clone(),
            is_rerun: history.scored().count() > 1,
            has_changed: rewards.next() != graded.reward,
            figures: Figures::of(work, graded),
        })))
    }
}

impl Checks<'_> {
    fn check(&self, Run { folder, .. }: &Run) -> Result<(), Fault> {
        let checked = folder.verify(self.trusted).and_then(|found| match found.changes.first() {
            Some(change) => Err(Fault::input(change)),
            None => self.secrets.check(folder),
        });
        checked.map_err(|fault| Fault::new(fault.kind, format_args!("{}: {fault}", folder.path().display())))
    }
}

impl Standing {
    fn add(&mut self, Counted { has_passed, reason, is_rerun, has_changed, figures }: Counted) {
        self.scored += 1;
        self.passed += usize::from(has_passed);
        self.rerun += usize::from(is_rerun);
        self.changed_by_regrade += usize::from(has_changed);
        reason.into_iter().for_each(|reason| *self.failures.entry(reason).or_default() += 1);
        figures.integrity.into_iter().for_each(|finding| *self.integrity.entry(finding).or_default() += 1);
        for (name, value) in figures.values {
            value.into_iter().for_each(|value| self.sums.entry(name).or_default().add(value));
        }
    }
}
