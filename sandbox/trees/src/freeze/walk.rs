//! Walking both trees for the paths that may have changed.

use std::collections::{BTreeMap, HashSet, btree_map};

use super::rules::Rules;
use super::{FreezeOptions, Frozen, Sides, WhyLeftOut};
use crate::copy::Was;
use crate::cursor::{Cursor, Folder, Reached};
use crate::limits::Budget;
use crate::meta::Id;
use crate::names::{self, git_refuses};
use crate::{Error, Kind, Limit};

/// Every path, not ignored or skipped, at which either tree has a file or a link.
pub(super) fn candidates(
    sides: &mut Sides,
    options: &FreezeOptions<'_>,
    frozen: &mut Frozen,
) -> Result<Vec<Vec<u8>>, Error> {
    let limits = &options.limits;
    let mut walk = Walk {
        rules: Rules::new(options),
        skip: names::relative_set(&options.skip)?,
        base_entries: Budget::new(Limit::Entries, limits.entries),
        work_entries: Budget::new(Limit::Entries, limits.entries),
        added: Budget::new(Limit::ChangedFiles, limits.changed_files),
        roots: [sides.base.id(), sides.work.id()],
        candidates: Vec::new(),
        sides,
        options,
        frozen,
    };
    let root = Pair { base: Some(Kind::Folder), work: Some(Kind::Folder) };
    let mut open = vec![walk.open(Vec::new(), root, Within { ignored: false, layered: true })?];
    while let Some(folder) = open.last_mut() {
        let Some((name, pair)) = folder.entries.next() else {
            if let Some(upper) = walk.sides.upper.as_mut().filter(|upper| upper.cursor.path() == folder.path)
            {
                upper.cursor.leave()?;
            }
            open.pop();
            walk.rules.leave();
            continue;
        };
        let inner = walk.visit(names::join(&folder.path, &name), pair, folder.within)?;
        open.extend(inner);
    }
    Ok(walk.candidates)
}

struct Walk<'a> {
    sides: &'a mut Sides,
    options: &'a FreezeOptions<'a>,
    frozen: &'a mut Frozen,
    rules: Rules,
    skip: HashSet<Vec<u8>>,
    base_entries: Budget,
    work_entries: Budget,
    /// Counted here as well as in the comparison, so that new files cannot fill memory with paths.
    added: Budget,
    roots: [Id; 2],
    candidates: Vec<Vec<u8>>,
}

/// What each tree has at one path.
#[derive(Clone, Copy, Default)]
struct Pair {
    base: Option<Kind>,
    work: Option<Kind>,
}

/// What holds for a folder and, unless it says otherwise, for those in it.
#[derive(Clone, Copy)]
struct Within {
    ignored: bool,
    /// The work tree shows the base's own entries here, but for those that the upper layer names.
    layered: bool,
}

type Entries = BTreeMap<Vec<u8>, Pair>;

struct OpenFolder {
    path: Vec<u8>,
    within: Within,
    entries: btree_map::IntoIter<Vec<u8>, Pair>,
}

