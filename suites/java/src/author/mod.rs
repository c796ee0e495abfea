//! `examroom java task`: a task from two commits of a repository.

mod calibrate;
mod files;
mod test_files;

use std::path::PathBuf;

use examroom_suite::clap::{self, Args};
use examroom_suite::{Draft, Fault, Host, Revisions};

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
    let Arguments { repo, base, golden, out } = arguments;
    Draft::check(out)?;
    let revisions = Revisions::read(repo, base, golden, host)?;
    if !revisions.base.join("pom.xml").is_file() {
        return Err(Fault::input(
            "the base commit has no pom.xml at its root; this suite takes Maven projects",
        ));
    }
    let requirements = calibrate::measure(&host.base(&revisions.base)?.path, &revisions.patch, host)?;
    files::write(out, &revisions, &requirements)?;
    let (tests, trusted) = (requirements.required.len(), requirements.trusted.len());
    host.note(&format!("wrote {}: {tests} required tests, {trusted} trusted test files", out.display()));
    Ok(())
}
