//! The members of tar, zip and Debian's ar archives, and of a zip after a script.

use std::io::{self, Read, Seek};

use zip::read::{Config, ZipReadOptions};
use zip::result::ZipError;
use zip::unstable::read::ZipIterable;

use super::{MAX_NAME, Stop, Unpacker};
use crate::Unread;

const DAMAGED: Stop = Stop::Unread(Unread::Damaged);

impl Unpacker<'_> {
    pub(super) fn tar(&mut self, reader: &mut dyn Read) -> Result<(), Stop> {
        let (mut archive, mut long_name) = (tar::Archive::new(reader), None);
        // Otherwise the library would read a long name into memory, however long.
        for entry in archive.entries()?.raw(true) {
            let mut entry = entry?;
            if entry.header().entry_type().is_gnu_longname() {
                let name = long_name.insert(Vec::new());
                entry.take(MAX_NAME as u64).read_to_end(name)?;
                name.pop_if(|last| *last == 0);
            } else {
                let name = long_name.take().unwrap_or_else(|| entry.header().path_bytes().into_owned());
                self.member(&name, &mut entry)?;
            }
        }
        // `tar --ignore-zeros` reads on.
        self.member(b"after the end", archive.into_inner())
    }

    /// Unlike a stream's, a zip's members can be read beyond its damage, so that is not let pass.
    pub(super) fn inner_zip(&mut self, reader: &mut dyn Read) -> Result<(), Stop> {
        let mut spool = self.spooled(reader)?;
        match self.zip(&mut spool) {
            Err(Stop::Unread(Unread::Damaged)) => Err(Stop::Unread(Unread::Format("a damaged zip archive"))),
            other => other,
        }
    }

    pub(super) fn script(&mut self, reader: &mut dyn Read) -> Result<(), Stop> {
        let mut spool = self.spooled(reader)?;
        self.text(&mut spool)?;
        match self.zip(&mut spool) {
            // Most scripts have none.
            Err(Stop::Unread(Unread::Damaged)) if !self.budget.is_spent() => Ok(()),
            other => other,
        }
    }

    /// Reads the directory an entry at a time, since it may be of any size.
    pub(super) fn zip(&mut self, reader: &mut (impl Read + Seek)) -> Result<(), Stop> {
        let mut archive = ZipIterable::try_new(reader, Config::default()).map_err(|_| DAMAGED)?;
        let entries = archive.files().map_err(|_| DAMAGED)?;
        while let Some(entry) = entries.next() {
            let entry = entry.map_err(|_| DAMAGED)?;
            let name = entry.name_raw().to_vec();
            match entry.with_reader(entries.reader_mut(), ZipReadOptions::new()) {
                Ok(file) => {
                    // Members may overlap, so that the same bytes are decoded again and again.
                    self.budget.spend(file.compressed_size())?;
                    self.member(&name, &mut self.budget.meter(file))?;
                }
                Err(ZipError::Io(_) | ZipError::InvalidArchive(_)) => return Err(DAMAGED),
                Err(_) => _ = self.unread.get_or_insert(Unread::Format("an encrypted or unusual zip member")),
            }
        }
        Ok(())
    }

    pub(super) fn ar(&mut self, reader: &mut dyn Read) -> Result<(), Stop> {
        reader.read_exact(&mut [0; 8])?;
        loop {
            let mut header = Vec::new();
            if reader.take(60).read_to_end(&mut header)? == 0 {
                return Ok(());
            }
            let size = header.get(48..58).and_then(|size| str::from_utf8(size).ok()?.trim().parse().ok());
            let size: u64 = size.ok_or(DAMAGED)?;
            let mut member = reader.take(size);
            self.member(header[..16].trim_ascii_end(), &mut member)?;
            io::copy(&mut member, &mut io::sink())?;
            if member.limit() > 0 {
                return Err(DAMAGED);
            }
            io::copy(&mut reader.take(size % 2), &mut io::sink())?;
        }
    }
}
