//! `examroom store pack`.

use std::collections::HashSet;
use std::fs::{File, Permissions};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::{BLOCK, Carried, FIRST, VERSION, begins_as_pack, header, trailer};
use crate::entry::{Edition, Entry};
use crate::hashing::{BUFFER, Hashing};
use crate::layout::{OBJECTS, Shelf};
use crate::{Error, Store};

impl Store {
    /// Writes all that it holds to `output`, which appears whole or not at all. Only a pack is replaced.
    pub fn pack(&self, output: &Path) -> Result<Carried, Error> {
        if !is_replaceable(output) {
            return Err(Error::Occupied(output.into()));
        }
        let entries = self.entry_names().map_err(self.failure("read"))?;
        let write = || {
            let folder = std::path::absolute(output)?.with_file_name("");
            let mut draft = tempfile::Builder::new();
            // A kill leaves it behind, so its name must show, and say what it is.
            draft.prefix("examroom-pack-").suffix(".partial");
            let draft = draft.permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
            let carried = Packer::new(self, draft.as_file()).write(entries)?;
            draft.as_file().sync_all()?;
            draft.persist(output)?;
            Ok(carried)
        };
        write().map_err(Error::file("write", output))
    }
}

fn is_replaceable(path: &Path) -> bool {
    let Ok(metadata) = path.symlink_metadata() else { return true };
    let mut start = Vec::new();
    metadata.is_file()
        && File::open(path).and_then(|file| file.take(BLOCK as u64).read_to_end(&mut start)).is_ok()
        && (start.is_empty() || begins_as_pack(&start))
}

struct Packer<'a> {
    store: &'a Store,
    out: Hashing<BufWriter<&'a File>>,
    packed: HashSet<([u8; 32], u64)>,
    carried: Carried,
}

impl<'a> Packer<'a> {
    fn new(store: &'a Store, file: &'a File) -> Self {
        let out = Hashing::new(BufWriter::with_capacity(BUFFER, file));
        Self { store, out, packed: HashSet::new(), carried: Carried::default() }
    }

    fn write(mut self, entries: Vec<(Shelf, [u8; 32])>) -> io::Result<Carried> {
        let version = format!("{{\"version\":{VERSION}}}\n");
        self.add(FIRST, version.len() as u64, version.as_bytes())?;
        let layout = &self.store.layout;
        for (shelf, name) in entries {
            match layout.entry_named(shelf, &name) {
                Some(entry) => self.add_entry(shelf, entry)?,
                None => self.carried.left_out.push(layout.path(shelf.folder(), &name).display().to_string()),
            }
        }
        let (_, sha256) = self.out.measure();
        self.out.write_all(&trailer(&sha256)?)?;
        self.out.flush()?;
        Ok(Carried { sha256: hex::encode(sha256), ..self.carried })
    }

    /// An entry comes after the objects that it names.
    fn add_entry(&mut self, shelf: Shelf, mut entry: Entry) -> io::Result<()> {
        if !self.add_object(&entry.latest)? {
            self.carried.left_out.push(entry.key.url);
            return Ok(());
        }
        for edition in std::mem::take(&mut entry.earlier) {
            entry.earlier.extend(self.add_object(&edition)?.then_some(edition));
        }
        let name = format!("{}/{}", shelf.folder(), hex::encode(entry.key.hash()));
        let text = entry.into_json()?;
        self.add(&name, text.len() as u64, &text[..])
    }

    /// Returns whether the pack has it.
    fn add_object(&mut self, edition: &Edition) -> io::Result<bool> {
        let identity = (edition.sha256, edition.bytes);
        if !self.packed.contains(&identity) {
            let Some(file) = self.store.layout.open_object(edition) else { return Ok(false) };
            self.add(&format!("{OBJECTS}/{}", hex::encode(edition.sha256)), edition.bytes, file)?;
            self.packed.insert(identity);
            self.carried.size.add(edition.bytes);
        }
        Ok(true)
    }

    /// tar's own builder would end the archive before its hash is known.
    fn add(&mut self, name: &str, bytes: u64, content: impl Read) -> io::Result<()> {
        self.out.write_all(header(name, bytes)?.as_bytes())?;
        if io::copy(&mut io::BufReader::with_capacity(BUFFER, content.take(bytes)), &mut self.out)? < bytes {
            return Err(io::Error::other(format!("{name} shrank in the store")));
        }
        self.out.write_all(&[0; BLOCK][..(bytes.next_multiple_of(BLOCK as u64) - bytes) as usize])
    }
}
