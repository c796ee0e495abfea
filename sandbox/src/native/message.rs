//! What a room's processes tell examroom.
//!
//! In the other direction go one [`Plan`](super::plan::Plan), and then a [`Command`](crate::Command) at
//! a time with its three standard descriptors.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

use crate::{Ending, Error, Limit, Protections};

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum FromInit {
    /// The room is sealed. One descriptor is attached for each of `sockets`.
    Ready {
        protections: Protections,
        sockets: Vec<Socket>,
    },
    Failed(Fault),
    Finished(Ending),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum Socket {
    Tcp,
    Dns,
    UdpTap,
}

/// The monitor's last word, sent once every process in the room is gone.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Ended {
    pub(super) limit: Option<Limit>,
}

/// A set-up step that failed.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Fault {
    step: String,
    cause: String,
    fix: Option<String>,
}

impl Fault {
    pub(super) fn new(step: impl Display, cause: impl Display) -> Self {
        Self { step: step.to_string(), cause: cause.to_string(), fix: None }
    }

    pub(super) fn fix(self, fix: impl Display) -> Self {
        Self { fix: Some(fix.to_string()), ..self }
    }
}

impl From<Fault> for Error {
    fn from(Fault { step, cause, fix }: Fault) -> Self {
        Self::Unsealed { step, cause, fix }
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
