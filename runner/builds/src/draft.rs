//! A layer in the making: entries placed over an image's files, in memory, then written as a tar.
//!
//! A layer is unpacked alone, so each entry is placed at its real path, past the image's links, and comes with
//! the folders above it as the image has them.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use examroom_images::{Images, Layer};
use tar::{EntryType, Header};

use crate::files::{Files, Kind, Node};
use crate::{Error, paths};

const MAX_PATH_BYTES: usize = 4000;

pub(crate) struct Draft<'a> {
    image: Files,
    entries: BTreeMap<PathBuf, Entry<'a>>,
    changes_image: bool,
}

#[derive(Clone)]
pub(crate) struct Entry<'a> {
    pub(crate) kind: Kind,
    pub(crate) mode: u32,
    pub(crate) modified: u64,
    pub(crate) data: Data<'a>,
}

/// Where a file's bytes are.
#[derive(Clone)]
pub(crate) enum Data<'a> {
    Bytes(&'a [u8]),
    Copied(&'a Files, PathBuf, &'a Node),
    /// At an offset in a scratch file.
    Unpacked(Arc<File>, u64),
}

impl<'a> Draft<'a> {
    pub(crate) fn over(image: Files) -> Self {
        Draft { image, entries: BTreeMap::new(), changes_image: false }
    }

    pub(crate) fn resolve(&self, path: &Path) -> Result<PathBuf, Error> {
        check_length(path)?;
        paths::resolve(path, &|path| Ok(self.kind(path)?.and_then(Kind::into_target)))
    }

    /// What is at a resolved path.
    pub(crate) fn kind(&self, path: &Path) -> Result<Option<Kind>, Error> {
        if path.as_os_str().is_empty() {
            return Ok(Some(Kind::Folder));
        }
        check_length(path)?;
        if let Some(entry) = self.entries.get(path) {
            return Ok(Some(entry.kind.clone()));
        }
        let replaced = |above| self.entries.get(above).is_some_and(|entry| entry.kind != Kind::Folder);
        match path.ancestors().any(replaced) {
            true => Ok(None),
            false => Ok(self.image.node(path)?.map(|node| node.kind)),
        }
    }

