//! What a workspace adds to a room.

use std::path::{Path, PathBuf};

use crate::{Layers, Mount, RoomSpec};

/// The mounts that show a workspace. Each room needs a new one.
#[derive(Clone, Debug, Default)]
pub struct View {
    pub(super) mounts: Vec<Mount>,
    pub(super) layers: Option<Layers>,
    pub(super) borrowed: Vec<(PathBuf, PathBuf)>,
    pub(super) writes: Vec<PathBuf>,
    pub(super) hidden: Vec<PathBuf>,
    pub(super) pinned: Vec<PathBuf>,
}

impl View {
    /// The host's folders that it shows besides the tree, such as a repository's objects.
    pub fn borrowed(&self) -> impl Iterator<Item = &Path> {
        self.borrowed.iter().map(|(source, _)| source.as_path())
    }

    /// Puts the workspace in a room, whose working directory must be the one that the view was made for.
    pub fn add_to(self, spec: &mut RoomSpec) {
        spec.mounts.extend(self.mounts);
        spec.layers = self.layers;
        spec.borrowed.extend(self.borrowed);
        spec.writes.extend(self.writes);
        spec.hidden.extend(self.hidden);
        spec.pinned.extend(self.pinned);
    }
}
