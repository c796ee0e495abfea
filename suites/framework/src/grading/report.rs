//! What a grading found: `verifier/framework.json`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use examroom_suite::{Check, Failure, Fault, Reason, Verdict, VerdictKind};
use serde::Serialize;

use super::compare::Differences;
use super::oracle::Oracle;
use super::pass::Pass;
use super::routes::{self, Route};
use super::watch::Sightings;
use crate::contract::Contract;
use crate::overlay::Overlay;
use crate::{files, text};

const VERSION: u32 = 1;

/// In the order that a failure is named, so `native_target` is the reason only of a port that does all else right.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Gate {
    SourceQualified,
    RegressionTests,
    TargetBoot,
    BehaviorParity,
    DatabaseParity,
    SideEffectParity,
    Deterministic,
    NativeTarget,
}

#[derive(Debug, Serialize)]
pub(crate) struct Report {
    version: u32,
    pub(crate) task: String,
    /// `passed`, `failed` or `invalid`.
    pub(crate) status: &'static str,
    pub(crate) seed: u32,
    pub(crate) gates: BTreeMap<Gate, bool>,
    /// The first cause of each gate that was measured and failed.
    pub(crate) failures: BTreeMap<Gate, Failure>,
    pub(crate) sightings: Sightings,
    ignored_columns: BTreeSet<String>,
    /// Over every file that was laid on the source.
    overlay_digest: String,
    pub(crate) scenarios: Vec<Played>,
}

/// One scenario, over all passes.
#[derive(Debug, Serialize)]
pub(crate) struct Played {
    pub(crate) id: String,
    pub(crate) ran: bool,
    /// Why it fails each gate that it does.
    pub(crate) differences: BTreeMap<Gate, String>,
    /// That of its own request.
    pub(crate) route: Option<Route>,
    /// Whether a catch-all route gave a reply that is not the source's 404.
    pub(crate) by_catch_all: bool,
}

impl Gate {
    const ALL: [Self; 8] = [
        Self::SourceQualified,
        Self::RegressionTests,
        Self::TargetBoot,
        Self::BehaviorParity,
        Self::DatabaseParity,
        Self::SideEffectParity,
        Self::Deterministic,
        Self::NativeTarget,
    ];

    pub(crate) fn name(self) -> String {
        serde_json::json!(self).as_str().unwrap_or_default().into()
    }
}

impl Report {
    pub(crate) const FILE: &str = "framework.json";

    /// For a source that does not qualify. Nothing else is measured.
    pub(crate) fn invalid(contract: &Contract, oracle: &Oracle, overlay: &Overlay, flaw: &str) -> Self {
        let failures = [(Gate::SourceQualified, Failure::new(Reason::TestsFailed, flaw))].into();
        let gates = Gate::ALL.map(|gate| (gate, false)).into();
        Self { status: "invalid", gates, failures, ..Self::new(contract, oracle, overlay, None, &[]) }
    }

    pub(super) fn new(
        contract: &Contract,
        oracle: &Oracle,
        overlay: &Overlay,
        regression: Option<Failure>,
        passes: &[Pass],
    ) -> Self {
        let mut sightings = Sightings::default();
        passes.iter().for_each(|pass| sightings.add(&pass.sightings));
        let both = passes.iter().flat_map(|pass| oracle.answers.iter().zip(&pass.seen));
        let dispatchers =
            routes::dispatchers(both.flat_map(|(source, port)| source.replies.iter().zip(&port.replies)));
        let seen_outside = sightings.complaints();
        let played = |place| Played::of(contract, oracle, place, passes, &seen_outside, &dispatchers);
        let scenarios = Vec::from_iter((0..oracle.scenarios.len()).map(played));

        let mut failures = BTreeMap::from_iter(regression.map(|failure| (Gate::RegressionTests, failure)));
        failures.extend(passes.iter().find_map(|pass| Some((Gate::TargetBoot, pass.failure.clone()?))));
        for gate in Gate::ALL {
            let failing =
                Vec::from_iter(scenarios.iter().filter_map(|it| Some((&it.id, it.differences.get(&gate)?))));
            let reason = if gate == Gate::NativeTarget { Reason::WrongTarget } else { Reason::TestsFailed };
            if let Some((id, why)) = failing.first() {
                let detail =
                    format_args!("{} of {} scenarios, first {id}: {why}", failing.len(), scenarios.len());
                failures.insert(gate, Failure::new(reason, detail));
            }
        }
        // What needs a server does not hold without one.
        let has_booted = !failures.contains_key(&Gate::TargetBoot);
        let holds = |gate| !failures.contains_key(&gate) && (has_booted || gate < Gate::TargetBoot);
        Self {
            version: VERSION,
            task: contract.terms.id.clone(),
            status: if failures.is_empty() { "passed" } else { "failed" },
            seed: oracle.seed,
            gates: Gate::ALL.map(|gate| (gate, holds(gate))).into(),
            failures,
            sightings,
            ignored_columns: oracle.ignored.columns.clone(),
            overlay_digest: files::digest(&overlay.files),
            scenarios,
        }
    }

