//! Finding the lines that differ between two texts, at a cost that is bounded without a clock.

use std::ops::Range;

use similar::{Algorithm, DiffTag};

use super::reader::count_newlines;

/// Lines of one file, both versions together, that may go to the diff algorithm.
const MAX_LINES_PER_FILE: usize = 100_000;
/// The same for a whole patch.
const MAX_LINES_PER_PATCH: usize = 4_000_000;

/// Whole lines of the old text that become whole lines of the new, as ranges of bytes.
pub(super) struct Edit {
    pub(super) old: Range<usize>,
    pub(super) new: Range<usize>,
}

#[derive(Default)]
pub(super) struct Differ {
    lines_spent: usize,
}

impl Differ {
    /// The edits, in order. Beyond the limits, all between the first and the last difference is one edit.
    pub(super) fn edits(&mut self, old: &[u8], new: &[u8]) -> Vec<Edit> {
        if old == new {
            return Vec::new();
        }
        let core = trim_common_lines(old, new);
        let (old_core, new_core) = (&old[core.old.clone()], &new[core.new.clone()]);
        let lines = count_newlines(old_core) + count_newlines(new_core);
        let too_costly = lines > MAX_LINES_PER_FILE || self.lines_spent + lines > MAX_LINES_PER_PATCH;
        if old_core.is_empty() || new_core.is_empty() || too_costly {
            return vec![core];
        }
        self.lines_spent += lines;
        let (old_lines, old_starts) = split_lines(old_core, core.old.start);
        let (new_lines, new_starts) = split_lines(new_core, core.new.start);
        let mut edits = Vec::new();
        let (mut old_line, mut new_line) = (0, 0);
        for operation in similar::capture_diff_slices(Algorithm::Myers, &old_lines, &new_lines) {
            let (tag, old_range, new_range) = operation.as_tag_tuple();
            let (old_end, new_end) = (old_line + old_range.len(), new_line + new_range.len());
            if tag != DiffTag::Equal {
                let old = old_starts[old_line]..old_starts[old_end];
                edits.push(Edit { old, new: new_starts[new_line]..new_starts[new_end] });
            }
            (old_line, new_line) = (old_end, new_end);
        }
        edits
    }
}

fn trim_common_lines(old: &[u8], new: &[u8]) -> Edit {
    let same = old.iter().zip(new).take_while(|(a, b)| a == b).count();
    let start = memchr::memrchr(b'\n', &old[..same]).map_or(0, |newline| newline + 1);
    let same = old[start..].iter().rev().zip(new[start..].iter().rev()).take_while(|(a, b)| a == b).count();
    let starts_line = |text: &[u8]| text.len() - same == start || text[text.len() - same - 1] == b'\n';
    let tail = if starts_line(old) && starts_line(new) {
        same
    } else {
        memchr::memchr(b'\n', &old[old.len() - same..]).map_or(0, |newline| same - newline - 1)
    };
    Edit { old: start..old.len() - tail, new: start..new.len() - tail }
}

/// The lines, and the offset of each and of the end.
fn split_lines(text: &[u8], offset: usize) -> (Vec<&[u8]>, Vec<usize>) {
    let lines: Vec<_> = text.split_inclusive(|&byte| byte == b'\n').collect();
    let ends = lines.iter().scan(offset, |end, line| {
        *end += line.len();
        Some(*end)
    });
    let starts = std::iter::once(offset).chain(ends).collect();
    (lines, starts)
}
