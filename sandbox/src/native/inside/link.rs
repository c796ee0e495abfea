//! The network of a room with a kernel of its own, which sends packets and not calls: one link, whose far end
//! is in a namespace where every address leads to the capture sockets.

use std::fs::File;
use std::io;
use std::net::Ipv4Addr;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use libc::{AF_INET, NLM_F_CREATE};
use rustix::thread::{LinkNameSpaceType, UnshareFlags, move_into_link_name_space};

use super::netlink::{Batch, attribute, nested, text};
use super::network::{self, uncaptured};
use super::{Checks, redirect};
use crate::Waiver;
use crate::native::message::{Fault, Handle, Step};
use crate::native::plan::Plan;
use crate::native::{NAME_SERVER, ROOM_ADDRESS};
use crate::sys::{self, SingleThreaded};

/// The index of either end, clear of the tunnels that a namespace may start with.
const INDEX: [u8; 4] = 100u32.to_ne_bytes();
/// Just the two ends.
const PREFIX_BITS: u8 = 30;
const VETH_INFO_PEER: u16 = 1;

/// The sockets keep the far namespace alive.
pub(super) fn set_up(
    alone: SingleThreaded,
    plan: &Plan,
    checks: &mut Checks,
) -> Result<Vec<(Handle, OwnedFd)>, Fault> {
    const STEP: &str = "make the room's link";
    if checks.waives(plan, Waiver::Capture) {
        return Ok(Vec::new());
    }
    let near = File::open("/proc/self/ns/net").step(STEP)?;
    sys::unshare(alone, UnshareFlags::NEWNET).and_then(|()| make_far_end(&near)).step(STEP)?;
    redirect::install(libc::NF_INET_PRE_ROUTING).map_err(uncaptured)?;
    // A redirect leads to the address of the link that the packet came by.
    let (listener, dns) = network::listen(NAME_SERVER.into()).step("open the capture port")?;
    let tap = network::tap_ipv4().step("watch UDP")?;
    move_into_link_name_space(near.as_fd(), Some(LinkNameSpaceType::Network)).step(STEP)?;
    make_near_end().step(STEP)?;
    let captured = network::is_captured(&listener).map_err(uncaptured)?;
    checks.confirm("capture", captured, "one link; a connection over it arrived at the proxy's socket")?;
    Ok(vec![(Handle::Tcp, listener.into()), (Handle::Dns, dns.into()), (Handle::UdpTap, tap)])
}

fn make_far_end(near: &File) -> io::Result<()> {
    let peer = [
        link(0),
        text(libc::IFLA_IFNAME, "eth0"),
        attribute(libc::IFLA_NET_NS_FD, &near.as_raw_fd().to_ne_bytes()),
    ];
    let veth = [
        text(libc::IFLA_INFO_KIND, "veth"),
        nested(libc::IFLA_INFO_DATA, &[attribute(VETH_INFO_PEER, &peer.concat())]),
    ];
    let mut batch = Batch::default();
    batch.request(
        libc::RTM_NEWLINK,
        NLM_F_CREATE,
        &[link(0), text(libc::IFLA_IFNAME, "room"), nested(libc::IFLA_LINKINFO, &veth)],
    );
    raise(&mut batch, NAME_SERVER);
    network::raise_loopback(&mut batch);
    batch.request(libc::RTM_NEWROUTE, NLM_F_CREATE, &[network::everything_is_local(AF_INET)]);
    batch.send(None)
}

fn make_near_end() -> io::Result<()> {
    let mut batch = Batch::default();
    raise(&mut batch, ROOM_ADDRESS);
    // struct rtmsg, as in `ip route add default via`.
    let route = [
        AF_INET as u8,
        0,
        0,
        0,
        libc::RT_TABLE_MAIN,
        libc::RTPROT_STATIC,
        libc::RT_SCOPE_UNIVERSE,
        libc::RTN_UNICAST,
    ];
    let route = [[&route[..], &[0; 4]].concat(), attribute(libc::RTA_GATEWAY, &NAME_SERVER.octets())];
    batch.request(libc::RTM_NEWROUTE, NLM_F_CREATE, &route);
    batch.send(None)
}

fn raise(batch: &mut Batch, address: Ipv4Addr) {
    batch.request(libc::RTM_NEWLINK, 0, &[link(libc::IFF_UP)]);
    let header = [[AF_INET as u8, PREFIX_BITS, 0, libc::RT_SCOPE_UNIVERSE], INDEX].concat();
    batch.request(libc::RTM_NEWADDR, NLM_F_CREATE, &[header, attribute(libc::IFA_LOCAL, &address.octets())]);
}

/// struct ifinfomsg, with `flags` to set.
fn link(flags: i32) -> Vec<u8> {
    [[0; 4], INDEX, flags.to_ne_bytes(), flags.to_ne_bytes()].concat()
}
