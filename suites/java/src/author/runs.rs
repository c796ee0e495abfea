//! What several builds of one tree say of its tests.

use std::collections::BTreeSet;

use crate::reports::Results;

#[derive(Debug, Default)]
pub(super) struct Runs(pub(super) Vec<Results>);

impl Runs {
    /// How many of a test's runs passed in every build.
    pub(super) fn passes(&self, test: &str) -> u64 {
        self.0.iter().map(|build| build.passes(test)).min().unwrap_or_default()
    }

    pub(super) fn passing(&self) -> impl Iterator<Item = &str> {
        self.0
            .iter()
            .take(1)
            .flat_map(|build| build.0.keys())
            .map(String::as_str)
            .filter(|test| self.passes(test) > 0)
    }

    /// Those that failed in one build and passed in another.
    pub(super) fn flaky(&self) -> BTreeSet<String> {
        self.failures(true)
    }

    /// Those that failed and never passed.
    pub(super) fn failing(&self) -> BTreeSet<String> {
        self.failures(false)
    }

    fn failures(&self, has_passed: bool) -> BTreeSet<String> {
        let failed = self.0.iter().flat_map(Results::failing);
        failed
            .filter(|test| self.0.iter().any(|build| build.passes(test) > 0) == has_passed)
            .map(Into::into)
            .collect()
    }
}
