//! Mounts just as a room's monitor would: an overlay to hand over, or grants in a container.

use std::os::fd::{AsFd, OwnedFd};

use rustix::thread::UnshareFlags;

use super::monitor::map_user;
use super::sources::{graft, open_overlay};
use crate::native::channel::Channel;
use crate::native::message::{Fault, Step};
use crate::native::overlay::{Errand, Request};
use crate::sys::{self, SingleThreaded};

/// The mounter's whole life. Standard input is the channel.
pub(crate) fn mounter_main(alone: SingleThreaded) -> ! {
    let Ok(socket) = rustix::stdio::stdin().try_clone_to_owned() else { sys::exit(1) };
    let channel = Channel::new(socket.into());
    let Ok(Some((request, attached))) = channel.receive() else { sys::exit(1) };
    let sent = match mount(alone, &request, &attached) {
        Ok(root) => channel.send(&Ok::<_, Fault>(()), root.as_slice()),
        Err(fault) => channel.send(&Err::<(), _>(fault), &[]),
    };
    sys::exit(sent.is_err().into())
}

fn mount(alone: SingleThreaded, request: &Request, attached: &[OwnedFd]) -> Result<Option<OwnedFd>, Fault> {
    let Request { errand, identity, staging } = request;
    match errand {
        Errand::Graft(binds) => {
            let namespace = attached.first().ok_or("no namespace was given").step("enter the container")?;
            graft(alone, *identity, staging, binds, namespace.as_fd()).map(|()| None)
        }
        Errand::Mount(layers) => {
            if !identity.switched {
                sys::unshare(alone, UnshareFlags::NEWUSER | UnshareFlags::NEWNS).step("create namespaces")?;
                map_user(*identity)?;
            }
            open_overlay(alone, *identity, staging, layers).map(Some).step("mount an overlay")
        }
    }
}
