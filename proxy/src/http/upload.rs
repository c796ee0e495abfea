//! A request's body on its way to the origin.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::body::{Body, Frame, Incoming, SizeHint};

use super::{Polled, headers};
use crate::error::describe;
use crate::failure::{Fault, Halt};
use crate::quota::Account;

/// The default is empty.
#[derive(Default)]
pub(crate) struct Upload {
    /// What the room is still sending.
    stream: Option<(Incoming, Arc<Account>)>,
    /// A body that the proxy wrote itself.
    whole: Bytes,
}

impl Upload {
    pub(super) fn new(body: Incoming, account: &Arc<Account>) -> Upload {
        Upload { stream: (!body.is_end_stream()).then(|| (body, account.clone())), whole: Bytes::new() }
    }

    pub(super) fn whole(whole: Bytes) -> Upload {
        Upload { stream: None, whole }
    }
}

impl Body for Upload {
    type Data = Bytes;
    type Error = Halt;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context) -> Polled {
        let Some((body, account)) = &mut self.stream else {
            let whole = std::mem::take(&mut self.whole);
            return Poll::Ready((!whole.is_empty()).then(|| Ok(Frame::data(whole))));
        };
        let Some(frame) = ready!(Pin::new(body).poll_frame(cx)) else { return Poll::Ready(None) };
        let mut frame = frame.map_err(|error| account.cut(Halt::failed(Fault::Aborted, describe(&error))))?;
        let length = match frame.trailers_mut() {
            Some(trailers) => {
                *trailers = headers::for_origin(trailers, None);
                headers::size(trailers)
            }
            None => frame.data_ref().map_or(0, Bytes::len) as u64,
        };
        // The record is written, and would not show these bytes.
        if length > 0 && account.is_closed() {
            return Poll::Ready(Some(Err(Halt::failed(Fault::Aborted, "the reply has ended"))));
        }
        account.send(length).map_err(|refusal| account.cut(refusal.into()))?;
        Poll::Ready(Some(Ok(frame)))
    }

    fn is_end_stream(&self) -> bool {
        self.stream.as_ref().map_or(self.whole.is_empty(), |(body, _)| body.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        self.stream
            .as_ref()
            .map_or(SizeHint::with_exact(self.whole.len() as u64), |(body, _)| body.size_hint())
    }
}
