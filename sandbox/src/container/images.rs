//! Gives an engine the images that rooms need: the same layers, with every file owned by the room's user.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use bollard::query_parameters::ImportImageOptions;
use bytes::Bytes;
use examroom_trees::{Owner, Tree};
use futures_util::{TryStreamExt, stream};
use serde_json::json;
use sha2::{Digest, Sha256};
use tar::{Builder, Header};

use super::Engine;
use super::fleet::Fleet;
use super::mounts::check_accounts;
use crate::{Error, SYSTEM_FOLDERS};

/// Podman adds this host to a name that has none.
const REPOSITORY: &str = "localhost/examroom";
const CACHE_LABEL: &str = "examroom.cache";
const CHUNK_BYTES: usize = 256 << 10;

/// Trials that start together would each load the same image.
static LOADING: Mutex<()> = Mutex::new(());

/// Converts between an overlay's folder and an OCI layer.
pub trait LayerFormat: Sync {
    /// Packs what `keeps` accepts. Returns the hash in hex.
    fn pack(
        &self,
        tree: &Tree,
        keeps: &dyn Fn(&Path) -> bool,
        owner: Owner,
        out: &mut dyn Write,
    ) -> Result<String, LayerFault>;

    /// Unpacks a hostile layer into an empty folder.
    fn unpack(&self, layer: &mut dyn Read, folder: &Path) -> Result<(), LayerFault>;
}

/// Why a layer could not be converted.
#[derive(Debug)]
pub enum LayerFault {
    /// What is in it is at fault.
    Content(String),
    /// The host is.
    Host(String),
}

impl From<LayerFault> for Error {
    fn from((LayerFault::Content(why) | LayerFault::Host(why)): LayerFault) -> Self {
        Self::file("convert", "a layer".as_ref())(io::Error::other(why))
    }
}

/// A layer's diff id, and its tar unless the engine has it.
type Layer = (String, Option<File>);

/// An image with nothing but the links among the host's system folders.
pub(super) fn base(fleet: &Fleet) -> Result<String, Error> {
    let links =
        SYSTEM_FOLDERS.iter().filter_map(|folder| Some((&folder[1..], Path::new(folder).read_link().ok()?)));
    let links = Vec::from_iter(links);
    let layers = || {
        let folder = tempfile::tempdir_in(fleet.scratch()).map_err(Error::file("use", fleet.scratch()))?;
        let tree = Tree::open(folder.path())?;
        links.iter().try_for_each(|(name, target)| tree.symlink(name.as_ref(), target))?;
        pack(fleet, &[folder.path().into()], Owner { uid: 0, gid: 0 })
    };
    cached(fleet, &format!("{links:?}"), layers).map(|(name, _)| name)
}

/// An image of `layers`, lowest first. All but the last `passing` stay in the engine for later rooms.
pub(super) fn provide(
    fleet: &mut Fleet,
    layers: &[PathBuf],
    passing: usize,
    owner: Owner,
) -> Result<String, Error> {
    check_accounts(layers)?;
    let (lasting, passing) = layers.split_at(layers.len().saturating_sub(passing));
    // A lasting layer's folder is named by its content.
    let names = Vec::from_iter(lasting.iter().map(|layer| layer.file_name()));
    let key = format!("{names:?} {} {}", owner.uid, owner.gid);
    let (name, known) = cached(fleet, &key, || pack(fleet, lasting, owner))?;
    if passing.is_empty() {
        return Ok(name);
    }
    let (name, labels) = (format!("{REPOSITORY}:{}", fleet.name("changed")), fleet.labels("changed"));
    fleet.adopt_image(&name);
    let known = known.into_iter().map(|id| (id, None));
    load(fleet, &name, &labels, known.chain(pack(fleet, passing, owner)?).collect())
        // Some image stores want every layer in the archive.
        .or_else(|_| load(fleet, &name, &labels, pack(fleet, layers, owner)?))
        .map(|()| name)
}

