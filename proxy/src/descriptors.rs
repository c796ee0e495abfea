//! The process's limit on open files, which is often only 1,024 until it is raised.

use std::os::fd::AsRawFd;
use std::sync::Once;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Connections that one room may hold open, and also requests and tunnels.
const MAX_CONNECTIONS: u64 = 4096;
/// Half of the usual soft limit.
const MANY: i32 = 512;

/// A room's connections take up to two descriptors each, and must leave half for the other rooms.
pub(crate) fn max_connections() -> usize {
    getrlimit(Resource::Nofile).maximum.map_or(MAX_CONNECTIONS, |hard| MAX_CONNECTIONS.min(hard / 4)) as usize
}

/// Raises the soft limit once many are in use. Not sooner, since later rooms inherit it.
pub(crate) fn make_room_after(newest: &impl AsRawFd) {
    static RAISED: Once = Once::new();
    if newest.as_raw_fd() >= MANY {
        RAISED.call_once(|| {
            let limit = getrlimit(Resource::Nofile);
            // If this fails, so do the connections that needed it, and they are logged.
            let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
        });
    }
}
