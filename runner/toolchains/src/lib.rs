//! Finds toolchains on the host, or installs them from conda-forge with no root.
//!
//! Every call blocks. An install starts a runtime of its own, so it must not be called from async code.

#![forbid(unsafe_code)]

mod cache;
mod conda;
mod error;
mod files;
mod inspect;
mod kind;
mod managers;
mod search;
mod settings;

use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::cache::Slot;
use crate::conda::Order;
pub use crate::error::Error;
use crate::kind::Kind;
pub use crate::search::Search;

/// A toolchain that is ready to run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Toolchain {
    /// The name that it was asked for by, such as `jdk-17`.
    pub name: String,
    /// Its full version, or `unknown` if its files do not state one.
    pub version: String,
    /// The folder that it is installed in, such as `JAVA_HOME`.
    pub home: PathBuf,
    /// Folders and files that a room must see read-only, besides the system's own, for it to run.
    pub grants: Vec<PathBuf>,
    /// The folder to put on `PATH`.
    pub bin: PathBuf,
    /// Variables to set.
    pub env: Vec<(String, String)>,
    /// Whether it comes from the cache rather than from the host.
    pub installed: bool,
}

/// The host's toolchains, and a cache for those that it lacks. Many processes can share one cache.
#[derive(Debug, Clone)]
pub struct Toolchains {
    cache: PathBuf,
    offline: bool,
    search: Search,
}

impl Toolchains {
    /// `cache` is created on the first install. With `offline`, nothing is downloaded.
    pub fn new(cache: PathBuf, offline: bool) -> Self {
        Self { cache, offline, search: Search::of_this_process() }
    }

    /// Looks in `search` instead of in this process's environment and the usual folders.
    #[must_use]
    pub fn with_search(self, search: Search) -> Self {
        Self { search, ..self }
    }

    /// Gets each of `names`, with Gradle beside a JDK and uv beside Python if the host has them. The order
    /// is the one for `PATH`.
    pub fn resolve(&self, names: &[String], progress: &dyn Fn(&str)) -> Result<Vec<Toolchain>, Error> {
        let mut all =
            names.iter().map(|name| self.find_or_install(name, progress)).collect::<Result<Vec<_>, _>>()?;
        for companion in names.iter().filter_map(|name| Kind::parse(name)?.companion()) {
            if all.iter().all(|own| own.name != companion.name()) {
                all.extend(self.search.find(companion));
            }
        }
        // These folders hold other languages' programs too, which must not come before the user's own.
        all.sort_by_key(|own| {
            ["/usr/local/bin", "/usr/bin"].iter().position(|shared| own.bin == Path::new(shared))
        });
        Ok(all)
    }

    /// Gets a toolchain from the host, else from the cache, else by installing it. `progress` is called only
    /// if there is something to wait for.
    pub fn find_or_install(&self, name: &str, progress: &dyn Fn(&str)) -> Result<Toolchain, Error> {
        let kind = Kind::parse(name).ok_or_else(|| Error::UnknownName { name: name.into() })?;
        if let Some(found) = self.search.find(kind) {
            return Ok(found);
        }
        let pinned = kind.pinned().name();
        let slot = Slot::named(&self.cache, &pinned);
        let prefix = self.install(&slot, &pinned, &kind.order()?, &kind.advice(), progress)?;
        let program = prefix.join("bin").join(kind.program()).canonicalize().ok();
        let linked = program.and_then(|program| Some(program.parent()?.parent()?.to_owned()));
        let homes = [prefix.join("lib/jvm"), prefix.join("opt/maven"), prefix.clone()];
        match homes.iter().chain(&linked).find_map(|home| kind.inspect(home)) {
            Some(toolchain) => Ok(Toolchain { grants: vec![prefix], installed: true, ..toolchain }),
            None => Err(Error::Damaged { name: name.into(), prefix }),
        }
    }

    /// Installs a conda-forge package and its dependencies, unless the cache has them, and returns the
    /// prefix. `spec` is a match spec, such as `uv` or `gradle 8.*`.
    pub fn install_package(&self, spec: &str, progress: &dyn Fn(&str)) -> Result<PathBuf, Error> {
        let order = Order::parse(spec)?;
        let slot = Slot::hashed(&self.cache, order.name(), spec);
        self.install(&slot, spec, &order, "copy the cache from a machine that has it", progress)
    }

    fn install(
        &self,
        slot: &Slot,
        name: &str,
        order: &Order,
        advice: &str,
        progress: &dyn Fn(&str),
    ) -> Result<PathBuf, Error> {
        if let Some(prefix) = slot.finished() {
            return Ok(prefix);
        }
        if self.offline {
            return Err(Error::Offline { name: name.into(), advice: advice.into() });
        }
        let channel = conda::channel(&self.search)?;
        let waiting = || progress(&format!("Waiting for another process to install {name}"));
        slot.fill(&waiting, &|prefix: &Path, scratch: &Path| {
            progress(&format!("Installing {name} from conda-forge into {}", prefix.display()));
            order.install(&channel, prefix, scratch, progress).map_err(|cause| Error::Install {
                name: name.into(),
                cause: error::chain(&*cause),
                advice: advice.into(),
            })
        })
    }
}

/// The URL that the operator's Maven uses for the repository `central`. No workspace is read.
pub fn maven_repository(maven: &Toolchain) -> Result<String, Error> {
    Search::of_this_process().maven_repository(maven)
}
