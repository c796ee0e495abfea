//! A room whose root is an image instead of the host's system folders.

mod changes;
mod files;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use self::changes::RootChanges;
pub use self::files::ImageFiles;
pub(crate) use self::files::open_in_root;
use crate::{Error, Site};

/// The layers of a root that the room may change, and who the room is in it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ImageRoot {
    /// Folders of the operator's, lowest first, in the form of an overlay with `userxattr`. They are never written.
    pub layers: Vec<PathBuf>,
    /// How many of the last layers are for this room alone. The others' folders are named by their content.
    pub passing: usize,
    /// Whether its changes are wanted when it stops. A container's take time to fetch.
    pub keeps_changes: bool,
    /// The room's user. Root has no capabilities, and its changes of owner or user only seem to succeed.
    pub uid: u32,
    /// Its group.
    pub gid: u32,
    /// Files that the room starts with, and that do not count as its changes unless it edits them.
    pub seeds: Vec<Seed>,
}

/// A file of examroom's in an image. Unlike a mount, it can be replaced, as package scripts expect.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Seed {
    /// Its path in the room. Links are followed there.
    pub path: PathBuf,
    /// Its content. One that starts with `#!` is a program.
    pub bytes: Vec<u8>,
    /// Whether it replaces a file that the image has, or else yields to it.
    pub replaces: bool,
}

/// The folders of an overlay with any number of lower layers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Stack {
    /// Highest first.
    pub(crate) lowers: Vec<PathBuf>,
    pub(crate) upper: PathBuf,
    pub(crate) work: PathBuf,
}

impl Stack {
    /// An unused upper layer on top of `layers`, which are lowest first.
    pub(crate) fn new(site: &Site, layers: &[PathBuf]) -> Result<Self, Error> {
        let mut lowers = Vec::new();
        // The kernel refuses a layer twice, and the higher one hides all that the lower one does.
        for layer in layers.iter().rev() {
            lowers.extend((!lowers.contains(layer)).then(|| layer.clone()));
        }
        if lowers.is_empty() {
            lowers.push(site.folder("no-layer")?);
        }
        Ok(Self { lowers, upper: site.new_folder("root")?, work: site.new_folder("work")? })
    }
}
