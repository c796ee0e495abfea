//! Where the messages of gRPC and WebSockets end. A peer waits for a whole message, so none is held back.

use super::Masker;

const FINAL: u8 = 0x80;
const EXTENSIONS: u8 = 0x70;
const CONTROL: u8 = 0x08;
const MASKED: u8 = 0x80;
const MAX_CONTROL: u64 = 125;

/// Follows gRPC's messages: a flag, a length in four bytes, and that many more.
#[derive(Default)]
pub(crate) struct GrpcFrames {
    head: Vec<u8>,
    left: usize,
}

impl GrpcFrames {
    /// Reads on, and tells whether `piece` ends where a message does.
    pub(crate) fn advance(&mut self, mut piece: &[u8]) -> bool {
        loop {
            let skipped = self.left.min(piece.len());
            self.left -= skipped;
            let Some((&byte, rest)) = piece[skipped..].split_first() else {
                return self.left == 0 && self.head.is_empty();
            };
            piece = rest;
            self.head.push(byte);
            if let [_, a, b, c, d] = self.head[..] {
                self.left = u32::from_be_bytes([a, b, c, d]) as usize;
                self.head.clear();
            }
        }
    }
}

/// Covers secrets in what a WebSocket server sends, also across the frames of a message.
///
/// A message is cut into frames anew, which RFC 6455 lets an intermediary do where no extension is in use.
pub(crate) struct WebSocketFrames {
    masker: Masker,
    head: Vec<u8>,
    /// The first byte of the frame that is being read, and how much of its payload is still to come.
    frame: Option<(u8, u64)>,
    /// The opcode of the next frame to write: the message's own, and then zero to continue it.
    opcode: u8,
    control: Vec<u8>,
}

impl WebSocketFrames {
    pub(crate) fn new(masker: Masker) -> WebSocketFrames {
        WebSocketFrames { masker, head: Vec::new(), frame: None, opcode: 0, control: Vec::new() }
    }

    pub(crate) fn found(&self) -> u64 {
        self.masker.found
    }

    /// Takes the server's bytes and gives the client's. None if a frame's payload cannot be read.
    pub(crate) fn push(&mut self, mut piece: &[u8]) -> Option<Vec<u8>> {
        let mut out = Vec::new();
        loop {
            let Some((first, left)) = self.frame else {
                let Some((&byte, rest)) = piece.split_first() else { return Some(out) };
                piece = rest;
                self.read_head(byte)?;
                continue;
            };
            let (payload, rest) = piece.split_at(left.min(piece.len() as u64) as usize);
            let left = left - payload.len() as u64;
            self.pass(first, payload, left == 0, &mut out);
            (piece, self.frame) = (rest, (left > 0).then_some((first, left)));
            if left > 0 {
                return Some(out);
            }
        }
    }

    fn read_head(&mut self, byte: u8) -> Option<()> {
        self.head.push(byte);
        let (first, length) = match self.head[..] {
            [first, second] if first & EXTENSIONS != 0 || second & MASKED != 0 => return None,
            [first, length @ 0..126] => (first, length.into()),
            [first, 126, high, low] => (first, u16::from_be_bytes([high, low]).into()),
            [first, 127, a, b, c, d, e, f, g, h] => (first, u64::from_be_bytes([a, b, c, d, e, f, g, h])),
            _ => return Some(()),
        };
        if first & CONTROL == 0 {
            self.opcode |= first & !FINAL;
        } else if length > MAX_CONTROL {
            return None;
        }
        self.head.clear();
        self.frame = Some((first, length));
        Some(())
    }

    fn pass(&mut self, first: u8, payload: &[u8], ends_frame: bool, out: &mut Vec<u8>) {
        if first & CONTROL != 0 {
            self.control.extend(payload);
            if ends_frame {
                let mut payload = std::mem::take(&mut self.control);
                self.masker.found += self.masker.mask().cover(&mut payload).len() as u64;
                write_frame(first, &payload, out);
            }
            return;
        }
        let ends_message = ends_frame && first & FINAL != 0;
        let safe = self.masker.push(payload, ends_message);
        if ends_message || !safe.is_empty() {
            write_frame(std::mem::take(&mut self.opcode) | if ends_message { FINAL } else { 0 }, &safe, out);
        }
    }
}

fn write_frame(first: u8, payload: &[u8], out: &mut Vec<u8>) {
    match u16::try_from(payload.len()) {
        Ok(length @ 0..126) => out.extend([first, length as u8]),
        Ok(length) => out.extend([first, 126].into_iter().chain(length.to_be_bytes())),
        Err(_) => out.extend([first, 127].into_iter().chain((payload.len() as u64).to_be_bytes())),
    }
    out.extend(payload);
}
