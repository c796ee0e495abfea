//! Just enough netlink to send fixed requests and collect their acknowledgements.
//!
//! The netlink crates need an async runtime or a C library, and neither belongs in the room's init.

use std::io;

use rustix::net::netlink::SocketAddrNetlink;
use rustix::net::{
    AddressFamily, Protocol, RecvFlags, SendFlags, SocketFlags, SocketType, recv, sendto, socket_with,
};

const HEADER_BYTES: usize = 16;

/// Requests that go to the kernel in one datagram.
#[derive(Default)]
pub(super) struct Batch {
    bytes: Vec<u8>,
    acknowledgements: usize,
}

impl Batch {
    /// Adds a request that the kernel must acknowledge. `body` is its fixed header, then its attributes.
    pub(super) fn request(&mut self, kind: u16, flags: i32, body: &[Vec<u8>]) {
        self.marker(kind, flags | libc::NLM_F_ACK, body);
        self.acknowledgements += 1;
    }

    /// Adds a message that is answered only if it fails.
    pub(super) fn marker(&mut self, kind: u16, flags: i32, body: &[Vec<u8>]) {
        let body = body.concat();
        self.bytes.extend(((HEADER_BYTES + body.len()) as u32).to_ne_bytes());
        self.bytes.extend(kind.to_ne_bytes());
        self.bytes.extend(((flags | libc::NLM_F_REQUEST) as u16).to_ne_bytes());
        // Sequence number and port id.
        self.bytes.extend([0; 8]);
        self.bytes.extend(body);
    }

    /// Sends the batch, and returns the first error in the replies. `None` is the routing protocol.
    pub(super) fn send(self, protocol: Option<Protocol>) -> io::Result<()> {
        let socket = socket_with(AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, protocol)?;
        sendto(&socket, &self.bytes, SendFlags::empty(), &SocketAddrNetlink::new(0, 0))?;
        for _ in 0..self.acknowledgements {
            // The kernel has queued its replies by now, one in each datagram: a header, then an errno.
            let mut reply = [0; HEADER_BYTES + 4];
            recv(&socket, &mut reply, RecvFlags::DONTWAIT)?;
            let [.., a, b, c, d] = reply;
            match i32::from_ne_bytes([a, b, c, d]) {
                0 => {}
                error => return Err(io::Error::from_raw_os_error(-error)),
            }
        }
        Ok(())
    }
}

pub(super) fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    let mut bytes = [&(4 + value.len() as u16).to_ne_bytes(), &kind.to_ne_bytes(), value].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}

pub(super) fn nested(kind: u16, attributes: &[Vec<u8>]) -> Vec<u8> {
    attribute(kind | libc::NLA_F_NESTED as u16, &attributes.concat())
}

pub(super) fn text(kind: u16, value: &str) -> Vec<u8> {
    attribute(kind, &[value.as_bytes(), &[0]].concat())
}
