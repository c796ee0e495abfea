//! `ADD`'s local tar archives, which are known by their contents and not by their names.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use tar::{Archive, EntryType, Header};

use crate::Error;
use crate::chmod::Chmod;
use crate::draft::{Data, Draft, Entry};
use crate::files::Kind;
use crate::sources::Budget;

const BLOCK: usize = 512;
/// Twice what `xz -9` needs.
const MAX_XZ_KIBIBYTES: u32 = 130 << 10;
/// The `tar` crate reads an entry's long names and attributes into memory, whatever their size.
const MAX_HEADER_BYTES: u64 = 1 << 20;

pub(crate) struct Unpacking<'a> {
    pub(crate) name: &'a Path,
    pub(crate) to: &'a Path,
    pub(crate) chmod: &'a Chmod,
    pub(crate) budget: &'a Budget,
    pub(crate) left_out: &'a dyn Fn(&Path),
}

/// The tar in `file`, if there is one.
pub(crate) fn open(file: &File) -> Option<impl Read> {
    let mut magic = [0; 6];
    file.read_exact_at(&mut magic, 0).ok()?;
    let raw = BufReader::new(file);
    let mut plain: Box<dyn Read> = match magic {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(raw)),
        [b'B', b'Z', b'h', ..] => Box::new(bzip2::bufread::MultiBzDecoder::new(raw)),
        [0xfd, b'7', b'z', b'X', b'Z', 0] => {
            Box::new(lzma_rust2::XzReader::new_mem_limit(raw, true, MAX_XZ_KIBIBYTES))
        }
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(zstd::Decoder::with_buffer(raw).ok()?),
        _ => Box::new(raw),
    };
    let mut first = [0; BLOCK];
    plain.read_exact(&mut first).ok()?;
    let header = Header::from_byte_slice(&first);
    let mut summed = header.clone();
    summed.set_cksum();
    (header.cksum().ok()? == summed.cksum().ok()?).then(|| io::Cursor::new(first).chain(plain))
}

impl Unpacking<'_> {
    pub(crate) fn unpack(&self, tar: impl Read, draft: &mut Draft) -> Result<(), Error> {
        let scratch = Arc::new(tempfile::tempfile().map_err(no_scratch)?);
        let allowance = Cell::new(MAX_HEADER_BYTES);
        let mut archive = Archive::new(Rationed { inner: tar, left: &allowance });
        draft.make_folders(self.to)?;
        for member in archive.entries().map_err(|cause| self.damaged(cause))? {
            let mut member = member.map_err(|cause| self.damaged(cause))?;
            let size = member.size();
            self.budget.entry()?;
            self.budget.content(&Kind::File { size })?;
            allowance.set(size.saturating_add(MAX_HEADER_BYTES));
            let data = self.keep(&mut member, size, &scratch)?;
            allowance.set(MAX_HEADER_BYTES);
            self.place(&member, data, draft)?;
        }
        Ok(())
    }

    fn place(
        &self,
        member: &tar::Entry<impl Read>,
        data: Data<'static>,
        draft: &mut Draft,
    ) -> Result<(), Error> {
        let header = member.header();
        if header.entry_type() == EntryType::XGlobalHeader {
            return Ok(());
        }
        let name = member.path().map_err(|cause| self.damaged(cause))?;
        let path = self.inside(&name)?;
        let target = || member.link_name().ok().flatten().ok_or_else(|| self.damaged("a link has no target"));
        let kind = match header.entry_type() {
            EntryType::Directory if path == self.to => return Ok(()),
            EntryType::Directory => Kind::Folder,
            EntryType::Regular if member.path_bytes().ends_with(b"/") => Kind::Folder,
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                Kind::File { size: member.size() }
            }
            EntryType::Symlink => Kind::Link(target()?.into_owned()),
            EntryType::Link => {
                let same = draft.placed(&self.inside(&target()?)?)?.filter(|same| same.kind != Kind::Folder);
                let stray =
                    || self.damaged(format!("{} is a hard link to no file of its own", name.display()));
                return draft.place(&path, same.cloned().ok_or_else(stray)?);
            }
            _ => {
                (self.left_out)(&name);
                return Ok(());
            }
        };
        let mode = header.mode().map_err(|cause| self.damaged(cause))? & 0o7777;
        let mode = self.chmod.apply(mode, kind == Kind::Folder);
        draft.place(&path, Entry { kind, mode, modified: header.mtime().unwrap_or(0), data })
    }

    /// A byte follows each file, so that even empty ones have offsets of their own.
    fn keep(&self, member: &mut impl Read, size: u64, scratch: &Arc<File>) -> Result<Data<'static>, Error> {
        let mut file = &**scratch;
        let offset = file.stream_position().map_err(no_scratch)?;
        let (mut buffer, mut left) = ([0; 1 << 15], size);
        while left > 0 {
            let part = &mut buffer[..left.min(1 << 15) as usize];
            member.read_exact(part).map_err(|cause| self.damaged(cause))?;
            file.write_all(part).map_err(no_scratch)?;
            left -= part.len() as u64;
        }
        file.write_all(&[0]).map_err(no_scratch)?;
        Ok(Data::Unpacked(scratch.clone(), offset))
    }

    fn inside(&self, name: &Path) -> Result<PathBuf, Error> {
        let mut path = self.to.to_owned();
        for component in name.components() {
            match component {
                Component::Normal(name) => path.push(name),
                Component::ParentDir => return Err(self.damaged(format!("{} has `..`", name.display()))),
                _ => {}
            }
        }
        Ok(path)
    }

    fn damaged(&self, why: impl ToString) -> Error {
        Error::Content(format!("cannot unpack {}: {}", self.name.display(), why.to_string()))
    }
}

struct Rationed<'a, R> {
    inner: R,
    left: &'a Cell<u64>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.inner.read(buffer)?;
        let left = self.left.get().checked_sub(read as u64);
        self.left.set(left.ok_or_else(|| io::Error::other("an entry's header is over 1 MiB"))?);
        Ok(read)
    }
}

fn no_scratch(cause: io::Error) -> Error {
    Error::Io { action: "write a scratch file in", path: std::env::temp_dir(), cause }
}
