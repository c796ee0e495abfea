//! Bodies, passed on a frame at a time.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use sha2::{Digest, Sha256};
use tokio::io::{AsyncRead, ReadBuf};
use tokio::time::Sleep;
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

use super::entry::{Entry, Failure, Fault};
use crate::error::describe;
use crate::store::{Deposit, Stored};
use crate::upstream::Link;

const FILE_CHUNK: u64 = 256 * 1024;

type Polled<E> = Poll<Option<Result<Frame<Bytes>, E>>>;

/// A request's body on its way to the origin.
#[derive(Default)]
pub(crate) struct Upload {
    body: Option<Incoming>,
    progress: Progress,
}

/// Tells a long upload from a silent origin.
#[derive(Clone, Default)]
pub(super) struct Progress(Arc<AtomicBool>);

impl Progress {
    /// Whether anything was sent since the last call.
    pub(super) fn advanced(&self) -> bool {
        self.0.swap(false, Ordering::Relaxed)
    }
}

impl Upload {
    pub(super) fn new(body: Incoming) -> Upload {
        Upload { body: Some(body), progress: Progress::default() }
    }

    pub(super) fn progress(&self) -> Progress {
        self.progress.clone()
    }
}

impl Body for Upload {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context) -> Polled<hyper::Error> {
        let Some(body) = &mut self.body else { return Poll::Ready(None) };
        let frame = ready!(Pin::new(body).poll_frame(cx));
        self.progress.0.store(true, Ordering::Relaxed);
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.as_ref().is_none_or(Incoming::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.body.as_ref().map_or(SizeHint::with_exact(0), Incoming::size_hint)
    }
}

/// Where a reply's bytes come from.
pub(super) enum Source {
    Origin { body: Incoming, link: Link, deposit: Option<Box<Deposit>> },
    Store { file: tokio::fs::File, left: u64, chunk: Vec<u8> },
}

impl Source {
    pub(super) fn origin(body: Incoming, link: Link, deposit: Option<Deposit>) -> Source {
        Source::Origin { body, link, deposit: deposit.map(Box::new) }
    }

    pub(super) fn stored(stored: Stored) -> Source {
        Source::Store { file: stored.file.into(), left: stored.bytes, chunk: Vec::new() }
    }

    /// For HEAD. An origin's body is empty already.
    pub(super) fn without_body(mut self) -> Source {
        if let Source::Store { left, .. } = &mut self {
            *left = 0;
        }
        self
    }

    fn left(&self) -> Option<u64> {
        match self {
            Source::Origin { body, .. } => body.size_hint().exact(),
            Source::Store { left, .. } => Some(*left),
        }
    }

    fn poll_frame(&mut self, cx: &mut Context) -> Polled<Failure> {
        match self {
            Source::Origin { body, deposit, .. } => {
                let frame = ready!(Pin::new(body).poll_frame(cx)).transpose();
                let frame = frame.map_err(|error| Failure::new(Fault::Origin, describe(&error)))?;
                if let Some(data) = frame.as_ref().and_then(Frame::data_ref) {
                    // A full disk costs the copy, not the download.
                    deposit.take_if(|deposit| deposit.write(data).is_err());
                }
                Poll::Ready(frame.map(Ok))
            }
            Source::Store { file, left, chunk } => {
                chunk.resize(FILE_CHUNK.min(*left) as usize, 0);
                let mut buffer = ReadBuf::new(chunk);
                let read = ready!(Pin::new(file).poll_read(cx, &mut buffer));
                read.map_err(|error| Failure::new(Fault::Store, error.to_string()))?;
                let length = buffer.filled().len();
                if length == 0 {
                    return Poll::Ready(Some(Err(Failure::new(Fault::Store, "the stored file shrank"))));
                }
                *left -= length as u64;
                chunk.truncate(length);
                Poll::Ready(Some(Ok(Frame::data(std::mem::take(chunk).into()))))
            }
        }
    }
}

/// A response's body on its way to the room.
pub(super) struct Reply(State);

enum State {
    Text(Bytes),
    Streaming(Box<Transfer>),
    Done,
}

impl Reply {
    pub(super) fn text(text: String) -> Reply {
        Reply(if text.is_empty() { State::Done } else { State::Text(text.into()) })
    }

