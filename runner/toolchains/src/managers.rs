//! Version managers: where each keeps its installs, and which one the user chose.
//!
//! Only a manager's global choice counts. A project's own version file is in the workspace, and is not read.

use std::path::{Path, PathBuf};

use crate::Search;
use crate::files::{children, name, text};
use crate::inspect::version_numbers;
use crate::kind::Kind;

/// An nvm alias may name another: `default`, `lts/*`, `lts/iron`, and then a version.
const MAX_ALIASES: usize = 8;

/// What one manager holds of one kind of toolchain.
pub(crate) struct Manager {
    /// The folder whose programs stand in for those of the chosen version.
    pub(crate) shims: Option<PathBuf>,
    /// The folder with one child for each version.
    versions: PathBuf,
    /// The user's choices, best first: each a child's name, the start of one, or `latest`.
    choices: Vec<String>,
}

impl Manager {
    /// Where the chosen toolchain may be.
    pub(crate) fn chosen(&self) -> Vec<PathBuf> {
        self.choices.iter().filter_map(|choice| self.pick(choice)).flat_map(homes_in).collect()
    }

    /// Where any of its toolchains may be.
    pub(crate) fn all(&self) -> impl Iterator<Item = PathBuf> {
        children(&self.versions).flat_map(homes_in)
    }

    fn pick(&self, choice: &str) -> Option<PathBuf> {
        let fits = |version: &PathBuf| match bare(name(version)).strip_prefix(bare(choice)) {
            Some(rest) => rest.is_empty() || rest.starts_with(['.', '-']),
            None => choice == "latest",
        };
        children(&self.versions).filter(fits).max_by_key(|version| {
            let own = bare(name(version));
            // Of rustup's `nightly-HOST` and `nightly-DATE-HOST`, `nightly` means the first.
            (own == bare(choice), version_numbers(own), usize::MAX - own.len())
        })
    }
}

impl Search {
    /// The managers that may hold `kind`. Their folders need not exist.
    pub(crate) fn managers(&self, kind: Kind) -> Vec<Manager> {
        let own = match kind {
            Kind::Jdk(_) | Kind::Maven | Kind::Maven39 | Kind::Gradle => vec![self.sdkman(kind)],
            Kind::Python => vec![self.pyenv(), self.uv_pythons()],
            Kind::Uv => vec![self.pyenv()],
            Kind::Node => vec![self.nvm(), self.fnm(), self.volta()],
            Kind::Rust => vec![self.rustup()],
            Kind::Go => Vec::new(),
        };
        let general = kind.plugins().iter().flat_map(|plugin| [self.asdf(plugin), self.mise(kind, plugin)]);
        own.into_iter().chain(general).flatten().collect()
    }

    /// Where `variable` points, or else `below` the home folder.
    pub(crate) fn folder(&self, variable: &str, below: &str) -> Option<PathBuf> {
        self.path(variable).map(PathBuf::from).or_else(|| Some(self.path("HOME")?.join(below)))
    }

    fn data_folder(&self, variable: &str, below: &str) -> Option<PathBuf> {
        let usual = || Some(self.folder("XDG_DATA_HOME", ".local/share")?.join(below));
        self.path(variable).map(PathBuf::from).or_else(usual)
    }

    fn sdkman(&self, kind: Kind) -> Option<Manager> {
        let versions = self.folder("SDKMAN_DIR", ".sdkman")?.join("candidates").join(kind.plugins().first()?);
        Some(Manager { shims: None, versions, choices: vec!["current".into()] })
    }

    fn pyenv(&self) -> Option<Manager> {
        let root = self.folder("PYENV_ROOT", ".pyenv")?;
        let chosen = self.setting("PYENV_VERSION", || text(&root.join("version")));
        Some(Manager { shims: Some(root.join("shims")), versions: root.join("versions"), choices: chosen })
    }

    fn uv_pythons(&self) -> Option<Manager> {
        let versions = self.data_folder("UV_PYTHON_INSTALL_DIR", "uv/python")?;
        Some(Manager { shims: None, versions, choices: Vec::new() })
    }

    fn nvm(&self) -> Option<Manager> {
        let root = self.folder("NVM_DIR", ".nvm")?;
        let follow = |alias: &String| Some(text(&root.join("alias").join(alias))?.trim().to_owned());
        let last = std::iter::successors(Some("default".to_owned()), follow).take(MAX_ALIASES).last()?;
        let choice = if matches!(&*last, "node" | "stable") { "latest".into() } else { last };
        Some(Manager { shims: None, versions: root.join("versions/node"), choices: vec![choice] })
    }

