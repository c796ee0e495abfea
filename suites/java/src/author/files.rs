//! Writes a task's folder, whole or not at all.

use std::fs;
use std::path::Path;

use examroom_suite::Fault;
use examroom_suite::trees::{CopyOptions, Tree, copy_tree, remove_tree};

use super::WORKDIR;
use super::calibrate::BUILD_TIME;
use crate::requirements::{self, Requirements};

/// Each file's path, its template, and whether it is executable.
const TEMPLATES: [(&str, &str, bool); 6] = [
    ("task.toml", include_str!("../../templates/task.toml"), false),
    ("instruction.md", include_str!("../../templates/instruction.md"), false),
    ("environment/Dockerfile", include_str!("../../templates/Dockerfile"), false),
    ("solution/solve.sh", include_str!("../../templates/solve.sh"), true),
    ("tests/test.sh", include_str!("../../templates/test.sh"), true),
    ("tests/Verify.java", include_str!("../../templates/Verify.java"), false),
];

pub(super) struct Origin {
    pub(super) name: String,
    pub(super) base_commit: String,
    pub(super) golden_commit: String,
}

pub(super) fn write(
    out: &Path,
    origin: &Origin,
    workspace: &Path,
    reference: &[u8],
    requirements: &Requirements,
) -> Result<(), Fault> {
    let out = std::path::absolute(out).map_err(Fault::file("create", out))?;
    let draft = out.with_file_name(format!(".examroom-task-{}", std::process::id()));
    fs::create_dir_all(draft.join("environment")).map_err(Fault::file("create", &draft))?;
    let written = fill(&draft, origin, workspace, reference, requirements)
        .and_then(|()| fs::rename(&draft, &out).map_err(Fault::file("create", &out)));
    written.inspect_err(|_| drop(remove_tree(&draft)))
}

fn fill(
    draft: &Path,
    origin: &Origin,
    workspace: &Path,
    reference: &[u8],
    requirements: &Requirements,
) -> Result<(), Fault> {
    copy_tree(
        workspace,
        &draft.join("environment/workspace"),
        &CopyOptions { skip_git: true, ..CopyOptions::default() },
    )?;
    let task = Tree::open(draft)?;
    task.write("solution/fix.patch".as_ref(), reference, false)?;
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
        ("name", origin.name.clone()),
        ("suite", crate::NAME.into()),
        ("base_commit", origin.base_commit.clone()),
        ("golden_commit", origin.golden_commit.clone()),
        ("workdir", WORKDIR.into()),
        ("source_jdk", requirements.source_jdk.to_string()),
        ("target_jdk", requirements.target_jdk.to_string()),
        ("class_version", requirements.class_version().to_string()),
        ("build_seconds", BUILD_TIME.as_secs().to_string()),
    ];
    for (path, template, executable) in TEMPLATES {
        let text = values
            .iter()
            .fold(template.to_owned(), |text, (key, value)| text.replace(&format!("{{{{{key}}}}}"), value));
        task.write(path.as_ref(), text.as_bytes(), executable)?;
    }
    Ok(())
}
