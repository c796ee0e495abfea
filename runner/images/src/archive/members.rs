//! The files of an image archive, which are read where they lie and never unpacked by name.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::sync::atomic::AtomicBool;

use tar::{Archive, EntryType};

use crate::Error;
use crate::layer::{Budget, Meter, heed, normal, split, within};
use crate::manifest::{DOCUMENT_LIMIT, MAX_DOCUMENT};

const MAX_LINKS: usize = 8;

pub(super) struct Members {
    file: File,
    by_path: HashMap<Vec<u8>, Member>,
}

enum Member {
    File {
        start: u64,
        bytes: u64,
    },
    /// `docker save` and Podman write a layer that occurs twice as a link. This is its target's whole path.
    Link(Vec<u8>),
}

impl Members {
    /// `file` is an uncompressed tar.
    pub(super) fn list(mut file: File, mut budget: Budget, interrupt: &AtomicBool) -> Result<Members, Error> {
        let length = file.metadata().map_err(Error::reading)?.len();
        file.rewind().map_err(Error::reading)?;
        let (meter, mut by_path) = (Meter::default(), HashMap::new());
        let mut archive = Archive::new(meter.watch(&file));
        let mut entries = archive.entries_with_seek().map_err(Error::reading)?;
        while let Some(entry) = meter.next(&mut entries)? {
            heed(interrupt)?;
            let (written, link) = (entry.path_bytes(), entry.link_name_bytes().unwrap_or_default());
            let path = normal(&written).map_err(|why| Error::bad_entry(&written, why))?;
            budget.spend_entry(&[&path[..], &link].concat())?;
            let (start, bytes) = (entry.raw_file_position(), entry.size());
            let member = match entry.header().entry_type() {
                EntryType::GNUSparse => continue,
                _ if start.saturating_add(bytes) > length => return Err(Error::truncated()),
                EntryType::Regular => Member::File { start, bytes },
                EntryType::Symlink => Member::Link(join(split(&path).0, &link)),
                EntryType::Link => Member::Link(join(b"", &link)),
                _ => continue,
            };
            by_path.insert(path, member);
        }
        if !meter.saw_end_mark() {
            return Err(Error::truncated());
        }
        Ok(Members { file, by_path })
    }

    pub(super) fn has(&self, path: &str) -> bool {
        self.by_path.contains_key(path.as_bytes())
    }

    pub(super) fn whole(&self) -> Result<impl Read, Error> {
        self.stretch(0, u64::MAX)
    }

    /// One member can be read at a time.
    pub(super) fn open(&self, path: &str) -> Result<impl Read + use<'_>, Error> {
        let mut member = self.by_path.get(&join(b"", path.as_bytes()));
        for _ in 0..MAX_LINKS {
            match member {
                Some(&Member::File { start, bytes }) => return self.stretch(start, bytes),
                Some(Member::Link(target)) => member = self.by_path.get(target),
                None => break,
            }
        }
        Err(Error::malformed(format_args!("the archive has no file {path}")))
    }

    pub(super) fn document(&self, path: &str) -> Result<Vec<u8>, Error> {
        let mut content = Vec::new();
        self.open(path)?.take(MAX_DOCUMENT + 1).read_to_end(&mut content).map_err(Error::reading)?;
        within(DOCUMENT_LIMIT, content.len() as u64, MAX_DOCUMENT).map(|()| content)
    }

    fn stretch(&self, start: u64, bytes: u64) -> Result<impl Read, Error> {
        (&self.file).seek(SeekFrom::Start(start)).map_err(Error::reading)?;
        Ok((&self.file).take(bytes))
    }
}

/// Resolves `path` by its text alone, so it can lead only to another member.
fn join(folder: &[u8], path: &[u8]) -> Vec<u8> {
    let mut names = Vec::new();
    for name in [folder, path].into_iter().flat_map(|part| part.split(|&byte| byte == b'/')) {
        match name {
            b"" | b"." => {}
            b".." => drop(names.pop()),
            _ => names.push(name),
        }
    }
    names.join(&b'/')
}