    fn fnm(&self) -> Option<Manager> {
        let usual = self.data_folder("FNM_DIR", "fnm").filter(|root| root.is_dir());
        let root = usual.or_else(|| self.folder("FNM_DIR", ".fnm"))?;
        // The alias is a link to `node-versions/VERSION/installation`.
        let default = root.join("aliases/default").canonicalize().ok();
        let choices = Vec::from_iter(default.and_then(|home| Some(name(home.parent()?).to_owned())));
        Some(Manager { shims: None, versions: root.join("node-versions"), choices })
    }

    fn volta(&self) -> Option<Manager> {
        let root = self.folder("VOLTA_HOME", ".volta")?;
        let runtime = || {
            let platform: serde_json::Value =
                serde_json::from_str(&text(&root.join("tools/user/platform.json"))?).ok()?;
            Some(platform.pointer("/node/runtime")?.as_str()?.to_owned())
        };
        let choices = Vec::from_iter(runtime());
        Some(Manager { shims: Some(root.join("bin")), versions: root.join("tools/image/node"), choices })
    }

    fn rustup(&self) -> Option<Manager> {
        let root = self.folder("RUSTUP_HOME", ".rustup")?;
        let default =
            || Some(table(&root.join("settings.toml"))?.get("default_toolchain")?.as_str()?.to_owned());
        // A distribution's rustup has its shims among the system's programs.
        let on_path = self.path_folders().find(|folder| folder.join("rustup").is_file());
        Some(Manager {
            shims: on_path.or_else(|| Some(self.folder("CARGO_HOME", ".cargo")?.join("bin"))),
            versions: root.join("toolchains"),
            choices: self.setting("RUSTUP_TOOLCHAIN", default),
        })
    }

    fn asdf(&self, plugin: &str) -> Option<Manager> {
        let root = self.folder("ASDF_DATA_DIR", ".asdf")?;
        let variable = format!("ASDF_{}_VERSION", plugin.to_uppercase());
        Some(Manager {
            shims: Some(root.join("shims")),
            versions: root.join("installs").join(plugin),
            choices: self.setting(&variable, || self.tool_versions(&[plugin])),
        })
    }

    fn mise(&self, kind: Kind, plugin: &str) -> Option<Manager> {
        let root = self.data_folder("MISE_DATA_DIR", "mise")?;
        let configured = || {
            let usual = || Some(self.folder("XDG_CONFIG_HOME", ".config")?.join("mise"));
            let folder = self.path("MISE_CONFIG_DIR").map(PathBuf::from).or_else(usual)?;
            let config = table(&folder.join("config.toml"))?;
            let tool = kind.plugins().iter().find_map(|plugin| config.get("tools")?.get(plugin))?;
            // A version, a table with a `version`, or a list of either.
            let first = tool.get(0).unwrap_or(tool);
            Some(first.get("version").unwrap_or(first).as_str()?.to_owned())
        };
        let variable = format!("MISE_{}_VERSION", plugin.to_uppercase());
        Some(Manager {
            shims: Some(root.join("shims")),
            versions: root.join("installs").join(plugin),
            choices: self.setting(&variable, || configured().or_else(|| self.tool_versions(kind.plugins()))),
        })
    }

    fn tool_versions(&self, plugins: &[&str]) -> Option<String> {
        text(&self.path("HOME")?.join(".tool-versions"))?.lines().find_map(|line| {
            let (tool, versions) = line.split('#').next()?.trim().split_once(char::is_whitespace)?;
            plugins.contains(&tool).then(|| versions.to_owned())
        })
    }

    /// The versions that `variable` lists, or else those that are `stored`.
    fn setting(&self, variable: &str, stored: impl FnOnce() -> Option<String>) -> Vec<String> {
        let list = self.variable(variable).map(String::from).or_else(stored).unwrap_or_default();
        list.split(':').flat_map(str::split_whitespace).map(String::from).collect()
    }
}

/// Some managers keep an archive's top folder, as in `1.22.0/go`.
fn homes_in(version: PathBuf) -> impl Iterator<Item = PathBuf> {
    let nested = children(&version).filter(|child| child.is_dir());
    [version].into_iter().chain(nested)
}

fn bare(version: &str) -> &str {
    version.strip_prefix('v').unwrap_or(version)
}

fn table(path: &Path) -> Option<toml::Table> {
    text(path)?.parse().ok()
}
