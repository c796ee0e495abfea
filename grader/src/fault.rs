//! Trouble that is not the agent's doing.

use std::fmt::Display;
use std::io;
use std::path::Path;

use examroom_sandbox::{Error as SandboxError, trees};
use serde::{Deserialize, Serialize};

/// Something that kept examroom from doing its job. A trial that meets one is an `error`, with no reward.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    /// The typed reason.
    pub kind: FaultKind,
    /// The cause and, where there is one, the fix.
    pub message: String,
}

/// The typed reason of an `error`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FaultKind {
    /// A flag, policy, task or patch is wrong.
    BadInput,
    /// A room could not be sealed or was lost.
    Sandbox,
    /// A toolchain is missing and could not be installed.
    Toolchain,
    /// An image could not be pulled or built.
    Image,
    /// An allowed registry could not be reached.
    RegistryUnavailable,
    /// The task's own reference does not pass here, so a failure says nothing about the agent.
    BrokenTask,
    /// The model's provider failed, or refused the request.
    Provider,
    /// The answer lies among what the agent would be given.
    AnswerExposed,
    /// The host failed, as with a full disk.
    Host,
    /// examroom was told to stop.
    Interrupted,
}

impl Fault {
    /// A fault of any kind.
    pub fn new(kind: FaultKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string() }
    }

    /// A fault in what the operator gave.
    pub fn input(message: impl Display) -> Self {
        Self::new(FaultKind::BadInput, message)
    }

    /// A fault of the host.
    pub fn host(message: impl Display) -> Self {
        Self::new(FaultKind::Host, message)
    }

    /// Wraps an I/O error with what was being done to which path.
    pub fn file(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| SandboxError::file(action, path)(cause).into()
    }
}

impl From<SandboxError> for Fault {
    fn from(error: SandboxError) -> Self {
        let kind = match &error {
            SandboxError::BadMount { .. } | SandboxError::NoOverlay { .. } | SandboxError::Git(_) => {
                FaultKind::BadInput
            }
            SandboxError::Tree(error) if error.blames_content() => FaultKind::BadInput,
            SandboxError::Unsealed { .. } | SandboxError::Engine { .. } | SandboxError::Lost(_) => {
                FaultKind::Sandbox
            }
            SandboxError::File { .. } | SandboxError::Output(_) | SandboxError::Tree(_) => FaultKind::Host,
            SandboxError::Interrupted => FaultKind::Interrupted,
        };
        Self::new(kind, error)
    }
}

impl From<trees::Error> for Fault {
    fn from(error: trees::Error) -> Self {
        SandboxError::from(error).into()
    }
}
