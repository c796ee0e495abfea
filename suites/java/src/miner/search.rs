//! The search for a small part of a range that still migrates the project, within a number of builds.

use examroom_suite::Fault;

use super::parts::{Bucket, Part, Piece};

/// How often the errors' hints are followed before more of the range is taken wholesale.
const MAX_HINTED_STEPS: usize = 3;
const LAST_TIER: usize = Bucket::Other as usize + 1;

pub(super) enum Trial {
    Passed,
    /// With the pieces that its errors name.
    Failed(Part),
    /// It was not worth a build.
    Malformed,
}

pub(super) struct Search<'a> {
    pub(super) pieces: &'a [Piece],
    pub(super) builds_left: usize,
    pub(super) attempt: &'a mut dyn FnMut(&Part) -> Result<Trial, Fault>,
}

impl Search<'_> {
    /// Grows `seed` until it passes, and then cuts what it gained. `None` if no part passed.
    pub(super) fn run(&mut self, seed: &Part) -> Result<Option<Part>, Fault> {
        self.grow(seed.clone())?.map(|part| self.shrink(part, seed)).transpose()
    }

    fn grow(&mut self, mut part: Part) -> Result<Option<Part>, Fault> {
        let mut hinted = 0;
        while self.builds_left > 0 {
            let hints = match self.trial(&part)? {
                Trial::Passed => return Ok(Some(part)),
                Trial::Failed(hints) => &hints - &part,
                Trial::Malformed => Part::new(),
            };
            let tiers = self.tiers(|at| !part.contains(&at));
            if !hints.is_empty() && hinted < MAX_HINTED_STEPS && self.builds_left > tiers.len() {
                hinted += 1;
                part.extend(hints);
            } else if tiers.is_empty() {
                break;
            } else {
                // The last build gets all that is code, or else the whole.
                let is_code = |tier: &&Vec<usize>| tier.iter().any(|at| self.pieces[*at].tier() < LAST_TIER);
                let count =
                    if self.builds_left > 1 { 1 } else { tiers.iter().filter(is_code).count().max(1) };
                part.extend(tiers.into_iter().take(count).flatten());
            }
        }
        Ok(None)
    }

    /// Tries to do without each tier, the least likely to be needed first, and then without halves of what stays.
    fn shrink(&mut self, mut part: Part, seed: &Part) -> Result<Part, Fault> {
        let mut groups = self.tiers(|at| part.contains(&at) && !seed.contains(&at));
        while let Some(group) = groups.pop().filter(|_| self.builds_left > 0) {
            let rest = &part - &Part::from_iter(group.iter().copied());
            if rest != *seed && matches!(self.trial(&rest)?, Trial::Passed) {
                part = rest;
            } else if group.len() > 1 {
                let (first, second) = group.split_at(group.len() / 2);
                groups.splice(..0, [first.into(), second.into()]);
            }
        }
        Ok(part)
    }

    fn trial(&mut self, part: &Part) -> Result<Trial, Fault> {
        let trial = (self.attempt)(part)?;
        self.builds_left -= usize::from(!matches!(trial, Trial::Malformed));
        Ok(trial)
    }

    /// The pieces that are `chosen`, in groups, the likeliest to be needed first.
    fn tiers(&self, chosen: impl Fn(usize) -> bool) -> Vec<Vec<usize>> {
        let of = |tier| {
            Vec::from_iter((0..self.pieces.len()).filter(|at| chosen(*at) && self.pieces[*at].tier() == tier))
        };
        (0..=LAST_TIER).map(of).filter(|tier| !tier.is_empty()).collect()
    }
}

impl Piece {
    fn tier(&self) -> usize {
        if self.is_tooling { 0 } else { self.bucket as usize + 1 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Four pieces in each bucket, of which the first is the seed. Returns the part and the builds that it took.
    fn search(needed: &[usize], hinted: &[usize], builds: usize) -> (Option<Vec<usize>>, usize) {
        let piece = |at: usize| Piece {
            path: at.to_string().into(),
            bucket: Bucket::ALL[at / 4],
            lines: 1,
            hunk: None,
            is_tooling: false,
        };
        let mut attempt = |part: &Part| match needed.iter().all(|at| part.contains(at)) {
            true => Ok(Trial::Passed),
            false => Ok(Trial::Failed(hinted.iter().copied().collect())),
        };
        let mut search = Search {
            pieces: &Vec::from_iter((0..16).map(piece)),
            builds_left: builds,
            attempt: &mut attempt,
        };
        (search.run(&[0].into()).unwrap().map(Vec::from_iter), builds - search.builds_left)
    }

    #[test]
    fn the_least_part_is_found_given_builds_enough() {
        assert_eq!(search(&[0], &[], 8), (Some(vec![0]), 1));
        assert_eq!(search(&[0, 5], &[5], 8), (Some(vec![0, 5]), 2));
        assert_eq!(search(&[0, 2, 9, 15], &[4], 100).0, Some(vec![0, 2, 9, 15]));
        assert_eq!(search(&[99], &[], 100), (None, 5));
    }

    proptest::proptest! {
        #[test]
        fn a_part_that_is_returned_passes_and_the_budget_holds(
            needed in proptest::collection::vec(0..12_usize, 0..4),
            hinted in proptest::collection::vec(0..16_usize, 0..3),
            builds in 2..12_usize,
        ) {
            let (part, taken) = search(&needed, &hinted, builds);
            proptest::prop_assert!(taken <= builds && part.is_some_and(|part| needed.iter().all(|at| part.contains(at))));
        }
    }
}
