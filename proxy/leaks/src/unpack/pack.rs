//! The objects of a git pack. The answer may exist only as a delta, so each one is resolved.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

use flate2::bufread::ZlibDecoder;
use sha1::{Digest, Sha1};
use tempfile::SpooledTempFile;

use super::{Stop, Unpacker, git};
use crate::Unread;

/// A delta, its base and its result are in memory together.
const MAX_DELTA: u64 = 32 << 20;
const MAX_OBJECTS: u32 = 1 << 20;
const KINDS: [&str; 5] = ["", "commit", "tree", "blob", "tag"];
const TREE: u8 = 2;
const DELTA_BY_OFFSET: u8 = 6;
const DELTA_BY_NAME: u8 = 7;

/// Every object so far, inflated, since any may be the base of a later one.
struct Objects {
    spool: SpooledTempFile,
    /// By their offset in the pack.
    whole: HashMap<u64, Object>,
    /// Deltas and their offsets, by the base that they wait for.
    waiting: HashMap<Base, Vec<(u64, Object)>>,
}

#[derive(Clone, Copy)]
struct Object {
    kind: u8,
    start: u64,
    length: u64,
}

#[derive(PartialEq, Eq, Hash)]
enum Base {
    Offset(u64),
    Name([u8; 20]),
}

impl Unpacker<'_> {
    pub(super) fn pack(&mut self, reader: &mut dyn Read) -> Result<(), Stop> {
        let mut pack = BufReader::new(reader).take(u64::MAX);
        let mut header = [[0; 4]; 3];
        pack.read_exact(header.as_flattened_mut())?;
        if u32::from_be_bytes(header[2]) > MAX_OBJECTS {
            return Err(Stop::Unread(Unread::TooLarge));
        }
        let mut objects =
            Objects { spool: self.scanner.spool(), whole: HashMap::new(), waiting: HashMap::new() };
        for _ in 0..u32::from_be_bytes(header[2]) {
            let offset = u64::MAX - pack.limit();
            let (kind, base) = entry_header(&mut pack, offset)?;
            let object = self.keep(&mut objects, kind, &mut ZlibDecoder::new(&mut pack))?;
            match base {
                None => self.visit(&mut objects, offset, object)?,
                Some(Base::Offset(base)) if objects.whole.contains_key(&base) => {
                    self.resolve(&mut objects, base, offset, object)?
                }
                Some(base) => objects.waiting.entry(base).or_default().push((offset, object)),
            }
        }
        self.resolve_waiting(objects)
    }

    /// Only a delta that names its base by hash has to wait, so most packs need no hashing.
    fn resolve_waiting(&mut self, mut objects: Objects) -> Result<(), Stop> {
        let mut bases = Vec::from_iter(objects.whole.keys().copied());
        while let Some(base) = bases.pop().filter(|_| !objects.waiting.is_empty()) {
            for key in [Some(Base::Offset(base)), objects.name(base)?.map(Base::Name)].into_iter().flatten() {
                for (offset, delta) in objects.waiting.remove(&key).unwrap_or_default() {
                    self.resolve(&mut objects, base, offset, delta)?;
                    bases.push(offset);
                }
            }
        }
        match objects.waiting.is_empty() {
            true => Ok(()),
            false => Err(Stop::Unread(Unread::Format("git deltas without their bases"))),
        }
    }

    fn resolve(&mut self, objects: &mut Objects, base: u64, offset: u64, delta: Object) -> Result<(), Stop> {
        let base = objects.whole[&base];
        let delta = objects.load(delta)?;
        if git::patched_length(&delta)? > MAX_DELTA {
            return Err(Stop::Unread(Unread::TooLarge));
        }
        // Many small deltas could each ask for one large base.
        self.budget.spend(base.length / 8)?;
        let bytes = git::apply_delta(&objects.load(base)?, &delta)?;
        let object = self.keep(objects, base.kind, &mut bytes.as_slice())?;
        drop((bytes, delta));
        self.visit(objects, offset, object)
    }

    fn keep(&mut self, objects: &mut Objects, kind: u8, content: &mut dyn Read) -> Result<Object, Stop> {
        let start = objects.spool.seek(SeekFrom::End(0)).map_err(Stop::Host)?;
        Ok(Object { kind, start, length: self.copy(&mut self.budget.meter(content), &mut objects.spool)? })
    }

    fn visit(&mut self, objects: &mut Objects, offset: u64, object: Object) -> Result<(), Stop> {
        objects.whole.insert(offset, object);
        if object.kind == TREE {
            return Ok(());
        }
        let name = format!("{} at offset {offset}", KINDS[usize::from(object.kind)]);
        self.member(name.as_bytes(), &mut objects.open(object).map_err(Stop::Host)?)
    }
}

impl Objects {
    fn open(&mut self, object: Object) -> io::Result<impl Read> {
        self.spool.seek(SeekFrom::Start(object.start))?;
        Ok((&mut self.spool).take(object.length))
    }

    fn load(&mut self, object: Object) -> Result<Vec<u8>, Stop> {
        if object.length > MAX_DELTA {
            return Err(Stop::Unread(Unread::TooLarge));
        }
        let mut bytes = vec![0; object.length as usize];
        self.open(object).and_then(|mut content| content.read_exact(&mut bytes)).map_err(Stop::Host)?;
        Ok(bytes)
    }

    /// None for an object that is too large to be a base.
    fn name(&mut self, offset: u64) -> Result<Option<[u8; 20]>, Stop> {
        let Some(object) = Some(self.whole[&offset]).filter(|it| it.length <= MAX_DELTA) else {
            return Ok(None);
        };
        let header = format!("{} {}\0", KINDS[usize::from(object.kind)], object.length);
        Ok(Some(Sha1::new().chain_update(header).chain_update(self.load(object)?).finalize().into()))
    }
}

/// An entry's kind, and its base if it is a delta.
fn entry_header(pack: &mut impl BufRead, offset: u64) -> io::Result<(u8, Option<Base>)> {
    let first = git::byte(pack)?;
    if first & 0x80 != 0 {
        git::size(pack)?;
    }
    let kind = first >> 4 & 7;
    let base = match kind {
        1..=4 => None,
        DELTA_BY_OFFSET => Some(Base::Offset(offset.wrapping_sub(git::distance(pack)?))),
        DELTA_BY_NAME => {
            let mut name = [0; 20];
            pack.read_exact(&mut name)?;
            Some(Base::Name(name))
        }
        _ => return Err(io::ErrorKind::InvalidData.into()),
    };
    Ok((kind, base))
}
