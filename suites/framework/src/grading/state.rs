//! What a server has stored and written, read from outside while it runs, and put back between scenarios.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use examroom_suite::Fault;
use examroom_suite::trees::{self, Tree};
use rustix::fs::{Mode, OFlags, openat};
use sha2::{Digest, Sha256};

use super::database::Database;
use super::lab::{Bench, DATA};
use crate::files::{self, Files, Listing};
use crate::{WORKDIR, text};

pub(super) const DATABASE: &str = "db.sqlite3";
pub(super) const MEDIA: &str = "db-media";
pub(super) const SERVER_SOCKET: &str = "server.sock";
pub(super) const STOP_SOCKET: &str = "stop.sock";
const WRITE_AHEAD_LOG: &str = "db.sqlite3-wal";
/// While one of these exists, a connection is open whose state is not all in the database's own file.
const JOURNALS: [&str; 3] = [WRITE_AHEAD_LOG, "db.sqlite3-journal", "db.sqlite3-shm"];
const MAX_DATABASE_BYTES: u64 = 128 << 20;
/// Where a SQLite file counts its changes, twice, and those of its schema.
const COUNTERS: [[usize; 2]; 2] = [[24, 92], [40, 40]];

/// How the scenarios start, by their fixtures.
pub(super) type Fixtures = BTreeMap<Option<String>, Seeded>;

#[derive(Debug)]
pub(super) struct Seeded {
    file: Vec<u8>,
    database: Database,
    media: Files,
}

/// What became of each file that changed, by its path.
pub(super) type Effects = BTreeMap<String, String>;

pub(super) struct State<'a> {
    bench: &'a Bench,
    seeded: &'a Seeded,
    /// The database's file, as it was last put back.
    file: Vec<u8>,
    places: Vec<Place<'a>>,
    /// Whether all could be put back. If not, the next scenario needs a new server.
    pub(super) is_fresh: bool,
}

struct Place<'a> {
    name: &'static str,
    tree: &'a Tree,
    before: Files,
    /// Scratch folders may hold the room's own mount points, so they are only watched.
    is_put_back: bool,
}

impl Seeded {
    /// The inner error says what is wrong with what seeding left.
    pub(super) fn read(bench: &Bench) -> Result<Result<Self, String>, Fault> {
        let copy = match copy_database(bench)? {
            Ok(copy) if copy.exists() => copy,
            Ok(_) => return Ok(Err("the project made no database at BENCH_DB_PATH".into())),
            Err(why) => return Ok(Err(why.to_string())),
        };
        // Reading it takes any journal into the file.
        let (database, media) = (Database::read(&copy, None), contents(DATA, &bench.data));
        let file = fs::read(&copy).map_err(Fault::file("read", &copy))?;
        Ok(match (&database.unreadable, media) {
            (Some(why), _) => Err(format!("the seeded database cannot be read: {why}")),
            (None, media) => media.map(|media| Self { file, database, media }).map_err(|why| why.to_string()),
        })
    }
}

impl<'a> State<'a> {
    /// Before the room starts, so that what a server does as it boots is seen too.
    pub(super) fn set_out(bench: &'a Bench, seeded: &'a Seeded) -> Result<Self, Fault> {
        bench.data.write(DATABASE.as_ref(), &seeded.file, false)?;
        files::write(&seeded.media, &bench.data, "")?;
        let scratch = bench.scratch.iter().map(|(name, tree)| (*name, tree, false));
        let place = |(name, tree, is_put_back)| {
            contents(name, tree).map(|before| Place { name, tree, before, is_put_back })
        };
        let places = [(WORKDIR, &bench.project, true), (DATA, &bench.data, true)]
            .into_iter()
            .chain(scratch)
            .map(place);
        Ok(Self {
            bench,
            seeded,
            file: seeded.file.clone(),
            places: places.collect::<Result<_, _>>()?,
            is_fresh: true,
        })
    }

    /// What has changed, all of which is then undone.
    pub(super) fn take(&mut self) -> Result<(Database, Effects), Fault> {
        let mut effects = Effects::new();
        for place in &mut self.places {
            if let Err(why) = place.take(&mut effects) {
                effects.insert(format!("{}/", place.name), format!("unreadable: {why}"));
                self.is_fresh = false;
            }
        }
        Ok((self.take_database()?, effects))
    }

