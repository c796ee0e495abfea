//! What a room is given.

use std::collections::BTreeMap;
use std::path::PathBuf;

use examroom_policies::Limits;

/// The private home folder, as seen in the room.
pub const HOME: &str = "/home/agent";

/// The host's folders that every room with a host root can read.
pub const SYSTEM_FOLDERS: [&str; 8] =
    ["/usr", "/etc", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"];

/// `PATH` in a room, before toolchains are added.
pub const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Everything that a room sees beyond the system's folders and its private home and `/tmp`.
#[derive(Clone, Debug, Default)]
pub struct RoomSpec {
    /// Where commands start.
    pub workdir: PathBuf,
    /// Host paths that are readable under the same name.
    pub grants: Vec<PathBuf>,
    /// Folders of the room's [`Site`](crate::Site), and where they appear.
    pub mounts: Vec<Mount>,
    /// Host paths that appear empty wherever a system folder or a grant would show them.
    pub masks: Vec<PathBuf>,
    /// Read-only files, by their path in the room.
    pub files: BTreeMap<PathBuf, Vec<u8>>,
    /// Variables on top of `PATH`, `HOME`, `USER`, `LOGNAME` and `LANG`. Nothing is inherited.
    pub env: BTreeMap<String, String>,
    /// Limits on the room as a whole.
    pub limits: Limits,
}

/// A folder that was made for this room.
#[derive(Clone, Debug)]
pub struct Mount {
    /// The folder on the host.
    pub source: PathBuf,
    /// Its path in the room.
    pub target: PathBuf,
    /// Whether the room may change it.
    pub writable: bool,
}
