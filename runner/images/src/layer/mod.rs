//! Layers: between a tar with OCI's whiteouts and a folder with overlayfs's.

mod pack;
mod stream;
mod target;
mod unpack;

use std::sync::atomic::{AtomicBool, Ordering};

pub use self::pack::{Change, Packed, pack_layer, pack_tree};
pub(crate) use self::stream::{Meter, copy, decompress, is_compressed};
pub(crate) use self::target::Author;
pub use self::unpack::unpack_layer;
pub(crate) use self::unpack::{normal, unpack};
use crate::Error;

const WHITEOUT: &[u8] = b".wh.";
const OPAQUE_WHITEOUT: &[u8] = b".wh..wh..opq";
/// The extended attribute, and its value, of a folder that hides those below it.
pub const OPAQUE: (&str, &[u8]) = ("user.overlay.opaque", b"y");
const MAX_PATH: u64 = 64 << 10;
/// Paths are kept in memory.
const MAX_PATHS: u64 = 512 << 20;

pub(crate) static NEVER: AtomicBool = AtomicBool::new(false);

/// How big a layer may be. One that packs within these also unpacks within them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LayerLimits {
    /// The length of the uncompressed tar. A sparse file counts with its holes.
    pub bytes: u64,
    /// Files, folders, links and deletions.
    pub entries: u64,
}

impl Default for LayerLimits {
    fn default() -> Self {
        Self { bytes: 64 << 30, entries: 4_000_000 }
    }
}

/// What has been spent of the limits.
pub(crate) struct Budget {
    pub(crate) limits: LayerLimits,
    bytes: u64,
    entries: u64,
    paths: u64,
}

impl Budget {
    pub(crate) fn new(limits: LayerLimits) -> Budget {
        Budget { limits, bytes: 0, entries: 0, paths: 0 }
    }

    pub(crate) fn spend_bytes(&mut self, bytes: u64) -> Result<(), Error> {
        self.bytes = self.bytes.saturating_add(bytes);
        within("unpacked bytes", self.bytes, self.limits.bytes)
    }

    pub(crate) fn spend_entry(&mut self, path: &[u8]) -> Result<(), Error> {
        self.entries += 1;
        within("entries", self.entries, self.limits.entries)?;
        self.spend_path(path)
    }

    fn spend_path(&mut self, path: &[u8]) -> Result<(), Error> {
        self.paths += path.len() as u64;
        within("bytes in a path", path.len() as u64, MAX_PATH)?;
        within("bytes in all paths", self.paths, MAX_PATHS)
    }
}

pub(crate) fn within(what: &'static str, value: u64, max: u64) -> Result<(), Error> {
    if value > max { Err(Error::OverLimit { what, max }) } else { Ok(()) }
}

pub(crate) fn heed(interrupt: &AtomicBool) -> Result<(), Error> {
    if interrupt.load(Ordering::Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
}

/// The folder and the last name.
pub(crate) fn split(path: &[u8]) -> (&[u8], &[u8]) {
    path.iter()
        .rposition(|&byte| byte == b'/')
        .map_or((b"", path), |slash| (&path[..slash], &path[slash + 1..]))
}
