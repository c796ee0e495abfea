//! Working out in memory what a patch makes of a tree, and checking that the result can be put there.

use std::collections::{BTreeMap, BTreeSet};

use rustix::fs::AtFlags;
use rustix::io::Errno;

use super::reader::Reader;
use super::{Action, BlobMode, Body, FileDiff, LIMITS, Patch, Version, binary, hunks};
use crate::cursor::{Cursor, Reached};
use crate::limits::Budget;
use crate::meta::Meta;
use crate::names::{self, git_refuses, shown};
use crate::{Error, Kind, Limit};

const MAX_SEARCH_BYTES: u64 = 4 << 30;

#[derive(Default)]
pub(super) struct Plan {
    /// What each path that the patch touches ends up as; `None` for nothing.
    pub(super) outcomes: BTreeMap<Vec<u8>, Option<Outcome>>,
    /// Folders that give way to a file or a link, and hold nothing that stays.
    pub(super) displaced: BTreeSet<Vec<u8>>,
}

#[derive(Clone)]
pub(super) struct Outcome {
    pub(super) version: Version,
    /// The entry that it derives from, whose owner and permissions it keeps.
    pub(super) origin: Option<Meta>,
}

pub(super) fn plan(patch: &Patch, cursor: &mut Cursor) -> Result<Plan, Error> {
    let mut planner = Planner {
        text: &patch.bytes,
        cursor,
        plan: Plan::default(),
        content: Budget::new(Limit::ContentBytes, LIMITS.content_bytes),
        search: Budget::new(Limit::SearchBytes, MAX_SEARCH_BYTES),
    };
    for commit in &patch.commits {
        planner.run_commit(commit)?;
    }
    let Planner { mut plan, cursor, .. } = planner;
    for (path, outcome) in &plan.outcomes {
        if let Some(outcome) = outcome {
            check_link(path, &outcome.version)?;
            check_way(&plan, cursor, path)?;
            if cursor.look_up(path)?.is_some_and(|meta| meta.kind == Kind::Folder) {
                check_emptied(&plan, cursor, path)?;
                plan.displaced.insert(path.clone());
            }
        }
        check_writable(cursor, path)?;
    }
    Ok(plan)
}

struct Planner<'a> {
    text: &'a [u8],
    cursor: &'a mut Cursor,
    plan: Plan,
    content: Budget,
    search: Budget,
}

impl Planner<'_> {
    fn run_commit(&mut self, diffs: &[FileDiff]) -> Result<(), Error> {
        // Renames and copies start from the tree as it was before their commit, so files can swap names.
        let mut sources = Vec::with_capacity(diffs.len());
        for diff in diffs {
            sources.push(match &diff.action {
                Action::Rename { from } | Action::Copy { from } => Some(self.load(from)?),
                _ => None,
            });
        }
        for diff in diffs {
            if let Action::Rename { from } = &diff.action {
                self.plan.outcomes.insert(from.clone(), None);
            }
        }
        for (diff, source) in diffs.iter().zip(sources) {
            let old = if matches!(diff.action, Action::Modify | Action::Delete) {
                Some(self.load(&diff.path)?)
            } else {
                self.check_free(&diff.path)?;
                source
            };
            let outcome = self.run_diff(diff, old)?;
            self.plan.outcomes.insert(diff.path.clone(), outcome);
        }
        Ok(())
    }

    fn run_diff(&mut self, diff: &FileDiff, old: Option<Outcome>) -> Result<Option<Outcome>, Error> {
        let path = &diff.path;
        let old_mode = old.as_ref().map(|old| old.version.mode);
        if let Some(found) = old_mode.map(BlobMode::kind) {
            // A diff with no modes may be from `diff`, which reads through links.
            let wanted = diff.old_mode.map_or(Kind::File, BlobMode::kind);
            let just_moved = diff.old_mode.is_none() && matches!(diff.body, Body::Unchanged);
            if found != wanted && !just_moved {
                return Err(Error::does_not_fit(path, format!("it is a {found}, not a {wanted}")));
            }
            if diff.new_mode.is_some_and(|mode| mode.kind() != found) {
                return Err(Error::does_not_fit(
                    path,
                    "a change of mode cannot turn a file into a link, or back",
                ));
            }
        }
        let (before, origin) = old.map_or((Vec::new(), None), |old| (old.version.contents, old.origin));
        let contents = self.run_body(diff, before)?;
        if diff.action == Action::Delete {
            if !contents.is_empty() {
                return Err(Error::does_not_fit(path, "it holds more than the patch deletes"));
            }
            return Ok(None);
        }
        Limit::FileBytes.check(contents.len() as u64, LIMITS.file_bytes, path)?;
        self.content.spend(contents.len() as u64, path)?;
        let mode = diff.new_mode.or(old_mode).unwrap_or(BlobMode::Plain);
        Ok(Some(Outcome { version: Version { mode, contents }, origin }))
    }

    fn run_body(&mut self, diff: &FileDiff, before: Vec<u8>) -> Result<Vec<u8>, Error> {
        let path = &diff.path;
        let (old_id, new_id) = diff.ids.as_ref().map_or(("", ""), |(old, new)| (old, new));
        let binary_at = match &diff.body {
            Body::Unchanged => return Ok(before),
            Body::Text(range) => {
                return hunks::apply(
                    Reader::new(self.text, range.start),
                    range.end,
                    &before,
                    &mut self.search,
                    path,
                );
            }
            Body::Binary(start) => Some(*start),
            Body::BinaryOmitted => None,
        };
        if diff.action != Action::Create && !binary::is_named(&before, old_id) {
            return Err(Error::does_not_fit(path, "its contents are not those that the patch was made from"));
        }
        let Some(start) = binary_at else { return Ok(Vec::new()) };
        // The parser has already bounded the sum of these.
        let mut inflated = Budget::new(Limit::FileBytes, LIMITS.file_bytes);
        let after =
            binary::read(&mut Reader::new(self.text, start), &mut inflated, path)?.apply(&before, path)?;
        if diff.action != Action::Delete && !binary::is_named(&after, new_id) {
            return Err(Error::does_not_fit(path, "the result is not what the `index` line names"));
        }
        Ok(after)
    }

    /// The file or link at `path` after the diffs so far.
    fn load(&mut self, path: &[u8]) -> Result<Outcome, Error> {
        let missing = || Error::does_not_fit(path, "it does not exist");
        if let Some(planned) = self.plan.outcomes.get(path) {
            let outcome = planned.as_ref().ok_or_else(missing)?;
            self.content.spend(outcome.version.contents.len() as u64, path)?;
            return Ok(outcome.clone());
        }
        if let Reached::Blocked { path: obstacle, kind } = self.cursor.go_to(names::split(path).0)? {
            return Err(blocked(path, &obstacle, kind));
        }
        let meta = self.cursor.look_up(path)?.ok_or_else(missing)?;
        if !meta.kind.is_blob() {
            return Err(Error::does_not_fit(path, format!("it is a {}", meta.kind)));
        }
        let contents = self.cursor.read_blob(path, meta.kind, LIMITS.file_bytes)?;
        self.content.spend(contents.len() as u64, path)?;
        Ok(Outcome { version: Version { mode: BlobMode::of(&meta), contents }, origin: Some(meta) })
    }

    /// A folder may be there for now: the rest of the patch may empty it.
    fn check_free(&mut self, path: &[u8]) -> Result<(), Error> {
        let taken = match self.plan.outcomes.get(path) {
            Some(planned) => planned.is_some(),
            None => self.cursor.look_up(path)?.is_some_and(|meta| meta.kind != Kind::Folder),
        };
        if taken { Err(Error::does_not_fit(path, "it already exists")) } else { Ok(()) }
    }
}

