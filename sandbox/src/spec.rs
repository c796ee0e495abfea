//! What a room is given.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use examroom_policies::{Limits, Ports};
use serde::{Deserialize, Serialize};

use crate::{ImageRoot, Waiver};

/// The private home folder, as seen in the room.
pub const HOME: &str = "/home/agent";

/// The host's folders that every room with a host root can read.
pub const SYSTEM_FOLDERS: [&str; 8] =
    ["/usr", "/etc", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"];

/// `PATH` in a room, before toolchains are added.
pub const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Everything that a room sees beyond the system's folders and its private home and `/tmp`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RoomSpec {
    /// The root, in place of the system's folders, the private home and `/tmp`.
    pub image: Option<ImageRoot>,
    /// Where commands start.
    pub workdir: PathBuf,
    /// Host paths that are readable under the same name.
    pub grants: Vec<PathBuf>,
    /// Host paths that are writable under the same name. What the room makes there belongs to their owner.
    pub writes: Vec<PathBuf>,
    /// Unix sockets of the host that the room may connect to.
    pub sockets: Vec<PathBuf>,
    /// Device nodes of the host, or folders of them.
    pub devices: Vec<PathBuf>,
    /// Ports that cross between the room's loopback and the host's.
    pub ports: Ports,
    /// More names for its loopback, where its sidecars listen.
    pub neighbours: Vec<String>,
    /// Host paths that are readable under another name, as pairs of source and target. They are not masked.
    pub borrowed: Vec<(PathBuf, PathBuf)>,
    /// An overlay on a host folder, shown at the working directory.
    pub layers: Option<Layers>,
    /// Folders of the room's [`Site`](crate::Site), and where they appear.
    pub mounts: Vec<Mount>,
    /// Host paths that appear empty wherever a system folder or a grant would show them.
    pub masks: Vec<PathBuf>,
    /// Host folders that other rooms read. No write grant reaches into them.
    pub caches: Vec<PathBuf>,
    /// Paths in the room, within its mounts, that are covered with something empty and read-only.
    pub hidden: Vec<PathBuf>,
    /// Folders below the working directory that can be neither renamed nor removed.
    pub pinned: Vec<PathBuf>,
    /// Paths that are not in the room at all, and that it is worth noticing an interest in.
    pub forbidden: Vec<PathBuf>,
    /// Read-only files, by their path in the room.
    #[serde(with = "text_files")]
    pub files: BTreeMap<PathBuf, Vec<u8>>,
    /// Variables on top of `PATH`, `HOME`, `USER`, `LOGNAME` and `LANG`. Nothing is inherited.
    pub env: BTreeMap<String, String>,
    /// Limits on the room as a whole.
    pub limits: Limits,
    /// Whether to log every open, which is slow.
    pub watch_opens: bool,
    /// What the operator chose to run without.
    pub waived: BTreeSet<Waiver>,
}

impl RoomSpec {
    /// Whether the room's system calls will be watched.
    pub fn is_watched(&self) -> bool {
        Waiver::blinding(&self.waived).is_none()
    }
}

/// The folders of an overlay. Root's rooms see the files of `lower`'s owner as their own.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Layers {
    /// The host folder, which is never written.
    pub lower: PathBuf,
    /// The site's folder that takes the changes.
    pub upper: PathBuf,
    /// An empty folder of the site, for the kernel.
    pub work: PathBuf,
}

/// A folder that was made for this room.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mount {
    /// The folder on the host.
    pub source: PathBuf,
    /// Its path in the room.
    pub target: PathBuf,
    /// Whether the room may change it.
    pub writable: bool,
}

mod text_files {
    use std::collections::BTreeMap;
    use std::path::PathBuf;

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use crate::native::message::text_bytes;

    type Files = BTreeMap<PathBuf, Vec<u8>>;

    #[derive(Serialize, Deserialize)]
    struct Text(#[serde(with = "text_bytes")] Vec<u8>);

    pub(super) fn serialize<S: Serializer>(files: &Files, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(files.iter().map(|(path, bytes)| (path, Text(bytes.clone()))))
    }

    pub(super) fn deserialize<'a, D: Deserializer<'a>>(deserializer: D) -> Result<Files, D::Error> {
        let files = BTreeMap::<PathBuf, Text>::deserialize(deserializer)?;
        Ok(files.into_iter().map(|(path, Text(bytes))| (path, bytes)).collect())
    }
}
