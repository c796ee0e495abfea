//! Reading text hunks and placing them in a file, by git's rules: context must match exactly, but may
//! have moved.

use memchr::memmem;

use super::reader::{Reader, count_newlines, number, split_once};
use crate::Error;
use crate::limits::Budget;

pub(super) const HUNK_START: &str = "@@ -";
const TOO_MANY_LINES: &str = "the hunk has more lines than its header says";

#[derive(Default)]
pub(super) struct Hunk {
    /// The number of its first line in the old file, or of the line before it if `old` is empty.
    line: usize,
    old: Vec<u8>,
    new: Vec<u8>,
    ends_with_context: bool,
}

pub(super) fn read(reader: &mut Reader<'_>) -> Result<Hunk, Error> {
    let start = *reader;
    let spans = reader.field(HUNK_START).and_then(parse_spans);
    let ((line, mut old_left), (_, mut new_left)) =
        spans.ok_or_else(|| start.malformed("a bad hunk header"))?;
    if old_left == 0 && new_left == 0 {
        return Err(start.malformed("an empty hunk"));
    }
    let mut hunk = Hunk { line, ..Hunk::default() };
    while old_left > 0 || new_left > 0 {
        let before = *reader;
        let (in_old, in_new, mut text) = match reader.line() {
            line if !line.ends_with(b"\n") => return Err(before.malformed("the patch ends inside a hunk")),
            // Editors and mailers strip the space from an empty line of context.
            line @ b"\n" => (true, true, line),
            [b' ', text @ ..] => (true, true, text),
            [b'-', text @ ..] => (true, false, text),
            [b'+', text @ ..] => (false, true, text),
            _ => return Err(before.malformed("the hunk has fewer lines than its header says")),
        };
        let is_last = reader.field("\\ ").is_some();
        if is_last {
            text = text.strip_suffix(b"\n").unwrap_or(text);
        }
        for (wanted, left, side) in
            [(in_old, &mut old_left, &mut hunk.old), (in_new, &mut new_left, &mut hunk.new)]
        {
            if wanted {
                *left = left.checked_sub(1).ok_or_else(|| before.malformed(TOO_MANY_LINES))?;
                if is_last && *left > 0 {
                    return Err(before.malformed("only the last line of a file can lack a newline"));
                }
                side.extend_from_slice(text);
            }
        }
        hunk.ends_with_context = in_old && in_new;
    }
    // Two dashes start the next file's header, or a mail's signature.
    if reader.is_at("+") || (reader.is_at("-") && !reader.is_at("--")) {
        return Err(reader.malformed(TOO_MANY_LINES));
    }
    Ok(hunk)
}

/// Applies the hunks from the reader's position up to `end`.
pub(super) fn apply(
    mut reader: Reader<'_>,
    end: usize,
    old: &[u8],
    search: &mut Budget,
    path: &[u8],
) -> Result<Vec<u8>, Error> {
    let mut new = Vec::with_capacity(old.len());
    let (mut rest, mut lines_done) = (old, 0);
    while reader.position() < end {
        let hunk = read(&mut reader)?;
        let (found, searched) = hunk.locate(rest, lines_done);
        let mismatch = || Error::does_not_fit(path, format!("the hunk at line {} does not match", hunk.line));
        let (skipped, matched) = rest.split_at(found.ok_or_else(mismatch)?);
        search.spend(searched as u64, path)?;
        new.extend_from_slice(skipped);
        new.extend_from_slice(&hunk.new);
        lines_done += count_newlines(skipped) + count_newlines(&hunk.old);
        rest = &matched[hunk.old.len()..];
    }
    new.extend_from_slice(rest);
    Ok(new)
}

impl Hunk {
    /// Where it matches in `rest`, which follows `lines_done` lines, and how many bytes were searched.
    fn locate(&self, rest: &[u8], lines_done: usize) -> (Option<usize>, usize) {
        let starts_line = |at: usize| at == 0 || rest.get(at - 1) == Some(&b'\n');
        let fits = |at: &usize| starts_line(*at) && rest[*at..].starts_with(&self.old);
        // Missing context on one side means that the hunk touches that end of the file.
        let at_start = self.line <= 1 && !self.old.is_empty();
        if !self.ends_with_context || !self.old.ends_with(b"\n") {
            let at = rest.len().checked_sub(self.old.len()).filter(fits);
            let placed = |at: &usize| match at_start {
                true => *at == 0 && lines_done == 0,
                // With no old text at all, only the line number can show that the hunk belongs here.
                false => !self.old.is_empty() || lines_done + count_newlines(rest) == self.line,
            };
            return (at.filter(placed), 0);
        }
        if at_start {
            return (Some(0).filter(|at| lines_done == 0 && fits(at)), 0);
        }
        let expected = match self.line.saturating_sub(1).saturating_sub(lines_done) {
            0 => 0,
            lines => {
                memchr::memchr_iter(b'\n', rest).nth(lines - 1).map_or(rest.len(), |newline| newline + 1)
            }
        };
        if fits(&expected) {
            return (Some(expected), 0);
        }
        let needle = [b"\n", self.old.as_slice()].concat();
        let later = memmem::find(&rest[expected..], &needle).map(|at| expected + at + 1);
        let earlier = memmem::rfind(&rest[..rest.len().min(expected + self.old.len())], &needle);
        let earlier = earlier.map(|at| at + 1).or(Some(0).filter(fits));
        let distance = |at: &usize| count_newlines(&rest[expected.min(*at)..expected.max(*at)]);
        (later.into_iter().chain(earlier).min_by_key(distance), later.unwrap_or(rest.len()))
    }
}

/// The first line and the number of lines on each side.
fn parse_spans(header: &[u8]) -> Option<((usize, usize), (usize, usize))> {
    let (old, rest) = split_once(header, b' ')?;
    let (new, rest) = split_once(rest.strip_prefix(b"+")?, b' ')?;
    let span = |text: &[u8]| match split_once(text, b',') {
        Some((line, count)) => number(line, 10).zip(number(count, 10)),
        None => number(text, 10).zip(Some(1)),
    };
    span(old).zip(span(new)).filter(|_| rest.starts_with(b"@@"))
}