fn check_link(path: &[u8], version: &Version) -> Result<(), Error> {
    let target = &version.contents;
    let why = if version.mode != BlobMode::Link {
        return Ok(());
    } else if git_refuses(path, true) {
        ".gitmodules may not be a link"
    } else if target.is_empty() || target.contains(&0) || target.len() as u64 > LIMITS.path_bytes {
        "the link's target is empty, too long or contains a NUL byte"
    } else {
        return Ok(());
    };
    Err(Error::BadPath { path: shown(path), why })
}

/// Checks that everything on the way to `path` ends up as a folder, or as nothing.
fn check_way(plan: &Plan, cursor: &mut Cursor, path: &[u8]) -> Result<(), Error> {
    for folder in names::ancestors(path) {
        if let Some(Some(outcome)) = plan.outcomes.get(folder) {
            return Err(blocked(path, folder, outcome.version.mode.kind()));
        }
    }
    match cursor.go_to(names::split(path).0)? {
        Reached::Blocked { path: obstacle, kind } if !plan.outcomes.contains_key(&obstacle) => {
            Err(blocked(path, &obstacle, kind))
        }
        _ => Ok(()),
    }
}

fn check_emptied(plan: &Plan, cursor: &mut Cursor, path: &[u8]) -> Result<(), Error> {
    let mut entries = Budget::new(Limit::Entries, LIMITS.entries);
    cursor.reach(path)?;
    cursor.walk(|folder, name, kind| {
        entries.spend(1, path)?;
        if kind == Kind::Folder {
            return Ok(true);
        }
        let inner = names::join(folder.path, name);
        match plan.outcomes.get(&inner) {
            Some(None) => Ok(false),
            _ => Err(Error::does_not_fit(path, format!("it is a folder that still holds {}", shown(&inner)))),
        }
    })
}

/// Checks the innermost folder that exists on the way to `path`.
fn check_writable(cursor: &mut Cursor, path: &[u8]) -> Result<(), Error> {
    cursor.go_to(names::split(path).0)?;
    let folder = cursor.folder();
    match rustix::fs::accessat(folder.handle, ".", rustix::fs::Access::WRITE_OK, AtFlags::empty()) {
        Err(Errno::ACCESS) => {
            Err(Error::does_not_fit(path, format!("the folder {} is read-only", shown(folder.path))))
        }
        // The write itself reports anything else.
        _ => Ok(()),
    }
}

fn blocked(path: &[u8], obstacle: &[u8], kind: Kind) -> Error {
    Error::does_not_fit(path, format!("{} is a {kind}, not a folder", shown(obstacle)))
}
