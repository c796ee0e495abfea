//! Copying the files and links of one folder.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::fd::AsFd;
use std::sync::atomic::Ordering;

use rustix::fs::{AtFlags, Mode, Timespec, Timestamps, UTIME_OMIT};
use rustix::io::Errno;

use super::snapshot::{Blob, Record, Stamp, Was};
use crate::cursor::{Folder, next_data};
use crate::meta::Meta;
use crate::remove::remove;
use crate::{CopyOptions, Error, Kind, Owner};

/// How much is copied between looks at the cancellation flag.
const CHUNK_BYTES: u64 = 16 << 20;

/// Files and links of one folder.
pub(crate) type Names = Vec<(Vec<u8>, Kind)>;

pub(crate) fn check_cancelled(options: &CopyOptions) -> Result<(), Error> {
    match options.cancel {
        Some(flag) if flag.load(Ordering::Relaxed) => Err(Error::Cancelled),
        _ => Ok(()),
    }
}

/// Copies the named files and links, but for those that have gone since they were listed.
pub(crate) fn copy_blobs(
    from: Folder<'_>,
    to: Folder<'_>,
    names: Names,
    options: &CopyOptions,
) -> Result<Vec<Record>, Error> {
    let mut records = Vec::with_capacity(names.len());
    for (name, kind) in names {
        check_cancelled(options)?;
        let copy = if kind == Kind::Link { copy_link } else { copy_file };
        if let Some((base, work)) = copy(from, to, &name, options)? {
            records.push(Record { name: name.into(), was: Was::Blob(Blob::new(&base, &work)) });
        }
    }
    Ok(records)
}

/// Makes the empty file or folder that stands in for a hidden entry.
pub(crate) fn make_blank(to: Folder<'_>, name: &[u8], kind: Kind, owner: Option<Owner>) -> Result<(), Error> {
    remove(to, name)?;
    if kind == Kind::Folder {
        to.make_folder(name, 0o755)?;
    } else {
        to.write_new(name, b"", 0o644)?;
    }
    owner.map_or(Ok(()), |owner| to.give(name, owner))
}

/// The time by a folder's own file system, read by touching the folder.
pub(crate) fn read_clock(folder: impl AsFd) -> Result<i64, Errno> {
    // Recent kernels use their fine clock for an inode whose time was just read, so no file is racy.
    let meta = Meta::from(rustix::fs::fstat(&folder)?);
    rustix::fs::futimens(&folder, &times(&meta))?;
    Ok(Stamp::of(&rustix::fs::fstat(&folder)?.into()).ctime)
}

/// Gives an open copy its owner, and the original's mode and time.
pub(crate) fn set_attributes(copy: impl AsFd, original: &Meta, owner: Option<Owner>) -> Result<Meta, Errno> {
    if let Some(owner) = owner {
        rustix::fs::fchown(&copy, owner.user(), owner.group())?;
    }
    rustix::fs::fchmod(&copy, Mode::from_raw_mode(original.mode & 0o1777))?;
    rustix::fs::futimens(&copy, &times(original))?;
    rustix::fs::fstat(&copy).map(Meta::from)
}

fn copy_file(
    from: Folder<'_>,
    to: Folder<'_>,
    name: &[u8],
    options: &CopyOptions,
) -> Result<Option<(Meta, Meta)>, Error> {
    let Some((source, meta)) = from.open_listed(name)? else { return Ok(None) };
    let fail = |cause: io::Error| to.fail("write", name, cause);
    let copy = match to.create(name) {
        Err(Errno::EXIST) => remove(to, name).map(|()| to.create(name))?,
        created => created,
    };
    let copy = copy.map_err(|cause| fail(cause.into()))?;
    let mut position = 0;
    while let Some(data) = next_data(&source, &meta, position).map_err(fail)? {
        check_cancelled(options)?;
        let length = (data.end - data.start).min(CHUNK_BYTES);
        copy_range(&source, &copy, meta.has_holes.then_some(data.start), length).map_err(fail)?;
        position = data.start + length;
    }
    if meta.has_holes {
        copy.set_len(meta.size).map_err(fail)?;
    }
    let copied = set_attributes(&copy, &meta, options.owner).map_err(|cause| fail(cause.into()))?;
    Ok(Some((meta, copied)))
}

/// `io::copy` uses `copy_file_range`, which shares blocks where it can, and falls back where it cannot.
fn copy_range(mut source: &File, mut copy: &File, seek_to: Option<u64>, length: u64) -> io::Result<()> {
    if let Some(start) = seek_to {
        source.seek(SeekFrom::Start(start))?;
        copy.seek(SeekFrom::Start(start))?;
    }
    io::copy(&mut source.take(length), &mut copy).map(drop)
}

fn copy_link(
    from: Folder<'_>,
    to: Folder<'_>,
    name: &[u8],
    options: &CopyOptions,
) -> Result<Option<(Meta, Meta)>, Error> {
    let (Some(meta), Some(target)) = (from.stat(name)?, from.read_link(name)?) else { return Ok(None) };
    remove(to, name)?;
    to.make_link(name, &target)?;
    if let Some(owner) = options.owner {
        to.give(name, owner)?;
    }
    rustix::fs::utimensat(to.handle, name, &times(&meta), AtFlags::SYMLINK_NOFOLLOW)
        .map_err(|cause| to.fail("set the time of", name, cause))?;
    Ok(to.stat(name)?.map(|copied| (meta, copied)))
}

fn times(original: &Meta) -> Timestamps {
    Timestamps { last_access: Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT }, last_modification: original.mtime }
}
