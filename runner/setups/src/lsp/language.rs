//! The language servers that can be lent.

use std::collections::BTreeMap;
use std::path::Path;
use std::str::FromStr;

use serde_json::{Value, json};

/// A language, which has one server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    /// pylsp.
    Python,
    /// jdtls.
    Java,
}

impl Language {
    const ALL: [Self; 2] = [Self::Python, Self::Java];

    /// The one in which most of these files are written.
    pub fn of_most<'a>(files: impl Iterator<Item = &'a Path> + Clone) -> Option<Self> {
        let counts = Self::ALL.map(|own| (files.clone().filter(|file| own.covers(file)).count(), own));
        counts.into_iter().filter(|(count, _)| *count > 0).max_by_key(|(count, _)| *count).map(|(_, own)| own)
    }

    /// The server's program.
    pub fn server(self) -> &'static str {
        match self {
            Self::Python => "pylsp",
            Self::Java => "jdtls",
        }
    }

    /// The server's package on conda-forge.
    pub fn package(self) -> &'static str {
        match self {
            Self::Python => "python-lsp-server 1.14.0",
            Self::Java => "jdtls 1.57.0",
        }
    }

    pub(super) fn id(self) -> &'static str {
        match self {
            Self::Python => "python",
            Self::Java => "java",
        }
    }

    pub(super) fn covers(self, file: &Path) -> bool {
        let extensions: &[&str] = match self {
            Self::Python => &["py", "pyi"],
            Self::Java => &["java"],
        };
        extensions.iter().any(|own| file.extension().is_some_and(|extension| extension == *own))
    }

    /// The words after the program's name.
    pub(super) fn arguments(self) -> &'static [&'static str] {
        match self {
            Self::Python => &[],
            // Left to itself it writes project files into the workspace, and so into the patch.
            Self::Java => &[
                "-data=/tmp/jdtls",
                "--jvm-arg=-Djava.import.generatesMetadataFilesAtProjectRoot=false",
                "--jvm-arg=-XX:TieredStopAtLevel=1",
                "--jvm-arg=-XX:+UseSerialGC",
            ],
        }
    }

    pub(super) fn variables(self, prefix: &Path) -> BTreeMap<String, String> {
        match self {
            Self::Python => [].into(),
            Self::Java => [("CONDA_PREFIX", prefix), ("JAVA_HOME", &prefix.join("lib/jvm"))]
                .map(|(name, path)| (name.into(), path.to_string_lossy().into()))
                .into(),
        }
    }

    pub(super) fn settings(self) -> Value {
        match self {
            Self::Python => json!({ "pylsp": { "plugins": {
                "mccabe": { "enabled": false },
                "pycodestyle": { "enabled": false },
            } } }),
            // Its classes would be mistaken for those of the agent's own build.
            Self::Java => json!({ "java": { "autobuild": { "enabled": false } } }),
        }
    }

    /// Whether the server must announce that it has read the project, as jdtls does.
    pub(super) fn announces_readiness(self) -> bool {
        self == Self::Java
    }
}

impl FromStr for Language {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found = Self::ALL.into_iter().find(|own| own.server() == text);
        found.ok_or_else(|| format!("choose from {}", Self::ALL.map(Self::server).join(", ")))
    }
}
