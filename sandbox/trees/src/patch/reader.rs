//! Reading a patch line by line.

use crate::Error;

#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    text: &'a [u8],
    position: usize,
}

impl<'a> Reader<'a> {
    pub(super) fn new(text: &'a [u8], position: usize) -> Reader<'a> {
        Reader { text, position }
    }

    pub(super) fn position(&self) -> usize {
        self.position
    }

    pub(super) fn rest(&self) -> &'a [u8] {
        self.text.get(self.position..).unwrap_or_default()
    }

    pub(super) fn is_at(&self, prefix: &str) -> bool {
        self.rest().starts_with(prefix.as_bytes())
    }

    /// The next line with its newline, if it has one. It is empty at the end.
    pub(super) fn line(&mut self) -> &'a [u8] {
        let rest = self.rest();
        let length = memchr::memchr(b'\n', rest).map_or(rest.len(), |newline| newline + 1);
        self.position += length;
        &rest[..length]
    }

    /// If the next line starts with `prefix`, takes it and returns what is between that and the newline.
    pub(super) fn field(&mut self, prefix: &str) -> Option<&'a [u8]> {
        if !self.is_at(prefix) {
            return None;
        }
        let value = self.line().get(prefix.len()..)?;
        Some(value.strip_suffix(b"\n").unwrap_or(value))
    }

    /// An error in the line that comes next.
    pub(super) fn malformed(&self, why: &'static str) -> Error {
        Error::Malformed { line: count_newlines(self.text.get(..self.position).unwrap_or_default()) + 1, why }
    }
}

pub(super) fn count_newlines(text: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', text).count()
}

pub(super) fn number(digits: &[u8], radix: u32) -> Option<usize> {
    digits.first().filter(|digit| digit.is_ascii_digit())?;
    usize::from_str_radix(str::from_utf8(digits).ok()?, radix).ok()
}

pub(super) fn split_once(text: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    memchr::memchr(separator, text).map(|at| (&text[..at], &text[at + 1..]))
}
