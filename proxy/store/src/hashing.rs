//! A stream that is counted and hashed as it passes.

use std::io::{self, BufReader, Read, Write};

use sha2::{Digest, Sha256};

pub(crate) const BUFFER: usize = 64 * 1024;

pub(crate) struct Hashing<T> {
    inner: T,
    bytes: u64,
    hash: Sha256,
}

impl<T> Hashing<T> {
    pub(crate) fn new(inner: T) -> Self {
        Self { inner, bytes: 0, hash: Sha256::new() }
    }

    /// The length and the hash so far.
    pub(crate) fn measure(&self) -> (u64, [u8; 32]) {
        (self.bytes, self.hash.clone().finalize().into())
    }

    fn count(&mut self, passed: &[u8]) -> usize {
        self.bytes += passed.len() as u64;
        self.hash.update(passed);
        passed.len()
    }
}

impl<R: Read> Read for Hashing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.inner.read(buffer)?;
        Ok(self.count(&buffer[..read]))
    }
}

impl<W: Write> Write for Hashing<W> {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        let written = self.inner.write(buffer)?;
        Ok(self.count(&buffer[..written]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

/// Copies a stream, and returns its length and hash.
pub(crate) fn copy(from: impl Read, to: impl Write) -> io::Result<(u64, [u8; 32])> {
    let mut to = Hashing::new(to);
    io::copy(&mut BufReader::with_capacity(BUFFER, from), &mut to)?;
    Ok(to.measure())
}
