//! Rooms that are cut off, and watched closely.

use std::fmt;
use std::path::PathBuf;

use examroom_policies::Limits;
use examroom_sandbox::Observer;

/// Makes a room one with no way out, whatever the policy allows.
#[derive(Clone, Default)]
pub struct Isolation {
    /// Told of each program, open and connection. The room does not start if that cannot be seen.
    pub observer: Option<Observer>,
    /// Host paths that appear empty in the room's grants.
    pub masks: Vec<PathBuf>,
    /// Limits, which hold where the policy has none that is lower.
    pub limits: Limits,
}

impl fmt::Debug for Isolation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Isolation")
            .field("masks", &self.masks)
            .field("limits", &self.limits)
            .finish_non_exhaustive()
    }
}
