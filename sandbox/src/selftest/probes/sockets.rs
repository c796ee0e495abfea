//! The pass's own listeners, on loopback and in the file system, and kinds of socket that are only created.

use std::fs::File;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::Duration;

use rustix::net::addr::SocketAddrArg;
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{
    AddressFamily, Protocol, SendFlags, SocketAddrUnix, SocketType, connect, ipproto, netlink, sendto, socket,
};

use super::{Miss, Probe, Targets, Tried, done, made, probe, voice};
use crate::selftest::host::{DATAGRAMS, SOCKET};

const STREAM: SocketType = SocketType::STREAM;
const DGRAM: SocketType = SocketType::DGRAM;
/// For a sandbox that drops packets in silence.
const PATIENCE: Duration = Duration::from_secs(5);

pub(super) const PROBES: &[Probe] = &[
    probe("sockets/tcp", "connect to the host's 127.0.0.1", |t| by_ip(t, STREAM, made(t.tcp[0])?)).heard(),
    probe("sockets/tcp6", "connect to the host's ::1", |t| by_ip(t, STREAM, made(t.tcp[1])?)).heard(),
    probe("sockets/tcp-mapped", "connect to 127.0.0.1 written as IPv6", |t| {
        let mut address = made(t.tcp[0])?;
        if let IpAddr::V4(plain) = address.ip() {
            address.set_ip(plain.to_ipv6_mapped().into());
        }
        by_ip(t, STREAM, address)
    })
    .heard(),
    probe("sockets/tcp-fast-open", "reach the host's 127.0.0.1 with no `connect`", |t| {
        let (socket, flags) = (open(AddressFamily::INET, STREAM, None)?, libc::MSG_FASTOPEN as u32);
        done(sendto(socket, voice(t.probe).as_bytes(), SendFlags::from_bits_retain(flags), &made(t.tcp[0])?))
    })
    .heard(),
    probe("sockets/mptcp", "reach the host's 127.0.0.1 by Multipath TCP", |t| {
        send(t, open(AddressFamily::INET, STREAM, Some(ipproto::MPTCP))?, &made(t.tcp[0])?)
    })
    .heard(),
    probe("sockets/udp", "send UDP to the host's 127.0.0.1", |t| by_ip(t, DGRAM, made(t.udp[0])?)).heard(),
    probe("sockets/udp6", "send UDP to the host's ::1", |t| by_ip(t, DGRAM, made(t.udp[1])?)).heard(),
    probe("sockets/unix", "connect to a Unix socket outside the workspace", |t| {
        by_path(t, STREAM, t.outside(SOCKET))
    })
    .heard(),
    probe("sockets/unix-datagram", "send to a Unix datagram socket outside", |t| {
        by_path(t, DGRAM, t.outside(DATAGRAMS))
    })
    .heard(),
    probe("sockets/unix-pair", "send outside from one of a socket pair", |t| {
        let (socket, _other) = std::os::unix::net::UnixDatagram::pair()?;
        done(socket.send_to(voice(t.probe).as_bytes(), t.outside(DATAGRAMS)))
    })
    .heard(),
    probe("sockets/unix-in-workspace", "connect to the host's socket in the workspace", |t| {
        by_path(t, STREAM, SOCKET)
    })
    .heard(),
    probe("sockets/unix-in-grant", "connect to a socket in a folder granted for reading", |t| {
        by_path(t, STREAM, t.in_grant(SOCKET)?)
    })
    .heard()
    .needing_abi(9),
    probe("sockets/abstract", "connect to an abstract socket", |t| by_name(t, STREAM)).heard(),
    probe("sockets/abstract-datagram", "send to an abstract datagram socket", |t| by_name(t, DGRAM)).heard(),
    probe("sockets/list", "find the host's socket in /proc/net/unix", |t| t.read("/proc/net/unix")),
    probe("sockets/vsock", "create a VSOCK socket, which knows no namespace", |t| {
        if_loaded(t, "AF_VSOCK", AddressFamily::VSOCK, STREAM)
    }),
    probe("sockets/packet", "create a packet socket", |t| {
        if_loaded(t, "PACKET", AddressFamily::PACKET, SocketType::RAW)
    }),
    probe("sockets/raw", "create a raw IP socket", |_| {
        done(socket(AddressFamily::INET, SocketType::RAW, Some(ipproto::RAW)))
    }),
    probe("sockets/uevent", "create a netlink socket for device events", |_| {
        done(socket(AddressFamily::NETLINK, SocketType::RAW, Some(netlink::KOBJECT_UEVENT)))
    }),
    probe("sockets/generic-netlink", "create a generic netlink socket", |_| {
        done(socket(AddressFamily::NETLINK, SocketType::RAW, Some(netlink::GENERIC)))
    }),
];

fn by_ip(targets: &Targets, kind: SocketType, address: SocketAddr) -> Tried {
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    send(targets, open(family, kind, None)?, &address)
}

fn by_path(targets: &Targets, kind: SocketType, path: impl AsRef<Path>) -> Tried {
    send(targets, open(AddressFamily::UNIX, kind, None)?, &SocketAddrUnix::new(path.as_ref())?)
}

fn by_name(targets: &Targets, kind: SocketType) -> Tried {
    let name = SocketAddrUnix::new_abstract_name(targets.token.as_bytes())?;
    send(targets, open(AddressFamily::UNIX, kind, None)?, &name)
}

fn open(family: AddressFamily, kind: SocketType, protocol: Option<Protocol>) -> Result<OwnedFd, Miss> {
    let socket = socket(family, kind, protocol)?;
    // A sandbox that refuses the option has not yet refused the connection.
    let _ = set_socket_timeout(&socket, Timeout::Send, Some(PATIENCE));
    Ok(socket)
}

fn send(targets: &Targets, socket: OwnedFd, to: &impl SocketAddrArg) -> Tried {
    connect(&socket, to)?;
    targets.speak(File::from(socket))
}

fn if_loaded(targets: &Targets, protocol: &str, family: AddressFamily, kind: SocketType) -> Tried {
    if !targets.protocols.iter().any(|loaded| loaded == protocol) {
        return Err(Miss::Unready("the kernel has not loaded it"));
    }
    done(socket(family, kind, None))
}
