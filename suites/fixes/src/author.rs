//! `examroom task new`.

use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use examroom_suite::clap::{self, Args};
use examroom_suite::trees::{Kind, Tree};
use examroom_suite::{Draft, Fault, FaultKind, Host, Revisions, Template, printable};
use serde_json::json;

use crate::split::{Part, Split};

const TEMPLATES: [Template; 5] = [
    ("task.toml", include_str!("../templates/task.toml")),
    ("instruction.md", include_str!("../templates/instruction.md")),
    ("environment/Dockerfile", include_str!("../templates/Dockerfile")),
    ("solution/solve.sh", include_str!("../templates/solve.sh")),
    ("tests/test.sh", include_str!("../templates/test.sh")),
];
/// A commit's message is not used, since it often tells how the fix was made.
const NO_PROBLEM: &str =
    "The project has a fault, or lacks something that its tests call for. Find it and mend it.";
const MAX_PROBLEM_BYTES: u64 = 1 << 20;

#[derive(Args, Debug)]
pub(crate) struct Arguments {
    /// The repository: a path, or a URL to clone
    #[arg(long, value_name = "PATH_OR_URL")]
    repo: String,
    /// The commit that the agent starts from
    #[arg(long, value_name = "REV")]
    base: String,
    /// A commit with the fix and its tests
    #[arg(long, value_name = "REV")]
    golden: String,
    /// A shell command, run in the project, that exits 0 only if the tests pass
    #[arg(long, value_name = "CMD", value_parser = command)]
    test: String,
    /// The task's folder, which must be new or empty
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// A file that describes the problem to the agent
    #[arg(long, value_name = "FILE")]
    instruction: Option<PathBuf>,
    /// A file or folder of the project that belongs to the tests, whatever its name. Repeat for more
    #[arg(long, value_name = "PATH")]
    test_path: Vec<PathBuf>,
    /// One that does not, whatever its name. Repeat for more
    #[arg(long, value_name = "PATH")]
    source_path: Vec<PathBuf>,
    /// The image that the task's Dockerfile starts from
    #[arg(long, value_name = "NAME", default_value = "buildpack-deps:bookworm", value_parser = image)]
    base_image: String,
    /// A shell command for the Dockerfile to run in the project, to install what the tests need
    #[arg(long, value_name = "CMD", value_parser = command)]
    setup: Option<String>,
}

pub(crate) fn write_task(arguments: &Arguments, host: &dyn Host) -> Result<(), Fault> {
    let Arguments { repo, base, golden, test, out, .. } = arguments;
    Draft::check(out)?;
    let problem = arguments.instruction.as_deref().map(read_problem).transpose()?;
    let revisions = Revisions::read(repo, base, golden, host)?;
    let split = Split::of(&revisions, test, &arguments.test_path, &arguments.source_path)?;

    let draft = Draft::begin(out, &revisions)?;
    let golden = Tree::open_as_is(&revisions.golden)?;
    write_part(&split.solution, &golden, draft.tree(), "solution".as_ref())?;
    write_part(&split.tests, &golden, draft.tree(), "tests".as_ref())?;
    let setup = arguments.setup.iter().map(|setup| format!("RUN {}\n", json!(["/bin/sh", "-c", setup])));
    let values = [
        ("suite", crate::NAME.into()),
        ("problem", problem.as_deref().unwrap_or(NO_PROBLEM).trim().into()),
        ("indented_test", test.replace('\n', "\n    ")),
        ("quoted_test", format!("'{}'", test.replace('\'', r"'\''"))),
        ("base_image", arguments.base_image.clone()),
        ("setup", setup.collect()),
    ];
    draft.fill(&TEMPLATES, &values)?;
    host.validate(draft.tree().path()).map_err(advise)?;
    draft.finish()?;

    let (solution, tests) = (split.solution.paths.len(), split.changed_tests);
    host.note(&format!("wrote {}: the fix changes {solution} source and {tests} test files", out.display()));
    if problem.is_none() && tests > 0 {
        host.note("the agent will not see those tests, so describe the problem in instruction.md");
    }
    Ok(())
}

/// The task's scripts remove each of `.paths`, and copy `files/` over the project. That needs no git.
fn write_part(part: &Part, golden: &Tree, task: &Tree, folder: &Path) -> Result<(), Fault> {
    let files = folder.join("files");
    for entry in &part.files {
        let (from, to) = (golden.path().join(&entry.path), files.join(&entry.path));
        match entry.kind {
            Kind::Link => task.symlink(&to, &from.read_link().map_err(Fault::file("read", &from))?)?,
            _ => {
                task.write(&to, &golden.read(&entry.path, entry.size)?.unwrap_or_default(), entry.executable)?
            }
        }
    }
    let list = part.paths.iter().flat_map(|path| [path.as_os_str().as_bytes(), b"\0"].concat());
    Ok(task.write(&folder.join(".paths"), &Vec::from_iter(list), false)?)
}

fn advise(fault: Fault) -> Fault {
    if fault.kind != FaultKind::BrokenTask {
        return fault;
    }
    let advice = "No task was written. --test must fail on the base and pass on the fix. In a room it has only \
                  what --policy grants, or with `--rootfs image` what --base-image and --setup install.";
    Fault::new(fault.kind, format_args!("{fault}\n{advice}"))
}

fn read_problem(path: &Path) -> Result<String, Fault> {
    let mut text = String::new();
    let read = File::open(path).and_then(|file| file.take(MAX_PROBLEM_BYTES + 1).read_to_string(&mut text));
    let why = match read {
        Err(error) => error.to_string(),
        Ok(bytes) if bytes as u64 > MAX_PROBLEM_BYTES => "it is over the limit of 1 MiB".into(),
        Ok(_) if text.trim().is_empty() => "it is empty".into(),
        Ok(_) => return Ok(text),
    };
    Err(Fault::input(format_args!("--instruction {}: {why}", printable(&path.to_string_lossy()))))
}

fn command(text: &str) -> Result<String, &'static str> {
    Some(text.trim()).filter(|text| !text.is_empty()).map(Into::into).ok_or("the command is empty")
}

fn image(name: &str) -> Result<String, &'static str> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "._-/:@".contains(c));
    let is_name = is_plain && name.starts_with(char::is_alphanumeric);
    is_name.then(|| name.into()).ok_or("an image's name is [REGISTRY/]REPOSITORY[:TAG]")
}
