//! Deciding which candidate paths changed, and on whose side.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use rustix::io::Errno;

use super::{FreezeOptions, Sides};
use crate::copy::{Blob, Stamp, Was};
use crate::cursor::{Cursor, Reached, next_data};
use crate::limits::Budget;
use crate::meta::Meta;
use crate::names::{self, git_refuses};
use crate::{Error, Kind, Limit, Snapshot};

const CHUNK_BYTES: u64 = 128 << 10;

pub(super) struct Change {
    pub(super) path: Vec<u8>,
    pub(super) old: Option<Meta>,
    pub(super) new: Option<Meta>,
    pub(super) base_moved: bool,
}

/// The candidates that belong in the patch, in the order of their bytes.
pub(super) fn changes(
    sides: &mut Sides,
    mut candidates: Vec<Vec<u8>>,
    options: &FreezeOptions<'_>,
) -> Result<Vec<Change>, Error> {
    let limits = &options.limits;
    let mut files = Budget::new(Limit::ChangedFiles, limits.changed_files);
    let mut content = Budget::new(Limit::ContentBytes, limits.content_bytes);
    let mut changes = Vec::new();
    candidates.sort_unstable();
    for path in candidates {
        let Some(change) = compare(sides, path, options.snapshot)? else { continue };
        files.spend(1, &change.path)?;
        for meta in change.old.iter().chain(&change.new) {
            Limit::FileBytes.check(meta.size, limits.file_bytes, &change.path)?;
            content.spend(meta.size, &change.path)?;
        }
        changes.push(change);
    }
    Ok(changes)
}

/// Whether a patch can hold an entry of this kind at `path`, none of whose names is a spelling of `.git`.
pub(super) fn is_storable(path: &[u8], kind: Kind) -> bool {
    kind == Kind::File || (kind == Kind::Link && !git_refuses(path, true))
}

fn compare(sides: &mut Sides, path: Vec<u8>, snapshot: Option<&Snapshot>) -> Result<Option<Change>, Error> {
    let storable = |meta: &Meta| is_storable(&path, meta.kind);
    let new = sides.work.look_up(&path)?.filter(storable);
    if let Some(snapshot) = snapshot {
        let untouched = match (snapshot.find(&path), &new) {
            (Some(Was::Blob(blob)), Some(meta)) => {
                // Where stamps cannot be trusted, a base that is still the original settles it by content.
                let doubtful = snapshot.stamps_miss_writes && blob.digest.is_none();
                is_as_copied(&mut sides.work, &path, meta, blob, blob.work)?
                    && !(doubtful
                        && sides.base.look_up(&path)?.is_some_and(|old| Stamp::of(&old) == blob.base))
            }
            (Some(Was::Blob(_)), None) => false,
            (Some(Was::Blank), _) => true,
            (Some(Was::Folder { .. }) | None, new) => new.is_none(),
        };
        if untouched {
            return Ok(None);
        }
    }
    let in_base = sides.base.look_up(&path)?;
    let old = in_base.filter(storable);
    let same = match (&old, &new) {
        (Some(old), Some(new)) => is_same(sides, &path, old, new)?,
        (old, new) => old.is_none() && new.is_none(),
    };
    if same {
        return Ok(None);
    }
    let base_moved = match snapshot {
        Some(snapshot) => has_moved(&mut sides.base, &path, in_base, snapshot)?,
        None => false,
    };
    Ok(Some(Change { path, old, new, base_moved }))
}

/// Whether one side's entry, stamped `stamp` at the copy, is known not to have changed since.
fn is_as_copied(
    side: &mut Cursor,
    path: &[u8],
    meta: &Meta,
    blob: &Blob,
    stamp: Stamp,
) -> Result<bool, Error> {
    let Some(digest) = &blob.digest else { return Ok(!blob.racy && Stamp::of(meta) == stamp) };
    Ok((meta.kind, meta.size, meta.mode & 0o100) == (blob.kind, stamp.size, stamp.mode & 0o100)
        && Blob::digest_of(&side.read_blob(path, meta.kind, stamp.size)?) == **digest)
}

fn has_moved(base: &mut Cursor, path: &[u8], now: Option<Meta>, snapshot: &Snapshot) -> Result<bool, Error> {
    Ok(match (snapshot.find(path), now) {
        (Some(Was::Blob(blob)), Some(meta)) => !is_as_copied(base, path, &meta, blob, blob.base)?,
        // A patch that replaces a folder does not apply if that has gained files, so none can be lost.
        (Some(Was::Folder { .. }), meta) => meta.is_some_and(|meta| meta.kind != Kind::Folder),
        (Some(_), _) => true,
        (None, Some(meta)) => meta.kind != Kind::Special,
        // The path is new, but the base may have gained a file where it needs a folder.
        (None, None) => match base.go_to(names::split(path).0)? {
            Reached::Blocked { path, .. } => !matches!(snapshot.find(&path), Some(Was::Blob(_))),
            Reached::Folder | Reached::Absent => false,
        },
    })
}

pub(super) fn is_same(sides: &mut Sides, path: &[u8], old: &Meta, new: &Meta) -> Result<bool, Error> {
    if (old.kind, old.size, old.executable()) != (new.kind, new.size, new.executable()) {
        return Ok(false);
    }
    let (folder, name) = names::split(path);
    let (base, work) = (sides.base.reach(folder)?, sides.work.reach(folder)?);
    if old.kind == Kind::Link {
        return Ok(base.read_link(name)? == work.read_link(name)?);
    }
    let old = base.open_listed(name)?.ok_or_else(|| base.fail("read", name, Errno::NOENT))?;
    let new = work.open_listed(name)?.ok_or_else(|| work.fail("read", name, Errno::NOENT))?;
    same_contents(&old, &new).map_err(|cause| work.fail("compare", name, cause))
}

/// Compares files of any size in bounded memory, passing over the holes that they share.
fn same_contents((old, old_meta): &(File, Meta), (new, new_meta): &(File, Meta)) -> io::Result<bool> {
    if old_meta.size != new_meta.size {
        return Ok(false);
    }
    let capacity = old_meta.size.min(CHUNK_BYTES) as usize;
    let (mut old_chunk, mut new_chunk) = (vec![0; capacity], vec![0; capacity]);
    let mut position = 0;
    loop {
        let data = [next_data(old, old_meta, position)?, next_data(new, new_meta, position)?];
        let Some(data) = data.into_iter().flatten().min_by_key(|data| data.start) else { return Ok(true) };
        for start in data.clone().step_by(CHUNK_BYTES as usize) {
            let length = (data.end - start).min(CHUNK_BYTES) as usize;
            old.read_exact_at(&mut old_chunk[..length], start)?;
            new.read_exact_at(&mut new_chunk[..length], start)?;
            if old_chunk[..length] != new_chunk[..length] {
                return Ok(false);
            }
        }
        position = data.end;
    }
}
