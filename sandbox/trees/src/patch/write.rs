//! Writing changes in git's format.

use std::io::Write;
use std::path::Path;

use sha2::{Digest, Sha256};

use super::Version;
use super::binary::{encode_literal, object_id};
use super::diff::{Differ, Edit};
use super::quote::quote;
use super::reader::count_newlines;
use crate::limits::Budget;
use crate::{Error, Limit};

const CONTEXT_LINES: usize = 3;
const BUFFER_BYTES: usize = 64 << 10;
const NO_OBJECT: &str = "0000000000000000000000000000000000000000";

pub(crate) struct Writer<'a> {
    out: &'a mut dyn Write,
    buffer: Vec<u8>,
    hash: Sha256,
    size: Budget,
    differ: Differ,
    /// The file being written, for messages.
    path: Vec<u8>,
}

impl<'a> Writer<'a> {
    pub(crate) fn new(out: &'a mut dyn Write, max_bytes: u64) -> Writer<'a> {
        let size = Budget::new(Limit::PatchBytes, max_bytes);
        Writer {
            out,
            buffer: Vec::new(),
            hash: Sha256::new(),
            size,
            differ: Differ::default(),
            path: Vec::new(),
        }
    }

    pub(crate) fn change(
        &mut self,
        path: &[u8],
        old: Option<&Version>,
        new: Option<&Version>,
    ) -> Result<(), Error> {
        self.path = path.to_vec();
        if old.zip(new).is_some_and(|(old, new)| old.mode.kind() != new.mode.kind()) {
            // Git has no other way to turn a file into a link, or back.
            self.file(old, None)?;
            return self.file(None, new);
        }
        self.file(old, new)
    }

    /// Returns the SHA-256 and the length of all that was written.
    pub(crate) fn finish(mut self) -> Result<(String, u64), Error> {
        self.drain()?;
        self.out.flush().map_err(write_failed)?;
        Ok((hex::encode(self.hash.finalize()), self.size.spent()))
    }

    fn file(&mut self, old: Option<&Version>, new: Option<&Version>) -> Result<(), Error> {
        let (old_name, new_name) = (quote("a/", &self.path), quote("b/", &self.path));
        self.put(format!("diff --git {old_name} {new_name}\n"))?;
        let mode = |version: Option<&Version>| version.map(|version| format!("{:o}", version.mode as u32));
        let mut index_mode = String::new();
        match (mode(old), mode(new)) {
            (Some(old), Some(new)) if old == new => index_mode = format!(" {old}"),
            (Some(old), Some(new)) => self.put(format!("old mode {old}\nnew mode {new}\n"))?,
            (Some(old), None) => self.put(format!("deleted file mode {old}\n"))?,
            (None, new) => self.put(format!("new file mode {}\n", new.unwrap_or_default()))?,
        }
        let [before, after] = [old, new].map(|version| version.map(|version| version.contents.as_slice()));
        if before == after {
            return Ok(());
        }
        let [old_id, new_id] =
            [before, after].map(|contents| contents.map_or(NO_OBJECT.to_owned(), object_id));
        self.put(format!("index {old_id}..{new_id}{index_mode}\n"))?;
        let (before, after) = (before.unwrap_or_default(), after.unwrap_or_default());
        if before.contains(&0) || after.contains(&0) {
            self.put("GIT binary patch\n")?;
            self.put(encode_literal(after))?;
            return self.put(encode_literal(before));
        }
        let edits = self.differ.edits(before, after);
        if edits.is_empty() {
            return Ok(());
        }
        self.put(format!("--- {}\n", old.map_or("/dev/null", |_| &old_name)))?;
        self.put(format!("+++ {}\n", new.map_or("/dev/null", |_| &new_name)))?;
        self.hunks(before, after, &edits)
    }

    fn hunks(&mut self, old: &[u8], new: &[u8], edits: &[Edit]) -> Result<(), Error> {
        let near = |a: &Edit, b: &Edit| count_newlines(&old[a.old.end..b.old.start]) <= 2 * CONTEXT_LINES;
        // The end of the last hunk in the old text, and the lines up to there on each side.
        let (mut done, mut old_line, mut new_line) = (0, 0, 0);
        for group in edits.chunk_by(near) {
            let (Some(first), Some(last)) = (group.first(), group.last()) else { continue };
            let leading: usize =
                lines(&old[..first.old.start]).rev().take(CONTEXT_LINES).map(<[u8]>::len).sum();
            let trailing: usize = lines(&old[last.old.end..]).take(CONTEXT_LINES).map(<[u8]>::len).sum();
            let (start, end) = (first.old.start - leading, last.old.end + trailing);
            let skipped = count_newlines(&old[done..start]);
            let old_count = count_lines(&old[start..end]);
            let new_count = count_lines(&new[first.new.start - leading..last.new.end + trailing]);
            let (old_span, new_span) =
                (span(old_line + skipped, old_count), span(new_line + skipped, new_count));
            self.put(format!("@@ -{old_span} +{new_span} @@\n"))?;
            done = start;
            for edit in group {
                self.marked(" ", &old[done..edit.old.start])?;
                self.marked("-", &old[edit.old.clone()])?;
                self.marked("+", &new[edit.new.clone()])?;
                done = edit.old.end;
            }
            self.marked(" ", &old[done..end])?;
            (done, old_line, new_line) =
                (end, old_line + skipped + old_count, new_line + skipped + new_count);
        }
        Ok(())
    }

    fn marked(&mut self, mark: &str, text: &[u8]) -> Result<(), Error> {
        for line in lines(text) {
            self.put(mark)?;
            self.put(line)?;
            if !line.ends_with(b"\n") {
                self.put("\n\\ No newline at end of file\n")?;
            }
        }
        Ok(())
    }

    fn put(&mut self, bytes: impl AsRef<[u8]>) -> Result<(), Error> {
        self.size.spend(bytes.as_ref().len() as u64, &self.path)?;
        self.buffer.extend_from_slice(bytes.as_ref());
        if self.buffer.len() >= BUFFER_BYTES { self.drain() } else { Ok(()) }
    }

    fn drain(&mut self) -> Result<(), Error> {
        self.hash.update(&self.buffer);
        self.out.write_all(&self.buffer).map_err(write_failed)?;
        self.buffer.clear();
        Ok(())
    }
}

fn write_failed(cause: std::io::Error) -> Error {
    Error::io("write", Path::new("the patch"), cause)
}

fn lines(text: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    text.split_inclusive(|&byte| byte == b'\n')
}

fn count_lines(text: &[u8]) -> usize {
    count_newlines(text) + usize::from(text.last().is_some_and(|&byte| byte != b'\n'))
}

/// One side of a hunk's header. An empty side is named by the line before it.
fn span(lines_before: usize, count: usize) -> String {
    match count {
        0 => format!("{lines_before},0"),
        1 => format!("{}", lines_before + 1),
        _ => format!("{},{count}", lines_before + 1),
    }
}
