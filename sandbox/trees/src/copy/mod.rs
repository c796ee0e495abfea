//! Copying a tree.
//!
//! One thread walks and makes folders. Once the tree proves big, it shares the files with a second thread.
//! Folders get their modes and times last, when nothing more will be written in them.

mod blobs;
mod snapshot;

use std::collections::HashSet;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::mpsc::{self, SyncSender, TrySendError};
use std::thread::{self, Scope, ScopedJoinHandle};

use blobs::Names;
pub(crate) use blobs::{check_cancelled, copy_blobs, make_blank, read_clock, set_attributes};
pub use snapshot::Snapshot;
pub(crate) use snapshot::{Blob, Record, Stamp, Was, wall_clock};

use crate::cursor::{Access, Cursor, Folder};
use crate::meta::{Id, Meta};
use crate::remove::remove;
use crate::{Error, Kind, Owner, Tree, names};

const FILES_BEFORE_SECOND_THREAD: usize = 256;
const BATCH_FILES: usize = 64;
const QUEUED_BATCHES: usize = 4;

/// How to copy.
#[derive(Clone, Debug, Default)]
pub struct CopyOptions {
    /// Who gets the copy, if not the caller.
    pub owner: Option<Owner>,
    /// Leave out every entry named `.git`, at any depth.
    pub skip_git: bool,
    /// Relative paths to copy as an empty file or an empty folder. Links in them are not resolved.
    pub blank: Vec<PathBuf>,
    /// Relative paths not to copy at all.
    pub skip: Vec<PathBuf>,
    /// Stops the copy with [`Error::Cancelled`] once set.
    pub cancel: Option<&'static AtomicBool>,
}

/// Copies `from` into `to`, which is made if absent; entries in the way there are replaced.
///
/// Modes (less the set-id bits), modification times, links and holes are kept. Special files are skipped,
/// and so is `to` if it lies inside `from`. After an error, the caller removes the partial copy.
pub fn copy_tree(from: &Path, to: &Path, options: &CopyOptions) -> Result<Snapshot, Error> {
    copy(&Tree::open_as_is(from)?, to, options)
}

pub(crate) fn copy(from: &Tree, to: &Path, options: &CopyOptions) -> Result<Snapshot, Error> {
    let started = wall_clock();
    let blank = names::relative_set(&options.blank)?;
    let skip = names::relative_set(&options.skip)?;
    let root_meta = from.cursor(Access::AsIs)?.folder().meta()?;
    std::fs::create_dir_all(to).map_err(|cause| Error::io("make the folder", to, cause))?;
    let to = Tree::open(to)?;
    let (source, target) = (from.cursor(Access::Read)?, to.cursor(Access::Write)?);
    let resolve =
        |tree: &Tree| tree.path().canonicalize().map_err(|cause| Error::io("resolve", tree.path(), cause));
    if source.id() == target.id() || resolve(from)?.starts_with(resolve(&to)?) {
        return Err(Error::wrong_tree(to.path(), "it is, or contains, the folder to be copied"));
    }
    let mut snapshot = Snapshot::new(&source, &target)?;
    let mut metas = vec![root_meta];
    thread::scope(|scope| {
        let mut copier = Copier {
            work_root: target.id(),
            source,
            target,
            options,
            blank,
            skip,
            folders: &mut snapshot.folders,
            metas: &mut metas,
            files: 0,
            scope,
            helper: None,
        };
        copier.walk()?;
        copier.join_helper()
    })?;
    for records in &mut snapshot.folders {
        records.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    }
    finish(&to, &mut snapshot, &metas, started, options)?;
    Ok(snapshot)
}

struct Copier<'scope, 'env> {
    source: Cursor,
    target: Cursor,
    work_root: Id,
    options: &'env CopyOptions,
    blank: HashSet<Vec<u8>>,
    skip: HashSet<Vec<u8>>,
    folders: &'env mut Vec<Vec<Record>>,
    /// The original of each of `folders`.
    metas: &'env mut Vec<Meta>,
    files: usize,
    scope: &'scope Scope<'scope, 'env>,
    helper: Option<(SyncSender<Batch>, ScopedJoinHandle<'scope, Copied>)>,
}

/// Records, by the index of their folder.
type Copied = Result<Vec<(usize, Vec<Record>)>, Error>;

struct Batch {
    index: usize,
    path: Vec<u8>,
    from: Arc<OwnedFd>,
    to: Arc<OwnedFd>,
    names: Names,
}

impl Copier<'_, '_> {
    fn walk(&mut self) -> Result<(), Error> {
        let mut pending = vec![(0, self.copy_entries(0)?)];
        while let Some((parent, folders)) = pending.last_mut() {
            check_cancelled(self.options)?;
            let Some(name) = folders.pop() else {
                pending.pop();
                self.source.leave()?;
                self.target.leave()?;
                continue;
            };
            let Some(meta) = self.source.folder().stat(&name)? else { continue };
            if meta.id == self.work_root {
                continue;
            }
            self.source.enter(&name)?;
            if self.target.try_enter(&name)? != Some(Kind::Folder) {
                remove(self.target.folder(), &name)?;
                self.target.folder().make_folder(&name, 0o700)?;
                self.target.enter(&name)?;
            }
            let index = self.folders.len();
            let was = Was::Folder { index };
            self.folders[*parent].push(Record { name: name.into(), was });
            self.folders.push(Vec::new());
            self.metas.push(meta);
            pending.push((index, self.copy_entries(index)?));
        }
        Ok(())
    }

