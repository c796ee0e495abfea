//! Which mechanism enforces each limit on this host.

use super::cgroup::{self, Place, Version};
use crate::Limit;

/// How one limit is enforced on this host.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LimitMechanism {
    /// The limit.
    pub limit: Limit,
    /// The mechanism's name, as in [`Usage`](crate::Usage).
    pub mechanism: &'static str,
    /// If a stronger mechanism exists: what this one lacks, and how to get the other.
    pub fix: Option<String>,
}

/// The mechanism that each limit would use for a room of this process.
///
/// Like the first room with such a limit, it may move this process into a new cgroup.
pub fn limit_mechanisms() -> Vec<LimitMechanism> {
    [Limit::Memory, Limit::Processes, Limit::Cpus, Limit::Disk, Limit::Output, Limit::Time].map(choose).into()
}

fn choose(limit: Limit) -> LimitMechanism {
    let (controller, lack) = match limit {
        Limit::Memory => ("memory", "A room can pass its limit between two samples."),
        Limit::Processes => ("pids", "A room that is at its limit only briefly is not ended."),
        Limit::Cpus => ("cpu", "Only whole processors are enforced by the kernel."),
        _ => return LimitMechanism { limit, mechanism: name(limit, None), fix: None },
    };
    let place = cgroup::place(controller);
    LimitMechanism {
        limit,
        mechanism: name(limit, place.ok()),
        fix: place.err().map(|fix| format!("{lack} {fix}")),
    }
}

pub(super) fn name(limit: Limit, cgroup: Option<&Place>) -> &'static str {
    match (cgroup.map(|cgroup| cgroup.version), limit) {
        (Some(Version::V2), _) => "cgroup-v2",
        (Some(Version::V1), _) => "cgroup-v1",
        (None, Limit::Time) => "monitor",
        (None, Limit::Output | Limit::Budget) => "relay",
        (None, Limit::Disk | Limit::Memory) => "supervisor",
        (None, Limit::Processes) => "rlimit",
        (None, Limit::Cpus) => "affinity",
    }
}
