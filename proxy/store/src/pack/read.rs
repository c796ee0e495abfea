//! `examroom store unpack`. All of a pack is checked in a folder aside before any of it enters the store.
//!
//! No path of the pack is used: a member's name must be a known folder and a hash, which its content must match.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufReader, Read};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use tar::{Archive, EntryType};
use tempfile::TempDir;

use super::{BLOCK, Carried, TRAILER, VERSION, begins_as_pack, trailer};
use crate::entry::{Edition, Entry, MAX_ENTRY, parse_hash};
use crate::hashing::{self, BUFFER, Hashing};
use crate::layout::{OBJECTS, Shelf};
use crate::{Error, MAX_OBJECT, Size, Store};

const MAX_MEMBERS: usize = 2_000_000;
const AGAIN: &str = "copy or pack it again";

/// Why unpacking stopped.
enum Stop {
    Pack(String),
    Store(io::Error),
}

impl From<io::Error> for Stop {
    fn from(cause: io::Error) -> Stop {
        Stop::Store(cause)
    }
}

impl Store {
    /// Adds a pack's content. A pack with any flaw adds nothing.
    pub fn unpack(&self, pack: &Path) -> Result<Carried, Error> {
        let unpacked = Pack::open(pack).and_then(|pack| {
            let _turn = self.layout.take_turn_to_unpack();
            let mut stage = Stage::create(self, pack.bytes)?;
            stage.fill(&pack)?;
            stage.publish()?;
            Ok(Carried { size: stage.size, left_out: Vec::new(), sha256: hex::encode(pack.sha256) })
        });
        unpacked.map_err(|stop| match stop {
            Stop::Pack(why) => Error::BadPack { path: pack.into(), why },
            Stop::Store(cause) => self.failure("unpack into")(cause),
        })
    }

    /// An entry that replaces another is dated now, so that earlier trials are still regraded as they ran.
    fn merge(&self, shelf: Shelf, packed: Entry) -> io::Result<()> {
        let Some(own) = self.layout.entry(shelf, &packed.key) else {
            return self.layout.write_entry(shelf, packed);
        };
        let is_usable = || self.layout.open_object(&own.latest).is_some();
        let is_newer = packed.latest.since > own.latest.since;
        if own.latest.has_content_of(&packed.latest) || (!is_newer && is_usable()) {
            return Ok(());
        }
        let mut edition = Edition { since: Timestamp::now(), ..packed.latest };
        edition.follow(&own.latest);
        self.layout.write_entry(shelf, own.with_latest(edition))
    }
}

/// A file that begins and ends as a pack of this version does.
struct Pack {
    file: File,
    /// Its length without the trailer, and the hash that those bytes should have.
    bytes: u64,
    sha256: [u8; 32],
}

impl Pack {
    fn open(path: &Path) -> Result<Pack, Stop> {
        let unreadable = |cause: io::Error| Stop::Pack(cause.to_string());
        // Opening a named pipe would wait for ever.
        let metadata = path.metadata().map_err(unreadable)?;
        if !metadata.is_file() {
            return Err(Stop::Pack("it is not a regular file".into()));
        }
        let file = File::open(path).map_err(unreadable)?;
        let (mut start, mut end) = ([0; 2 * BLOCK], [0; TRAILER]);
        file.read_at(&mut start, 0).map_err(unreadable)?;
        check_version(&start)?;

        let cut = || Stop::Pack(format!("it is truncated, or its end is damaged; {AGAIN}"));
        let bytes = metadata.len().checked_sub(TRAILER as u64).ok_or_else(cut)?;
        file.read_exact_at(&mut end, bytes).map_err(unreadable)?;
        let sha256 = parse_hash(&end[BLOCK..BLOCK + 64]).ok_or_else(cut)?;
        if trailer(&sha256)? != end {
            return Err(cut());
        }
        Ok(Pack { file, bytes, sha256 })
    }
}

fn check_version(start: &[u8; 2 * BLOCK]) -> Result<(), Stop> {
    if !begins_as_pack(start) {
        return Err(Stop::Pack(
            "`examroom store pack` did not write it; if it was compressed, undo that".into(),
        ));
    }
    let text = start[BLOCK..].split(|byte| *byte == 0).next().unwrap_or_default();
    match serde_json::from_slice::<serde_json::Value>(text).ok().and_then(|first| first["version"].as_u64()) {
        Some(VERSION) => Ok(()),
        Some(version) => Err(Stop::Pack(format!("it has version {version}; upgrade examroom to read it"))),
        None => Err(damaged("it states no version")),
    }
}

/// The checked members of a pack, in a folder that is removed when this is dropped.
struct Stage<'a> {
    store: &'a Store,
    folder: TempDir,
    size: Size,
}

