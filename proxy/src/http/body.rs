//! A reply's body on its way to the room, a frame at a time: screened, counted and hashed.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::body::{Body, Frame, SizeHint};
use tokio::time::Sleep;
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

use super::Polled;
use super::answer::grpc_ending;
use super::hasher::Hasher;
use super::screen::Screen;
use super::source::Source;
use crate::audit::hex_of;
use crate::entry::Entry;
use crate::failure::{Fault, Halt};
use crate::gateway::Tap;
use crate::quota::Account;

/// What the room is to get as a body.
pub(super) struct Content {
    pub(super) source: Source,
    pub(super) screen: Option<Box<Screen>>,
    /// Reads a model's reply, once it is screened.
    pub(super) tap: Option<Arc<Tap>>,
    /// False for HEAD, 204 and 304, whatever their headers say.
    pub(super) has_body: bool,
}

impl Content {
    pub(super) fn left(&self) -> Option<u64> {
        match &self.screen {
            _ if !self.has_body => Some(0),
            _ if self.tap.is_some() => None,
            Some(screen) => screen.left(&self.source),
            None => self.source.left(),
        }
    }

    pub(super) fn poll_frame(&mut self, cx: &mut Context) -> Polled {
        let Some(tap) = self.tap.clone() else { return self.poll_screened(cx) };
        while !tap.has_ended() {
            let data = ready!(self.poll_screened(cx)).transpose()?.and_then(|frame| frame.into_data().ok());
            let passed = tap.pass(data.as_deref())?;
            if !passed.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(passed))));
            }
        }
        Poll::Ready(None)
    }

    fn poll_screened(&mut self, cx: &mut Context) -> Polled {
        match &mut self.screen {
            Some(screen) => screen.poll_frame(cx, &mut self.source),
            None => self.source.poll_frame(cx),
        }
    }
}

/// The room's side of a transfer.
pub(super) struct Recipient {
    pub(super) account: Arc<Account>,
    pub(super) gone: CancellationToken,
    pub(super) is_http2: bool,
    pub(super) is_grpc: bool,
}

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

    pub(super) fn stream(content: Content, mut entry: Entry, to: Recipient) -> Reply {
        entry.record.add_masked(content.screen.as_ref().map_or(0, |screen| screen.found()));
        let meter = Meter { entry: Some(entry), hash: Hasher::default() };
        let transfer = Transfer { content, meter, to, waiting: None };
        // hyper never polls an empty body.
        if transfer.is_over() {
            transfer.finish();
            return Reply(State::Done);
        }
        Reply(State::Streaming(Box::new(transfer)))
    }
}

impl Body for Reply {
    type Data = Bytes;
    type Error = Halt;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context) -> Polled {
        let mut transfer = match std::mem::replace(&mut self.0, State::Done) {
            State::Done => return Poll::Ready(None),
            State::Text(text) => return Poll::Ready(Some(Ok(Frame::data(text)))),
            State::Streaming(transfer) => transfer,
        };
        let polled = transfer.poll_frame(cx);
        let is_last = match &polled {
            Poll::Pending => false,
            Poll::Ready(None) => true,
            Poll::Ready(Some(Ok(frame))) => frame.is_trailers() || transfer.is_over(),
            Poll::Ready(Some(Err(halt))) => {
                transfer.meter.entry.iter_mut().for_each(|entry| entry.note(halt));
                return match halt {
                    Halt::Refused(refusal) if transfer.to.is_grpc && transfer.to.is_http2 => {
                        Poll::Ready(Some(Ok(Frame::trailers(grpc_ending(refusal.status, &refusal.line())))))
                    }
                    _ => polled,
                };
            }
        };
        if !is_last {
            self.0 = State::Streaming(transfer);
        } else if !transfer.finish() {
            return Poll::Ready(Some(Err(Halt::failed(Fault::Stopped, "the transfer could not be logged"))));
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
                transfer.content.left().map(SizeHint::with_exact).unwrap_or_default()
            }
            State::Done => SizeHint::with_exact(0),
        }
    }
}

struct Transfer {
    content: Content,
    meter: Meter,
    to: Recipient,
    /// Made when the source is first waited for, which a small reply never is.
    waiting: Option<Waiting>,
}

struct Waiting {
    gone: Pin<Box<WaitForCancellationFutureOwned>>,
    stall: Pin<Box<Sleep>>,
    /// Whether the source has given something since `stall` was set.
    has_moved: bool,
}

impl Transfer {
    /// Whether all is passed on. An HTTP/1 server stops asking once it has the length that it announced.
    fn is_over(&self) -> bool {
        let awaits_trailers = self.to.is_http2 && self.content.has_body && self.content.source.may_trail();
        self.content.left() == Some(0) && !awaits_trailers
    }

    fn poll_frame(&mut self, cx: &mut Context) -> Polled {
        let Some(Entry { room, record, watch, .. }) = &mut self.meter.entry else { return Poll::Ready(None) };
        let polled = self.content.poll_frame(cx);
        if let Some(screen) = &self.content.screen {
            record.masked = Some(screen.found()).filter(|found| *found > 0);
        }
        // Asked second: stopping also closes the origin's connection, which must not pass for its end.
        if self.to.gone.is_cancelled() || room.stopping.is_cancelled() {
            return Poll::Ready(Some(Err(Halt::cut_off(room))));
        }
        let Poll::Ready(frame) = &polled else {
            let waiting = self.waiting.get_or_insert_with(|| Waiting {
                gone: Box::pin(self.to.gone.clone().cancelled_owned()),
                stall: Box::pin(tokio::time::sleep(room.origin_timeout)),
                has_moved: false,
            });
            if waiting.gone.as_mut().poll(cx).is_ready() {
                return Poll::Ready(Some(Err(Halt::cut_off(room))));
            }
            if std::mem::take(&mut waiting.has_moved) {
                waiting.stall.as_mut().reset(tokio::time::Instant::now() + room.origin_timeout);
            }
            ready!(waiting.stall.as_mut().poll(cx));
            return Poll::Ready(Some(Err(Halt::failed(Fault::Timeout, "the origin stalled in the body"))));
        };
        self.waiting.iter_mut().for_each(|waiting| waiting.has_moved = true);
        if let Some(Ok(frame)) = frame
            && let Some(data) = frame.data_ref()
        {
            self.to.account.receive(data.len() as u64).map_err(Halt::from)?;
            self.meter.hash.update(data);
            watch.iter_mut().for_each(|watch| watch.feed(data));
        }
        polled
    }

    /// Stores and logs the transfer before the client sees its end. False if it was not logged.
    fn finish(mut self) -> bool {
        let Some((entry, sha256)) = self.meter.read_off() else { return false };
        let room = entry.room.clone();
        self.content.source.finish(&room, &sha256);
        entry.complete();
        room.journal.is_sound()
    }
}

/// Puts the size and hash of what was passed on in the record, also when the transfer is cut short.
struct Meter {
    entry: Option<Entry>,
    hash: Hasher,
}

impl Meter {
    fn read_off(&mut self) -> Option<(Entry, [u8; 32])> {
        let mut entry = self.entry.take()?;
        let sha256 = self.hash.finish();
        (entry.record.bytes, entry.record.sha256) = (Some(self.hash.bytes), Some(hex_of(&sha256)));
        Some((entry, sha256))
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.read_off();
    }
}
