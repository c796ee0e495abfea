//! Listing, removing and pruning.

use std::collections::HashSet;
use std::fs::{self, TryLockError};
use std::thread;
use std::time::Duration;

use examroom_trees::remove_tree;
use serde::Serialize;

use super::{CONFIGS, Cache, LAYERS, NAMES, Named, Origin, STEPS, TARS, WORK, list, read_name};
use crate::digest::Digest;
use crate::image::Description;
use crate::name::as_id;
use crate::{Error, Images};

/// A listing, or a process that was just forked, holds the folder for only a moment.
const LOCK_ATTEMPTS: u32 = 20;
const LOCK_PAUSE: Duration = Duration::from_millis(50);

/// One name of an image.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Listed {
    /// In its shortest spelling.
    pub name: String,
    /// The image's id.
    pub id: String,
    /// Whether it was pulled under this name.
    pub pulled: bool,
    /// How many layers it has.
    pub layers: usize,
    /// The length of their tars as they came.
    pub bytes: u64,
}

/// What [`Images::prune`] removed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pruned {
    /// Images with no name, which include those of build steps.
    pub images: u64,
    /// Layers.
    pub layers: u64,
}

impl Images {
    /// The names, sorted.
    pub fn list(&self) -> Result<Vec<Listed>, Error> {
        let (cache, _hold) = (&self.cache, self.cache.hold()?);
        let length = |diff_id: &Digest| cache.tar(diff_id).metadata().map_or(0, |meta| meta.len());
        let listed = |Named { name, id, origin }| {
            let layers = cache.diff_ids(&id)?;
            let (pulled, bytes) = (origin == Origin::Pulled, layers.iter().map(length).sum());
            Ok(Listed { name, id: id.to_string(), pulled, layers: layers.len(), bytes })
        };
        cache.names()?.into_iter().map(listed).collect()
    }

    /// Removes a name, or all names of the image with an id, and returns them. The files stay until a prune.
    pub fn remove(&self, name: &str) -> Result<Vec<String>, Error> {
        let (cache, _hold) = (&self.cache, self.cache.hold()?);
        let missing = || Error::NotHere { name: name.into() };
        let doomed = match as_id(name) {
            Some(_) => {
                let id = Digest::parse(&self.local(name)?.id)?;
                cache.names()?.into_iter().filter(|named| named.id == id).collect()
            }
            None => vec![cache.named(name)?.ok_or_else(missing)?],
        };
        doomed.iter().try_for_each(|named| remove_tree(&cache.name_file(&named.name)))?;
        Ok(doomed.into_iter().map(|named| named.name).collect())
    }

    /// Removes all that no name leads to, and so the builds' steps. It refuses while any image is in use.
    pub fn prune(&self) -> Result<Pruned, Error> {
        let (cache, mut pruned) = (&self.cache, Pruned::default());
        let _lock = cache.lock_alone()?;
        let images: HashSet<Digest> = cache.names()?.into_iter().map(|named| named.id).collect();
        let mut layers = HashSet::new();
        for id in &images {
            layers.extend(cache.diff_ids(id)?);
        }
        let unwanted = |shelf, wanted: &HashSet<Digest>| {
            cache.entries(shelf).map(|all| Vec::from_iter(all.into_iter().filter(|it| !wanted.contains(it))))
        };
        let empty = |shelf| {
            list(&cache.root.join(shelf))?.iter().try_for_each(|path| remove_tree(path).map_err(Error::from))
        };
        empty(STEPS)?;
        empty(WORK)?;
        for id in unwanted(CONFIGS, &images)? {
            remove_tree(&cache.entry(CONFIGS, &id))?;
            pruned.images += 1;
        }
        for diff_id in unwanted(LAYERS, &layers)? {
            // A kill must not leave half a layer under its name.
            let folder = cache.entry(LAYERS, &diff_id);
            fs::rename(&folder, cache.entry(WORK, &diff_id)).map_err(Error::io("remove", &folder))?;
            pruned.layers += 1;
        }
        unwanted(TARS, &layers)?.iter().try_for_each(|diff_id| remove_tree(&cache.tar(diff_id)))?;
        empty(WORK).map(|()| pruned)
    }
}

impl Cache {
    fn names(&self) -> Result<Vec<Named>, Error> {
        let files = list(&self.root.join(NAMES))?;
        let mut names =
            files.iter().filter_map(|file| read_name(file).transpose()).collect::<Result<Vec<_>, _>>()?;
        names.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(names)
    }

    fn diff_ids(&self, id: &Digest) -> Result<Vec<Digest>, Error> {
        self.description(id)?.map_or(Ok(Vec::new()), |json| Ok(Description::parse(&json)?.diff_ids().into()))
    }

    fn lock_alone(&self) -> Result<fs::File, Error> {
        let lock = self.open()?;
        for _ in 0..LOCK_ATTEMPTS {
            match lock.try_lock() {
                Ok(()) => return Ok(lock),
                Err(TryLockError::WouldBlock) => thread::sleep(LOCK_PAUSE),
                Err(TryLockError::Error(cause)) => return Err(Error::io("lock", &self.root)(cause)),
            }
        }
        Err(Error::InUse)
    }
}
