//! Holds a room still, to measure it or to slow it down.

use std::collections::BTreeSet;

use rustix::process::Signal;

use super::census::{Census, Process};

/// The processes that the supervisor has stopped. Those that the room stopped itself are not among them.
#[derive(Default)]
pub(super) struct Pause(BTreeSet<u32>);

impl Pause {
    /// Stops whatever runs. Parents stop first and go on last, so that a shell sees no stopped job.
    pub(super) fn hold(&mut self, census: &Census, processes: &[Process]) {
        for process in processes.iter().filter(|process| !process.is_stopped) {
            census.proc().signal(process.id, Signal::STOP);
            self.0.insert(process.id);
        }
    }

    pub(super) fn release(&mut self, census: &Census) {
        while let Some(id) = self.0.pop_last() {
            census.proc().signal(id, Signal::CONT);
        }
    }
}
