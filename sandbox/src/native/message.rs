//! What examroom and a room's processes tell each other, after the [`Plan`](super::plan::Plan).

use std::fmt::Display;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Command, Ending, Error, Limit, Protections, Waiver};

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum ToInit {
    /// Its three standard descriptors are attached.
    Run(Command),
    /// Asks for a terminal for the next command.
    OpenTerminal,
    /// Continues a room that was suspended.
    Resume,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum FromInit {
    /// The seccomp listener is attached. Init's own checks wait on it.
    Listening,
    /// The room is sealed. One descriptor is attached for each of `handles`.
    Ready {
        protections: Protections,
        handles: Vec<Handle>,
    },
    Failed(Fault),
    /// The two ends of a terminal are attached: examroom's, then the command's.
    Terminal,
    /// The command was stopped, as by Ctrl-Z, and so is now the whole room.
    Suspended,
    Finished(Ending),
}

/// What a descriptor from init is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Handle {
    Tcp,
    Dns,
    UdpTap,
    /// A listener on the room's loopback, whose connections go to this port of the host's.
    HostPort(u16),
    /// The root of the workspace's overlay.
    Merged,
    /// The room's root, which remembers the names that it lacks.
    Root,
    /// An inotify descriptor, with the hidden path behind each watch.
    Hidden(Vec<(i32, PathBuf)>),
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum FromMonitor {
    /// The last word, sent once every process in the room is gone.
    Ended(Option<Limit>),
}

/// Asks the monitor for a TCP socket in the room's network. The reply has it attached.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct NewSocket {
    pub(super) ipv6: bool,
}

/// A set-up step that failed.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Fault {
    step: String,
    cause: String,
    fix: Option<String>,
    waiver: Option<Waiver>,
}

impl Fault {
    pub(super) fn new(step: impl Display, cause: impl Display) -> Self {
        Self { step: step.to_string(), cause: cause.to_string(), fix: None, waiver: None }
    }

    pub(super) fn fix(self, fix: impl Display) -> Self {
        Self { fix: Some(fix.to_string()), ..self }
    }

    pub(super) fn unless(self, waiver: Waiver) -> Self {
        Self { waiver: Some(waiver), ..self }
    }
}

impl From<Fault> for Error {
    fn from(Fault { step, cause, fix, waiver }: Fault) -> Self {
        Self::Unsealed { step, cause, fix, waiver }
    }
}

/// Names the step that a result belongs to.
pub(super) trait Step<T> {
    fn step(self, step: impl Display) -> Result<T, Fault>;
}

impl<T, E: Display> Step<T> for Result<T, E> {
    fn step(self, step: impl Display) -> Result<T, Fault> {
        self.map_err(|cause| Fault::new(step, cause))
    }
}
