//! Many files' contents from one git process.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use super::repository::no_git;
use crate::Fault;

/// A reader of a repository's files.
#[derive(Debug)]
pub struct Blobs {
    git: Child,
    requests: ChildStdin,
    replies: BufReader<ChildStdout>,
}

impl Blobs {
    pub(super) fn start(mut git: Command) -> Result<Self, Fault> {
        let git = git.args(["cat-file", "--batch"]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut git = git.stderr(Stdio::null()).spawn().map_err(no_git)?;
        let (Some(requests), Some(replies)) = (git.stdin.take(), git.stdout.take()) else {
            return Err(Fault::host("git has no pipes"));
        };
        Ok(Self { git, requests, replies: BufReader::new(replies) })
    }

    /// The content of a blob's id, or of `COMMIT:PATH`. `None` if that is no file, or one over `max_bytes`.
    pub fn read(&mut self, name: &str, max_bytes: u64) -> Result<Option<Vec<u8>>, Fault> {
        if name.contains(['\n', '\r', '\0']) {
            return Ok(None);
        }
        self.exchange(name, max_bytes)
            .map_err(|cause| Fault::host(format_args!("cannot read from git: {cause}")))
    }

    /// The reply is `ID TYPE SIZE`, the content, and a newline after each; or else `NAME missing`.
    fn exchange(&mut self, name: &str, max_bytes: u64) -> io::Result<Option<Vec<u8>>> {
        let mut header = String::new();
        self.requests.write_all(format!("{name}\n").as_bytes())?;
        if self.replies.read_line(&mut header)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let mut words = header.split_whitespace().rev();
        let Some(size) = words.next().and_then(|size| size.parse::<u64>().ok()) else { return Ok(None) };
        if words.next() != Some("blob") || size > max_bytes {
            return io::copy(&mut (&mut self.replies).take(size + 1), &mut io::sink()).map(|_| None);
        }
        let mut content = vec![0; size as usize + 1];
        self.replies.read_exact(&mut content)?;
        content.pop();
        Ok(Some(content))
    }
}

impl Drop for Blobs {
    fn drop(&mut self) {
        let _ = self.git.kill();
        let _ = self.git.wait();
    }
}
