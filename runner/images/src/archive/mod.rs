//! Images as files: OCI archives, those of `docker save`, and plain root file systems.

mod load;
mod members;
mod save;

use serde::{Deserialize, Serialize};

pub use self::load::Loaded;

const DOCKER_LIST: &str = "manifest.json";
const OCI_LIST: &str = "index.json";
const OCI_MARK: &str = "oci-layout";
const BLOBS: &str = "blobs/sha256/";
const WHOLE_NAME: &str = "io.containerd.image.name";
/// A whole name to some tools, and only a tag to others.
const OCI_NAME: &str = "org.opencontainers.image.ref.name";

/// One image in [`DOCKER_LIST`].
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct DockerEntry {
    config: String,
    repo_tags: Option<Vec<String>>,
    layers: Option<Vec<String>>,
}
