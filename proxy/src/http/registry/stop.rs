//! How a request to a registry can end with no content.

use std::io;

use examroom_policies::Denial;
use hyper::StatusCode;

use crate::failure::{Fault, Halt};
use crate::refusal::{Cause, Refusal};

/// Why there is no content to serve.
pub(super) enum Stop {
    Halt(Halt),
    /// The registry has none, or none that the room may know of.
    Status(StatusCode),
}

pub(super) const ABSENT: Stop = Stop::Status(StatusCode::NOT_FOUND);

impl Stop {
    /// Whether the registry, or the store in its place, just does not have it.
    pub(super) fn is_absence(&self) -> bool {
        match self {
            Stop::Status(status) => matches!(*status, StatusCode::NOT_FOUND | StatusCode::GONE),
            Stop::Halt(Halt::Refused(refusal)) => refusal.reason == Cause::OfflineMiss.as_str(),
            Stop::Halt(Halt::Failed(_)) => false,
        }
    }

    pub(super) fn into_halt(self) -> Halt {
        match self {
            Stop::Halt(halt) => halt,
            Stop::Status(status) => Halt::failed(Fault::Origin, format!("the registry answered {status}")),
        }
    }
}

impl From<Halt> for Stop {
    fn from(halt: Halt) -> Stop {
        Stop::Halt(halt)
    }
}

impl From<Denial> for Stop {
    fn from(denial: Denial) -> Stop {
        Stop::Halt(Refusal::from(denial).into())
    }
}

impl From<examroom_registries::Error> for Stop {
    fn from(error: examroom_registries::Error) -> Stop {
        Stop::Halt(
            Refusal::new(Cause::BadIndex, format!("the registry's index cannot be filtered: {error}")).into(),
        )
    }
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Stop {
        Halt::failed(Fault::Store, format!("cannot keep an index in a temporary file: {error}")).into()
    }
}
