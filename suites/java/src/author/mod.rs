//! `examroom java task`: a task from two commits of a repository.

mod calibrate;
mod files;
mod repository;
mod test_files;

use std::fs;
use std::path::{Path, PathBuf};

use examroom_suite::clap::{self, Args};
use examroom_suite::trees::{FreezeLimits, FreezeOptions, Patch, Tracked, freeze};
use examroom_suite::{Fault, Host};

use self::repository::Repository;

/// Where the project stands in a room.
const WORKDIR: &str = "/app";

#[derive(Args, Debug)]
pub(crate) struct Arguments {
    /// The repository: a path, or a URL to clone
    #[arg(long, value_name = "PATH_OR_URL")]
    repo: String,
    /// The commit on Java 8 that the agent starts from
    #[arg(long, value_name = "REV")]
    base: String,
    /// A commit on Java 17, which becomes the reference solution
    #[arg(long, value_name = "REV")]
    golden: String,
    /// The task's folder, which must be new or empty
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

pub(crate) fn write_task(arguments: &Arguments, host: &dyn Host) -> Result<(), Fault> {
    let Arguments { repo, out, .. } = arguments;
    if out.symlink_metadata().is_ok() && !fs::read_dir(out).is_ok_and(|mut entries| entries.next().is_none())
    {
        return Err(Fault::input(format_args!(
            "{} is not an empty folder; choose another --out",
            out.display()
        )));
    }
    let scratch = host.scratch()?;
    let repository = Repository::open(repo, &scratch.path().join("clone"), host)?;
    let (base_commit, golden_commit) =
        (repository.resolve(&arguments.base)?, repository.resolve(&arguments.golden)?);
    let (workspace, golden) = (scratch.path().join("base"), scratch.path().join("golden"));
    repository.export(&base_commit, &workspace)?;
    repository.export(&golden_commit, &golden)?;
    if !workspace.join("pom.xml").is_file() {
        return Err(Fault::input(
            "the base commit has no pom.xml at its root; this suite takes Maven projects",
        ));
    }
    let reference = difference(&workspace, &golden)?;
    let patch = Patch::parse(reference.clone())?;
    if patch.is_empty() {
        return Err(Fault::input("--base and --golden have the same files"));
    }

    let requirements = calibrate::measure(&host.base(&workspace)?.path, &patch, host)?;
    let origin = files::Origin { name: repository.name(), base_commit, golden_commit };
    files::write(out, &origin, &workspace, &reference, &requirements)?;
    let (tests, trusted) = (requirements.required.len(), requirements.trusted.len());
    host.note(&format!("wrote {}: {tests} required tests, {trusted} trusted test files", out.display()));
    Ok(())
}

/// The reference is frozen as an agent's work would be, so that what is measured is what the oracle yields.
fn difference(base: &Path, golden: &Path) -> Result<Vec<u8>, Fault> {
    let (ignore, skip) = (Vec::new(), Vec::new());
    let options = FreezeOptions {
        snapshot: None,
        tracked: Tracked::All,
        ignore,
        skip,
        limits: FreezeLimits::default(),
    };
    let mut patch = Vec::new();
    freeze(base, golden, &options, &mut patch)?;
    Ok(patch)
}
