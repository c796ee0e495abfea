//! Which mechanism enforces each limit on this host.

use super::cgroup::{self, Version};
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

pub(super) fn choose(limit: Limit) -> LimitMechanism {
    let with = |mechanism| LimitMechanism { limit, mechanism, fix: None };
    let (controller, fallback, lack) = match limit {
        Limit::Time => return with("monitor"),
        Limit::Output | Limit::Budget => return with("relay"),
        Limit::Disk => return with("supervisor"),
        Limit::Memory => ("memory", "supervisor", "A room can pass its limit between two samples."),
        Limit::Processes => ("pids", "rlimit", "A room that is at its limit only briefly is not ended."),
        Limit::Cpus => ("cpu", "affinity", "Only whole processors are enforced by the kernel."),
    };
    match cgroup::place(controller).map(|place| place.version) {
        Ok(Version::V2) => with("cgroup-v2"),
        Ok(Version::V1) => with("cgroup-v1"),
        Err(fix) => LimitMechanism { fix: Some(format!("{lack} {fix}")), ..with(fallback) },
    }
}
