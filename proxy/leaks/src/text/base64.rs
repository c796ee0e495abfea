//! Finds and decodes long runs of base64, in which forges' APIs return a file.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

/// A shorter run holds too little to match.
const MIN_RUN: usize = 100;

#[derive(Default)]
pub(crate) struct Base64 {
    /// Digits of the current run that are not decoded yet.
    digits: Vec<u8>,
    is_long: bool,
    after_backslash: bool,
    decoded: Vec<u8>,
}

impl Base64 {
    /// What the runs in this piece of a text decode to.
    pub(crate) fn feed(&mut self, mut text: &[u8]) -> &[u8] {
        self.decoded.clear();
        loop {
            let length = text.iter().position(|byte| !is_in_run(*byte)).unwrap_or(text.len());
            self.extend(&text[..length]);
            if length == text.len() {
                return &self.decoded;
            }
            self.reset();
            text = next_run(&text[length + 1..]);
        }
    }

    pub(crate) fn reset(&mut self) {
        self.digits.clear();
        (self.is_long, self.after_backslash) = (false, false);
    }

    fn extend(&mut self, run: &[u8]) {
        for &byte in run {
            let is_line_end =
                matches!((self.after_backslash, byte), (_, b'\r' | b'\n') | (true, b'r' | b'n'));
            self.after_backslash = byte == b'\\';
            if !is_line_end && !self.after_backslash {
                self.digits.push(byte);
            }
        }
        self.is_long |= self.digits.len() >= MIN_RUN;
        if self.is_long {
            let whole = self.digits.len() / 4 * 4;
            // Whole groups of its own digits always decode.
            let _ = STANDARD_NO_PAD.decode_vec(&self.digits[..whole], &mut self.decoded);
            self.digits.drain(..whole);
        }
    }
}

/// Skips to where a long run may start. Looking from the far end, it reads few bytes of ordinary text.
fn next_run(mut text: &[u8]) -> &[u8] {
    while let Some(other) = text[..MIN_RUN.min(text.len())].iter().rposition(|byte| !is_in_run(*byte)) {
        text = &text[other + 1..];
    }
    text
}

fn is_in_run(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'\\' | b'\r' | b'\n')
}
