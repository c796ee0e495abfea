//! Where a reply's bytes come from.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use hyper::body::{Body, Frame, Incoming};
use tokio::io::{AsyncRead, ReadBuf};
use tokio::sync::OwnedSemaphorePermit;

use super::Polled;
use super::sieve::Held;
use crate::error::describe;
use crate::failure::{Fault, Halt};
use crate::room::Room;
use crate::store::{Deposit, Stored};
use crate::upstream::Link;

const FILE_CHUNK: u64 = 256 * 1024;

pub(super) enum Source {
    Origin { body: Incoming, link: Link, deposit: Option<Box<Deposit>> },
    Store { file: tokio::fs::File, left: u64, chunk: Vec<u8>, _place: Option<OwnedSemaphorePermit> },
    Held(Box<Held>),
}

impl Source {
    pub(super) fn origin(body: Incoming, link: Link, deposit: Option<Deposit>) -> Source {
        Source::Origin { body, link, deposit: deposit.map(Box::new) }
    }

    pub(super) fn stored(stored: Stored) -> Source {
        Source::Store { file: stored.file.into(), left: stored.bytes, chunk: Vec::new(), _place: None }
    }

    /// A temporary file of the proxy's own, which holds `place` for as long as it exists.
    pub(super) fn written(file: std::fs::File, bytes: u64, place: Option<OwnedSemaphorePermit>) -> Source {
        Source::Store { file: file.into(), left: bytes, chunk: Vec::new(), _place: place }
    }

    /// The bytes that are still to come, if their number is known.
    pub(super) fn left(&self) -> Option<u64> {
        match self {
            Source::Origin { body, .. } => body.size_hint().exact(),
            Source::Store { left, .. } => Some(*left),
            Source::Held(held) => Some(held.left),
        }
    }

    /// Whether more than its bytes may come: in HTTP/2, trailers can follow a body of known length.
    pub(super) fn may_trail(&self) -> bool {
        matches!(self, Source::Origin { body, .. } if !body.is_end_stream())
    }

    pub(super) fn poll_frame(&mut self, cx: &mut Context) -> Polled {
        match self {
            Source::Origin { body, link, deposit } => {
                let frame = ready!(link.poll(cx, |cx| Pin::new(&mut *body).poll_frame(cx))).transpose();
                let frame = frame.map_err(|error| Halt::failed(Fault::Origin, describe(&error)))?;
                if let Some(data) = frame.as_ref().and_then(Frame::data_ref) {
                    // A full disk costs the copy, not the download.
                    deposit.take_if(|deposit| deposit.write(data).is_err());
                } else if body.size_hint().lower() > 0 {
                    return Poll::Ready(Some(Err(Halt::failed(Fault::Origin, "the body ended early"))));
                }
                Poll::Ready(frame.map(Ok))
            }
            Source::Held(held) => Poll::Ready(held.next_frame()),
            Source::Store { file, left, chunk, .. } => {
                chunk.resize(FILE_CHUNK.min(*left) as usize, 0);
                let mut buffer = ReadBuf::new(chunk);
                let read = ready!(Pin::new(file).poll_read(cx, &mut buffer));
                read.map_err(|error| Halt::failed(Fault::Store, error.to_string()))?;
                let length = buffer.filled().len();
                if length == 0 {
                    return Poll::Ready(Some(Err(Halt::failed(Fault::Store, "the stored file shrank"))));
                }
                *left -= length as u64;
                chunk.truncate(length);
                Poll::Ready(Some(Ok(Frame::data(std::mem::take(chunk).into()))))
            }
        }
    }

    /// Frees the link and keeps the file, after all of it was read.
    pub(super) fn finish(self, room: &Room, sha256: &[u8; 32]) {
        if let Source::Origin { link, deposit, .. } = self {
            room.upstreams.release(link);
            // As when a write fails: the next room downloads the file again.
            let _ = deposit.map(|deposit| deposit.commit(sha256));
        }
    }
}
