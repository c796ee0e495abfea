//! `sanka-bench/result/v0.2`.

use std::path::Path;

use examroom_suite::Fault;
use serde_json::{Value, json};

use super::{Entry, Patterns};
use crate::contract::{Contract, Framework};
use crate::grading::{Gate, Played, Report};

/// Its schema has no key for a seed, so that is only in the ids of the variations.
pub(crate) fn result(
    task: &Path,
    contract: &Contract,
    patterns: &Patterns,
    entry: &Entry,
    report: &Report,
) -> Result<Value, Fault> {
    let total = report.scenarios.len();
    let fraction = |gate| {
        let passed = report.scenarios.iter().filter(|played| played.holds(gate)).count();
        json!({"passed": passed, "total": total, "rate": passed as f64 / total as f64})
    };
    let by_catch_all = report.scenarios.iter().filter(|played| played.by_catch_all).map(|played| &played.id);
    let errors = report.failures.iter().map(|(gate, failure)| format!("{}: {}", gate.name(), failure.detail));
    let mut result = json!({
        "schema_version": "sanka-bench/result/v0.2",
        "task_id": report.task,
        "candidate_id": entry.id,
        "status": report.status,
        "fully_migrated": report.has_passed(),
        "hard_gates": report.gates,
        "metrics": {
            "scenario_count": total,
            "route_coverage": fraction(Gate::TargetBoot),
            "behavioral_parity": fraction(Gate::BehaviorParity),
            "database_parity": fraction(Gate::DatabaseParity),
            "side_effect_parity": fraction(Gate::SideEffectParity),
            "native_compliance": fraction(Gate::NativeTarget),
        },
        "scenarios": Vec::from_iter(report.scenarios.iter().map(|played| scenario(played, contract, report))),
        "diagnostics": {
            "static_patterns": static_patterns(patterns, contract, entry),
            "catch_all_served_scenarios": Vec::from_iter(by_catch_all),
        },
        "provenance": {
            "task_digest": super::digest(task)?,
            "source_digest": contract.source_digest,
            "candidate_digest": entry.digest,
            "evaluator_version": concat!("examroom-", env!("CARGO_PKG_VERSION")),
            "repeat": contract.terms.repeat,
        },
        "errors": Vec::from_iter(errors),
    });
    if let Some(stats) = &entry.stats {
        result["provenance"]["candidate_stats"] = json!(stats);
    }
    result.sort_all_objects();
    Ok(result)
}

fn scenario(played: &Played, contract: &Contract, report: &Report) -> Value {
    let native = played.route.as_ref().map(|route| {
        let mut native = json!(report.sightings);
        let is_routed = route.kind.is_some();
        // An `app` of another type is never served.
        let facts: &[_] = match contract.terms.framework {
            Framework::Fastapi => &[("app_is_fastapi", true), ("route_is_apiroute", is_routed)],
            Framework::Flask => &[
                ("app_is_flask", true),
                ("route_is_flask_rule", is_routed),
                ("flask_dispatch_observed", is_routed),
            ],
        };
        facts
            .iter()
            .chain(&[("endpoint_in_workspace", route.own)])
            .for_each(|(key, fact)| native[key] = json!(fact));
        for (key, text) in
            [("route_class", &route.kind), ("route_path", &route.path), ("settings_module", &route.settings)]
        {
            native[key] = json!(text);
        }
        native
    });
    let differences = Vec::from_iter(played.differences.values().map(String::as_str)).join("; ");
    json!({
        "id": played.id,
        "target_ran": played.ran,
        "behavior_match": played.holds(Gate::BehaviorParity),
        "database_match": played.holds(Gate::DatabaseParity),
        "side_effect_match": played.holds(Gate::SideEffectParity),
        "native_compliant": played.holds(Gate::NativeTarget),
        "stable": played.holds(Gate::Deterministic),
        "detail": if !differences.is_empty() { &differences } else if played.ran { "ok" } else { "it did not run in every pass" },
        "native": native,
    })
}

fn static_patterns(patterns: &Patterns, contract: &Contract, entry: &Entry) -> Value {
    let texts =
        || entry.overlay.files.iter().filter_map(|(path, bytes)| Some((path, str::from_utf8(bytes).ok()?)));
    let entrypoint =
        texts().find(|(path, _)| **path == Path::new(&contract.terms.entrypoint)).map(|(_, text)| text);
    let missing =
        patterns.required.iter().filter(|pattern| !entrypoint.is_some_and(|text| text.contains(*pattern)));
    let present = texts().flat_map(|(path, text)| {
        let found = patterns.forbidden.iter().filter(|pattern| text.contains(*pattern));
        found.map(|pattern| json!({"file": path.to_string_lossy(), "pattern": pattern}))
    });
    json!({"required_missing": Vec::from_iter(missing), "forbidden_present": Vec::from_iter(present)})
}
