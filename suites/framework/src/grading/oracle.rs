//! The source's answers, which stay in this process.

use std::collections::BTreeSet;

use examroom_suite::{Candidate, Fault};

use super::compare::{Differences, Ignored};
use super::lab::Lab;
use super::likeness::Likeness;
use super::pass::{Observation, Pass, Side};
use super::state::{Fixtures, Seeded};
use crate::contract::{Contract, Rules};
use crate::overlay::Overlay;
use crate::scenario::Scenario;

#[derive(Debug)]
pub(crate) struct Oracle {
    pub(crate) seed: u32,
    /// The fixed scenarios, and then their variations.
    pub(crate) scenarios: Vec<Scenario>,
    /// Why the source does not qualify.
    pub(crate) flaw: Option<String>,
    pub(super) fixtures: Fixtures,
    pub(super) answers: Vec<Observation>,
    pub(super) ignored: Ignored,
    pub(super) likeness: Likeness,
}

impl Oracle {
    /// Without a seed, it draws one.
    pub(crate) fn consult(
        contract: &Contract,
        seed: Option<u32>,
        candidate: &Candidate,
    ) -> Result<Self, Fault> {
        let (terms, seed) = (&contract.terms, seed.unwrap_or_else(|| fastrand::u32(..)));
        let lab = Lab::open(contract, candidate)?;
        let mut oracle = Self {
            likeness: Likeness::read(&terms.forbidden_imports, &lab.python.packages)?,
            seed,
            scenarios: Scenario::expand(&contract.scenarios, terms.draws, seed),
            flaw: None,
            fixtures: Fixtures::new(),
            answers: Vec::new(),
            ignored: Ignored {
                columns: terms.ignore_columns.clone(),
                fields: terms.ignore_fields.clone(),
                media_types: contract.rules != Rules::Own,
            },
        };
        oracle.flaw = oracle.qualify(&lab)?;
        Ok(oracle)
    }

    fn qualify(&mut self, lab: &Lab) -> Result<Option<String>, Fault> {
        let Contract { terms, source_digest, rules, .. } = lab.contract;
        if *source_digest != terms.source_digest {
            return Ok(Some(format!(
                "its digest is {source_digest}, and the task pins {}",
                terms.source_digest
            )));
        }
        if let Some(failure) = lab.run_tests(&Overlay::default(), "source-tests")? {
            return Ok(Some(failure.detail));
        }
        for fixture in BTreeSet::from_iter(self.scenarios.iter().map(|scenario| &scenario.fixture)) {
            let seeded = match lab.seed(fixture.as_ref())? {
                Ok(bench) => Seeded::read(&bench)?,
                Err(failure) => Err(failure.detail),
            };
            match seeded {
                Ok(seeded) => self.fixtures.insert(fixture.clone(), seeded),
                Err(why) => return Ok(Some(why)),
            };
        }
        for number in 1..=terms.repeat {
            let pass = Pass::play(lab, Side::Source, &self.fixtures, &self.scenarios, number)?;
            if let Some(flaw) =
                pass.failure.as_ref().map(|it| it.detail.clone()).or_else(|| self.misbehaviour(&pass))
            {
                return Ok(Some(flaw));
            }
            if number == 1 {
                self.answers = pass.seen;
                continue;
            }
            let both = || self.answers.iter().zip(&pass.seen);
            if *rules == Rules::Sanka {
                let unlike = Vec::from_iter(
                    both().flat_map(|(first, again)| first.database.columns_unlike(&again.database)),
                );
                self.ignored.columns.extend(unlike);
            }
            let unstable = self.scenarios.iter().zip(both()).find_map(|(scenario, (first, again))| {
                Some((&scenario.id, Differences::between(scenario, first, again, &self.ignored).first()?))
            });
            if let Some((id, difference)) = unstable {
                return Ok(Some(format!(
                    "it does not repeat itself in {id}: {difference}. If that follows the clock or chance, ignore the field \
                     or the column"
                )));
            }
        }
        Ok(None)
    }

    /// No port can be held to a crash, or to a table that the seeded database lacks.
    fn misbehaviour(&self, pass: &Pass) -> Option<String> {
        self.scenarios.iter().zip(&pass.seen).find_map(|(Scenario { id, .. }, seen)| {
            if seen.replies.iter().any(|reply| reply.status == 500) {
                return Some(format!("it answers {id} with status 500{}", pass.last_words));
            }
            let is_sound = seen.database.schema.is_empty() && seen.database.unreadable.is_none();
            (!is_sound).then(|| format!("it changes its schema, or damages its database, in {id}"))
        })
    }
}
