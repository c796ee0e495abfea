//! Takes an object apart, a layer at a time, and shows each file in it to a [`Watch`].
//!
//! Everything streams, apart from scripts, zip archives and git packs, which go through a temporary file.

mod archives;
mod budget;
mod format;
mod git;
mod pack;

use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};

use tempfile::SpooledTempFile;

use self::budget::Budget;
use self::format::Format;
use crate::{Finding, Hit, Scanner, Unread, Watch};

/// Layers of archives and of compression. A `.tar.gz` is two.
const MAX_DEPTH: usize = 12;
/// The decoders of xz and zstd keep a window of up to this size, so few may be open at once.
const WINDOW_LOG: u32 = 27;
const MAX_WINDOWS: usize = 2;
const BUFFER: usize = 64 << 10;
const MAX_NAME: usize = 300;

/// The outermost compression of a download.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Coding {
    /// None, or one that shows in the first bytes, as gzip and zstd do.
    Evident,
    /// HTTP's `deflate`, with or without zlib's header.
    Deflate,
    /// HTTP's `br`.
    Brotli,
}

pub(crate) struct Unpacker<'a> {
    scanner: &'a Scanner,
    watch: Box<Watch>,
    buffer: Vec<u8>,
    budget: Budget,
    /// The formats of the layers that are open.
    layers: Vec<Format>,
    /// The names of the members that are open.
    trail: Vec<String>,
    /// The first thing that was passed over.
    unread: Option<Unread>,
}

/// Why an object was not read to its end.
enum Stop {
    Hit(Hit),
    Unread(Unread),
    /// A temporary file could not be written.
    Host(io::Error),
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        // zstd's errors differ only in their text.
        let is_large =
            error.kind() == io::ErrorKind::OutOfMemory || error.to_string().contains("much memory");
        Self::Unread(if is_large { Unread::TooLarge } else { Unread::Damaged })
    }
}

impl<'a> Unpacker<'a> {
    pub(crate) fn new(scanner: &'a Scanner) -> Self {
        let (watch, buffer, budget) = (scanner.watch(), vec![0; BUFFER], Budget::default());
        Self { scanner, watch, buffer, budget, layers: Vec::new(), trail: Vec::new(), unread: None }
    }

    pub(crate) fn scan(&mut self, object: &mut (impl Read + Seek), coding: Coding) -> io::Result<Finding> {
        self.budget = Budget::for_object(object.seek(SeekFrom::End(0))?);
        object.rewind()?;
        let format = match (coding, format::of(&head(object)?)) {
            (Coding::Brotli, _) => Format::Brotli,
            (Coding::Deflate, format) if format != Format::Zlib => Format::RawDeflate,
            (_, format) => format,
        };
        object.rewind()?;
        let outcome = if format == Format::Zip { self.zip(object) } else { self.open(format, object) };
        Ok(match (outcome, self.unread.take()) {
            (Err(Stop::Hit(hit)), _) => Finding::Hit(hit),
            (Err(Stop::Host(error)), _) => return Err(error),
            _ if self.budget.is_spent() => Finding::Unread(Unread::Bomb),
            (_, Some(why)) | (Err(Stop::Unread(why)), None) => Finding::Unread(why),
            (Ok(()), None) => Finding::Clean,
        })
    }

    /// Scans a member of an archive, and lets the others be scanned whatever it is.
    ///
    /// Damage in a member is let pass, after what precedes it is scanned. Packages ship broken archives for
    /// their tests, and the agent can read no further in those either.
    fn member(&mut self, name: &[u8], reader: &mut dyn Read) -> Result<(), Stop> {
        self.budget.spend_on_member()?;
        self.trail.push(String::from_utf8_lossy(&name[..name.len().min(MAX_NAME)]).into_owned());
        let outcome = self.object(reader);
        self.trail.pop();
        match outcome {
            Err(Stop::Unread(why)) if !self.budget.is_spent() => {
                self.unread = self.unread.or(Some(why).filter(|why| *why != Unread::Damaged));
                Ok(())
            }
            other => other,
        }
    }

