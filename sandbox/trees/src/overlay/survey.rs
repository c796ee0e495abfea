//! One look at each entry of a lower layer: its stamp, and whether the upper layer must stand in for it.

use std::collections::{HashMap, HashSet};

use super::{Marks, Overlay};
use crate::copy::{Blob, Record, Was, check_cancelled, wall_clock};
use crate::cursor::{Access, Cursor};
use crate::meta::Meta;
use crate::{CopyOptions, Error, Kind, Owner, Snapshot, Tree, names};

pub(super) struct Survey {
    pub(super) snapshot: Snapshot,
    pub(super) started: i64,
    /// A folder comes before what is in it.
    pub(super) needs: Vec<(Vec<u8>, Need)>,
}

/// What the upper layer must have at a path.
#[derive(Clone, Copy)]
pub(super) enum Need {
    Whiteout,
    Blank(Kind),
    Copy(Kind),
    Folder { opaque: bool },
}

struct Pending {
    path: Vec<u8>,
    index: usize,
    /// The upper layer has a folder here that merges with the lower one.
    in_upper: bool,
    /// The overlay cannot read this folder of the lower layer, so all of it is copied.
    closed: bool,
}

struct Surveyor {
    lower: Cursor,
    upper: Cursor,
    marks: Marks,
    owner: Owner,
    blank: HashSet<Vec<u8>>,
    pending: Vec<Pending>,
    found: Survey,
}

pub(super) fn survey(
    overlay: &Overlay,
    owner: Owner,
    options: &CopyOptions,
    earlier: Option<Snapshot>,
) -> Result<Survey, Error> {
    let started = wall_clock();
    let lower = Tree::open_as_is(&overlay.lower)?.cursor(Access::AsIs)?;
    let upper = Tree::open(&overlay.upper)?.cursor(Access::Read)?;
    let mut snapshot = Snapshot::new(&lower, &upper)?;
    if let Some(earlier) = earlier.filter(Snapshot::is_sound) {
        snapshot.folders = earlier.folders;
    }
    let mut surveyor = Surveyor {
        lower,
        upper,
        marks: overlay.marks,
        owner,
        blank: names::relative_set(&options.blank)?,
        pending: vec![Pending { path: Vec::new(), index: 0, in_upper: true, closed: false }],
        found: Survey { snapshot, started, needs: Vec::new() },
    };
    while let Some(folder) = surveyor.pending.pop() {
        check_cancelled(options)?;
        surveyor.scan(&folder)?;
    }
    Ok(surveyor.found)
}

impl Surveyor {
    fn scan(&mut self, at: &Pending) -> Result<(), Error> {
        let mut above = if at.in_upper { self.upper_entries(&at.path)? } else { HashMap::new() };
        let mut hidden = self.hidden_names(&at.path);
        let earlier = std::mem::take(&mut self.found.snapshot.folders[at.index]);
        let earlier_at = |name: &[u8]| Record::among(&earlier, name).map(|record| &record.was);
        let mut records = Vec::new();
        for (name, meta) in self.lower_entries(&at.path)? {
            let is_hidden = hidden.remove(&name) == Some(true);
            let was = match above.get(&name) {
                Some(_) if matches!(earlier_at(&name), Some(Was::Blank)) => continue,
                _ if is_hidden => {
                    self.need(at, &name, Need::Blank(meta.kind));
                    Was::Blank
                }
                Some(&merges) if !(merges && meta.kind == Kind::Folder) => continue,
                in_upper if meta.kind == Kind::Folder => {
                    self.note_folder(at, &name, &meta, in_upper.is_some(), earlier_at(&name))
                }
                _ if meta.kind == Kind::Special => {
                    self.need(at, &name, Need::Whiteout);
                    continue;
                }
                _ => self.note_blob(at, &name, &meta),
            };
            above.remove(&name);
            records.push(Record { name: name.into(), was });
        }
        // The operator may make these while the overlay is in use.
        for name in hidden.keys().filter(|name| !above.contains_key(*name)) {
            self.need(at, name, Need::Whiteout);
        }
        // What the upper layer covers is still what it was made from.
        records.extend(earlier.into_iter().filter(|record| above.contains_key(&*record.name)));
        records.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        self.found.snapshot.folders[at.index] = records;
        Ok(())
    }

    fn note_folder(
        &mut self,
        at: &Pending,
        name: &[u8],
        meta: &Meta,
        in_upper: bool,
        was: Option<&Was>,
    ) -> Was {
        let folders = &mut self.found.snapshot.folders;
        let index = match was {
            Some(Was::Folder { index }) => *index,
            _ => {
                folders.push(Vec::new());
                folders.len() - 1
            }
        };
        let is_foreign = meta.owner != self.owner;
        // Root's powers do not extend to an owner that the mount does not map.
        let closed = at.closed || (is_foreign && !in_upper && meta.mode & 0o005 != 0o005);
        if closed || is_foreign {
            self.need(at, name, Need::Folder { opaque: closed && !at.closed });
        }
        self.pending.push(Pending { path: names::join(&at.path, name), index, in_upper, closed });
        Was::Folder { index }
    }

    fn note_blob(&mut self, at: &Pending, name: &[u8], meta: &Meta) -> Was {
        let mut blob = Blob::new(meta, meta);
        if at.closed || meta.owner != self.owner {
            self.need(at, name, Need::Copy(meta.kind));
        } else {
            // With no digest, a racy entry counts as touched.
            let _ = blob.allow_for_races(self.lower.folder(), name, self.found.started, i64::MAX);
        }
        Was::Blob(blob)
    }

    fn need(&mut self, at: &Pending, name: &[u8], need: Need) {
        self.found.needs.push((names::join(&at.path, name), need));
    }

    fn lower_entries(&mut self, path: &[u8]) -> Result<Vec<(Vec<u8>, Meta)>, Error> {
        let (folder, mut entries) = (self.lower.reach(path)?, Vec::new());
        folder.for_each(|name, _| {
            entries.extend(folder.stat(name)?.map(|meta| (name.to_vec(), meta)));
            Ok(())
        })?;
        Ok(entries)
    }

    /// Each name, and whether it is a folder that merges with the lower layer's.
    fn upper_entries(&mut self, path: &[u8]) -> Result<HashMap<Vec<u8>, bool>, Error> {
        let mut entries = HashMap::new();
        self.upper.reach(path)?.for_each(|name, kind| {
            entries.insert(name.to_vec(), kind == Kind::Folder);
            Ok(())
        })?;
        for (name, merges) in entries.iter_mut().filter(|(_, is_folder)| **is_folder) {
            *merges = !self.marks.replaces(self.upper.reach(&names::join(path, name))?)?;
        }
        Ok(entries)
    }

    /// The names in a folder that are hidden (true), or on the way to something that is.
    fn hidden_names(&self, folder: &[u8]) -> HashMap<Vec<u8>, bool> {
        let mut hidden = HashMap::new();
        for rest in self.blank.iter().filter_map(|path| names::below(folder, path)) {
            let name = names::ancestors(rest).next().unwrap_or(rest);
            *hidden.entry(name.to_vec()).or_default() |= name == rest;
        }
        hidden
    }
}
