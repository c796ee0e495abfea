//! The code that runs in a room's monitor and init. It starts no thread.

mod advice;
mod bpf;
mod init;
mod landlock;
mod monitor;
mod netlink;
mod network;
mod privileges;
mod redirect;
mod root;
mod seccomp;
mod sources;
mod syscalls;

pub(crate) use monitor::monitor_main;

use super::message::Fault;
use crate::{Protection, Protections};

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
}
