//! Reading a log, and checking its chain.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use examroom_policies::printable;
use rustix::fs::{Mode, OFlags};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::record::VERSION;
use super::{ChainHead, Record, clip};
use crate::{Damage, Error};

/// Above the longest line that the field limits allow, with every byte escaped.
const MAX_LINE: u64 = 128 * 1024;

/// The records of a log, one at a time. The chain is not checked.
///
/// A line that is not a record gives an error, and reading goes on unless the line is too long.
pub fn read_audit(path: impl AsRef<Path>) -> Result<AuditReader, Error> {
    Ok(AuditReader { lines: Lines::open(path.as_ref())?, line: Vec::new() })
}

/// See [`read_audit`]. If the log grows after its end was reached, the reader gives the new records.
pub struct AuditReader {
    lines: Lines,
    line: Vec<u8>,
}

impl AuditReader {
    /// Says whether the writer is alive, so that half a line is waited for and not called torn.
    pub fn expect_more(&mut self, is_live: bool) {
        self.lines.is_live = is_live;
    }

    /// The text of the record that was given last, without its line end.
    pub fn line(&self) -> &[u8] {
        &self.line
    }
}

impl Iterator for AuditReader {
    type Item = Result<Record, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.lines.next()?.and_then(|line| {
            let record = line.parse::<Record>().and_then(|record| match record.version {
                VERSION => Ok(record),
                other => Err(line.unreadable(&format!("it has format version {other}; upgrade examroom"))),
            });
            self.line = line.text;
            record.map_err(|damage| Error::damaged(&self.lines.path, damage))
        }))
    }
}

/// Checks that the log is exactly the one whose chain ended in `expected`.
pub fn verify_audit(path: impl AsRef<Path>, expected: &ChainHead) -> Result<(), Error> {
    let path = path.as_ref();
    let Chain { head, torn, .. } = follow_chain(path, Some(expected))?;
    let damage = if head.records > expected.records || (head == *expected && torn.is_some()) {
        Damage::Added(expected.records + 1)
    } else if torn.is_some() {
        Damage::Torn(head.records + 1)
    } else if head.records < expected.records {
        Damage::Cut { found: head.records, expected: expected.records }
    } else if head != *expected {
        Damage::HeadDiffers(head.records)
    } else {
        return Ok(());
    };
    Err(Error::damaged(path, damage))
}

/// The whole lines of a log, each of which follows from the one before.
pub(super) struct Chain {
    pub(super) head: ChainHead,
    pub(super) bytes: u64,
    /// What follows the last line end.
    pub(super) torn: Option<Vec<u8>>,
}

pub(super) fn follow_chain(path: &Path, expected: Option<&ChainHead>) -> Result<Chain, Error> {
    let mut chain = Chain { head: ChainHead::empty(), bytes: 0, torn: None };
    let mut lines = Lines::open(path)?;
    while let Some(line) = lines.next().transpose()? {
        if !line.whole {
            chain.torn = Some(line.text);
            break;
        }
        let link = line.parse::<Link>().map_err(|damage| Error::damaged(path, damage))?;
        let follows = link.prev == chain.head.sha256;
        chain.head.advance(&line.text);
        chain.bytes += line.text.len() as u64 + 1;
        if !follows || link.seq != line.number {
            let rest = lines.filter_map(|line| line.ok()?.parse().ok());
            return Err(Error::damaged(path, diagnose(&link, follows, &chain.head, rest, expected)));
        }
    }
    Ok(chain)
}

/// Names the change behind the first line that does not fit; `head` ends in that line.
fn diagnose(
    link: &Link,
    follows: bool,
    head: &ChainHead,
    mut rest: impl Iterator<Item = Link>,
    expected: Option<&ChainHead>,
) -> Damage {
    let number = head.records;
    if follows {
        return Damage::Edited(number);
    }
    if link.seq < number {
        return Damage::Added(number);
    }
    if link.seq > number {
        let comes_later = rest.any(|later| later.seq == number);
        return if comes_later { Damage::Reordered(number) } else { Damage::Removed(number) };
    }
    // Either the line before changed, or this line's `prev` did. What follows vouches for this line.
    let voucher = rest.next().map(|next| next.prev).or_else(|| expected.map(|head| head.sha256.clone()));
    let intact = number > 1 && voucher.is_none_or(|hash| hash == head.sha256);
    Damage::Edited(if intact { number - 1 } else { number })
}

/// The part of a record that the chain is made of.
#[derive(Deserialize)]
struct Link {
    seq: u64,
    prev: String,
}

pub(super) struct Line {
    number: u64,
    pub(super) text: Vec<u8>,
    /// Whether it had its line end.
    pub(super) whole: bool,
}

impl Line {
    pub(super) fn parse<T: DeserializeOwned>(&self) -> Result<T, Damage> {
        if !self.whole {
            return Err(Damage::Torn(self.number));
        }
        serde_json::from_slice(&self.text).map_err(|cause| self.unreadable(&cause.to_string()))
    }

    fn unreadable(&self, cause: &str) -> Damage {
        let mut cause = printable(cause).into_owned();
        clip(&mut cause, 200);
        Damage::Unreadable { line: self.number, cause }
    }
}

pub(super) struct Lines {
    path: PathBuf,
    /// Gone after an error that leaves the position unknown.
    reader: Option<BufReader<File>>,
    number: u64,
    is_live: bool,
    /// The start of a line that a live writer has yet to end.
    begun: Vec<u8>,
}

impl Lines {
    pub(super) fn open(path: &Path) -> Result<Lines, Error> {
        let file = open_regular(path).map_err(Error::file("read the audit log", path))?;
        let reader = Some(BufReader::new(file));
        Ok(Lines { path: path.to_owned(), reader, number: 0, is_live: false, begun: Vec::new() })
    }
}

impl Iterator for Lines {
    type Item = Result<Line, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut reader = self.reader.take()?;
        let mut text = std::mem::take(&mut self.begun);
        if let Err(cause) = reader.by_ref().take(MAX_LINE - text.len() as u64).read_until(b'\n', &mut text) {
            return Some(Err(Error::file("read the audit log", &self.path)(cause)));
        }
        let whole = text.pop_if(|last| *last == b'\n').is_some();
        let line = Line { number: self.number + 1, text, whole };
        if line.text.len() as u64 == MAX_LINE {
            return Some(Err(Error::damaged(&self.path, line.unreadable("it is longer than 128 KiB"))));
        }
        self.reader = Some(reader);
        if !whole && (self.is_live || line.text.is_empty()) {
            self.begun = line.text;
            return None;
        }
        self.number += 1;
        Some(Ok(line))
    }
}

/// A run's folder may come from a stranger: a pipe in the log's place must not hang the reader.
fn open_regular(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("not a regular file")) }
}
