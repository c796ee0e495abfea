//! The places on the host where a toolchain may be.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

use crate::Toolchain;
use crate::files::children;
use crate::inspect::version_numbers;
use crate::kind::Kind;
use crate::managers::Manager;

const SYSTEM_FOLDERS: [&str; 6] =
    ["/usr/lib/jvm", "/usr/lib64/jvm", "/usr/java", "/opt", "/opt/java", "/usr/local"];
/// Where IDEs and Go's own downloader put toolchains.
const HOME_FOLDERS: [&str; 2] = [".jdks", "sdk"];
const CONDA_FOLDERS: [&str; 5] = ["anaconda3", "mambaforge", "micromamba", "miniconda3", "miniforge3"];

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

    /// What the operator pointed at comes first, then what their shell would run, then a version manager's
    /// default. Failing that, the newest in the usual folders.
    pub(crate) fn find(&self, kind: Kind) -> Option<Toolchain> {
        let managers = self.managers(kind);
        let inspect = |home: PathBuf| kind.inspect(&home).filter(|found| self.stands_alone(found));
        let on_path = self.path_folders().flat_map(|folder| behind(&folder, kind, &managers));
        let defaults = managers.iter().flat_map(Manager::chosen);
        let found =
            self.named_homes(kind).chain(on_path).chain(defaults).find_map(inspect).or_else(|| {
                let listed =
                    self.listed_homes(kind).into_iter().chain(managers.iter().flat_map(Manager::all));
                listed
                    .filter_map(inspect)
                    .max_by_key(|found| (version_numbers(&found.version), found.home.clone()))
            })?;
        Some(if kind == Kind::Python { self.through_home(found) } else { found })
    }

    pub(crate) fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// A relative path would point into the current folder, which may be a workspace, so it is ignored.
    pub(crate) fn path(&self, variable: &str) -> Option<&Path> {
        self.variable(variable).map(Path::new).filter(|path| path.is_absolute())
    }

    /// The folders of `PATH`, without those that belong to a project.
    pub(crate) fn path_folders(&self) -> impl Iterator<Item = PathBuf> {
        env::split_paths(self.variable("PATH").unwrap_or_default()).filter(|folder| {
            let in_venv = || folder.with_file_name("pyvenv.cfg").exists();
            folder.is_absolute() && !folder.ends_with("node_modules/.bin") && !in_venv()
        })
    }

    fn named_homes(&self, kind: Kind) -> impl Iterator<Item = PathBuf> {
        let variables: Vec<&str> = match kind {
            Kind::Maven | Kind::Maven39 => vec!["MAVEN_HOME", "M2_HOME"],
            Kind::Gradle => vec!["GRADLE_HOME"],
            Kind::Go => vec!["GOROOT"],
            Kind::Jdk(None) => vec!["JAVA_HOME"],
            Kind::Jdk(Some(_)) => ["JAVA_HOME"].into_iter().chain(self.numbered_jdks()).collect(),
            Kind::Python | Kind::Uv | Kind::Node | Kind::Rust => Vec::new(),
        };
        variables.into_iter().filter_map(|name| self.path(name)).map(PathBuf::from)
    }

    fn numbered_jdks(&self) -> impl Iterator<Item = &str> {
        self.variables
            .keys()
            .map(String::as_str)
            .filter(|name| name.starts_with("JAVA_HOME_"))
            .filter(is_native)
    }

    fn listed_homes(&self, kind: Kind) -> Vec<PathBuf> {
        let in_home = |below: &&str| Some(self.path("HOME")?.join(below));
        let folders = self.folders.iter().cloned().chain(HOME_FOLDERS.iter().filter_map(in_home));
        let mut homes: Vec<_> = folders.flat_map(|folder| children(&folder)).collect();
        match kind {
            Kind::Jdk(_) => {
                homes.extend(self.numbered_jdks().filter_map(|name| self.path(name)).map(PathBuf::from))
            }
            Kind::Python => homes.extend(CONDA_FOLDERS.iter().filter_map(in_home)),
            Kind::Uv => homes.extend(self.shared_prefixes()),
            _ => {}
        }
        homes
    }

    /// The user's folders into which many programs install.
    fn shared_prefixes(&self) -> impl Iterator<Item = PathBuf> {
        let home = self.path("HOME");
        let places = [
            home.map(PathBuf::from),
            home.map(|home| home.join(".local")),
            self.folder("CARGO_HOME", ".cargo"),
        ];
        places.into_iter().flatten().filter_map(|place| place.canonicalize().ok())
    }

    /// Whether it can be granted without the user's other files and programs.
    fn stands_alone(&self, found: &Toolchain) -> bool {
        found.grants.iter().all(|grant| grant.is_file())
            || !self.shared_prefixes().any(|shared| shared.starts_with(&found.home))
    }

    /// Python's scripts name their interpreter by way of `HOME`, which may be a link, so the grants are
    /// given under that name too.
    fn through_home(&self, mut found: Toolchain) -> Toolchain {
        let Some(home) = self.path("HOME") else { return found };
        if let Some(real) = home.canonicalize().ok().filter(|real| real != home) {
            for grant in &mut found.grants {
                if let Ok(below) = grant.strip_prefix(&real) {
                    *grant = home.join(below);
                }
            }
        }
        found
    }
}

/// The environment holds secrets, so it is left out.
impl std::fmt::Debug for Search {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Search").field("folders", &self.folders).finish_non_exhaustive()
    }
}

/// Where the toolchain may be that `folder`, on `PATH`, leads to.
fn behind(folder: &Path, kind: Kind, managers: &[Manager]) -> Vec<PathBuf> {
    let Ok(program) = folder.join(kind.program()).canonicalize() else { return Vec::new() };
    let real = folder.canonicalize().ok();
    let shimmed =
        |manager: &&Manager| manager.shims.as_ref().is_some_and(|shims| shims.canonicalize().ok() == real);
    let mut homes: Vec<_> = managers.iter().filter(shimmed).flat_map(Manager::chosen).collect();
    let levels = if kind == Kind::Uv { 1 } else { 2 };
    homes.extend(program.ancestors().nth(levels).map(PathBuf::from));
    homes
}

/// CI images name the architecture, as in `JAVA_HOME_17_X64`, and may hold a JDK for another one.
fn is_native(variable: &&str) -> bool {
    let foreign: &[&str] = if cfg!(target_arch = "aarch64") { &["_X64"] } else { &["_ARM64", "_AARCH64"] };
    !foreign.iter().any(|suffix| variable.to_ascii_uppercase().ends_with(suffix))
}
