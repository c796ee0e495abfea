//! A request's body on its way to the origin.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use hyper::Version;
use hyper::body::{Body, Frame, Incoming, SizeHint};

use super::{Polled, headers};
use crate::error::describe;
use crate::failure::{Fault, Halt};
use crate::quota::Account;

/// How much of an unwanted upload is read, and for how long.
const SHORT_UPLOAD: u64 = 1 << 20;
const UPLOAD_WAIT: Duration = Duration::from_secs(2);

/// The default is empty.
#[derive(Default)]
pub(crate) struct Upload {
    /// What the room is still sending.
    stream: Option<(Incoming, Arc<Account>)>,
    /// A body that the proxy wrote itself.
    whole: Bytes,
    is_http2: bool,
}

impl Upload {
    pub(super) fn new(body: Incoming, account: &Arc<Account>) -> Upload {
        Upload {
            stream: (!body.is_end_stream()).then(|| (body, account.clone())),
            whole: Bytes::new(),
            is_http2: false,
        }
    }

    pub(super) fn whole(whole: Bytes) -> Upload {
        Upload { stream: None, whole, is_http2: false }
    }

    pub(super) fn in_version(mut self, version: Version) -> Upload {
        self.is_http2 = version == Version::HTTP_2;
        self
    }

    /// None if the room is still sending it.
    pub(super) fn copy(&self) -> Option<Upload> {
        self.stream.is_none().then(|| Upload::whole(self.whole.clone()))
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let Some((body, _)) = self.stream.take().filter(|(body, _)| self.is_http2 && !body.is_end_stream())
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(discard_if_short(body));
        }
    }
}

/// An HTTP/2 stream whose request is dropped before its end is reset, and curl then drops the answer.
pub(super) async fn discard_if_short(mut body: Incoming) {
    if body.size_hint().exact().is_some_and(|bytes| bytes <= SHORT_UPLOAD) {
        let rest =
            async { while let Some(Ok(_)) = poll_fn(|cx| Pin::new(&mut body).poll_frame(cx)).await {} };
        let _ = tokio::time::timeout(UPLOAD_WAIT, rest).await;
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
