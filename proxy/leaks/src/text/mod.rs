//! Turns text into grams: hashes of each run of [`GRAM`] characters that matter.

mod base64;
mod reduce;

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasherDefault, Hasher};

pub(crate) use self::base64::Base64;
use self::reduce::{Lane, PIECE, Reducer};

pub(crate) const GRAM: usize = 32;

pub(crate) type GramMap<T> = HashMap<u64, T, BuildHasherDefault<Hashed>>;
pub(crate) type GramSet = HashSet<u64, BuildHasherDefault<Hashed>>;

/// Hashes a text that comes in pieces, at every `STRIDE`th character.
#[derive(Default)]
pub(crate) struct Grams<const STRIDE: usize>(Reducer);

impl<const STRIDE: usize> Grams<STRIDE> {
    pub(crate) fn feed(&mut self, text: &[u8], take: &mut impl FnMut(u64)) {
        for piece in text.chunks(PIECE) {
            self.0.feed(piece);
            self.0.lanes().into_iter().for_each(|lane| Self::drain(lane, take));
        }
    }

    /// Makes ready for another text.
    pub(crate) fn reset(&mut self) {
        self.0.reset();
    }

    fn drain(lane: &mut Lane, take: &mut impl FnMut(u64)) {
        let mut at = 0;
        while let Some(gram) = lane.text().get(at..).and_then(<[u8]>::first_chunk) {
            take(hash(gram));
            at += STRIDE;
        }
        lane.discard(at);
    }
}

fn hash(gram: &[u8; GRAM]) -> u64 {
    const KEYS: [u64; 4] =
        [0xa076_1d64_78bd_642f, 0xe703_7ed1_a0b4_28db, 0x8ebc_6af0_9c88_c6e3, 0x5899_65cc_7537_4cc3];
    let words = gram.as_chunks::<8>().0;
    let word = |index: usize| u128::from(u64::from_le_bytes(words[index]) ^ KEYS[index]);
    let mixed = word(0).wrapping_mul(word(1)) ^ word(2).wrapping_mul(word(3));
    (mixed >> 64) as u64 ^ mixed as u64
}

/// A gram needs no second hashing.
#[derive(Default)]
pub(crate) struct Hashed(u64);

impl Hasher for Hashed {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.iter().fold(self.0, |hash, byte| hash.rotate_left(8) ^ u64::from(*byte));
    }

    fn write_u64(&mut self, gram: u64) {
        self.0 = gram;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
