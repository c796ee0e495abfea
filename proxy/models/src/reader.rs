//! Following a provider's bytes, however they are cut, as they pass to the client.

use std::time::Duration;

use examroom_policies::Protocol;
use serde_json::Value;

use crate::json::Unreadable;
use crate::reply::Draft;
use crate::{Failure, FailureKind, Reply, frames, json};

/// The most bytes of one event of a stream.
pub const MAX_EVENT: usize = 4 << 20;
/// The most bytes of a reply.
pub const MAX_REPLY: usize = 64 << 20;

/// What the head of a reply says.
#[derive(Debug, Clone, Copy)]
pub struct Head<'a> {
    /// The HTTP status.
    pub status: u16,
    /// The content type.
    pub content_type: &'a str,
    /// The pause that it asks for.
    pub retry_after: Option<Duration>,
}

/// Reads one reply. A stream is passed on event by event, and any other body as it comes.
pub struct Reader {
    shape: Shape,
    status: u16,
    retry_after: Option<Duration>,
    hides_usage: bool,
    /// An unfinished event, or the body so far.
    held: Vec<u8>,
    /// How much of `held` is known to hold no end of an event.
    searched: usize,
    received: usize,
    draft: Draft,
    failure: Option<Failure>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Shape {
    Whole,
    Events,
    Frames,
}

impl Reader {
    /// With `hides_usage`, an event that carries only usage is read and not passed on.
    pub fn new(protocol: Protocol, head: Head, asked_for_stream: bool, hides_usage: bool) -> Self {
        let is_stream =
            head.content_type.contains("event") || (asked_for_stream && !head.content_type.contains("json"));
        let shape = match protocol {
            _ if !is_stream || !(200..300).contains(&head.status) => Shape::Whole,
            Protocol::BedrockConverse => Shape::Frames,
            _ => Shape::Events,
        };
        let Head { status, retry_after, .. } = head;
        let draft = Draft::new(protocol);
        Self {
            shape,
            status,
            retry_after,
            hides_usage,
            held: Vec::new(),
            searched: 0,
            received: 0,
            draft,
            failure: None,
        }
    }

    /// Whether the bytes have checksums, so that only the `cover` of [`Reader::push`] may change them.
    pub fn has_checksums(&self) -> bool {
        self.shape == Shape::Frames
    }

    /// Takes a piece, and gives what to pass on. After an error, nothing more may be.
    pub fn push(&mut self, piece: &[u8], cover: &mut dyn FnMut(&mut [u8])) -> Result<Vec<u8>, Failure> {
        self.received += piece.len();
        self.held.extend_from_slice(piece);
        let passed = match self.shape {
            _ if self.received > MAX_REPLY => Err(oversized("it", MAX_REPLY)),
            Shape::Whole => Ok(piece.to_vec()),
            Shape::Events | Shape::Frames => self.units(cover),
        };
        passed.inspect_err(|failure| self.failure = Some(failure.clone()))
    }

    /// Takes the end of the body, and gives the last bytes to pass on.
    pub fn end(&mut self) -> Vec<u8> {
        let mut rest = std::mem::take(&mut self.held);
        match self.shape {
            Shape::Whole if !(200..300).contains(&self.status) => {
                self.failure = Some(Failure::of_status(self.status, self.retry_after, &rest));
            }
            Shape::Whole => self.decode("", &rest, |draft, _, whole| draft.whole(whole)),
            // The last event may lack its empty line.
            Shape::Events => {
                if !self.event(&rest) {
                    rest.clear();
                }
                self.draft.end();
                return rest;
            }
            Shape::Frames => {}
        }
        Vec::new()
    }

    /// The ids that the provider has given out since this was last asked.
    pub fn take_ids(&mut self) -> Vec<String> {
        std::mem::take(&mut self.draft.ids)
    }

    /// What went wrong, if the provider said so or broke its protocol.
    pub fn failure(&self) -> Option<Failure> {
        let bare = || Failure::of_status(self.status, self.retry_after, &self.held);
        self.failure.clone().or_else(|| (!(200..300).contains(&self.status)).then(bare))
    }

    /// Whether the provider has said all that it had to.
    pub fn is_complete(&self) -> bool {
        self.draft.is_complete && self.failure.is_none()
    }

    /// The reply so far.
    pub fn reply(&self) -> Reply {
        self.draft.reply()
    }

    fn units(&mut self, cover: &mut dyn FnMut(&mut [u8])) -> Result<Vec<u8>, Failure> {
        let (mut held, mut passed, mut start) = (std::mem::take(&mut self.held), Vec::new(), 0);
        while let Some(length) = self.next_length(&held[start..])? {
            let unit = &mut held[start..start + length];
            if self.shape == Shape::Frames {
                let (name, payload) = frames::open(unit, cover).map_err(broken)?;
                self.decode(&name, &unit[payload], Draft::event);
            }
            if self.shape == Shape::Frames || self.event(unit) {
                passed.extend_from_slice(unit);
            }
            start += length;
        }
        held.drain(..start);
        self.held = held;
        Ok(passed)
    }

    /// The length of the first event in `bytes`, if all of it is there.
    fn next_length(&mut self, bytes: &[u8]) -> Result<Option<usize>, Failure> {
        let length = match self.shape {
            Shape::Frames => frames::length(bytes).map_err(broken)?,
            _ => {
                let ends =
                    |end: &usize| matches!(bytes[..*end], [.., b'\n', b'\n'] | [.., b'\n', b'\r', b'\n']);
                let length = (self.searched..=bytes.len()).find(ends);
                self.searched = if length.is_some() { 0 } else { bytes.len() };
                length
            }
        };
        match length.unwrap_or(bytes.len()) > MAX_EVENT {
            true => Err(oversized("an event", MAX_EVENT)),
            false => Ok(length.filter(|length| *length <= bytes.len())),
        }
    }

    /// Reads a server-sent event, and tells whether the client is to get it.
    fn event(&mut self, event: &[u8]) -> bool {
        let lines = event.split(|byte| *byte == b'\n');
        let data =
            lines.filter_map(|line| Some(line.strip_prefix(b"data:")?.trim_ascii())).collect::<Vec<_>>();
        let mut is_only_usage = false;
        match data.join(&b'\n').as_slice() {
            b"" => {}
            b"[DONE]" => self.draft.done(),
            data => self.decode("", data, |draft, name, event| {
                is_only_usage = event["usage"].is_object() && json::list(&event["choices"]).is_empty();
                draft.event(name, event)
            }),
        }
        !(self.hides_usage && is_only_usage)
    }

    fn decode(
        &mut self,
        name: &str,
        data: &[u8],
        add: impl FnOnce(&mut Draft, &str, Value) -> Result<(), Failure>,
    ) {
        let parsed = json::parse(data).map_err(|error| match error {
            Unreadable::TooMany => Failure::new(FailureKind::Oversized, error.to_string()),
            _ => broken(&error.to_string()),
        });
        if let Err(failure) = parsed.and_then(|value| add(&mut self.draft, name, value)) {
            self.failure.get_or_insert(failure);
        }
    }
}

fn broken(why: &str) -> Failure {
    Failure::new(FailureKind::BrokenStream, why)
}

fn oversized(what: &str, limit: usize) -> Failure {
    Failure::new(FailureKind::Oversized, format!("{what} has more than {} MiB", limit >> 20))
}
