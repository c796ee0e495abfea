//! Manifests and indexes, which registries and OCI archives share, and the choice of a platform.

use std::collections::BTreeMap;
use std::{env, fmt};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::digest::Digest;
use crate::error::plain;

pub(crate) const OCI_INDEX: &str = "application/vnd.oci.image.index.v1+json";
pub(crate) const OCI_MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
pub(crate) const MAX_DOCUMENT: u64 = 4 << 20;
pub(crate) const DOCUMENT_LIMIT: &str = "bytes in a manifest or a configuration";
const MAX_NESTING: usize = 4;
/// Builders list attestations under this system.
const NO_SYSTEM: &str = "unknown";

#[derive(Clone, Deserialize)]
pub(crate) struct Descriptor {
    pub(crate) digest: Digest,
    pub(crate) size: u64,
    pub(crate) platform: Option<Platform>,
    pub(crate) annotations: Option<BTreeMap<String, String>>,
}

/// An index or a manifest. Its fields tell which, since its media type is optional.
#[derive(Deserialize)]
pub(crate) struct Document {
    pub(crate) manifests: Option<Vec<Descriptor>>,
    config: Option<Descriptor>,
    layers: Option<Vec<Descriptor>>,
}

/// The parts of one image for this machine.
pub(crate) struct Parts {
    pub(crate) description: Vec<u8>,
    pub(crate) layers: Vec<Descriptor>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Part {
    Manifest,
    Blob,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Platform {
    architecture: String,
    os: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    variant: Option<String>,
}

/// Gets a document of at most [`MAX_DOCUMENT`] bytes, unchecked.
pub(crate) type Fetch<'a> = dyn FnMut(Part, &Digest) -> Result<Vec<u8>, Error> + 'a;

/// Follows `top` to this machine's image, and checks each document's digest on the way.
pub(crate) fn resolve(mut top: Vec<u8>, fetch: &mut Fetch<'_>) -> Result<Parts, Error> {
    let mut checked = |part, what, digest: &Digest| {
        let content = fetch(part, digest)?;
        digest.check(what, Digest::of(&content)).map(|()| content)
    };
    for _ in 0..MAX_NESTING {
        match parse("its manifest", &top)? {
            Document { manifests: Some(all), config: None, layers: None } => {
                top = checked(Part::Manifest, "its manifest", &choose(&all)?.digest)?;
            }
            Document { manifests: None, config: Some(config), layers } => {
                let description = checked(Part::Blob, "its configuration", &config.digest)?;
                return Ok(Parts { description, layers: layers.unwrap_or_default() });
            }
            _ => {
                return Err(Error::malformed(
                    "its manifest is in neither OCI's format nor Docker's schema 2",
                ));
            }
        }
    }
    Err(Error::OverLimit { what: "manifests that lead to each other", max: MAX_NESTING as u64 })
}

pub(crate) fn parse<T: DeserializeOwned>(what: &str, json: &[u8]) -> Result<T, Error> {
    serde_json::from_slice(json)
        .map_err(|cause| Error::malformed(format_args!("{what} is not valid: {cause}")))
}

/// The first entry for this machine, or else the first for any.
pub(crate) fn choose(all: &[Descriptor]) -> Result<&Descriptor, Error> {
    let exact = all.iter().find(|entry| entry.platform.as_ref().is_some_and(Platform::suits));
    exact.or_else(|| all.iter().find(|entry| entry.platform.is_none())).ok_or_else(|| {
        let offered = all.iter().flat_map(|entry| &entry.platform).filter(|it| it.os != NO_SYSTEM);
        match Vec::from_iter(offered.map(Platform::to_string)) {
            offered if offered.is_empty() => Error::malformed("its index lists no image"),
            offered => wrong_platform(offered.join(", ")),
        }
    })
}

impl Platform {
    pub(crate) fn here() -> Platform {
        let architecture = match env::consts::ARCH {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            other => other,
        };
        Platform { architecture: architecture.into(), os: "linux".into(), variant: None }
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        if self.is_this_kind() { Ok(()) } else { Err(wrong_platform(self)) }
    }

    /// A later variant may need instructions that this processor lacks.
    pub(crate) fn suits(&self) -> bool {
        self.is_this_kind() && matches!(self.variant.as_deref(), None | Some("" | "v1" | "v8"))
    }

    fn is_this_kind(&self) -> bool {
        let here = Platform::here();
        self.os == here.os && [&*here.architecture, env::consts::ARCH].contains(&&*self.architecture)
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.os, self.architecture)?;
        self.variant.iter().try_for_each(|variant| write!(f, "/{variant}"))
    }
}

fn wrong_platform(found: impl fmt::Display) -> Error {
    Error::WrongPlatform { found: plain(found), wanted: Platform::here().to_string() }
}