    /// The entry that was placed at `path`.
    pub(crate) fn placed(&self, path: &Path) -> Result<Option<&Entry<'a>>, Error> {
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else { return Ok(None) };
        Ok(self.entries.get(&self.resolve(parent)?.join(name)))
    }

    /// As `mkdir -p`. Returns the resolved path.
    pub(crate) fn make_folders(&mut self, path: &Path) -> Result<PathBuf, Error> {
        if self.entries.get(path).is_some_and(|entry| entry.kind == Kind::Folder) {
            return Ok(path.into());
        }
        let real = self.resolve(path)?;
        let mut folder = PathBuf::new();
        for name in &real {
            folder.push(name);
            let entry = match self.entries.get(&folder) {
                Some(entry) if entry.kind == Kind::Folder => continue,
                Some(_) => None,
                None => match self.image.node(&folder)? {
                    Some(node) => {
                        (node.kind == Kind::Folder).then(|| Entry::folder(node.mode, node.modified))
                    }
                    None => {
                        self.changes_image = true;
                        Some(Entry::folder(0o755, 0))
                    }
                },
            };
            let blocked =
                || Error::Content(format!("/{} is a file in the image, not a folder", folder.display()));
            self.insert(folder.clone(), entry.ok_or_else(blocked)?)?;
        }
        Ok(real)
    }

    /// A folder merges with one that is there, even behind a link. Anything else replaces a file or a link.
    pub(crate) fn place(&mut self, path: &Path, entry: Entry<'a>) -> Result<(), Error> {
        self.changes_image = true;
        let real = match (&entry.kind, path.parent(), path.file_name()) {
            (Kind::Folder, ..) => self.make_folders(path)?,
            (_, Some(parent), Some(name)) => self.make_folders(parent)?.join(name),
            _ => PathBuf::new(),
        };
        if entry.kind != Kind::Folder && self.kind(&real)? == Some(Kind::Folder) {
            return Err(Error::Content(format!(
                "/{} is a folder in the image: a file cannot replace it",
                real.display()
            )));
        }
        if real.as_os_str().is_empty() { Ok(()) } else { self.insert(real, entry) }
    }

    /// `None` if the image already is as the draft would make it.
    pub(crate) fn into_layer(self, images: &Images) -> Result<Option<Layer>, Error> {
        if !self.changes_image {
            return Ok(None);
        }
        let (mut reader, writer) = io::pipe().map_err(unwritten)?;
        std::thread::scope(|scope| {
            let adding = scope.spawn(move || {
                let layer = images.add_layer(&mut reader)?;
                io::copy(&mut reader, &mut io::sink()).map_err(unwritten)?;
                Ok(layer)
            });
            let written = self.write(BufWriter::with_capacity(1 << 16, writer));
            let added = adding.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            match written {
                Err(Error::Io { cause, .. })
                    if cause.kind() == io::ErrorKind::BrokenPipe && added.is_err() => {}
                other => other?,
            }
            added.map(Some)
        })
    }

    fn insert(&mut self, path: PathBuf, entry: Entry<'a>) -> Result<(), Error> {
        check_length(&path)?;
        if let Kind::Link(target) = &entry.kind {
            check_length(target)?;
        }
        if path.file_name().is_some_and(|name| name.as_bytes().starts_with(b".wh.")) {
            let why = "in a layer, a name that starts with `.wh.` means a deletion";
            return Err(Error::Content(format!("/{} cannot be in an image: {why}", path.display())));
        }
        self.entries.insert(path, entry);
        Ok(())
    }

    fn write(&self, out: impl Write) -> Result<(), Error> {
        let mut tar = tar::Builder::new(out);
        let mut first_names = HashMap::new();
        for (path, entry) in &self.entries {
            let mut header = Header::new_gnu();
            header.set_mode(entry.mode);
            header.set_mtime(entry.modified);
            header.set_uid(0);
            header.set_gid(0);
            header.set_size(0);
            let first_name = entry.data.identity().map(|same| *first_names.entry(same).or_insert(path));
            match (&entry.kind, first_name.filter(|first| *first != path)) {
                (Kind::Folder, _) => {
                    header.set_entry_type(EntryType::Directory);
                    tar.append_data(&mut header, path, io::empty()).map_err(unwritten)?;
                }
                (Kind::Link(target), _) => {
                    append_symlink(&mut tar, header, path, target).map_err(unwritten)?
                }
                (Kind::File { .. }, Some(first)) => {
                    header.set_entry_type(EntryType::Link);
                    tar.append_link(&mut header, path, first).map_err(unwritten)?;
                }
                (&Kind::File { size }, None) => {
                    header.set_entry_type(EntryType::Regular);
                    header.set_size(size);
                    entry.data.read(|data| {
                        tar.append_data(&mut header, path, data.take(size)).map_err(unwritten)
                    })?;
                }
                (Kind::Special, _) => {}
            }
        }
        tar.into_inner().and_then(|mut out| out.flush()).map_err(unwritten)
    }
}

impl Entry<'_> {
    pub(crate) fn folder(mode: u32, modified: u64) -> Self {
        Entry { kind: Kind::Folder, mode, modified, data: Data::Bytes(&[]) }
    }
}

impl Data<'_> {
    /// The same for the names of one file, which stay hard links.
    fn identity(&self) -> Option<(usize, u64, u64)> {
        match self {
            Data::Bytes(_) => None,
            Data::Copied(_, _, node) => Some((0, node.stamp.identity.0, node.stamp.identity.1)),
            Data::Unpacked(file, offset) => Some((Arc::as_ptr(file).addr(), *offset, 0)),
        }
    }

    fn read(&self, read: impl FnOnce(&mut dyn Read) -> Result<(), Error>) -> Result<(), Error> {
        match self {
            Data::Bytes(bytes) => read(&mut &**bytes),
            Data::Copied(files, path, node) => files.read(path, node, |mut file| read(&mut file)),
            Data::Unpacked(file, offset) => {
                let mut file = &**file;
                file.seek(SeekFrom::Start(*offset)).map_err(unwritten)?;
                read(&mut file)
            }
        }
    }
}

/// `append_link` would tidy a short target, such as `a/./b`.
fn append_symlink(
    tar: &mut tar::Builder<impl Write>,
    mut header: Header,
    path: &Path,
    target: &Path,
) -> io::Result<()> {
    header.set_entry_type(EntryType::Symlink);
    match header.set_link_name_literal(target.as_os_str().as_bytes()) {
        Ok(()) => tar.append_data(&mut header, path, io::empty()),
        Err(_) => tar.append_link(&mut header, path, target),
    }
}

fn check_length(path: &Path) -> Result<(), Error> {
    match path.as_os_str().len() {
        ..=MAX_PATH_BYTES => Ok(()),
        _ => Err(Error::Content(format!("a path is over {MAX_PATH_BYTES} bytes: {}", path.display()))),
    }
}

fn unwritten(cause: io::Error) -> Error {
    Error::Io { action: "write", path: "the layer".into(), cause }
}
