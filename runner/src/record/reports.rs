//! The files in `verifier/` that restate a verdict for other tools.

use examroom_grader::{Check, Fault, Verdict};
use serde_json::{Map, Value, json};

use super::{Recorder, Span};

pub(crate) fn write_verdict(recorder: &Recorder, verdict: &Verdict, span: Span) -> Result<(), Fault> {
    let outputs: Map<_, _> =
        verdict.checks.iter().map(|check| (check.name.clone(), json!(check.passed))).collect();
    recorder.write_json(
        "verifier/test_function_outputs.json",
        &json!({ "format_version": 1, "outputs": outputs }),
    )?;
    recorder.write_json("verifier/ctrf.json", &ctrf(&verdict.checks, span))?;
    recorder.write("verifier/reward.txt", &format!("{:?}\n", verdict.reward()))
}

/// The Common Test Report Format, with one entry for each check.
fn ctrf(checks: &[Check], span: Span) -> Value {
    let count = |outcome| checks.iter().filter(|check| check.passed == outcome).count();
    let tests = checks.iter().map(|check| {
        let status = check.passed.map_or("skipped", |passed| if passed { "passed" } else { "failed" });
        // The format demands a duration, and checks are not timed one by one.
        json!({ "name": check.name, "status": status, "duration": 0, "message": check.message })
    });
    json!({
        "reportFormat": "CTRF",
        "specVersion": "0.0.0",
        "results": {
            "tool": { "name": "examroom", "version": env!("CARGO_PKG_VERSION") },
            "summary": {
                "tests": checks.len(),
                "passed": count(Some(true)),
                "failed": count(Some(false)),
                "skipped": count(None),
                "pending": 0,
                "other": 0,
                "start": span.started_at.as_millisecond(),
                "stop": span.finished_at.as_millisecond(),
            },
            "tests": tests.collect::<Vec<_>>(),
        },
    })
}
