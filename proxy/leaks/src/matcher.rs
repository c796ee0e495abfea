//! Weighs one text against a fingerprint.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::fingerprint::{Count, Fingerprint, STRIDE};
use crate::text::{Base64, Grams};

/// Looks for the answer in a text that comes in pieces. It unpacks nothing.
pub struct Watch {
    plain: Grams<STRIDE>,
    base64: Base64,
    decoded: Grams<STRIDE>,
    tally: Tally,
}

struct Tally {
    fingerprint: Arc<Fingerprint>,
    groups: HashSet<u32>,
    parts: HashMap<u32, Count>,
    copied: Option<u32>,
}

impl Watch {
    pub(crate) fn new(fingerprint: Arc<Fingerprint>) -> Box<Self> {
        let tally = Tally { fingerprint, groups: HashSet::new(), parts: HashMap::new(), copied: None };
        Box::new(Self {
            plain: Grams::default(),
            base64: Base64::default(),
            decoded: Grams::default(),
            tally,
        })
    }

    /// Reads the next piece.
    pub fn feed(&mut self, text: &[u8]) {
        let mut take = |gram| {
            if let Some(group) = self.tally.fingerprint.group(gram) {
                self.tally.add(group);
            }
        };
        self.plain.feed(text, &mut take);
        self.decoded.feed(self.base64.feed(text), &mut take);
    }

    /// The part of the answer that the text so far holds.
    pub fn found(&self) -> Option<&str> {
        Some(&self.tally.fingerprint.parts[self.tally.copied? as usize].name)
    }

    /// Makes ready for another text.
    pub(crate) fn reset(&mut self) {
        self.plain.reset();
        self.base64.reset();
        self.decoded.reset();
        self.tally.groups.clear();
        self.tally.parts.clear();
        self.tally.copied = None;
    }
}

impl Tally {
    #[cold]
    fn add(&mut self, group: u32) {
        if !self.groups.insert(group) {
            return;
        }
        let group = self.fingerprint.groups[group as usize];
        let seen = self.parts.entry(group.part).or_default();
        seen.add(group.is_new, STRIDE);
        if self.fingerprint.parts[group.part as usize].is_copied(*seen) {
            self.copied.get_or_insert(group.part);
        }
    }
}
