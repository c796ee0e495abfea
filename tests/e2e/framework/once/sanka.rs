//! Sanka Bench's files, and its exit statuses.

use serde_json::{Value, json};

use crate::framework::{REFERENCE, SCENARIOS, candidate, desk, write_project};
use crate::kit::{Desk, read};

const TASK: &str = "bench/tasks/drf-flask/drf-flask-042";
const BASELINES: &str = "bench/baselines/drf-flask-042";
const DIGEST: &str = "
import hashlib, pathlib, sys
top = pathlib.Path(sys.argv[1])
files = sorted(path for path in top.rglob('*') if path.is_file() and 'build' not in path.parts[-2:])
print(hashlib.sha256(b''.join(b'%s\\0%s\\0' % (bytes(it.relative_to(top)), it.read_bytes()) for it in files)).hexdigest())";

fn write_task(desk: &Desk) -> String {
    write_project(desk, &format!("{TASK}/source"));
    desk.write(&format!("{TASK}/source/build/uncounted.txt"), "");
    let digest = desk.python(DIGEST, &[&desk.path(&format!("{TASK}/source"))]).ok().stdout;
    let manifest = include_str!("../../fixtures/framework/task.yaml").replace("DIGEST", digest.trim());
    let empty = r#"[{"id": "none", "fixture": "empty", "method": "POST", "path": "/likes/"},"#;
    desk.write(&format!("{TASK}/task.yaml"), manifest);
    desk.write(&format!("{TASK}/evaluation/driver.py"), include_str!("../../fixtures/framework/driver.py"));
    desk.write(&format!("{TASK}/evaluation/scenarios.json"), SCENARIOS.replacen('[', empty, 1));
    desk.path(TASK)
}

fn grade(desk: &Desk, candidate: &str, status: i32) -> Value {
    let (task, output) = (desk.path(TASK), desk.path("new/result.json"));
    desk.examroom(&[
        "grade",
        "--task",
        &task,
        "--candidate",
        candidate,
        "--output",
        &output,
        "--require-pass",
    ])
    .exits(status);
    serde_json::from_str(&read(output)).unwrap()
}

#[test]
fn its_tasks_are_validated_and_graded_into_its_schema() {
    let desk = desk();
    write_task(&desk);
    candidate(&desk, &format!("{BASELINES}/noop"), &[]);
    // A reference that is wrong about the empty fixture alone.
    let wrong = format!("{REFERENCE}\nright = add_likes\nadd_likes = lambda: right() or 1");
    let wrong = candidate(&desk, &format!("{BASELINES}/native-reference"), &[("target_app.py", &wrong)]);
    (desk.examroom(&["validate", "../bench/tasks"]).exits(1))
        .prints("ok   drf-flask-042: noop: failed: target_boot: there is no target_app.py")
        .prints(
            "BAD  drf-flask-042: native-reference: failed: behavior_parity: 1 of 6 scenarios, first none",
        );

    desk.write(&format!("{BASELINES}/native-reference/overlay/target_app.py"), REFERENCE);
    desk.host(&format!("echo 'stats: {{turns: 3, cost_usd: null}}' >> {wrong}/candidate.yaml")).ok();
    let result = grade(&desk, &wrong, 0);
    let keys = "candidate_id diagnostics errors fully_migrated hard_gates metrics provenance scenarios schema_version status task_id";
    assert!(result.as_object().unwrap().keys().eq(keys.split(' ')));
    assert_eq!((&result["status"], &result["errors"]), (&json!("passed"), &json!([])));
    assert_eq!(result["metrics"]["database_parity"], json!({"passed": 6, "total": 6, "rate": 1.0}));
    assert_eq!(result["provenance"]["candidate_stats"], json!({"turns": 3, "cost_usd": null}));
    assert_eq!(result["scenarios"][1]["native"]["route_path"], "/notes/");
    let found = json!([{"file": "target_app.py", "pattern": "sqlite3"}]);
    assert_eq!(
        result["diagnostics"]["static_patterns"],
        json!({"required_missing": [], "forbidden_present": found})
    );
    assert_eq!(
        desk.latest().json("verifier/framework.json")["ignored_columns"],
        json!(["notes_note.written"])
    );
}

#[test]
fn a_source_that_does_not_qualify_is_invalid_and_a_bad_file_is_named() {
    let desk = desk();
    let (task, noop) = (write_task(&desk), candidate(&desk, "noop", &[]));
    let grading = ["grade", "--task", &task, "--candidate", &noop];
    for (file, from, to, complaint) in [
        ("task.yaml", "orm:", "form:", "task.yaml: target: unknown field `form`"),
        (
            "task.yaml",
            "repeat: 2",
            "repeat: two",
            "evaluation.repeat: invalid type: string \"two\", expected usize at line 18",
        ),
        ("task.yaml", "repeat: 2", "repeat: 9", "`repeat` must be from 2 to 5"),
        ("task.yaml", "path: source", "path: ../..", "source.path: ../..: it leads out of this folder"),
        ("task.yaml", "lane: drf-flask", "lane: drf-fastapi", "must be drf-flask"),
        ("evaluation/scenarios.json", "\"body\"", "\"bdy\"", "scenarios.json: unknown field `bdy`"),
        (
            "../../../../noop/candidate.yaml",
            "kind: noop",
            "kind: overlay\noverlay: ..",
            "it leads out of this folder",
        ),
        ("../../../../noop/candidate.yaml", "kind: noop", "kind: [", "candidate.yaml: "),
    ] {
        let (name, before) = (format!("{TASK}/{file}"), read(format!("{task}/{file}")));
        desk.write(&name, before.replace(from, to));
        desk.examroom(&grading).exits(2).complains(complaint);
        desk.write(&name, before);
    }
    desk.write(&format!("{TASK}/source/extra.txt"), "");
    desk.examroom(&grading).ok().prints("noop on drf-flask-042: invalid").prints("the task pins sha256:");
    let result = grade(&desk, &noop, 1);
    assert_eq!(
        (&result["status"], &result["hard_gates"]["source_qualified"]),
        (&json!("invalid"), &json!(false))
    );
}
