//! What a store holds, and making it smaller.

use std::collections::HashSet;
use std::time::SystemTime;
use std::{fs, io};

use serde::Serialize;

use crate::entry::Entry;
use crate::layout::{OBJECTS, Shelf};
use crate::{Error, Key, Store};

/// An amount of content. What several URLs share counts once.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Size {
    /// The number of files.
    pub files: u64,
    /// Their length together.
    pub bytes: u64,
}

/// The newest reply to one URL.
#[derive(Debug, Clone, Serialize)]
pub struct Listed {
    /// What it is kept under.
    #[serde(flatten)]
    pub key: Key,
    /// Its HTTP status.
    pub status: u16,
    /// Its length.
    pub bytes: u64,
    /// Its hash, in hexadecimal.
    pub sha256: String,
    /// Whether it is a miss for agents.
    pub withheld: bool,
}

struct Object {
    name: [u8; 32],
    bytes: u64,
    used: SystemTime,
}

impl Size {
    pub(crate) fn add(&mut self, bytes: u64) {
        self.files += 1;
        self.bytes += bytes;
    }
}

impl Store {
    /// How much it holds.
    pub fn size(&self) -> Result<Size, Error> {
        let mut size = Size::default();
        self.objects().map_err(self.failure("read"))?.iter().for_each(|object| size.add(object.bytes));
        Ok(size)
    }

    /// Each URL that it can answer, in order. One is withheld if agents have no reply to it at all.
    pub fn list(&self) -> Result<Vec<Listed>, Error> {
        let entries = self.entries().map_err(self.failure("read"))?;
        let mut all: Vec<_> = entries
            .map(|(shelf, Entry { key, latest, .. })| Listed {
                key,
                status: latest.status,
                bytes: latest.bytes,
                sha256: hex::encode(latest.sha256),
                withheld: shelf == Shelf::Withheld,
            })
            .collect();
        all.sort_by_cached_key(|it| (it.key.url.clone(), it.key.upstream.clone(), it.withheld));
        all.dedup_by(|one, other| one.key == other.key);
        Ok(all)
    }

    /// Removes the files that were used longest ago until at most `max_bytes` are left, and returns how much
    /// that was. Notes stay. A room that is reading a removed file still gets all of it.
    pub fn prune(&self, max_bytes: u64) -> Result<Size, Error> {
        self.remove_down_to(max_bytes).map_err(self.failure("prune"))
    }

    /// The entries that can be read.
    fn entries(&self) -> io::Result<impl Iterator<Item = (Shelf, Entry)>> {
        let names = self.entry_names()?.into_iter();
        Ok(names.filter_map(|(shelf, name)| Some((shelf, self.layout.entry_named(shelf, &name)?))))
    }

    pub(crate) fn entry_names(&self) -> io::Result<Vec<(Shelf, [u8; 32])>> {
        let mut names = Vec::new();
        for shelf in Shelf::ALL {
            names.extend(self.layout.names(shelf.folder())?.into_iter().map(|name| (shelf, name)));
        }
        Ok(names)
    }

    pub(crate) fn failure(&self, action: &'static str) -> impl FnOnce(io::Error) -> Error {
        Error::file(action, &self.layout.root)
    }

    fn remove_down_to(&self, max_bytes: u64) -> io::Result<Size> {
        let notes = self.entries()?.filter(|(_, entry)| entry.key.is_note());
        let notes: HashSet<_> = notes.map(|(_, entry)| entry.latest.sha256).collect();
        let mut objects = self.objects()?;
        let total: u64 = objects.iter().map(|object| object.bytes).sum();
        objects.retain(|object| !notes.contains(&object.name));
        objects.sort_by_key(|object| object.used);

        let mut removed = Size::default();
        for object in objects {
            if total - removed.bytes <= max_bytes {
                break;
            }
            self.remove(OBJECTS, &object.name)?;
            removed.add(object.bytes);
        }
        for (shelf, entry) in self.entries()? {
            if !entry.editions().any(|edition| self.layout.path(OBJECTS, &edition.sha256).exists()) {
                self.remove(shelf.folder(), &entry.key.hash())?;
            }
        }
        Ok(removed)
    }

    /// Another process may be pruning too.
    fn remove(&self, folder: &str, name: &[u8; 32]) -> io::Result<()> {
        match fs::remove_file(self.layout.path(folder, name)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            other => other,
        }
    }

    fn objects(&self) -> io::Result<Vec<Object>> {
        let describe = |name| {
            let file = self.layout.path(OBJECTS, &name).metadata().ok()?;
            Some(Object { name, bytes: file.len(), used: file.modified().ok()? })
        };
        Ok(self.layout.names(OBJECTS)?.into_iter().filter_map(describe).collect())
    }
}
