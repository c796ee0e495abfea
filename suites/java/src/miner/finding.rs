//! The stages that find a migration: `filter`, `locate` and `isolate`.

use examroom_suite::{Fault, Repository, Revisions};

use super::history::History;
use super::isolate::Isolation;
use super::ledger::Row;
use super::parts::{self, Part, Split};
use super::{Miner, reject};
use crate::author::Workshop;
use crate::author::bundle::{self, Origin};
use crate::project::{Levels, Parents};
use crate::{SOURCE_JDK, TARGET_JDK};

/// How the reasons begin for which a repository has no reference, though its base may be sound.
pub(super) const WITHOUT_REFERENCE: [&str; 9] = [
    "no Java version",
    "tip still on",
    "reached only",
    "only some modules",
    "no commits touch",
    "base is no ancestor",
    "migration skips",
    "not separable",
    "golden migration",
];

impl Miner<'_> {
    pub(super) fn filter(&self, row: &mut Row, parents: &Parents) -> Result<(), Fault> {
        let repository = self.repository(row)?;
        repository.update().map_err(super::as_reason("repository is gone"))?;
        let tip = repository.tip().map_err(super::as_reason("repository is empty"))?;
        row.base = repository.obtain(&row.base).map_err(super::as_reason("base commit is gone"))?;
        let mut history = History::open(&repository, parents, &[&row.base, &tip], false)?;
        let (at_base, mut at_tip) = (history.levels(&row.base)?, history.levels(&tip)?);
        if at_tip.least().is_none() && at_tip.trouble.is_some() {
            let mut history = History::open(&repository, parents, &[&row.base, &tip], true)?;
            let earlier = history.latest_levels(&row.base, &tip)?;
            at_tip = earlier.filter(|levels| levels.least() > Some(SOURCE_JDK)).unwrap_or(at_tip);
        }
        row.tip_java = Some(at_tip.witnesses());
        row.repositories =
            Some(Vec::from_iter(at_base.repositories.iter().cloned())).filter(|all| !all.is_empty());
        if at_base.least() >= Some(TARGET_JDK) {
            return Err(predates(&at_base));
        }
        match (at_tip.of_modules.last(), &at_tip.trouble) {
            (None, None) => Err(reject("no Java version declared in the root pom at tip")),
            (None, Some(why)) => {
                Err(reject(format_args!("no Java version declared in the root pom at tip: {why}")))
            }
            (Some(..=SOURCE_JDK), _) => Err(reject(format_args!("tip still on Java 8 ({at_tip})"))),
            (Some(_), _) => Ok(()),
        }
    }

    pub(super) fn locate(&self, row: &mut Row, parents: &Parents) -> Result<(), Fault> {
        let repository = self.repository(row)?;
        let (base, tip) = (repository.obtain(&row.base)?, repository.tip()?);
        let mut history = History::open(&repository, parents, &[&base, &tip], true)?;
        if !history.is_ancestor(&base, &tip)? {
            return Err(reject("base is no ancestor of the default branch"));
        }
        let at_tip = history.latest_levels(&base, &tip)?.unwrap_or_default();
        let Some(golden) = history.golden(&base, &tip)? else {
            return Err(match at_tip.of_modules.last() {
                _ if at_tip.least() >= Some(TARGET_JDK) => predates(&at_tip),
                Some(TARGET_JDK..) => reject(format_args!("only some modules reached Java 17 ({at_tip})")),
                Some(level) => reject(format_args!("reached only Java {level}, never 17")),
                None => reject("no commits touch the root pom"),
            });
        };
        let previous = history.parents(&golden)?.into_iter().next().unwrap_or(base);
        let after = history.levels(&golden)?;
        (row.java_before, row.java_after) =
            (Some(history.levels(&previous)?.witnesses()), Some(after.witnesses()));
        row.golden = Some(golden);
        Ok(())
    }

    pub(super) fn isolate(
        &self,
        row: &mut Row,
        parents: &Parents,
        workshop: Option<&Workshop>,
    ) -> Result<(), Fault> {
        let repository = self.repository(row)?;
        let revisions = self.revisions(&repository, row)?;
        let pieces = parts::pieces(&repository, &revisions)?;
        let split = Split::of(&pieces);
        row.commits_in_range = commits_in_range(&repository, &revisions)?;
        (row.files, row.other_share) = (Some(revisions.patch.changes().count()), Some(split.other_share()));
        row.split = Some(split);
        if pieces.is_empty() {
            return Err(reject("empty diff between base and the migration commit"));
        }
        let after = row.java_after.iter().flatten().filter_map(|level| level.parse::<u16>().ok()).min();
        if let Some(level) = after.filter(|level| *level > TARGET_JDK) {
            return Err(reject(format_args!(
                "migration skips Java 17: it goes to {level}, which JDK 17 cannot build"
            )));
        }
        let (part, how) = match workshop.filter(|_| bundle::check_maven(&revisions).is_ok()) {
            Some(workshop) => {
                let (committed, logs) = (self.host.base(&revisions.base)?, self.logs(row).join("isolate"));
                let time = Origin::of(&revisions, self.arguments.options.tier)?.build_time();
                let isolation = Isolation {
                    workshop,
                    revisions: &revisions,
                    base: &committed.path,
                    pieces: &pieces,
                    logs: &logs,
                    time,
                };
                isolation.find(parents, self.arguments.isolate_builds)?
            }
            None => (None, "no part was tried".into()),
        };
        let part = part.unwrap_or_else(|| Part::from_iter(0..pieces.len()));
        let ((kept, dropped), split) =
            (parts::describe(&pieces, &part), Split::of(part.iter().map(|at| &pieces[*at])));
        let share = split.other_share();
        (row.kept, row.dropped) = (Some(kept).filter(|_| !dropped.is_empty()), Some(dropped));
        (row.kept_split, row.isolation) = (Some(split), Some(how));
        match share > self.arguments.max_other {
            true => Err(reject(format_args!(
                "not separable: {:.0}% of churn is outside build/main/test",
                share * 100.0
            ))),
            false => Ok(()),
        }
    }
}

fn predates(levels: &Levels) -> Fault {
    reject(format_args!("migration predates the first listed pom commit ({levels})"))
}

fn commits_in_range(repository: &Repository, revisions: &Revisions) -> Result<Option<u64>, Fault> {
    let range = format!("{}..{}", revisions.base_commit, revisions.golden_commit);
    Ok(repository.query(&["rev-list", "--count", &range])?.trim().parse().ok())
}
