//! Reads a layer's tar, and says what each entry is to become.

use std::fs;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::AtomicBool;

use tar::{Archive, Entry, EntryType};

use super::target::{Author, Stamp, Target};
use super::{Budget, LayerLimits, Meter, NEVER, OPAQUE_WHITEOUT, WHITEOUT, copy, decompress, split};
use crate::Error;
use crate::digest::{Digest, Hashing};

const MAX_NAME: usize = 255;
const MAX_LINK: usize = 4095;
static ZEROS: [u8; 64 << 10] = [0; _];

/// Unpacks a layer of a room's work, which may be compressed, into the empty folder `to`. On an error, `to` may
/// hold a part of it.
pub fn unpack_layer(tar: &mut dyn Read, to: &Path, limits: &LayerLimits) -> Result<(), Error> {
    if fs::read_dir(to).map_err(Error::io("unpack into", to))?.next().is_some() {
        return Err(Error::io("unpack into", to)(rustix::io::Errno::NOTEMPTY));
    }
    unpack(tar, to, Author::Room, None, &mut Budget::new(*limits), &NEVER).map(drop)
}

/// Returns the diff id, which must be `expected` if that is known.
pub(crate) fn unpack(
    tar: &mut dyn Read,
    to: &Path,
    author: Author,
    expected: Option<&Digest>,
    budget: &mut Budget,
    interrupt: &AtomicBool,
) -> Result<Digest, Error> {
    let (meter, mut stream) = (Meter::default(), Hashing::new(decompress(tar)?));
    let mut target = Target::open(to, author, budget)?;
    let mut archive = Archive::new(meter.watch(&mut stream));
    let mut entries = archive.entries().map_err(Error::reading)?;
    while let Some(mut entry) = meter.next(&mut entries)? {
        // Counted before any of it is written. A sparse file's size includes its holes.
        target.budget.spend_bytes(meter.header_bytes().saturating_add(entry.size()))?;
        place(&mut entry, &mut target, interrupt)?;
        copy(&mut entry, interrupt, &mut |_| Ok(()))?;
    }
    // Some builders write no end mark. A known digest shows that nothing is missing.
    if expected.is_none() && !meter.saw_end_mark() {
        return Err(Error::truncated());
    }
    copy(&mut stream, interrupt, &mut |padding| target.budget.spend_bytes(padding.len() as u64))?;
    expected.iter().try_for_each(|expected| expected.check("its unpacked content", stream.digest()))?;
    target.finish().map(|()| stream.digest())
}

/// A path from the layer's root, with single slashes. Some builders write absolute ones, which start there too.
pub(crate) fn normal(path: &[u8]) -> Result<Vec<u8>, &'static str> {
    let names = Vec::from_iter(path.split(|&byte| byte == b'/').filter(|name| !matches!(*name, b"" | b".")));
    for name in &names {
        match name.strip_prefix(WHITEOUT).unwrap_or(name) {
            b".." => return Err("it has `..` in a path"),
            b"" | b"." => return Err("it deletes no name"),
            name if name.len() > MAX_NAME => return Err("it has a name of over 255 bytes"),
            name if name.contains(&0) => return Err("it has a NUL byte in a path"),
            _ => {}
        }
    }
    Ok(names.join(&b'/'))
}

fn place(
    entry: &mut Entry<'_, impl Read>,
    target: &mut Target<'_>,
    interrupt: &AtomicBool,
) -> Result<(), Error> {
    let (kind, written) = (entry.header().entry_type(), entry.path_bytes().into_owned());
    let refuse = |why| Error::bad_entry(&written, why);
    if kind == EntryType::XGlobalHeader {
        return target.budget.spend_entry(b"");
    }
    let path = normal(&written).map_err(refuse)?;
    target.budget.spend_entry(&path)?;
    let (folder, name) = split(&path);
    if name == OPAQUE_WHITEOUT {
        return target.make_opaque(folder);
    }
    if let Some(deleted) = name.strip_prefix(WHITEOUT) {
        return target.delete(&[&path[..path.len() - name.len()], deleted].concat());
    }
    let header = entry.header();
    let stamp = Stamp { mode: header.mode().map_err(Error::reading)?, time: header.mtime().unwrap_or(0) };
    let link = entry.link_name_bytes().unwrap_or_default().into_owned();
    match kind {
        EntryType::Directory => target.folder(&path, stamp),
        EntryType::Regular if written.ends_with(b"/") => target.folder(&path, stamp),
        _ if path.is_empty() => Err(refuse("the root must be a folder")),
        EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
            let attributes = entry.pax_extensions().map_err(Error::reading)?;
            if attributes.into_iter().flatten().flatten().any(|it| it.key_bytes().starts_with(b"GNU.sparse."))
            {
                return Err(refuse("sparse files in the pax format are not supported"));
            }
            write_file(entry, &path, stamp, target, interrupt)
        }
        EntryType::Symlink if link.is_empty() || link.len() > MAX_LINK || link.contains(&0) => {
            Err(refuse("no link can have its target"))
        }
        EntryType::Symlink => target.symlink(&path, &link, stamp),
        EntryType::Link => target.hard_link(&path, &normal(&link).map_err(refuse)?),
        EntryType::Fifo => target.pipe(&path, stamp),
        EntryType::Char | EntryType::Block => Ok(()),
        _ => Err(refuse("its kind is unknown")),
    }
}

/// Long stretches of zeros become holes, so that a bomb of them takes no space.
fn write_file(
    entry: &mut Entry<'_, impl Read>,
    path: &[u8],
    stamp: Stamp,
    target: &mut Target<'_>,
    interrupt: &AtomicBool,
) -> Result<(), Error> {
    let (file, size) = (target.file(path)?, entry.size());
    let mut at = 0;
    copy(entry, interrupt, &mut |chunk| {
        let end = at + chunk.len() as u64;
        if end == size || ZEROS.get(..chunk.len()) != Some(chunk) {
            file.write_all_at(chunk, at).map_err(|cause| target.fail("write", path, cause))?;
        }
        at = end;
        Ok(())
    })?;
    if at < size {
        return Err(Error::truncated());
    }
    target.stamp_file(&file, path, stamp)
}
