//! JSON-RPC with a server in the room, which may stall, flood or lie.

use std::fs::File;
use std::io::Write;
use std::time::{Duration, Instant};

use examroom_sandbox::interrupt;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde_json::{Value, json};

use crate::fifo;

const MAX_HEAD: usize = 1024;
const MAX_MESSAGE: usize = 16 << 20;
const MAX_UNSENT: usize = 64 << 20;
/// How often a wait looks for an interruption.
const TICK: Duration = Duration::from_millis(100);
const METHOD_NOT_FOUND: i32 = -32601;

#[derive(Debug)]
pub(super) struct Wire {
    to_server: File,
    from_server: File,
    unsent: Vec<u8>,
    unread: Vec<u8>,
    last_id: u64,
    /// Why nothing more can be read.
    broken: Option<&'static str>,
}

impl Wire {
    pub(super) fn new(to_server: File, from_server: File) -> Self {
        Self { to_server, from_server, unsent: Vec::new(), unread: Vec::new(), last_id: 0, broken: None }
    }

    pub(super) fn notify(&mut self, method: &str, params: Value) {
        self.send(json!({ "method": method, "params": params }));
    }

    /// Gives the id of the request.
    pub(super) fn request(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.send(json!({ "id": self.last_id, "method": method, "params": params }));
        self.last_id
    }

    /// The next reply or notification, or `None` at the deadline. The server's own requests are declined.
    pub(super) fn next(&mut self, deadline: Instant) -> Result<Option<Value>, &'static str> {
        while let Some(left) = deadline.checked_duration_since(Instant::now()) {
            if let Some(why) = self.broken.or(interrupt::requested().then_some("was interrupted")) {
                return Err(why);
            }
            match take_message(&mut self.unread) {
                Ok(Some(message)) if message["method"].is_string() && !message["id"].is_null() => {
                    let error = json!({ "code": METHOD_NOT_FOUND, "message": "not supported" });
                    self.send(json!({ "id": message["id"], "error": error }));
                }
                Ok(Some(message)) => return Ok(Some(message)),
                Ok(None) => self.broken = self.transfer(left.min(TICK)).err().map(|_| "cannot be reached"),
                Err(why) => self.broken = Some(why),
            }
        }
        Ok(None)
    }

    fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        let body = message.to_string();
        if self.unsent.len() + body.len() > MAX_UNSENT {
            self.broken = Some("has stopped reading");
        } else {
            self.unsent.extend(format!("Content-Length: {}\r\n\r\n{body}", body.len()).bytes());
        }
    }

    /// Moves bytes both ways, since a server that cannot write may stop reading.
    fn transfer(&mut self, wait: Duration) -> std::io::Result<()> {
        let writing = if self.unsent.is_empty() { PollFlags::empty() } else { PollFlags::OUT };
        let mut polled =
            [PollFd::new(&self.from_server, PollFlags::IN), PollFd::new(&self.to_server, writing)];
        rustix::io::retry_on_intr(|| poll(&mut polled, Timespec::try_from(wait).ok().as_ref()))?;
        let written = fifo::unless_waiting(self.to_server.write(&self.unsent))?;
        self.unsent.drain(..written);
        fifo::take(&self.from_server, &mut self.unread)
    }
}

/// Takes the first message, if all of it is there. An empty one is sent for a server that has exited.
fn take_message(bytes: &mut Vec<u8>) -> Result<Option<Value>, &'static str> {
    const GARBLED: &str = "sent something that is not its protocol";
    let Some(end) = bytes.windows(4).take(MAX_HEAD).position(|four| four == b"\r\n\r\n") else {
        return if bytes.len() < MAX_HEAD { Ok(None) } else { Err(GARBLED) };
    };
    let head = String::from_utf8_lossy(&bytes[..end]).to_lowercase();
    let length = head.lines().find_map(|line| line.strip_prefix("content-length:")?.trim().parse().ok());
    let body = match length.ok_or(GARBLED)? {
        0 => return Err("has exited"),
        length @ ..=MAX_MESSAGE => end + 4..end + 4 + length,
        _ => return Err("sent a message of over 16 MiB"),
    };
    let Some(text) = bytes.get(body.clone()) else { return Ok(None) };
    let message = serde_json::from_slice(text).map_err(|_| GARBLED)?;
    bytes.drain(..body.end);
    Ok(Some(message))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_is_taken_only_when_it_is_whole() {
        let whole = b"Content-Type: x\r\ncontent-length: 8\r\n\r\n{\"id\":1}";
        for length in 0..whole.len() {
            assert_eq!(take_message(&mut whole[..length].to_vec()), Ok(None));
        }
        let mut more = [&whole[..], b"next"].concat();
        assert_eq!(take_message(&mut more), Ok(Some(json!({ "id": 1 }))));
        assert_eq!(more, b"next");
    }

    #[test]
    fn garbage_and_huge_lengths_are_refused_at_once() {
        let deep = format!("Content-Length: 999\r\n\r\n{}", "[".repeat(999));
        for (text, why) in [
            ("x".repeat(MAX_HEAD).as_str(), "not its protocol"),
            ("Content-Length: -1\r\n\r\n", "not its protocol"),
            (&deep, "not its protocol"),
            ("Content-Length: 99999999999\r\n\r\n", "over 16 MiB"),
            ("Content-Length: 0\r\n\r\n", "has exited"),
        ] {
            assert!(take_message(&mut text.into()).unwrap_err().contains(why), "{text}");
        }
    }
}
