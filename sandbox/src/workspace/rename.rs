//! Lets a rootless overlay rename the folders that it started with.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;

use crate::{Error, Layers};

/// Works on the overlay from outside the room, as the same user.
pub(crate) struct Renamer;

impl Renamer {
    /// `merged` is the overlay's root, which the room sees at `target`.
    pub(crate) fn new(_layers: &Layers, _target: &Path, _merged: Arc<OwnedFd>) -> Result<Self, Error> {
        Ok(Self)
    }

    /// Called while a process waits to rename `name` in `parent`, an `O_PATH` handle on any folder of the room.
    pub(crate) fn make_movable(&self, _parent: &OwnedFd, _name: &OsStr) {}
}
