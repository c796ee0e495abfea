//! Writes an overlay's upper folder as a layer.

use std::collections::{HashMap, HashSet};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use examroom_trees::{Owner, Tree, Visited};
use rustix::fs::FileType;
use tar::{EntryType, Header};

use super::{Budget, LayerLimits, OPAQUE, OPAQUE_WHITEOUT, WHITEOUT, split};
use crate::Error;
use crate::digest::Hashing;

const BLOCK: u64 = 512;
const END_MARK: [u8; 1024] = [0; _];
/// The length of a header's fields for a path and for a link's target.
const FIELD: usize = 100;

/// What [`pack_layer`] wrote. Paths are relative to the root.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Packed {
    /// The tar's hash, in hex.
    pub sha256: String,
    /// The tar's length.
    pub bytes: u64,
    /// In the tar's order.
    pub changes: Vec<(PathBuf, Change)>,
    /// Sockets, devices, and names that start with `.wh.`, which a layer would take for deletions.
    pub left_out: Vec<PathBuf>,
}

/// What a layer does to one path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// A folder is made, or merged with a lower one.
    Folder,
    /// A folder hides all that lower layers have there.
    OpaqueFolder,
    /// A file, link or pipe is made or replaced.
    Written,
    /// What lower layers have there is hidden.
    Deleted,
}

struct Packer<'a> {
    out: BufWriter<Hashing<&'a mut dyn Write>>,
    owner: Owner,
    budget: Budget,
    /// The first path of each file that has several.
    linked: HashMap<u64, Vec<u8>>,
}

/// Writes a dead room's upper folder as an OCI layer: sorted, with owner 0, and with modes, times in seconds,
/// hard links and deletions. `skip` has paths from the root, which are left out with all below them.
pub fn pack_layer(
    upper: &Path,
    skip: &[PathBuf],
    limits: &LayerLimits,
    out: &mut dyn Write,
) -> Result<Packed, Error> {
    let skip: HashSet<&Path> = skip.iter().map(|path| path.strip_prefix("/").unwrap_or(path)).collect();
    pack_tree(&Tree::open(upper)?, &|path| !skip.contains(path), Owner { uid: 0, gid: 0 }, limits, out)
}

/// Like [`pack_layer`], for any owner. What `keeps` refuses is left out with all below it.
pub fn pack_tree(
    tree: &Tree,
    keeps: &dyn Fn(&Path) -> bool,
    owner: Owner,
    limits: &LayerLimits,
    out: &mut dyn Write,
) -> Result<Packed, Error> {
    let out = BufWriter::with_capacity(128 << 10, Hashing::new(out));
    let mut packer = Packer { out, owner, budget: Budget::new(*limits), linked: HashMap::new() };
    let (mut changes, mut left_out) = (Vec::new(), Vec::new());
    tree.visit(limits.entries, keeps, &mut |entry| {
        let change = packer.add(entry)?;
        match change {
            Some(change) => changes.push((entry.path.into(), change)),
            None => {
                packer.budget.spend_path(entry.path.as_os_str().as_bytes())?;
                left_out.push(entry.path.into());
            }
        }
        Ok::<_, Error>(change.is_some())
    })?;
    packer.budget.spend_bytes(END_MARK.len() as u64)?;
    packer.out.write_all(&END_MARK).and_then(|()| packer.out.flush()).map_err(unwritten)?;
    let out = packer.out.get_ref();
    Ok(Packed { sha256: out.digest().hex(), bytes: out.bytes, changes, left_out })
}

impl Packer<'_> {
    fn add(&mut self, entry: &Visited<'_>) -> Result<Option<Change>, Error> {
        let (path, stat) = (entry.path.as_os_str().as_bytes(), &entry.stat);
        let (_, name) = split(path);
        let header = |kind| header(kind, stat.st_mode & 0o7777, u64::try_from(stat.st_mtime).unwrap_or(0));
        let change = match FileType::from_raw_mode(stat.st_mode) {
            _ if name.starts_with(WHITEOUT) => return Ok(None),
            FileType::Directory => {
                self.empty(header(EntryType::Directory), &[path, b"/"].concat(), b"")?;
                if !entry.has_attribute(OPAQUE.0, OPAQUE.1)? {
                    return Ok(Some(Change::Folder));
                }
                self.whiteout(&[path, b"/", OPAQUE_WHITEOUT].concat())?;
                Change::OpaqueFolder
            }
            FileType::CharacterDevice if stat.st_rdev == 0 => {
                self.whiteout(&[&path[..path.len() - name.len()], WHITEOUT, name].concat())?;
                Change::Deleted
            }
            FileType::RegularFile => {
                if let Some(first) = self.linked.get(&stat.st_ino).cloned() {
                    self.budget.spend_path(&first)?;
                    self.empty(header(EntryType::Link), path, &first)?;
                    return Ok(Some(Change::Written));
                }
                self.budget.spend_entry(path)?;
                self.put(
                    header(EntryType::Regular),
                    path,
                    b"",
                    stat.st_size.unsigned_abs(),
                    &mut entry.open()?,
                )?;
                if stat.st_nlink > 1 {
                    self.linked.insert(stat.st_ino, path.into());
                }
                Change::Written
            }
            FileType::Symlink => {
                self.empty(header(EntryType::Symlink), path, &entry.target()?)?;
                Change::Written
            }
            FileType::Fifo => self.empty(header(EntryType::Fifo), path, b"").map(|()| Change::Written)?,
            _ => return Ok(None),
        };
        Ok(Some(change))
    }

    fn whiteout(&mut self, path: &[u8]) -> Result<(), Error> {
        self.empty(header(EntryType::Regular, 0o644, 0), path, b"")
    }

    fn empty(&mut self, header: Header, path: &[u8], link: &[u8]) -> Result<(), Error> {
        self.budget.spend_entry(path)?;
        self.put(header, path, link, 0, &mut io::empty())
    }

    /// The tar crate's builder would tidy a link's target, which must stay as it is.
    fn put(
        &mut self,
        mut own: Header,
        path: &[u8],
        link: &[u8],
        size: u64,
        content: &mut dyn Read,
    ) -> Result<(), Error> {
        let fields = own.as_old_mut();
        let texts = [
            (path, &mut fields.name, EntryType::GNULongName),
            (link, &mut fields.linkname, EntryType::GNULongLink),
        ];
        for (text, field, kind) in texts {
            if text.len() > FIELD {
                let size = text.len() as u64 + 1;
                self.put(header(kind, 0o644, 0), b"././@LongLink", b"", size, &mut text.chain(&[0][..]))?;
            }
            field.iter_mut().zip(text).for_each(|(to, from)| *to = *from);
        }
        own.set_uid(self.owner.uid.into());
        own.set_gid(self.owner.gid.into());
        own.set_size(size);
        own.set_cksum();
        let padding = size.next_multiple_of(BLOCK) - size;
        self.budget.spend_bytes(size + padding + BLOCK)?;
        self.out.write_all(own.as_bytes()).map_err(unwritten)?;
        if io::copy(&mut content.take(size), &mut self.out).map_err(unwritten)? < size {
            return Err(unwritten(io::Error::other("a file shrank while it was read")));
        }
        self.out.write_all(&END_MARK[..padding as usize]).map_err(unwritten)
    }
}

fn header(kind: EntryType, mode: u32, time: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_mtime(time);
    header
}

fn unwritten(cause: io::Error) -> Error {
    Error::Io { action: "write", path: "the layer".into(), cause }
}
