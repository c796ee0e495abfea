//! A git pack with no deltas, and its index, both in version 2.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::Path;

use flate2::{Compress, Compression, Crc, FlushCompress, Status};
use sha1::{Digest, Sha1};

pub(super) type Id = [u8; 20];

const CHUNK: usize = 32 << 10;
const HEADER_BYTES: u64 = 12;
/// Marks an offset that stands in the table of large ones.
const LARGE: u32 = 1 << 31;

#[derive(Clone, Copy)]
pub(super) enum Object {
    Commit = 1,
    Tree = 2,
    Blob = 3,
}

pub(super) struct Pack {
    file: BufWriter<File>,
    length: u64,
    /// Each object's checksum and offset.
    objects: BTreeMap<Id, (u32, u64)>,
    compress: Compress,
}

impl Pack {
    /// Fills an existing file.
    pub(super) fn over(path: &Path) -> io::Result<Self> {
        let mut file = File::options().read(true).write(true).open(path)?;
        let length = file.seek(SeekFrom::Start(HEADER_BYTES))?;
        let compress = Compress::new(Compression::fast(), true);
        Ok(Self { file: BufWriter::new(file), length, objects: BTreeMap::new(), compress })
    }

    pub(super) fn add_bytes(&mut self, kind: Object, bytes: &[u8]) -> io::Result<Id> {
        self.add(kind, bytes.len() as u64, bytes)
    }

    pub(super) fn add(&mut self, kind: Object, size: u64, mut content: impl Read) -> io::Result<Id> {
        let word = ["commit", "tree", "blob"][kind as usize - 1];
        let mut hash = Sha1::new_with_prefix(format!("{word} {size}\0"));
        let (offset, mut crc) = (self.length, Crc::new());
        self.emit(&entry_header(kind, size), &mut crc)?;
        self.compress.reset();
        let (mut input, mut left) = (vec![0; size.min(CHUNK as u64) as usize], size);
        loop {
            input.truncate(left.min(CHUNK as u64) as usize);
            content.read_exact(&mut input)?;
            hash.update(&input);
            left -= input.len() as u64;
            self.deflate(&input, left == 0, &mut crc)?;
            if left == 0 {
                break;
            }
        }
        let id = hash.finalize().into();
        if self.objects.entry(id).or_insert((crc.sum(), offset)).1 != offset {
            self.length = self.file.seek(SeekFrom::Start(offset))?;
        }
        Ok(id)
    }

    /// Returns the name that the two files share, and the index.
    pub(super) fn finish(self) -> io::Result<(String, Vec<u8>)> {
        let mut file = self.file.into_inner()?;
        file.set_len(self.length)?;
        file.rewind()?;
        file.write_all(&[*b"PACK", 2u32.to_be_bytes(), (self.objects.len() as u32).to_be_bytes()].concat())?;
        file.rewind()?;
        let (mut hash, mut buffer) = (Sha1::new(), vec![0; CHUNK]);
        while let count @ 1.. = file.read(&mut buffer)? {
            hash.update(&buffer[..count]);
        }
        let id: Id = hash.finalize().into();
        file.write_all(&id)?;
        Ok((format!("pack-{}", hex::encode(id)), index(&self.objects, &id)))
    }

    fn deflate(&mut self, mut input: &[u8], is_last: bool, crc: &mut Crc) -> io::Result<()> {
        let flush = if is_last { FlushCompress::Finish } else { FlushCompress::None };
        let mut output = Vec::with_capacity(input.len() + 256);
        loop {
            output.clear();
            let before = self.compress.total_in();
            let status = self.compress.compress_vec(input, &mut output, flush)?;
            input = &input[(self.compress.total_in() - before) as usize..];
            self.emit(&output, crc)?;
            if status == Status::StreamEnd || (!is_last && input.is_empty()) {
                return Ok(());
            }
        }
    }

    fn emit(&mut self, bytes: &[u8], crc: &mut Crc) -> io::Result<()> {
        crc.update(bytes);
        self.length += bytes.len() as u64;
        self.file.write_all(bytes)
    }
}

/// The type and the low four bits of the size, then seven bits a byte.
fn entry_header(kind: Object, size: u64) -> Vec<u8> {
    let (mut header, mut byte, mut rest) = (Vec::new(), (kind as u8) << 4 | (size & 0xf) as u8, size >> 4);
    while rest > 0 {
        header.push(byte | 0x80);
        (byte, rest) = ((rest & 0x7f) as u8, rest >> 7);
    }
    header.push(byte);
    header
}

fn index(objects: &BTreeMap<Id, (u32, u64)>, pack: &Id) -> Vec<u8> {
    let mut out = [*b"\xfftOc", 2u32.to_be_bytes()].concat();
    let ids: Vec<_> = objects.keys().collect();
    out.extend((0..=255).flat_map(|first| (ids.partition_point(|id| id[0] <= first) as u32).to_be_bytes()));
    out.extend(ids.into_iter().flatten());
    out.extend(objects.values().flat_map(|(crc, _)| crc.to_be_bytes()));
    let mut large = Vec::new();
    for (_, offset) in objects.values() {
        let small = u32::try_from(*offset).ok().filter(|offset| *offset < LARGE);
        out.extend(small.unwrap_or(LARGE | (large.len() / 8) as u32).to_be_bytes());
        large.extend(small.is_none().then(|| offset.to_be_bytes()).into_iter().flatten());
    }
    out.extend([&large[..], pack].concat());
    out.extend(Sha1::digest(&out));
    out
}
