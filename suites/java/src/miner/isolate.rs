//! Tries parts of a range on JDK 17, for the search.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use examroom_suite::trees::Patch;
use examroom_suite::{Fault, Revisions};

use super::parts::{Bucket, Composed, Part, Piece, describe};
use super::search::{Search, Trial};
use crate::TARGET_JDK;
use crate::author::{Workshop, check_registries};
use crate::build::{Build, Maven};
use crate::project::{LevelReader, Parents};
use crate::reports::{Results, split};

pub(super) struct Isolation<'a> {
    pub(super) workshop: &'a Workshop<'a>,
    pub(super) revisions: &'a Revisions,
    /// The base's files, with one commit.
    pub(super) base: &'a Path,
    pub(super) pieces: &'a [Piece],
    pub(super) logs: &'a Path,
    pub(super) time: Duration,
}

impl Isolation<'_> {
    /// The part, if one passed, and how that went. Whether the whole will do is for `validate` to say.
    pub(super) fn find(&self, parents: &Parents, builds: usize) -> Result<(Option<Part>, String), Fault> {
        let seed = self.seed(parents)?;
        if seed.len() == self.pieces.len() {
            return Ok((None, "all of the range is needed to set the level".into()));
        }
        let before = self.build(None, "base.log")?;
        if before.fault().is_some() || before.tests.total().passed == 0 {
            return Ok((None, "the base has no passing tests to try parts by".into()));
        }
        let mut count = 0;
        let mut attempt = |part: &Part| {
            let composed = self.compose(part);
            if !composed.is_well_formed() {
                return Ok(Trial::Malformed);
            }
            count += 1;
            let after = self.build(Some(&composed.patch(&|_| true)?), &format!("part-{count}.log"))?;
            Ok(if self.migrates(part, &before.tests, &after) {
                Trial::Passed
            } else {
                Trial::Failed(self.hints(&after))
            })
        };
        let part = Search { pieces: self.pieces, builds_left: builds, attempt: &mut attempt }.run(&seed)?;
        let outcome = if part.is_some() { "the least part that passed" } else { "no part passed" };
        Ok((part, format!("{outcome} in {count} of {builds} builds")))
    }

    /// The fewest pieces of build files that bring every module to the target, which takes no build.
    fn seed(&self, parents: &Parents) -> Result<Part, Fault> {
        let mut reader = LevelReader::new(parents);
        let mut sets_level = |part: &Part| -> Result<bool, Fault> {
            let mut composed = self.compose(part);
            Ok(composed.is_well_formed() && {
                let levels = reader.read(&mut composed)?;
                levels.least() == Some(TARGET_JDK) && levels.trouble.is_none()
            })
        };
        let mut seed =
            Part::from_iter((0..self.pieces.len()).filter(|at| self.pieces[*at].bucket == Bucket::Build));
        if !sets_level(&seed)? {
            return Ok(seed);
        }
        let mut by_size = Vec::from_iter(seed.iter().copied());
        by_size.sort_by_key(|at| self.pieces[*at].lines);
        for at in &by_size {
            if sets_level(&[*at].into())? {
                return Ok([*at].into());
            }
        }
        // One piece may be needed only until another is gone.
        for at in by_size.iter().rev().chain(&by_size) {
            if seed.remove(at) && !sets_level(&seed)? {
                seed.insert(*at);
            }
        }
        Ok(seed)
    }

    /// A test may stop running only if the part changes its file.
    fn migrates(&self, part: &Part, before: &Results, after: &Build) -> bool {
        let changed =
            BTreeSet::from_iter(part.iter().filter_map(|at| self.pieces[*at].path.file_stem()?.to_str()));
        let is_changed = |test: &str| split(test).0.split(['.', '$']).any(|name| changed.contains(name));
        let mut lost =
            before.0.keys().filter(|test| before.passes(test) > 0 && after.tests.passes(test) == 0);
        let is_built = after.fault().is_none() && !after.classes.is_empty() && after.tests.total().passed > 0;
        is_built
            && after.classes_other_than(TARGET_JDK + 44).next().is_none()
            && after.tests.failing().all(|test| before.of(test).failed > 0)
            && lost.all(|test| is_changed(test))
    }

    /// The sources whose names stand in the errors.
    fn hints(&self, build: &Build) -> Part {
        let errors = build
            .run
            .tail
            .lines()
            .filter(|line| line.starts_with("[ERROR]") || line.starts_with("  symbol:"));
        let words = BTreeSet::from_iter(
            errors.flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && c != '_')),
        );
        let is_named = |piece: &Piece| {
            let stem = piece.path.file_stem().and_then(|stem| stem.to_str());
            crate::project::has_extension(&piece.path, "java")
                && stem.is_some_and(|stem| words.contains(stem))
        };
        (0..self.pieces.len()).filter(|at| is_named(&self.pieces[*at])).collect()
    }

    fn compose(&self, part: &Part) -> Composed<'_> {
        Composed::new(self.revisions, describe(self.pieces, part).0)
    }

    fn build(&self, patch: Option<&Patch>, log: &str) -> Result<Build, Fault> {
        let candidate = self.workshop.candidate(self.base, patch, self.logs)?;
        let build = Maven::verify(Some(self.time)).build(&candidate.bench()?, log)?;
        check_registries(&candidate, &build).map(|()| build)
    }
}
