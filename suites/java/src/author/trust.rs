//! Finds which of the base's tests can be put back over a migration.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use examroom_suite::trees::{ChangeKind, Tree};
use examroom_suite::{Bench, Candidate, Fault};

use super::calibrate::{Calibration, unfit};
use super::{WORKDIR, check_registries};
use crate::measure::{Evidence, has_same_body};
use crate::source::{self, Outline};
use crate::tamper;
use crate::text::same_offsets;
use crate::verdict::{gates, hooks};

/// After this many builds, no base test that the reference changed is trusted.
const MAX_ROUNDS: usize = 6;

impl Calibration<'_> {
    /// Puts all of the base's tests back over the reference, and gives up those that fail there until the real
    /// verdict is a pass. Returns the evidence of that. `bench` has the reference, untouched.
    pub(super) fn trust_tests<'c>(
        &mut self,
        side: &'c Candidate<'c>,
        bench: &Bench,
    ) -> Result<Evidence<'c>, Fault> {
        let (base, patch) = (side.base()?, side.patch().ok_or_else(|| Fault::host("there is no reference"))?);
        // What the project's own authors did is not tampering.
        self.gates().allowed_hooks = hooks::added(patch, &base, bench.tree())?;
        for allowed in tamper::find(&self.requirements.guarded, &base, bench.tree())? {
            self.requirements.guarded.entry(allowed.file).or_default().remove(&allowed.method);
        }
        self.requirements.guarded.retain(|_, methods| !methods.is_empty());

        let mut changed = BTreeSet::new();
        self.requirements.trusted.clone_from(&self.files.all);
        for (path, kind) in patch.changes().filter(|(path, _)| self.files.all.contains(*path)) {
            match kind {
                ChangeKind::Deleted => self.requirements.trusted.remove(path),
                _ => changed.insert(path.to_owned()),
            };
        }
        let mut round = 0;
        loop {
            round += 1;
            self.note(format_args!(
                "grading the reference, with {} of the test files that it changed put back",
                changed.len()
            ));
            let (sheet, evidence) = gates::examine(self.rig(side), &format!("check-{round}"))?;
            let unmet = |why: &str| {
                unfit(format_args!("golden migration does not meet the verdict: {why}"), side.logs())
            };
            let failure = sheet.failure().map(|failure| failure.detail);
            let evidence = evidence.ok_or_else(|| unmet(failure.as_deref().unwrap_or_default()))?;
            check_registries(side, &evidence.build)?;
            let Some(failure) = failure else {
                return self.trust_bodies(&base, bench.tree()).map(|()| evidence);
            };
            let rig = self.rig(side);
            let failing = BTreeSet::from_iter(
                rig.unexpected_failures(&evidence.build, &evidence.plants).map(String::from),
            );
            if !changed.is_empty() {
                let culprits = if round < MAX_ROUNDS {
                    self.culprits(side, &evidence, &changed)
                } else {
                    changed.clone()
                };
                changed.retain(|path| !culprits.contains(path));
                self.requirements.trusted.retain(|path| !culprits.contains(path));
            } else if !failing.is_empty() && round <= MAX_ROUNDS + 1 {
                // This very tree has passed them before.
                self.set_aside_flaky(failing);
            } else {
                return Err(unmet(&failure));
            }
        }
    }

    /// The changed files that the failure points at; failing that, the changed helpers; failing that, all.
    fn culprits(
        &self,
        side: &Candidate,
        evidence: &Evidence,
        changed: &BTreeSet<PathBuf>,
    ) -> BTreeSet<PathBuf> {
        let (Evidence { build, plants, .. }, rig) = (evidence, self.rig(side));
        let missing = rig.missing_tests(build).filter(|_| build.run.ending.success());
        let tests = rig.unexpected_failures(build, plants).chain(missing);
        let blamed: BTreeSet<_> =
            tests.flat_map(|test| self.files.of_class(test).chain(self.files.declaring(test))).collect();
        let errors: Vec<_> = build.run.tail.lines().filter(|line| line.starts_with("[ERROR]")).collect();
        let fails_to_compile =
            |path: &Path| errors.iter().any(|line| line.contains(&format!("{WORKDIR}/{}:", path.display())));

        let named = |path: &&PathBuf| blamed.contains(path) || fails_to_compile(path);
        let helpers = |path: &&PathBuf| !self.requirements.guarded.contains_key(*path);
        let choices: [&dyn Fn(&&PathBuf) -> bool; 2] = [&named, &helpers];
        let mut sets =
            choices.into_iter().map(|choice| changed.iter().filter(choice).cloned().collect::<BTreeSet<_>>());
        sets.find(|set| !set.is_empty()).unwrap_or_else(|| changed.clone())
    }

    /// In a file that had to change, the tests that the reference left as they were have passed on it.
    fn trust_bodies(&mut self, base: &Tree, reference: &Tree) -> Result<(), Fault> {
        let requirements = &mut self.requirements;
        for (path, methods) in
            requirements.guarded.iter().filter(|(path, _)| !requirements.trusted.contains(*path))
        {
            let Some((before, after)) =
                base.read(path, source::MAX_BYTES)?.zip(reference.read(path, source::MAX_BYTES)?)
            else {
                continue;
            };
            let [old, new] = [&before, &after].map(|bytes| Outline::parse(&same_offsets(bytes)));
            let same = methods.iter().filter(|name| has_same_body((&before, &old), (&after, &new), name));
            let same = BTreeSet::from_iter(same.cloned());
            requirements.trusted_bodies.extend((!same.is_empty()).then(|| (path.clone(), same)));
        }
        Ok(())
    }
}