impl<'a> Stage<'a> {
    fn create(store: &'a Store, bytes: u64) -> Result<Self, Stop> {
        let disk = rustix::fs::statvfs(&store.layout.root).map_err(io::Error::from)?;
        let free = disk.f_bavail.saturating_mul(disk.f_frsize);
        if bytes > free {
            return Err(Stop::Pack(format!("it needs {bytes} bytes, and the store's disk has {free} free")));
        }
        let folder = TempDir::new_in(store.layout.partial())?;
        for name in [OBJECTS].into_iter().chain(Shelf::ALL.map(Shelf::folder)) {
            fs::create_dir(folder.path().join(name))?;
        }
        Ok(Self { store, folder, size: Size::default() })
    }

    fn fill(&mut self, pack: &Pack) -> Result<(), Stop> {
        let source = BufReader::with_capacity(BUFFER, (&pack.file).take(pack.bytes));
        let mut archive = Archive::new(Hashing::new(source));
        // Raw, or a long name's member would be read into memory whatever its size.
        for (number, member) in archive.entries().map_err(damaged)?.raw(true).enumerate() {
            let member = member.map_err(damaged)?;
            if number > MAX_MEMBERS {
                return Err(Stop::Pack(format!("it has more than {MAX_MEMBERS} members")));
            }
            if number > 0 {
                self.add(member)?;
            }
        }
        match archive.into_inner().measure() == (pack.bytes, pack.sha256) {
            true => Ok(()),
            false => Err(damaged("it does not match its hash")),
        }
    }

    fn add(&mut self, member: tar::Entry<impl Read>) -> Result<(), Stop> {
        let (name, bytes) = (member.path_bytes().escape_ascii().to_string(), member.size());
        let foreign = || Stop::Pack(format!("its member `{name}` is no file of a store"));
        let (folder, hash) = name.split_once('/').ok_or_else(foreign)?;
        let hash = parse_hash(hash.as_bytes()).ok_or_else(foreign)?;
        let shelf = Shelf::ALL.into_iter().find(|shelf| shelf.folder() == folder);
        if member.header().entry_type() != EntryType::Regular || (shelf.is_none() && folder != OBJECTS) {
            return Err(foreign());
        }
        let limit = if shelf.is_some() { MAX_ENTRY } else { MAX_OBJECT };
        if bytes > limit {
            return Err(Stop::Pack(format!("its member `{name}` has {bytes} bytes, and may have {limit}")));
        }
        let is_sound = match shelf {
            None => self.add_object(&hash, member)?,
            Some(shelf) => self.add_entry(shelf, &hash, member)?,
        };
        is_sound.then_some(()).ok_or_else(|| damaged(format_args!("`{name}` is not what its name says")))
    }

    fn add_object(&mut self, name: &[u8; 32], content: impl Read) -> io::Result<bool> {
        let mut options = OpenOptions::new();
        let file =
            options.write(true).create(true).truncate(true).mode(0o600).open(self.path(OBJECTS, name))?;
        let (bytes, sha256) = hashing::copy(content, file)?;
        self.size.add(bytes);
        Ok(sha256 == *name)
    }

    fn add_entry(&self, shelf: Shelf, name: &[u8; 32], content: impl Read) -> io::Result<bool> {
        let Ok(entry) = Entry::read(content) else { return Ok(false) };
        let is_packed = |edition: &Edition| {
            self.path(OBJECTS, &edition.sha256).metadata().is_ok_and(|object| object.len() == edition.bytes)
        };
        if entry.key.hash() != *name || !entry.editions().all(is_packed) {
            return Ok(false);
        }
        fs::write(self.path(shelf.folder(), name), entry.into_json()?).map(|()| true)
    }

    /// Objects go first, so that the store is sound wherever this stops.
    fn publish(&self) -> io::Result<()> {
        for object in fs::read_dir(self.folder.path().join(OBJECTS))? {
            let object = object?;
            let name = parse_hash(object.file_name().as_encoded_bytes()).ok_or(io::ErrorKind::InvalidData)?;
            fs::rename(object.path(), self.store.layout.vacancy(OBJECTS, &name)?)?;
        }
        for shelf in Shelf::ALL {
            for entry in fs::read_dir(self.folder.path().join(shelf.folder()))? {
                self.store.merge(shelf, Entry::read(File::open(entry?.path())?)?)?;
            }
        }
        Ok(())
    }

    fn path(&self, folder: &str, name: &[u8; 32]) -> PathBuf {
        self.folder.path().join(folder).join(hex::encode(name))
    }
}

fn damaged(why: impl std::fmt::Display) -> Stop {
    Stop::Pack(format!("it is damaged: {}; {AGAIN}", why.to_string().escape_debug()))
}
