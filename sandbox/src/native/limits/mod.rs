//! Limits on a room's memory, processes, processors and disk.

mod cgroup;
mod mechanism;

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;

use serde::{Deserialize, Serialize};

pub use self::mechanism::{LimitMechanism, limit_mechanisms};
use super::message::Fault;
use crate::{Error, Limit, RoomSpec, Site, Usage};

/// examroom's side of a room's limits. Dropping it releases whatever it set up.
#[derive(Debug)]
pub(super) struct Limiter;

/// The side that the room's init applies to itself, and so to all that it starts.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Confinement;

impl Limiter {
    /// Called before the room starts. The descriptors reach [`Confinement::apply`].
    pub(super) fn prepare(spec: &RoomSpec, _site: &Site) -> Result<(Self, Confinement, Vec<OwnedFd>), Error> {
        let limits = &spec.limits;
        if limits.memory.is_some()
            || limits.processes.is_some()
            || limits.cpus.is_some()
            || limits.disk.is_some()
        {
            return Err(Fault::new("apply limits", "only time and output can be limited").into());
        }
        Ok((Self, Confinement, Vec::new()))
    }

    /// Called once the room is sealed, with init's id on the host. `end` kills the room.
    pub(super) fn watch(&mut self, _init: u32, _end: impl Fn() + Send + 'static) -> Result<(), Error> {
        Ok(())
    }

    /// Called once when every process is gone. Returns the limit that ended the room, and the use of each.
    pub(super) fn finish(&mut self) -> (Option<Limit>, BTreeMap<Limit, Usage>) {
        (None, BTreeMap::new())
    }
}

impl Confinement {
    /// Runs first thing in init, which has one thread and every capability of the room's user namespace.
    pub(super) fn apply(&self, _handles: Vec<OwnedFd>) -> Result<(), Fault> {
        Ok(())
    }
}
