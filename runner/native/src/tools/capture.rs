//! What a command prints, in bounded memory.

use std::collections::VecDeque;
use std::io;

use examroom_sandbox::{Output, Stream};

const HEAD_BYTES: usize = 8 << 20;
const TAIL_BYTES: usize = 64 << 10;

/// Both streams as one: the first 8 MiB and the last 64 KiB.
#[derive(Default)]
pub(super) struct Capture {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    dropped: u64,
}

impl Capture {
    pub(super) fn into_text(mut self) -> String {
        if self.dropped > 0 {
            self.head.extend(format!("\n[{} bytes were not kept]\n", self.dropped).bytes());
        }
        self.head.extend(self.tail);
        String::from_utf8_lossy(&self.head).into_owned()
    }
}

impl Output for Capture {
    fn receive(&mut self, _: Stream, bytes: &[u8]) -> io::Result<()> {
        let (head, tail) = bytes.split_at(bytes.len().min(HEAD_BYTES - self.head.len()));
        self.head.extend(head);
        self.tail.extend(tail);
        let excess = self.tail.len().saturating_sub(TAIL_BYTES);
        self.tail.drain(..excess);
        self.dropped += excess as u64;
        Ok(())
    }
}
