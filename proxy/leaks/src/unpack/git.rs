//! What git wraps a pack in, and its deltas. See gitprotocol-pack(5) and gitformat-pack(5).

use std::io::{self, BufRead, BufReader, ErrorKind, Read};

const PACK_BAND: u8 = 1;

/// The pack in a reply to a fetch, or the archive in one to `git archive --remote`.
pub(super) struct SideBand<'a> {
    reply: &'a mut dyn Read,
    packet: io::Cursor<Vec<u8>>,
    state: State,
}

#[derive(PartialEq)]
enum State {
    BeforePack,
    InPackets,
    /// The client asked for no side band, so the pack follows the last packet as it is.
    Bare,
}

impl<'a> SideBand<'a> {
    pub(super) fn new(reply: &'a mut dyn Read) -> Self {
        Self { reply, packet: io::Cursor::default(), state: State::BeforePack }
    }

    /// False at the end of the reply.
    fn next_packet(&mut self) -> io::Result<bool> {
        let mut packet = Vec::new();
        if self.reply.take(4).read_to_end(&mut packet)? == 0 {
            return Ok(false);
        }
        if packet == b"PACK" {
            (self.packet, self.state) = (io::Cursor::new(packet), State::Bare);
            return Ok(true);
        }
        let length = str::from_utf8(&packet).ok().and_then(|digits| u16::from_str_radix(digits, 16).ok());
        packet.resize(length.ok_or(ErrorKind::InvalidData)?.saturating_sub(4).into(), 0);
        self.reply.read_exact(&mut packet)?;
        if packet.starts_with(&[PACK_BAND, b'P']) || packet == b"ACK\n" {
            self.state = State::InPackets;
        }
        if self.state == State::InPackets && packet.first() == Some(&PACK_BAND) {
            self.packet = io::Cursor::new(packet);
            self.packet.set_position(1);
        }
        Ok(true)
    }
}

impl Read for SideBand<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.packet.fill_buf()?.is_empty() {
            if self.state == State::Bare {
                return self.reply.read(buffer);
            }
            if !self.next_packet()? {
                break;
            }
        }
        self.packet.read(buffer)
    }
}

/// A bundle lists its refs, up to an empty line.
pub(super) fn after_bundle_header(bundle: &mut dyn Read) -> io::Result<impl Read> {
    let mut bundle = BufReader::new(bundle);
    while bundle.skip_until(b'\n')? > 1 {}
    Ok(bundle)
}

/// The length of the object that `delta` makes.
pub(super) fn patched_length(mut delta: &[u8]) -> io::Result<u64> {
    size(&mut delta).and_then(|_| size(&mut delta))
}

pub(super) fn apply_delta(base: &[u8], mut delta: &[u8]) -> io::Result<Vec<u8>> {
    let length = size(&mut delta).and_then(|_| size(&mut delta))? as usize;
    let mut object = Vec::with_capacity(length);
    while let Ok(order) = byte(&mut delta) {
        let piece = if order & 0x80 == 0 {
            delta.split_off(..order.into())
        } else {
            // Each of the order's low bits says whether one byte of the offset or the count follows.
            let mut fields = [0; 8];
            for bit in (0..7).filter(|bit| order >> bit & 1 == 1) {
                fields[bit] = byte(&mut delta)?;
            }
            let fields = u64::from_le_bytes(fields);
            let (offset, count) = (fields as u32 as usize, (fields >> 32) as usize);
            base.get(offset..offset + if count == 0 { 0x10000 } else { count })
        };
        object.extend(
            piece.filter(|piece| object.len() + piece.len() <= length).ok_or(ErrorKind::InvalidData)?,
        );
    }
    Ok(object)
}

pub(super) fn byte(reader: &mut impl Read) -> io::Result<u8> {
    let mut byte = [0];
    reader.read_exact(&mut byte).map(|()| byte[0])
}

/// Seven bits a byte, the lowest first.
pub(super) fn size(reader: &mut impl Read) -> io::Result<u64> {
    let mut size = 0;
    for shift in (0..63).step_by(7) {
        let byte = byte(reader)?;
        size |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Ok(size);
        }
    }
    Err(ErrorKind::InvalidData.into())
}

/// How far back in the pack a delta's base starts.
pub(super) fn distance(reader: &mut impl Read) -> io::Result<u64> {
    let mut distance = 0;
    for _ in 0..8 {
        let byte = byte(reader)?;
        distance |= u64::from(byte & 0x7f);
        if byte & 0x80 == 0 {
            return Ok(distance);
        }
        distance = (distance + 1) << 7;
    }
    Err(ErrorKind::InvalidData.into())
}
