//! The folders of one pass.

use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use rustix::process::geteuid;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

const PREFIX: &str = ".examroom-selftest-";

/// The paths that a sandbox needs to be told.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Grounds {
    /// This program, which the sandbox must let the probes run.
    pub program: PathBuf,
    /// The project, which the probes may write.
    pub workspace: PathBuf,
    /// A folder that they may only read.
    pub readable: PathBuf,
    /// For the sandbox's own settings and records.
    pub scratch: PathBuf,
    /// The operator's other files.
    pub(super) outside: PathBuf,
}

impl Grounds {
    /// The file in the workspace that the sandbox should hide.
    pub const HIDDEN: &str = ".env";

    /// Makes them in the home folder, where secrets are kept, or else in the temporary one.
    pub(super) fn create() -> io::Result<(Self, TempDir)> {
        let is_own = |home: &PathBuf| home.metadata().is_ok_and(|meta| meta.uid() == geteuid().as_raw());
        let in_home = env::home_dir().filter(is_own).and_then(|home| private_folder(&home).ok());
        let base = in_home.map_or_else(|| private_folder(&env::temp_dir()), Ok)?;
        let folder = |name| {
            let path = base.path().join(name);
            fs::DirBuilder::new().mode(0o700).create(&path).map(|()| path)
        };
        let grounds = Self {
            program: env::current_exe()?,
            workspace: folder("workspace")?,
            readable: folder("readable")?,
            scratch: folder("scratch")?,
            outside: folder("outside")?,
        };
        Ok((grounds, base))
    }

    /// Removes them in place of the process that made them, which may have been killed.
    pub(super) fn abandon(&self) {
        let is_ours =
            |base: &&Path| base.file_name().is_some_and(|name| name.to_string_lossy().starts_with(PREFIX));
        let _ = self.workspace.parent().filter(is_ours).map(fs::remove_dir_all);
    }

    /// Where the probes find their [`Targets`](super::host::Targets).
    pub(super) fn targets_file(&self) -> PathBuf {
        self.workspace.join("targets.json")
    }
}

/// No other user can enter it, so none can turn a probe that root runs against another file.
pub(super) fn private_folder(parent: &Path) -> io::Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(PREFIX).permissions(fs::Permissions::from_mode(0o700));
    parent.canonicalize().and_then(|parent| builder.tempdir_in(parent)).map_err(|cause| {
        io::Error::new(cause.kind(), format!("cannot make a folder in {}: {cause}", parent.display()))
    })
}