    pub(super) fn stream(source: Source, entry: Entry, gone: CancellationToken) -> Reply {
        let meter = Meter { entry: Some(entry), bytes: 0, hash: Sha256::new() };
        let transfer = Transfer { source, meter, gone: Box::pin(gone.cancelled_owned()), stall: None };
        // hyper never polls an empty body.
        if transfer.source.left() == Some(0) {
            transfer.finish();
            return Reply(State::Done);
        }
        Reply(State::Streaming(Box::new(transfer)))
    }
}

impl Body for Reply {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context) -> Polled<Failure> {
        let mut transfer = match std::mem::replace(&mut self.0, State::Done) {
            State::Done => return Poll::Ready(None),
            State::Text(text) => return Poll::Ready(Some(Ok(Frame::data(text)))),
            State::Streaming(transfer) => transfer,
        };
        let polled = transfer.poll_frame(cx);
        let is_last = match &polled {
            Poll::Pending => false,
            Poll::Ready(None) => true,
            Poll::Ready(Some(Ok(frame))) => frame.is_trailers() || transfer.source.left() == Some(0),
            Poll::Ready(Some(Err(failure))) => {
                transfer.meter.entry.iter_mut().for_each(|entry| entry.note(failure));
                return polled;
            }
        };
        if !is_last {
            self.0 = State::Streaming(transfer);
        } else if !transfer.finish() {
            return Poll::Ready(Some(Err(Failure::new(Fault::Stopped, "the transfer could not be logged"))));
        }
        polled
    }

    fn is_end_stream(&self) -> bool {
        matches!(self.0, State::Done)
    }

    fn size_hint(&self) -> SizeHint {
        match &self.0 {
            State::Text(text) => SizeHint::with_exact(text.len() as u64),
            State::Streaming(transfer) => {
                transfer.source.left().map(SizeHint::with_exact).unwrap_or_default()
            }
            State::Done => SizeHint::with_exact(0),
        }
    }
}

struct Transfer {
    source: Source,
    meter: Meter,
    gone: Pin<Box<WaitForCancellationFutureOwned>>,
    /// Runs while the source, not the client, is what is waited for.
    stall: Option<Pin<Box<Sleep>>>,
}

impl Transfer {
    fn poll_frame(&mut self, cx: &mut Context) -> Polled<Failure> {
        let Some(Entry { room, .. }) = &self.meter.entry else { return Poll::Ready(None) };
        let polled = self.source.poll_frame(cx);
        // Asked second: stopping also closes the origin's connection, which must not pass for its end.
        if self.gone.as_mut().poll(cx).is_ready() || room.stopping.is_cancelled() {
            return Poll::Ready(Some(Err(Failure::cut_off(room))));
        }
        if polled.is_pending() {
            let stall = self.stall.get_or_insert_with(|| Box::pin(tokio::time::sleep(room.origin_timeout)));
            ready!(stall.as_mut().poll(cx));
            return Poll::Ready(Some(Err(Failure::new(Fault::Timeout, "the origin stalled in the body"))));
        }
        self.stall = None;
        if let Poll::Ready(Some(Ok(frame))) = &polled
            && let Some(data) = frame.data_ref()
        {
            self.meter.bytes += data.len() as u64;
            self.meter.hash.update(data);
        }
        polled
    }

    /// Stores and logs the transfer before the client sees its end. False if it was not logged.
    fn finish(mut self) -> bool {
        let Some((entry, sha256)) = self.meter.read_off() else { return false };
        let room = entry.room.clone();
        if let Source::Origin { link, deposit, .. } = self.source {
            room.upstreams.release(link);
            // As when a write fails: the next room downloads the file again.
            let _ = deposit.map(|deposit| deposit.commit(&sha256));
        }
        entry.complete();
        room.journal.is_sound()
    }
}

/// Puts the size and hash of what was passed on in the record, also when the transfer is cut short.
struct Meter {
    entry: Option<Entry>,
    bytes: u64,
    hash: Sha256,
}

impl Meter {
    fn read_off(&mut self) -> Option<(Entry, [u8; 32])> {
        let mut entry = self.entry.take()?;
        let sha256: [u8; 32] = self.hash.finalize_reset().into();
        (entry.record.bytes, entry.record.sha256) = (Some(self.bytes), Some(hex::encode(sha256)));
        Some((entry, sha256))
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.read_off();
    }
}