    /// Copies all in the current folder but its folders, whose names it returns.
    fn copy_entries(&mut self, index: usize) -> Result<Vec<Vec<u8>>, Error> {
        let (from, to) = (self.source.folder(), self.target.folder());
        let (mut folders, mut blobs) = (Vec::new(), Vec::new());
        let holds_blank = self.blank.iter().any(|path| names::split(path).0 == from.path);
        let is_skipped =
            |name: &[u8]| !self.skip.is_empty() && self.skip.contains(&names::join(from.path, name));
        from.for_each(|name, kind| {
            if kind == Kind::Special || (self.options.skip_git && name == b".git") || is_skipped(name) {
                return Ok(());
            }
            if holds_blank && self.blank.contains(&names::join(from.path, name)) {
                make_blank(to, name, kind, self.options.owner)?;
                self.folders[index].push(Record { name: name.into(), was: Was::Blank });
            } else if kind == Kind::Folder {
                folders.push(name.to_vec());
            } else {
                blobs.push((name.to_vec(), kind));
            }
            Ok(())
        })?;
        while !blobs.is_empty() {
            let names = blobs.split_off(blobs.len().saturating_sub(BATCH_FILES));
            self.files += names.len();
            if let Some(names) = self.offer(index, names)? {
                let records = copy_blobs(self.source.folder(), self.target.folder(), names, self.options)?;
                self.folders[index].extend(records);
            }
        }
        Ok(folders)
    }

    /// Hands `names` to the second thread if it has room for them, and returns them otherwise.
    fn offer(&mut self, index: usize, names: Names) -> Result<Option<Names>, Error> {
        // A widened mode is put back as the walk moves on, which would lock the other thread out.
        if self.files <= FILES_BEFORE_SECOND_THREAD || self.source.is_widened() || self.target.is_widened() {
            return Ok(Some(names));
        }
        if self.helper.is_none() {
            self.start_helper();
        }
        let Some((queue, _)) = &self.helper else { return Ok(Some(names)) };
        let (from, to) = (self.source.folder(), self.target.folder());
        let batch = Batch {
            index,
            path: from.path.to_vec(),
            from: from.handle.clone(),
            to: to.handle.clone(),
            names,
        };
        match queue.try_send(batch) {
            Ok(()) => Ok(None),
            Err(TrySendError::Full(batch)) => Ok(Some(batch.names)),
            Err(TrySendError::Disconnected(batch)) => self.join_helper().map(|()| Some(batch.names)),
        }
    }

    /// If no thread can be had, the walker does all the work.
    fn start_helper(&mut self) {
        let (queue, batches) = mpsc::sync_channel::<Batch>(QUEUED_BATCHES);
        let (from, to) = (self.source.folder(), self.target.folder());
        let (from_root, to_root) = (from.root.to_owned(), to.root.to_owned());
        let (access, options) = (from.access, self.options);
        let work = move || -> Copied {
            let copy_batch = |batch: Batch| {
                let from = Folder { root: &from_root, path: &batch.path, handle: &batch.from, access };
                let to = Folder { root: &to_root, handle: &batch.to, ..from };
                Ok((batch.index, copy_blobs(from, to, batch.names, options)?))
            };
            batches.into_iter().map(copy_batch).collect()
        };
        self.helper =
            thread::Builder::new().spawn_scoped(self.scope, work).ok().map(|thread| (queue, thread));
    }

    fn join_helper(&mut self) -> Result<(), Error> {
        let Some((queue, thread)) = self.helper.take() else { return Ok(()) };
        drop(queue);
        for (index, records) in thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))? {
            self.folders[index].extend(records);
        }
        Ok(())
    }
}

/// Gives each folder its attributes, innermost first, and takes the digests of racy entries.
fn finish(
    to: &Tree,
    snapshot: &mut Snapshot,
    metas: &[Meta],
    started: i64,
    options: &CopyOptions,
) -> Result<(), Error> {
    let mut cursor = to.cursor(Access::Write)?;
    let root = cursor.folder().reopen()?;
    let fail = |cause| Error::io("set the attributes of", to.path(), cause);
    // The copy's own clock: whatever is changed there from now on gets at least this time.
    let now = read_clock(&root).map_err(fail)?;
    let mut pending = vec![(0, 0)];
    while let Some((index, next)) = pending.last_mut() {
        let index = *index;
        let Some(record) = snapshot.folders[index].get_mut(*next) else {
            pending.pop();
            if !pending.is_empty() {
                let folder = cursor.folder().reopen()?;
                cursor.leave()?;
                set_attributes(folder, &metas[index], options.owner).map_err(fail)?;
            }
            continue;
        };
        *next += 1;
        match &mut record.was {
            Was::Folder { index } => {
                cursor.enter(&record.name)?;
                pending.push((*index, 0));
            }
            Was::Blob(blob) => {
                check_cancelled(options)?;
                blob.allow_for_races(cursor.folder(), &record.name, started, now)?;
            }
            Was::Blank => {}
        }
    }
    drop(cursor);
    set_attributes(root, &metas[0], options.owner).map(drop).map_err(fail)
}
