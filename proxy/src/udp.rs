//! Logging the datagrams that the room's kernel refuses.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use crate::refusal::{Cause, Refusal};
use crate::room::Room;
use crate::{Kind, dns};

/// The room's own address: what is sent there has not tried to leave.
const OWN_ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);

/// Logs a packet from a raw socket.
pub(crate) fn log(room: &Room, packet: &[u8], sender: IpAddr) {
    let Some((source_port, to)) = parse(packet, sender) else { return };
    let is_our_reply = source_port == dns::PORT && room.names.is_client(to);
    if is_our_reply || to.ip() == OWN_ADDRESS {
        return;
    }
    let record = room.record(Kind::Connect, "udp", Some(&room.names.destination(to)));
    room.journal.refuse(record, &Refusal::new(Cause::Udp, "no UDP leaves a room"));
}

/// The source port and the destination.
///
/// An IPv4 packet starts with its IP header. An IPv6 one starts with the UDP header, and the room's
/// routes make its sender the address that it was sent to.
fn parse(packet: &[u8], sender: IpAddr) -> Option<(u16, SocketAddr)> {
    let (address, udp) = match sender {
        IpAddr::V4(_) => {
            let header_length = usize::from(packet.first()? & 0x0f) * 4;
            let address: [u8; 4] = *packet.get(16..)?.first_chunk()?;
            (address.into(), packet.get(header_length..)?)
        }
        IpAddr::V6(_) => (sender, packet),
    };
    let [a, b, c, d] = *udp.first_chunk()?;
    Some((u16::from_be_bytes([a, b]), SocketAddr::new(address, u16::from_be_bytes([c, d]))))
}
