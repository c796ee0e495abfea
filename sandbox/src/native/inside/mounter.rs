//! Mounts an overlay just as a room's monitor would, and hands it over.

use std::os::fd::OwnedFd;

use rustix::thread::UnshareFlags;

use super::monitor::map_user;
use super::sources::open_overlay;
use crate::native::channel::Channel;
use crate::native::message::{Fault, Step};
use crate::native::overlay::Request;
use crate::sys::{self, SingleThreaded};

/// The mounter's whole life. Standard input is the channel.
pub(crate) fn mounter_main(alone: SingleThreaded) -> ! {
    let Ok(socket) = rustix::stdio::stdin().try_clone_to_owned() else { sys::exit(1) };
    let channel = Channel::new(socket.into());
    let Ok(Some((request, _))) = channel.receive() else { sys::exit(1) };
    let sent = match mount(alone, &request) {
        Ok(root) => channel.send(&Ok::<_, Fault>(()), &[root]),
        Err(fault) => channel.send(&Err::<(), _>(fault), &[]),
    };
    sys::exit(sent.is_err().into())
}

fn mount(alone: SingleThreaded, request: &Request) -> Result<OwnedFd, Fault> {
    if !request.identity.switched {
        sys::unshare(alone, UnshareFlags::NEWUSER | UnshareFlags::NEWNS).step("create namespaces")?;
        map_user(request.identity)?;
    }
    open_overlay(alone, request.identity, &request.staging, &request.layers).step("mount an overlay")
}
