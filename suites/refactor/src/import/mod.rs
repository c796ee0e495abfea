//! `examroom refactor import`: from a benchmark's own files to tasks.

mod listed;
mod refactorbench;
mod swe_refactor;
mod writer;

use std::path::PathBuf;

use examroom_suite::clap::{self, Args, Subcommand};
use examroom_suite::{Fault, Host};

use self::writer::Writer;
use crate::manifest::{BuiltIn, Manifest};

const GIT_BASE: &str = "https://github.com";

#[derive(Subcommand)]
pub(crate) enum Source {
    /// RefactorBench's Python tasks, from a clone of it
    Refactorbench {
        #[command(flatten)]
        own: refactorbench::Arguments,
        #[command(flatten)]
        common: Common,
    },
    /// SWE-Refactor's Java tasks, or PureRefactor's
    SweRefactor {
        #[command(flatten)]
        own: swe_refactor::Arguments,
        #[command(flatten)]
        common: Common,
    },
    /// The tasks that a manifest of your own lists
    Manifest {
        /// The manifest
        #[arg(value_name = "FILE")]
        file: PathBuf,
        /// The folder for the tasks
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
        /// What a workspace's OWNER/NAME is cloned from under
        #[arg(long, value_name = "URL_OR_DIR", default_value = GIT_BASE)]
        git_base: String,
    },
}

#[derive(Args)]
pub(crate) struct Common {
    /// The folder for the tasks
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Only the tasks of these projects
    #[arg(long, value_name = "NAME", num_args = 1.., value_delimiter = ',')]
    projects: Vec<String>,
    /// Another prompt and other stages than those that `examroom refactor manifest` prints
    #[arg(long, value_name = "FILE")]
    manifest: Option<PathBuf>,
}

impl Common {
    fn manifest(&self, usual: BuiltIn) -> Result<Manifest, Fault> {
        self.manifest
            .as_deref()
            .map_or_else(|| Manifest::parse("built in".as_ref(), usual.text()), Manifest::read)
    }

    fn wants(&self, project: &str) -> bool {
        self.projects.is_empty() || self.projects.iter().any(|wanted| wanted == project)
    }
}

impl Source {
    pub(crate) fn import(&self, host: &dyn Host) -> Result<(), Fault> {
        let (manifest, out) = match self {
            Self::Refactorbench { common, .. } => (common.manifest(BuiltIn::Refactorbench)?, &common.out),
            Self::SweRefactor { common, .. } => (common.manifest(BuiltIn::SweRefactor)?, &common.out),
            Self::Manifest { file, out, .. } => (Manifest::read(file)?, out),
        };
        let mut writer = Writer::new(&manifest, out, host);
        match self {
            Self::Refactorbench { own, common } => refactorbench::import(own, common, &mut writer),
            Self::SweRefactor { own, common } => swe_refactor::import(own, common, &mut writer),
            Self::Manifest { file, git_base, .. } => listed::import(file, git_base, &manifest, &mut writer),
        }?;
        writer.finish()
    }
}