/// Returns its name and its layers' diff ids.
fn cached(
    fleet: &Fleet,
    key: &str,
    layers: impl FnOnce() -> Result<Vec<Layer>, Error>,
) -> Result<(String, Vec<String>), Error> {
    let (engine, name) =
        (fleet.engine(), format!("{REPOSITORY}:{}", hex::encode(&Sha256::digest(key)[..16])));
    let find = || {
        let found = engine.find("inspect an image", engine.api.inspect_image(&name))?;
        Ok::<_, Error>(found.map(|image| image.root_fs.and_then(|root| root.layers).unwrap_or_default()))
    };
    if let Some(ids) = find()? {
        return Ok((name, ids));
    }
    let _turn = LOADING.lock().unwrap_or_else(PoisonError::into_inner);
    if find()?.is_none() {
        // The hash of the labels is in the image's id, so no two names share one.
        let loaded = load(fleet, &name, &[(CACHE_LABEL.into(), name.clone())].into(), layers()?);
        // Another process may have been quicker.
        loaded.or_else(|error| find()?.map(drop).ok_or(error))?;
    }
    let ids = find()?.ok_or_else(|| engine.unfit("it took an image, and then did not have it", ""))?;
    Ok((name, ids))
}

fn pack(fleet: &Fleet, folders: &[PathBuf], owner: Owner) -> Result<Vec<Layer>, Error> {
    let pack = |folder: &PathBuf| {
        let mut file = scratch_file(fleet)?;
        let hash = fleet.engine().format.pack(&Tree::open(folder)?, &|_| true, owner, &mut file)?;
        Ok((format!("sha256:{hash}"), Some(file)))
    };
    folders.iter().map(pack).collect()
}

fn load(
    fleet: &Fleet,
    name: &str,
    labels: &HashMap<String, String>,
    layers: Vec<Layer>,
) -> Result<(), Error> {
    let mut archive = scratch_file(fleet)?;
    write_archive(&mut archive, name, labels, layers).map_err(Error::file("write in", fleet.scratch()))?;
    fleet.engine().load(archive)
}

/// In the format of `docker save`.
fn write_archive(
    out: &mut File,
    name: &str,
    labels: &HashMap<String, String>,
    layers: Vec<Layer>,
) -> io::Result<()> {
    let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
    let ids = Vec::from_iter(layers.iter().map(|(id, _)| id));
    let config = json!({
        "architecture": architecture, "os": "linux", "config": { "Labels": labels },
        "rootfs": { "type": "layers", "diff_ids": ids },
    });
    let members = Vec::from_iter((0..layers.len()).map(|index| format!("{index}.tar")));
    let manifest = json!([{ "Config": "config.json", "RepoTags": [name], "Layers": members }]);
    let mut tar = Builder::new(BufWriter::new(out));
    let mut add = |name: &str, size, content: &mut dyn Read| {
        let mut header = Header::new_gnu();
        header.set_mode(0o644);
        header.set_size(size);
        tar.append_data(&mut header, name, content)
    };
    for (name, document) in [("config.json", config.to_string()), ("manifest.json", manifest.to_string())] {
        add(name, document.len() as u64, &mut document.as_bytes())?;
    }
    for (member, (_, file)) in members.iter().zip(layers) {
        match file {
            Some(mut file) => file.rewind().and_then(|()| add(member, file.metadata()?.len(), &mut file))?,
            None => add(member, 0, &mut io::empty())?,
        }
    }
    tar.into_inner()?.flush()
}

fn scratch_file(fleet: &Fleet) -> Result<File, Error> {
    tempfile::tempfile_in(fleet.scratch()).map_err(Error::file("write in", fleet.scratch()))
}

impl Engine {
    fn load(&self, archive: File) -> Result<(), Error> {
        let replies = self.api.import_image(
            ImportImageOptions { quiet: true, platform: None },
            bollard::body_try_stream(upload(archive)?),
            None,
        );
        self.call("load an image", replies.try_collect::<Vec<_>>()).map(drop)
    }

    /// The id of the image that the engine has under `name`.
    pub fn image_id(&self, name: &str) -> Result<Option<String>, Error> {
        Ok(self.find("inspect an image", self.api.inspect_image(name))?.and_then(|image| image.id))
    }

    /// Writes an image of the engine's as `docker save` does.
    pub fn save(&self, id: &str, out: &mut dyn Write) -> Result<(), Error> {
        let copied = io::copy(&mut self.download(self.api.export_image(id)), out);
        copied.map(drop).map_err(|cause| self.lost(format_args!("cannot save an image: {cause}")))
    }
}

/// A file as a request's body.
fn upload(
    mut file: File,
) -> Result<impl futures_util::Stream<Item = io::Result<Bytes>> + Send + 'static, Error> {
    file.rewind().map_err(Error::Lost)?;
    Ok(stream::iter(std::iter::from_fn(move || {
        let mut chunk = vec![0; CHUNK_BYTES];
        let read = file.read(&mut chunk).map(|count| chunk.truncate(count));
        read.map(|()| (!chunk.is_empty()).then(|| chunk.into())).transpose()
    })))
}
