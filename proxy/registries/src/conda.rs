//! A conda channel's `repodata.json`. It can be hundreds of megabytes, so it is filtered a record at a time.

use std::cell::Cell;
use std::fmt;
use std::io::{self, BufReader, BufWriter, Read, Write};

use examroom_policies::Filter;
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error as _, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::{Error, malformed};

/// The most bytes in a document, packed or unpacked.
pub const MAX_BYTES: u64 = 1 << 30;

/// The most bytes in one record, and in any other member of the document.
const MAX_RECORD: u64 = 16 << 20;
const MAX_RECORDS: usize = 2_000_000;
/// zstd's window, as a power of two. It is what its highest level uses.
const MAX_WINDOW: u32 = 27;
/// A `timestamp` above the year 9999 in seconds is in milliseconds.
const MAX_SECONDS: i64 = 253_402_300_799;

/// A stream, and whether it is compressed with zstd.
#[derive(Debug)]
pub struct Packing<T>(pub T, pub bool);

#[derive(Deserialize)]
struct Record {
    name: String,
    version: String,
    /// When it was built, by its builder's word.
    timestamp: Option<f64>,
    /// When the channel took it in.
    indexed_timestamp: Option<f64>,
}

/// Copies the records that `filter` lets through, and returns how many it did not. `seen` is told of each file.
pub fn filter(
    Packing(from, is_packed): Packing<impl Read>,
    Packing(to, packs): Packing<impl Write>,
    filter: &Filter,
    seen: &mut dyn FnMut(&str, Option<Timestamp>),
) -> Result<usize, Error> {
    let mut from = from;
    let from: Box<dyn Read> = match is_packed {
        true => {
            let mut decoder = zstd::Decoder::new(&mut from).map_err(malformed)?;
            decoder.window_log_max(MAX_WINDOW).map_err(malformed)?;
            Box::new(decoder)
        }
        false => Box::new(&mut from),
    };
    let mut to = to;
    if !packs {
        return copy(from, &mut to, filter, seen);
    }
    let mut encoder = zstd::Encoder::new(to, 1).map_err(malformed)?;
    let withheld = copy(from, &mut encoder, filter, seen)?;
    encoder.finish().map(|_| withheld).map_err(malformed)
}

fn copy(
    from: impl Read,
    to: &mut dyn Write,
    filter: &Filter,
    seen: &mut dyn FnMut(&str, Option<Timestamp>),
) -> Result<usize, Error> {
    let budget = Cell::new(MAX_RECORD);
    let mut parser =
        serde_json::Deserializer::from_reader(BufReader::new(Rationed(from.take(MAX_BYTES), &budget)));
    let mut copier =
        Copier { to: BufWriter::new(to), filter, seen, budget: &budget, records: 0, withheld: 0 };
    Level(&mut copier, true).deserialize(&mut parser).and_then(|()| parser.end()).map_err(malformed)?;
    copier.to.flush().map(|()| copier.withheld).map_err(malformed)
}

/// Fails once its budget is spent, so that the parser never holds more.
struct Rationed<'a, R>(R, &'a Cell<u64>);

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.0.read(buffer)?;
        let too_long = || io::Error::other(format!("a record has more than {MAX_RECORD} bytes"));
        self.1.set(self.1.get().checked_sub(read as u64).ok_or_else(too_long)?);
        Ok(read)
    }
}

struct Copier<'a> {
    to: BufWriter<&'a mut dyn Write>,
    filter: &'a Filter,
    seen: &'a mut dyn FnMut(&str, Option<Timestamp>),
    budget: &'a Cell<u64>,
    records: usize,
    withheld: usize,
}

impl Copier<'_> {
    fn keeps(&mut self, file: &str, record: &RawValue) -> serde_json::Result<bool> {
        let Record { name, version, timestamp, indexed_timestamp } = serde_json::from_str(record.get())?;
        let published = indexed_timestamp.or(timestamp).and_then(|count| match count as i64 {
            ..=0 => None,
            seconds @ ..=MAX_SECONDS => Timestamp::from_second(seconds).ok(),
            milliseconds => Timestamp::from_millisecond(milliseconds).ok(),
        });
        (self.seen)(file, published);
        let is_kept = self.filter.check(&name, &version, published).is_ok();
        self.withheld += usize::from(!is_kept);
        Ok(is_kept)
    }

    fn key(&mut self, separator: &mut &str, key: &str) -> io::Result<()> {
        self.to.write_all(std::mem::replace(separator, ",").as_bytes())?;
        serde_json::to_writer(&mut self.to, key)?;
        self.to.write_all(b":")
    }
}

/// The document itself, or else one of its tables of files.
struct Level<'a, 'b>(&'a mut Copier<'b>, bool);

impl<'de> DeserializeSeed<'de> for Level<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        from.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Level<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<(), A::Error> {
        let (Self(copier, is_top), mut separator) = (self, "");
        copier.to.write_all(b"{").map_err(A::Error::custom)?;
        while let Some(key) = object.next_key::<String>()? {
            copier.budget.set(MAX_RECORD);
            copier.records += 1;
            if copier.records > MAX_RECORDS {
                return Err(A::Error::custom(format_args!("more than {MAX_RECORDS} records")));
            }
            match (is_top, key.as_str()) {
                (true, "packages" | "packages.conda") => {
                    copier.key(&mut separator, &key).map_err(A::Error::custom)?;
                    object.next_value_seed(Level(copier, false))?;
                }
                (true, "info" | "repodata_version") | (false, _) => {
                    let value: Box<RawValue> = object.next_value()?;
                    if is_top || copier.keeps(&key, &value).map_err(A::Error::custom)? {
                        copier.key(&mut separator, &key).map_err(A::Error::custom)?;
                        copier.to.write_all(value.get().as_bytes()).map_err(A::Error::custom)?;
                    }
                }
                // `removed` and `signatures` name files of every date.
                (true, _) => object.next_value::<IgnoredAny>().map(drop)?,
            }
        }
        copier.to.write_all(b"}").map_err(A::Error::custom)
    }
}