    fn object(&mut self, reader: &mut dyn Read) -> Result<(), Stop> {
        let head = head(reader)?;
        self.open(format::of(&head), &mut head.as_slice().chain(reader))
    }

    fn open(&mut self, format: Format, reader: &mut dyn Read) -> Result<(), Stop> {
        if format == Format::Plain {
            return self.text(reader);
        }
        self.layers.push(format);
        let windows = self.layers.iter().filter(|layer| matches!(layer, Format::Xz | Format::Zstd)).count();
        let outcome = match self.layers.len() > MAX_DEPTH || windows > MAX_WINDOWS {
            true => Err(Stop::Unread(Unread::TooDeep)),
            false => self.layer(format, reader),
        };
        self.layers.pop();
        outcome
    }

    fn layer(&mut self, format: Format, reader: &mut dyn Read) -> Result<(), Stop> {
        let decoder: Box<dyn Read + '_> = match format {
            Format::Gzip => Box::new(flate2::read::MultiGzDecoder::new(reader)),
            Format::Zlib => Box::new(flate2::read::ZlibDecoder::new(reader)),
            Format::RawDeflate => Box::new(flate2::read::DeflateDecoder::new(reader)),
            Format::Bzip2 => Box::new(bzip2::read::MultiBzDecoder::new(reader)),
            Format::Brotli => Box::new(brotli_decompressor::Decompressor::new(reader, BUFFER)),
            Format::Xz => {
                let kibibytes = (1 << (WINDOW_LOG - 10)) + 1024;
                Box::new(lzma_rust2::XzReader::new_mem_limit(BufReader::new(reader), true, kibibytes))
            }
            Format::Zstd => {
                let mut decoder = zstd::Decoder::new(reader)?;
                decoder.window_log_max(WINDOW_LOG)?;
                Box::new(decoder)
            }
            Format::Tar => return self.tar(reader),
            Format::Ar => return self.ar(reader),
            Format::Zip => return self.inner_zip(reader),
            Format::Script => return self.script(reader),
            Format::GitPack => return self.pack(reader),
            Format::GitReply => return self.object(&mut git::SideBand::new(reader)),
            Format::GitBundle => return self.object(&mut git::after_bundle_header(reader)?),
            Format::GitBlob(header) => {
                io::copy(&mut reader.take(header as u64), &mut io::sink())?;
                return self.object(reader);
            }
            Format::Closed(what) => return Err(Stop::Unread(Unread::Format(what))),
            Format::Plain => return self.text(reader),
        };
        self.object(&mut BufReader::with_capacity(BUFFER, self.budget.meter(decoder)))
    }

    fn text(&mut self, reader: &mut dyn Read) -> Result<(), Stop> {
        self.watch.reset();
        loop {
            let count = reader.read(&mut self.buffer)?;
            self.watch.feed(&self.buffer[..count]);
            match self.watch.found() {
                Some(part) => return Err(Stop::Hit(Hit { inside: self.trail.clone(), part: part.into() })),
                None if count == 0 => return Ok(()),
                None => {}
            }
        }
    }

    fn spooled(&mut self, reader: &mut dyn Read) -> Result<BufReader<SpooledTempFile>, Stop> {
        let mut spool = self.scanner.spool();
        self.copy(reader, &mut spool)?;
        spool.rewind().map_err(Stop::Host)?;
        Ok(BufReader::new(spool))
    }

    /// Unlike `io::copy`, it tells the reader's faults from the host's.
    fn copy(&mut self, reader: &mut dyn Read, spool: &mut impl Write) -> Result<u64, Stop> {
        let mut bytes = 0;
        loop {
            match reader.read(&mut self.buffer)? {
                0 => return Ok(bytes),
                count => {
                    spool.write_all(&self.buffer[..count]).map_err(Stop::Host)?;
                    bytes += count as u64;
                }
            }
        }
    }
}

fn head(reader: &mut (impl Read + ?Sized)) -> io::Result<Vec<u8>> {
    let mut head = Vec::with_capacity(format::HEAD);
    reader.take(format::HEAD as u64).read_to_end(&mut head)?;
    Ok(head)
}
