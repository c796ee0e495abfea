//! Protections that an operator may give up by name, on a host that cannot provide them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// Something that a room runs without. Its namespaces, root and lack of privileges cannot be waived.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Waiver {
    /// Only the mounts restrict files.
    Landlock,
    /// Every system call reaches the kernel. This gives up the watcher too.
    Seccomp,
    /// The room has no `/proc`. It never gets the outer one.
    Proc,
    /// The room has no network at all, and its attempts are not logged.
    Capture,
    /// Programs, opens and refused system calls are not logged, and network records name no process.
    Watcher,
}

impl Waiver {
    /// The one among these that leaves a room with no watcher.
    pub fn blinding(waived: &std::collections::BTreeSet<Self>) -> Option<Self> {
        [Self::Watcher, Self::Seccomp].into_iter().find(|waiver| waived.contains(waiver))
    }

    /// All of them.
    pub const ALL: [Self; 5] = [Self::Landlock, Self::Seccomp, Self::Proc, Self::Capture, Self::Watcher];

    /// Its name in `--without` and in results.
    pub fn name(self) -> &'static str {
        match self {
            Self::Landlock => "landlock",
            Self::Seccomp => "seccomp",
            Self::Proc => "proc",
            Self::Capture => "capture",
            Self::Watcher => "watcher",
        }
    }

    /// What is lost.
    pub fn cost(self) -> &'static str {
        match self {
            Self::Landlock => "only the mounts restrict files",
            Self::Seccomp => "every system call reaches the kernel, and none is logged",
            Self::Proc => "the room has no /proc, which some programs need",
            Self::Capture => "the room has no network at all, and attempts are not logged",
            Self::Watcher => "programs and refused system calls are not logged",
        }
    }
}

impl fmt::Display for Waiver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Waiver {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let names = || format!("choose from {}", Self::ALL.map(Self::name).join(", "));
        Self::ALL.into_iter().find(|waiver| waiver.name() == name).ok_or_else(names)
    }
}
