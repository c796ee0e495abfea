//! Counting the streams that an HTTP/2 client opens.
//!
//! hyper resets a malformed or oversized request without a word to its caller. Set against the requests
//! that were served, this count shows that there were some.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::client::Client;

const PREFACE: usize = 24;
const HEADERS: u8 = 1;

pub(super) struct Census {
    pub(super) client: Client,
    pub(super) streams: u64,
    /// The bytes up to the next frame.
    skip: usize,
    head: Vec<u8>,
    last_stream: u32,
}

impl Census {
    pub(super) fn new(client: Client) -> Census {
        Census { client, streams: 0, skip: PREFACE, head: Vec::new(), last_stream: 0 }
    }

    fn count(&mut self, mut bytes: &[u8]) {
        loop {
            let skipped = self.skip.min(bytes.len());
            self.skip -= skipped;
            let Some((&byte, rest)) = bytes[skipped..].split_first() else { return };
            bytes = rest;
            self.head.push(byte);
            if let [high, middle, low, kind, _flags, a, b, c, d] = self.head[..] {
                let stream = u32::from_be_bytes([a & 0x7f, b, c, d]);
                if kind == HEADERS && stream > self.last_stream {
                    (self.streams, self.last_stream) = (self.streams + 1, stream);
                }
                self.skip = u32::from_be_bytes([0, high, middle, low]) as usize;
                self.head.clear();
            }
        }
    }
}

impl AsyncRead for Census {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context, buf: &mut ReadBuf) -> Poll<io::Result<()>> {
        let before = buf.filled().len();
        ready!(Pin::new(&mut self.client).poll_read(cx, buf))?;
        self.count(&buf.filled()[before..]);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Census {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context, buf: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.client).poll_write(cx, buf)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        bufs: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.client).poll_write_vectored(cx, bufs)
    }

    fn is_write_vectored(&self) -> bool {
        self.client.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.client).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.client).poll_shutdown(cx)
    }
}
