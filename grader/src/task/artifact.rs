//! The files that a task wants kept from the agent's room.

use std::path::{Component, Path, PathBuf};

use serde::Deserialize;

use super::chores::MAIN;

const MAX_ARTIFACTS: usize = 64;
const MAX_PATH_BYTES: usize = 512;
const MAX_PATTERNS: usize = 256;

/// A file or a folder.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Artifact {
    /// Its path in the room. A relative one starts at the working directory.
    pub source: String,
    destination: Option<String>,
    /// Patterns of what to leave out of a folder, as for `tar --exclude`.
    #[serde(default)]
    pub exclude: Vec<String>,
    /// The compose service that has it.
    pub service: Option<String>,
}

impl Artifact {
    /// The folder that is always collected.
    pub const PUBLISHED: &str = "/logs/artifacts";
    /// The file that lists them all.
    pub const MANIFEST: &str = "manifest.json";

    /// Its path in a record's `artifacts/`.
    pub fn destination(&self) -> PathBuf {
        let path = Path::new(self.destination.as_ref().filter(|it| !it.is_empty()).unwrap_or(&self.source));
        path.components().filter(|part| matches!(part, Component::Normal(_))).collect()
    }

    /// The compose service that has it, if not the agent's.
    pub fn sidecar(&self) -> Option<&str> {
        self.service.as_deref().filter(|name| *name != MAIN)
    }

    /// Whether it is the agent's `/logs/artifacts`.
    pub fn is_published(&self) -> bool {
        self.sidecar().is_none() && Path::new(&self.source) == Path::new(Self::PUBLISHED)
    }

    /// Checks a task's list, and puts `/logs/artifacts` first unless it is there.
    pub(super) fn complete(mut all: Vec<Self>) -> Result<Vec<Self>, String> {
        if all.len() > MAX_ARTIFACTS {
            return Err(format!("it has over {MAX_ARTIFACTS} artifacts; name their folders instead"));
        }
        for artifact in &all {
            artifact.check().map_err(|why| format!("the artifact `{:.100}` {why}", artifact.source))?;
        }
        if !all.iter().any(Self::is_published) {
            all.insert(0, Self::PUBLISHED.to_owned().into());
        }
        Ok(all)
    }

    fn check(&self) -> Result<(), String> {
        let is_plain = |path: &str| {
            path.len() <= MAX_PATH_BYTES
                && !path.contains('\0')
                && path.split('/').all(|name| name != ".." && name.len() < 256)
        };
        if self.source.is_empty() || !is_plain(&self.source) {
            return Err(format!("needs a source of at most {MAX_PATH_BYTES} bytes, with no `..`"));
        }
        if self.sidecar().is_some() && !self.source.starts_with('/') {
            return Err("needs an absolute source, since it is another service's".into());
        }
        if self.exclude.len() > MAX_PATTERNS || self.exclude.iter().any(|it| it.len() > MAX_PATH_BYTES) {
            return Err(format!("may exclude {MAX_PATTERNS} patterns of {MAX_PATH_BYTES} bytes"));
        }
        let Some(given) = self.destination.as_ref().filter(|it| !it.is_empty()) else { return Ok(()) };
        let is_taken = ["", Self::MANIFEST].iter().any(|name| self.destination() == Path::new(name));
        match is_plain(given) && !given.starts_with('/') && !given.contains('\\') && !is_taken {
            true => Ok(()),
            false => Err(format!("needs a relative destination with no `..`, other than {}", Self::MANIFEST)),
        }
    }
}

impl From<String> for Artifact {
    fn from(source: String) -> Self {
        Self { source, ..Self::default() }
    }
}
