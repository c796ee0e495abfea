//! The framework suite. `once` does not depend on the user or the back end, and `whole` is a tier of its own.

mod anywhere;
mod once;
mod whole;

use serde_json::Value;

use crate::kit::{Desk, Ran, assert_has};

const REFERENCE: &str = include_str!("../fixtures/framework/reference/target_app.py");
const SCENARIOS: &str = include_str!("../fixtures/framework/scenarios.json");
const PROJECT: [(&str, &str); 6] = [
    ("manage.py", include_str!("../fixtures/framework/project/manage.py")),
    ("notes/__init__.py", ""),
    ("notes/models.py", include_str!("../fixtures/framework/project/notes/models.py")),
    ("notes/settings.py", include_str!("../fixtures/framework/project/notes/settings.py")),
    ("notes/tests.py", include_str!("../fixtures/framework/project/notes/tests.py")),
    ("notes/urls.py", include_str!("../fixtures/framework/project/notes/urls.py")),
];
/// All that need a server.
const NO_SERVER: &str =
    "behavior_parity database_parity deterministic native_target side_effect_parity target_boot";

/// A desk that has the shared Python environment.
fn desk() -> Desk {
    Desk::new().with_toolchains().with_shared_store()
}

/// Writes one of the suite's tasks, and gives its folder.
fn own_task(desk: &Desk, id: &str) -> String {
    desk.examroom(&["framework", "tasks", "--out", &desk.path("tasks"), "--only", id]).ok();
    desk.path(&format!("tasks/{id}"))
}

fn write_project(desk: &Desk, folder: &str) {
    PROJECT.iter().for_each(|(name, text)| drop(desk.write(&format!("{folder}/{name}"), text)));
}

/// Writes a candidate with these files in its overlay, and gives its folder.
fn candidate(desk: &Desk, folder: &str, files: &[(&str, &str)]) -> String {
    let id = folder.rsplit('/').next().unwrap();
    let kind = if files.is_empty() { "noop" } else { "overlay\noverlay: overlay" };
    let provenance = "provenance: {producer: test, revision: '1', command: ''}";
    let manifest =
        format!("schema_version: sanka-bench/candidate/v0.2\nid: {id}\nkind: {kind}\n{provenance}\n");
    desk.write(&format!("{folder}/candidate.yaml"), manifest);
    files.iter().for_each(|(name, text)| drop(desk.write(&format!("{folder}/overlay/{name}"), text)));
    desk.path(folder)
}

/// The small project's reference, with `more` at its end.
fn port(desk: &Desk, id: &str, more: &str) -> String {
    candidate(desk, &format!("ports/{id}"), &[("target_app.py", &format!("{REFERENCE}\n{more}\n"))])
}

/// `framework task` on the small project.
fn make_task(desk: &Desk, more: &[&str]) -> Ran {
    write_project(desk, "project");
    desk.write("project/scenarios.json", SCENARIOS);
    let seed = desk.write("seed.py", include_str!("../fixtures/framework/seed.py"));
    let given = ["--project", ".", "--scenarios", "scenarios.json", "--seed-script", &seed, "--to", "flask"];
    desk.examroom(&[&["framework", "task", "--out", "../notes"], &given[..], more].concat())
}

/// The small project's task, with tests that take no time.
fn small_task(desk: &Desk) -> String {
    make_task(desk, &["--ignore-column", "notes_note.written"]).ok();
    set_term(desk, "regression", r#"[["true"]]"#);
    set_term(desk, "request_seconds", "600");
    desk.path("notes")
}

/// That task in its own desk, and a script that solves it.
pub(crate) fn sample() -> (Desk, String, String) {
    let desk = desk();
    let task = small_task(&desk);
    (desk, task, format!("cat > target_app.py << 'END'\n{REFERENCE}END"))
}

fn set_term(desk: &Desk, key: &str, value: &str) {
    desk.host(&format!("sed -i 's/^{key} = .*/{key} = {value}/' ../notes/tests/framework.toml")).ok();
}

/// The names of a report's failed gates, in the order of the alphabet.
fn failed_gates(report: &Value) -> String {
    let gates = report["gates"].as_object().unwrap();
    assert_eq!(gates.len(), 8);
    let mut failed =
        Vec::from_iter(gates.iter().filter(|(_, holds)| **holds != true).map(|(gate, _)| gate.as_str()));
    failed.sort_unstable();
    failed.join(" ")
}

/// Grades candidates or patches. Each must fail exactly these gates, with this among its failures.
#[track_caller]
fn assert_gates(desk: &Desk, task: &str, flag: &str, cases: &[(String, &str, &str)]) -> Vec<Value> {
    let work = Vec::from_iter(cases.iter().map(|(path, ..)| path.as_str()));
    desk.examroom(&[&["framework", "grade", "--task", task, flag], &work[..]].concat()).ok();
    let check = |(number, (path, gates, why)): (usize, &(String, &str, &str))| {
        let folder = if cases.len() == 1 { String::new() } else { format!("{number}/") };
        let report = desk.latest().json(&format!("verifier/{folder}framework.json"));
        let failures = report["failures"].as_object().unwrap().values();
        let failures = String::from_iter(
            failures
                .map(|failure| format!("{}: {}\n", failure["reason"], failure["detail"].as_str().unwrap())),
        );
        assert_eq!(failed_gates(&report), *gates, "{path}: {failures}");
        assert_eq!(report["status"], if gates.is_empty() { "passed" } else { "failed" });
        assert_has(&failures, why);
        report
    };
    (1..).zip(cases).map(check).collect()
}
