//! Writes a task's folder.

use std::path::Path;

use examroom_suite::{Draft, Fault, Revisions, Template};

use super::WORKDIR;
use super::calibrate::BUILD_TIME;
use crate::requirements::{self, Requirements};

const TEMPLATES: [Template; 6] = [
    ("task.toml", include_str!("../../templates/task.toml")),
    ("instruction.md", include_str!("../../templates/instruction.md")),
    ("environment/Dockerfile", include_str!("../../templates/Dockerfile")),
    ("solution/solve.sh", include_str!("../../templates/solve.sh")),
    ("tests/test.sh", include_str!("../../templates/test.sh")),
    ("tests/Verify.java", include_str!("../../templates/Verify.java")),
];

pub(super) fn write(out: &Path, revisions: &Revisions, requirements: &Requirements) -> Result<(), Fault> {
    let draft = Draft::begin(out, revisions)?;
    let task = draft.tree();
    task.write("solution/fix.patch".as_ref(), revisions.patch.as_bytes(), false)?;
    let json = serde_json::to_string_pretty(requirements).map_err(Fault::input)? + "\n";
    task.write(requirements::FILE.as_ref(), json.as_bytes(), false)?;
    let set_aside = requirements.set_aside.iter().map(|test| format!("0 {test}\n"));
    let expected: String = requirements
        .required
        .iter()
        .map(|(test, runs)| format!("{runs} {test}\n"))
        .chain(set_aside)
        .collect();
    task.write("tests/expected-passes.txt".as_ref(), expected.as_bytes(), false)?;

    let values = [
        ("suite", crate::NAME.into()),
        ("workdir", WORKDIR.into()),
        ("source_jdk", requirements.source_jdk.to_string()),
        ("target_jdk", requirements.target_jdk.to_string()),
        ("class_version", requirements.class_version().to_string()),
        ("build_seconds", BUILD_TIME.as_secs().to_string()),
    ];
    draft.fill(&TEMPLATES, &values)?;
    draft.finish()
}
