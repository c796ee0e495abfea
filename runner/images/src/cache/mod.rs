//! The images' folder.
//!
//! | In `v1/` | Holds |
//! |---|---|
//! | `layers/DIFF_ID/` | a layer, unpacked |
//! | `tars/DIFF_ID` | its tar as it came, perhaps compressed |
//! | `configs/ID` | an image's configuration |
//! | `names/HASH` | a name, its image's id, and where that came from |
//! | `steps/HASH` | the id of the image that a build step gave |
//! | `work/` | one locked folder for each addition that is under way |
//!
//! Everything appears by rename, after all that it refers to, and is removed in the opposite order.

mod staging;
mod upkeep;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

pub(crate) use self::staging::Staging;
pub use self::upkeep::{Listed, Pruned};
use crate::digest::Digest;
use crate::image::Description;
use crate::name::{self, Name};
use crate::{Error, Image, Layer};

const LAYOUT: &str = "v1";
const LAYERS: &str = "layers";
const TARS: &str = "tars";
const CONFIGS: &str = "configs";
const NAMES: &str = "names";
const STEPS: &str = "steps";
const WORK: &str = "work";

/// A shared lock on the whole folder, which keeps it from being pruned.
pub(crate) type Hold = Arc<File>;

#[derive(Clone, Debug)]
pub(crate) struct Cache {
    root: PathBuf,
    hold: Arc<Mutex<Weak<File>>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Origin {
    Pulled,
    /// Loaded, built or tagged.
    Local,
}

#[derive(Serialize, Deserialize)]
struct Named {
    name: String,
    id: Digest,
    origin: Origin,
}

impl Cache {
    pub(crate) fn new(folder: &Path) -> Cache {
        Cache { root: folder.join(LAYOUT), hold: Arc::default() }
    }

    /// By a name, an id or the start of an id.
    pub(crate) fn find(&self, text: &str) -> Result<Option<(Image, Origin)>, Error> {
        let _hold = self.hold()?;
        let (id, origin) = match name::as_id(text) {
            Some(digits) => (self.complete(digits)?, Origin::Local),
            None => self.named(text)?.map_or((None, Origin::Local), |named| (Some(named.id), named.origin)),
        };
        Ok(id.map(|id| self.image(&id)).transpose()?.flatten().map(|image| (image, origin)))
    }

    /// An image that has lost a layer is not here, so that it is pulled again.
    pub(crate) fn image(&self, id: &Digest) -> Result<Option<Image>, Error> {
        let hold = self.hold()?;
        let Some(json) = self.description(id)? else { return Ok(None) };
        let description = Description::parse(&json)?;
        if !description.diff_ids().iter().all(|diff_id| self.has_layer(diff_id)) {
            return Ok(None);
        }
        let layers =
            description.diff_ids().iter().map(|diff_id| self.layer(diff_id)).collect::<Result<_, _>>()?;
        Ok(Some(Image { id: id.to_string(), config: description.into_config(), layers, _hold: hold }))
    }

    pub(crate) fn description(&self, id: &Digest) -> Result<Option<Vec<u8>>, Error> {
        Ok(read(&self.entry(CONFIGS, id))?.filter(|json| Digest::of(json) == *id))
    }

    pub(crate) fn layer(&self, diff_id: &Digest) -> Result<Layer, Error> {
        Ok(Layer { diff_id: diff_id.to_string(), folder: self.entry(LAYERS, diff_id), _hold: self.hold()? })
    }

    pub(crate) fn tar(&self, diff_id: &Digest) -> PathBuf {
        self.entry(TARS, diff_id)
    }

    pub(crate) fn set_name(&self, name: &Name, id: &Digest, origin: Origin) -> Result<(), Error> {
        let named = Named { name: name.to_string(), id: *id, origin };
        self.write(&self.name_file(&named.name), &serde_json::to_vec(&named).map_err(Error::malformed)?)
    }

    pub(crate) fn set_step(&self, key: &str, id: &Digest) -> Result<(), Error> {
        self.write(&self.entry(STEPS, &Digest::of(key)), id.hex().as_bytes())
    }

    pub(crate) fn step(&self, key: &str) -> Result<Option<Image>, Error> {
        let text = read(&self.entry(STEPS, &Digest::of(key)))?.unwrap_or_default();
        Digest::from_hex(&String::from_utf8_lossy(&text)).map_or(Ok(None), |id| self.image(&id))
    }

    fn has_layer(&self, diff_id: &Digest) -> bool {
        self.entry(LAYERS, diff_id).is_dir() && self.tar(diff_id).is_file()
    }

    fn hold(&self) -> Result<Hold, Error> {
        let mut known = self.hold.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(hold) = known.upgrade() {
            return Ok(hold);
        }
        let hold = Arc::new(self.open()?);
        hold.lock_shared().map_err(Error::io("lock", &self.root))?;
        *known = Arc::downgrade(&hold);
        Ok(hold)
    }

    fn open(&self) -> Result<File, Error> {
        for shelf in [LAYERS, TARS, CONFIGS, NAMES, STEPS, WORK].map(|name| self.root.join(name)) {
            fs::create_dir_all(&shelf).map_err(Error::io("make the folder", &shelf))?;
        }
        File::open(&self.root).map_err(Error::io("open", &self.root))
    }

    fn named(&self, text: &str) -> Result<Option<Named>, Error> {
        // The parser takes longer to start than a room does, and most names are written as they are kept.
        for spelling in [text, &format!("{text}:latest")] {
            if let Some(named) = read_name(&self.name_file(spelling))? {
                return Ok(Some(named));
            }
        }
        read_name(&self.name_file(&Name::parse(text)?.to_string()))
    }

    fn complete(&self, digits: &str) -> Result<Option<Digest>, Error> {
        if let Some(whole) = Digest::from_hex(digits) {
            return Ok(Some(whole));
        }
        let mut fitting = self.entries(CONFIGS)?.into_iter().filter(|id| id.hex().starts_with(digits));
        match (fitting.next(), fitting.next()) {
            (only, None) => Ok(only),
            _ => {
                Err(Error::BadName { name: digits.into(), why: "two ids start so; give more digits".into() })
            }
        }
    }

    fn name_file(&self, name: &str) -> PathBuf {
        self.entry(NAMES, &Digest::of(name))
    }

    fn entry(&self, shelf: &str, digest: &Digest) -> PathBuf {
        self.root.join(shelf).join(digest.hex())
    }

    fn entries(&self, shelf: &str) -> Result<Vec<Digest>, Error> {
        Ok(list(&self.root.join(shelf))?
            .iter()
            .filter_map(|path| Digest::from_hex(path.file_name()?.to_str()?))
            .collect())
    }

    fn write(&self, path: &Path, content: &[u8]) -> Result<(), Error> {
        let _hold = self.hold()?;
        let written = NamedTempFile::new_in(self.root.join(WORK)).and_then(|mut draft| {
            draft.write_all(content)?;
            draft.persist(path).map_err(|failure| failure.error)
        });
        written.map(drop).map_err(Error::io("write", path))
    }
}

fn read(path: &Path) -> Result<Option<Vec<u8>>, Error> {
    match fs::read(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some).map_err(Error::io("read", path)),
    }
}

/// A power cut can leave the file empty. The name is then unknown.
fn read_name(path: &Path) -> Result<Option<Named>, Error> {
    Ok(read(path)?.and_then(|json| serde_json::from_slice(&json).ok()))
}

fn list(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let paths = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    paths.map_err(Error::io::<io::Error>("list", folder))
}
