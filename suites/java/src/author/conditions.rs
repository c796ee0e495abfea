//! A task's requirements in words, for the agent and for whoever reviews the task.

use std::collections::BTreeSet;

use crate::requirements::Requirements;
use crate::verdict::gates::CLASSES_FOR_EACH_LOSS;
use crate::versions::major;

/// What a patch must meet beyond the build and the tests, as items of a list. `declared` are the base's dependencies.
pub(super) fn of_patch(requirements: &Requirements, declared: &BTreeSet<String>) -> String {
    let Some(gates) = &requirements.gates else { return String::new() };
    let mut items = Vec::new();
    items.extend((!gates.classes.is_empty()).then(|| {
        format!("Every module is still built, and at most one main class in {CLASSES_FOR_EACH_LOSS} is deleted, moved or renamed.")
    }));
    items.extend(gates.deprecated.map(|sides| {
        let (jdk, most) = (requirements.target_jdk, sides.reference);
        format!("`jdeprscan --release {jdk}` and `jdeps --jdk-internals` together report at most {most} uses in the main classes.")
    }));
    items.extend(
        gates
            .coverage
            .map(|sides| format!("The tests run at least {:.1}% of the main code's lines.", sides.floor())),
    );
    items.extend(
        gates.mutation.as_ref().map(|_| "The tests that you edit catch as many faults as they did.".into()),
    );
    items.extend(
        gates
            .generated
            .iter()
            .filter(|it| it.is_enforced)
            .map(|_| "Hidden tests of today's behaviour pass.".into()),
    );
    if let Some(table) = gates.versions.as_ref().filter(|_| gates.needs_latest) {
        let least = table.iter().filter(|(name, _)| declared.contains(*name));
        let least =
            String::from_iter(least.map(|(name, version)| format!("\n  - `{name}`: {}", major(version))));
        items.push(format!("Each dependency has its newest major version, wherever it is resolved.{least}"));
    }
    items.iter().map(|item| format!("- {item}\n")).collect()
}

/// What was measured, as rows of a table.
pub(super) fn measurements(requirements: &Requirements) -> String {
    let named = |tests: &BTreeSet<String>| match tests.is_empty() {
        true => "none".into(),
        false => Vec::from_iter(
            tests.iter().map(|test| test.replace(|c: char| !c.is_alphanumeric() && !"#._$".contains(c), "_")),
        )
        .join(", "),
    };
    let bodies = requirements.trusted_bodies.values().map(BTreeSet::len).sum::<usize>();
    let gates = requirements.gates.clone().unwrap_or_default();
    let absent = || "not measured".to_owned();
    let rows = [
        ("Required tests", requirements.required.len().to_string()),
        (
            "Put back before grading",
            format!("{} files, and {bodies} test bodies in others", requirements.trusted.len()),
        ),
        ("Set aside as flaky", named(&requirements.flaky)),
        ("Set aside as failing", named(&(&requirements.set_aside - &requirements.flaky))),
        ("Planted tests", requirements.plant_beside.len().to_string()),
        (
            "Deprecated uses, base and reference",
            gates.deprecated.map_or_else(absent, |it| format!("{}, {}", it.base, it.reference)),
        ),
        (
            "Line coverage, base and reference",
            gates.coverage.map_or_else(absent, |it| format!("{}%, {}%", it.base, it.reference)),
        ),
        (
            "Mutants killed, base and reference",
            gates.mutation.map_or_else(absent, |it| format!("{}, {}", it.killed.base, it.killed.reference)),
        ),
        ("Model-written hidden tests", gates.generated.map_or(0, |it| it.tests.len()).to_string()),
    ];
    rows.iter().map(|(name, value)| format!("| {name} | {value} |\n")).collect()
}
