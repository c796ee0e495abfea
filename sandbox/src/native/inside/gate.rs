//! The only process of a gate: the container whose network a room joins.

use std::fs::File;
use std::os::fd::OwnedFd;

use super::guest::call_examroom;
use super::monitor::make_socket;
use super::{Checks, link, network, privileges};
use crate::native::ENTRANCE;
use crate::native::message::{Fault, Handle, Made, Step};
use crate::native::plan::Plan;
use crate::sys::{self, SingleThreaded};

/// The gate's whole life, which ends when examroom closes the channel.
pub(crate) fn gate_main(alone: SingleThreaded) -> ! {
    let (channel, plan, _) = call_examroom(alone);
    let (mut checks, mut descriptors) = (Checks::default(), Vec::new());
    let made: Made = open(alone, &plan, &mut checks).and_then(|sockets| {
        let handles;
        (handles, descriptors) = sockets.into_iter().unzip();
        descriptors.push(File::open(ENTRANCE).step("open the gate's folder")?.into());
        Ok((checks.0, handles))
    });
    if channel.send(&made, &descriptors).is_ok() {
        drop(descriptors);
        while make_socket(&channel) {}
    }
    sys::exit(0)
}

fn open(alone: SingleThreaded, plan: &Plan, checks: &mut Checks) -> Result<Vec<(Handle, OwnedFd)>, Fault> {
    let sockets = match plan.in_engine().has_own_kernel {
        true => link::set_up(alone, plan, checks)?,
        false => network::set_up(plan, checks)?,
    };
    privileges::drop_capabilities().step("drop the gate's capabilities")?;
    Ok(sockets)
}
