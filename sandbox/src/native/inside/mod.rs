//! The code that runs in a room's monitor and init, and in containers. It starts no thread before it is sealed.

mod advice;
mod bpf;
mod courier;
mod gate;
mod guest;
mod init;
mod jobs;
mod landlock;
mod link;
mod monitor;
mod mounter;
mod netlink;
mod network;
mod privileges;
mod proc;
mod redirect;
mod root;
mod seccomp;
mod sources;

pub(crate) use self::landlock::CANARY;
pub(crate) use courier::courier_main;
pub(crate) use gate::gate_main;
pub(crate) use guest::guest_main;
pub(crate) use monitor::monitor_main;
pub(super) use monitor::namespace_ids;
pub(crate) use mounter::mounter_main;
pub(crate) use root::link_in_image;

use super::message::Fault;
use super::plan::Plan;
use crate::{Protection, Protections, Waiver};

/// The protections that have been read back so far.
#[derive(Default)]
struct Checks(Protections);

impl Checks {
    /// Records what was observed, or stops the launch if the protection does not hold.
    fn confirm(&mut self, name: &str, holds: bool, detail: impl Into<String>) -> Result<(), Fault> {
        let detail = detail.into();
        if !holds {
            return Err(Fault::new(format!("read back `{name}`"), format!("this does not hold: {detail}")));
        }
        self.0.insert(name.into(), Protection { enforced: true, detail });
        Ok(())
    }

    /// Records a protection that is not in force.
    fn note_absent(&mut self, name: &str, detail: String) {
        self.0.insert(name.into(), Protection { enforced: false, detail });
    }

    /// Whether the operator gave this up, in which case the record says so.
    fn waives(&mut self, plan: &Plan, waiver: Waiver) -> bool {
        let waived = plan.waived.contains(&waiver);
        if waived {
            self.note_absent(waiver.name(), format!("given up with --without: {}", waiver.cost()));
        }
        waived
    }
}
