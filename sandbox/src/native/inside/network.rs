//! A network in which every address is local and leads to the capture sockets.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddrV4, TcpListener, TcpStream, UdpSocket};
use std::os::fd::{AsFd, OwnedFd};

use libc::{AF_INET, AF_INET6, NLM_F_CREATE};
use rustix::fs::{Mode, OFlags, openat};
use rustix::net::{AddressFamily, SocketFlags, SocketType, ipproto, socket_with, sockopt};
use rustix::thread::{LinkNameSpaceType, UnshareFlags, move_into_link_name_space};

use super::bpf::{answer, if_equal, load_byte, load_word};
use super::netlink::{Batch, attribute};
use super::proc::Proc;
use super::{Checks, advice, redirect};
use crate::Waiver;
use crate::native::channel::Channel;
use crate::native::message::{Fault, Handle, Made, Step};
use crate::native::plan::Plan;
use crate::native::{CAPTURE_PORT, NAME_SERVER, ROOM_ADDRESS};
use crate::sys::{self, SingleThreaded};

/// Loopback is the first interface of every namespace.
const LOOPBACK: [u8; 4] = 1u32.to_ne_bytes();
/// A tap keeps this much of a datagram: its headers.
const TAP_BYTES: u32 = 128;

/// Moves the monitor into a new network, and hands that to init. `own` is the monitor's `/proc/self/ns`.
pub(super) fn make(alone: SingleThreaded, plan: &Plan, own: &OwnedFd, init: &Channel) {
    let (mut checks, mut descriptors) = (Checks::default(), Vec::new());
    let entered = sys::unshare(alone, UnshareFlags::NEWNET).map_err(|cause| {
        Fault::new("create namespaces", &cause).fix(advice::namespaces(cause.raw_os_error()))
    });
    let made: Made = entered.and_then(|()| set_up(plan, &mut checks)).and_then(|sockets| {
        let handles;
        (handles, descriptors) = sockets.into_iter().unzip();
        descriptors.push(openat(own, "net", OFlags::CLOEXEC, Mode::empty()).step("open the room's network")?);
        Ok((checks.0, handles))
    });
    // If init has failed, it has said why.
    let _ = init.send(&made, &descriptors);
}

/// Moves init into the monitor's network. Returns the sockets that examroom serves.
pub(super) fn join(
    monitor: Channel,
    proc: &Proc,
    checks: &mut Checks,
) -> Result<Vec<(Handle, OwnedFd)>, Fault> {
    const STEP: &str = "join the room's network";
    let (made, mut descriptors) =
        monitor.receive::<Made>().step(STEP)?.ok_or("the monitor ended").step(STEP)?;
    let (protections, handles) = made?;
    let namespace = descriptors.pop().filter(|_| descriptors.len() == handles.len());
    let namespace = namespace.ok_or("there are too few descriptors; raise `ulimit -n`").step(STEP)?;
    move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network)).step(STEP)?;
    proc.set("net/ipv4/ip_unprivileged_port_start", "0")?;
    checks.0.extend(protections);
    Ok(handles.into_iter().zip(descriptors).collect())
}

pub(super) fn set_up(plan: &Plan, checks: &mut Checks) -> Result<Vec<(Handle, OwnedFd)>, Fault> {
    let captures = !checks.waives(plan, Waiver::Capture);
    route_ipv4(captures).step("set up the room's addresses")?;
    let mut sockets = if captures { capture(checks)? } else { Vec::new() };
    for &(room, host) in &plan.host_ports {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, room))
            .step(format_args!("open port {room} in the room"))?;
        let listeners = [listener].into_iter().chain(TcpListener::bind((Ipv6Addr::LOCALHOST, room)));
        sockets.extend(listeners.map(|listener| (Handle::HostPort(host), listener.into())));
    }
    Ok(sockets)
}

fn capture(checks: &mut Checks) -> Result<Vec<(Handle, OwnedFd)>, Fault> {
    redirect::install(libc::NF_INET_LOCAL_OUT).map_err(uncaptured)?;

    let (listener, dns) = listen(Ipv4Addr::LOCALHOST.into()).step("open the capture port")?;
    let captured = is_captured(&listener).map_err(uncaptured)?;
    let mut sockets = vec![(Handle::Tcp, listener.into()), (Handle::Dns, dns.into())];
    sockets.push((Handle::UdpTap, tap_ipv4().step("watch UDP")?));
    // On a host with IPv6 switched off, the room has none either.
    if let Ok((listener, dns)) = listen(Ipv6Addr::LOCALHOST.into()) {
        route_ipv6().step("set up the room's IPv6 route")?;
        sockets.extend([(Handle::Tcp, listener.into()), (Handle::Dns, dns.into())]);
        sockets.push((Handle::UdpTap, tap_ipv6().step("watch UDP")?));
    }
    checks.confirm(
        "capture",
        captured,
        "no link; a connection to another address arrived at the proxy's socket",
    )?;
    Ok(sockets)
}

