//! Sets the gates beyond the tests, each to what both the base and the reference reach.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use examroom_suite::trees::ChangeKind;
use examroom_suite::{Candidate, Fault, FaultKind, printable};

use super::WORKDIR;
use super::calibrate::{Calibration, Tally};
use super::test_files::stem;
use crate::measure::{Evidence, Inspection};
use crate::project::{self, main_class};
use crate::reports::split;
use crate::requirements::{Mutation, Scope, Sides};
use crate::source::{self, words};
use crate::text::same_offsets;

/// PIT's time grows with its classes.
const MAX_MUTATED_CLASSES: usize = 20;

/// What one side's build comes to.
pub(super) struct Marks {
    inspection: Inspection,
    /// Each main class of the base that it has, with its module.
    classes: BTreeSet<(PathBuf, String)>,
}

impl Marks {
    /// What both reach.
    pub(super) fn weakest(self, other: Self) -> Self {
        let (own, others) = (self.inspection, other.inspection);
        let deprecated = own
            .deprecated
            .zip(others.deprecated)
            .map(|(one, other)| std::cmp::max_by_key(one, other, Vec::len));
        let coverage = own.coverage.zip(others.coverage).map(|(one, other)| one.min(other));
        Self { inspection: Inspection { deprecated, coverage }, classes: &self.classes & &other.classes }
    }

    /// One source in each module, of a class that was built.
    pub(super) fn places_to_probe(&self) -> Vec<PathBuf> {
        let sources = self.classes.iter().map(|(module, class)| {
            (module, module.join(format!("src/main/java/{}.java", class.replace('.', "/"))))
        });
        BTreeMap::from_iter(sources).into_values().collect()
    }
}

impl Calibration<'_> {
    pub(super) fn marks(
        &self,
        side: &Candidate,
        evidence: &Evidence,
        tally: &mut Option<Tally>,
    ) -> Result<Marks, Fault> {
        let inspector =
            Candidate::new(self.subject.base, None, WORKDIR.as_ref(), &*self.workshop.new_rooms, side.logs());
        let inspection = self.rig(side).inspect(evidence, &inspector, 0.0)?;
        check_outage(side, inspection.coverage)?;
        tally.iter_mut().for_each(|tally| tally.coverage = inspection.coverage);
        let sources = project::files(&side.base()?, |_| true)?;
        let built = sources
            .iter()
            .filter_map(|it| main_class(it))
            .filter(|(module, class)| evidence.build.has_class(module, class));
        Ok(Marks { inspection, classes: built.map(|(module, class)| (module.into(), class)).collect() })
    }

    /// `sides` are the base, and then each migration that must pass.
    pub(super) fn set_gates(
        &mut self,
        sides: &[&Candidate],
        [before, after]: [&Marks; 2],
    ) -> Result<(), Fault> {
        let counts = [before, after].map(|marks| Some(marks.inspection.deprecated.as_ref()?.len() as u64));
        let gates = self.gates();
        gates.deprecated = both(counts);
        gates.coverage = both([before, after].map(|marks| marks.inspection.coverage));
        for (module, class) in before.classes.intersection(&after.classes).cloned() {
            gates.classes.entry(module).or_default().insert(class);
        }
        let lacking = [("deprecation", gates.deprecated.is_none()), ("coverage", gates.coverage.is_none())];
        for (gate, _) in lacking.into_iter().filter(|(_, is_lacking)| *is_lacking) {
            self.note(format_args!(
                "warning: there is no {gate} gate, since it cannot be measured on both sides"
            ));
        }
        self.gates().mutation = self.mutation(sides)?;
        self.gates().generated = self.generate_tests(sides)?;
        Ok(())
    }

    /// Only a test that is not put back can be weakened, so PIT runs those, on the classes that they name most.
    fn mutation(&self, sides: &[&Candidate]) -> Result<Option<Mutation>, Fault> {
        let (base, requirements) = (sides[0].base()?, &self.requirements);
        let deleted = BTreeSet::from_iter(
            sides
                .iter()
                .filter_map(|side| side.patch())
                .flat_map(|patch| patch.changes())
                .filter_map(|(path, kind)| (kind == ChangeKind::Deleted).then_some(path)),
        );
        let is_open =
            |path: &&PathBuf| !requirements.trusted.contains(*path) && !deleted.contains(path.as_path());
        let files = BTreeSet::from_iter(self.files.outlines.keys().filter(is_open).cloned());
        if files.is_empty() || self.workshop.options.no_mutation {
            return Ok(None);
        }
        let (open, mut tests, mut mentions) =
            (Vec::from_iter(files.iter().map(|it| stem(it))), BTreeSet::new(), Vec::new());
        let class_of = |test: &'_ String| split(test).0.split('$').next().unwrap_or_default().to_owned();
        let classes = BTreeMap::from_iter(requirements.required.keys().map(|test| (class_of(test), test)));
        for (class, path) in
            classes.iter().flat_map(|(class, test)| self.files.of_class(test).map(move |it| (class, it)))
        {
            let named = words(&same_offsets(&base.read(path, source::MAX_BYTES)?.unwrap_or_default()));
            // It is such a file, or it uses one.
            if open.iter().any(|name| named.contains(name)) {
                tests.insert(class.clone());
                mentions.push(named);
            }
        }
        let count = |class: &String| {
            let simple = class.rsplit('.').next().unwrap_or_default();
            mentions.iter().filter(|named| named.contains(simple)).count()
        };
        let main = requirements.gates.iter().flat_map(|gates| gates.classes.values().flatten());
        let mut ranked = Vec::from_iter(main.map(|class| (std::cmp::Reverse(count(class)), class)));
        ranked.sort();
        let scope = Scope {
            tests,
            classes: ranked.into_iter().take(MAX_MUTATED_CLASSES).map(|it| it.1.clone()).collect(),
        };
        if scope.tests.is_empty() || scope.classes.is_empty() {
            return Ok(None);
        }

        self.note(format_args!(
            "running PIT with {} test classes that cannot be put back",
            scope.tests.len()
        ));
        let kill = |side| check_outage(side, self.rig(side).mutate(&scope)?.filter(|killed| *killed > 0));
        let of_base = kill(sides[0])?;
        let others: Vec<_> = sides[1..]
            .iter()
            .filter(|_| of_base.is_some())
            .map(|side| kill(side))
            .collect::<Result<_, _>>()?;
        let of_reference = others.into_iter().min().unwrap_or(of_base);
        let killed = both([of_base, of_reference]);
        if killed.is_none() {
            self.note("warning: there is no mutation gate, since PIT does not kill a mutant on both sides");
        }
        Ok(killed.map(|killed| Mutation { files, scope, killed }))
    }
}

fn both<T>([base, reference]: [Option<T>; 2]) -> Option<Sides<T>> {
    Some(Sides { base: base?, reference: reference? })
}

/// A registry's failure must not cost a task one of its gates.
fn check_outage<T>(side: &Candidate, measured: Option<T>) -> Result<Option<T>, Fault> {
    match side.outage().filter(|_| measured.is_none()) {
        Some(why) => Err(Fault::new(FaultKind::RegistryUnavailable, printable(&why))),
        None => Ok(measured),
    }
}
