//! An image, and the JSON document whose hash is its id.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Error;
use crate::cache::Hold;
use crate::digest::Digest;
use crate::manifest::{self, Platform};

const MAX_LAYERS: usize = 128;

/// An image that is unpacked on this machine. Nothing is pruned while it, or one of its layers, lives.
#[derive(Clone, Debug)]
pub struct Image {
    /// `sha256:` and the hash of its configuration.
    pub id: String,
    /// How its programs expect to be started.
    pub config: Config,
    /// Lowest first. One layer can occur twice.
    pub layers: Vec<Layer>,
    pub(crate) _hold: Hold,
}

/// One layer, unpacked in overlayfs's form.
#[derive(Clone, Debug)]
pub struct Layer {
    /// `sha256:` and the hash of its uncompressed tar.
    pub diff_id: String,
    /// All layers' folders have one parent.
    pub folder: PathBuf,
    pub(crate) _hold: Hold,
}

/// What a Dockerfile sets, apart from files.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Config {
    /// `ENV`, in order.
    pub env: Vec<(String, String)>,
    /// `USER`: a name or a number, perhaps with a colon and a group.
    pub user: Option<String>,
    /// `WORKDIR`.
    pub workdir: Option<String>,
    /// `ENTRYPOINT`.
    pub entrypoint: Vec<String>,
    /// `CMD`.
    pub cmd: Vec<String>,
    /// `SHELL`.
    pub shell: Vec<String>,
    /// `LABEL`.
    pub labels: BTreeMap<String, String>,
    /// The rest by its names in JSON, such as `Healthcheck`, `OnBuild` and `Volumes`.
    pub other: BTreeMap<String, Value>,
}

/// What the OCI specification calls an image's configuration.
#[derive(Serialize, Deserialize)]
pub(crate) struct Description {
    #[serde(flatten)]
    platform: Platform,
    config: Option<Settings>,
    rootfs: Rootfs,
}

#[derive(Serialize, Deserialize)]
struct Rootfs {
    #[serde(rename = "type")]
    kind: String,
    diff_ids: Option<Vec<Digest>>,
}

/// Docker writes null for whatever is not set.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Settings {
    env: Option<Vec<String>>,
    user: Option<String>,
    working_dir: Option<String>,
    entrypoint: Option<Vec<String>>,
    cmd: Option<Vec<String>>,
    shell: Option<Vec<String>>,
    labels: Option<BTreeMap<String, String>>,
    #[serde(flatten)]
    other: BTreeMap<String, Value>,
}

impl Description {
    /// Refuses an image that cannot run here.
    pub(crate) fn parse(json: &[u8]) -> Result<Description, Error> {
        let description: Description = manifest::parse("its configuration", json)?;
        description.platform.check()?;
        if description.diff_ids().len() > MAX_LAYERS {
            return Err(Error::OverLimit { what: "layers in an image", max: MAX_LAYERS as u64 });
        }
        Ok(description)
    }

    pub(crate) fn write(diff_ids: Vec<Digest>, config: Config) -> Result<Vec<u8>, Error> {
        let listed = |list: Vec<String>| Some(list).filter(|list| !list.is_empty());
        let settings = Settings {
            env: listed(config.env.iter().map(|(name, value)| format!("{name}={value}")).collect()),
            user: config.user,
            working_dir: config.workdir,
            entrypoint: listed(config.entrypoint),
            cmd: listed(config.cmd),
            shell: listed(config.shell),
            labels: Some(config.labels).filter(|labels| !labels.is_empty()),
            other: config.other,
        };
        let rootfs = Rootfs { kind: "layers".into(), diff_ids: Some(diff_ids) };
        serde_json::to_vec(&Description { platform: Platform::here(), config: Some(settings), rootfs })
            .map_err(Error::malformed)
    }

    pub(crate) fn diff_ids(&self) -> &[Digest] {
        self.rootfs.diff_ids.as_deref().unwrap_or_default()
    }

    /// Gives each of a manifest's layers its diff id.
    pub(crate) fn pair<'a, T>(&self, layers: &'a [T]) -> Result<Vec<(&'a T, Digest)>, Error> {
        let (listed, described) = (layers.len(), self.diff_ids().len());
        if listed != described {
            let why = format!("its manifest lists {listed} layers, and its configuration {described}");
            return Err(Error::malformed(why));
        }
        Ok(layers.iter().zip(self.diff_ids().iter().copied()).collect())
    }

    pub(crate) fn into_config(self) -> Config {
        let mut settings = self.config.unwrap_or_default();
        settings.other.retain(|_, value| !value.is_null());
        let pairs = settings.env.iter().flatten().filter_map(|pair| pair.split_once('='));
        Config {
            env: pairs.map(|(name, value)| (name.into(), value.into())).collect(),
            user: settings.user.filter(|user| !user.is_empty()),
            workdir: settings.working_dir.filter(|folder| !folder.is_empty()),
            entrypoint: settings.entrypoint.unwrap_or_default(),
            cmd: settings.cmd.unwrap_or_default(),
            shell: settings.shell.unwrap_or_default(),
            labels: settings.labels.unwrap_or_default(),
            other: settings.other,
        }
    }
}
