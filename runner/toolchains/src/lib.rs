//! Finds toolchains on the host, or installs them from conda-forge with no root.
//!
//! Every call blocks. An install starts a runtime of its own, so it must not be called from async code.

#![forbid(unsafe_code)]

mod cache;
mod conda;
mod error;
mod files;
mod inspect;
mod install;
mod kept;
mod kind;
mod managers;
mod registries;
mod route;
mod search;
mod settings;

use std::path::{Path, PathBuf};

use examroom_policies::Network;
use examroom_store::Store;
use serde::Serialize;

use crate::cache::Slot;
use crate::conda::Order;
pub use crate::error::Error;
use crate::install::Install;
use crate::kind::Kind;
pub use crate::registries::GoChecksums;
pub use crate::route::Route;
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
    route: Route,
    store: Option<Store>,
    gathers: bool,
}

impl Toolchains {
    /// `cache` is created on the first install. With `offline`, nothing is downloaded.
    pub fn new(cache: PathBuf, offline: bool) -> Self {
        let search = Search::of_this_process();
        Self { cache, offline, search, route: Route::default(), store: None, gathers: false }
    }

    /// Downloads through the parent proxy of `network`, and trusts its `ca_files`.
    #[must_use]
    pub fn with_network(self, network: &Network) -> Self {
        Self { route: Route::of(network), ..self }
    }

    /// Offline, a toolchain that `store` has comes before the host's. With `gathers`, each that is asked for is
    /// put there, and that one is used.
    #[must_use]
    pub fn with_store(self, store: Store, gathers: bool) -> Self {
        Self { store: Some(store), gathers, ..self }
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
        let (pinned, advice) = (kind.pinned().name(), kind.advice());
        let slot = Slot::named(&self.cache, &pinned);
        let install =
            Install { source: self, slot, name: &pinned, order: &|| kind.order(), advice: &advice, progress };
        let prefix = match install.through_store()? {
            Some(prefix) => prefix,
            None => match self.search.find(kind) {
                Some(found) => return Ok(found),
                None => install.directly()?,
            },
        };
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
        let slot = Slot::hashed(&self.cache, Order::parse(spec)?.name(), spec);
        let advice = "copy the cache from a machine that has it";
        let install =
            Install { source: self, slot, name: spec, order: &|| Order::parse(spec), advice, progress };
        install.through_store()?.map_or_else(|| install.directly(), Ok)
    }

    /// A folder of the cache that `fill` makes, once for each `identity`. Nothing is kept if it fails.
    pub fn keep(
        &self,
        name: &str,
        identity: &str,
        progress: &dyn Fn(&str),
        fill: &dyn Fn(&Path) -> Result<(), String>,
    ) -> Result<PathBuf, Error> {
        let slot = Slot::hashed(&self.cache, name, identity);
        let waiting = || progress(&format!("Waiting for another process to install {name}"));
        slot.finished()
            .map_or_else(|| slot.fill(&waiting, &|prefix, _| fill(prefix).map_err(Error::Unfilled)), Ok)
    }
}
