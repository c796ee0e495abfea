//! Pulls, loads, unpacks and saves container images, with no daemon and no root.
//!
//! Each layer is unpacked once, alone, to a folder that overlayfs can stack with `userxattr`. Archives, layers
//! and registries' replies are all hostile. `docs/images.md` states the formats and limits.
//!
//! Every call blocks. A pull starts a runtime of its own, so it must not be called from async code.

#![forbid(unsafe_code)]

mod archive;
mod cache;
mod digest;
mod elsewhere;
mod error;
mod image;
mod layer;
mod manifest;
mod name;
mod pull;

use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use examroom_policies::Network;
use examroom_store::Store;
use examroom_toolchains::Route;

pub use crate::archive::Loaded;
use crate::cache::{Cache, Origin, Staging};
pub use crate::cache::{Listed, Pruned};
use crate::digest::Digest;
pub use crate::elsewhere::Elsewhere;
pub use crate::error::Error;
use crate::image::Description;
pub use crate::image::{Config, Image, Layer};
pub use crate::layer::{Change, LayerLimits, OPAQUE, Packed, pack_layer, pack_tree, unpack_layer};
use crate::name::Name;

/// The images of this machine. Many processes can share them, and any may be killed at any moment.
#[derive(Debug, Clone)]
pub struct Images {
    cache: Cache,
    offline: bool,
    route: Route,
    store: Option<Store>,
    gathers: bool,
    elsewhere: Option<Arc<dyn Elsewhere>>,
    limits: LayerLimits,
    interrupt: &'static AtomicBool,
}

impl Images {
    /// `folder` is created on first use. With `offline`, no registry is asked.
    pub fn new(folder: PathBuf, offline: bool) -> Self {
        Self {
            cache: Cache::new(&folder),
            offline,
            route: Route::default(),
            store: None,
            gathers: false,
            elsewhere: None,
            limits: LayerLimits::default(),
            interrupt: &layer::NEVER,
        }
    }

    /// Pulls through the parent proxy of `network`, and trusts its `ca_files`.
    #[must_use]
    pub fn with_network(self, network: &Network) -> Self {
        Self { route: Route::of(network), ..self }
    }

    /// Offline, images are pulled from `store`. With `gathers`, each that a registry gives to anyone is put
    /// there.
    #[must_use]
    pub fn with_store(self, store: Store, gathers: bool) -> Self {
        Self { store: Some(store), gathers, ..self }
    }

    /// Looks there for an image before pulling it.
    #[must_use]
    pub fn with_elsewhere(self, elsewhere: Arc<dyn Elsewhere>) -> Self {
        Self { elsewhere: Some(elsewhere), ..self }
    }

    /// Holds the new layers of each image, together, to `limits`.
    #[must_use]
    pub fn with_limits(self, limits: LayerLimits) -> Self {
        Self { limits, ..self }
    }

    /// Stops long work with [`Error::Interrupted`] once `flag` is set.
    #[must_use]
    pub fn with_interrupt(self, flag: &'static AtomicBool) -> Self {
        Self { interrupt: flag, ..self }
    }

    /// The image with this name or id, which is pulled unless it is here. `note` is called only if there is
    /// something to say or to wait for.
    pub fn get(&self, name: &str, note: &dyn Fn(&str)) -> Result<Image, Error> {
        let gathers = self.gathers && !self.offline;
        match self.cache.find(name)? {
            Some((image, Origin::Local)) if gathers => {
                note(&format!(
                    "{name} was not pulled, so it is not stored: carry it with `examroom image save`"
                ));
                Ok(image)
            }
            Some(_) if gathers => self.pull(name, note),
            Some((image, _)) => Ok(image),
            None if name::as_id(name).is_some() => Err(Error::NotHere { name: name.into() }),
            None => {
                let (parsed, elsewhere) =
                    (Name::parse(name)?, self.elsewhere.as_deref().filter(|_| !gathers));
                let borrowed = elsewhere.map(|other| self.borrow(other, name, note)).transpose()?;
                borrowed.flatten().map_or_else(|| pull::pull(self, &parsed, false, note), Ok)
            }
        }
    }

    /// The image with this name or id, which must be here.
    pub fn local(&self, name: &str) -> Result<Image, Error> {
        self.cache.find(name)?.map(|(image, _)| image).ok_or_else(|| Error::NotHere { name: name.into() })
    }

    /// Asks what `name` stands for now, and gets the layers that are not here.
    pub fn pull(&self, name: &str, note: &dyn Fn(&str)) -> Result<Image, Error> {
        pull::pull(self, &Name::parse(name)?, true, note)
    }

    /// The image with this whole id, if it is here.
    pub fn by_id(&self, id: &str) -> Result<Option<Image>, Error> {
        self.cache.image(&Digest::parse(id)?)
    }

    /// Keeps a layer's tar, which may be compressed, and unpacks it.
    pub fn add_layer(&self, tar: &mut dyn Read) -> Result<Layer, Error> {
        let mut staging = Staging::new(self)?;
        let diff_id = staging.add_stream(tar, None)?;
        staging.commit()?;
        self.cache.layer(&diff_id)
    }

    /// The layers of `parent`, then `layer`, with `config`. The same three always give the same id.
    pub fn derive(
        &self,
        parent: Option<&Image>,
        layer: Option<Layer>,
        config: Config,
    ) -> Result<Image, Error> {
        let layers = parent.into_iter().flat_map(|parent| &parent.layers).chain(&layer);
        let diff_ids = layers.map(|layer| Digest::parse(&layer.diff_id)).collect::<Result<_, _>>()?;
        let mut staging = Staging::new(self)?;
        let id = staging.add_description(&Description::write(diff_ids, config)?)?;
        staging.commit()?;
        self.local(&id.to_string())
    }

    /// Gives `image` one more name, which is taken from any other that had it.
    pub fn tag(&self, image: &Image, name: &str) -> Result<(), Error> {
        self.cache.set_name(&Name::parse_tag(name)?, &Digest::parse(&image.id)?, Origin::Local)
    }

    /// Notes that the build step whose hex hash is `key` gave `image`.
    pub fn remember(&self, key: &str, image: &Image) -> Result<(), Error> {
        self.cache.set_step(key, &Digest::parse(&image.id)?)
    }

    /// Waits until no other build works on the step `key`, and keeps others waiting while the result lives.
    pub fn claim<'a>(&'a self, key: &str, on_wait: &dyn Fn()) -> Result<impl Sized + use<'a>, Error> {
        Staging::exclusive(self, key, on_wait)
    }

    /// What [`Images::remember`] noted, unless it was pruned since.
    pub fn recall(&self, key: &str) -> Result<Option<Image>, Error> {
        self.cache.step(key)
    }
}
