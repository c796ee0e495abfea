//! Logging the datagrams that the room's kernel refuses.

use std::io::{self, IoSliceMut};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsRawFd, OwnedFd};

use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg};

use crate::refusal::{Cause, Refusal};
use crate::room::Room;
use crate::{Kind, Record, dns};

/// The room's own address: what is sent there has not tried to leave.
const OWN_ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);

/// Reads a packet, and gives its length and, for IPv6, where it was going.
pub(crate) fn receive(tap: &OwnedFd, packet: &mut [u8]) -> io::Result<(usize, Option<Ipv6Addr>)> {
    let (mut packet, mut control) = ([IoSliceMut::new(packet)], nix::cmsg_space!(nix::libc::in6_pktinfo));
    let message = recvmsg::<()>(tap.as_raw_fd(), &mut packet, Some(&mut control), MsgFlags::empty())?;
    let destination = message.cmsgs()?.find_map(|control| match control {
        ControlMessageOwned::Ipv6PacketInfo(info) => Some(info.ipi6_addr.s6_addr.into()),
        _ => None,
    });
    Ok((message.bytes, destination))
}

/// Logs a packet from a raw socket.
pub(crate) fn log(room: &Room, packet: &[u8], ipv6_destination: Option<Ipv6Addr>) {
    let Some((source_port, to)) = parse(packet, ipv6_destination) else { return };
    let is_our_reply = source_port == dns::PORT && room.names.is_client(to);
    if is_our_reply || to.ip() == OWN_ADDRESS {
        return;
    }
    let record = room.record(Kind::Connect, "udp", Some(&room.names.destination(to)));
    let record = Record { process: room.sender(source_port, &|other| other == to), ..record };
    room.journal.refuse(record, &Refusal::new(Cause::Udp, "no UDP leaves a room"));
}

/// The source port and the destination.
///
/// An IPv4 packet starts with its IP header. An IPv6 one starts with the UDP header.
fn parse(packet: &[u8], ipv6_destination: Option<Ipv6Addr>) -> Option<(u16, SocketAddr)> {
    let (address, udp) = match ipv6_destination {
        None => {
            let header_length = usize::from(packet.first()? & 0x0f) * 4;
            let address: [u8; 4] = *packet.get(16..)?.first_chunk()?;
            (address.into(), packet.get(header_length..)?)
        }
        Some(address) => (address.into(), packet),
    };
    let [a, b, c, d] = *udp.first_chunk()?;
    Some((u16::from_be_bytes([a, b]), SocketAddr::new(address, u16::from_be_bytes([c, d]))))
}
