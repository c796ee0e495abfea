//! The grams of an answer, and how many of them make a copy.

use sha2::{Digest, Sha256};

use crate::text::GramMap;

/// A scan hashes at every fourth character. The answer's grams are counted in groups of as many, so a copy
/// shows each group once wherever it starts, and a repeated phrase counts once.
pub(crate) const STRIDE: usize = 4;

/// This many new grams of one file are a copy, whatever else has changed.
const BULK: usize = 1024;
/// This many need none of their surroundings, if they are twice the part's floor too.
const STANDS_ALONE: usize = 128;
const MIN_NEW_IN_MANIFEST: usize = 64;

/// What a solution and its tests add to a base. It holds hashes alone.
#[derive(Default)]
pub struct Fingerprint {
    /// The group of each gram.
    grams: GramMap<u32>,
    /// Three bits for each gram. Nearly all that is scanned stops here, in the processor's cache.
    filter: Vec<u64>,
    pub(crate) groups: Vec<Group>,
    pub(crate) parts: Vec<Part>,
    digest: Sha256,
}

#[derive(Clone, Copy)]
pub(crate) struct Group {
    pub(crate) part: u32,
    pub(crate) is_new: bool,
}

/// The change to one file.
pub(crate) struct Part {
    pub(crate) name: String,
    /// Whether it is a build file. Unrelated projects share whole passages of those.
    pub(crate) is_manifest: bool,
    /// The fewest grams that can count as a copy.
    pub(crate) floor: usize,
    pub(crate) size: Count,
}

/// A number of grams.
#[derive(Clone, Copy, Default)]
pub(crate) struct Count {
    /// Those that the base lacks.
    pub(crate) new: usize,
    /// Those around them.
    pub(crate) context: usize,
}

impl Fingerprint {
    /// Whether nothing can match it.
    pub fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    /// The names of the changes that it can recognise.
    pub fn parts(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().map(|part| part.name.as_str())
    }

    pub(crate) fn digest(&self) -> Sha256 {
        self.digest.clone()
    }

    pub(crate) fn knows(&self, gram: u64) -> bool {
        self.grams.contains_key(&gram)
    }

    #[inline]
    pub(crate) fn group(&self, gram: u64) -> Option<u32> {
        let (word, bits) = self.place(gram);
        (self.filter.get(word)? & bits == bits).then(|| self.grams.get(&gram).copied())?
    }

    /// Adds a part, unless it is too small for even a whole copy to count.
    pub(crate) fn add(&mut self, part: Part, new: &[u64], context: &[u64]) {
        if !part.is_copied(part.size) {
            return;
        }
        self.digest.update(format!("{} {} {} {}\n", part.is_manifest, part.floor, new.len(), context.len()));
        for (grams, is_new) in [(new, true), (context, false)] {
            for group in grams.chunks(STRIDE) {
                for gram in group {
                    self.grams.insert(*gram, self.groups.len() as u32);
                    self.digest.update(gram.to_le_bytes());
                }
                self.groups.push(Group { part: self.parts.len() as u32, is_new });
            }
        }
        self.parts.push(part);
    }

    /// Call it after the last part.
    pub(crate) fn build_filter(&mut self) {
        self.filter = vec![0; (self.grams.len() / 4).next_power_of_two().clamp(1 << 10, 1 << 20)];
        for gram in self.grams.keys() {
            let (word, bits) = self.place(*gram);
            self.filter[word] |= bits;
        }
    }

    fn place(&self, gram: u64) -> (usize, u64) {
        let bits = 1 << (gram >> 26 & 63) | 1 << (gram >> 20 & 63) | 1 << (gram >> 14 & 63);
        ((gram >> 32) as usize & self.filter.len().wrapping_sub(1), bits)
    }
}

impl Part {
    /// Whether a file in which this much of the part was seen is a copy of it.
    pub(crate) fn is_copied(&self, seen: Count) -> bool {
        let has_new = |percent| seen.new > 0 && 100 * seen.new >= percent * self.size.new;
        let has_context = |percent| {
            100 * seen.context >= percent * self.size.context && seen.new + seen.context >= self.floor
        };
        match self.is_manifest {
            true => seen.new >= MIN_NEW_IN_MANIFEST && seen.context > 0 && has_new(80) && has_context(60),
            false if seen.new >= BULK => true,
            false => has_new(60) && (has_context(50) || seen.new >= STANDS_ALONE.max(2 * self.floor)),
        }
    }
}

impl Count {
    pub(crate) fn add(&mut self, is_new: bool, grams: usize) {
        *(if is_new { &mut self.new } else { &mut self.context }) += grams;
    }
}

impl std::fmt::Debug for Fingerprint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.parts()).finish()
    }
}
