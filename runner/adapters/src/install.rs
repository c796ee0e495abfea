//! A pinned package, and the command that installs it.

use std::path::Path;

use examroom_policies::RegistryKind;
use serde::Deserialize;

use crate::template::Values;

/// Where a room has the installed files. One path for all rooms lets a cache be moved.
pub const PREFIX: &str = "/run/examroom/agent";

/// The `[install]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Install {
    registry: Registry,
    /// The package's name.
    pub package: String,
    /// Its exact version.
    pub version: String,
    /// Whether the packages' own install scripts run.
    #[serde(default)]
    scripts: bool,
    /// A conda-forge package to take Node or Python from, in place of the host's.
    pub runtime: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Registry {
    Npm,
    Pypi,
}

impl Install {
    /// The registry that has it.
    pub fn registry(&self) -> RegistryKind {
        match self.registry {
            Registry::Npm => RegistryKind::Npm,
            Registry::Pypi => RegistryKind::Pypi,
        }
    }

    /// The toolchain that installs and runs it, and that toolchain's program.
    pub fn toolchain(&self) -> (&'static str, &'static str) {
        match self.registry {
            Registry::Npm => ("node", "node"),
            Registry::Pypi => ("python", "python3"),
        }
    }

    /// conda-forge's package of that interpreter.
    pub fn runtime_package(&self) -> &str {
        self.runtime.as_deref().unwrap_or(match self.registry {
            Registry::Npm => "nodejs",
            Registry::Pypi => "python",
        })
    }

    /// Installs it in [`PREFIX`], with the interpreter `runtime`, whose folder must be first on `PATH`.
    pub fn command(&self, runtime: &Path) -> Vec<String> {
        let Self { package, version, scripts, .. } = self;
        let (script, requirement) = match self.registry {
            Registry::Npm => (
                format!(
                    "npm install --global --prefix {PREFIX} --no-audit --no-fund --no-update-notifier \
                     --ignore-scripts={} \"$1\"",
                    !scripts
                ),
                format!("{package}@{version}"),
            ),
            // The proxy sends nothing of an index until it has filtered all of it.
            Registry::Pypi => (
                format!(
                    "\"$0\" -m venv {PREFIX} && {PREFIX}/bin/pip install --disable-pip-version-check \
                     --no-cache-dir --no-input --progress-bar off --timeout 300 {} \"$1\"",
                    if *scripts { "--prefer-binary" } else { "--only-binary :all:" }
                ),
                format!("{package}=={version}"),
            ),
        };
        vec!["/bin/sh".into(), "-c".into(), script, runtime.display().to_string(), requirement]
    }

    pub(crate) fn values(&self) -> Values {
        [("install".into(), PREFIX.into()), ("bin".into(), format!("{PREFIX}/bin"))].into()
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        let is_word = |text: &str, more: &str| {
            text.starts_with(|c: char| c.is_ascii_alphanumeric())
                && text.chars().all(|c| c.is_ascii_alphanumeric() || more.contains(c))
        };
        let is_name = |text: &str| is_word(text, "._-");
        let scoped = self.package.strip_prefix('@').and_then(|rest| rest.split_once('/'));
        if !scoped.map_or(is_name(&self.package), |(scope, name)| is_name(scope) && is_name(name)) {
            return Err(format!("`install.package` is {:?}, which is not a package's name", self.package));
        }
        let is_number = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
        let release = Vec::from_iter(self.version.split(['-', '+']).next().unwrap_or_default().split('.'));
        // To npm, `1.2` and `1.2.x` are ranges.
        let is_exact = match self.registry {
            Registry::Npm => release.len() == 3 && release.iter().all(|part| is_number(part)),
            Registry::Pypi => self.version.starts_with(|c: char| c.is_ascii_digit()),
        };
        match is_exact && is_word(&self.version, ".+!-") {
            true => Ok(()),
            false => Err(format!(
                "`install.version` is {:?}; give one exact version, such as \"1.2.3\"",
                self.version
            )),
        }
    }
}
