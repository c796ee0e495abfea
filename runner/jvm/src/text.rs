//! Edits of a file in whatever encoding its project has it.

use std::ops::Range;

const BYTE_ORDER_MARK: &str = "\u{feff}";

/// Text whose offsets are those of `bytes`: what is not UTF-8 becomes underscores, and a byte order mark spaces.
pub fn same_offsets(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|_| '_'));
    }
    if text.starts_with(BYTE_ORDER_MARK) {
        text.replace_range(..BYTE_ORDER_MARK.len(), "   ");
    }
    text
}

/// Replaces ranges of `bytes`, which must not overlap.
pub fn splice(bytes: &[u8], mut edits: Vec<(Range<usize>, Vec<u8>)>) -> Vec<u8> {
    edits.sort_by_key(|(range, _)| range.start);
    let (mut spliced, mut done) = (Vec::with_capacity(bytes.len()), 0);
    for (range, new) in edits {
        spliced.extend(bytes[done..range.start].iter().chain(&new));
        done = range.end;
    }
    spliced.extend(&bytes[done..]);
    spliced
}
