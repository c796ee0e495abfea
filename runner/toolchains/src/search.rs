//! The places on the host where a toolchain may be.

use std::collections::BTreeMap;
use std::env;
use std::fs;
use std::path::{Path, PathBuf};

use crate::Toolchain;
use crate::inspect::{Kind, version_numbers};

const SYSTEM_FOLDERS: [&str; 6] =
    ["/usr/lib/jvm", "/usr/lib64/jvm", "/usr/java", "/opt", "/opt/java", "/usr/local"];
const HOME_FOLDERS: [&str; 3] = [".sdkman/candidates/java", ".sdkman/candidates/maven", ".jdks"];

/// Where to look for toolchains and for the operator's settings. The default looks nowhere.
#[derive(Clone, Default)]
pub struct Search {
    /// The environment, of which `HOME`, `PATH`, `JAVA_HOME` and the like are read.
    pub variables: BTreeMap<String, String>,
    /// Folders whose children may be toolchains.
    pub folders: Vec<PathBuf>,
}

impl Search {
    /// This process's environment, and the usual folders.
    pub fn of_this_process() -> Self {
        let text =
            env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        Self { variables: text.collect(), folders: SYSTEM_FOLDERS.map(PathBuf::from).into() }
    }

    /// What the operator pointed at comes first. Failing that, the newest in the usual folders.
    pub(crate) fn find(&self, kind: Kind) -> Option<Toolchain> {
        self.chosen_homes(kind).iter().find_map(|home| kind.inspect(home)).or_else(|| {
            let found = self.listed_homes().into_iter().filter_map(|home| kind.inspect(&home));
            found.max_by_key(|toolchain| (version_numbers(&toolchain.version), toolchain.home.clone()))
        })
    }

    pub(crate) fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// A relative path would point into the current folder, which may be a workspace, so it is ignored.
    pub(crate) fn path(&self, variable: &str) -> Option<&Path> {
        self.variable(variable).map(Path::new).filter(|path| path.is_absolute())
    }

    fn chosen_homes(&self, kind: Kind) -> Vec<PathBuf> {
        let variables: Vec<&str> = match kind {
            Kind::Maven => vec!["MAVEN_HOME", "M2_HOME"],
            Kind::Jdk(_) => {
                let numbered = self.variables.keys().filter(|name| name.starts_with("JAVA_HOME_"));
                ["JAVA_HOME"].into_iter().chain(numbered.map(String::as_str).filter(is_native)).collect()
            }
        };
        let on_path = env::split_paths(self.variable("PATH").unwrap_or_default())
            .filter(|folder| folder.is_absolute())
            .filter_map(|folder| {
                Some(folder.join(kind.program()).canonicalize().ok()?.parent()?.parent()?.into())
            });
        variables.into_iter().filter_map(|name| self.path(name)).map(PathBuf::from).chain(on_path).collect()
    }

    fn listed_homes(&self) -> Vec<PathBuf> {
        let mut folders = self.folders.clone();
        folders.extend(self.path("HOME").iter().flat_map(|home| HOME_FOLDERS.map(|below| home.join(below))));
        if let Some(sdkman) = self.path("SDKMAN_DIR") {
            folders.extend(["candidates/java", "candidates/maven"].map(|below| sdkman.join(below)));
        }
        let entries = folders.iter().filter_map(|folder| fs::read_dir(folder).ok()).flatten();
        entries.flatten().map(|entry| entry.path()).collect()
    }
}

/// The environment holds secrets, so it is left out.
impl std::fmt::Debug for Search {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Search").field("folders", &self.folders).finish_non_exhaustive()
    }
}

/// CI images name the architecture, as in `JAVA_HOME_17_X64`, and may hold a JDK for another one.
fn is_native(variable: &&str) -> bool {
    let foreign: &[&str] = if cfg!(target_arch = "aarch64") { &["_X64"] } else { &["_ARM64", "_AARCH64"] };
    !foreign.iter().any(|suffix| variable.to_ascii_uppercase().ends_with(suffix))
}