    fn take_database(&mut self) -> Result<Database, Fault> {
        let data = &self.bench.data;
        self.is_fresh &= JOURNALS.iter().all(|name| data.path().join(name).symlink_metadata().is_err());
        let file = data.read(DATABASE.as_ref(), MAX_DATABASE_BYTES).ok().flatten();
        if self.is_fresh && file.as_ref() == Some(&self.file) {
            return Ok(Database::default());
        }
        let database = match copy_database(self.bench)? {
            Ok(copy) => Database::read(&copy, Some(&self.seeded.database)),
            Err(why) => Database::unreadable(why),
        };
        self.is_fresh = self.is_fresh && file.is_some_and(|file| self.put_back_database(&file).is_ok());
        Ok(database)
    }

    /// In place, and with its counters moved on, so that a connection that stays open drops what it has cached.
    fn put_back_database(&mut self, now: &[u8]) -> io::Result<()> {
        self.file.clone_from(&self.seeded.file);
        for places in COUNTERS {
            let count =
                now.get(places[0]..).and_then(<[u8]>::first_chunk).ok_or(io::ErrorKind::InvalidData)?;
            let next = u32::from_be_bytes(*count).wrapping_add(1).to_be_bytes();
            for place in places {
                self.file.get_mut(place..place + 4).ok_or(io::ErrorKind::InvalidData)?.copy_from_slice(&next);
            }
        }
        let flags = OFlags::WRONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = File::from(openat(&self.bench.data, DATABASE, flags, Mode::empty())?);
        file.set_len(self.file.len() as u64).and_then(|()| file.write_all_at(&self.file, 0))
    }
}

impl Place<'_> {
    fn take(&mut self, effects: &mut Effects) -> Result<(), trees::Error> {
        let now = contents(self.name, self.tree)?;
        let new = now.iter().filter(|(path, bytes)| self.before.get(*path) != Some(bytes));
        let gone = self.before.keys().filter(|path| !now.contains_key(*path));
        let changes =
            Vec::from_iter(new.map(|(path, bytes)| (path, Some(bytes))).chain(gone.map(|path| (path, None))));
        for (path, bytes) in &changes {
            let name = path.strip_prefix(MEDIA).ok().filter(|_| self.name == DATA);
            let name =
                name.map_or_else(|| Path::new(self.name).join(path), |name| Path::new("media").join(name));
            effects.insert(
                name.to_string_lossy().into(),
                bytes.map_or_else(|| "deleted".into(), |bytes| describe(bytes)),
            );
        }
        if !self.is_put_back {
            self.before = now;
            return Ok(());
        }
        changes.into_iter().try_for_each(|(path, _)| match self.before.get(path) {
            Some(bytes) => self.tree.write(path, bytes, bytes.starts_with(b"#!")),
            None => self.tree.remove(path),
        })
    }
}

fn contents(name: &str, tree: &Tree) -> Result<Files, trees::Error> {
    let is_known = |path: &Path| {
        JOURNALS.iter().chain(&[DATABASE, SERVER_SOCKET, STOP_SOCKET]).any(|name| path == *name)
    };
    let Listing { mut files, others } =
        files::list_times(2, tree, &|path| !(name == DATA && is_known(path)))?;
    files.extend(others.into_iter().map(|path| (path, b"(a link or a special file)".into())));
    Ok(files)
}

fn describe(bytes: &[u8]) -> String {
    let start = text::cut(&bytes[..bytes.len().min(80)].escape_ascii().to_string(), 60);
    format!("written with {} bytes \"{start}\" (SHA-256 {})", bytes.len(), hex::encode(Sha256::digest(bytes)))
}

/// SQLite opens only this copy, which no room can reach. A rollback journal is left out: it belongs to work that
/// was not committed, and can name a file for SQLite to delete.
fn copy_database(bench: &Bench) -> Result<Result<PathBuf, trees::Error>, Fault> {
    let copies = Tree::open(&bench.site.folder("copies")?)?;
    JOURNALS.iter().chain(&[DATABASE]).try_for_each(|name| copies.remove(name.as_ref()))?;
    for name in [DATABASE, WRITE_AHEAD_LOG].map(Path::new) {
        match bench.data.read(name, MAX_DATABASE_BYTES) {
            Ok(Some(bytes)) => copies.write(name, &bytes, false)?,
            Ok(None) => {}
            Err(why) => return Ok(Err(why)),
        }
    }
    Ok(Ok(copies.path().join(DATABASE)))
}