pub(super) fn uncaptured(cause: io::Error) -> Fault {
    Fault::new("capture the network", cause).fix(advice::NFTABLES).unless(Waiver::Capture)
}

pub(super) fn raise_loopback(batch: &mut Batch) {
    // struct ifinfomsg: family and type, index, flags, the flags to change.
    let up = (libc::IFF_UP as u32).to_ne_bytes();
    batch.request(libc::RTM_NEWLINK, 0, &[[[0; 4], LOOPBACK, up, up].concat()]);
}

fn route_ipv4(captures: bool) -> io::Result<()> {
    let mut batch = Batch::default();
    raise_loopback(&mut batch);
    // With loopback's address alone, getaddrinfo(AI_ADDRCONFIG) finds no IPv4.
    // struct ifaddrmsg: family, prefix length, flags, scope, index.
    let address = [[AF_INET as u8, 32, 0, libc::RT_SCOPE_UNIVERSE], LOOPBACK].concat();
    batch.request(
        libc::RTM_NEWADDR,
        NLM_F_CREATE,
        &[address, attribute(libc::IFA_LOCAL, &ROOM_ADDRESS.octets())],
    );
    let source = attribute(libc::RTA_PREFSRC, &ROOM_ADDRESS.octets());
    if captures {
        batch.request(libc::RTM_NEWROUTE, NLM_F_CREATE, &[everything_is_local(AF_INET), source]);
    }
    batch.send(None)
}

fn route_ipv6() -> io::Result<()> {
    let mut batch = Batch::default();
    batch.request(libc::RTM_NEWROUTE, NLM_F_CREATE, &[everything_is_local(AF_INET6)]);
    batch.send(None)
}

/// `ip route add local default dev lo table main`. The kernel's own local table stays as it is, so
/// programs still cannot bind to addresses that the room does not have.
pub(super) fn everything_is_local(family: i32) -> Vec<u8> {
    // struct rtmsg: family, two prefix lengths, TOS, table, protocol, scope, type, flags.
    let route = [
        family as u8,
        0,
        0,
        0,
        libc::RT_TABLE_MAIN,
        libc::RTPROT_STATIC,
        libc::RT_SCOPE_HOST,
        libc::RTN_LOCAL,
    ];
    [&route[..], &[0; 4], &attribute(libc::RTA_OIF, &LOOPBACK)].concat()
}

pub(super) fn listen(address: IpAddr) -> io::Result<(TcpListener, UdpSocket)> {
    let listener = TcpListener::bind((address, CAPTURE_PORT))?;
    rustix::net::listen(&listener, libc::SOMAXCONN)?;
    Ok((listener, UdpSocket::bind((address, CAPTURE_PORT))?))
}

pub(super) fn is_captured(listener: &TcpListener) -> io::Result<bool> {
    let elsewhere = SocketAddrV4::new(NAME_SERVER, 9);
    let _client = TcpStream::connect(elsewhere)?;
    Ok(sockopt::ip_original_dst(listener.accept()?.0)? == elsewhere)
}

pub(super) fn tap_ipv4() -> io::Result<OwnedFd> {
    let socket = socket_with(AddressFamily::INET, SocketType::RAW, SocketFlags::CLOEXEC, Some(ipproto::UDP))?;
    let destination = 16;
    let not_own = [
        load_byte(destination),
        if_equal(127, 3, 0),
        load_word(destination),
        if_equal(ROOM_ADDRESS.into(), 1, 0),
        answer(TAP_BYTES),
        answer(0),
    ];
    sys::filter_socket(socket.as_fd(), &not_own).map(|()| socket)
}

fn tap_ipv6() -> io::Result<OwnedFd> {
    let socket =
        socket_with(AddressFamily::INET6, SocketType::RAW, SocketFlags::CLOEXEC, Some(ipproto::UDP))?;
    let word = |index: i32| load_word((libc::SKF_NET_OFF + 24 + 4 * index) as u32);
    let not_loopback = [
        word(0),
        if_equal(0, 0, 7),
        word(1),
        if_equal(0, 0, 5),
        word(2),
        if_equal(0, 0, 3),
        word(3),
        if_equal(1, 0, 1),
        answer(0),
        answer(TAP_BYTES),
    ];
    sys::filter_socket(socket.as_fd(), &not_loopback)?;
    sys::report_ipv6_destination(socket.as_fd()).map(|()| socket)
}
