//! Getting one order into the cache: from conda-forge, or by way of the package store.

use std::path::{Path, PathBuf};

use examroom_store::Store;
use tokio::runtime::Runtime;

use crate::cache::Slot;
use crate::conda::{self, Order};
use crate::error::{self, Failure};
use crate::kept::Lock;
use crate::route::idle_client;
use crate::{Error, Toolchains};

pub(crate) struct Install<'a> {
    pub(crate) source: &'a Toolchains,
    /// Its place in the cache, whose key also names it in the store.
    pub(crate) slot: Slot,
    pub(crate) name: &'a str,
    /// Parsed only when it is needed, which at a room's start it seldom is.
    pub(crate) order: &'a dyn Fn() -> Result<Order, Error>,
    /// Another way to get it.
    pub(crate) advice: &'a str,
    pub(crate) progress: &'a dyn Fn(&str),
}

impl Install<'_> {
    /// The prefix of the store's version, if that is the one to use. Both sides of an air gap must run the
    /// same: another Maven, for one, asks for other plug-ins.
    pub(crate) fn through_store(&self) -> Result<Option<PathBuf>, Error> {
        let Toolchains { store: Some(store), offline, gathers, .. } = self.source else { return Ok(None) };
        let lock = match (offline, gathers) {
            (true, _) => Lock::find(store, &self.slot.key),
            (false, true) => Some(self.gather(store)?),
            (false, false) => None,
        };
        let Some(lock) = lock else { return Ok(None) };
        let slot = Slot::hashed(&self.source.cache, &self.slot.key, &lock.text);
        let prefix = self.fill(&slot, "the package store", &|prefix, scratch| {
            let packages = lock.lay_out(store, &scratch.join("stored"))?;
            Runtime::new()?.block_on(conda::link(packages, idle_client()?, prefix, scratch))
        });
        prefix.map(Some).map_err(|error| match error {
            Error::Install { name, cause, .. } => Error::Stored { name, cause },
            other => other,
        })
    }

    /// The prefix of the cache's version, or else of conda-forge's newest.
    pub(crate) fn directly(&self) -> Result<PathBuf, Error> {
        if let Some(prefix) = self.slot.finished() {
            return Ok(prefix);
        }
        if self.source.offline {
            return Err(Error::Offline { name: self.name.into(), advice: self.advice.into() });
        }
        let (order, channel) = ((self.order)()?, conda::channel(&self.source.search)?);
        self.fill(&self.slot, "conda-forge", &|prefix, scratch| {
            let client = self.source.route.client(&self.source.search)?;
            Runtime::new()?.block_on(async {
                let packages = order.solve(&channel, &client, scratch, self.progress).await?;
                conda::link(packages, client, prefix, scratch).await
            })
        })
    }

    /// Completes the store's copy. A lock that is there already stays, so that more tasks can be added later.
    fn gather(&self, store: &Store) -> Result<Lock, Error> {
        let (order, channel) = ((self.order)()?, conda::channel(&self.source.search)?);
        let gathering = async {
            let client = self.source.route.client(&self.source.search)?;
            let lock = match Lock::find(store, &self.slot.key) {
                Some(lock) => lock,
                None => {
                    (self.progress)(&format!("Fetching {} from conda-forge into the store", self.name));
                    let scratch = tempfile::tempdir()?;
                    Lock::of(order.solve(&channel, &client, scratch.path(), self.progress).await?)?
                }
            };
            lock.keep(store, &self.slot.key, &client).await.map(|()| lock)
        };
        let lock = Runtime::new().map_err(Failure::from).and_then(|runtime| runtime.block_on(gathering));
        lock.map_err(self.failed("pass --host-toolchains, and give the other machine the same ones as this"))
    }

    fn fill(
        &self,
        slot: &Slot,
        origin: &str,
        filler: &dyn Fn(&Path, &Path) -> Result<(), Failure>,
    ) -> Result<PathBuf, Error> {
        if let Some(prefix) = slot.finished() {
            return Ok(prefix);
        }
        let Self { name, progress, .. } = self;
        let waiting = || progress(&format!("Waiting for another process to install {name}"));
        slot.fill(&waiting, &|prefix: &Path, scratch: &Path| {
            progress(&format!("Installing {name} from {origin} into {}", prefix.display()));
            filler(prefix, scratch).map_err(self.failed(self.advice))
        })
    }

    fn failed(&self, advice: &str) -> impl FnOnce(Failure) -> Error {
        move |cause| Error::Install {
            name: self.name.into(),
            cause: error::chain(&*cause),
            advice: advice.into(),
        }
    }
}