impl Walk<'_> {
    fn open(&mut self, path: Vec<u8>, pair: Pair, within: Within) -> Result<OpenFolder, Error> {
        let touched = if within.layered { self.list_touched(&path, pair, within.ignored)? } else { None };
        let within = Within { layered: touched.is_some(), ..within };
        let entries = touched.map_or_else(|| self.list_all(&path, pair, within.ignored), Ok)?;
        Ok(OpenFolder { path, within, entries: entries.into_iter() })
    }

    /// The entries that the upper layer names, unless this folder must be compared whole.
    fn list_touched(&mut self, path: &[u8], pair: Pair, ignored: bool) -> Result<Option<Entries>, Error> {
        let (Some(upper), Some(Kind::Folder)) = (&mut self.sides.upper, pair.work) else { return Ok(None) };
        let work = self.sides.work.reach(path)?;
        if upper.cursor.go_to(path)? != Reached::Folder || upper.marks.replaces(upper.cursor.folder())? {
            return Ok(None);
        }
        let base = (pair.base == Some(Kind::Folder)).then(|| self.sides.base.reach(path)).transpose()?;
        let kind_in = |side: Option<Folder<'_>>, name: &[u8]| {
            Ok::<_, Error>(side.map(|side| side.stat(name)).transpose()?.flatten().map(|meta| meta.kind))
        };
        let gitignore = kind_in(base, b".gitignore")?.filter(|_| !ignored);
        self.rules.enter(path, base, gitignore, kind_in(base, b".git")?)?;
        let mut entries = Entries::new();
        upper.cursor.folder().for_each(|name, _| {
            let in_base = kind_in(base, name)?;
            if ignored && in_base.is_none() {
                return Ok(());
            }
            entries.insert(name.to_vec(), Pair { base: in_base, work: kind_in(Some(work), name)? });
            self.work_entries.spend(1, path)
        })?;
        Ok(Some(entries))
    }

    fn list_all(&mut self, path: &[u8], pair: Pair, ignored: bool) -> Result<Entries, Error> {
        let mut entries = Entries::new();
        let base = (pair.base == Some(Kind::Folder)).then(|| self.sides.base.reach(path)).transpose()?;
        if let Some(base) = base {
            base.for_each(|name, kind| {
                entries.entry(name.to_vec()).or_default().base = Some(kind);
                self.base_entries.spend(1, path)
            })?;
        }
        let in_base = |name: &[u8]| entries.get(name).and_then(|pair| pair.base);
        self.rules.enter(path, base, in_base(b".gitignore").filter(|_| !ignored), in_base(b".git"))?;
        if pair.work == Some(Kind::Folder) {
            let work = self.sides.work.reach(path)?;
            if ignored {
                // Only the base's names can count here, so whatever a build put beside them is never listed.
                for (name, pair) in &mut entries {
                    pair.work = work.stat(name)?.map(|meta| meta.kind);
                }
            } else {
                work.for_each(|name, kind| {
                    entries.entry(name.to_vec()).or_default().work = Some(kind);
                    self.work_entries.spend(1, path)
                })?;
            }
        }
        Ok(entries)
    }

    /// Judges one path, and opens it if there is more to see under it.
    fn visit(&mut self, path: Vec<u8>, pair: Pair, within: Within) -> Result<Option<OpenFolder>, Error> {
        let in_ignored = within.ignored;
        let was = self.options.snapshot.map(|snapshot| snapshot.find(&path));
        let added_to_base = matches!(was, Some(None)) && pair.work.is_none();
        if path == b".git"
            || added_to_base
            || matches!(was, Some(Some(Was::Blank)))
            || self.skip.contains(&path)
        {
            return Ok(None);
        }
        let name = names::split(&path).1;
        if git_refuses(name, false) {
            if pair.work.is_some() && !in_ignored {
                let why = if name == b".git" { WhyLeftOut::NestedGit } else { WhyLeftOut::RefusedName };
                self.frozen.leave_out(&path, why);
            }
            return Ok(None);
        }
        let not_folder = |kind: Option<Kind>| kind.is_some_and(|kind| kind != Kind::Folder);
        if not_folder(pair.base) || not_folder(pair.work) {
            let was_blob = matches!(was, Some(Some(Was::Blob(_))));
            self.visit_leaf(&path, pair, in_ignored, was_blob)?;
        }

        let pair = Pair {
            base: inner_folder(&mut self.sides.base, &path, pair.base, self.roots[1])?,
            work: inner_folder(&mut self.sides.work, &path, pair.work, self.roots[0])?,
        };
        if pair.base.is_none() && pair.work.is_none() {
            return Ok(None);
        }
        let ignored = in_ignored || self.rules.ignores(&path, true);
        if ignored && !(pair.base.is_some() && self.rules.tracks(&path, true)?) {
            return Ok(None);
        }
        self.options.limits.check_path(&path)?;
        self.open(path, pair, Within { ignored, ..within }).map(Some)
    }

    fn visit_leaf(&mut self, path: &[u8], pair: Pair, in_ignored: bool, was_blob: bool) -> Result<(), Error> {
        let storable = |kind: Option<Kind>| kind.is_some_and(|kind| super::compare::is_storable(path, kind));
        let (in_base, in_work) = (storable(pair.base), storable(pair.work));
        if (in_ignored || self.rules.ignores(path, false)) && !(in_base && self.rules.tracks(path, false)?) {
            return Ok(());
        }
        match pair.work {
            Some(Kind::Special) => self.frozen.leave_out(path, WhyLeftOut::SpecialFile),
            Some(Kind::Link) if !in_work => self.frozen.leave_out(path, WhyLeftOut::RefusedName),
            _ => {}
        }
        if in_work && !in_base && !was_blob {
            self.added.spend(1, path)?;
        }
        if in_base || in_work {
            self.options.limits.check_path(path)?;
            self.candidates.push(path.to_vec());
        }
        Ok(())
    }
}

/// `kind`, if that is a folder and not the other tree nested inside this one.
fn inner_folder(
    side: &mut Cursor,
    path: &[u8],
    kind: Option<Kind>,
    other_root: Id,
) -> Result<Option<Kind>, Error> {
    if kind != Some(Kind::Folder) {
        return Ok(None);
    }
    Ok(side.look_up(path)?.filter(|meta| meta.id != other_root).and(kind))
}
