//! What examroom and a room's processes tell each other, after the [`Plan`](super::plan::Plan).

use std::fmt::Display;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Command, Ending, Error, Limit, Protections, Stream, Waiver};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum ToInit {
    /// Its three standard descriptors are attached.
    Run(Command),
    /// Asks for a terminal for the next command.
    OpenTerminal,
    /// Continues a room that was suspended.
    Resume,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum FromInit {
    /// The seccomp listener is attached. Init's own checks wait on it.
    Listening,
    /// Where a container's seeds are, with no links on the way.
    Sown(Vec<PathBuf>),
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

/// From whoever made a room's network. A socket is attached for each handle, and then one more descriptor.
pub(crate) type Made = Result<(Protections, Vec<Handle>), Fault>;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum ToCourier {
    /// With the command's feed.
    Run(Command, #[serde(with = "text_bytes")] Vec<u8>),
    /// More of examroom's input, or none at its end.
    Input(#[serde(with = "text_bytes")] Vec<u8>),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum FromCourier {
    Init(FromInit),
    Printed(Stream, #[serde(with = "text_bytes")] Vec<u8>),
}

/// What a descriptor from init is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Handle {
    Tcp,
    Dns,
    UdpTap,
    /// A listener on the room's loopback, whose connections go to this port of the host's.
    HostPort(u16),
    /// The root of the workspace's overlay.
    Merged,
    /// The room's root, which remembers the names that it lacks.
    Root,
    /// The user namespace of a container's init.
    Users,
    /// An inotify descriptor, with the hidden path behind each watch.
    Hidden(Vec<(i32, PathBuf)>),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum FromMonitor {
    /// The last word, sent once every process in the room is gone.
    Ended(Option<Limit>),
}

/// Asks the monitor for a TCP socket in the room's network. The reply has it attached.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct NewSocket {
    pub(crate) ipv6: bool,
}

/// A set-up step that failed.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Fault {
    step: String,
    cause: String,
    fix: Option<String>,
    waiver: Option<Waiver>,
}

impl Fault {
    pub(crate) fn new(step: impl Display, cause: impl Display) -> Self {
        Self { step: step.to_string(), cause: cause.to_string(), fix: None, waiver: None }
    }

    /// Any error, for another process.
    pub(crate) fn of(error: Error) -> Self {
        match error {
            Error::Unsealed { step, cause, fix, waiver } => Self { step, cause, fix, waiver },
            other => Self::new("use its container", other),
        }
    }

    pub(crate) fn fix(self, fix: impl Display) -> Self {
        Self { fix: Some(fix.to_string()), ..self }
    }

    pub(crate) fn unless(self, waiver: Waiver) -> Self {
        Self { waiver: Some(waiver), ..self }
    }
}

impl From<Fault> for Error {
    fn from(Fault { step, cause, fix, waiver }: Fault) -> Self {
        Self::Unsealed { step, cause, fix, waiver }
    }
}

/// Names the step that a result belongs to.
pub(crate) trait Step<T> {
    fn step(self, step: impl Display) -> Result<T, Fault>;
}

impl<T, E: Display> Step<T> for Result<T, E> {
    fn step(self, step: impl Display) -> Result<T, Fault> {
        self.map_err(|cause| Fault::new(step, cause))
    }
}

/// JSON would spell each byte as a number, which makes the plan slow to write and to read.
pub(crate) mod text_bytes {
    use serde::{Deserialize, Deserializer, Serializer};

    pub(crate) fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&bytes.iter().copied().map(char::from).collect::<String>())
    }

    pub(crate) fn deserialize<'a, D: Deserializer<'a>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        Ok(String::deserialize(deserializer)?.chars().map(|character| character as u8).collect())
    }
}
