//! Reading a stream that may be compressed, endless or cut short.

use std::cell::Cell;
use std::io::{self, BufReader, Cursor, Read, Seek, SeekFrom};
use std::sync::atomic::AtomicBool;

use tar::{Entries, Entry};

use super::{heed, within};
use crate::Error;

const BUFFER: usize = 128 << 10;
/// The tar reader holds an entry's long names, attributes and map of holes in memory.
const MAX_HEADERS: u64 = 1 << 20;
const MAX_WINDOW_KIB: u32 = 129 << 10;
const GZIP: &[u8] = b"\x1f\x8b\x08";
const ZSTD: &[u8] = b"\x28\xb5\x2f\xfd";
const XZ: &[u8] = b"\xfd7zXZ\0";
const BZIP2: &[u8] = b"BZh";

/// Watches the reading of a tar.
#[derive(Default)]
pub(crate) struct Meter {
    is_in_headers: Cell<bool>,
    header_bytes: Cell<u64>,
    has_ended: Cell<bool>,
}

pub(crate) struct Metered<'a, R> {
    inner: R,
    meter: &'a Meter,
}

impl Meter {
    pub(crate) fn watch<R>(&self, inner: R) -> Metered<'_, R> {
        Metered { inner, meter: self }
    }

    /// The next entry. Unless the stream can seek, the one before must have been read to its end.
    pub(crate) fn next<'a, R: Read>(
        &self,
        entries: &mut Entries<'a, R>,
    ) -> Result<Option<Entry<'a, R>>, Error> {
        self.header_bytes.set(0);
        self.is_in_headers.set(true);
        let next = entries.next().transpose();
        self.is_in_headers.set(false);
        next.map_err(Error::reading)
    }

    /// What it took to get the last entry.
    pub(super) fn header_bytes(&self) -> u64 {
        self.header_bytes.get()
    }

    /// Whether the entries stopped at a tar's end mark, rather than at the end of the stream.
    pub(crate) fn saw_end_mark(&self) -> bool {
        !self.has_ended.get()
    }
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        if length == 0 && !buffer.is_empty() {
            self.meter.has_ended.set(true);
        }
        if self.meter.is_in_headers.get() {
            self.meter.header_bytes.update(|bytes| bytes + length as u64);
            within("bytes in an entry's headers", self.meter.header_bytes(), MAX_HEADERS)
                .map_err(io::Error::other)?;
        }
        Ok(length)
    }
}

impl<R: Seek> Seek for Metered<'_, R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.inner.seek(to)
    }
}

pub(crate) fn is_compressed(start: &[u8]) -> bool {
    [GZIP, ZSTD, XZ, BZIP2].iter().any(|magic| start.starts_with(magic))
}

/// Goes by the first bytes, since media types and file names are often wrong.
pub(crate) fn decompress<'a>(mut stream: impl Read + 'a) -> Result<impl Read + 'a, Error> {
    let mut start = Vec::new();
    stream.by_ref().take(XZ.len() as u64).read_to_end(&mut start).map_err(Error::reading)?;
    let whole = BufReader::with_capacity(BUFFER, Cursor::new(start.clone()).chain(stream));
    let plain: Box<dyn Read + 'a> = match start {
        _ if start.starts_with(GZIP) => Box::new(flate2::bufread::MultiGzDecoder::new(whole)),
        _ if start.starts_with(ZSTD) => Box::new(zstd::Decoder::with_buffer(whole).map_err(Error::reading)?),
        _ if start.starts_with(XZ) => {
            Box::new(lzma_rust2::XzReader::new_mem_limit(whole, true, MAX_WINDOW_KIB))
        }
        _ if start.starts_with(BZIP2) => Box::new(bzip2::bufread::MultiBzDecoder::new(whole)),
        _ => Box::new(whole),
    };
    Ok(BufReader::with_capacity(BUFFER, plain))
}

/// Hands all of `from` to `take`, and returns its length.
pub(crate) fn copy(
    from: &mut dyn Read,
    interrupt: &AtomicBool,
    take: &mut dyn FnMut(&[u8]) -> Result<(), Error>,
) -> Result<u64, Error> {
    let (mut buffer, mut total) = ([0; 64 << 10], 0);
    loop {
        heed(interrupt)?;
        match from.read(&mut buffer) {
            Ok(0) => return Ok(total),
            Ok(length) => {
                take(&buffer[..length])?;
                total += length as u64;
            }
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
            Err(cause) => return Err(Error::reading(cause)),
        }
    }
}
