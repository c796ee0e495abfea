//! A command's output on disk, in bounded space.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use examroom_sandbox::{Output, Stream};

use crate::Fault;

const HEAD_BYTES: u64 = 64 << 20;
const TAIL_BYTES: usize = 256 << 10;

/// Keeps the first 64 MiB and the last 256 KiB of both output streams, in the order that they arrived.
#[derive(Debug)]
pub struct Log {
    path: PathBuf,
    file: File,
    head_bytes: u64,
    seen: u64,
    tail: VecDeque<u8>,
}

impl Log {
    /// Starts a log at `path`.
    pub fn create(path: &Path) -> Result<Self, Fault> {
        let file = File::create(path).map_err(Fault::file("create", path))?;
        Ok(Self { path: path.to_owned(), file, head_bytes: HEAD_BYTES, seen: 0, tail: VecDeque::new() })
    }

    /// Completes the file, and returns the end of the output.
    pub fn finish(mut self) -> Result<String, Fault> {
        let tail = self.tail.make_contiguous();
        let unwritten = self.seen.saturating_sub(self.head_bytes);
        let kept = unwritten.min(tail.len() as u64);
        let gap = if unwritten > kept {
            format!("\n[examroom left out {} bytes]\n", unwritten - kept)
        } else {
            String::new()
        };
        let rest = [gap.as_bytes(), &tail[tail.len() - kept as usize..]].concat();
        self.file.write_all(&rest).map_err(Fault::file("write", &self.path))?;
        Ok(String::from_utf8_lossy(tail).into_owned())
    }
}

impl Output for Log {
    fn receive(&mut self, _: Stream, bytes: &[u8]) -> io::Result<()> {
        let room = self.head_bytes.saturating_sub(self.seen).min(bytes.len() as u64);
        self.file.write_all(&bytes[..room as usize])?;
        self.seen += bytes.len() as u64;
        self.tail.extend(bytes);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn logged(chunks: &[&[u8]]) -> Vec<u8> {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut log = Log { head_bytes: 4, ..Log::create(file.path()).unwrap() };
        for chunk in chunks {
            log.receive(Stream::Out, chunk).unwrap();
        }
        log.finish().unwrap();
        std::fs::read(file.path()).unwrap()
    }

    #[test]
    fn short_output_is_kept_whole() {
        assert_eq!(logged(&[b"abc", b"defg"]), b"abcdefg");
    }

    #[test]
    fn long_output_keeps_both_ends_and_counts_the_gap() {
        let tail = vec![b'z'; TAIL_BYTES];
        assert_eq!(
            logged(&[b"head", b"123456", &tail]),
            [&b"head\n[examroom left out 6 bytes]\n"[..], &tail].concat()
        );
    }
}
