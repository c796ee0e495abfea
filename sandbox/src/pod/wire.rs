//! What a warden and the user of its room tell each other.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::native::channel::Channel;
use crate::native::message::{Fault, Handle, text_bytes};
use crate::{Command, Ending, Error, Limit, RoomSpec, RootChanges, Stopped, Stream};

#[derive(Serialize, Deserialize)]
pub(super) enum ToWarden {
    /// `pids` is the sender's PID namespace. A channel for questions about connections is attached.
    Open {
        spec: Box<RoomSpec>,
        site: PathBuf,
        pids: u64,
    },
    /// A channel for events is attached.
    Observe,
    /// With its feed. The input to relay may be attached.
    Run(Command, #[serde(with = "text_bytes")] Vec<u8>),
    /// The answer to output: whether its stream is still read.
    Taken(bool),
    Halt(Limit),
    Stop,
}

#[derive(Serialize, Deserialize)]
pub(super) enum FromWarden {
    /// A socket is attached for each.
    Opened(Vec<Handle>),
    Printed(Stream, #[serde(with = "text_bytes")] Vec<u8>),
    Finished(Ending),
    Stopped(Box<Stopped>, Option<RootChanges>),
    Failed(Failure),
}

#[derive(Serialize, Deserialize)]
pub(super) enum Failure {
    Unsealed(Fault),
    BadMount { path: PathBuf, why: String },
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::BadMount { path, why } => Self::BadMount { path, why },
            other => Self::Unsealed(Fault::of(other)),
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::BadMount { path, why } => Self::BadMount { path, why },
            Failure::Unsealed(fault) => fault.into(),
        }
    }
}

/// A channel, and its other end to send away.
pub(super) fn pair() -> Result<(Channel, OwnedFd), Error> {
    let (ours, theirs) = UnixStream::pair().map_err(Error::Lost)?;
    Ok((Channel::new(ours), theirs.into()))
}
