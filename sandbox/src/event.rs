//! What a room is seen to do, apart from its network traffic. All text in it is hostile.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// Receives a room's events, from several threads.
pub type Observer = Arc<dyn Fn(Event) + Send + Sync>;

/// A process, as the room knows it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    /// Its id in the room.
    pub pid: u32,
    /// The path of its executable in the room.
    pub program: String,
}

/// One observation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Event {
    /// A program was started.
    Exec {
        /// The process that became it.
        process: Option<Process>,
        /// The program's path.
        path: String,
        /// Its arguments, cut to a limit.
        argv: Vec<String>,
    },
    /// A path was opened, or a program was told to.
    File {
        /// Who did it, if that is known.
        process: Option<Process>,
        /// The path in the room.
        path: String,
        /// What was seen.
        access: FileAccess,
    },
    /// A system call was refused.
    Syscall {
        /// Who made it.
        process: Option<Process>,
        /// Its name, or its number if it has none here.
        name: String,
    },
    /// A socket was told to connect. This is seen where every open is watched.
    Connect {
        /// Its address, or the path of a Unix socket.
        to: String,
    },
    /// A connection crossed a granted port.
    Port {
        /// Whether it came from the host into the room.
        inbound: bool,
        /// The port that it was relayed to.
        port: u16,
    },
}

/// How a path came to be noticed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileAccess {
    /// An ordinary open, seen because every open is watched.
    Opened,
    /// An open of a hidden path.
    OpenedHidden,
    /// A hidden path among a program's arguments.
    NamedHidden,
}
