//! Git's binary hunks (zlib in base 85, holding a whole file or a delta), and its object names.

use miniz_oxide::deflate::compress_to_vec_zlib;
use miniz_oxide::inflate::decompress_to_vec_zlib_with_limit;
use sha1::Sha1;
use sha2::{Digest, Sha256};

use super::LIMITS;
use super::reader::{Reader, number};
use crate::limits::Budget;
use crate::{Error, Limit};

const DIGITS: &[u8; 85] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
/// The inverse of `DIGITS`.
const VALUES: [Option<u8>; 256] = {
    let mut values = [None; 256];
    let mut value = 0;
    while value < DIGITS.len() {
        values[DIGITS[value] as usize] = Some(value as u8);
        value += 1;
    }
    values
};
/// A line starts with the letter for its number of bytes, from 1 to 52.
const LENGTHS: &[u8; 52] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
/// Fast, and so of steady cost on hostile data.
const COMPRESSION_LEVEL: u8 = 1;

pub(super) enum Hunk {
    Literal(Vec<u8>),
    Delta(Vec<u8>),
}

pub(super) fn object_id(contents: &[u8]) -> String {
    hash_object::<Sha1>(contents)
}

/// Whether `id`, which may be abbreviated, names `contents` in either of git's object formats.
pub(super) fn is_named(contents: &[u8], id: &str) -> bool {
    object_id(contents).starts_with(id) || hash_object::<Sha256>(contents).starts_with(id)
}

pub(super) fn encode_literal(contents: &[u8]) -> Vec<u8> {
    let mut text = format!("literal {}\n", contents.len()).into_bytes();
    for line in compress_to_vec_zlib(contents, COMPRESSION_LEVEL).chunks(LENGTHS.len()) {
        text.push(LENGTHS[line.len() - 1]);
        for group in line.chunks(4) {
            let mut padded = [0; 4];
            padded[..group.len()].copy_from_slice(group);
            let value = u32::from_be_bytes(padded);
            text.extend([52_200_625, 614_125, 7225, 85, 1].map(|unit| DIGITS[(value / unit % 85) as usize]));
        }
        text.push(b'\n');
    }
    text.push(b'\n');
    text
}

/// Reads and inflates one hunk, charging `budget` first.
pub(super) fn read(reader: &mut Reader<'_>, budget: &mut Budget, path: &[u8]) -> Result<Hunk, Error> {
    let start = *reader;
    let size = reader.field("literal ").or_else(|| reader.field("delta ")).and_then(|size| number(size, 10));
    let size = size.ok_or_else(|| start.malformed("expected `literal SIZE` or `delta SIZE`"))?;
    Limit::FileBytes.check(size as u64, LIMITS.file_bytes, path)?;
    budget.spend(size as u64, path)?;
    let mut deflated = Vec::new();
    loop {
        let before = *reader;
        match reader.line().trim_ascii_end() {
            b"" => break,
            line => {
                decode_line(line, &mut deflated).ok_or_else(|| before.malformed("damaged binary data"))?
            }
        }
    }
    // One byte to spare tells data that is too long from data that just fits.
    match decompress_to_vec_zlib_with_limit(&deflated, size + 1) {
        Ok(data) if data.len() == size && start.is_at("delta") => Ok(Hunk::Delta(data)),
        Ok(data) if data.len() == size => Ok(Hunk::Literal(data)),
        _ => Err(start.malformed("the binary data is damaged, or not of its stated size")),
    }
}

impl Hunk {
    pub(super) fn apply(self, old: &[u8], path: &[u8]) -> Result<Vec<u8>, Error> {
        let delta = match self {
            Hunk::Literal(contents) => return Ok(contents),
            Hunk::Delta(delta) => delta,
        };
        let misfit = || Error::does_not_fit(path, "its binary delta is damaged, or is for other contents");
        let mut rest = delta.as_slice();
        let (old_size, new_size) = varint(&mut rest).zip(varint(&mut rest)).ok_or_else(misfit)?;
        Limit::FileBytes.check(new_size, LIMITS.file_bytes, path)?;
        run_delta(old, rest, new_size as usize).filter(|_| old_size == old.len() as u64).ok_or_else(misfit)
    }
}

fn hash_object<D: Digest>(contents: &[u8]) -> String {
    hex::encode(D::new().chain_update(format!("blob {}\0", contents.len())).chain_update(contents).finalize())
}

fn decode_line(line: &[u8], bytes: &mut Vec<u8>) -> Option<()> {
    let (letter, digits) = line.split_first()?;
    let length = memchr::memchr(*letter, LENGTHS)? + 1;
    if digits.len() != length.div_ceil(4) * 5 {
        return None;
    }
    let end = bytes.len() + length;
    for group in digits.chunks(5) {
        let add =
            |value: u32, &digit: &u8| value.checked_mul(85)?.checked_add(VALUES[usize::from(digit)]?.into());
        bytes.extend(group.iter().try_fold(0, add)?.to_be_bytes());
    }
    bytes.truncate(end);
    Some(())
}

/// Little-endian groups of seven bits.
fn varint(rest: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..63).step_by(7) {
        let byte = *rest.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Some(value);
        }
    }
    None
}

/// An instruction with its top bit set copies from `old`, and its other bits say which bytes of the offset
/// and the length follow. Any other is the number of bytes to insert.
fn run_delta(old: &[u8], mut rest: &[u8], new_size: usize) -> Option<Vec<u8>> {
    let mut new = Vec::new();
    while let Some(&instruction) = rest.split_off_first() {
        let mut operand = |first_bit: u32, bytes: u32| {
            let mut present = (0..bytes).filter(|byte| instruction >> (first_bit + byte) & 1 != 0);
            present
                .try_fold(0, |value, byte| Some(value | usize::from(*rest.split_off_first()?) << (8 * byte)))
        };
        let piece = match instruction {
            0 => return None,
            1..0x80 => rest.split_off(..usize::from(instruction))?,
            _ => {
                let (offset, length) = (operand(0, 4)?, operand(4, 3)?);
                old.get(offset..)?.get(..if length == 0 { 0x10000 } else { length })?
            }
        };
        if new.len() + piece.len() > new_size {
            return None;
        }
        new.extend_from_slice(piece);
    }
    (new.len() == new_size).then_some(new)
}