    pub(crate) fn has_passed(&self) -> bool {
        self.gates.values().all(|holds| *holds)
    }

    pub(crate) fn failed_gates(&self) -> Vec<Gate> {
        self.gates.iter().filter(|(_, holds)| !**holds).map(|(gate, _)| *gate).collect()
    }

    pub(crate) fn save(&self, logs: &Path) -> Result<(), Fault> {
        text::write_json(&logs.join(Self::FILE), self)
    }

    pub(crate) fn verdict(&self) -> Verdict {
        let check = |(gate, holds): (&Gate, &bool)| match self.failures.get(gate) {
            Some(failure) => Check::new(&gate.name(), false, &failure.detail),
            None if *holds => Check::new(&gate.name(), true, format_args!("holds, with seed {}", self.seed)),
            None => Check::unmeasured(&gate.name()),
        };
        let failure = self.failures.first_key_value().map(|(gate, Failure { reason, detail })| {
            Failure::new(*reason, format_args!("{}: {detail}", gate.name()))
        });
        Verdict::binary(VerdictKind::Evidence, failure, self.gates.iter().map(check).collect())
    }
}

impl Played {
    fn of(
        contract: &Contract,
        oracle: &Oracle,
        place: usize,
        passes: &[Pass],
        seen_outside: &[String],
        dispatchers: &BTreeSet<&str>,
    ) -> Self {
        let (scenario, expected) = (&oracle.scenarios[place], oracle.answers.get(place));
        let seen = Vec::from_iter(passes.iter().filter_map(|pass| pass.seen.get(place)));
        let mut differences = BTreeMap::new();
        let mut note = |gate, why: Option<String>| {
            if let Some(why) = why {
                differences.entry(gate).or_insert(why);
            }
        };
        for (number, (got, expected)) in seen.iter().filter_map(|got| Some((got, expected?))).enumerate() {
            let Differences { behaviour, database, effects } =
                Differences::between(scenario, expected, got, &oracle.ignored);
            note(Gate::BehaviorParity, behaviour);
            note(Gate::DatabaseParity, database);
            note(Gate::SideEffectParity, effects);
            let again =
                (number > 0).then(|| Differences::between(scenario, seen[0], got, &oracle.ignored).first());
            note(
                Gate::Deterministic,
                again.flatten().map(|why| format!("against its own first pass, {why}")),
            );
            note(Gate::NativeTarget, (!seen_outside.is_empty()).then(|| seen_outside.join("; ")));
            note(
                Gate::NativeTarget,
                got.replies.iter().find_map(|reply| routes::complaint(contract, reply, dispatchers)),
            );
        }
        let route = seen.first().and_then(|first| first.replies.last()).map(|reply| reply.route.clone());
        let is_found = expected.and_then(|it| it.replies.last()).is_some_and(|reply| reply.status != 404);
        Self {
            id: scenario.id.clone(),
            ran: seen.len() == contract.terms.repeat,
            differences,
            by_catch_all: is_found && route.as_ref().is_some_and(|route| route.is_catch_all()),
            route,
        }
    }

    pub(crate) fn holds(&self, gate: Gate) -> bool {
        self.ran && !self.differences.contains_key(&gate)
    }
}
